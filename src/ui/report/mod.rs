//! A self-contained HTML report of a plan's run. It loads no resources and runs no scripts.

mod card;
mod dependency_graph;
mod markup;
mod timeline;

use std::collections::BTreeMap;

use jiff::Timestamp;
use maud::{DOCTYPE, Html, html};

use self::markup::{get_css_class, render_unit_link};
use super::format;
use super::next_actions::NextAction;
use super::next_actions::list_next_actions;
use super::status::list_gate_warnings;
use super::status_category::StatusCategory;
use super::summary::collect_orchestrator_sections;
use crate::app::history::PlanHistory;
use crate::runner::PlanOverview;
use crate::text::is_printable;
use crate::ui::status_category::iter_categories;
use crate::unit::Unit;

/// Prevents script execution and network requests even if escaping has a bug.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub(crate) fn render_report(
    overview: &PlanOverview,
    history: &PlanHistory,
    now: Timestamp,
) -> String {
    let (title, actions) = (&overview.plan_summary.title, list_next_actions(overview));
    let gate_warnings = list_gate_warnings(overview);
    let html = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · shipctl" }
                style { (Html::from_already_escaped_const(include_str!("style.css"))) }
            }
            body {
                (render_header(overview, now))
                @if !actions.is_empty() {
                    section { h2 { "Needs you" } @for action in &actions { (render_next_action(action)) } }
                }
                @if !overview.statuses.is_empty() {
                    section { h2 { "Plan" } (dependency_graph::render_dependency_graph(overview)) }
                }
                @if let Some(timeline) = timeline::render_timeline(overview, history, now) {
                    section { h2 { "Timeline" } (timeline) }
                }
                @if !gate_warnings.is_empty() {
                    section { h2 { "Gates" } @for text in &gate_warnings { p.quote { (text) } } }
                }
                @for (heading, texts) in collect_orchestrator_sections(&history.orchestrator_events) {
                    section { h2 { (heading) } @for text in texts { p.quote { (text) } } }
                }
                @if !overview.statuses.is_empty() {
                    section {
                        h2 { "Units" }
                        @for (summary, status) in overview.iter_units() {
                            (card::render_unit_card(overview, summary, status, history.units.get(&summary.id)))
                        }
                    }
                    section { h2 { "What changed, against which specs" } (render_spec_table(overview)) }
                }
            }
        }
    };
    // Only individual control characters are removed. An escape sequence could start in one text
    // node and end in another, and removing it whole would delete the markup between them.
    let mut html = html.into_string();
    html.retain(is_printable);
    html
}

fn render_header(overview: &PlanOverview, now: Timestamp) -> Html {
    let PlanOverview { run, plan_summary, is_live, .. } = overview;
    html! {
        header {
            h1 { (plan_summary.title) }
            p.muted {
                code { (run.id) } " → " code { (run.get_target_branch()) }
                " · as of " (format::format_local_time(now, "%F %R %Z"))
                @if *is_live { " · still running" }
            }
            p.chips {
                @for (category, label) in StatusCategory::format_counts(iter_categories(&overview.statuses)) {
                    span.chip.(get_css_class(category)) { (category.to_symbol()) " " (label) }
                }
                @for usage_part in format::format_usage(overview.sum_seconds(), &overview.sum_usage()) {
                    span.chip { (usage_part) }
                }
            }
        }
    }
}

fn render_next_action(action: &NextAction) -> Html {
    html! {
        div.action.(get_css_class(action.category)) {
            p { (action.headline) }
            @if !action.detail.is_empty() { p.quote { (action.detail) } }
            @for command in &action.commands { code.command { (command) } }
        }
    }
}

/// Renders each spec with the landed units that changed it or the code that it covers.
fn render_spec_table(overview: &PlanOverview) -> Html {
    let units =
        overview.plan_summary.units.iter().filter_map(|summary| overview.units.get(&summary.id));
    let (mut by_spec, mut uncovered_units) = (BTreeMap::<&str, Vec<&Unit>>::new(), Vec::new());
    for unit in units.filter(|unit| {
        unit.get_state()
            .get_terminal_state()
            .is_some_and(|terminal_state| terminal_state.has_landed())
    }) {
        let specs = unit.evidence.guard.as_ref().map_or(&[][..], |evidence| &evidence.specs);
        specs.iter().for_each(|spec| by_spec.entry(spec).or_default().push(unit));
        uncovered_units.extend(specs.is_empty().then_some(unit));
    }
    let render_changes = |units: &[&Unit]| {
        html! { td { @for unit in units { div { (render_unit_link(&unit.name.unit)) " " (unit.get_commit_title()) } } } }
    };
    html! {
        @if by_spec.is_empty() && uncovered_units.is_empty() {
            p.muted { "Nothing has landed yet." }
        } @else {
            table {
                @for (spec, units) in &by_spec { tr { th { code { (spec) } } (render_changes(units)) } }
                @if !uncovered_units.is_empty() { tr { th.muted { "Covered by no spec" } (render_changes(&uncovered_units)) } }
            }
        }
    }
}
