//! Assigns unique ids to units whose numbers repeat.

use std::collections::{HashMap, HashSet};

use super::span::UnitSpan;
use crate::ids::UnitId;
use crate::plan::diagnostic::Diagnostic;
use crate::plan::markdown::document::MarkdownDocument;
use crate::plan::markdown::label::{LabelKind, UnitLabel};
use crate::plan::unit_id::normalize_id;

/// If the numbering restarts under each heading, Task 1 of Phase 2 becomes `U2.1`.
pub(crate) fn qualify_restarted_ids(document: &MarkdownDocument, spans: &mut [UnitSpan]) {
    let is_restart = |&index: &usize| {
        normalize_id(&spans[index].id) == normalize_id(&spans[0].id)
            && spans[index - 1].lines.end < spans[index].lines.start
    };
    let starts: Vec<_> = [0].into_iter().chain((1..spans.len()).filter(is_restart)).collect();
    // Units that repeat with the same titles are duplicates, and must not run twice.
    let repeats_titles = |&start: &usize| {
        spans[start..]
            .iter()
            .zip(&*spans)
            .take(2)
            .all(|(repeated, first)| repeated.title == first.title)
    };
    if starts.len() < 2 || starts[1..].iter().any(repeats_titles) {
        return;
    }
    let group_number = |&start: &usize| {
        Some(UnitLabel::parse(document.lines[spans[start].group_line?].text)?.number)
    };
    let group_numbers: Option<Vec<_>> = starts.iter().map(group_number).collect();
    let group_numbers =
        group_numbers.filter(|numbers| HashSet::<_>::from_iter(numbers).len() == numbers.len());
    for (index, span) in spans.iter_mut().enumerate() {
        span.numbering_run = starts.partition_point(|&start| start <= index);
        let prefix = group_numbers.as_ref().map_or(span.numbering_run.to_string(), |numbers| {
            numbers[span.numbering_run - 1].to_owned()
        });
        span.id = UnitId::new(format!("U{prefix}.{}", &span.id.as_str()[1..]));
    }
}

/// A second Task 3 becomes `U3-2`. Native units, which refer to each other by id, and exact repeats
/// of a heading keep their ids and are rejected later.
pub(crate) fn rename_duplicate_ids(spans: &mut [UnitSpan]) -> Vec<Diagnostic> {
    let (mut occurrences_by_id, mut diagnostics) = (HashMap::<_, HashSet<_>>::new(), Vec::new());
    for span in spans
        .iter_mut()
        .filter(|span| span.label.is_some_and(|label| label.kind != LabelKind::Unit))
    {
        let occurrences = occurrences_by_id.entry(normalize_id(&span.id)).or_default();
        if occurrences.insert((span.title.clone(), span.checkbox.map(|_| span.lines.start)))
            && occurrences.len() > 1
        {
            let id = UnitId::new(format!("{}-{}", span.id, occurrences.len()));
            diagnostics.push(Diagnostic::warning(
                span.lines.start + 1,
                format!("an earlier unit has the id {}, so this one becomes {id}", span.id),
                "give it a number that no other unit has",
            ));
            span.id = id;
        }
    }
    diagnostics
}
