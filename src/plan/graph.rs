//! The dependency graph: topological order, cycles and critical paths.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::diagnostic::Diagnostic;
use super::model::{Plan, PlanUnitStatus};
use crate::ids::UnitId;

/// A plan's edges, between indices into `Plan::units`.
pub struct DependencyGraph {
    pub dependencies: Vec<Vec<usize>>,
    pub dependents: Vec<Vec<usize>>,
}

impl Plan {
    pub fn build_graph(&self) -> DependencyGraph {
        let indices: HashMap<_, _> =
            self.units.iter().enumerate().rev().map(|(index, unit)| (&unit.id, index)).collect();
        let dependencies = self.units.iter().map(|unit| {
            unit.depends_on
                .iter()
                .filter_map(|dependency| indices.get(&dependency.unit).copied())
                .collect()
        });
        DependencyGraph::new(dependencies.collect())
    }

    /// Returns, for each unit, the number of open units on the longest path that starts at it.
    pub fn compute_critical_path_lengths(&self) -> HashMap<UnitId, usize> {
        let lengths = self.build_graph().compute_critical_path_lengths(|index| {
            self.units[index].status == PlanUnitStatus::Open
        });
        self.units.iter().map(|unit| unit.id.clone()).zip(lengths).collect()
    }

    pub(super) fn check_cycles(&self) -> Option<Diagnostic> {
        let cycle = self.build_graph().find_cycle()?;
        let mut ids: Vec<_> = cycle.iter().map(|&index| self.units[index].id.as_str()).collect();
        ids.push(ids[0]);
        if ids.len() > 12 {
            ids.splice(6..ids.len() - 5, ["…"]);
        }
        Some(Diagnostic::fatal(
            self.units[cycle[0]].line,
            format!("the dependencies form a cycle: {}", ids.join(" needs ")),
            "remove one of these from its unit's Dependencies field",
        ))
    }
}

impl DependencyGraph {
    pub fn new(dependencies: Vec<Vec<usize>>) -> Self {
        let mut dependents = vec![Vec::new(); dependencies.len()];
        for (unit, dependencies) in dependencies.iter().enumerate() {
            dependencies.iter().for_each(|&dependency| dependents[dependency].push(unit));
        }
        Self { dependencies, dependents }
    }

    /// Sorts units after their dependencies, otherwise in document order. Omits units that are in
    /// or depend on a cycle.
    pub fn sort_topologically(&self) -> Vec<usize> {
        let mut pending_counts: Vec<_> = self.dependencies.iter().map(Vec::len).collect();
        let mut ready: BinaryHeap<_> = (0..pending_counts.len())
            .filter(|&index| pending_counts[index] == 0)
            .map(Reverse)
            .collect();
        let mut order = Vec::with_capacity(pending_counts.len());
        while let Some(Reverse(unit)) = ready.pop() {
            order.push(unit);
            for &dependent in &self.dependents[unit] {
                pending_counts[dependent] -= 1;
                if pending_counts[dependent] == 0 {
                    ready.push(Reverse(dependent));
                }
            }
        }
        order
    }

    /// Returns, for each unit, the number of units that satisfy `is_counted` on the longest path
    /// that starts at it.
    pub fn compute_critical_path_lengths(&self, is_counted: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut lengths = vec![0; self.dependencies.len()];
        for unit in self.sort_topologically().into_iter().rev() {
            let longest_remainder =
                self.dependents[unit].iter().map(|&dependent| lengths[dependent]).max();
            lengths[unit] = usize::from(is_counted(unit)) + longest_remainder.unwrap_or(0);
        }
        lengths
    }

    /// Returns the units that satisfy `is_counted` on the path that has the most of them, in
    /// topological order.
    pub fn find_critical_path(&self, is_counted: impl Fn(usize) -> bool) -> Vec<usize> {
        let lengths = self.compute_critical_path_lengths(&is_counted);
        let select_longest = |candidates: &mut dyn Iterator<Item = usize>| {
            candidates
                .filter(|&unit| lengths[unit] > 0)
                .max_by_key(|&unit| (lengths[unit], Reverse(unit)))
        };
        let first = select_longest(&mut (0..lengths.len()));
        let path = std::iter::successors(first, |&unit| {
            select_longest(&mut self.dependents[unit].iter().copied())
        });
        path.filter(|&unit| is_counted(unit)).collect()
    }

    /// Returns the transitive reduction. A graph with more than `MAX_UNITS` units is returned
    /// unchanged.
    pub fn reduce_transitively(&self) -> Self {
        const MAX_UNITS: usize = 4096;
        if self.dependencies.len() > MAX_UNITS {
            return Self::new(self.dependencies.clone());
        }
        // For each unit, a bit set of its transitive dependencies.
        let mut ancestors = vec![[0_u128; MAX_UNITS / 128]; self.dependencies.len()];
        let mut reduced_edges = vec![Vec::new(); self.dependencies.len()];
        for unit in self.sort_topologically() {
            let mut bits = ancestors[unit];
            for &dependency in &self.dependencies[unit] {
                bits.iter_mut()
                    .zip(ancestors[dependency])
                    .for_each(|(word, other_word)| *word |= other_word);
            }
            reduced_edges[unit].extend(
                self.dependencies[unit]
                    .iter()
                    .filter(|&dependency| bits[dependency / 128] >> (dependency % 128) & 1 == 0),
            );
            self.dependencies[unit]
                .iter()
                .for_each(|dependency| bits[dependency / 128] |= 1 << (dependency % 128));
            ancestors[unit] = bits;
        }
        Self::new(reduced_edges)
    }

    /// Returns one cycle, in which each unit depends on the next.
    pub fn find_cycle(&self) -> Option<Vec<usize>> {
        let mut unsorted = vec![true; self.dependencies.len()];
        self.sort_topologically().into_iter().for_each(|unit| unsorted[unit] = false);
        // Every unsorted unit depends on another, so following those edges must revisit a unit.
        let mut unit = unsorted.iter().position(|&is_unsorted| is_unsorted)?;
        let (mut path, mut path_indices) = (Vec::new(), HashMap::new());
        while !path_indices.contains_key(&unit) {
            path_indices.insert(unit, path.len());
            path.push(unit);
            unit = *self.dependencies[unit].iter().find(|&&dependency| unsorted[dependency])?;
        }
        Some(path.split_off(path_indices[&unit]))
    }
}
