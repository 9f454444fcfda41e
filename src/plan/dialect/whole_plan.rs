//! A document that has acceptance criteria but no units. All of it is one unit.

use super::outline::DocumentOutline;
use super::span::UnitSpan;
use crate::ids::UnitId;

pub(crate) fn find_units<'a>(outline: &DocumentOutline<'a>) -> Vec<UnitSpan<'a>> {
    let document = outline.document;
    let span = UnitSpan {
        id: UnitId::new("U1"),
        title: String::new(),
        label: None,
        checkbox: None,
        lines: document.front_matter_lines..document.lines.len(),
        group_line: None,
        is_whole_plan: true,
        numbering_run: 0,
    };
    if outline.has_criteria { vec![span] } else { Vec::new() }
}
