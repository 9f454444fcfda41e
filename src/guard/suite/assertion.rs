//! Distinguishes assertions from other calls by the names that test libraries have in common.

use crate::guard::syntax::{
    CallChain, ChainLink, NodeCategory, SyntaxNode, TokenSpan, has_word, is_word_in_list,
    split_words,
};

#[derive(Clone, Copy)]
pub(crate) struct Assertion<'a> {
    pub span: TokenSpan<'a>,
    pub form: AssertionForm<'a>,
    pub reachability: Reachability<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum AssertionForm<'a> {
    /// A call to a test library.
    Call(SyntaxNode<'a>),
    /// A call to a function of the same file that asserts.
    Helper(SyntaxNode<'a>, &'a str),
    /// The test fails unless the condition has this value.
    Condition(TokenSpan<'a>, bool),
    /// The test fails if this statement is reached.
    Failure,
    /// An attribute declares the expected outcome.
    Outcome,
}

/// The control flow that determines whether a statement can affect the test's result.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reachability<'a> {
    /// The code that prevents the statement from running.
    pub unreachable_by: Option<TokenSpan<'a>>,
    /// The condition under which the statement runs.
    pub condition: Option<TokenSpan<'a>>,
    /// The code that would catch the statement's failure.
    pub swallowed_by: Option<TokenSpan<'a>>,
    pub in_loop: bool,
}

impl<'a> Assertion<'a> {
    pub(crate) fn new(span: TokenSpan<'a>, form: AssertionForm<'a>) -> Self {
        Self { span, form, reachability: Reachability::default() }
    }

    /// The name that it calls, which may be a helper's.
    pub(crate) fn get_callee_name(&self) -> Option<&'a str> {
        match self.form {
            AssertionForm::Helper(_, name) => Some(name),
            AssertionForm::Call(node) => CallChain::from_node(node)
                .links
                .iter()
                .find(|link| link.is_called())
                .map(|link| link.name),
            _ => None,
        }
    }

    /// Returns a helper's assertion with the reachability of `call` applied.
    pub(crate) fn with_call_site(mut self, call: &Self) -> Self {
        self.reachability.unreachable_by =
            self.reachability.unreachable_by.or(call.reachability.unreachable_by);
        self.reachability.swallowed_by =
            self.reachability.swallowed_by.or(call.reachability.swallowed_by);
        self.reachability.condition = call.reachability.condition;
        self
    }
}

impl Reachability<'_> {
    pub(crate) fn to_bits(self) -> u64 {
        [self.unreachable_by, self.condition, self.swallowed_by]
            .iter()
            .fold(0, |bits, cause| bits * 2 + u64::from(cause.is_some()))
    }
}

/// First words that identify an assertion in any position.
const ASSERTION_PREFIXES: &str = "assert asserts expect refute should must wont";
/// First words that identify an assertion only at the start of a statement, because the code under
/// test uses them too.
const STATEMENT_ASSERTION_PREFIXES: &str = "check verify require ensure";
/// The assertions of AVA, tap, tape and others that are methods of the test's context argument.
const CONTEXT_ASSERTION_PREFIXES: &str = "is not ok equal equals deep strict same true false truthy falsy throws rejects like match regex snapshot nil no error contains len empty";

/// Returns the index of the link that makes `chain` an assertion.
pub(crate) fn find_assertion_link(chain: &CallChain, node: SyntaxNode) -> Option<usize> {
    let links = &chain.links;
    let is_macro = |link: &ChainLink| link.node.span().next().text() == "!";
    let unambiguous_index = links.iter().enumerate().position(|(index, link)| {
        let first_word = split_words(link.name).next().unwrap_or_default();
        match link.name {
            "raises" | "warns" | "deprecated_call" | "unwrap_err" | "expect_err" => {
                link.is_called()
            }
            "is_expected" | "Assertions" => true,
            // Moq's and NSubstitute's.
            "Verify" | "VerifyAll" | "VerifyNoOtherCalls" | "Received" | "DidNotReceive" => {
                index > 0 && link.is_called() && node.is_statement()
            }
            // It only prints.
            "assert" if links[0].name == "console" => false,
            // Rust's unwrapping methods.
            "expect"
                if index > 0
                    && link.arguments.is_some_and(|arguments| {
                        arguments
                            .parent()
                            .is_some_and(|call| call.find_child("field_expression").is_some())
                    }) =>
            {
                false
            }
            _ if is_word_in_list(first_word, "should must wont") => {
                node.is_statement() || link.name == "should" || link.name == "Should"
            }
            _ if is_macro(link) => {
                has_word(link.name, "assert expect ensure check") || link.name.contains("eq")
            }
            name if name.ends_with("Assert") => true,
            name => {
                is_word_in_list(first_word, ASSERTION_PREFIXES)
                    && !name.starts_with("Assertion")
                    && links[index..].iter().any(|link| link.is_called() || link.name.is_empty())
            }
        }
    });
    let is_used = links.iter().any(|link| link.is_called()) || node.is_statement();
    unambiguous_index.filter(|_| is_used).or_else(|| {
        let index = usize::from(
            links.len() > 1 && is_word_in_list(links[0].name, "self this $this t s suite Mockito"),
        );
        let first_word = split_words(links[index].name).next()?;
        let on_context = index == 1
            && is_word_in_list(links[0].name, "t s suite")
            && links.len() == 2
            && is_word_in_list(first_word, CONTEXT_ASSERTION_PREFIXES);
        let is_import = links.len() == 1
            && is_word_in_list(links[0].name, "require require_relative require_once");
        (node.is_statement()
            && chain.last().is_called()
            && !is_import
            && (on_context || is_word_in_list(first_word, STATEMENT_ASSERTION_PREFIXES)))
        .then_some(index)
    })
}

/// Whether a call fails the test outright.
pub(crate) fn is_failure_call(chain: &CallChain) -> bool {
    let (receiver, name) = (chain.first().name, chain.last().name);
    let on_context = chain.links.len() > 1
        && (is_word_in_list(receiver, "t b f tb tt c") || chain.find_link("T").is_some());
    on_context && ["Error", "Errorf", "Fatal", "Fatalf"].contains(&name)
        || chain.links.len() <= 2
            && is_word_in_list(name, "fail FailNow Failf flunk panic unreachable")
}

/// Whether a call keeps the failures of its closure or its block from the runner.
pub(crate) fn is_swallowing_call(link: ChainLink) -> bool {
    let catches_assertions = || {
        link.list_arguments()
            .iter()
            .any(|argument| argument.token_at(0).text().starts_with("AssertionError"))
    };
    is_word_in_list(
        link.name,
        "suppress runCatching catch_unwind setTimeout setImmediate allSettled",
    ) || has_word(link.name, "raises throws") && catches_assertions()
}

/// Returns the matcher that makes `assertion` effective only if it is awaited.
pub(crate) fn find_async_matcher(assertion: TokenSpan) -> Option<TokenSpan> {
    assertion.tokens().find(|token| match token.text() {
        "rejects" | "resolves" | "ThrowsAsync" | "ThrowAsync" => true,
        // Playwright's async matchers. Other libraries have synchronous matchers with some of these names.
        "toHaveTitle" | "toHaveURL" | "toHaveText" | "toContainText" | "toHaveCount"
        | "toHaveValue" | "toBeVisible" | "toBeHidden" | "toBeEnabled" | "toBeChecked" => {
            assertion.token_at(2).text() == "page"
        }
        _ => false,
    })
}

/// The child of a statement that keeps the failures of its other children from the runner.
pub(crate) fn find_swallowing_child(node: SyntaxNode) -> Option<TokenSpan> {
    let suppresses_failures = |descendant: SyntaxNode| {
        descendant.category() == NodeCategory::Chain
            && is_swallowing_call(CallChain::from_node(descendant).last())
    };
    let swallows_failures = |child: &SyntaxNode| match child.category() {
        NodeCategory::Catch => is_swallowing_handler(*child),
        _ => child.kind() == "with_clause" && child.descendants().any(suppresses_failures),
    };
    node.named_children()
        .find(swallows_failures)
        .or((node.kind() == "rescue_modifier").then_some(node))
        .map(SyntaxNode::span)
}

/// Whether `handler` catches a failed assertion and neither rethrows it nor fails the test.
pub(crate) fn is_swallowing_handler(handler: SyntaxNode) -> bool {
    let body =
        handler.named_children().last().filter(|last| last.category() == NodeCategory::Block);
    let (mut names_exception_type, mut catches_assertions) = (false, false);
    for name in handler.descendants().filter(|node| {
        node.category() == NodeCategory::Name || node.category() == NodeCategory::Throw
    }) {
        let text = name.text();
        if body.is_none_or(|body| !body.contains(name)) && handler.category() == NodeCategory::Catch
        {
            names_exception_type |= text.starts_with(char::is_uppercase);
            catches_assertions |= is_word_in_list(text, "Exception BaseException Throwable Error")
                || has_word(text, "Assertion Assert Expectation Xunit");
        } else if name.category() == NodeCategory::Throw
            || has_word(text, "assert expect should fail flunk raise done reject")
                && !text.starts_with("Assertion")
        {
            return false;
        }
    }
    catches_assertions || !names_exception_type
}

/// Whether some text may hold an assertion, without parsing it.
pub(crate) fn may_contain_assertion(text: &str) -> bool {
    let substrings = [
        "ssert", "xpect", "hould", "erify", "heck", "equire", "nsure", "refute", "must", "wont",
        "ail", "t.", "raise", "throw", "panic", "_err", "eq", "eceive",
    ];
    substrings.iter().any(|substring| text.contains(substring))
}
