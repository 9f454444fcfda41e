//! Parses sections such as "Dependencies & Execution Order".
//!
//! Such a section is free-form prose, so only a statement that is parsed completely releases a unit
//! from document order. Any other statement about the unit can only add constraints.

use std::collections::BTreeSet;

use super::clause::split_clauses;
use super::edge::{self, Edge};
use super::id_index::IdIndex;
use super::id_references::{self, ReferenceList, ReferenceTarget};
use super::parser::{self, DependencyStrength};
use crate::plan::dialect::span::UnitSpan;
use crate::plan::markdown::document::MarkdownDocument;
use crate::plan::markdown::label::split_number;
use crate::plan::markdown::line::LineKind;
use crate::plan::markdown::token::{ProseToken, tokenize};
use crate::plan::model::DependencyOrigin;

/// The constraints that order sections put on one unit.
#[derive(Clone, Default)]
pub(crate) struct OrderConstraints {
    pub dependencies: Vec<(usize, Edge)>,
    is_fully_parsed: bool,
    keeps_document_order: bool,
}

impl OrderConstraints {
    /// Whether `dependencies` replaces document order.
    pub(crate) fn is_complete(&self) -> bool {
        self.is_fully_parsed && !self.keeps_document_order
    }
}

#[rustfmt::skip]
const HEADING_KEYWORDS: &[&str] = &[
    "dependencies", "dependency", "order", "ordering", "sequence", "sequencing", "依赖关系", "依存関係",
];
const DEPENDENCY_VERBS: &[&str] =
    &["depends", "depend", "requires", "require", "needs", "need", "after", "follows", "waits"];
const SEQUENCE_OPERATORS: &[&str] = &["→", ">", "▶", "►", "before", "blocks", "unblocks"];
const PARALLEL_KEYWORDS: &[&str] = &["parallel", "parallelizable", "independent", "independently"];
#[rustfmt::skip]
const FILLER_WORDS: &[&str] = &[
    "the", "phase", "user", "only", "both", "is", "are", "being", "complete", "completed", "completes",
    "completion", "of", "done",
];
/// A statement about more units than this is ignored, so that parsing takes linear time.
const MAX_REFERENCED_UNITS: usize = 64;

pub(crate) fn parse_order_sections(
    document: &MarkdownDocument,
    spans: &[UnitSpan],
    id_index: &IdIndex,
) -> Vec<OrderConstraints> {
    let mut parser = OrderSectionParser {
        id_index,
        constraints: vec![OrderConstraints::default(); spans.len()],
        line: 0,
        exceeds_limit: false,
    };
    let (mut section_level, mut covered_until) = (None, 0);
    let mut spans = spans.iter().peekable();
    for (index, line) in document.lines.iter().enumerate() {
        if let Some(level) = line.heading_level() {
            let starts_section = || level > 1 && is_order_heading(line.text);
            section_level = section_level
                .filter(|&outer_level| outer_level < level)
                .or_else(|| starts_section().then_some(level));
        }
        if let Some(span) = spans.next_if(|span| span.lines.start == index) {
            covered_until = span.lines.end;
        }
        if section_level.is_none() || index < covered_until {
            continue;
        }
        parser.line = index + 1;
        let continuation_lines = document.lines[index + 1..]
            .iter()
            .take_while(|next| next.kind == LineKind::Prose && !next.text.starts_with(['|', '*']));
        match line.kind {
            // Diagrams are not parsed, so the units in them keep document order.
            LineKind::Hidden => parser.keep_document_order(&tokenize(line.text), 0),
            LineKind::Item(_) => {
                covered_until = index + 1 + continuation_lines.count();
                let item = document.get_source(index..document.find_block_end(index));
                let item = item.trim_start().trim_start_matches(['-', '*', '+']);
                let without_number =
                    split_number(item).and_then(|(_, rest)| rest.strip_prefix(". "));
                parser.parse_statement(&without_number.unwrap_or(item).replace('\n', " "));
            }
            LineKind::Prose => {
                covered_until = index + 1 + continuation_lines.count();
                let text = document.get_source(index..covered_until).replace('\n', " ");
                text.split(". ")
                    .flat_map(|sentence| sentence.split("; "))
                    .for_each(|sentence| parser.parse_statement(sentence));
            }
            _ => {}
        }
    }
    parser
        .constraints
        .iter_mut()
        .for_each(|unit_constraints| unit_constraints.keeps_document_order |= parser.exceeds_limit);
    parser.constraints
}

/// Excludes "Risks & Dependencies", whose statements resemble ordering constraints but describe
/// risks.
fn is_order_heading(heading: &str) -> bool {
    let words = tokenize(heading);
    let has_keyword = |list| words.iter().any(|word| word.is_any_of(list));
    has_keyword(HEADING_KEYWORDS) && !has_keyword(&["risk", "risks"])
}

struct OrderSectionParser<'a> {
    id_index: &'a IdIndex,
    constraints: Vec<OrderConstraints>,
    /// One-based.
    line: usize,
    exceeds_limit: bool,
}

/// The units that a phrase refers to.
#[derive(Default)]
struct ReferencedUnits {
    units: BTreeSet<usize>,
    /// Whether the phrase refers to only a part of a unit, such as a checkbox.
    is_partial: bool,
}

impl ReferencedUnits {
    fn as_single_unit(&self) -> Option<usize> {
        self.units.first().copied().filter(|_| self.units.len() == 1 && !self.is_partial)
    }
}

impl OrderSectionParser<'_> {
    fn parse_statement(&mut self, text: &str) {
        let words = tokenize(text);
        // Plans use arrows in both directions, so an arrow produces no edge.
        if let Some(operator_index) =
            words.iter().position(|word| word.is_any_of(SEQUENCE_OPERATORS))
        {
            self.keep_document_order(&words[operator_index..], 0);
        }
        let verb_index =
            words.iter().position(|word| word.is_any_of(DEPENDENCY_VERBS)).unwrap_or(0);
        let head = &words[..verb_index];
        let is_plain = !head.iter().any(|word| {
            word.is_any_of(SEQUENCE_OPERATORS) || word.is_any_of(parser::NEGATION_KEYWORDS)
        });
        let subject =
            if is_plain { self.find_referenced_units(head) } else { ReferencedUnits::default() };
        let unparsed = if subject.units.is_empty() { &words } else { head };
        let has_keyword = |list| unparsed.iter().any(|word| word.is_any_of(list));
        let is_list = id_references::find_reference_lists(unparsed, false).len() < 2
            && !has_keyword(SEQUENCE_OPERATORS);
        if has_keyword(DEPENDENCY_VERBS)
            || has_keyword(&["once"])
            || !(is_list || has_keyword(PARALLEL_KEYWORDS))
        {
            self.keep_document_order(unparsed, 1);
        }
        if !subject.units.is_empty() {
            let has_preposition = words
                .get(verb_index + 1)
                .is_some_and(|word| word.is_any_of(&["on", "upon", "for"]));
            self.add_dependencies(
                &subject,
                text,
                &text[words[verb_index + usize::from(has_preposition)].end_offset()..],
            );
        }
    }

    /// Parses `rest` as the Dependencies field of `subject`.
    fn add_dependencies(&mut self, subject: &ReferencedUnits, text: &str, rest: &str) {
        let (listed, mut is_fully_parsed) = self.parse_unit_list(rest);
        let mut mentioned = ReferencedUnits::default();
        for mention in parser::parse_dependencies(rest)
            .mentions
            .iter()
            .filter(|mention| mention.strength != DependencyStrength::Denied)
        {
            is_fully_parsed &= self.add_referenced_units(mention.target, &mut mentioned);
        }
        let single_subject = subject.as_single_unit();
        for &unit in &subject.units {
            for &dependency in listed
                .units
                .union(&mentioned.units)
                .filter(|dependency| !subject.units.contains(dependency))
            {
                let is_certain = single_subject.is_some() && listed.units.contains(&dependency);
                self.add_edge(
                    unit,
                    dependency,
                    is_certain && (dependency < unit || !listed.is_partial),
                    text,
                );
            }
        }
        if let Some(unit) = single_subject {
            let depends_on_other_unit = listed.units.iter().any(|&dependency| dependency != unit);
            self.constraints[unit].is_fully_parsed |= is_fully_parsed && depends_on_other_unit;
            self.constraints[unit].keeps_document_order |= !is_fully_parsed;
        }
    }

    /// Returns the units that `field` lists by id or title, and whether it was parsed completely.
    fn parse_unit_list(&mut self, field: &str) -> (ReferencedUnits, bool) {
        let words = tokenize(field);
        let clauses = split_clauses(&words);
        let (mut referenced, mut is_fully_parsed) = (ReferencedUnits::default(), true);
        for (index, clause) in
            clauses.iter().enumerate().filter(|(_, clause)| !clause.is_parenthesized)
        {
            let clause_tokens = &words[clause.tokens.clone()];
            let mut lists = id_references::find_reference_lists(clause_tokens, clause.is_leading);
            if !clause.is_leading {
                let has_keyword = |list| clause_tokens.iter().any(|word| word.is_any_of(list));
                is_fully_parsed &= !has_keyword(DEPENDENCY_VERBS)
                    || has_keyword(parser::NEGATION_KEYWORDS)
                    || !lists.is_empty();
                continue;
            }
            // As in "Groundwork (Phase 2)".
            let parenthesized_ids =
                clauses.get(index + 1).filter(|next| next.is_parenthesized).and_then(|next| {
                    let reference_list =
                        id_references::find_reference_lists(&words[next.tokens.clone()], false)
                            .pop()?;
                    (reference_list.tokens.len() == next.tokens.len() && lists.is_empty())
                        .then_some(reference_list)
                });
            let titles = self.resolve_titles(clause_tokens, &lists);
            if titles.contains(&None) && (titles.len() > 1 || parenthesized_ids.is_none()) {
                is_fully_parsed = false;
                lists.retain(|reference_list| index == 0 && reference_list.tokens.start == 0);
            } else {
                referenced.units.extend(titles.into_iter().flatten());
                lists.extend(parenthesized_ids);
            }
            for target in lists.into_iter().flat_map(|reference_list| reference_list.targets) {
                is_fully_parsed &= self.add_referenced_units(target, &mut referenced);
            }
        }
        (referenced, is_fully_parsed)
    }

    /// Resolves each item of `list` that is not in `ids` as a unit title.
    fn resolve_titles(&self, list: &[ProseToken], ids: &[ReferenceList]) -> Vec<Option<usize>> {
        let mut remaining: Vec<_> =
            list.iter().map(|word| (!word.is_any_of(FILLER_WORDS)).then_some(word)).collect();
        ids.iter().for_each(|reference_list| remaining[reference_list.tokens.clone()].fill(None));
        let remaining: Vec<_> = remaining.into_iter().flatten().cloned().collect();
        let items = remaining.split(|word| word.is_any_of(&["and", ",", "+", "&"]));
        items
            .filter(|item| item.iter().any(ProseToken::is_word))
            .map(|item| self.find_by_title(item))
            .collect()
    }

    /// Keeps the units that `words` refer to in document order, except the first `skip_count`.
    fn keep_document_order(&mut self, words: &[ProseToken], skip_count: usize) {
        for unit in self.find_referenced_units(words).units.into_iter().skip(skip_count) {
            self.constraints[unit].keeps_document_order = true;
        }
    }

    fn find_referenced_units(&mut self, words: &[ProseToken]) -> ReferencedUnits {
        let mut referenced = ReferencedUnits::default();
        for target in id_references::find_reference_lists(words, false)
            .into_iter()
            .flat_map(|reference_list| reference_list.targets)
        {
            self.add_referenced_units(target, &mut referenced);
        }
        if referenced.units.is_empty() {
            referenced.units.extend(
                words
                    .split(|word| word.is_any_of(&[":"]))
                    .next()
                    .and_then(|title| self.find_by_title(title)),
            );
        }
        referenced
    }

    fn find_by_title(&self, words: &[ProseToken]) -> Option<usize> {
        let words: Vec<_> = words.iter().map(|word| word.raw).collect();
        self.id_index.find_by_title(&words.join(" "))
    }

    /// Adds the units of `target` to `referenced`. Returns whether it could be resolved.
    fn add_referenced_units(
        &mut self,
        target: ReferenceTarget,
        referenced: &mut ReferencedUnits,
    ) -> bool {
        let (ReferenceTarget::Single(from @ to) | ReferenceTarget::Range(from, to)) = target else {
            return false;
        };
        let (starts, ends) = (self.id_index.find_units(from), self.id_index.find_units(to));
        let (Some(&first), Some(&last)) = (starts.first(), ends.last()) else { return false };
        let (first, last) = (first.min(last), first.max(last));
        if referenced.units.len() + last - first >= MAX_REFERENCED_UNITS {
            self.exceeds_limit = true;
            return false;
        }
        if from == to {
            referenced.units.extend(starts)
        } else {
            referenced.units.extend(first..=last)
        }
        referenced.is_partial |= self.id_index.is_subtask(from);
        true
    }

    /// An uncertain edge is added only if `dependency` is an earlier unit.
    fn add_edge(&mut self, unit: usize, dependency: usize, is_certain: bool, text: &str) {
        if is_certain || dependency < unit {
            let quote =
                edge::truncate_quote(&text[..text.floor_char_boundary(500)].replace("**", ""));
            let origin = if is_certain {
                DependencyOrigin::Stated(quote)
            } else {
                DependencyOrigin::Guessed(quote)
            };
            self.constraints[unit]
                .dependencies
                .push((dependency, Edge { origin, line: self.line }));
        }
    }
}
