//! Parses a Dependencies field: which ids it mentions, and whether each is a dependency.
//!
//! A field typically starts with a list of dependencies, followed by commentary. An id in the
//! leading list is stated, a later one is at most a guess, and the surrounding words can confirm or
//! deny either.

use std::ops::Range;

use super::clause::{Clause, split_clauses};
use super::id_references::{self, ReferenceTarget};
use crate::plan::markdown::token::{ProseToken, tokenize};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct ParsedDependencies<'a> {
    pub mentions: Vec<Mention<'a>>,
    /// Whether the field starts by stating that there are no dependencies.
    pub states_none: bool,
    /// The clauses that name something other than a unit.
    pub conditions: Vec<&'a str>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Mention<'a> {
    pub target: ReferenceTarget<'a>,
    pub strength: DependencyStrength,
    /// Whether the following words state that it was removed from the plan.
    pub is_removed: bool,
    /// The clause that contains it.
    pub clause_text: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DependencyStrength {
    /// Mentioned, but not a dependency.
    Denied,
    /// A guessed dependency, only if it is earlier in the plan.
    Possible,
    /// A guessed dependency.
    Likely,
    Stated,
}

#[rustfmt::skip]
const NONE_KEYWORDS: &[&str] = &[
    "none", "no", "nothing", "nil", "na", "n", "independent", "standalone", "无", "無", "なし", "없음",
    "нет", "ninguna", "nenhuma", "aucune", "keine",
];
#[rustfmt::skip]
const DEPENDENCY_KEYWORDS: &[&str] = &[
    "after", "depends", "depend", "dependent", "dependency", "dependencies", "requires", "require", "needs", "need",
    "once", "blocked", "follows", "following", "builds", "uses", "consumes", "reuses", "extends",
    "assumes", "wait", "waits", "gated", "依赖",
];
#[rustfmt::skip]
const DENIAL_KEYWORDS: &[&str] = &[
    "parallel", "parallelizable", "independent", "independently", "alongside", "beside",
    "concurrent", "concurrently", "before", "blocks", "unblocks", "gates", "enables", "precedes",
    "feeds", "regardless", "unlike", "unrelated", "orthogonal", "except", "excluding",
    "coordinate",
];
pub(crate) const NEGATION_KEYWORDS: &[&str] = &["not", "no", "never", "without", "t", "nor"];
/// Followed by `by` or `for`, these make the mentioned unit the dependent.
const PASSIVE_KEYWORDS: &[&str] =
    &["required", "needed", "used", "consumed", "followed", "prerequisite"];
#[rustfmt::skip]
const COMPLETION_KEYWORDS: &[&str] = &[
    "must", "merged", "landed", "lands", "complete", "completed", "done", "first", "accepted",
    "approved", "approval", "confirmed", "present", "available", "released", "deployed",
];
#[rustfmt::skip]
const REMOVAL_KEYWORDS: &[&str] = &[
    "moved", "removed", "dropped", "deleted", "superseded", "folded", "absorbed", "split",
    "deferred", "cancelled", "canceled", "retired", "withdrawn", "already", "shipped", "former",
    "formerly", "descoped", "renumbered", "cut",
];
/// The maximum distance, in tokens, between an id and a keyword that applies to it.
const MAX_KEYWORD_DISTANCE: usize = 6;

pub(crate) fn parse_dependencies(text: &str) -> ParsedDependencies<'_> {
    let tokens = tokenize(text);
    let states_none = match tokens.iter().find(|token| token.is_word()) {
        Some(first) => first.is_any_of(NONE_KEYWORDS),
        None => true,
    };
    let mut parsed = ParsedDependencies { states_none, ..ParsedDependencies::default() };
    // The strength of the last list outside parentheses, which continues in "U1 (reason) and U2".
    let mut previous_strength = None;
    // As in "None (it shares a file with U1, so run it after that)".
    let is_back_reference = |pair: &[ProseToken]| {
        pair[0].is_any_of(&["after"]) && pair[1].is_any_of(&["them", "it", "that", "those", "both"])
    };
    let means_none = states_none && !tokens.windows(2).any(is_back_reference);
    for clause in split_clauses(&tokens) {
        previous_strength =
            previous_strength.filter(|_| clause.is_parenthesized || clause.follows_parenthesis);
        let clause_tokens = &tokens[clause.tokens.clone()];
        let clause_text = expand_to_backticks(
            text,
            clause_tokens[0].start..clause_tokens[clause_tokens.len() - 1].end_offset(),
        );
        let lists =
            id_references::find_reference_lists(clause_tokens, clause.is_leading && !states_none);
        for (index, list) in lists.iter().enumerate() {
            let before = &clause_tokens
                [index.checked_sub(1).map_or(0, |last| lists[last].tokens.end)..list.tokens.start];
            let after = &clause_tokens[list.tokens.end
                ..lists.get(index + 1).map_or(clause_tokens.len(), |next| next.tokens.start)];
            let strength = classify_strength(&clause, means_none, index == 0, before, after);
            let continues_list = clause.follows_parenthesis
                && !clause.is_leading
                && before.is_empty()
                && after.is_empty();
            // In "U2, U4 in parallel", both may be prerequisites.
            let is_parallel = list.targets.len() == 1
                && matches!(after, [_, word] if word.is_any_of(&["parallel"]));
            let is_denied = is_parallel
                || (continues_list && previous_strength == Some(DependencyStrength::Denied));
            let strength = if is_denied { DependencyStrength::Denied } else { strength };
            if !clause.is_parenthesized {
                previous_strength = Some(strength);
            }
            if refers_to_other_plan(before, after) {
                if strength != DependencyStrength::Denied
                    && parsed.conditions.last() != Some(&clause_text)
                {
                    parsed.conditions.push(clause_text);
                }
                continue;
            }
            let is_removed = has_removal_keyword(&tokens, clause.tokens.start + list.tokens.end);
            let build_mention = |&target| Mention { target, strength, is_removed, clause_text };
            parsed.mentions.extend(list.targets.iter().map(build_mention));
        }
        if lists.is_empty() && !states_none && is_condition(&clause, clause_tokens) {
            parsed.conditions.push(clause_text);
        }
    }
    parsed
}

/// Whether the tokens from `index` on state that the preceding id was removed from the plan.
fn has_removal_keyword(tokens: &[ProseToken], index: usize) -> bool {
    let mut nearby = tokens[index..]
        .iter()
        .take(MAX_KEYWORD_DISTANCE)
        .take_while(|token| token.split_prefixed_number().is_none());
    nearby.any(|token| token.is_any_of(REMOVAL_KEYWORDS))
}

fn classify_strength(
    clause: &Clause,
    states_none: bool,
    is_first_list: bool,
    before: &[ProseToken],
    after: &[ProseToken],
) -> DependencyStrength {
    let relation = find_relation(before);
    let is_leading = clause.is_leading && !states_none;
    let is_listed = before.last().map_or(is_first_list, |last| {
        last.is_any_of(&[",", "and", "+", "&", "plus", "both", "then", "the"])
    });
    let has_neutral_suffix = after
        .first()
        .is_none_or(|next| next.is_any_of(COMPLETION_KEYWORDS) || next.is_any_of(&["for", ","]));
    match relation {
        // As in "None except U1".
        _ if states_none && clause.is_leading && is_exception(before) => DependencyStrength::Stated,
        Some(Relation::Denial) => DependencyStrength::Denied,
        None if has_trailing_denial(after) && is_leading => DependencyStrength::Possible,
        None if has_trailing_denial(after) => DependencyStrength::Denied,
        _ if is_leading && (is_listed || relation.is_some()) => DependencyStrength::Stated,
        _ if is_leading => DependencyStrength::Likely,
        _ if states_none && before.iter().any(|word| word.is_any_of(&["if"])) => {
            DependencyStrength::Denied
        }
        // In "U14 may run after U11", U14 is the dependent.
        None if before.is_empty()
            && after.last().is_some_and(|word| word.is_any_of(&["after", "needs", "requires"])) =>
        {
            DependencyStrength::Denied
        }
        Some(Relation::Dependency) if is_first_list && !states_none => DependencyStrength::Likely,
        Some(Relation::Dependency) if is_first_list => DependencyStrength::Possible,
        None if before.is_empty() && has_neutral_suffix && !clause.is_parenthesized => {
            match states_none {
                true => DependencyStrength::Possible,
                false if after.is_empty() => DependencyStrength::Stated,
                false => DependencyStrength::Likely,
            }
        }
        None if after.iter().take(3).any(|word| word.is_any_of(&["must", "first", "only"])) => {
            match states_none {
                true => DependencyStrength::Possible,
                false => DependencyStrength::Likely,
            }
        }
        _ if states_none => DependencyStrength::Denied,
        _ => DependencyStrength::Possible,
    }
}

fn is_exception(before: &[ProseToken]) -> bool {
    let is_leading = before.first().is_some_and(|word| word.is_any_of(&["none", "nothing", "no"]));
    is_leading
        && before
            .last()
            .is_some_and(|word| word.is_any_of(&["except", "beyond", "besides", "but", "than"]))
}

#[derive(Clone, Copy)]
enum Relation {
    Dependency,
    Denial,
}

/// Finds the nearest keyword before an id that states how the two units relate.
fn find_relation(before: &[ProseToken]) -> Option<Relation> {
    let nearby: Vec<_> = before
        .iter()
        .rev()
        .take(MAX_KEYWORD_DISTANCE)
        .take_while(|token| !token.is_any_of(&[",", "but"]))
        .collect();
    nearby.iter().enumerate().find_map(|(distance, word)| {
        let is_negated = || {
            nearby[distance + 1..]
                .iter()
                .take(3)
                .any(|earlier| earlier.is_any_of(NEGATION_KEYWORDS))
        };
        if word.is_any_of(DEPENDENCY_KEYWORDS) {
            Some(if is_negated() { Relation::Denial } else { Relation::Dependency })
        } else if word.is_any_of(&["before", "until"])
            && is_negated()
            && !nearby.iter().any(|token| token.is_any_of(&["t"]))
        {
            Some(Relation::Dependency)
        } else {
            let is_passive = word.is_any_of(PASSIVE_KEYWORDS)
                && distance > 0
                && nearby[distance - 1].is_any_of(&["by", "for"]);
            (is_passive
                || (word.is_any_of(DENIAL_KEYWORDS) && distance < 4)
                || (word.is_any_of(NEGATION_KEYWORDS) && distance < 2))
                .then_some(Relation::Denial)
        }
    })
}

/// As in "U4 in parallel", "U3 depends on this" and "U5 is not required".
fn has_trailing_denial(after: &[ProseToken]) -> bool {
    let nearby = &after[..after.len().min(MAX_KEYWORD_DISTANCE)];
    // In "may use U1 but is independently testable", the last words are not about U1.
    let contrast_index =
        nearby.iter().position(|word| word.is_any_of(&["but"])).unwrap_or(nearby.len());
    nearby.iter().enumerate().any(|(index, word)| {
        let next =
            |keywords| nearby[index + 1..].iter().take(2).any(|next| next.is_any_of(keywords));
        (word.is_any_of(&["parallel", "independent", "independently"])
            && index < contrast_index
            && !next(&["with", "to", "of"]))
            || word.is_any_of(&["optional"])
            || (word.is_any_of(DEPENDENCY_KEYWORDS) && next(&["this", "it"]))
            || (word.is_any_of(&["not", "non", "t"])
                && next(&[
                    "required",
                    "needed",
                    "blocking",
                    "blocker",
                    "dependency",
                    "prerequisite",
                ]))
    })
}

/// As in "the auth plan's U3" and "U3 of the launch plan".
fn refers_to_other_plan(before: &[ProseToken], after: &[ProseToken]) -> bool {
    let names_plan = |tokens: &[ProseToken]| {
        tokens.iter().any(|word| word.is_any_of(&["plan", "md"]))
            && !tokens.iter().any(|word| word.is_any_of(&["this"]))
    };
    let owner = before
        .iter()
        .rposition(|word| word.is_word() && !word.is_any_of(&["s"]) && word.as_number().is_none());
    let is_possessive = owner.is_some_and(|index| {
        before[index].is_any_of(&["plan", "md"])
            && !before[index..].iter().any(|token| token.is_any_of(&[",", ":"]))
            && names_plan(&before[index.saturating_sub(1)..])
    });
    let has_preposition = after.first().is_some_and(|word| word.is_any_of(&["of", "from", "in"]));
    is_possessive
        || (has_preposition && names_plan(&after[..after.len().min(MAX_KEYWORD_DISTANCE)]))
}

fn is_condition(clause: &Clause, clause_tokens: &[ProseToken]) -> bool {
    let is_commentary = clause_tokens[0].is_any_of(&[
        "while", "but", "so", "which", "because", "since", "though", "as", "for", "can", "may",
    ]) || clause_tokens.iter().any(|word| {
        word.is_any_of(DENIAL_KEYWORDS)
            || word.is_any_of(NONE_KEYWORDS)
            || word.is_any_of(&["already"])
    });
    let mentions_completion = clause_tokens.iter().any(|word| word.is_any_of(COMPLETION_KEYWORDS));
    let has_no_subject = clause_tokens.iter().all(|word| {
        !word.is_word() || word.is_any_of(COMPLETION_KEYWORDS) || word.is_any_of(&["all", "be"])
    });
    !is_commentary
        && !has_no_subject
        && !clause.is_parenthesized
        && (clause.is_leading || mentions_completion)
}

/// Returns `text[range]`, extended over adjacent backticks.
fn expand_to_backticks(text: &str, range: Range<usize>) -> &str {
    let start = text[..range.start].trim_end_matches('`').len();
    &text[start..text.len() - text[range.end..].trim_start_matches('`').len()]
}
