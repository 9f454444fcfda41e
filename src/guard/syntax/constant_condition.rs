//! Conditions whose outcome is known without running them.

use super::span::TokenSpan;
use super::text::hash_str;
use super::tree::NodeCategory;

impl TokenSpan<'_> {
    /// Returns the condition's value if it is constant.
    pub(crate) fn evaluate_constant(self) -> Option<bool> {
        self.evaluate_with_depth(8)
    }

    fn evaluate_with_depth(self, max_depth: u8) -> Option<bool> {
        let (condition, max_depth) = (self.strip_parentheses(), max_depth.checked_sub(1)?);
        for (operators, short_circuit_value) in [(["||", "or"], true), (["&&", "and"], false)] {
            let operands = condition.split(&operators);
            if operands.len() > 1 {
                return combine_conditions(
                    operands.iter().map(|operand| operand.evaluate_with_depth(max_depth)),
                    short_circuit_value,
                );
            }
        }
        if let Some((left, operator, right)) = condition.split_comparison() {
            return evaluate_comparison(left, operator.text(), right);
        }
        if matches!(condition.token_at(0).text(), "!" | "not") {
            return condition.slice_from(1).evaluate_with_depth(max_depth).map(|value| !value);
        }
        if condition.has_category(NodeCategory::Constant) {
            return Some(!["false", "null", "0"].map(hash_str).contains(&condition.hash()));
        }
        if condition.has_category(NodeCategory::StringLiteral) {
            return (!condition.text().contains('{')).then(|| !condition.content().is_empty());
        }
        condition.find_constant_value()?.evaluate_with_depth(max_depth)
    }
}

/// Three-valued "any" if `short_circuit_value` is true, or "all" if it is false.
pub(crate) fn combine_conditions(
    values: impl Iterator<Item = Option<bool>>,
    short_circuit_value: bool,
) -> Option<bool> {
    let values: Vec<_> = values.collect();
    if values.contains(&Some(short_circuit_value)) {
        Some(short_circuit_value)
    } else {
        (!values.contains(&None)).then_some(!short_circuit_value)
    }
}

fn evaluate_comparison(left: TokenSpan, operator: &str, right: TokenSpan) -> Option<bool> {
    if !left.is_literal() || !right.is_literal() {
        return None;
    }
    let parse_numbers = || left.text().parse::<f64>().ok().zip(right.text().parse::<f64>().ok());
    match operator {
        "==" | "===" | "is" => Some(left.hash() == right.hash()),
        "!=" | "!==" => Some(left.hash() != right.hash()),
        "<" => parse_numbers().map(|(left, right)| left < right),
        ">" => parse_numbers().map(|(left, right)| left > right),
        "<=" => parse_numbers().map(|(left, right)| left <= right),
        ">=" => parse_numbers().map(|(left, right)| left >= right),
        _ => None,
    }
}
