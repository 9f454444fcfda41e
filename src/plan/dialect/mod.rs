//! Determines which lines of a document are its units.
//!
//! A document does not declare its dialect. Each entry of `UNIT_FINDERS` is tried in turn, and the
//! first that finds a unit determines the result.

mod candidate;
mod checklist;
mod goal_headings;
mod native;
mod numbered_checkboxes;
mod outline;
mod phases;
pub(crate) mod renumber;
pub(crate) mod span;
mod tasks;
pub(crate) mod unassigned;
mod whole_plan;

use self::outline::DocumentOutline;
use self::span::{UnitSpan, assign_groups};
use super::markdown::document::MarkdownDocument;

/// Returns the units in document order, or none if the document is not in that dialect.
type UnitFinder = for<'a> fn(&DocumentOutline<'a>) -> Vec<UnitSpan<'a>>;

/// Ordered from the most specific evidence to the least.
const UNIT_FINDERS: &[UnitFinder] = &[
    native::find_units,
    tasks::find_task_headings,
    native::find_listed_units,
    numbered_checkboxes::find_units,
    phases::find_sections_with_work,
    tasks::find_task_items,
    phases::find_prose_sections,
    goal_headings::find_units,
    checklist::find_units,
    whole_plan::find_units,
];

pub(crate) fn find_unit_spans<'a>(document: &'a MarkdownDocument<'a>) -> Vec<UnitSpan<'a>> {
    let outline = DocumentOutline::new(document);
    let mut results = UNIT_FINDERS.iter().map(|find_units| find_units(&outline));
    let mut spans = results.find(|spans| !spans.is_empty()).unwrap_or_default();
    assign_groups(document, &mut spans);
    spans
}
