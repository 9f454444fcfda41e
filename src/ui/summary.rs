//! The header and the final summary of a run.

use console::Style;

use super::format;
use super::next_actions::list_next_actions;
use super::status::{format_gate_warnings, format_next_actions, format_unit_table};
use super::table::{TableRow, format_table};
use super::text_layout::TextLayout;
use crate::app::stop::StoppedRun;
use crate::contract::OrchestratorAction;
use crate::ids::UnitId;
use crate::ledger::{RunRecord, RunSource, StoredEvent};
use crate::runner::PlanOverview;
use crate::runner::RunPreflight;
use crate::text::truncate_to_line;
use crate::unit::{MergePermission, OrchestratorDecision, TerminalState, UnitEvent, UnitStatus};

pub(crate) fn format_run_header(
    layout: TextLayout,
    run: &RunRecord,
    preflight: &RunPreflight,
) -> String {
    let gates: Vec<_> = preflight.gates.iter().map(|gate| gate.command.as_str()).collect();
    let gates = match (&gates[..], preflight.gates_detected) {
        ([], _) => "none, so only review verifies each unit".into(),
        (gates, true) => format!("{} (detected)", gates.join("; ")),
        (gates, false) => gates.join("; "),
    };
    let merges = match (&preflight.integration, &preflight.merge_permission) {
        (Some(branch), _) => format!("units land on {branch}, which you merge at the end"),
        (None, MergePermission::Runner) => "the runner merges".into(),
        (None, MergePermission::User(reason)) if matches!(run.source, RunSource::File(_)) => {
            format!("you merge each unit: {reason}\nwith --integrate, you merge once at the end")
        }
        (None, MergePermission::User(reason)) => format!("you merge each unit: {reason}"),
    };
    let RunPreflight { base, forge, agents, executor, job_limit, .. } = preflight;
    let fields = [
        ("plan", run.id.to_string()),
        ("base", format!("{base} ({forge})")),
        ("agent", agents.clone()),
        ("children", format!("{job_limit} at once, {executor}")),
        ("gates", gates),
        ("merge", merges),
    ];
    fields.map(|(name, value)| layout.format_field(name, &value)).join("\n") + "\n"
}

/// Formats the units that a run would start.
pub(crate) fn format_dry_run_table(layout: TextLayout, statuses: &[UnitStatus]) -> String {
    let build_row = |status: &UnitStatus| match &status.depends_on[..] {
        dependencies if dependencies.is_empty() || status.state.name.is_some() => {
            TableRow::from_status(status, "")
        }
        dependencies => {
            TableRow::from_status(status, &format!("needs {}", format::format_list(dependencies)))
        }
    };
    format_table(layout, &statuses.iter().map(build_row).collect::<Vec<_>>())
}

/// Formats the final summary. Actions for the user come last, where they stay visible.
pub(crate) fn format_run_summary(
    layout: TextLayout,
    overview: &PlanOverview,
    decisions: &[StoredEvent],
) -> String {
    // If the orchestrator only answered a question, the units of earlier requests are omitted.
    let is_unit_event =
        |stored_event: &StoredEvent| overview.units.contains_key(&stored_event.unit);
    let is_answer_only = overview.run.source == RunSource::Ask
        && !decisions.iter().any(is_unit_event)
        && decisions
            .iter()
            .any(|stored_event| matches!(stored_event.event, UnitEvent::Report { .. }));
    let mut parts =
        Vec::from_iter((!is_answer_only).then(|| format_unit_table(layout, overview, true)));
    parts.extend(collect_orchestrator_sections(decisions).into_iter().map(|(heading, texts)| {
        let texts = texts.iter().map(|text| layout.format_quote(2, text)).collect::<Vec<_>>();
        format!(
            "{}\n{}",
            layout.format_hanging("", &Style::new().bold(), &heading),
            texts.join("\n")
        )
    }));
    parts.extend(format_gate_warnings(layout, overview));
    parts.extend(format_next_actions(layout, &list_next_actions(overview)));
    parts.join("\n\n")
}

/// Formats the state of unit `id` after a merge, skip or stop request.
pub(crate) fn format_request_result(
    layout: TextLayout,
    overview: &PlanOverview,
    id: &UnitId,
) -> String {
    let matching_units = overview.iter_units().filter(|(summary, _)| summary.id == *id);
    let rows: Vec<_> = matching_units
        .map(|(summary, status)| TableRow::from_overview(overview, summary, status))
        .collect();
    let mut actions = list_next_actions(overview);
    actions.retain(|action| action.unit.as_ref().is_none_or(|unit| unit == id));
    let parts =
        std::iter::once(format_table(layout, &rows)).chain(format_next_actions(layout, &actions));
    parts.collect::<Vec<_>>().join("\n\n")
}

/// Formats the result of `shipctl stop` without a unit.
pub(crate) fn format_stopped_runs(stopped_runs: &[StoppedRun]) -> String {
    let mut lines = Vec::new();
    for StoppedRun { plan, units } in stopped_runs {
        lines.push(format!("Stopped the run of {plan}."));
        for unit in units {
            let (name, cause) =
                (&unit.name, truncate_to_line(&unit.to_view().cause.unwrap_or_default(), 400));
            match unit.get_state().get_terminal_state() {
                Some(TerminalState::Stopped) => lines.push(format!("  shipctl resume {name}")),
                Some(TerminalState::Merged) => lines.push(format!("  {name} merged {cause}")),
                None if unit.is_cancelled() => {
                    lines.push(format!("  {name} has not ended: {cause}\n  shipctl status {name}"));
                }
                _ => {}
            }
        }
    }
    if lines.is_empty() { "Nothing is running.".into() } else { lines.join("\n") }
}

/// Explains `--integrate` before the user is asked whether to use it for `run`.
pub(crate) fn format_integration_offer(layout: TextLayout, run: &RunRecord) -> String {
    let mut integrated_run = run.clone();
    integrated_run.options.integrate = true;
    let text = format!(
        "Each unit will wait for you to merge it into {}, and so will the units that depend on it. \
         With --integrate they land on {} instead, and you merge once at the end.",
        run.base,
        integrated_run.get_target_branch()
    );
    layout.format_hanging("", &Style::new(), &text)
}

/// Returns the explorer reports, reorderings, shadow differences and final message in `events`,
/// each with its heading.
pub(crate) fn collect_orchestrator_sections(events: &[StoredEvent]) -> Vec<(String, Vec<String>)> {
    let (mut sections, mut reorderings, mut differences) = (Vec::new(), Vec::new(), Vec::new());
    let (mut final_message, mut shadow_count) = (None, 0);
    for stored_event in events {
        match &stored_event.event {
            UnitEvent::Report { question, report } => {
                let question = truncate_to_line(question, 200);
                sections.push((format!("Explored: {question}"), vec![report.clone()]));
            }
            UnitEvent::Decision(decision) if decision.is_shadow => {
                shadow_count += 1;
                let (action, reason) = (decision.result.format_headline(), &decision.result.reason);
                let format_difference = |graph_action| {
                    format!("The graph {graph_action}. The shadow chose `{action}`: {reason}")
                };
                differences.extend(decision.graph_action.as_ref().map(format_difference));
            }
            UnitEvent::Decision(decision) if decision.rejection_reason.is_none() => {
                let OrchestratorDecision { result, unmet_dependencies, .. } = &**decision;
                if !unmet_dependencies.is_empty() {
                    let others = format::format_list(unmet_dependencies);
                    reorderings.push(format!(
                        "{} started before {others}: {}",
                        stored_event.unit, result.reason
                    ));
                }
                let texts =
                    [result.text.clone(), Some(result.reason.clone())].into_iter().flatten();
                final_message =
                    (result.action == OrchestratorAction::Done).then(|| texts.collect());
            }
            _ => {}
        }
    }
    if shadow_count > 0 && differences.is_empty() {
        differences.push(format!("None in {}.", format::pluralize(shadow_count, "decision")));
    }
    sections.extend([
        ("Units that the orchestrator started out of order".into(), reorderings),
        ("Differences between the shadow and the graph".into(), differences),
        ("The orchestrator says".into(), final_message.unwrap_or_default()),
    ]);
    sections.retain(|(_, texts)| !texts.is_empty());
    sections
}
