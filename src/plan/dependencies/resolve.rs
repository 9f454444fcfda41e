//! Resolves the dependency edges between units. A missing edge breaks a run, while an extra one
//! only reduces parallelism.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::edge::{self, Edge};
use super::external_units::ExternalUnits;
use super::id_index::IdIndex;
use super::id_references::{ReferenceId, ReferenceTarget};
use super::order_section::{self, OrderConstraints};
use super::parser::{self, DependencyStrength, Mention};
use super::sources::{DependencyText, DependencyTextKind, collect_dependency_texts};
use crate::plan::diagnostic::Diagnostic;
use crate::plan::dialect::span::UnitSpan;
use crate::plan::markdown::document::MarkdownDocument;
use crate::plan::markdown::label::LabelKind;
use crate::plan::markdown::token::tokenize;
use crate::plan::model::{Dependency, DependencyOrigin, Plan, PlanUnitStatus};
use crate::text::truncate_to_line;

/// A reference to more units than this omits those that another unit in the range depends on, to
/// bound the edge count.
const MAX_EXPANDED_UNITS: usize = 32;
const BACK_REFERENCE_KEYWORDS: &[&str] =
    &["above", "earlier", "previous", "prior", "phase", "step", "part", "units", "tbd"];

/// Sets the dependencies and conditions of each unit in `plan`.
pub(crate) fn resolve_dependencies(
    plan: &mut Plan,
    document: &MarkdownDocument,
    spans: &[UnitSpan],
) {
    let mut resolver = DependencyResolver {
        document,
        id_index: IdIndex::new(document, spans),
        edges: vec![IndexMap::new(); spans.len()],
        first_dependent: vec![usize::MAX; spans.len()],
        leaf_units: BTreeSet::new(),
        external_units: OnceCell::new(),
        last_dependency: vec![0; spans.len()],
        must_follow_all_leaves: false,
        order_section_edges: Vec::new(),
        plan,
    };
    let constraints_by_unit =
        order_section::parse_order_sections(document, spans, &resolver.id_index);
    for (unit, (sources, constraints)) in
        collect_dependency_texts(document, spans).iter().zip(constraints_by_unit).enumerate()
    {
        resolver.resolve_unit(unit, sources, constraints);
    }
    resolver.write_dependencies();
}

struct DependencyResolver<'a> {
    plan: &'a mut Plan,
    document: &'a MarkdownDocument<'a>,
    id_index: IdIndex,
    /// For each unit, its dependencies.
    edges: Vec<IndexMap<usize, Edge>>,
    /// For each unit, the first later unit that depends on it through an edge that is not guessed.
    first_dependent: Vec<usize>,
    /// The units so far that are not deferred and have no later dependent. Depending on these
    /// implies depending on all.
    leaf_units: BTreeSet<usize>,
    external_units: OnceCell<ExternalUnits>,
    /// For each unit, the highest index among its stated dependencies, direct or transitive.
    last_dependency: Vec<usize>,
    /// Whether depending on the previous unit no longer implies depending on all earlier ones, even
    /// in a native plan.
    must_follow_all_leaves: bool,
    /// The edges that only an order section states.
    order_section_edges: Vec<(usize, usize)>,
}

impl DependencyResolver<'_> {
    fn resolve_unit(
        &mut self,
        unit: usize,
        sources: &[DependencyText],
        constraints: OrderConstraints,
    ) {
        let mut replaces_order = false;
        for source in sources {
            replaces_order |= self.add_edges_from_text(unit, source);
        }
        let is_ordered_by_section = !replaces_order && constraints.is_complete();
        for (dependency, edge) in
            constraints.dependencies.into_iter().filter(|(dependency, edge)| {
                *dependency != unit && (is_ordered_by_section || edge.is_stated())
            })
        {
            if !self.edges[unit].get(&dependency).is_some_and(Edge::is_stated) {
                self.order_section_edges.push((unit, dependency));
                self.add_edge(unit, dependency, edge.origin, edge.line);
            }
        }
        let is_runnable = |&earlier: &usize| {
            !matches!(self.plan.units[earlier].status, PlanUnitStatus::Deferred(_))
        };
        let predecessors: Vec<_> =
            match (replaces_order || is_ordered_by_section, self.id_index.label_kind) {
                (false, LabelKind::Unit) if !self.must_follow_all_leaves => {
                    self.leaf_units.last().copied().into_iter().collect()
                }
                (false, _) => self.leaf_units.iter().copied().collect(),
                // A story depends on the preceding non-story phase, whatever it states about other
                // stories.
                (true, LabelKind::Phase)
                    if self.id_index.is_story(unit)
                        && (is_ordered_by_section || self.edges[unit].is_empty()) =>
                {
                    (0..unit)
                        .rev()
                        .filter(is_runnable)
                        .find(|&earlier| !self.id_index.is_story(earlier))
                        .into_iter()
                        .collect()
                }
                (true, _) => Vec::new(),
            };
        for earlier in predecessors {
            self.add_edge(
                unit,
                earlier,
                DependencyOrigin::DocumentOrder,
                self.plan.units[unit].line,
            );
        }
        // Later units may be unable to depend on a unit that has a forward dependency.
        let stated = self.edges[unit].iter().filter(|(_, edge)| edge.is_stated());
        self.last_dependency[unit] = stated
            .map(|(&dependency, _)| dependency.max(self.last_dependency[dependency]))
            .max()
            .unwrap_or(0);
        let has_forward_dependency = self.last_dependency[unit] > unit;
        self.must_follow_all_leaves |= is_ordered_by_section || has_forward_dependency;
        if !matches!(self.plan.units[unit].status, PlanUnitStatus::Deferred(_)) {
            for (&dependency, _) in self.edges[unit].iter().filter(|(dependency, edge)| {
                **dependency < unit && !matches!(edge.origin, DependencyOrigin::Guessed(_))
            }) {
                if !has_forward_dependency && self.last_dependency[dependency] < unit {
                    self.leaf_units.remove(&dependency);
                }
                self.first_dependent[dependency] = self.first_dependent[dependency].min(unit);
            }
            self.leaf_units.insert(unit);
        }
    }

    /// Adds the edges that `source` describes. Returns whether they replace document order.
    fn add_edges_from_text(&mut self, unit: usize, source: &DependencyText) -> bool {
        let parsed = parser::parse_dependencies(&source.text);
        let mut names_other_unit = false;
        for mention in &parsed.mentions {
            let quote = edge::truncate_quote(mention.clause_text);
            for (other, strength) in self.resolve_mention(unit, source, mention) {
                let (from, to) = if source.kind == DependencyTextKind::Blocks {
                    (other, unit)
                } else {
                    (unit, other)
                };
                let origin = match strength {
                    DependencyStrength::Stated
                        if source.kind == DependencyTextKind::Blocks && from > to =>
                    {
                        DependencyOrigin::Stated(format!(
                            "{} blocks {quote}",
                            self.plan.units[unit].id
                        ))
                    }
                    _ if source.kind == DependencyTextKind::Blocks => continue,
                    DependencyStrength::Stated
                        if source.kind != DependencyTextKind::Supplement || to < from =>
                    {
                        DependencyOrigin::Stated(quote.clone())
                    }
                    DependencyStrength::Stated | DependencyStrength::Likely => {
                        DependencyOrigin::Guessed(quote.clone())
                    }
                    DependencyStrength::Possible if to < from => {
                        DependencyOrigin::Guessed(quote.clone())
                    }
                    DependencyStrength::Possible | DependencyStrength::Denied => continue,
                };
                names_other_unit |= other != unit && strength > DependencyStrength::Possible;
                self.add_edge(from, to, origin, source.line);
            }
        }
        if matches!(source.kind, DependencyTextKind::Supplement | DependencyTextKind::Blocks) {
            return false;
        }
        let id = self.plan.units[unit].id.clone();
        if source.text.trim_end_matches('.') == id.as_str() {
            let hint = "name the unit that it needs, or write `None`";
            self.plan.diagnostics.push(Diagnostic::fatal(
                source.line,
                format!("{id} depends on itself, which is a cycle"),
                hint,
            ));
        }
        for text in parsed.conditions {
            let titled_units: Option<Vec<_>> =
                text.split(',').map(|title| self.id_index.find_by_title(title)).collect();
            names_other_unit |= titled_units.is_some();
            match titled_units {
                Some(units) => units.into_iter().for_each(|other| {
                    self.add_edge(
                        unit,
                        other,
                        DependencyOrigin::Guessed(edge::truncate_quote(text)),
                        source.line,
                    )
                }),
                None => self.add_condition(unit, text, source.line),
            }
        }
        let is_native =
            source.kind == DependencyTextKind::Field && self.id_index.label_kind == LabelKind::Unit;
        // "Phase 1" or "the schema above" refers to this plan, but cannot be resolved to a unit.
        let has_back_reference = |text: &String| {
            tokenize(text).iter().any(|word| word.is_any_of(BACK_REFERENCE_KEYWORDS))
        };
        let has_unresolved_reference =
            self.plan.units[unit].conditions.iter().any(has_back_reference);
        names_other_unit || parsed.states_none || (is_native && !has_unresolved_reference)
    }

    fn resolve_mention(
        &mut self,
        unit: usize,
        source: &DependencyText,
        mention: &Mention,
    ) -> Vec<(usize, DependencyStrength)> {
        let strength = mention.strength;
        // A later unit that is only included by a range or a group may in fact depend on this one.
        let with_strength = |other: usize| {
            (
                other,
                if other < unit || source.kind == DependencyTextKind::Blocks {
                    strength
                } else {
                    strength.min(DependencyStrength::Likely)
                },
            )
        };
        match mention.target {
            _ if strength == DependencyStrength::Denied => Vec::new(),
            ReferenceTarget::Previous => {
                unit.checked_sub(1).map(with_strength).into_iter().collect()
            }
            ReferenceTarget::AllPrior | ReferenceTarget::AllOthers
                if strength == DependencyStrength::Possible =>
            {
                Vec::new()
            }
            ReferenceTarget::AllOthers => {
                let prior_units = self.resolve_mention(
                    unit,
                    source,
                    &Mention { target: ReferenceTarget::AllPrior, ..*mention },
                );
                prior_units
                    .into_iter()
                    .chain((unit + 1..self.edges.len()).take(MAX_EXPANDED_UNITS).map(with_strength))
                    .collect()
            }
            ReferenceTarget::AllPrior if unit > MAX_EXPANDED_UNITS => {
                self.leaf_units.iter().copied().map(with_strength).collect()
            }
            ReferenceTarget::AllPrior => (0..unit).map(with_strength).collect(),
            ReferenceTarget::Single(id) => {
                match &self.lookup_units(unit, source, mention, id)[..] {
                    _ if strength == DependencyStrength::Possible
                        && !self.id_index.is_unit_series(id)
                        && self.id_index.label_kind == LabelKind::Unit =>
                    {
                        Vec::new()
                    }
                    &[only] => vec![(only, strength)],
                    matches if matches.contains(&unit) => matches
                        .iter()
                        .filter(|&&other| other < unit)
                        .map(|&other| with_strength(other))
                        .collect(),
                    matches => matches.iter().copied().map(with_strength).collect(),
                }
            }
            ReferenceTarget::Range(from, to) => {
                let mut endpoints = self.lookup_units(unit, source, mention, from);
                endpoints.extend(self.lookup_units(unit, source, mention, to));
                let (first, last) = (endpoints.iter().min(), endpoints.iter().max());
                let span = first.zip(last).map_or(0..0, |(&first, &last)| first..last + 1);
                let is_implied = |other: usize| {
                    span.len() > MAX_EXPANDED_UNITS
                        && self.first_dependent[other] < span.end.min(unit)
                };
                let outside_span = self
                    .id_index
                    .find_units_between(from, to)
                    .filter(|other| !span.contains(other));
                let outside_span =
                    outside_span.map(|other| (other, strength.min(DependencyStrength::Likely)));
                span.clone()
                    .filter(|&other| !is_implied(other))
                    .map(with_strength)
                    .chain(outside_span)
                    .collect()
            }
        }
    }

    /// Returns the units that `id` refers to. If there are none, records a diagnostic or a
    /// condition where appropriate.
    fn lookup_units(
        &mut self,
        unit: usize,
        source: &DependencyText,
        mention: &Mention,
        id: ReferenceId,
    ) -> Vec<usize> {
        let units = self.id_index.find_units_relative_to(unit, id).to_vec();
        if !units.is_empty()
            || !matches!(source.kind, DependencyTextKind::Field | DependencyTextKind::Prerequisites)
        {
            return units;
        }
        if !self.id_index.is_unit_series(id) {
            if mention.strength == DependencyStrength::Stated {
                self.add_condition(unit, mention.clause_text, source.line);
            }
            return units;
        }
        let external_units = self
            .external_units
            .get_or_init(|| ExternalUnits::from_document(self.document, &self.id_index));
        let is_certain = mention.strength == DependencyStrength::Stated;
        let (unit_id, line) = (&self.plan.units[unit].id, source.line);
        if is_certain && !mention.is_removed && !external_units.contains(id.number) {
            let hint = format!("correct the id or add the unit; {}", self.plan.describe_unit_ids());
            self.plan.diagnostics.push(Diagnostic::fatal(
                line,
                format!("{unit_id} needs unknown unit U{}", id.number),
                hint,
            ));
            return units;
        }
        let cause = format!("{unit_id} mentions U{}, which is not in this plan", id.number);
        self.plan.diagnostics.push(Diagnostic::warning(
            line,
            cause,
            "it is ignored; correct the id if it is a dependency",
        ));
        if is_certain && !mention.is_removed {
            self.plan.units[unit]
                .conditions
                .push(format!("U{}, which is not in this plan", id.number));
        }
        units
    }

    fn add_condition(&mut self, unit: usize, text: &str, line: usize) {
        let unit = &mut self.plan.units[unit];
        let text = truncate_to_line(&text[..text.floor_char_boundary(1200)], 300);
        if unit.conditions.last() == Some(&text) {
            return;
        }
        if unit.status == PlanUnitStatus::Open {
            let cause = format!(
                "{} needs \"{}\", which is not a unit of this plan",
                unit.id,
                edge::truncate_quote(&text)
            );
            self.plan.diagnostics.push(Diagnostic::warning(
                line,
                cause,
                "its agent will check this condition, and ask if it is not met",
            ));
        }
        unit.conditions.push(text);
    }

    fn add_edge(&mut self, unit: usize, dependency: usize, origin: DependencyOrigin, line: usize) {
        let get_priority = |origin: &DependencyOrigin| match origin {
            DependencyOrigin::Stated(_) => 2,
            DependencyOrigin::DocumentOrder => 1,
            _ => 0,
        };
        if dependency != unit
            && self.edges[unit]
                .get(&dependency)
                .is_none_or(|existing| get_priority(&existing.origin) < get_priority(&origin))
        {
            self.edges[unit].insert(dependency, Edge { origin, line });
        }
    }

    fn write_dependencies(mut self) {
        let (forward, backward): (Vec<_>, Vec<_>) =
            self.order_section_edges.iter().partition(|(unit, dependency)| dependency > unit);
        edge::demote_if_cyclic(&mut self.edges, &forward);
        edge::demote_if_cyclic(&mut self.edges, &backward);
        for (unit, dependency) in edge::remove_inferred_cycles(&mut self.edges) {
            let (plan_unit, dependency) = (&self.plan.units[unit], &self.plan.units[dependency].id);
            let cause = format!(
                "{} names no dependencies, and cannot follow {dependency}, which waits for it",
                plan_unit.id
            );
            self.plan.diagnostics.push(Diagnostic::warning(
                plan_unit.line,
                cause,
                "give it a Dependencies field",
            ));
        }
        for (unit, mut edges) in self.edges.into_iter().enumerate() {
            edges.sort_keys();
            for (dependency, Edge { origin, line }) in edges {
                let (plan_unit, dependency) =
                    (&self.plan.units[unit], self.plan.units[dependency].id.clone());
                if let (DependencyOrigin::Guessed(text), PlanUnitStatus::Open) =
                    (&origin, &plan_unit.status)
                {
                    let cause = format!(
                        "guessed that {} needs {dependency}, from \"{text}\"",
                        plan_unit.id
                    );
                    let hint =
                        "list it first in the field if it does, or say \"independent of\" it";
                    self.plan.diagnostics.push(Diagnostic::warning(line, cause, hint));
                }
                self.plan.units[unit].depends_on.push(Dependency { unit: dependency, origin });
            }
        }
    }
}
