//! Matches the elements of two lists in near-linear time.
//!
//! Each function removes the pairs that it returns from both lists.

use std::hash::Hash;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

/// Sorted, deduplicated token hashes.
pub(crate) type TokenSet = Vec<u64>;

/// The maximum number of candidates scored for each element. They are found through its rarest
/// tokens.
const MAX_CANDIDATES: usize = 100;

#[derive(Clone, Copy)]
pub(crate) struct MatchedPair<T> {
    pub old: T,
    pub new: T,
    /// The Jaccard similarity of the two token sets.
    pub similarity: f32,
}

pub(crate) fn build_token_set(hashes: impl Iterator<Item = u64>) -> TokenSet {
    let mut hashes: Vec<_> = hashes.collect();
    hashes.sort_unstable();
    hashes.dedup();
    hashes
}

/// Matches elements whose keys are equal, in order.
pub(crate) fn match_equal<T: Copy, K: Eq + Hash>(
    old: &mut Vec<T>,
    new: &mut Vec<T>,
    key: impl Fn(T) -> K,
) -> Vec<MatchedPair<T>> {
    if old.is_empty() || new.is_empty() {
        return Vec::new();
    }
    let mut indices_by_key = FxHashMap::<_, Vec<_>>::default();
    new.iter()
        .enumerate()
        .rev()
        .for_each(|(index, element)| indices_by_key.entry(key(*element)).or_default().push(index));
    let find_pair = |(index, element): (usize, &T)| {
        Some(MatchedPair {
            old: index,
            new: indices_by_key.get_mut(&key(*element))?.pop()?,
            similarity: 1.0,
        })
    };
    remove_matched_pairs(old.iter().enumerate().filter_map(find_pair).collect(), old, new)
}

/// Matches the most similar elements first, then the rest in order, until one list is empty.
pub(crate) fn match_all<T: Copy + Sync>(
    old: &mut Vec<T>,
    new: &mut Vec<T>,
    get_tokens: impl Fn(T) -> TokenSet + Sync,
) -> Vec<MatchedPair<T>> {
    let mut pairs = if old.len() + new.len() > 2 {
        match_similar(old, new, get_tokens, |_| 0.0)
    } else {
        Vec::new()
    };
    pairs.extend(match_equal(old, new, |_| ()));
    pairs
}

/// Matches the most similar elements first. A pair needs a common token and a similarity of at
/// least `get_min_similarity`.
pub(crate) fn match_similar<T: Copy + Sync>(
    old: &mut Vec<T>,
    new: &mut Vec<T>,
    get_tokens: impl Fn(T) -> TokenSet + Sync,
    get_min_similarity: impl Fn(T) -> f32 + Sync,
) -> Vec<MatchedPair<T>> {
    if old.is_empty() || new.is_empty() {
        return Vec::new();
    }
    let [old_tokens, new_tokens] = [&*old, &*new].map(|list| {
        list.par_iter().with_min_len(64).map(|element| get_tokens(*element)).collect::<Vec<_>>()
    });
    let (mut unmatched_old, mut unmatched_new) = (
        Vec::from_iter((0..old.len()).map(|index| (index, &old_tokens[index]))),
        Vec::from_iter(new_tokens.iter().enumerate()),
    );
    let identical_pairs = match_equal(&mut unmatched_old, &mut unmatched_new, |(_, tokens)| tokens);
    let mut candidates: Vec<_> = identical_pairs
        .iter()
        .map(|pair| MatchedPair { old: pair.old.0, new: pair.new.0, similarity: 1.0 })
        .collect();
    let mut indices_by_token = FxHashMap::<u64, Vec<usize>>::default();
    for (index, tokens) in unmatched_new {
        tokens.iter().for_each(|&token| indices_by_token.entry(token).or_default().push(index));
    }
    let find_candidates = |(index, tokens): (usize, &TokenSet)| {
        let mut lists: Vec<_> =
            tokens.iter().filter_map(|token| indices_by_token.get(token)).collect();
        lists.sort_by_key(|list| list.len());
        let mut candidate_indices: Vec<_> =
            lists.into_iter().flatten().copied().take(MAX_CANDIDATES).collect();
        candidate_indices.sort_unstable();
        candidate_indices.dedup();
        let min_similarity = get_min_similarity(old[index]);
        let score_candidate = |new: usize| MatchedPair {
            old: index,
            new,
            similarity: compute_jaccard_similarity(tokens, &new_tokens[new]),
        };
        candidate_indices
            .into_iter()
            .map(score_candidate)
            .filter(|pair| pair.similarity >= min_similarity)
            .collect::<Vec<_>>()
    };
    candidates
        .par_extend(unmatched_old.into_par_iter().with_min_len(16).flat_map_iter(find_candidates));
    candidates.sort_by(|first, second| second.similarity.total_cmp(&first.similarity));
    remove_matched_pairs(candidates, old, new)
}

fn compute_jaccard_similarity(left: &[u64], right: &[u64]) -> f32 {
    let (mut left_index, mut right_index, mut common_count) = (0, 0, 0);
    while let Some((first, second)) = left.get(left_index).zip(right.get(right_index)) {
        common_count += usize::from(first == second);
        (left_index, right_index) =
            (left_index + usize::from(first <= second), right_index + usize::from(first >= second));
    }
    common_count as f32 / (left.len() + right.len() - common_count) as f32
}

/// Accepts, in order, each index pair in `candidates` whose two elements are still unmatched.
fn remove_matched_pairs<T: Copy>(
    candidates: Vec<MatchedPair<usize>>,
    old: &mut Vec<T>,
    new: &mut Vec<T>,
) -> Vec<MatchedPair<T>> {
    let [mut left, mut right] =
        [&*old, &*new].map(|list| list.iter().copied().map(Some).collect::<Vec<_>>());
    let try_match = |pair: MatchedPair<usize>| {
        left[pair.old].and(right[pair.new])?;
        Some(MatchedPair {
            old: left[pair.old].take()?,
            new: right[pair.new].take()?,
            similarity: pair.similarity,
        })
    };
    let pairs = candidates.into_iter().filter_map(try_match).collect();
    (*old, *new) = (left.into_iter().flatten().collect(), right.into_iter().flatten().collect());
    pairs
}
