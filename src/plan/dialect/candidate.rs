//! Finds the lines that may start a unit, and removes those that only refer to one.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use crate::plan::markdown::checkboxes;
use crate::plan::markdown::document::MarkdownDocument;
use crate::plan::markdown::field::{Field, FieldName};
use crate::plan::markdown::label::{LabelKind, UnitLabel};
use crate::plan::markdown::line::LineKind;
use crate::plan::unit_id::normalize_number;

#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    pub line_index: usize,
    pub label: UnitLabel<'a>,
    pub form: CandidateForm,
    /// The line index of the outermost enclosing heading, excluding the title.
    pub section_line: usize,
    /// Whether an enclosing heading contains the word "units".
    pub in_units_section: bool,
    /// Whether its section is a numbered phase or step.
    pub in_phase: bool,
    /// Whether it is under a heading such as "Acceptance criteria".
    pub in_criteria: bool,
    /// Whether its parent heading introduces work, such as "Implementation steps".
    pub in_work_section: bool,
    /// Whether it is under a heading with the same label kind, such as Task 1.2 under Task 1.
    pub is_nested: bool,
    pub has_goal: bool,
    pub has_fields: bool,
    pub checkbox_count: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum CandidateForm {
    Heading(usize),
    Checkbox,
    Bullet,
    Paragraph,
}

impl Candidate<'_> {
    pub(crate) fn is_heading(&self) -> bool {
        matches!(self.form, CandidateForm::Heading(_))
    }

    pub(crate) fn has_work(&self) -> bool {
        self.has_fields || self.checkbox_count > 0
    }
}

/// A heading that encloses the current line.
struct ParentHeading {
    level: usize,
    line_index: usize,
    mentions_units: bool,
    is_work_heading: bool,
    is_criteria_heading: bool,
    is_phase: bool,
}

const WORK_KEYWORDS: &[&str] =
    &["implementation", "execution", "tasks", "steps", "work items", "changes"];

pub(crate) fn find_candidates<'a>(document: &MarkdownDocument<'a>) -> Vec<Candidate<'a>> {
    let mut candidates: Vec<Candidate> = Vec::new();
    let mut parents: Vec<ParentHeading> = Vec::new();
    // The candidates that the current line may belong to: at most one per label kind and form.
    let mut open_indices: Vec<usize> = Vec::new();
    for (line_index, line) in
        document.lines.iter().enumerate().filter(|(_, line)| line.is_visible_text())
    {
        if let Some(level) = line.heading_level() {
            parents.retain(|parent| parent.level < level);
            open_indices.retain(|&index| matches!(candidates[index].form, CandidateForm::Heading(parent) if parent < level));
        }
        let form = match line.kind {
            LineKind::Heading(level) => CandidateForm::Heading(level),
            LineKind::Item(Some(_)) => CandidateForm::Checkbox,
            LineKind::Item(None) => CandidateForm::Bullet,
            _ => CandidateForm::Paragraph,
        };
        let label = UnitLabel::parse(line.text).filter(|label| match form {
            CandidateForm::Heading(_) => true,
            _ if label.kind == LabelKind::Letter => false,
            CandidateForm::Checkbox => true,
            CandidateForm::Bullet => label.is_delimited && label.kind != LabelKind::Bare,
            CandidateForm::Paragraph => label.is_bold && label.kind != LabelKind::Bare,
        });
        if let Some(label) = label {
            open_indices.retain(|&index| {
                (candidates[index].label.kind, candidates[index].form) != (label.kind, form)
            });
        }
        let name =
            Field::parse(line).map(|field| field.name).filter(|&name| name != FieldName::Other);
        for &owner in &open_indices {
            candidates[owner].has_goal |= name == Some(FieldName::Goal);
            candidates[owner].has_fields |= name.is_some();
            candidates[owner].checkbox_count += usize::from(form == CandidateForm::Checkbox);
        }
        if let Some(label) = label {
            let is_enclosing_heading = |&index: &usize| {
                candidates[index].label.kind == label.kind && candidates[index].is_heading()
            };
            let is_nested = open_indices.iter().any(is_enclosing_heading);
            let mut fields =
                Field::parse_all(line).filter(|field| field.name != FieldName::Other).peekable();
            let section = parents.iter().find(|parent| parent.level > 1);
            open_indices.push(candidates.len());
            candidates.push(Candidate {
                line_index,
                label,
                form,
                section_line: section.map_or(0, |parent| parent.line_index),
                in_phase: section.is_some_and(|parent| parent.is_phase),
                in_units_section: parents.iter().any(|parent| parent.mentions_units),
                in_work_section: parents.last().is_some_and(|parent| parent.is_work_heading),
                in_criteria: parents.iter().any(|parent| parent.is_criteria_heading),
                is_nested,
                has_fields: fields.peek().is_some(),
                has_goal: fields.any(|field| field.name == FieldName::Goal),
                checkbox_count: 0,
            });
        }
        if let Some(level) = line.heading_level() {
            let heading = if level > 1 { line.text.to_lowercase() } else { String::new() };
            let is_work_heading = WORK_KEYWORDS.iter().any(|keyword| heading.contains(keyword));
            let is_phase =
                label.is_some_and(|label| matches!(label.kind, LabelKind::Phase | LabelKind::Step));
            let is_criteria_heading = checkboxes::is_criteria_heading(&heading);
            parents.push(ParentHeading {
                level,
                line_index,
                mentions_units: heading.contains("units"),
                is_work_heading,
                is_criteria_heading,
                is_phase,
            });
        }
    }
    candidates
}

/// Removes candidates that only refer to units, such as an index or design notes.
///
/// Candidates with the same form and section are kept or removed as a set. The set with the highest
/// score is kept, as is any set that has the same score, belongs to another phase, or continues the
/// numbering with new ids.
pub(crate) fn remove_false_positives<'a>(
    candidates: impl Iterator<Item = Candidate<'a>>,
) -> Vec<Candidate<'a>> {
    let mut sets: HashMap<(CandidateForm, usize), Vec<Candidate>> = HashMap::new();
    for candidate in candidates {
        sets.entry((candidate.form, candidate.section_line)).or_default().push(candidate);
    }
    let mut sets: Vec<_> =
        sets.into_values().map(|set| (CandidateScore::from_candidates(&set), set)).collect();
    sets.sort_by_key(|(score, set)| {
        let rank = match set[0].form {
            CandidateForm::Heading(level) => level,
            CandidateForm::Checkbox => 7,
            CandidateForm::Bullet | CandidateForm::Paragraph => 8,
        };
        (Reverse(*score), rank, set[0].line_index)
    });
    let Some((best_score, first)) = sets.first().map(|(best_score, set)| (*best_score, set[0]))
    else {
        return Vec::new();
    };
    let (mut selected, mut used_keys) = (Vec::new(), HashSet::new());
    for (score, mut set) in sets {
        let is_new =
            |candidate: &Candidate| !used_keys.contains(&normalize_number(candidate.label.number));
        // Plans often list their phases several times: as a design, a schedule and a report.
        let repeats_phases = set[0].label.kind == LabelKind::Phase && !set.iter().any(is_new);
        let continues_numbering = set.iter().all(is_new) && (set[0].is_heading() || score.has_work);
        let is_peer = score == best_score || (first.in_phase && set[0].in_phase);
        let keeps_whole_set =
            set[0].form == first.form && !repeats_phases && (is_peer || continues_numbering);
        let is_standalone_unit = |candidate: &Candidate| match candidate.label.kind {
            LabelKind::Unit => {
                candidate.has_goal || (candidate.is_heading() && candidate.has_fields)
            }
            LabelKind::Task => {
                candidate.is_heading() && candidate.has_work() && !candidate.is_nested
            }
            _ => candidate.has_goal && !candidate.is_nested,
        };
        set.retain(|candidate| {
            keeps_whole_set || (is_new(candidate) && is_standalone_unit(candidate))
        });
        // A heading such as "Phase 1 testing" is a continuation of Phase 1.
        set.retain(|candidate| {
            used_keys.insert(normalize_number(candidate.label.number))
                || candidate.label.is_delimited
        });
        selected.extend(set);
    }
    selected.sort_by_key(|candidate| candidate.line_index);
    selected
}

/// The properties that at least half of a set's candidates have. Fields are in order of priority
/// for `Ord`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CandidateScore {
    has_goals: bool,
    outside_criteria: bool,
    has_work: bool,
    in_units_section: bool,
}

impl CandidateScore {
    fn from_candidates(set: &[Candidate]) -> Self {
        let holds_for_majority = |predicate: fn(&Candidate) -> bool| {
            2 * set.iter().filter(|candidate| predicate(candidate)).count() >= set.len()
        };
        Self {
            has_goals: holds_for_majority(|candidate| candidate.has_goal),
            outside_criteria: holds_for_majority(|candidate| !candidate.in_criteria),
            has_work: holds_for_majority(|candidate| candidate.has_work()),
            in_units_section: set[0].in_units_section,
        }
    }
}
