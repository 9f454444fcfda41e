//! Tests of plan parsing.

mod dependencies;
mod dialects;
mod generated;
mod order_section;
mod unit_status;

use std::path::Path;

use super::*;

fn parse_plan(text: &str) -> Plan {
    Plan::parse(Path::new("docs/work.md"), text)
}

/// Each unit as `id title`.
fn format_titles(plan: &Plan) -> Vec<String> {
    plan.units.iter().map(|unit| format!("{} {}", unit.id, unit.title)).collect()
}

/// A unit's dependencies, with `?` after a guess and `^` after one from document order.
fn format_dependencies(unit: &PlanUnit) -> String {
    let formatted = unit.depends_on.iter().map(|dependency| match dependency.origin {
        DependencyOrigin::Stated(_) | DependencyOrigin::Inherited(_) => dependency.unit.to_string(),
        DependencyOrigin::Guessed(_) => format!("{}?", dependency.unit),
        DependencyOrigin::DocumentOrder => format!("{}^", dependency.unit),
    });
    formatted.collect::<Vec<_>>().join(" ")
}

fn format_edges(plan: &Plan) -> Vec<String> {
    plan.units.iter().map(format_dependencies).collect()
}

/// Each diagnostic as `line: cause`, with `!` before a fatal one.
fn format_diagnostics(plan: &Plan) -> Vec<String> {
    let format_diagnostic = |diagnostic: &Diagnostic| {
        format!(
            "{}{}: {}",
            if diagnostic.is_fatal { "!" } else { "" },
            diagnostic.line,
            diagnostic.cause
        )
    };
    plan.diagnostics.iter().map(format_diagnostic).collect()
}
