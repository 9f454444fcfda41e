//! Recognizes the statements and preprocessor directives that change reachability.

use crate::guard::suite::Reachability;
use crate::guard::syntax::{CallChain, NodeCategory, SyntaxNode, TokenSpan, is_word_in_list};

/// Whether a call ends the process as a success, with nothing around it to catch that.
pub(super) fn is_successful_exit(node: SyntaxNode, chain: &CallChain) -> bool {
    let is_exit = match chain.links[..] {
        // A bare `exit()` may as well be the project's own.
        [only_link] => {
            is_word_in_list(only_link.name, "die exitProcess SystemExit")
                || only_link.name == "exit"
                    && (only_link.get_argument(0).is_some() || node.kind() == "identifier")
        }
        [receiver, call] => {
            is_word_in_list(receiver.name, "sys System Environment Kernel runtime")
                && is_word_in_list(call.name, "exit Goexit")
        }
        _ => false,
    };
    is_exit
        && node.is_statement()
        && node.parent().is_some_and(|parent| parent.category() != NodeCategory::Return)
        && chain.first().node.span().find_binding().is_none()
        && chain.last().get_argument(0).is_none_or(|status| status.text() == "0")
        && !node
            .ancestors()
            .any(|ancestor| matches!(ancestor.kind(), "with_statement" | "try_statement"))
}

/// Whether `throw` raises an exception that runners treat as a skip.
pub(super) fn throws_skip_exception(throw: SyntaxNode) -> bool {
    let skip_exceptions =
        "SkipException TestAbortedException AssumptionViolatedException IgnoreException";
    throw.span().tokens().any(|token| is_word_in_list(token.text(), skip_exceptions))
}

/// `return;` as a statement among a macro's tokens.
pub(super) fn is_bare_return(token: TokenSpan) -> bool {
    token.text() == "return"
        && matches!(token.previous().text(), "{" | ";" | "}")
        && token.next().text() == ";"
}

pub(super) fn apply_directive<'a>(
    directive: SyntaxNode<'a>,
    open_directives: &mut Vec<(Reachability<'a>, TokenSpan<'a>)>,
    reachability: &mut Reachability<'a>,
) {
    let mut taken_when = true;
    match directive.find_field("condition") {
        Some(condition) if directive.text().contains("elif") => {
            open_directives.last_mut().into_iter().for_each(|last| last.1 = condition.span())
        }
        Some(condition) => open_directives.push((*reachability, condition.span())),
        None if directive.kind() == "preproc_else" => taken_when = false,
        None => {
            return *reachability = open_directives.pop().map_or(*reachability, |(outer, _)| outer);
        }
    }
    let Some(&(outer, condition)) = open_directives.last() else { return };
    *reachability = outer;
    match condition.evaluate_constant() {
        Some(value) if value == taken_when => {}
        Some(_) => reachability.unreachable_by = Some(condition),
        None => reachability.condition = Some(condition),
    }
}
