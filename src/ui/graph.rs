//! Renders a plan's dependency graph as terminal text or as Mermaid.

use std::collections::HashSet;
use std::fmt::Write;

use console::{Alignment, Style, pad_str};

use super::status_category::StatusCategory;
use crate::ids::UnitId;
use crate::plan::{DependencyGraph, Plan, PlanUnit, PlanUnitStatus};
use crate::text::truncate_to_line;
use crate::unit::Unit;

pub(crate) struct PlanDiagram<'a> {
    plan: &'a Plan,
    /// The transitive reduction of the dependency graph.
    graph: DependencyGraph,
    states: Vec<(StatusCategory, String)>,
    /// The longest dependency chain among the units that have not landed.
    critical_path: Vec<usize>,
}

/// With more parallel lanes than this, the graph is drawn without connecting lines.
const MAX_LANES: usize = 20;
const MAX_TITLE_COLUMNS: usize = 48;
const MAX_LISTED_IDS: usize = 12;

impl<'a> PlanDiagram<'a> {
    /// `find_admitted_unit` returns the stored state of a unit that a run has started.
    pub(crate) fn new<'u>(
        plan: &'a Plan,
        find_admitted_unit: impl Fn(&UnitId) -> Option<&'u Unit>,
    ) -> Self {
        let state = |unit: &PlanUnit| match (find_admitted_unit(&unit.id), &unit.status) {
            (Some(record), _) => {
                let view = record.to_view();
                (StatusCategory::from_state(&view), view.name.unwrap_or_default())
            }
            (None, PlanUnitStatus::Open) => (StatusCategory::Pending, "pending".to_owned()),
            (None, PlanUnitStatus::Done) => (StatusCategory::Done, unit.status.to_string()),
            (None, other) => (StatusCategory::NotRun, other.to_string()),
        };
        let states: Vec<_> = plan.units.iter().map(state).collect();
        let graph = plan.build_graph().reduce_transitively();
        let critical_path = graph.find_critical_path(|unit| {
            !matches!(states[unit].0, StatusCategory::Done | StatusCategory::NotRun)
        });
        Self { plan, graph, states, critical_path }
    }

    /// Renders one row per unit in topological order, with a line from each of its dependencies.
    pub(crate) fn render_text(&self) -> String {
        let order = self.graph.sort_topologically();
        let critical_units: HashSet<_> = self.critical_path.iter().collect();
        let rows = self.assign_lanes(&order);
        let title = |unit: usize| truncate_to_line(&self.plan.units[unit].title, 200);
        let max_width = |width: &dyn Fn(usize) -> usize| {
            order.iter().map(|&unit| width(unit)).max().unwrap_or(0)
        };
        let id_width = max_width(&|unit| self.get_unit_id(unit).len());
        let title_width =
            max_width(&|unit| console::measure_text_width(&title(unit))).min(MAX_TITLE_COLUMNS);
        let state_width = max_width(&|unit| self.states[unit].1.len());
        let lane_width =
            rows.iter().flatten().map(|(row, _)| row.chars().count()).max().unwrap_or(1);

        let mut text = format!("{}\n\n", Style::new().bold().apply_to(&self.plan.title));
        for (position, &unit) in order.iter().enumerate() {
            let (category, state) = &self.states[unit];
            let (row, connectors) =
                rows.as_ref().map_or(("o", ""), |rows| (&rows[position].0, &rows[position].1));
            let row = format!("{row:lane_width$}")
                .replace('o', &category.to_style().apply_to(category.to_symbol()).to_string());
            let (critical_marker, name_style) = if critical_units.contains(&unit) {
                ('*', Style::new().bold())
            } else {
                (' ', Style::new())
            };
            let name = format!(
                "{:id_width$}  {}",
                self.get_unit_id(unit),
                pad_str(&title(unit), title_width, Alignment::Left, Some("…"))
            );
            let dependencies = match self.graph.dependencies[unit].as_slice() {
                [] => String::new(),
                dependencies => format!("after {}", self.join_unit_ids(dependencies, ", ")),
            };
            let state = category.to_style().apply_to(if dependencies.is_empty() {
                state.clone()
            } else {
                format!("{state:state_width$}  ")
            });
            writeln!(
                text,
                "{row} {critical_marker} {}  {state}{dependencies}",
                name_style.apply_to(name)
            )
            .ok();
            if rows.is_some() && position + 1 < order.len() {
                writeln!(text, "{connectors}").ok();
            }
        }
        match self.critical_path.len() {
            0 => text += "\nNothing is left to run.",
            length => {
                text += &format!(
                    "\n* Critical path, {length} long: {}",
                    self.join_unit_ids(&self.critical_path, " → ")
                )
            }
        }
        text
    }

    pub(crate) fn render_mermaid(&self) -> String {
        let mut text = "flowchart TD\n".to_owned();
        for (index, unit) in self.plan.units.iter().enumerate() {
            let (category, state) = &self.states[index];
            let [title, state] =
                [&truncate_to_line(&unit.title, 80), state].map(|text| escape_mermaid_label(text));
            writeln!(
                text,
                "  n{index}[\"{}: {title}<br>{state}\"]:::{}",
                unit.id,
                get_mermaid_class(*category).0
            )
            .ok();
        }
        let critical_edges: HashSet<_> =
            self.critical_path.windows(2).map(|pair| (pair[0], pair[1])).collect();
        for (unit, dependencies) in self.graph.dependencies.iter().enumerate() {
            for &dependency in dependencies {
                let arrow =
                    if critical_edges.contains(&(dependency, unit)) { "==>" } else { "-->" };
                writeln!(text, "  n{dependency} {arrow} n{unit}").ok();
            }
        }
        for category in StatusCategory::ALL.into_iter().filter(|category| {
            self.states.iter().any(|(unit_category, _)| unit_category == category)
        }) {
            let (class, fill) = get_mermaid_class(category);
            writeln!(text, "  classDef {class} fill:{fill},color:#1f2328").ok();
        }
        for unit in &self.critical_path {
            writeln!(text, "  style n{unit} stroke-width:3px").ok();
        }
        text.trim_end().to_owned()
    }

    /// Returns, for each unit in `order`, its row (with `o` marking the unit) and the connector row
    /// below it, or `None` if more than `MAX_LANES` lanes are needed. A lane belongs to one unit,
    /// from its row to that of its last dependent.
    fn assign_lanes(&self, order: &[usize]) -> Option<Vec<(String, String)>> {
        let mut remaining_dependents: Vec<_> = self.graph.dependents.iter().map(Vec::len).collect();
        let mut lanes: Vec<Option<usize>> = Vec::new();
        let mut rows = Vec::new();
        for &unit in order {
            let dependencies = &self.graph.dependencies[unit];
            dependencies.iter().for_each(|&dependency| remaining_dependents[dependency] -= 1);
            let joined_lanes: Vec<_> = (0..lanes.len())
                .filter(|&lane| lanes[lane].is_some_and(|owner| dependencies.contains(&owner)))
                .collect();
            lanes
                .iter_mut()
                .for_each(|lane| *lane = lane.filter(|&owner| remaining_dependents[owner] > 0));
            let own_lane = joined_lanes
                .iter()
                .copied()
                .chain(0..lanes.len())
                .find(|&lane| lanes[lane].is_none())
                .unwrap_or(lanes.len());
            lanes.resize(lanes.len().max(own_lane + 1), None);
            if lanes.len() > MAX_LANES {
                return None;
            }
            let (left, right) =
                joined_lanes.iter().fold((own_lane, own_lane), |(left, right), &lane| {
                    (left.min(lane), right.max(lane))
                });
            let mut row = String::new();
            for (lane, owner) in lanes.iter().enumerate() {
                let side = usize::from(lane > left) + usize::from(lane == right);
                row.push(match (joined_lanes.contains(&lane), owner.is_some()) {
                    _ if lane == own_lane => 'o',
                    (true, true) => ['├', '┼', '┤'][side],
                    (true, false) => ['╰', '┴', '╯'][side],
                    (false, true) => '│',
                    (false, false) if (left..right).contains(&lane) => '─',
                    (false, false) => ' ',
                });
                row.push(if (left..right).contains(&lane) { '─' } else { ' ' });
            }
            lanes[own_lane] = Some(unit).filter(|&unit| remaining_dependents[unit] > 0);
            let connectors: String =
                lanes.iter().map(|lane| if lane.is_some() { "│ " } else { "  " }).collect();
            rows.push((row.trim_end().to_owned(), connectors.trim_end().to_owned()));
        }
        Some(rows)
    }

    fn get_unit_id(&self, unit: usize) -> &str {
        self.plan.units[unit].id.as_str()
    }

    fn join_unit_ids(&self, units: &[usize], separator: &str) -> String {
        let mut ids: Vec<_> = units.iter().map(|&unit| self.get_unit_id(unit)).collect();
        if ids.len() > MAX_LISTED_IDS {
            ids.splice(MAX_LISTED_IDS / 2..ids.len() - MAX_LISTED_IDS / 2 + 1, ["…"]);
        }
        ids.join(separator)
    }
}

/// Returns the Mermaid class name and fill colour of `category`.
fn get_mermaid_class(category: StatusCategory) -> (&'static str, &'static str) {
    match category {
        StatusCategory::Pending => ("pending", "#ffffff"),
        StatusCategory::Active => ("working", "#ddf4ff"),
        StatusCategory::NeedsUser => ("waiting", "#fff8c5"),
        StatusCategory::Failed => ("failed", "#ffebe9"),
        StatusCategory::Done => ("landed", "#dafbe1"),
        StatusCategory::NotRun => ("unrun", "#eaeef2"),
    }
}

/// Escapes the characters that Mermaid interprets inside a quoted label.
fn escape_mermaid_label(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '#' | '&' | '<' | '>' | '`' | '%' | '$' | '\\' | '*' | '_' | ':' => {
            format!("#{};", u32::from(c))
        }
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}
