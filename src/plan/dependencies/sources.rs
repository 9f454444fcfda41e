//! Finds the text in a plan that describes each unit's dependencies.

use std::collections::HashMap;

use crate::plan::dialect::span::UnitSpan;
use crate::plan::markdown::document::MarkdownDocument;
use crate::plan::markdown::field::{Field, FieldName};
use crate::plan::markdown::label::{self, LabelKind, UnitLabel};
use crate::plan::markdown::line::{LineKind, MarkdownLine};
use crate::plan::unit_id::{normalize_id, normalize_number};

pub(crate) struct DependencyText {
    pub text: String,
    /// One-based.
    pub line: usize,
    pub kind: DependencyTextKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DependencyTextKind {
    /// The unit's Dependencies field, which replaces document order.
    Field,
    /// A field such as Prerequisites, which may name tools as well as units.
    Prerequisites,
    /// Text about one part of the unit, which adds to its other dependencies.
    Supplement,
    /// Names the units that depend on this one.
    Blocks,
}

/// Returns the dependency texts of each of `spans`.
pub(crate) fn collect_dependency_texts(
    document: &MarkdownDocument,
    spans: &[UnitSpan],
) -> Vec<Vec<DependencyText>> {
    let mut table_texts = find_dependencies_in_tables(document);
    let collect_for_span = |span: &UnitSpan| {
        let mut texts = if span.is_whole_plan { Vec::new() } else { find_in_span(document, span) };
        if !texts.iter().any(|source| source.kind == DependencyTextKind::Field) {
            texts.extend(table_texts.remove(&normalize_id(&span.id)));
        }
        texts
    };
    spans.iter().map(collect_for_span).collect()
}

fn find_in_span(document: &MarkdownDocument, span: &UnitSpan) -> Vec<DependencyText> {
    let is_phase = span.label.is_some_and(|label| label.kind == LabelKind::Phase);
    let (mut texts, mut in_subtask, mut covered_until) = (Vec::new(), false, 0);
    for index in span.lines.clone() {
        let line = &document.lines[index];
        let previous_count = texts.len();
        let is_outside_field = index >= covered_until;
        for field in Field::parse_all(line).filter(|_| is_outside_field) {
            let kind = match field.name {
                FieldName::Blocks => DependencyTextKind::Blocks,
                FieldName::Dependencies | FieldName::Prerequisites if is_phase && in_subtask => {
                    DependencyTextKind::Supplement
                }
                FieldName::Dependencies => DependencyTextKind::Field,
                FieldName::Prerequisites => DependencyTextKind::Prerequisites,
                FieldName::Ordering => DependencyTextKind::Supplement,
                _ => continue,
            };
            covered_until = field.find_end(document, index, span.lines.end);
            texts.push(DependencyText {
                text: field.read_value(document, index, span.lines.end),
                line: index + 1,
                kind,
            });
        }
        let is_checkbox = line.checkbox().is_some();
        in_subtask |= is_checkbox;
        if previous_count == texts.len()
            && index >= covered_until
            && (is_checkbox || index == span.lines.start || starts_with_depends_on(line))
        {
            let lower = line.text.to_ascii_lowercase();
            if let Some(start) = ["depends on ", "(after ", "blocked by "]
                .iter()
                .find_map(|keyword| lower.find(keyword))
            {
                let text = line.text[start..]
                    .trim_start_matches('(')
                    .split(')')
                    .next()
                    .unwrap_or_default();
                texts.push(DependencyText {
                    text: text.to_owned(),
                    line: index + 1,
                    kind: DependencyTextKind::Supplement,
                });
            }
        }
    }
    texts
}

/// Matches a paragraph such as "Depends on U1."
fn starts_with_depends_on(line: &MarkdownLine) -> bool {
    line.is_visible_text()
        && label::strip_word(line.text.trim_start_matches(['*', '_', '(']), "depends on ").is_some()
}

/// Returns the dependency cells of index tables, keyed by normalized unit number.
fn find_dependencies_in_tables(document: &MarkdownDocument) -> HashMap<String, DependencyText> {
    let (mut rows, mut column, mut in_table) = (HashMap::new(), None, false);
    for (index, line) in document.lines.iter().enumerate() {
        let Some(row) = line.text.strip_prefix('|').filter(|_| line.kind == LineKind::Prose) else {
            in_table = false;
            continue;
        };
        let mut cells = row.split('|').map(str::trim);
        if !std::mem::replace(&mut in_table, true) {
            let lists_units = cells.next().is_some_and(|first_cell| {
                ["unit", "id", "task", "phase"]
                    .iter()
                    .any(|keyword| first_cell.to_lowercase().contains(keyword))
            });
            column = cells
                .position(|cell| {
                    Field::parse_prefix(cell, true)
                        .is_some_and(|field| field.name == FieldName::Dependencies)
                })
                .filter(|_| lists_units);
        } else if let (Some(column), Some(label)) =
            (column, cells.next().and_then(UnitLabel::parse))
        {
            let text = cells.nth(column).unwrap_or_default().to_owned();
            rows.entry(normalize_number(label.number)).or_insert(DependencyText {
                text,
                line: index + 1,
                kind: DependencyTextKind::Prerequisites,
            });
        }
    }
    rows
}
