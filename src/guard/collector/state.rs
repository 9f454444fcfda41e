//! The state of the traversal, and the methods that record what it finds.

use crate::guard::language::Language;
use crate::guard::suite::{
    Assertion, AssertionForm, Declaration, DeclarationKind, Reachability, TestMarker, TestSuite,
    assertion, table,
};
use crate::guard::syntax::{SyntaxNode, TokenSpan};

pub(super) struct SuiteCollector<'a> {
    pub language: &'static dyn Language,
    pub suite: TestSuite<'a>,
    /// Possible helper calls. They are resolved at the end, when all helpers are known.
    pub calls: Vec<(SyntaxNode<'a>, &'a str, FlowState<'a>)>,
}

/// The state of the traversal at one node.
#[derive(Clone, Copy, Default)]
pub(super) struct FlowState<'a> {
    /// The index of the current declaration.
    pub owner: usize,
    pub reachability: Reachability<'a>,
    /// The enclosing closure within that declaration.
    pub closure: Option<TokenSpan<'a>>,
    /// The condition under which an earlier loop returned, so that a skip here is only a fallback.
    pub early_return_condition: Option<TokenSpan<'a>>,
    /// True inside an assertion that is already recorded.
    pub in_assertion: bool,
}

impl<'a> SuiteCollector<'a> {
    pub(super) fn record_assertion(
        &mut self,
        span: TokenSpan<'a>,
        form: AssertionForm<'a>,
        flow: &FlowState<'a>,
    ) {
        let mut reachability = flow.reachability;
        let async_matcher = assertion::find_async_matcher(span);
        let is_not_awaited = || {
            span.enclosing_node()
                .and_then(SyntaxNode::parent)
                .is_some_and(|node| node.kind() == "expression_statement")
                && span.token_at(0).text() != "await"
        };
        reachability.swallowed_by =
            reachability.swallowed_by.or(async_matcher.filter(|_| is_not_awaited()));
        if !flow.in_assertion {
            self.suite.declarations[flow.owner].assertions.push(Assertion {
                span,
                form,
                reachability,
            });
        }
    }

    pub(super) fn record_marker(&mut self, marker: TestMarker<'a>, flow: &FlowState<'a>) {
        let owner = &self.suite.declarations[flow.owner];
        let target_index =
            if owner.kind == DeclarationKind::Setup { owner.parent } else { flow.owner };
        if flow.reachability.unreachable_by.is_none() {
            let condition =
                flow.reachability.condition.or(flow.closure).or(flow.early_return_condition);
            self.suite.declarations[target_index]
                .markers
                .push(condition.map_or(marker, |span| marker.with_condition(span)));
        }
    }

    /// Records the return value of a case provider as its cases.
    pub(super) fn record_provided_cases(&mut self, node: SyntaxNode<'a>, flow: &FlowState<'a>) {
        if flow.closure.is_none()
            && self.suite.declarations[flow.owner].kind == DeclarationKind::Helper
            && let Some(cases) =
                node.named_children().next().and_then(|value| table::extract_cases(value.span()))
            && self.is_case_provider(flow.owner)
        {
            self.suite.declarations[flow.owner].cases.extend(cases);
        }
    }

    pub(super) fn is_case_provider(&self, index: usize) -> bool {
        let Declaration { kind, name, .. } = self.suite.declarations[index];
        let references = [
            format!("\"{name}\""),
            format!("'{name}'"),
            format!("nameof({name})"),
            format!("Provider {name}"),
        ];
        kind == DeclarationKind::Helper
            && (table::is_provider_name(name)
                || references.iter().any(|reference| self.suite.source.text.contains(reference)))
    }
}
