//! The cases of a table-driven test.

use crate::guard::syntax::{
    CallChain, NodeCategory, SyntaxNode, TokenSpan, has_word, is_word_in_list,
};

/// Calls whose arguments are the cases.
const COLLECTION_BUILDERS: &str =
    "listOf arrayOf setOf mapOf sequenceOf mutableListOf asList of vec newArrayList";
/// Names that pass on the cases of their receiver or their first argument.
const ITERATOR_ADAPTERS: &str = "Object entries keys values items enumerate zip sorted list iter into_iter stream freeze copied cloned";
const ITERATION_METHODS: &str =
    "forEach each each_pair each_with_index for_each forEachIndexed map forAll";

/// The cases of the table that an expression gives, if the file shows them.
pub(crate) fn extract_cases(table: TokenSpan) -> Option<Vec<TokenSpan>> {
    let mut cases = find_cases(table.enclosing_node()?, 8)?;
    cases.retain(|case| !is_skipped(*case));
    Some(cases)
}

/// Whether `table` is an empty literal. A variable may be filled later, so it does not count.
pub(crate) fn is_empty(table: TokenSpan) -> bool {
    let is_constant =
        table.has_category(NodeCategory::Name) && !table.text().contains(char::is_lowercase);
    let definition = table.find_constant_value().filter(|_| is_constant).unwrap_or(table);
    let is_literal = matches!(definition.last().text(), "]" | "}" | ")")
        && definition.tokens().all(|token| token.find_definition().is_none());
    matches!(definition.text(), "range(0)" | "0..0")
        || is_literal
            && definition
                .enclosing_node()
                .and_then(|node| find_cases(node, 3))
                .is_some_and(|cases| cases.is_empty())
}

/// Returns the table that a call such as `cases.forEach(…)` iterates over.
pub(crate) fn find_iterated_table<'a>(chain: &CallChain<'a>) -> Option<TokenSpan<'a>> {
    let (last, receiver) = chain.links.split_last()?;
    let table = receiver.first()?.node.span().extend_through(receiver.last()?.span());
    (last.is_called() && is_word_in_list(last.name, ITERATION_METHODS)).then_some(table)
}

/// Whether an expression takes only some cases of a table.
pub(crate) fn is_filtered(table: TokenSpan) -> bool {
    let is_filter_call = |token: TokenSpan| {
        is_word_in_list(token.text(), "slice take skip filter first drop")
            && token.next().text() == "("
    };
    table.tokens().any(is_filter_call)
        || table.enclosing_node().is_some_and(|node| {
            node.kind() == "slice_expression" || node.find_child("slice").is_some()
        })
}

/// Whether a helper's name indicates that it returns test cases.
pub(crate) fn is_provider_name(name: &str) -> bool {
    has_word(
        name,
        "provider provide provides cases data source params parameters arguments scenarios examples",
    )
}

fn find_cases(node: SyntaxNode, max_depth: u8) -> Option<Vec<TokenSpan>> {
    let max_depth = max_depth.checked_sub(1)?;
    match node.category() {
        NodeCategory::List | NodeCategory::MacroTokens => Some(node.split_items()),
        NodeCategory::Name => {
            find_cases(node.span().find_definition()?.enclosing_node()?, max_depth)
        }
        NodeCategory::Chain => {
            let links = CallChain::from_node(node).links;
            if let Some(builder) = links
                .iter()
                .find(|link| link.is_called() && is_word_in_list(link.name, COLLECTION_BUILDERS))
            {
                return Some(builder.list_arguments());
            }
            if !links[1..].iter().all(|link| is_word_in_list(link.name, ITERATOR_ADAPTERS)) {
                return None;
            }
            match links.iter().find_map(|link| {
                link.get_argument(0).filter(|_| is_word_in_list(link.name, ITERATOR_ADAPTERS))
            }) {
                Some(inner) => find_cases(inner.enclosing_node()?, max_depth),
                None if links[0].is_called() || links[0].node == node => None,
                None => find_cases(links[0].node, max_depth),
            }
        }
        NodeCategory::Other
            if !node.kind().contains("subscript") && !node.kind().contains("index") =>
        {
            node.named_children()
                .filter(|child| child.field_name() != "type")
                .find_map(|child| find_cases(child, max_depth))
        }
        _ => None,
    }
}

pub(crate) fn is_skipped(case: TokenSpan) -> bool {
    case.tokens().any(|token| {
        let value = token.next().next();
        token.has_category(NodeCategory::Name)
            && is_word_in_list(token.text(), "skip xfail ignore")
            && (token.previous().previous().text() == "mark"
                || matches!(token.next().text(), ":" | "=")
                    && value.evaluate_constant() == Some(true))
    })
}
