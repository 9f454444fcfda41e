//! Resolves an id in prose to the units that it refers to.

use std::collections::HashMap;

use super::id_references::{self, IdSeries, ReferenceId};
use crate::plan::dialect::span::UnitSpan;
use crate::plan::markdown::document::MarkdownDocument;
use crate::plan::markdown::label::{self, LabelKind, UnitLabel, parse_integer_part};
use crate::plan::markdown::token::tokenize;
use crate::plan::unit_id::{normalize_id, normalize_number};

/// Every id, alias and title of a plan's units. A unit is represented by its index in document
/// order.
pub(crate) struct IdIndex {
    /// The label kind that the plan uses for its units.
    pub label_kind: LabelKind,
    units_by_key: HashMap<String, usize>,
    /// Aliases of one or more units: `4` for `4a` and `4b`, a story, a checkbox, or the enclosing
    /// phase.
    units_by_alias: HashMap<(IdSeries, String), Vec<usize>>,
    units_by_title: HashMap<String, usize>,
    /// Pairs of the integer part of a unit's number and its index, sorted.
    units_by_number: Vec<(u32, usize)>,
    story_flags: Vec<bool>,
    numbering_runs: Vec<usize>,
}

const UNIT_SERIES: IdSeries = IdSeries::Label(LabelKind::Bare);

impl IdIndex {
    pub(crate) fn new(document: &MarkdownDocument, spans: &[UnitSpan]) -> Self {
        let label_kind =
            spans.first().and_then(|span| span.label).map_or(LabelKind::Bare, |label| label.kind);
        let mut id_index = Self {
            label_kind,
            units_by_key: HashMap::new(),
            units_by_alias: HashMap::new(),
            units_by_title: HashMap::new(),
            units_by_number: Vec::new(),
            story_flags: vec![false; spans.len()],
            numbering_runs: spans.iter().map(|span| span.numbering_run).collect(),
        };
        for (unit, span) in spans.iter().enumerate() {
            id_index.insert_unit(document, unit, span);
        }
        id_index.units_by_number.sort_unstable();
        id_index
    }

    /// Returns the units that `id` refers to, in document order.
    pub(crate) fn find_units(&self, id: ReferenceId) -> &[usize] {
        let key = normalize_number(id.number);
        let find_by_alias =
            |series| self.units_by_alias.get(&(series, key.clone())).map(Vec::as_slice);
        let find_by_key = |key: &str| self.units_by_key.get(key).map(std::slice::from_ref);
        // A subtask resolves to its task and `U2b` to U2, but `U2.7` is a distinct id.
        let find_parent = || match key.split_once('.') {
            Some((task, _)) if self.label_kind != LabelKind::Unit => find_by_key(task),
            _ => {
                find_by_key(key.trim_end_matches(|character: char| character.is_ascii_alphabetic()))
            }
        };
        let units = match id.series {
            _ if self.is_unit_series(id) => {
                find_by_key(&key).or_else(|| find_by_alias(UNIT_SERIES)).or_else(find_parent)
            }
            IdSeries::Label(LabelKind::Task) if self.label_kind == LabelKind::Unit => {
                find_by_key(&key)
            }
            IdSeries::Label(LabelKind::Task) => {
                find_by_alias(IdSeries::Checkbox).or_else(find_parent)
            }
            IdSeries::Label(LabelKind::Phase) if self.label_kind == LabelKind::Bare => {
                find_by_alias(id.series).or_else(|| find_by_key(&key))
            }
            IdSeries::Checkbox if self.label_kind == LabelKind::Task => find_by_key(&key),
            series => find_by_alias(series),
        };
        units.unwrap_or_default()
    }

    /// Like `find_units`, for an `id` written in `unit`. If the numbering restarts, returns the
    /// last match before `unit` and any later match in the same numbering run.
    pub(crate) fn find_units_relative_to(&self, unit: usize, id: ReferenceId) -> &[usize] {
        let units = self.find_units(id);
        let end =
            units.partition_point(|&other| self.numbering_runs[other] <= self.numbering_runs[unit]);
        if self.numbering_runs[unit] == 0 || end == 0 || !self.is_unit_series(id) {
            return units;
        }
        &units[units.partition_point(|&other| other < unit).saturating_sub(1)..end]
    }

    /// Whether `id` refers to a part of a unit: a checkbox or a subtask.
    pub(crate) fn is_subtask(&self, id: ReferenceId) -> bool {
        id.series == IdSeries::Checkbox
            || (id.number.contains('.')
                && !self.units_by_key.contains_key(&normalize_number(id.number)))
    }

    /// Whether `id` is in the series that this plan's units use, so that it must match one of them.
    pub(crate) fn is_unit_series(&self, id: ReferenceId) -> bool {
        let IdSeries::Label(kind) = id.series else { return false };
        matches!(kind, LabelKind::Unit | LabelKind::Bare)
            || kind == self.label_kind
            || (kind, self.label_kind) == (LabelKind::Task, LabelKind::Bare)
    }

    /// Returns the units whose numbers are strictly between `from` and `to`, regardless of document
    /// order.
    pub(crate) fn find_units_between(
        &self,
        from: ReferenceId,
        to: ReferenceId,
    ) -> impl Iterator<Item = usize> {
        let (low, high) = parse_integer_part(from.number)
            .zip(parse_integer_part(to.number))
            .filter(|_| self.is_unit_series(from))
            .unwrap_or_default();
        let first = self.units_by_number.partition_point(|&(number, _)| number <= low);
        self.units_by_number[first..]
            .iter()
            .take_while(move |&&(number, _)| number < high)
            .map(|&(_, unit)| unit)
    }

    /// Returns the unit with this `title`, or with the number in a reference such as `#2`.
    pub(crate) fn find_by_title(&self, title: &str) -> Option<usize> {
        let by_number =
            title.trim().strip_prefix('#').and_then(|number| self.units_by_key.get(number));
        by_number.or_else(|| self.units_by_title.get(&normalize_title(title))).copied()
    }

    pub(crate) fn is_story(&self, unit: usize) -> bool {
        self.story_flags[unit]
    }

    fn insert_unit(&mut self, document: &MarkdownDocument, unit: usize, span: &UnitSpan) {
        let key = normalize_id(&span.id);
        if self.units_by_key.contains_key(&key) {
            return;
        }
        if let Some(label) = span.label.filter(|_| span.numbering_run > 0) {
            self.insert_alias(UNIT_SERIES, label.number, unit);
        } else if let Some(number) = parse_integer_part(&key) {
            self.units_by_number.push((number, unit));
            self.insert_alias(UNIT_SERIES, &number.to_string(), unit);
        }
        self.units_by_key.insert(key, unit);
        self.units_by_title.entry(normalize_title(&span.title)).or_insert(unit);
        if let Some(group) =
            span.group_line.and_then(|index| UnitLabel::parse(document.lines[index].text))
        {
            self.insert_alias(IdSeries::Label(group.kind), group.number, unit);
        }
        if self.label_kind == LabelKind::Unit {
            return;
        }
        let title = tokenize(&span.title);
        for (id, _) in (0..title.len()).filter_map(|index| id_references::parse_id(&title, index)) {
            if id.series == IdSeries::Story {
                self.story_flags[unit] = true;
                self.insert_alias(IdSeries::Story, id.number, unit);
            }
        }
        for line in
            document.lines[span.lines.clone()].iter().filter(|line| line.checkbox().is_some())
        {
            let number = line
                .text
                .trim_start_matches(['*', '['])
                .strip_prefix('T')
                .and_then(label::split_number);
            if let Some((number, _)) = number {
                self.insert_alias(IdSeries::Checkbox, number, unit);
            }
        }
    }

    fn insert_alias(&mut self, series: IdSeries, number: &str, unit: usize) {
        self.units_by_alias.entry((series, normalize_number(number))).or_default().push(unit);
    }
}

fn normalize_title(title: &str) -> String {
    let title = title.split('(').next().unwrap_or(title).to_lowercase();
    let words = title.split(|character: char| !character.is_alphanumeric());
    words
        .filter(|word| !matches!(*word, "" | "the" | "a" | "unit" | "task" | "phase"))
        .collect::<Vec<_>>()
        .join(" ")
}
