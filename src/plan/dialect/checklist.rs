//! A plain checklist: `- [ ] Title`.

use super::outline::DocumentOutline;
use super::span::{UnitSpan, build_sequential_spans};

/// Finds the top-level checkboxes that are not acceptance criteria.
pub(crate) fn find_units<'a>(outline: &DocumentOutline<'a>) -> Vec<UnitSpan<'a>> {
    build_sequential_spans(outline.document, &outline.work_item_lines)
}
