//! Edges under construction, and removal of cycles that involve edges the author did not state.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use crate::plan::graph::DependencyGraph;
use crate::plan::model::DependencyOrigin;
use crate::text::truncate_to_line;

const MAX_QUOTE_CHARS: usize = 120;

#[derive(Clone)]
pub(crate) struct Edge {
    pub origin: DependencyOrigin,
    pub line: usize,
}

impl Edge {
    pub(crate) fn is_stated(&self) -> bool {
        matches!(self.origin, DependencyOrigin::Stated(_))
    }
}

/// Truncates the source `text` of an edge for display.
pub(crate) fn truncate_quote(text: &str) -> String {
    truncate_to_line(&text[..text.floor_char_boundary(4 * MAX_QUOTE_CHARS)], MAX_QUOTE_CHARS)
}

/// Changes the `demotable` edges from stated to guessed if the stated edges form a cycle.
pub(crate) fn demote_if_cyclic(edges: &mut [IndexMap<usize, Edge>], demotable: &[(usize, usize)]) {
    let stated_dependencies = |unit_edges: &IndexMap<usize, Edge>| {
        unit_edges
            .iter()
            .filter(|(_, edge)| edge.is_stated())
            .map(|(&dependency, _)| dependency)
            .collect()
    };
    if demotable.is_empty()
        || DependencyGraph::new(edges.iter().map(stated_dependencies).collect())
            .find_cycle()
            .is_none()
    {
        return;
    }
    for (unit, dependency) in demotable {
        let edge = &mut edges[*unit][dependency];
        if let DependencyOrigin::Stated(text) = &edge.origin {
            edge.origin = DependencyOrigin::Guessed(text.clone());
        }
    }
}

/// Visits units in topological order. When none is ready, the first unit without a pending stated
/// dependency loses its pending edges. Returns the removed edges that came from document order.
pub(crate) fn remove_inferred_cycles(edges: &mut [IndexMap<usize, Edge>]) -> Vec<(usize, usize)> {
    let graph = DependencyGraph::new(
        edges.iter().map(|unit_edges| unit_edges.keys().copied().collect()).collect(),
    );
    let mut pending_counts: Vec<_> = graph.dependencies.iter().map(Vec::len).collect();
    let mut stated_counts: Vec<_> = edges
        .iter()
        .map(|unit_edges| unit_edges.values().filter(|edge| edge.is_stated()).count())
        .collect();
    let mut unconstrained: BTreeSet<_> =
        (0..stated_counts.len()).filter(|&unit| stated_counts[unit] == 0).collect();
    let mut ready: Vec<_> =
        unconstrained.iter().copied().filter(|&unit| pending_counts[unit] == 0).collect();
    let (mut visited, mut removed_edges) = (vec![false; stated_counts.len()], Vec::new());
    while let Some(unit) = ready.pop().or_else(|| unconstrained.first().copied()) {
        unconstrained.remove(&unit);
        visited[unit] = true;
        edges[unit].retain(|&dependency, edge| {
            removed_edges.extend(
                (!visited[dependency] && edge.origin == DependencyOrigin::DocumentOrder)
                    .then_some((unit, dependency)),
            );
            visited[dependency]
        });
        for &dependent in graph.dependents[unit].iter().filter(|&&dependent| !visited[dependent]) {
            pending_counts[dependent] -= 1;
            stated_counts[dependent] -= usize::from(edges[dependent][&unit].is_stated());
            if pending_counts[dependent] == 0 {
                ready.push(dependent);
            } else if stated_counts[dependent] == 0 {
                unconstrained.insert(dependent);
            }
        }
    }
    removed_edges
}
