//! The plan's dependency graph as SVG, top down, with each unit's state.

use std::collections::HashMap;

use console::truncate_str;
use maud::{Html, html};

use super::markup::get_css_class;
use crate::plan::DependencyGraph;
use crate::runner::PlanOverview;
use crate::ui::status_category::StatusCategory;
use crate::ui::table::format_state;

/// A plan with more units than this is drawn as a grid of squares.
const MAX_NODES: usize = 80;
const MAX_NODES_PER_ROW: usize = 4;
const NODE_WIDTH: f64 = 200.0;
const NODE_HEIGHT: f64 = 48.0;
const NODE_GAP: f64 = 36.0;
const ROW_HEIGHT: f64 = 90.0;

pub(crate) fn render_dependency_graph(overview: &PlanOverview) -> Html {
    if overview.statuses.len() > MAX_NODES {
        return html! {
            div.squares {
                @for status in &overview.statuses {
                    a.(get_css_class(StatusCategory::from_state(&status.state))) href={ "#" (status.id) }
                        title={ (status.id) " " (status.title) ": " (format_state(status)) } {}
                }
            }
        };
    }
    let summaries = &overview.plan_summary.units;
    let index_by_id: HashMap<_, _> =
        summaries.iter().enumerate().map(|(index, summary)| (&summary.id, index)).collect();
    let dependencies = summaries.iter().map(|summary| {
        summary.depends_on.iter().filter_map(|id| index_by_id.get(id).copied()).collect()
    });
    let graph = DependencyGraph::new(dependencies.collect()).reduce_transitively();
    let positions = compute_positions(&graph);
    let height =
        positions.iter().map(|position| position.1).fold(0.0, f64::max) + NODE_HEIGHT + 4.0;
    let width = MAX_NODES_PER_ROW as f64 * (NODE_WIDTH + NODE_GAP);
    html! {
        div.graph { svg viewBox=(format!("{} -2 {width} {height}", -width / 2.0)) role="img" aria-label="The units and what each needs" {
            @for (unit, dependencies) in graph.dependencies.iter().enumerate() {
                @for &dependency in dependencies { path d=(build_edge_path(positions[dependency], positions[unit], &positions)) {} }
            }
            @for (status, (x, y)) in overview.statuses.iter().zip(&positions) {
                @let category = StatusCategory::from_state(&status.state);
                a.(get_css_class(category)) href={ "#" (status.id) } transform=(format!("translate({} {y})", x - NODE_WIDTH / 2.0)) {
                    title { (status.title) }
                    rect width=(NODE_WIDTH) height=(NODE_HEIGHT) rx="7" {}
                    text.id x="10" y="19" { (status.id) }
                    text.state x=(NODE_WIDTH - 10.0) y="19" { (category.to_symbol()) " " (format_state(status)) }
                    text x="10" y="37" { (truncate_str(&status.title, 28, "…")) }
                }
            }
        } }
    }
}

/// Returns the top centre of each node. A node is below all its dependencies, and ordered by their
/// mean x coordinate.
fn compute_positions(graph: &DependencyGraph) -> Vec<(f64, f64)> {
    let (mut depths, mut layers) = (vec![0; graph.dependencies.len()], Vec::<Vec<usize>>::new());
    for unit in graph.sort_topologically() {
        depths[unit] = graph.dependencies[unit]
            .iter()
            .map(|&dependency| depths[dependency] + 1)
            .max()
            .unwrap_or(0);
        layers.resize(layers.len().max(depths[unit] + 1), Vec::new());
        layers[depths[unit]].push(unit);
    }
    let (mut positions, mut y) = (vec![(0.0, 0.0); depths.len()], 0.0);
    for mut layer in layers {
        let barycenter = |&unit: &usize| {
            let dependencies = &graph.dependencies[unit];
            dependencies.iter().map(|&dependency| positions[dependency].0).sum::<f64>()
                / dependencies.len().max(1) as f64
        };
        layer.sort_by(|left, right| barycenter(left).total_cmp(&barycenter(right)));
        for row in layer.chunks(MAX_NODES_PER_ROW) {
            for (index, &unit) in row.iter().enumerate() {
                positions[unit] =
                    ((index as f64 - (row.len() - 1) as f64 / 2.0) * (NODE_WIDTH + NODE_GAP), y);
            }
            y += ROW_HEIGHT;
        }
    }
    positions
}

/// Returns an SVG path from `from` to `to` that crosses each intermediate row between its nodes.
fn build_edge_path(from: (f64, f64), to: (f64, f64), positions: &[(f64, f64)]) -> String {
    let curve = |(x0, y0): (f64, f64), (x1, y1): (f64, f64)| {
        let middle = (y0 + y1) / 2.0;
        format!("C{x0} {middle} {x1} {middle} {x1} {y1}")
    };
    let mut point = (from.0, from.1 + NODE_HEIGHT);
    let mut path = format!("M{} {}", point.0, point.1);
    for row in 1..((to.1 - from.1) / ROW_HEIGHT).round() as usize {
        let y = from.1 + row as f64 * ROW_HEIGHT;
        let obstacle = positions
            .iter()
            .find(|node| node.1 == y && (node.0 - point.0).abs() < NODE_WIDTH / 2.0);
        let x = obstacle
            .map_or(point.0, |node| node.0 + (NODE_WIDTH + NODE_GAP).copysign(to.0 - node.0) / 2.0);
        path += &format!("{}V{}", curve(point, (x, y)), y + NODE_HEIGHT);
        point = (x, y + NODE_HEIGHT);
    }
    path + &curve(point, to)
}
