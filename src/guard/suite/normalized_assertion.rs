//! A library-independent form of an assertion.

use super::assertion::{Assertion, AssertionForm};
use crate::guard::syntax::{
    CallChain, NodeCategory, SyntaxNode, TokenSpan, has_word, hash_str, is_word_in_list,
};

#[derive(Clone)]
pub(crate) struct NormalizedAssertion<'a> {
    pub assertion: Assertion<'a>,
    /// `None` for a project's own assertion, whose meaning is unknown.
    pub strength: Option<AssertionStrength>,
    pub negated: bool,
    /// For an assertion about errors, whether there must be one.
    pub raises: Option<bool>,
    /// The first word of the assertion. Finer differences are compared only within one library.
    pub style: &'a str,
    /// The name of a matcher that takes no expected value, such as `toBeVisible`.
    pub predicate: Option<&'a str>,
    pub subject: Vec<TokenSpan<'a>>,
    pub expected: Vec<TokenSpan<'a>>,
    /// An expected value or a bound that the matcher's name implies.
    pub(super) implied: Option<&'static str>,
    pub(super) cannot_fail: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum AssertionStrength {
    /// That there is a result, or that it is not one value.
    Weak,
    /// A bound, a part, a type or a predicate.
    Partial,
    Equal,
    /// Equality that also compares type or identity.
    Strict,
}

/// Equal for equivalent assertions of the same form.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct AssertionKey {
    strength: Option<AssertionStrength>,
    negated: bool,
    is_vacuous: bool,
    hashes: Vec<u64>,
}

/// One value that an assertion expects.
#[derive(Clone, Copy)]
pub(crate) struct ExpectedValue<'a> {
    pub hash: u64,
    /// `None` where the matcher's name implies it.
    pub token: Option<TokenSpan<'a>>,
}

const AND_OPERATORS: [&str; 2] = ["&&", "and"];
const OR_OPERATORS: [&str; 2] = ["||", "or"];

impl<'a> NormalizedAssertion<'a> {
    /// Normalizes `assertion`. A conjunction such as `assert a and b` gives one element for each
    /// operand.
    pub(crate) fn from_assertion(assertion: Assertion<'a>) -> Vec<Self> {
        let mut normalized = Self {
            assertion,
            strength: None,
            negated: false,
            raises: None,
            style: "",
            predicate: None,
            subject: Vec::new(),
            expected: Vec::new(),
            implied: None,
            cannot_fail: false,
        };
        match assertion.form {
            AssertionForm::Call(node) => return normalized.normalize_call(node),
            AssertionForm::Condition(condition, expected_truth) => {
                return normalized.normalize_condition(condition, expected_truth);
            }
            AssertionForm::Helper(node, name) => {
                let arguments = CallChain::from_node(node)
                    .links
                    .into_iter()
                    .flat_map(|link| link.list_arguments());
                (normalized.style, normalized.subject) =
                    (name, arguments.filter(|argument| !argument.is_closure()).collect());
            }
            AssertionForm::Failure => {
                (normalized.strength, normalized.implied) =
                    (Some(AssertionStrength::Weak), Some("failure"))
            }
            AssertionForm::Outcome => {
                let expected = assertion
                    .span
                    .as_named_argument()
                    .map_or(assertion.span.slice_from(1), |named_argument| named_argument.1);
                normalized.expected.extend(Some(expected).filter(|span| !span.is_empty()));
                normalized = normalized.into_error_assertion();
            }
        }
        vec![normalized]
    }

    pub(crate) fn compute_key(&self) -> AssertionKey {
        let subject = self.subject.iter().map(|span| span.hash());
        let values = self.list_expected_values().into_iter().map(|value| value.hash);
        let style = self.strength.is_none().then_some(self.style).or(self.predicate).map(hash_str);
        let names = self
            .subject
            .iter()
            .flat_map(|span| span.tokens())
            .filter(|token| token.is_value_name());
        let definitions = names.filter_map(TokenSpan::find_definition).map(TokenSpan::hash);
        let hashes = subject.chain(values).chain(style).chain(definitions).collect();
        AssertionKey {
            strength: self.strength,
            negated: self.negated,
            is_vacuous: self.is_vacuous(),
            hashes,
        }
    }

    pub(crate) fn has_same_subject(&self, other: &Self) -> bool {
        self.subject.iter().map(|span| span.hash()).eq(other.subject.iter().map(|span| span.hash()))
    }

    /// Whether both cannot hold, as with `not.toBeNull()` and `toBeNull()`.
    pub(crate) fn contradicts(&self, old: &Self) -> bool {
        let [old_value, new_value] = [old, self].map(|assertion| {
            Vec::from_iter(assertion.list_expected_values().iter().map(|value| value.hash))
        });
        let required_presence =
            old.strength == Some(AssertionStrength::Weak) && !old.negated && old_value.is_empty();
        self.has_same_subject(old)
            && (old_value == new_value && old.negated != self.negated
                || required_presence && !self.negated && new_value == [hash_str("null")])
    }

    /// Whether it implies `old`, with a tighter bound or a longer substring.
    pub(crate) fn is_stricter_than(&self, old: &Self) -> bool {
        let ([old_value], [new_value]) = (&old.expected[..], &self.expected[..]) else {
            return false;
        };
        let is_same_form = (old.strength, old.negated, old.implied)
            == (self.strength, self.negated, self.implied)
            && self.has_same_subject(old);
        let parse_number = |span: &TokenSpan| span.text().replace('_', "").parse::<f64>().ok();
        let is_substring_search = |substring: &TokenSpan| {
            let call = substring.previous().previous().text();
            substring.has_category(NodeCategory::StringLiteral)
                && !substring.text().contains('\\')
                && (has_word(call, "contain contains include includes")
                    || substring.next().text() == "in")
        };
        is_same_form
            && match (self.implied, parse_number(old_value).zip(parse_number(new_value))) {
                (Some(">" | ">="), Some((old_value, new_value))) => {
                    new_value > old_value && !self.negated
                }
                (Some("<" | "<="), Some((old_value, new_value))) => {
                    new_value < old_value && !self.negated
                }
                // `toContain` also matches a whole list element, so the substring must contain a
                // space.
                _ if self.strength == Some(AssertionStrength::Partial)
                    && is_substring_search(old_value)
                    && is_substring_search(new_value) =>
                {
                    let (substring, superstring) =
                        if self.negated { (new_value, old_value) } else { (old_value, new_value) };
                    substring.content().contains(' ')
                        && superstring.content().contains(substring.content())
                }
                _ => false,
            }
    }

    /// Whether the assertion passes regardless of the code under test.
    pub(crate) fn is_vacuous(&self) -> bool {
        let is_variable = |token: TokenSpan| {
            token.has_category(NodeCategory::Name)
                || token.has_category(NodeCategory::StringLiteral) && token.text().contains('{')
        };
        let is_constant = |span: &TokenSpan| !resolve_definition(*span).tokens().any(is_variable);
        let equals_expected = |subject: &TokenSpan| {
            self.expected.first().is_some_and(|operand| {
                resolve_definition(*operand).hash() == resolve_definition(*subject).hash()
            })
        };
        self.cannot_fail
            || self.strength.is_some()
                && self.subject.first().is_some_and(|subject| {
                    equals_expected(subject)
                        || self.subject.iter().chain(&self.expected).all(is_constant)
                })
    }

    /// Returns the expected literals, and the names that are neither called nor qualifiers.
    pub(crate) fn list_expected_values(&self) -> Vec<ExpectedValue<'a>> {
        let is_value = |token: &TokenSpan| {
            let is_leaf = !matches!(token.next().text(), "." | "::" | "(" | "{" | "!" | "->" | "<")
                || token.next().next().text() == "class";
            token.is_literal()
                || token.text() == "-"
                || token.has_category(NodeCategory::Name) && is_leaf && token.text() != "class"
        };
        let tokens = self.expected.iter().flat_map(|span| expand_tokens(*span)).filter(is_value);
        // A key is the same with quotes or without.
        let hash_value = |token: TokenSpan| {
            if token.has_category(NodeCategory::Name) { !token.hash() } else { token.hash() }
        };
        let implied = self.implied.map(|word| ExpectedValue { hash: hash_str(word), token: None });
        implied
            .into_iter()
            .chain(
                tokens.map(|token| ExpectedValue { hash: hash_value(token), token: Some(token) }),
            )
            .collect()
    }

    /// The tokens of its subject and of what it expects.
    pub(crate) fn tokens(&self) -> impl Iterator<Item = TokenSpan<'a>> {
        self.subject.iter().chain(&self.expected).flat_map(|span| expand_tokens(*span))
    }

    /// Its operands as they are written, or as the file defines them.
    pub(crate) fn format_operands(&self) -> String {
        let operands =
            self.subject.iter().chain(&self.expected).map(|operand| resolve_definition(*operand));
        let values = operands
            .clone()
            .flat_map(TokenSpan::tokens)
            .filter(|token| token.is_value_name())
            .filter_map(TokenSpan::find_definition);
        operands.chain(values).map(TokenSpan::text).collect::<Vec<_>>().join(", ")
    }

    /// Normalizes the assertion that `condition` evaluates to `expected_truth`.
    pub(super) fn normalize_condition(
        mut self,
        condition: TokenSpan<'a>,
        mut expected_truth: bool,
    ) -> Vec<Self> {
        let mut condition = condition.strip_parentheses();
        while is_negation(condition) && !is_compound_condition(condition) {
            (condition, expected_truth) =
                (condition.slice_from(1).strip_parentheses(), !expected_truth);
        }
        let is_tuple = matches!(self.assertion.form, AssertionForm::Condition(..))
            && condition.enclosing_node().is_some_and(|node| node.category() == NodeCategory::List);
        self.cannot_fail = is_tuple || condition.evaluate_constant() == Some(expected_truth);
        let operands = match condition.split(&OR_OPERATORS) {
            disjuncts if expected_truth && disjuncts.len() == 1 => condition.split(&AND_OPERATORS),
            disjuncts if !expected_truth => disjuncts,
            _ => vec![condition],
        };
        operands
            .into_iter()
            .map(|operand| {
                self.clone().normalize_simple_condition(operand.strip_parentheses(), expected_truth)
            })
            .collect()
    }

    /// Converts it to an assertion that an error of the expected type is raised.
    pub(super) fn into_error_assertion(self) -> Self {
        let strength = if self.expected.is_empty() {
            AssertionStrength::Weak
        } else {
            AssertionStrength::Partial
        };
        Self { strength: Some(strength), raises: Some(true), ..self }
    }

    /// Uses the operand that is more like a constant as the expected value. Returns true if that is
    /// `first`.
    pub(super) fn assign_operands(&mut self, first: TokenSpan<'a>, second: TokenSpan<'a>) -> bool {
        let rank_operand = |span: TokenSpan| {
            let is_variable = |token: TokenSpan| {
                token.has_category(NodeCategory::Name)
                    && !token.text().starts_with(char::is_uppercase)
                    && !matches!(token.next().text(), ":" | "!")
            };
            let is_expected_name = |token: TokenSpan| {
                let is_method = token.previous().text() == "." && token.next().text() == "(";
                token.has_category(NodeCategory::Name)
                    && has_word(token.text(), "expected expect want wanted exp")
                    && !is_method
            };
            (
                span.is_literal(),
                span.tokens().any(is_expected_name),
                !resolve_definition(span).tokens().any(is_variable),
            )
        };
        let expected_first = self.assertion.span.text().contains("ssertEquals");
        let swapped = (rank_operand(first), expected_first) > (rank_operand(second), false);
        let (subject, expected) = if swapped { (second, first) } else { (first, second) };
        self.subject = vec![subject];
        self.expected.push(expected);
        swapped
    }

    /// Sets its strength, which a negation, a wildcard or a bare truth value lowers.
    pub(super) fn with_strength(mut self, mut strength: AssertionStrength) -> Self {
        if let [value] = self.expected[..]
            && strength >= AssertionStrength::Equal
            && let Some(expected_truth) =
                ["false", "true"].iter().position(|word| value.hash() == hash_str(word))
        {
            self.expected.clear();
            self.negated ^= expected_truth == 0;
            strength = AssertionStrength::Partial;
        }
        let is_wildcard = |token: TokenSpan| {
            token.has_category(NodeCategory::Name)
                && (is_word_in_list(token.text(), "approx any anything")
                    || token.text().ends_with("Containing"))
        };
        if strength >= AssertionStrength::Equal && self.negated {
            strength = AssertionStrength::Weak;
        } else if self.expected.iter().flat_map(|span| span.tokens()).any(is_wildcard) {
            strength = strength.min(AssertionStrength::Partial);
        }
        Self { strength: Some(strength), ..self }
    }

    fn normalize_simple_condition(
        mut self,
        condition: TokenSpan<'a>,
        expected_truth: bool,
    ) -> Self {
        self.negated = !expected_truth;
        if is_compound_condition(condition) {
            self.subject = vec![condition];
            self.expected = condition.tokens().filter(|token| token.is_literal()).collect();
            return self.with_strength(AssertionStrength::Weak);
        }
        let Some((left, operator, right)) = condition.split_comparison() else {
            self.negated ^= is_negation(condition);
            return self
                .normalize_predicate(condition.slice_from(usize::from(is_negation(condition))));
        };
        let (left, right) = (right.text() == "\"\"")
            .then_some(left)
            .and_then(get_diff_operands)
            .unwrap_or((left, right));
        let swapped = self.assign_operands(left, right);
        self.negated ^= operator.text().starts_with('!') || operator.contains_token("not");
        let strength = match operator.token_at(0).text() {
            "===" | "!==" => AssertionStrength::Strict,
            "==" | "!=" | "is" => AssertionStrength::Equal,
            comparison_operator @ ("<" | ">" | "<=" | ">=") => {
                let is_upper = (comparison_operator.starts_with('<') != swapped) != self.negated;
                self.implied = Some(get_bound_operator(
                    is_upper,
                    (comparison_operator.len() == 2) != self.negated,
                ));
                self.negated = false;
                AssertionStrength::Partial
            }
            _ => AssertionStrength::Partial,
        };
        self.with_strength(strength)
    }

    /// A condition such as `a.contains(b)` or `a.is_empty()`.
    fn normalize_predicate(mut self, condition: TokenSpan<'a>) -> Self {
        let list = condition.last().enclosing_node().and_then(SyntaxNode::parent).filter(|node| {
            matches!(node.category(), NodeCategory::Arguments | NodeCategory::MacroTokens)
        });
        let name = list.map_or(condition.last(), |list| list.span().previous());
        let name = if name.text() == "!" { name.previous() } else { name }.text();
        let is_named = |words| (list.is_some() || name.ends_with('?')) && has_word(name, words);
        let is_comparison = is_named(
            "equal equals eq contains includes include starts ends startswith endswith isinstance matches match",
        ) || name == "Is" && condition.token_at(0).text() == "errors";
        let expected = list.filter(|_| is_comparison).and_then(|list| list.split_items().pop());
        self.subject = vec![expected.map_or(condition, |argument| {
            condition.token_at(0).extend_through(argument.previous())
        })];
        self.expected.extend(expected);
        self.negated ^= is_named("some not") || name == "is_err";
        self.implied = [("none nil null some", "null"), ("empty", "0")]
            .iter()
            .find(|entry| is_named(entry.0))
            .map(|entry| entry.1);
        let receiver = condition.slice(0..condition.len().saturating_sub(4));
        if is_word_in_list(name, "is_some is_none is_ok is_err") && !receiver.is_empty() {
            self.subject = vec![receiver];
        }
        if expected.is_none() {
            // `all(|it| it.size == 3)` holds a comparison of its own.
            let is_compared = |token: &TokenSpan| {
                token.is_literal()
                    && token.hash() != hash_str("null")
                    && matches!(token.previous().text(), "==" | "===" | "!=" | "!==" | "<=" | ">=")
            };
            self.expected.extend(condition.tokens().filter(is_compared));
        }
        let is_exact = self.implied.is_some() || is_named("equal equals eq");
        let is_choice = expected
            .is_some_and(|argument| argument.split(&["|"]).len() > 1 || argument.text() == "_");
        self.with_strength(if is_choice {
            AssertionStrength::Weak
        } else if is_exact {
            AssertionStrength::Equal
        } else {
            AssertionStrength::Partial
        })
    }
}

pub(super) fn get_bound_operator(is_upper: bool, is_inclusive: bool) -> &'static str {
    [[">", ">="], ["<", "<="]][usize::from(is_upper)][usize::from(is_inclusive)]
}

/// The two values of Go's `cmp.Diff(want, got)`, or of a name that holds its result.
fn get_diff_operands(span: TokenSpan) -> Option<(TokenSpan, TokenSpan)> {
    let call = CallChain::from_node(
        resolve_definition(span)
            .enclosing_node()
            .filter(|node| node.category() == NodeCategory::Chain)?,
    )
    .last();
    call.get_argument(0).zip(call.get_argument(1)).filter(|_| call.name == "Diff")
}

fn is_negation(condition: TokenSpan) -> bool {
    matches!(condition.token_at(0).text(), "!" | "not")
}

fn is_compound_condition(condition: TokenSpan) -> bool {
    condition.split(&[AND_OPERATORS, OR_OPERATORS].concat()).len() > 1
}

fn resolve_definition(span: TokenSpan) -> TokenSpan {
    span.strip_parentheses().find_definition().unwrap_or(span)
}

/// Returns the tokens of `span`, replacing a lone name or a constant's name with its definition.
fn expand_tokens(span: TokenSpan) -> impl Iterator<Item = TokenSpan> {
    let is_expandable = |token: TokenSpan<'_>| token.is_value_name();
    resolve_definition(span).tokens().flat_map(move |token| {
        if is_expandable(token) { resolve_definition(token) } else { token }.tokens()
    })
}
