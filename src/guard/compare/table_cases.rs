//! Detects removed or changed cases of table-driven tests, and tests that were converted to cases.

use rustc_hash::FxHashSet;

use super::description::{describe_difference, quote_code};
use super::file_versions::FileVersions;
use super::similarity::{self, MatchedPair};
use super::test_version::TestVersion;
use super::weakening::Weakening;
use crate::guard::finding::FindingKind;
use crate::guard::syntax::{NodeCategory, TokenSpan, hash_str, is_word_in_list, split_words};
use crate::text::pluralize;

/// Words that titles share by chance.
const STOP_WORDS: &str = "a an the is are of to in on for and with when returns test should it";

/// The number of words or strings that a case must share with a test to replace it.
const MIN_COMMON_TOKENS: usize = 2;

pub(crate) fn compare_table_cases<'a>(
    old: TestVersion<'a>,
    new: TestVersion<'a>,
) -> Vec<Weakening> {
    let (mut removed, mut added) =
        (old.declaration().cases.clone(), new.declaration().cases.clone());
    if let ([old_cases], [new_cases]) = (&removed[..], &added[..])
        && [old_cases, new_cases].iter().all(|table| table.previous().text() == "each")
    {
        return Vec::from_iter(compare_template_tables(*old_cases, *new_cases));
    }
    if added.is_empty() && !removed.is_empty() {
        // The table may be defined where its use is not detected, or be inlined as assertions.
        let lists = new
            .suite
            .source
            .root()
            .descendants()
            .filter(|node| node.category() == NodeCategory::List);
        let cases: FxHashSet<_> =
            lists.flat_map(|list| list.split_items()).map(TokenSpan::hash).collect();
        let asserted: FxHashSet<_> = new.declaration().tokens().map(TokenSpan::hash).collect();
        let is_inlined = |case| {
            hash_case_values(case).next().is_some()
                && hash_case_values(case).all(|hash| asserted.contains(&hash))
        };
        removed.retain(|case| !cases.contains(&case.hash()) && !is_inlined(*case));
    }
    similarity::match_equal(&mut removed, &mut added, TokenSpan::hash);
    let changed = similarity::match_all(&mut removed, &mut added, collect_case_tokens)
        .into_iter()
        .filter(|pair| !preserves_values(pair.old, pair.new));
    let changed = changed.map(|pair| Weakening {
        kind: FindingKind::AssertionChanged,
        line: pair.new.line(),
        detail: describe_difference(pair.old.text(), pair.new.text()),
    });
    let dropped = removed.first().map(|first| Weakening {
        kind: FindingKind::RowsDropped,
        line: new.declaration().line,
        detail: format!(
            "has {} fewer, such as {}",
            pluralize(removed.len(), "case"),
            quote_code(first.text())
        ),
    });
    changed.chain(dropped).collect()
}

/// Jest's ``each`…` `` has one case on each line.
fn compare_template_tables(old: TokenSpan, new: TokenSpan) -> Option<Weakening> {
    let normalize_cells =
        |case: &str| case.split('|').map(str::trim).collect::<Vec<_>>().join(" | ");
    let [old_cases, new_cases] = [old, new].map(|table| {
        Vec::from_iter(
            table.content().lines().filter(|line| line.contains("${")).map(normalize_cells),
        )
    });
    let remaining: FxHashSet<_> = new_cases.iter().collect();
    let removed = quote_code(old_cases.iter().find(|case| !remaining.contains(case))?);
    let kind = if new_cases.len() < old_cases.len() {
        FindingKind::RowsDropped
    } else {
        FindingKind::AssertionChanged
    };
    Some(Weakening { kind, line: new.line(), detail: format!("no longer has the case {removed}") })
}

/// Returns the indices of the `removed_tests` that became table cases. An added case replaces at
/// most one test or case.
pub(crate) fn find_tests_converted_to_cases<'a>(
    file: &'a FileVersions<'a>,
    removed_tests: &[TestVersion<'a>],
) -> Vec<usize> {
    let [mut removed, mut added] = [&file.before, &file.after].map(|suite| {
        let mut visited = FxHashSet::default();
        let declarations = suite.iter().flat_map(|suite| suite.declarations.iter().enumerate());
        let cases = declarations.flat_map(|(index, declaration)| {
            declaration.cases.iter().map(move |case| (index, *case))
        });
        Vec::from_iter(cases.filter(|(_, case)| visited.insert(case.hash())))
    });
    similarity::match_equal(&mut removed, &mut added, |(_, case)| case.hash());
    similarity::match_all(&mut removed, &mut added, |(_, case)| collect_case_tokens(case));
    let Some(after) = file.after.as_ref().filter(|_| !added.is_empty()) else { return Vec::new() };
    let describe_test = |test: &TestVersion| {
        (
            test.index,
            collect_title_and_string_tokens(test.declaration().name, test.declaration().tokens()),
        )
    };
    let describe_case = |&(index, case): &(usize, TokenSpan)| {
        let label = case
            .tokens()
            .find(|token| token.has_category(NodeCategory::StringLiteral))
            .map_or("", TokenSpan::content);
        // A new test's title is part of each case's title.
        let title = file
            .added_declarations()
            .binary_search(&index)
            .map_or("", |_| after.declarations[index].name);
        (index, collect_title_and_string_tokens(&format!("{title} {label}"), case.tokens()))
    };
    let tests: Vec<_> =
        removed_tests.iter().filter(|test| test.is_enabled()).map(describe_test).collect();
    let cases: Vec<_> =
        added.iter().filter(|(index, _)| after.is_enabled(*index)).map(describe_case).collect();
    let [mut tests, mut cases] = [&tests, &cases].map(Vec::from_iter);
    let is_similar =
        |MatchedPair { old, new, .. }: &MatchedPair<&(usize, similarity::TokenSet)>| {
            old.1.iter().filter(|word| new.1.binary_search(word).is_ok()).count()
                >= MIN_COMMON_TOKENS
        };
    let pairs = similarity::match_similar(&mut tests, &mut cases, |entry| entry.1.clone(), |_| 0.0);
    pairs.into_iter().filter(is_similar).map(|pair| pair.old.0).collect()
}

fn collect_case_tokens(case: TokenSpan) -> similarity::TokenSet {
    similarity::build_token_set(
        case.tokens()
            .filter(|token| token.is_literal() || token.has_category(NodeCategory::Name))
            .map(TokenSpan::hash),
    )
}

/// Hashes the words of `title` and the strings among `tokens`.
fn collect_title_and_string_tokens<'a>(
    title: &str,
    tokens: impl Iterator<Item = TokenSpan<'a>>,
) -> similarity::TokenSet {
    let title = split_words(title).filter(|word| !is_word_in_list(word, STOP_WORDS));
    let texts = tokens.filter(|token| {
        token.has_category(NodeCategory::StringLiteral) && !token.content().is_empty()
    });
    similarity::build_token_set(
        title.map(|word| hash_str(&word.to_lowercase())).chain(texts.map(TokenSpan::hash)),
    )
}

/// A case may gain values, and may reorder those that have keys.
fn preserves_values(old: TokenSpan, new: TokenSpan) -> bool {
    let mut new_values = hash_case_values(new);
    hash_case_values(old).all(|hash| new_values.any(|other| other == hash))
        || old.contains_token(":")
            && similarity::build_token_set(hash_case_values(old))
                == similarity::build_token_set(hash_case_values(new))
}

/// Hashes the literals and named constants of `case`, except descriptive labels.
pub(crate) fn hash_case_values(case: TokenSpan) -> impl Iterator<Item = u64> {
    let is_constant = |token: &TokenSpan| {
        token.has_category(NodeCategory::Name)
            && token.text().starts_with(char::is_uppercase)
            && matches!(token.next().text(), "," | ")" | "]" | "}")
    };
    let is_label = |token: &TokenSpan| {
        let key = token.previous().previous().text();
        (matches!(key, "desc" | "description" | "id" | "title")
            || key == "name" && token.text().split(' ').count() > 2)
            && matches!(token.previous().text(), ":" | "=")
    };
    case.tokens()
        .filter(move |token| token.is_literal() && !is_label(token) || is_constant(token))
        .map(TokenSpan::hash)
}
