//! The input that every dialect selects its units from.

use super::candidate::{Candidate, CandidateForm, find_candidates, remove_false_positives};
use super::span::{UnitSpan, build_labelled_spans};
use crate::plan::markdown::checkboxes::find_top_level;
use crate::plan::markdown::document::MarkdownDocument;
use crate::plan::markdown::label::LabelKind;

/// A document's labelled lines and top-level checkboxes.
pub(crate) struct DocumentOutline<'a> {
    pub document: &'a MarkdownDocument<'a>,
    pub candidates: Vec<Candidate<'a>>,
    /// The line indices of the top-level checkboxes that are not acceptance criteria.
    pub work_item_lines: Vec<usize>,
    pub has_criteria: bool,
}

impl<'a> DocumentOutline<'a> {
    pub(crate) fn new(document: &'a MarkdownDocument<'a>) -> Self {
        let (criteria, work_items): (Vec<_>, Vec<_>) =
            find_top_level(document).into_iter().partition(|checkbox| checkbox.is_criterion);
        let mut candidates = find_candidates(document);
        // A title such as "Phase 2: Billing" names the whole plan, so it must not become a unit that
        // contains all work items.
        if !work_items.is_empty()
            && document.lines.iter().filter(|line| line.heading_level() == Some(1)).count() == 1
        {
            candidates.retain(|candidate| {
                candidate.form != CandidateForm::Heading(1)
                    || matches!(candidate.label.kind, LabelKind::Unit | LabelKind::Task)
            });
        }
        Self {
            document,
            candidates,
            work_item_lines: work_items.iter().map(|checkbox| checkbox.line_index).collect(),
            has_criteria: !criteria.is_empty(),
        }
    }

    /// Returns the candidates of `kind` that satisfy `predicate`, without false positives.
    pub(crate) fn select_candidates(
        &self,
        kind: LabelKind,
        predicate: impl Fn(&Candidate) -> bool,
    ) -> Vec<Candidate<'a>> {
        let candidates = self.candidates.iter().copied();
        remove_false_positives(
            candidates.filter(|candidate| candidate.label.kind == kind && predicate(candidate)),
        )
    }

    pub(crate) fn select_headings(&self, kind: LabelKind) -> Vec<Candidate<'a>> {
        self.select_candidates(kind, |candidate| candidate.is_heading())
    }

    /// Builds a span for each candidate that `select_candidates` returns.
    pub(crate) fn select_spans(
        &self,
        kind: LabelKind,
        predicate: impl Fn(&Candidate) -> bool,
    ) -> Vec<UnitSpan<'a>> {
        build_labelled_spans(self.document, &self.select_candidates(kind, predicate))
    }
}
