//! The spec-kit and OpenSpec formats, and other numbered sections: `## Phase 1: Title`,
//! `## Step 1: Title`, `## 1. Title`, `## A. Title`.

use super::candidate::Candidate;
use super::outline::DocumentOutline;
use super::span::{UnitSpan, build_labelled_spans};
use crate::plan::markdown::label::LabelKind;

/// Finds numbered sections that contain checkboxes or fields.
pub(crate) fn find_sections_with_work<'a>(outline: &DocumentOutline<'a>) -> Vec<UnitSpan<'a>> {
    let heading_sets = [LabelKind::Phase, LabelKind::Step, LabelKind::Bare, LabelKind::Letter]
        .map(|kind| outline.select_headings(kind));
    let selected = select_by_checkbox_count(heading_sets, outline.work_item_lines.len());
    build_labelled_spans(outline.document, &selected)
}

/// Finds numbered sections that describe their work in prose.
pub(crate) fn find_prose_sections<'a>(outline: &DocumentOutline<'a>) -> Vec<UnitSpan<'a>> {
    let has_work_items = !outline.work_item_lines.is_empty();
    for kind in [LabelKind::Phase, LabelKind::Step] {
        let selected = outline.select_headings(kind);
        // A checklist takes precedence over a single section.
        if selected.len() > usize::from(has_work_items) {
            return build_labelled_spans(outline.document, &selected);
        }
    }
    outline.select_spans(LabelKind::Bare, |candidate| {
        candidate.is_heading() && candidate.in_work_section && !has_work_items
    })
}

/// Returns the first of `heading_sets` that contains work, unless another has over twice as many
/// checkboxes.
fn select_by_checkbox_count<'a>(
    heading_sets: [Vec<Candidate<'a>>; 4],
    total_checkboxes: usize,
) -> Vec<Candidate<'a>> {
    let count_checkboxes = |selected: &[Candidate]| {
        selected.iter().map(|candidate| candidate.checkbox_count).sum::<usize>()
    };
    let max_count =
        heading_sets.iter().map(|selected| count_checkboxes(selected)).max().unwrap_or(0);
    let is_eligible = |selected: &Vec<Candidate>| match selected
        .first()
        .map(|candidate| candidate.label.kind)
    {
        // A single letter before a title is weak evidence.
        Some(LabelKind::Letter) => {
            selected.len() > 1 && 2 * count_checkboxes(selected) > total_checkboxes.max(max_count)
        }
        _ => {
            selected.iter().any(Candidate::has_work) && 2 * count_checkboxes(selected) >= max_count
        }
    };
    heading_sets.into_iter().find(is_eligible).unwrap_or_default()
}
