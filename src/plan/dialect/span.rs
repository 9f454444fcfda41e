//! The line range of each unit, and the heading that groups it.

use std::ops::Range;

use super::candidate::Candidate;
use crate::ids::UnitId;
use crate::plan::markdown::document::MarkdownDocument;
use crate::plan::markdown::field::{Field, FieldName};
use crate::plan::markdown::label::{LabelKind, UnitLabel};
use crate::plan::markdown::line::{CheckboxState, MarkdownLine, to_plain_text};

/// A unit's location in the document.
pub(crate) struct UnitSpan<'a> {
    pub id: UnitId,
    pub title: String,
    pub label: Option<UnitLabel<'a>>,
    pub checkbox: Option<CheckboxState>,
    pub lines: Range<usize>,
    /// The line index of the nearest enclosing heading, excluding the title.
    pub group_line: Option<usize>,
    /// Whether it covers the whole of a plan that has criteria but no units.
    pub is_whole_plan: bool,
    /// In a plan whose numbering restarts, the one-based run that it belongs to; otherwise 0.
    pub numbering_run: usize,
}

/// Builds a span for each of the `selected` candidates, which are in document order.
pub(crate) fn build_labelled_spans<'a>(
    document: &MarkdownDocument<'a>,
    selected: &[Candidate<'a>],
) -> Vec<UnitSpan<'a>> {
    let build_span = |(index, candidate): (usize, &Candidate<'a>)| {
        let Candidate { line_index, label, .. } = *candidate;
        let next = selected.get(index + 1).map(|next| next.line_index);
        UnitSpan {
            id: label.to_unit_id(),
            title: label.extract_title(candidate.is_heading()),
            label: Some(label),
            checkbox: document.lines[line_index].checkbox().or(label.checkbox),
            lines: line_index..find_span_end(document, line_index, next, Some(label)),
            group_line: None,
            is_whole_plan: false,
            numbering_run: 0,
        }
    };
    selected.iter().enumerate().map(build_span).collect()
}

/// Builds spans for units without ids, numbered in document order.
pub(crate) fn build_sequential_spans<'a>(
    document: &MarkdownDocument<'a>,
    starts: &[usize],
) -> Vec<UnitSpan<'a>> {
    let build_span = |(index, &line_index): (usize, &usize)| UnitSpan {
        id: UnitId::new(format!("U{}", index + 1)),
        title: crate::text::truncate_to_line(&to_plain_text(document.lines[line_index].text), 200),
        label: None,
        checkbox: document.lines[line_index].checkbox(),
        lines: line_index
            ..find_span_end(document, line_index, starts.get(index + 1).copied(), None),
        group_line: None,
        is_whole_plan: false,
        numbering_run: 0,
    };
    starts.iter().enumerate().map(build_span).collect()
}

/// A unit ends at the next unit, or at the first heading that does not belong to it.
fn find_span_end(
    document: &MarkdownDocument,
    line_index: usize,
    next: Option<usize>,
    label: Option<UnitLabel>,
) -> usize {
    let limit = next.unwrap_or(document.lines.len());
    let own_level = document.lines[line_index].heading_level();
    let is_continuation = |text| {
        UnitLabel::parse(text).zip(label).is_some_and(|(other, own_label)| {
            (other.kind, other.number) == (own_label.kind, own_label.number) && !other.is_delimited
        })
    };
    // Notes between two units belong to the first, even under a heading of the same level.
    let is_note = |line: usize| {
        let body = &document.lines[line + 1..document.find_block_end(line).min(limit)];
        let is_work = |body_line: &MarkdownLine| {
            body_line.checkbox().is_some()
                || Field::parse(body_line).is_some_and(|field| field.name == FieldName::Goal)
        };
        next.is_some()
            && own_level > Some(2)
            && UnitLabel::parse(document.lines[line].text).is_none()
            && body.iter().any(MarkdownLine::is_visible_text)
            && !body.iter().any(is_work)
    };
    let ends_span = |&line: &usize| match (document.lines[line].heading_level(), own_level) {
        (Some(level), Some(own_level)) => {
            level < own_level
                || (level == own_level
                    && !is_continuation(document.lines[line].text)
                    && !is_note(line))
        }
        (level, _) => level.is_some(),
    };
    // A heading that is followed by more steps of the same task comes from badly fenced quoted
    // text.
    let is_later_step = |&line: &usize| {
        let step = UnitLabel::parse(document.lines[line].text)
            .filter(|_| document.lines[line].is_visible_text());
        step.is_some_and(|step| step.kind == LabelKind::Step && step.is_bold && step.number != "1")
    };
    let is_task = label.is_some_and(|label| label.kind == LabelKind::Task);
    let last_step = (line_index..limit).rev().take_while(|_| is_task).find(is_later_step);
    (last_step.unwrap_or(line_index) + 1..limit).find(ends_span).unwrap_or(limit)
}

/// Sets the `group_line` of each span.
pub(crate) fn assign_groups(document: &MarkdownDocument, spans: &mut [UnitSpan]) {
    let (mut parents, mut start) = (Vec::<(usize, usize)>::new(), 0);
    for span in spans {
        for (line_index, line) in (start..).zip(&document.lines[start..=span.lines.start]) {
            let Some(level) = line.heading_level() else { continue };
            parents.retain(|&(parent_level, _)| parent_level < level);
            parents.extend(
                (level > 1 && line_index < span.lines.start).then_some((level, line_index)),
            );
        }
        span.group_line = parents.last().map(|&(_, line_index)| line_index);
        start = span.lines.end;
    }
}
