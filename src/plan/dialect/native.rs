//! The native and ce-plan formats: `### U1. Title`, `- U1. **Title**`, `- [ ] **Unit 1: Title**`.

use super::candidate::{Candidate, CandidateForm};
use super::outline::DocumentOutline;
use super::span::UnitSpan;
use crate::plan::markdown::label::LabelKind;

/// Finds units that are headings or checkboxes, or that have fields.
pub(crate) fn find_units<'a>(outline: &DocumentOutline<'a>) -> Vec<UnitSpan<'a>> {
    let is_unit_checkbox = |candidate: &Candidate| {
        candidate.form == CandidateForm::Checkbox && candidate.label.kind == LabelKind::Unit
    };
    let checkbox_count =
        outline.candidates.iter().filter(|candidate| is_unit_checkbox(candidate)).count();
    outline.select_spans(LabelKind::Unit, |candidate| {
        // A single checkbox that starts with an id and has no delimiter is a sentence about a unit.
        let is_listed =
            is_unit_checkbox(candidate) && (candidate.label.is_delimited || checkbox_count > 1);
        candidate.is_heading() || candidate.has_fields || is_listed
    })
}

/// Finds units without fields under a heading such as "Implementation Units".
pub(crate) fn find_listed_units<'a>(outline: &DocumentOutline<'a>) -> Vec<UnitSpan<'a>> {
    outline.select_spans(LabelKind::Unit, |candidate| {
        candidate.in_units_section && candidate.label.is_delimited
    })
}
