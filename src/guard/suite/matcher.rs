//! Normalizes an assertion call by the words in its method names.

use super::assertion;
use super::normalized_assertion::AssertionStrength::{Equal, Partial, Strict, Weak};
use super::normalized_assertion::{AssertionStrength, NormalizedAssertion, get_bound_operator};
use crate::guard::syntax::{
    CallChain, ChainLink, NodeCategory, SyntaxNode, TokenSpan, has_word, is_word_in_list,
    split_words,
};

const ERROR_WORDS: &str =
    "throw throws thrown raise raises panic panics exception error errors err fails rejects warns";
const NEGATION_WORDS: &str = "not refute wont never ne no false falsy falsey";
/// Words that name no comparison, so that the argument is a boolean condition.
const GENERIC_ASSERTION_WORDS: &str =
    "assert assertions debug prop refute that require check ensure t";
/// Calls that take their matcher as an argument, as in `expect(x).to eq(1)`.
const MATCHER_TAKING_CALLS: &str = "to not_to to_not ToNot NotTo should should_not ShouldNot";

/// The first entry that shares a word with the matcher gives its strength and its implied value.
const MATCHERS: [(&str, AssertionStrength, Option<&str>); 15] = [
    ("close almost delta approx approximately epsilon within between", Partial, None),
    ("greater above gt gte least positive", Partial, Some(">")),
    ("less below lt lte most negative", Partial, Some("<")),
    ("snapshot exactly length size count len times once", Equal, None),
    ("single", Equal, Some("1")),
    ("same identical", Strict, None),
    ("truthy falsy falsey defined exist exists present anything", Weak, None),
    ("contain contains containing include includes in subset property key keys", Partial, None),
    (
        "match matches regex regexp starts ends start end instance type like kind respond a an",
        Partial,
        None,
    ),
    ("null nil none undefined", Equal, Some("null")),
    ("empty zero", Equal, Some("0")),
    ("with", Equal, None),
    ("called received receive", Weak, None),
    ("strict", Strict, None),
    ("equal equals eq eql ne be is", Equal, None),
];

/// What follows an assertion's subject. With no subject yet, the operands hold it too.
struct AssertionMatcher<'a> {
    name: &'a str,
    words: Vec<&'a str>,
    operands: Vec<TokenSpan<'a>>,
}

impl<'a> NormalizedAssertion<'a> {
    pub(super) fn normalize_call(mut self, node: SyntaxNode<'a>) -> Vec<Self> {
        let chain = CallChain::from_node(node);
        let assertion_index = assertion::find_assertion_link(&chain, node).unwrap_or(0);
        let style = chain.links[..=assertion_index]
            .iter()
            .find(|link| !is_word_in_list(link.name, "self $this"));
        self.style = style.and_then(|link| split_words(link.name).next()).unwrap_or_default();
        if chain.last().name == "should"
            && let Some((left, _, right)) = self.assertion.span.split_comparison()
        {
            (self.subject, self.expected) = (vec![left], vec![right]);
            return vec![self.with_strength(Equal)];
        }
        if assertion_index > 0 && chain.links[assertion_index].name == "Verify" {
            return vec![self.normalize_moq_verify(&chain, assertion_index)];
        }
        let mut links = append_matcher_argument(&chain.links[assertion_index..]);
        self.extract_subject(&chain, assertion_index, &mut links);
        self.expected
            .extend(links.iter().filter_map(|link| link.type_arguments).map(SyntaxNode::span));
        let matcher = AssertionMatcher::from_links(&links);
        self.negated =
            matcher.words.iter().filter(|word| is_word_in_list(word, NEGATION_WORDS)).count() % 2
                == 1;
        let is_boolean_assertion = matcher.has_any_word("true false ok")
            || matcher.words.iter().all(|word| is_word_in_list(word, GENERIC_ASSERTION_WORDS));
        let condition = self
            .subject
            .iter()
            .chain(&matcher.operands)
            .find(|operand| !operand.has_category(NodeCategory::StringLiteral))
            .copied();
        match condition.filter(|_| is_boolean_assertion) {
            _ if self.cannot_fail => vec![self.with_strength(Weak)],
            _ if matcher.has_any_word(ERROR_WORDS) => vec![self.normalize_error_matcher(matcher)],
            Some(condition) => {
                let truth = !self.negated;
                self.normalize_condition(condition, truth)
            }
            None => vec![self.normalize_matcher(matcher)],
        }
    }

    /// The subject of `x.should.equal(1)` precedes the assertion link, and that of
    /// `expect(x).toBe(1)` is its argument. For `assertEqual(x, 1)` it stays among the operands.
    fn extract_subject(
        &mut self,
        chain: &CallChain<'a>,
        assertion_index: usize,
        links: &mut [ChainLink<'a>],
    ) {
        let (assertion_link, last) = (chain.links[assertion_index], chain.last());
        let is_qualified =
            has_word(assertion_link.name, "assert assertions refute raises warns verify")
                || is_word_in_list(chain.first().name, "self this $this t s suite chai")
                    && !has_word(assertion_link.name, "should must wont");
        let call_index = links.iter().position(|link| link.is_called()).unwrap_or(0);
        if assertion_index > 0 && !is_qualified {
            self.subject = vec![
                chain.first().node.span().extend_through(chain.links[assertion_index - 1].span()),
            ];
        } else if call_index + 1 < links.len() {
            let mut arguments = list_arguments(links[call_index]).into_iter();
            self.subject = arguments
                .next()
                .into_iter()
                .chain(links[call_index].block.map(SyntaxNode::span))
                .collect();
            self.expected.extend(arguments.filter(|_| assertion_link.name == "verify"));
            links[call_index].arguments = None;
            self.cannot_fail = last.name.starts_with("to") && !last.is_called();
        } else if links.len() == 1
            && ["expect", "assertThat"].contains(&assertion_link.name)
            && assertion_link.block.is_none()
        {
            (self.subject, self.cannot_fail) = (list_arguments(assertion_link), true);
        }
    }

    /// Moq's `mail.Verify(it => it.Send(3), Times.Once())`.
    fn normalize_moq_verify(mut self, chain: &CallChain<'a>, assertion_index: usize) -> Self {
        self.subject =
            vec![chain.first().node.span().extend_through(chain.links[assertion_index - 1].span())];
        self.expected = chain.links[assertion_index].list_arguments();
        self.expected.retain(|operand| !operand.has_category(NodeCategory::StringLiteral));
        if let Some(times) = self.expected.pop_if(|operand| operand.token_at(0).text() == "Times") {
            self.predicate = Some(times.token_at(2).text());
            self.expected.extend(times.tokens().filter(|token| token.is_literal()));
        }
        self.with_strength(Partial)
    }

    fn normalize_error_matcher(mut self, matcher: AssertionMatcher<'a>) -> Self {
        let is_fluent = !self.subject.is_empty();
        let is_type = |operand: TokenSpan| {
            operand.text().starts_with(|c: char| c.is_uppercase() || "\\(".contains(c))
                && operand.token_at(1).text() != "("
                || operand.contains_token("class")
        };
        self.subject.retain(|operand| !operand.is_closure());
        for &operand in matcher.operands.iter().filter(|operand| !operand.is_closure()) {
            let is_message = operand.has_category(NodeCategory::StringLiteral)
                && (matcher.has_any_word("regex message contains equal")
                    || operand.text().starts_with('/'));
            if is_fluent
                || is_message
                || is_type(operand)
                || operand.as_named_argument().is_some()
                || operand.text().contains("Err")
            {
                self.expected.push(operand);
            } else if !operand.has_category(NodeCategory::StringLiteral) {
                self.subject.push(operand);
            }
        }
        if !self.negated {
            let is_exact = matcher.name == "EqualError";
            return if is_exact {
                self.into_error_assertion().with_strength(Equal)
            } else {
                self.into_error_assertion()
            };
        }
        Self {
            negated: false,
            raises: Some(false),
            expected: Vec::new(),
            implied: Some("null"),
            ..self
        }
        .with_strength(Equal)
    }

    fn normalize_matcher(mut self, matcher: AssertionMatcher<'a>) -> Self {
        let entry = MATCHERS.iter().find(|(list, ..)| matcher.has_any_word(list));
        let is_inclusive = matcher.has_any_word("equal gte lte least most");
        let AssertionMatcher { name, mut operands, .. } = matcher;
        let is_fluent = !self.subject.is_empty();
        let predicate_name = is_fluent.then_some(name);
        let Some(&(_, mut strength, implied)) = entry.filter(|_| is_fluent || operands.len() <= 4)
        else {
            operands.retain(|operand| !operand.is_closure());
            if is_fluent { &mut self.expected } else { &mut self.subject }.extend(operands);
            return Self { style: name, predicate: predicate_name, ..self };
        };
        self.implied = implied.map(|implied_value| {
            if "<>".contains(implied_value) {
                get_bound_operator(implied_value == "<", is_inclusive)
            } else {
                implied_value
            }
        });
        if is_fluent {
            self.expected.extend(operands);
        } else if self.extract_operands(
            operands,
            if matches!(implied, Some("null" | "0" | "1")) { 1 } else { 2 },
        ) {
            strength = strength.min(Partial);
        }
        // `toBeValid()` and `isOpen()` are predicates.
        let is_predicate =
            self.expected.is_empty() && implied.is_none() && !has_word(name, "snapshot once");
        self.predicate = predicate_name.filter(|_| is_predicate && strength > Weak);
        self.with_strength(if is_predicate { strength.min(Partial) } else { strength })
    }

    /// Assigns the `operand_count` arguments that are not messages. Returns true if a tolerance
    /// follows them.
    fn extract_operands(&mut self, mut operands: Vec<TokenSpan<'a>>, operand_count: usize) -> bool {
        // JUnit 4 puts the message first, and all others last.
        if operands.len() == operand_count + 1
            && operands[0].has_category(NodeCategory::StringLiteral)
            && !operands[operand_count].has_category(NodeCategory::StringLiteral)
            && !operands[operand_count].is_closure()
        {
            operands.remove(0);
        }
        let extra_operands = operands.split_off(operand_count.min(operands.len()));
        match operands[..] {
            [first, second] => drop(self.assign_operands(first, second)),
            _ => self.subject = operands,
        }
        let tolerance = extra_operands
            .into_iter()
            .take_while(|operand| !operand.has_category(NodeCategory::StringLiteral))
            .find(|operand| operand.last().has_category(NodeCategory::Constant));
        self.expected.extend(tolerance);
        tolerance.is_some()
    }
}

impl<'a> AssertionMatcher<'a> {
    fn from_links(links: &[ChainLink<'a>]) -> Self {
        let operands: Vec<_> = links.iter().flat_map(|link| list_arguments(*link)).collect();
        // Hamcrest nests its matchers, as in `is(not(nullValue()))`.
        let nested = operands
            .iter()
            .map(|operand| operand.token_at(0).text())
            .filter(|name| is_word_in_list(name, "not nullValue notNullValue"));
        let words =
            links.iter().map(|link| link.name).chain(nested).flat_map(split_words).collect();
        Self { name: links.last().map_or("", |link| link.name), words, operands }
    }

    fn has_any_word(&self, list: &str) -> bool {
        self.words.iter().any(|word| is_word_in_list(word, list))
    }
}

/// Returns `links`, followed by the links of a matcher that is passed to the last one.
fn append_matcher_argument<'a>(links: &[ChainLink<'a>]) -> Vec<ChainLink<'a>> {
    let mut links = links.to_vec();
    let Some(last) = links.last_mut() else { return links };
    let has_subject = has_word(last.name, "that");
    let matcher_argument = last
        .list_arguments()
        .into_iter()
        .skip(usize::from(has_subject))
        .find(|operand| !operand.has_category(NodeCategory::StringLiteral));
    let matcher_argument = matcher_argument
        .filter(|_| has_subject || is_word_in_list(last.name, MATCHER_TAKING_CALLS))
        .and_then(TokenSpan::enclosing_node);
    if let Some(matcher) = matcher_argument
        .filter(|node| matches!(node.category(), NodeCategory::Chain | NodeCategory::Name))
    {
        last.arguments = last.arguments.filter(|_| has_subject);
        links.extend(CallChain::from_node(matcher).links);
    }
    links
}

/// A call's arguments, without the test's own context.
fn list_arguments(link: ChainLink) -> Vec<TokenSpan> {
    let mut items = link.list_arguments();
    let is_context = |operand: TokenSpan| {
        is_word_in_list(operand.text(), "t tb") || operand.text().ends_with(".T()")
    };
    let is_testify =
        link.node.span().previous().text() == "." && link.name.starts_with(char::is_uppercase);
    if items.len() > 1 && (is_context(items[0]) || is_testify && items[0].text().ends_with(".t")) {
        items.remove(0);
    }
    items
}
