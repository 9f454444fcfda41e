//! Classifies the difference between an assertion and its replacement.

use rustc_hash::FxHashSet;

use crate::guard::finding::FindingKind;
use crate::guard::suite::{AssertionStrength, ExpectedValue, NormalizedAssertion};
use crate::guard::syntax::{NodeCategory, TokenSpan, hash_str, is_word_in_list};

/// The hashes of the tokens of a test's two versions.
pub(crate) struct TestTokens {
    pub old_tokens: FxHashSet<u64>,
    pub new_tokens: FxHashSet<u64>,
}

impl TestTokens {
    pub(crate) fn classify_change<'a>(
        &self,
        old: &NormalizedAssertion<'a>,
        new: &NormalizedAssertion<'a>,
    ) -> Option<FindingKind> {
        if old.compute_key() == new.compute_key() || new.is_stricter_than(old) {
            return None;
        }
        let same_style = old.style == new.style;
        let [old_strength, new_strength] = [old, new].map(|assertion| {
            assertion.strength.map(|strength| {
                if same_style { strength } else { strength.min(AssertionStrength::Equal) }
            })
        });
        match old_strength.zip(new_strength) {
            _ if new.is_vacuous() && !old.is_vacuous() || is_all_replaced_by_any(old, new) => {
                return Some(FindingKind::AssertionLoosened);
            }
            _ if old
                .raises
                .zip(new.raises)
                .is_some_and(|(old_raises, new_raises)| old_raises != new_raises) =>
            {
                return Some(FindingKind::AssertionChanged);
            }
            Some((old_strength, new_strength)) if new_strength < old_strength => {
                return Some(FindingKind::AssertionLoosened);
            }
            _ if new.contradicts(old) => return Some(FindingKind::AssertionChanged),
            // Equivalent to `err != nil` in another library.
            Some((AssertionStrength::Weak, _)) if old.negated && new.raises == Some(true) => {
                return None;
            }
            Some((old_strength, new_strength))
                if new_strength > old_strength && old_strength < AssertionStrength::Equal =>
            {
                return None;
            }
            _ => {}
        }
        let is_negation_flipped = old.negated != new.negated
            && old_strength == new_strength
            && (same_style || old_strength != Some(AssertionStrength::Weak));
        // The arguments of a project's own assertion may be inputs or expected values.
        let lost_argument = old_strength.is_none() && self.has_removed_input(old);
        (is_negation_flipped
            || has_different_matcher(old, new)
            || lost_argument
            || self.has_different_expectation(old, new)
            || self.has_different_subject(old, new))
        .then_some(FindingKind::AssertionChanged)
    }

    fn has_different_expectation<'a>(
        &self,
        old: &NormalizedAssertion<'a>,
        new: &NormalizedAssertion<'a>,
    ) -> bool {
        let (old_values, new_values) = (
            list_comparable_values(old, &self.new_tokens),
            list_comparable_values(new, &self.old_tokens),
        );
        if old_values.iter().map(|value| value.hash).eq(new_values.iter().map(|value| value.hash))
            || [(old, new), (new, old)]
                .into_iter()
                .any(|(first, second)| is_equivalent_empty_check(first, second))
            || hash_map_entries(old)
                .is_some_and(|old_entries| Some(old_entries) == hash_map_entries(new))
        {
            return false;
        }
        let new_hashes: FxHashSet<_> = new
            .tokens()
            .map(TokenSpan::hash)
            .chain(new_values.iter().map(|value| value.hash))
            .collect();
        let is_preserved = |value: &ExpectedValue| {
            new_hashes.contains(&value.hash)
                || value.token.is_some_and(|token| new_hashes.contains(&token.hash()))
        };
        // More values make `contains` stricter, and change what is equal or near.
        let is_value_count_significant = old.strength.min(new.strength)
            >= Some(AssertionStrength::Equal)
            || new.tokens().any(|token| token.text() == "approx");
        // `raises((A, B))` takes either error.
        let count_error_types = |assertion: &NormalizedAssertion| {
            let choice =
                assertion.expected.first().filter(|operand| operand.token_at(0).text() == "(");
            choice
                .and_then(|choice| choice.enclosing_node())
                .map_or(1, |choice| choice.split_items().len())
        };
        !old_values.iter().all(is_preserved)
            || new.raises == Some(true)
                && !old_values.is_empty()
                && count_error_types(new) > count_error_types(old)
            || old.has_same_subject(new)
                && !old_values.is_empty()
                && (is_value_count_significant || old_values.len() == new_values.len())
    }

    /// Whether the subject changed to another existing name of the test, or to an unrelated
    /// expression.
    fn has_different_subject(&self, old: &NormalizedAssertion, new: &NormalizedAssertion) -> bool {
        let hash_name =
            |token: TokenSpan| token.has_category(NodeCategory::Name).then(|| token.hash());
        let [old_names, new_names] = [old, new]
            .map(|assertion| assertion.tokens().filter_map(hash_name).collect::<FxHashSet<_>>());
        let [before, after] = [old, new].map(|assertion| {
            assertion
                .subject
                .iter()
                .flat_map(|span| span.tokens())
                .filter_map(hash_name)
                .collect::<Vec<_>>()
        });
        let dropped_existing_name =
            before.iter().any(|name| !new_names.contains(name) && self.new_tokens.contains(name));
        let added_existing_name =
            after.iter().any(|name| !old_names.contains(name) && self.old_tokens.contains(name));
        before.len() == after.len() && dropped_existing_name && added_existing_name
            || old_names.is_disjoint(&new_names) && self.has_removed_input(old)
    }

    fn has_removed_input(&self, old: &NormalizedAssertion) -> bool {
        old.subject
            .iter()
            .flat_map(|span| span.tokens())
            .any(|token| token.is_literal() && !self.new_tokens.contains(&token.hash()))
    }
}

/// Whether one library's `toBeVisible` became `toBeAttached`, or its `toHaveText` `toContainText`.
fn has_different_matcher(old: &NormalizedAssertion, new: &NormalizedAssertion) -> bool {
    let hash_first_token =
        |assertion: &NormalizedAssertion| assertion.assertion.span.token_at(0).hash();
    let is_inexact = new.strength.is_some_and(|strength| strength < AssertionStrength::Equal);
    old.predicate.is_some_and(|old_predicate| {
        new.predicate.map_or(is_inexact, |new_predicate| new_predicate != old_predicate)
    }) && hash_first_token(old) == hash_first_token(new)
        && old.has_same_subject(new)
}

/// Whether `all(…)` became `any(…)`.
fn is_all_replaced_by_any(old: &NormalizedAssertion, new: &NormalizedAssertion) -> bool {
    let calls_any_of = |assertion: &NormalizedAssertion, names| {
        let mut tokens = assertion.subject.iter().flat_map(|span| span.tokens());
        !assertion.negated
            && tokens
                .any(|token| is_word_in_list(token.text(), names) && token.next().text() == "(")
    };
    calls_any_of(old, "all every")
        && !calls_any_of(new, "all every")
        && calls_any_of(new, "any some")
}

/// Whether `explicit` expects `""` and `implied` uses an `Empty` matcher.
fn is_equivalent_empty_check(
    explicit: &NormalizedAssertion,
    implied: &NormalizedAssertion,
) -> bool {
    matches!(explicit.expected[..], [operand] if operand.has_category(NodeCategory::StringLiteral) && operand.content().is_empty())
        && matches!(implied.list_expected_values()[..], [ExpectedValue { hash, token: None }] if hash == hash_str("0"))
}

/// Hashes the entries of an expected map, whose order is irrelevant.
fn hash_map_entries(assertion: &NormalizedAssertion) -> Option<FxHashSet<u64>> {
    let [map] = assertion.expected[..] else { return None };
    let items =
        map.enclosing_node().filter(|node| node.category() == NodeCategory::List)?.split_items();
    let is_literal_entry = |item: &TokenSpan| {
        item.as_named_argument().is_some() && !item.tokens().any(TokenSpan::is_value_name)
    };
    items.iter().all(is_literal_entry).then(|| items.iter().map(|entry| entry.hash()).collect())
}

/// Returns the expected values of `assertion`, except variables missing from `other`, which were
/// renamed.
fn list_comparable_values<'a>(
    assertion: &NormalizedAssertion<'a>,
    other: &FxHashSet<u64>,
) -> Vec<ExpectedValue<'a>> {
    let is_variable = |token: TokenSpan| {
        token.has_category(NodeCategory::Name)
            && !token.text().starts_with(char::is_uppercase)
            && token.next().text() != ":"
    };
    let mut values = assertion.list_expected_values();
    values.retain(|value| {
        !value.token.is_some_and(|token| is_variable(token) && !other.contains(&token.hash()))
    });
    values
}
