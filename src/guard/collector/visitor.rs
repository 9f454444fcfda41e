//! The recursive traversal. It follows conditions, loops, returns and handlers to compute the
//! reachability of each declaration, marker and assertion.

use super::control_flow::{
    apply_directive, is_bare_return, is_successful_exit, throws_skip_exception,
};
use super::state::{FlowState, SuiteCollector};
use crate::guard::suite::{
    AssertionForm, Declaration, DeclarationKind, MarkerEffect, Reachability, TestMarker, assertion,
    table,
};
use crate::guard::syntax::{
    CallChain, NodeCategory, SyntaxNode, TokenSpan, has_word, is_word_in_list,
};

impl<'a> SuiteCollector<'a> {
    pub(super) fn visit_children(&mut self, node: SyntaxNode<'a>, flow: &mut FlowState<'a>) {
        let (entry_state, handler) = (flow.reachability, assertion::find_swallowing_child(node));
        let mut directives = Vec::new();
        for child in node.children() {
            flow.reachability.swallowed_by = handler.or(entry_state.swallowed_by);
            if child.category() == NodeCategory::Catch
                || matches!(child.kind(), "finally_clause" | "finally_block" | "ensure")
            {
                // A handler runs however the code before it ended.
                (flow.reachability.unreachable_by, flow.reachability.swallowed_by) =
                    (entry_state.unreachable_by, entry_state.swallowed_by);
            }
            if child.category() == NodeCategory::Directive {
                apply_directive(child, &mut directives, &mut flow.reachability);
            } else if let Some((attribute, effect)) =
                self.find_conditional_attribute(node, child, flow)
            {
                self.visit_branch(
                    child,
                    attribute,
                    (effect == MarkerEffect::Disabled).then_some(false),
                    flow,
                );
            } else if child.is_named() {
                self.visit_node(child, flow);
            } else if node.category() == NodeCategory::MacroTokens && is_bare_return(child.span()) {
                flow.reachability.unreachable_by.get_or_insert(child.span());
            }
        }
        flow.reachability.swallowed_by = entry_state.swallowed_by;
    }

    fn find_conditional_attribute(
        &self,
        block: SyntaxNode,
        child: SyntaxNode<'a>,
        flow: &FlowState,
    ) -> Option<(TokenSpan<'a>, MarkerEffect)> {
        let in_test = block.category() == NodeCategory::Block
            && self.suite.declarations[flow.owner].kind == DeclarationKind::Test;
        in_test.then(|| self.language.find_statement_condition(child))?
    }

    fn visit_closure(&mut self, node: SyntaxNode<'a>, mut flow: FlowState<'a>) {
        let bound_name = node.parent().and_then(SyntaxNode::as_binding).map(|(name, _)| name);
        let name = node
            .find_field("name")
            .filter(|_| node.is_statement())
            .map(SyntaxNode::span)
            .or(bound_name);
        let owner = &self.suite.declarations[flow.owner];
        if let Some((name, body)) = name.zip(owner.body).filter(|_| owner.kind == DeclarationKind::Test)
            && node.ancestors().take_while(|ancestor| *ancestor != body).all(|ancestor| !ancestor.kind().contains("class"))
            && body.span().tokens().filter(|token| token.hash() == name.hash()).count() == 1
            // The compiler checks these, called or not.
            && !node.span().contains_token("expectTypeOf")
        {
            flow.reachability.unreachable_by.get_or_insert(name);
        }
        let call = node
            .ancestors()
            .take(3)
            .filter(|ancestor| ancestor.category() == NodeCategory::Chain)
            .last();
        if !call.is_some_and(|chain_node| {
            is_word_in_list(CallChain::from_node(chain_node).last().name, "Run runTest runBlocking")
        }) {
            flow.closure = Some(node.span().token_at(0));
        }
        flow.in_assertion = false;
        self.visit_children(node, &mut flow);
    }

    fn visit_if(&mut self, node: SyntaxNode<'a>, flow: &mut FlowState<'a>) {
        let Some(condition) = node.find_field("condition") else {
            return self.visit_children(node, flow);
        };
        let mut taken_when = !node.kind().starts_with("unless");
        let mut is_first = true;
        for child in node.named_children() {
            if matches!(child.field_name(), "condition" | "initializer") {
                self.visit_node(child, flow);
            } else if is_first && self.is_failure_branch(child, flow) {
                self.record_assertion(
                    condition.span(),
                    AssertionForm::Condition(condition.span(), !taken_when),
                    flow,
                );
                (taken_when, is_first) = (!taken_when, false);
            } else {
                let taken = condition.span().evaluate_constant().map(|value| value == taken_when);
                self.visit_branch(child, condition.span(), taken, flow);
                (taken_when, is_first) = (taken_when != is_first, false);
            }
        }
    }

    /// Visits `node`, which runs under `condition`. `taken` is the condition's constant value, if
    /// it has one.
    fn visit_branch(
        &mut self,
        node: SyntaxNode<'a>,
        condition: TokenSpan<'a>,
        taken: Option<bool>,
        flow: &mut FlowState<'a>,
    ) {
        match taken {
            Some(true) => self.visit_node(node, flow),
            Some(false) => {
                let reachability = Reachability {
                    unreachable_by: flow.reachability.unreachable_by.or(Some(condition)),
                    ..flow.reachability
                };
                self.visit_node(node, &mut FlowState { reachability, ..*flow });
            }
            None => self.visit_conditionally(condition, flow, |collector, inner| {
                collector.visit_node(node, inner)
            }),
        }
    }

    /// Visits a node that is itself a branch, such as an arm or a handler.
    fn visit_arm(
        &mut self,
        node: SyntaxNode<'a>,
        condition: TokenSpan<'a>,
        flow: &mut FlowState<'a>,
    ) {
        self.visit_conditionally(condition, flow, |collector, inner| {
            collector.visit_children(node, inner)
        });
    }

    /// If the branch exits without asserting or skipping, the code after it also depends on
    /// `condition`.
    fn visit_conditionally(
        &mut self,
        condition: TokenSpan<'a>,
        flow: &mut FlowState<'a>,
        visit: impl FnOnce(&mut Self, &mut FlowState<'a>),
    ) {
        let count_effects = |collector: &Self| {
            let owner = &collector.suite.declarations[flow.owner];
            (owner.assertions.len(), owner.markers.len())
        };
        let before = count_effects(self);
        let mut inner = FlowState {
            reachability: Reachability { condition: Some(condition), ..flow.reachability },
            ..*flow
        };
        visit(self, &mut inner);
        let ends_arm = |exit: TokenSpan| {
            exit.token_at(0).text() == "break" && matches!(condition.text(), "case" | "default")
        };
        if inner.reachability.unreachable_by.is_some_and(|exit| !ends_arm(exit))
            && before == count_effects(self)
        {
            flow.reachability.condition.get_or_insert(condition);
        }
    }

    /// Whether a branch is there to fail the test, as in `if got != want { t.Fatal(…) }`.
    fn is_failure_branch(&self, node: SyntaxNode<'a>, flow: &FlowState) -> bool {
        match node.category() {
            NodeCategory::Chain => assertion::is_failure_call(&CallChain::from_node(node)),
            NodeCategory::Throw => {
                flow.closure.is_none()
                    && self.suite.declarations[flow.owner].kind == DeclarationKind::Test
                    && !node.text().contains("Skip")
                    && !throws_skip_exception(node)
            }
            NodeCategory::Block => {
                node.named_children().any(|child| self.is_failure_branch(child, flow))
            }
            _ => {
                node.kind() == "expression_statement"
                    && node.named_children().any(|child| self.is_failure_branch(child, flow))
            }
        }
    }

    fn visit_operator(&mut self, node: SyntaxNode<'a>, flow: &mut FlowState<'a>) {
        let evaluates_right_when = match node.find_field("operator").map(SyntaxNode::text) {
            Some("&&" | "and") => true,
            Some("||" | "or" | "?:" | "??") => false,
            _ => return self.visit_children(node, flow),
        };
        let Some((left, right)) = node.find_field("left").zip(node.find_field("right")) else {
            return;
        };
        self.visit_node(left, flow);
        self.visit_branch(
            right,
            left.span(),
            left.span().evaluate_constant().map(|value| value == evaluates_right_when),
            flow,
        );
    }

    fn visit_loop(&mut self, node: SyntaxNode<'a>, flow: &mut FlowState<'a>) {
        let mut inner = *flow;
        inner.reachability.in_loop = true;
        let header = node.find_child("range_clause").unwrap_or(node);
        let find_positional_table = || {
            header.named_children().find(|child| {
                child.span().previous().text() == "in" || child.span().next().text() == "as"
            })
        };
        if let Some(table) = header
            .find_field("right")
            .or_else(|| header.find_field("value"))
            .or_else(find_positional_table)
        {
            self.visit_loop_table(table.span(), &mut inner);
        } else if let Some(condition) = node
            .find_field("condition")
            .filter(|condition| condition.span().evaluate_constant() == Some(false))
        {
            inner.reachability.unreachable_by.get_or_insert(condition.span());
        }
        self.visit_children(node, &mut inner);
        let is_return = |descendant: SyntaxNode| {
            descendant.category() == NodeCategory::Return
                && descendant.find_enclosing_function() == node.find_enclosing_function()
        };
        flow.early_return_condition = flow
            .early_return_condition
            .or(inner.reachability.condition.filter(|_| node.descendants().any(is_return)));
    }

    fn visit_loop_table(&mut self, table: TokenSpan<'a>, flow: &mut FlowState<'a>) {
        flow.reachability.in_loop = true;
        if table::is_empty(table) {
            flow.reachability.unreachable_by.get_or_insert(table);
        } else if table::is_filtered(table) {
            flow.reachability.condition.get_or_insert(table);
        }
        self.suite.declarations[flow.owner]
            .cases
            .extend(table::extract_cases(table).unwrap_or_default());
    }

    fn visit_node(&mut self, node: SyntaxNode<'a>, flow: &mut FlowState<'a>) {
        let category = node.category();
        let is_call = category == NodeCategory::Chain
            || category == NodeCategory::Operator && node.is_generic_call();
        if is_call || category == NodeCategory::Name && node.is_statement() {
            return self.visit_chain(node, flow);
        }
        if node.span().len() > 1
            && let Some(declaration) =
                self.language.parse_declaration(node, &self.suite, flow.owner)
        {
            return self.visit_declaration(declaration, *flow);
        }
        match category {
            NodeCategory::Function | NodeCategory::Closure => self.visit_closure(node, *flow),
            NodeCategory::If => self.visit_if(node, flow),
            NodeCategory::Operator => self.visit_operator(node, flow),
            NodeCategory::Loop => self.visit_loop(node, flow),
            NodeCategory::Arm | NodeCategory::Catch => {
                self.visit_arm(node, node.span().token_at(0), flow)
            }
            NodeCategory::MacroTokens => self.visit_macro_tokens(node, *flow),
            NodeCategory::Assert => {
                let condition = node.named_children().next().unwrap_or(node).span();
                self.record_assertion(node.span(), AssertionForm::Condition(condition, true), flow);
            }
            NodeCategory::Throw if throws_skip_exception(node) => {
                self.record_marker(TestMarker::new(MarkerEffect::Disabled, node.span()), flow)
            }
            NodeCategory::Jump if !flow.reachability.in_loop => {}
            NodeCategory::Block
                if node.field_name() == "alternative"
                    && node
                        .parent()
                        .is_some_and(|node| node.category() == NodeCategory::Binding) =>
            {
                self.visit_arm(node, node.span().previous(), flow);
            }
            NodeCategory::Return | NodeCategory::Jump => {
                self.visit_children(node, flow);
                self.record_provided_cases(node, flow);
                flow.reachability.unreachable_by.get_or_insert(node.span());
            }
            _ if node.kind().starts_with("yield") && self.is_case_provider(flow.owner) => {
                self.suite.declarations[flow.owner].cases.push(node.span());
            }
            _ => self.visit_children(node, flow),
        }
    }

    fn visit_declaration(&mut self, mut declaration: Declaration<'a>, outer: FlowState<'a>) {
        let Reachability { unreachable_by, condition, .. } = outer.reachability;
        if declaration.kind == DeclarationKind::Setup {
            for marker in std::mem::take(&mut declaration.markers) {
                self.record_marker(marker, &outer);
            }
        } else if declaration.kind != DeclarationKind::Helper {
            declaration
                .markers
                .extend(unreachable_by.map(|cause| TestMarker::new(MarkerEffect::Disabled, cause)));
            declaration.markers.extend(
                condition.and_then(|span| TestMarker::from_skip_condition(span, Some(span), false)),
            );
        }
        declaration.shadows_earlier &= unreachable_by.or(condition).is_none();
        declaration.parent = outer.owner;
        declaration.cases.retain(|case| !table::is_skipped(*case));
        let (owner, body) = (self.suite.declarations.len(), declaration.body);
        if declaration.kind == DeclarationKind::Helper {
            self.suite.helpers.insert(declaration.name, owner);
        }
        self.suite.declarations[outer.owner].has_other_calls = true;
        self.suite.declarations.push(declaration);
        let Some(body) = body else { return };
        let (mut flow, calls_before) =
            (FlowState { owner, ..FlowState::default() }, self.calls.len());
        if self.suite.declarations[owner].kind == DeclarationKind::Setup {
            (flow.reachability.unreachable_by, flow.reachability.condition) =
                (unreachable_by, condition);
        }
        self.visit_children(body, &mut flow);
        if body.category() == NodeCategory::Other {
            self.record_provided_cases(body, &flow);
        }
        let declaration = &mut self.suite.declarations[owner];
        // A test with no assertions counts as disabled if none of its calls is reachable.
        let first_call = self.calls.get(calls_before).filter(|_| !declaration.has_other_calls);
        let unreachable_cause = declaration
            .assertions
            .first()
            .map(|assertion| assertion.reachability)
            .or(first_call.map(|call| call.2.reachability))
            .and_then(|reachability| reachability.unreachable_by);
        if declaration.kind == DeclarationKind::Test
            && declaration
                .assertions
                .iter()
                .all(|assertion| assertion.reachability.unreachable_by.is_some())
        {
            declaration.markers.extend(
                unreachable_cause.map(|cause| TestMarker::new(MarkerEffect::Disabled, cause)),
            );
        }
    }

    fn visit_chain(&mut self, node: SyntaxNode<'a>, flow: &mut FlowState<'a>) {
        let chain = CallChain::from_node(node);
        if let Some(declaration) =
            self.language.parse_call_declaration(node, &chain, &self.suite, flow.owner)
        {
            return self.visit_declaration(declaration, *flow);
        }
        if let Some(marker) = self.language.parse_skip_call(node, &chain) {
            return self.record_marker(marker, flow);
        }
        if is_successful_exit(node, &chain) {
            flow.reachability.unreachable_by.get_or_insert(node.span());
            return;
        }
        let name = chain.last().name;
        if has_word(name, "skip")
            && has_word(name, "if unless on when without")
            && node.is_statement()
        {
            self.record_marker(TestMarker::new(MarkerEffect::ConditionalSkip, node.span()), flow);
        }
        let mut inner = *flow;
        let handler =
            chain.find_link("catch").and_then(|link| link.get_argument(0)?.enclosing_node());
        let handler = handler.filter(|node| {
            node.category() == NodeCategory::Closure && assertion::is_swallowing_handler(*node)
        });
        let swallowing_call = chain
            .links
            .iter()
            .find(|link| assertion::is_swallowing_call(**link))
            .map(|link| link.node);
        inner.reachability.swallowed_by =
            swallowing_call.or(handler).map(SyntaxNode::span).or(inner.reachability.swallowed_by);
        if assertion::is_failure_call(&chain) && node.is_statement() {
            return self.record_assertion(node.span(), AssertionForm::Failure, flow);
        } else if assertion::find_assertion_link(&chain, node).is_some() {
            let comparison = node.parent().filter(|node| {
                node.category() == NodeCategory::Operator && chain.last().name == "should"
            });
            self.record_assertion(
                comparison.unwrap_or(node).span(),
                AssertionForm::Call(node),
                &inner,
            );
            inner.in_assertion = true;
        } else if let Some(index) = chain
            .links
            .iter()
            .position(|link| link.is_called())
            .or((node.category() == NodeCategory::Name).then_some(0))
        {
            self.suite.declarations[flow.owner].has_other_calls |=
                flow.reachability.unreachable_by.is_none();
            if index <= 1 {
                self.calls.push((node, chain.links[index].name, *flow));
            }
        }
        if let Some(table) = table::find_iterated_table(&chain) {
            self.visit_loop_table(table, &mut inner);
        }
        for link in &chain.links {
            let receiver =
                (link.name.is_empty() && link.node != node && Some(link.node) != link.arguments)
                    .then_some(link.node);
            for child in receiver.into_iter().chain(link.arguments).chain(link.block) {
                match child.category() {
                    NodeCategory::MacroTokens => self.visit_children(child, &mut { inner }),
                    _ => self.visit_node(child, &mut { inner }),
                }
            }
        }
    }

    fn visit_macro_tokens(&mut self, node: SyntaxNode<'a>, mut flow: FlowState<'a>) {
        if let Some(name) = node.find_macro_name() {
            let (chain, span) =
                (CallChain::from_node(node), name.span().extend_through(node.span()));
            if assertion::find_assertion_link(&chain, node).is_some() {
                return self.record_assertion(span, AssertionForm::Call(node), &flow);
            }
        }
        self.suite.declarations[flow.owner].has_other_calls |=
            node.span().previous().has_category(NodeCategory::Name);
        self.visit_children(node, &mut flow);
    }
}
