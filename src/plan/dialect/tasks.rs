//! The superpowers and ralphex formats: `### Task 1: Title`.

use super::candidate::CandidateForm;
use super::outline::DocumentOutline;
use super::span::UnitSpan;
use crate::plan::markdown::label::LabelKind;

pub(crate) fn find_task_headings<'a>(outline: &DocumentOutline<'a>) -> Vec<UnitSpan<'a>> {
    outline.select_spans(LabelKind::Task, |candidate| candidate.is_heading())
}

/// Finds tasks that are checkboxes, or that have fields.
pub(crate) fn find_task_items<'a>(outline: &DocumentOutline<'a>) -> Vec<UnitSpan<'a>> {
    outline.select_spans(LabelKind::Task, |candidate| {
        candidate.form == CandidateForm::Checkbox || candidate.has_fields
    })
}
