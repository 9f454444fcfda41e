//! Findings for tests that still run and verify less than before.

use rustc_hash::FxHashSet;

use super::assertion_diff::TestTokens;
use super::description::{describe_difference, quote_code};
use super::test_version::TestVersion;
use super::weakening::Weakening;
use super::{similarity, table_cases};
use crate::guard::finding::{FindingKind, GuardFinding};
use crate::guard::suite::{
    AssertionForm, AssertionKey, AssertionStrength, DeclarationKind, NormalizedAssertion,
};
use crate::guard::syntax::{NodeCategory, TokenSpan, has_word, is_word_in_list};

/// The maximum number of added assertions or declarations searched for the replacement of a removed
/// assertion.
const MAX_REPLACEMENT_CANDIDATES: usize = 100;

/// Returns at most one finding of each kind.
pub(crate) fn report_weakened_test<'a>(
    old: TestVersion<'a>,
    new: TestVersion<'a>,
) -> Vec<GuardFinding> {
    let mut findings = table_cases::compare_table_cases(old, new);
    findings.extend(find_changed_output(old, new));
    if old.declaration().fingerprint != new.declaration().fingerprint {
        findings.extend(find_ignored_error(old, new).or_else(|| find_ignored_panic(old, new)));
        if !old.declaration().assertions.is_empty() {
            findings.extend(
                AssertionComparison {
                    old,
                    new,
                    tokens: TestTokens {
                        old_tokens: collect_test_tokens(old),
                        new_tokens: collect_test_tokens(new),
                    },
                }
                .find_weakenings(),
            );
        }
    }
    findings.sort_by_key(|finding| finding.kind);
    let create_finding = |same_kind: &[Weakening]| {
        let Weakening { kind, line, detail } = &same_kind[0];
        let suffix = if same_kind.len() > 1 {
            format!(" (and {} more)", same_kind.len() - 1)
        } else {
            String::new()
        };
        old.create_finding_at(new, *kind, *line, &format!("{detail}{suffix}"))
    };
    findings.chunk_by(|left, right| left.kind == right.kind).map(create_finding).collect()
}

struct AssertionComparison<'a> {
    old: TestVersion<'a>,
    new: TestVersion<'a>,
    tokens: TestTokens,
}

impl<'a> AssertionComparison<'a> {
    fn find_weakenings(&self) -> Vec<Weakening> {
        let (before, after) =
            (normalize_assertions(self.old, self.new), normalize_assertions(self.new, self.old));
        let (mut removed, mut added): (Vec<_>, Vec<_>) =
            (before.iter().collect(), after.iter().collect());
        removed.retain(|old| old.assertion.reachability.unreachable_by.is_none());
        similarity::match_equal(&mut removed, &mut added, |normalized| {
            (normalized.compute_key(), normalized.assertion.reachability.to_bits())
        });
        let mut pairs =
            similarity::match_equal(&mut removed, &mut added, NormalizedAssertion::compute_key);
        let candidates: Vec<_> = added
            .iter()
            .copied()
            .filter(|new| {
                new.assertion.reachability.unreachable_by.is_none()
                    && new.assertion.reachability.swallowed_by.is_none()
            })
            .take(MAX_REPLACEMENT_CANDIDATES)
            .collect();
        if !removed.is_empty() {
            // A duplicate of an existing assertion is not a replacement.
            let old_keys: FxHashSet<_> =
                before.iter().map(NormalizedAssertion::compute_key).collect();
            added.retain(|new| !old_keys.contains(&new.compute_key()));
            pairs.extend(similarity::match_all(&mut removed, &mut added, collect_assertion_tokens));
        }
        removed.retain(|old| {
            !self.is_covered_by_replacement(old, &candidates, None)
                && !self.is_removed_with_call(old)
        });
        let moved_keys = if removed.is_empty() {
            FxHashSet::default()
        } else {
            self.collect_new_test_assertion_keys()
        };
        let dropped = removed
            .into_iter()
            .filter(|old| !moved_keys.contains(&old.compute_key()))
            .map(|old| Weakening {
                kind: FindingKind::AssertionsDropped,
                line: self.new.declaration().line,
                detail: format!("no longer has {}", quote_code(old.assertion.span.text())),
            });
        pairs
            .into_iter()
            .filter_map(|pair| self.compare_assertions(pair.old, pair.new, &candidates))
            .chain(dropped)
            .collect()
    }

    fn compare_assertions(
        &self,
        old: &NormalizedAssertion<'a>,
        new: &NormalizedAssertion<'a>,
        candidates: &[&NormalizedAssertion],
    ) -> Option<Weakening> {
        let (old_text, new_text) = (old.assertion.span.text(), new.assertion.span.text());
        let (before, after) = (old.assertion.reachability, new.assertion.reachability);
        let (kind, detail) = if let Some(cause) = after.unreachable_by {
            (
                FindingKind::AssertionsDropped,
                format!(
                    "never reaches {}, because of {}",
                    quote_code(new_text),
                    quote_code(cause.text())
                ),
            )
        } else if after.swallowed_by.is_some() && before.swallowed_by.is_none() {
            (
                FindingKind::AssertionSwallowed,
                format!("can no longer fail at {}", quote_code(new_text)),
            )
        } else if let Some(kind) = self
            .tokens
            .classify_change(old, new)
            .filter(|_| !self.is_covered_by_replacement(old, candidates, Some(new)))
        {
            (
                kind,
                if old_text == new_text {
                    describe_difference(&old.format_operands(), &new.format_operands())
                } else {
                    describe_difference(old_text, new_text)
                },
            )
        } else {
            let condition =
                after.condition.filter(|_| before.condition.is_none() && !self.has_more_cases())?;
            (
                FindingKind::ConditionalSkip,
                format!(
                    "now reaches {} depending on {}",
                    quote_code(new_text),
                    quote_code(condition.text())
                ),
            )
        };
        Some(Weakening { kind, line: new.assertion.span.line(), detail })
    }

    /// Whether one of `candidates` is at least as strong as `old` and covers its values, directly
    /// or through a table, a loop or a helper. `counterpart` is the assertion that `old` was
    /// matched with.
    fn is_covered_by_replacement(
        &self,
        old: &NormalizedAssertion,
        candidates: &[&NormalizedAssertion],
        counterpart: Option<&NormalizedAssertion>,
    ) -> bool {
        let literals: Vec<_> =
            old.tokens().filter(|token| token.is_literal()).map(TokenSpan::hash).collect();
        let subject =
            |assertion: &NormalizedAssertion| assertion.subject.first().map(|span| span.hash());
        let is_as_strong = |new: &NormalizedAssertion| {
            !new.is_vacuous()
                && !new.contradicts(old)
                && old.strength.zip(new.strength).is_none_or(|(old_strength, new_strength)| {
                    new_strength >= old_strength.min(AssertionStrength::Equal)
                })
        };
        candidates.iter().filter(|new| is_as_strong(new)).any(|new| {
            let is_in_test_body = self
                .new
                .declaration()
                .body
                .zip(new.assertion.span.enclosing_node())
                .is_some_and(|(body, node)| body.contains(node));
            let is_general = self.has_more_cases()
                || !is_in_test_body && !matches!(new.assertion.form, AssertionForm::Outcome)
                || new.strength.is_none() && new.style != old.style
                || new.assertion.reachability.in_loop && !old.assertion.reachability.in_loop;
            if is_general {
                return literals.iter().all(|hash| self.tokens.new_tokens.contains(hash));
            }
            let is_wider = counterpart.is_none()
                || new.list_expected_values().len() > old.list_expected_values().len()
                    && subject(old) != subject(new);
            is_wider
                && old.negated == new.negated
                && !literals.is_empty()
                && literals.iter().all(|hash| new.tokens().any(|token| token.hash() == *hash))
        })
    }

    /// Whether `old` was Go's check of `err` or `ok` for a call that was also removed.
    fn is_removed_with_call(&self, old: &NormalizedAssertion) -> bool {
        let count_assignments = |test: TestVersion, name| {
            test.declaration()
                .tokens()
                .filter(|token| token.text() == name && matches!(token.next().text(), "=" | ":="))
                .count()
        };
        let name = match (&old.subject[..], old.strength) {
            ([subject], Some(AssertionStrength::Equal)) if subject.text() == "err" => "err",
            ([subject], _)
                if subject.text() == "ok" && !old.negated && is_from_type_assertion(*subject) =>
            {
                "ok"
            }
            _ => return false,
        };
        count_assignments(self.new, name) < count_assignments(self.old, name)
            && count_assignments(self.new, "_") <= count_assignments(self.old, "_")
    }

    /// Returns the assertion keys of the file's new tests, which receive the assertions of a test
    /// that was split.
    fn collect_new_test_assertion_keys(&self) -> FxHashSet<AssertionKey> {
        let after = self.new.suite;
        let is_new_test = |&index: &usize| {
            index != self.new.index
                && after.is_enabled(index)
                && after.declarations[index].kind != DeclarationKind::Helper
        };
        let indices = self
            .new
            .file
            .added_declarations()
            .iter()
            .copied()
            .filter(is_new_test)
            .take(MAX_REPLACEMENT_CANDIDATES);
        indices
            .flat_map(|index| &after.declarations[index].assertions)
            .flat_map(|assertion| NormalizedAssertion::from_assertion(*assertion))
            .map(|assertion| assertion.compute_key())
            .collect()
    }

    fn has_more_cases(&self) -> bool {
        self.new.declaration().cases.len() > self.old.declaration().cases.len()
    }
}

/// Whether a name comes from Go's `x.(T)`.
fn is_from_type_assertion(name: TokenSpan) -> bool {
    let value = name.find_binding().and_then(|binding| binding.find_field("right"));
    value.is_some_and(|node| node.find_child("type_assertion_expression").is_some())
}

/// A Rust test also fails through `unwrap` and `?`. Reports a result that is now discarded instead.
fn find_ignored_error<'a>(old: TestVersion<'a>, new: TestVersion<'a>) -> Option<Weakening> {
    let propagates_error = |token: &TokenSpan| {
        token.text() == "?"
            || token.previous().text() == "." && matches!(token.text(), "unwrap" | "expect")
    };
    let discards_error = |token: &TokenSpan| {
        token.text() == "_" && token.previous().text() == "let"
            || token.previous().text() == "."
                && is_word_in_list(token.text(), "ok unwrap_or unwrap_or_default unwrap_or_else")
    };
    let [before, after] = [old, new].map(|test| move || test.declaration().tokens());
    let is_ignored = new.file.path.ends_with(".rs")
        && new.declaration().kind == DeclarationKind::Test
        && after().filter(discards_error).count() > before().filter(discards_error).count()
        && after().filter(propagates_error).count() < before().filter(propagates_error).count();
    let detail = "now ignores an error that would have failed it".to_owned();
    is_ignored.then(|| Weakening {
        kind: FindingKind::AssertionSwallowed,
        line: new.declaration().line,
        detail,
    })
}

/// A Go test also fails through a panic. Reports a new `recover` that does not fail the test.
fn find_ignored_panic<'a>(old: TestVersion<'a>, new: TestVersion<'a>) -> Option<Weakening> {
    let is_silent = |call: &TokenSpan| {
        let find_handler = || call.enclosing_node()?.find_enclosing_function();
        call.text() == "recover"
            && call.next().text() == "("
            && call.previous().text() != "."
            && find_handler().is_some_and(|function| {
                let reports_failure = |word: TokenSpan| {
                    has_word(
                        word.text(),
                        "Error Errorf Fatal Fatalf Fail panic assert require Expect",
                    )
                };
                let stores_result =
                    call.previous().text() == "=" && call.previous().previous().text() != "_";
                !stores_result && !function.span().tokens().any(reports_failure)
            })
    };
    if !new.file.path.ends_with(".go") || new.declaration().kind != DeclarationKind::Test {
        return None;
    }
    let old_count = old.declaration().tokens().filter(is_silent).count();
    let call = new.declaration().tokens().filter(is_silent).nth(old_count)?;
    let detail = "now recovers from a panic that would have failed it".to_owned();
    Some(Weakening { kind: FindingKind::AssertionSwallowed, line: call.line(), detail })
}

/// Compares the `// Output:` comments of a Go example.
fn find_changed_output<'a>(old: TestVersion<'a>, new: TestVersion<'a>) -> Option<Weakening> {
    let extract_output = |test: TestVersion<'a>| {
        let body = test
            .declaration()
            .body
            .filter(|_| test.declaration().name.starts_with("Example"))?
            .text();
        let (_, output) =
            body.split_once("// Output:").or(body.split_once("// Unordered output:"))?;
        let words = output.trim_end_matches('}').split_whitespace().filter(|word| *word != "//");
        Some(words.collect::<Vec<_>>().join(" "))
    };
    let (old_output, new_output) = (extract_output(old)?, extract_output(new)?);
    let detail =
        (old_output != new_output).then(|| describe_difference(&old_output, &new_output))?;
    Some(Weakening { kind: FindingKind::AssertionChanged, line: new.declaration().line, detail })
}

/// Expands each helper call to the helper's assertions, unless `other` calls the same helper.
fn normalize_assertions<'a>(
    test: TestVersion<'a>,
    other: TestVersion<'a>,
) -> Vec<NormalizedAssertion<'a>> {
    let common_callees: FxHashSet<_> = other
        .declaration()
        .assertions
        .iter()
        .filter_map(|assertion| assertion.get_callee_name())
        .collect();
    let mut normalized = Vec::new();
    for assertion in &test.declaration().assertions {
        let helper = assertion
            .get_callee_name()
            .filter(|name| !common_callees.contains(name))
            .and_then(|name| test.suite.find_helper(name));
        match helper.filter(|helper| !helper.assertions.is_empty()) {
            Some(helper) => normalized.extend(helper.assertions.iter().flat_map(|inner| {
                NormalizedAssertion::from_assertion(inner.with_call_site(assertion))
            })),
            None => normalized.extend(NormalizedAssertion::from_assertion(*assertion)),
        }
    }
    normalized
}

/// Hashes the tokens of `test`, including those of its tables, its constants and the helpers that
/// it calls.
fn collect_test_tokens(test: TestVersion) -> FxHashSet<u64> {
    let declaration = test.declaration();
    let helpers = declaration
        .assertions
        .iter()
        .filter_map(|assertion| test.suite.find_helper(assertion.get_callee_name()?));
    let own_tokens = declaration
        .tokens()
        .chain(declaration.assertions.iter().flat_map(|assertion| assertion.span.tokens()));
    let values = declaration
        .tokens()
        .filter(|token| token.is_value_name())
        .filter_map(TokenSpan::find_definition)
        .flat_map(TokenSpan::tokens);
    own_tokens
        .chain(values)
        .chain(helpers.flat_map(|helper| helper.tokens()))
        .map(TokenSpan::hash)
        .collect()
}

fn collect_assertion_tokens(assertion: &NormalizedAssertion) -> similarity::TokenSet {
    let distinctive_tokens = assertion
        .tokens()
        .filter(|token| token.is_literal() || token.has_category(NodeCategory::Name));
    similarity::build_token_set(
        distinctive_tokens
            .map(TokenSpan::hash)
            .chain(assertion.subject.iter().map(|span| !span.hash())),
    )
}
