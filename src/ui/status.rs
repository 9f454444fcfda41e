//! The text output of `status`: a plan, or one unit in detail.

use console::Style;
use indexmap::IndexMap;

use super::event::{elide_middle_lines, format_finding};
use super::format;
use super::next_actions::NextAction;
use super::next_actions::{format_unit_argument, list_next_actions};
use super::status_category::StatusCategory;
use super::status_category::iter_categories;
use super::table::{TableRow, describe_progress, format_state, format_table, format_totals};
use super::text_layout::TextLayout;
use crate::ids::UnitId;
use crate::model::{GateResult, GateStatus, Usage};
use crate::runner::PlanOverview;
use crate::scheduler::{ORCHESTRATOR, UnitSummary};
use crate::text::truncate_to_line;
use crate::unit::{StateKind, Unit, UnitStatus};

/// At a terminal, a table with more rows than this omits the units that are done or not started.
const MAX_ROWS: usize = 30;
const MAX_FINDING_LINES: usize = 12;

pub(crate) fn format_plan_status(
    layout: TextLayout,
    overview: &PlanOverview,
    collapse: bool,
) -> String {
    let PlanOverview { run, plan_summary, is_live, .. } = overview;
    let runner = if *is_live { "a runner is live" } else { "no runner is live" };
    let subtitle =
        layout.format_dim(format!("{} → {} · {runner}", run.id, run.get_target_branch()));
    let title = truncate_to_line(&plan_summary.title, 200);
    let heading = format!("{}\n{subtitle}", layout.truncate_to_width(&layout.format_bold(title)));
    let parts =
        format_next_actions(layout, &list_next_actions(overview)).into_iter().chain([heading]);
    let orchestrator_hint = (overview.orchestrator.step_count > 0).then(|| {
        let name = format_unit_argument(overview, &UnitId::new(ORCHESTRATOR));
        layout.format_dim(format!(
            "`shipctl log {name}` shows the orchestrator's decisions and answers."
        ))
    });
    parts
        .chain([format_unit_table(layout, overview, collapse)])
        .chain(format_gate_warnings(layout, overview))
        .chain(orchestrator_hint)
        .collect::<Vec<_>>()
        .join("\n\n")
}

pub(crate) fn format_next_actions(layout: TextLayout, actions: &[NextAction]) -> Option<String> {
    let items = actions.iter().map(|action| action.render(layout)).collect::<Vec<_>>().join("\n\n");
    (!actions.is_empty()).then(|| {
        format!(
            "{}\n{items}",
            layout.apply_style(StatusCategory::NeedsUser.to_style(), "Needs you")
        )
    })
}

/// Lists the gates that are left out or that were flaky, which weaken what a pass proves.
pub(crate) fn format_gate_warnings(layout: TextLayout, overview: &PlanOverview) -> Option<String> {
    let lines = list_gate_warnings(overview);
    let quotes: Vec<_> = lines.iter().map(|line| layout.format_quote(2, line)).collect();
    (!quotes.is_empty()).then(|| format!("{}\n{}", layout.format_bold("Gates"), quotes.join("\n")))
}

pub(crate) fn list_gate_warnings(overview: &PlanOverview) -> Vec<String> {
    let baseline = overview.orchestrator.baseline.report.iter();
    let excluded = baseline.clone().flat_map(|report| report.iter_excluded()).map(|result| {
        format!("The detected gate `{}` failed in the baseline, and is left out while it fails on the base.", result.gate.name)
    });
    let mut flaky_locations = IndexMap::<&str, Vec<&str>>::new();
    for result in baseline.flat_map(|report| &report.results) {
        if result.status == GateStatus::Flaky {
            flaky_locations.entry(&result.gate.name).or_default().push("the base");
        }
    }
    for (id, unit) in &overview.units {
        for result in unit.get_flaky_gates() {
            flaky_locations.entry(&result.gate.name).or_default().push(id.as_str());
        }
    }
    let flaky = flaky_locations.into_iter().map(|(name, locations)| {
        format!("The gate `{name}` was flaky on {}.", format::format_list(locations))
    });
    excluded.chain(flaky).collect()
}

/// Formats the unit table and its totals.
pub(crate) fn format_unit_table(
    layout: TextLayout,
    overview: &PlanOverview,
    collapse: bool,
) -> String {
    let usage_parts = format::format_usage(overview.sum_seconds(), &overview.sum_usage());
    if overview.statuses.is_empty() {
        return format!("  {}", [vec!["No units".into()], usage_parts].concat().join(" · "));
    }
    let collapse = collapse && layout.width.is_some() && overview.statuses.len() > MAX_ROWS;
    let visible_units = overview.iter_units().filter(|(_, status)| {
        !collapse || StatusCategory::from_state(&status.state) < StatusCategory::Pending
    });
    let rows: Vec<_> = visible_units
        .map(|(summary, status)| TableRow::from_overview(overview, summary, status))
        .collect();
    let mut lines = Vec::from_iter((!rows.is_empty()).then(|| format_table(layout, &rows) + "\n"));
    lines.extend(format_totals(layout, iter_categories(&overview.statuses), &usage_parts));
    lines.extend(collapse.then(|| layout.format_dim("  `shipctl status --all` lists every unit.")));
    lines.join("\n")
}

pub(crate) fn format_unit_status(
    layout: TextLayout,
    overview: &PlanOverview,
    id: &UnitId,
) -> String {
    let Some((summary, status)) = overview.iter_units().find(|(summary, _)| summary.id == *id)
    else {
        return String::new();
    };
    let mut actions = list_next_actions(overview);
    actions.retain(|action| match &action.unit {
        Some(unit) => unit == id,
        None => StatusCategory::from_state(&status.state) != StatusCategory::Done,
    });
    let mut parts = Vec::from_iter(format_next_actions(layout, &actions));
    let title = format!("{id}. {}", truncate_to_line(&status.title, 200));
    let mut lines = vec![layout.format_hanging("", &Style::new().bold(), &title)];
    let fields = collect_fields(overview, summary, status).into_iter();
    lines.extend(fields.filter_map(|(name, value)| Some(layout.format_field(name, &value?))));
    parts.push(lines.join("\n"));
    for (heading, texts) in overview.units.get(id).map(collect_sections).into_iter().flatten() {
        let quotes: Vec<_> = texts.iter().map(|text| layout.format_quote(2, text)).collect();
        parts.extend(
            (!texts.is_empty())
                .then(|| format!("{}\n{}", layout.format_bold(heading), quotes.join("\n"))),
        );
    }
    parts.join("\n\n")
}

fn collect_fields(
    overview: &PlanOverview,
    summary: &UnitSummary,
    status: &UnitStatus,
) -> [(&'static str, Option<String>); 10] {
    let UnitStatus { state, usage, branch, head, depends_on, seconds, .. } = status;
    let Usage { input_tokens, cached_tokens, output_tokens, .. } = *usage;
    let [input, cached, output] =
        [input_tokens, cached_tokens, output_tokens].map(format::format_number);
    let note = Some(state.cause.clone().unwrap_or_else(|| describe_progress(overview, summary)));
    let note = note
        .filter(|note| !note.is_empty())
        .map(|note| format!(": {}", truncate_to_line(&note, 200)));
    let setup_time = overview.units.get(&status.id).map(|unit| unit.setup_time).unwrap_or_default();
    let host = status.host.clone().unwrap_or("this machine".into());
    [
        ("plan", Some(status.plan.to_string())),
        ("state", Some(format_state(status) + &note.unwrap_or_default())),
        ("until", state.deadline.map(|deadline| format::format_local_time(deadline, "%F %R"))),
        ("runs on", (state.kind == StateKind::Child).then_some(host)),
        ("needs", (!depends_on.is_empty()).then(|| format::format_list(depends_on))),
        ("branch", head.as_ref().map(|head| format!("{branch} at {}", head.as_short_str()))),
        ("pull", status.pull_request_url.clone()),
        ("time", (*seconds > 0.0).then(|| format::format_time_with_setup(*seconds, setup_time))),
        (
            "tokens",
            format::format_tokens(usage)
                .map(|_| format!("{input} in, {cached} cached, {output} out")),
        ),
        ("cost", format::format_billing(usage)),
    ]
}

/// Returns the unit's change description, findings, handoff and replies, each with its heading.
fn collect_sections(unit: &Unit) -> [(&'static str, Vec<String>); 8] {
    let format_short_finding =
        |finding| elide_middle_lines(&format_finding(finding), MAX_FINDING_LINES);
    let change = unit.change.title.iter().chain([&unit.change.description]);
    let resolved_findings = unit.get_resolved_findings().iter();
    let resolved_findings = resolved_findings.map(|resolved| {
        format!(
            "{}\n  {}: {}",
            format_short_finding(&resolved.finding),
            resolved.action.as_str(),
            resolved.reason
        )
    });
    let format_flaky_gate = |GateResult { gate, output, .. }: &GateResult| {
        let text = format!("{} failed, then passed on the same tree\n{output}", gate.name);
        elide_middle_lines(&text, MAX_FINDING_LINES)
    };
    let excluded_gates = unit.evidence.gates.iter().flat_map(|evidence| &evidence.excluded);
    let guard_findings = unit.evidence.guard.iter().flat_map(|evidence| &evidence.findings);
    [
        ("The change", change.filter(|text| !text.is_empty()).cloned().collect()),
        ("Open findings", unit.get_open_findings().iter().map(format_short_finding).collect()),
        ("Resolved findings", resolved_findings.collect()),
        ("Guard", guard_findings.map(ToString::to_string).collect()),
        ("Flaky gates", unit.get_flaky_gates().iter().map(format_flaky_gate).collect()),
        (
            "Gates left out",
            excluded_gates.map(|gate| format!("{} fails on the base", gate.name)).collect(),
        ),
        ("Handoff", unit.change.handoff.format_lines()),
        ("Replies", unit.get_replies().iter().map(|reply| reply.text.clone()).collect()),
    ]
}
