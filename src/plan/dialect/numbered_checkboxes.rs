//! The Kiro format: `- [ ] 1. Title`, with subtasks `1.1`, `1.2` and so on.

use super::candidate::{Candidate, CandidateForm};
use super::outline::DocumentOutline;
use super::span::{UnitSpan, build_labelled_spans};
use crate::plan::markdown::label::{LabelKind, UnitLabel};

/// Finds top-level checkboxes that are numbered `1.`, `2.` and so on through the whole document.
pub(crate) fn find_units<'a>(outline: &DocumentOutline<'a>) -> Vec<UnitSpan<'a>> {
    let DocumentOutline { document, candidates, work_item_lines, .. } = outline;
    let numbered = candidates.iter().filter(|candidate| {
        candidate.form == CandidateForm::Checkbox && candidate.label.kind == LabelKind::Bare
    });
    let mut selected: Vec<Candidate> = Vec::new();
    for candidate in
        numbered.clone().filter(|candidate| document.lines[candidate.line_index].indent < 2)
    {
        let UnitLabel { number, is_bold, rest, .. } = candidate.label;
        let is_sub_task = number.split_once('.').is_some_and(|(parent, _)| {
            selected.is_empty() || selected.last().is_some_and(|last| last.label.number == parent)
        });
        if !is_sub_task
            && (is_bold || rest.starts_with(['.', ')', ':', '．', '、']) || number.contains('.'))
        {
            selected.push(*candidate);
        }
    }
    let restarts = selected.iter().any(|candidate| {
        candidate.label.number == selected[0].label.number
            && candidate.section_line != selected[0].section_line
    });
    let is_isolated = work_item_lines.len() > 1 && numbered.count() == 1;
    let groups: Vec<_> = candidates
        .iter()
        .filter(|candidate| {
            candidate.is_heading() && candidate.checkbox_count > 0 && candidate.section_line == 0
        })
        .collect();
    let contains_all_selected = |group: &&Candidate| {
        selected.iter().all(|candidate| candidate.section_line == group.line_index)
    };
    let in_one_group = groups.len() > 1 && groups.iter().any(contains_all_selected);
    if restarts || is_isolated || in_one_group {
        Vec::new()
    } else {
        build_labelled_spans(document, &selected)
    }
}
