//! Headings without ids, each followed by a Goal field.

use super::outline::DocumentOutline;
use super::span::{UnitSpan, build_sequential_spans};
use crate::plan::markdown::document::MarkdownDocument;
use crate::plan::markdown::field::{Field, FieldName};

/// A single such heading states the goal of the plan, so at least two are required.
pub(crate) fn find_units<'a>(outline: &DocumentOutline<'a>) -> Vec<UnitSpan<'a>> {
    let starts: Vec<_> = find_goal_headings(outline.document).collect();
    if starts.len() > 1 { build_sequential_spans(outline.document, &starts) } else { Vec::new() }
}

/// Returns the line indices of headings, excluding the title, that are directly followed by a Goal
/// field.
pub(crate) fn find_goal_headings(document: &MarkdownDocument) -> impl Iterator<Item = usize> {
    (0..document.lines.len()).filter(|&line_index| {
        let body = document.lines[line_index + 1..]
            .iter()
            .take(4)
            .take_while(|line| line.heading_level().is_none());
        document.lines[line_index].heading_level().is_some_and(|level| level > 1)
            && body.filter_map(Field::parse).any(|field| field.name == FieldName::Goal)
    })
}
