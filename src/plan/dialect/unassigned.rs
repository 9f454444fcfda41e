//! Warnings about work that is outside every unit.

use super::goal_headings::find_goal_headings;
use super::span::UnitSpan;
use crate::plan::diagnostic::Diagnostic;
use crate::plan::markdown::checkboxes::{TopLevelCheckbox, contains_any, find_top_level};
use crate::plan::markdown::document::MarkdownDocument;
use crate::plan::markdown::line::CheckboxState;

/// Warns about unchecked work items between or after the units, which no unit would run.
pub(crate) fn check_unassigned_checkboxes(
    document: &MarkdownDocument,
    spans: &[UnitSpan],
) -> Option<Diagnostic> {
    let non_work_keywords =
        ["checklist", "verif", "validat", "note", "post-", "after ", "future", "scope", "deferred"];
    let start = spans.first()?.lines.start;
    let is_unassigned = |checkbox: &TopLevelCheckbox| {
        let preceding_span = &spans[spans
            .partition_point(|span| span.lines.start <= checkbox.line_index)
            .saturating_sub(1)];
        checkbox.line_index > start
            && !checkbox.is_criterion
            && checkbox.line_index >= preceding_span.lines.end
            && document.lines[checkbox.line_index].checkbox() == Some(CheckboxState::Unchecked)
    };
    let mut unassigned = find_top_level(document)
        .into_iter()
        .filter(is_unassigned)
        .map(|checkbox| checkbox.line_index)
        .peekable();
    unassigned.peek()?;
    let (mut skipped_level, mut line_indices) = (None, Vec::new());
    for (line_index, line) in document.lines.iter().enumerate() {
        if let Some(level) = line.heading_level() {
            skipped_level =
                skipped_level.filter(|&outer_level| outer_level < level).or_else(|| {
                    (level > 1 && contains_any(line.text, &non_work_keywords)).then_some(level)
                });
        }
        line_indices.extend(unassigned.next_if_eq(&line_index).filter(|_| skipped_level.is_none()));
    }
    let subject = match line_indices.len() {
        0 | 1 => "this unchecked item belongs".to_owned(),
        count => format!("this unchecked item and {} more belong", count - 1),
    };
    Some(Diagnostic::warning(
        line_indices.first()? + 1,
        format!("{subject} to no unit, and will not be run"),
        "if it is work to do, move it into a unit",
    ))
}

/// Warns about each heading among the units that has a Goal field but no recognized id.
pub(crate) fn check_unnumbered_headings(
    document: &MarkdownDocument,
    spans: &[UnitSpan],
) -> Vec<Diagnostic> {
    let Some(first) = spans.first() else { return Vec::new() };
    let level = document.lines[first.lines.start].heading_level();
    let is_unassigned_heading = |&line_index: &usize| {
        let next = spans.partition_point(|span| span.lines.start <= line_index);
        let is_outside = next > 0 && spans[next - 1].lines.end <= line_index;
        is_outside
            && document.lines[line_index].heading_level() == level
            && spans.get(next).is_none_or(|span| span.group_line != Some(line_index))
    };
    let build_warning = |line_index: usize| {
        Diagnostic::warning(
            line_index + 1,
            "this heading has a goal but no id, and will not be run",
            "if it is a unit, start it with one id of its own, as the others do",
        )
    };
    find_goal_headings(document).filter(is_unassigned_heading).map(build_warning).collect()
}
