//! Builds the input and the prompt of the orchestrator and its explorers.

use anyhow::Result;
use serde::Serialize;

use super::{RunContext, child};
use crate::agent::AgentJob;
use crate::contract::prompt::{self, append_section, format_blockquote};
use crate::ids::Role;
use crate::model::CheckStatus;
use crate::plan::Plan;
use crate::scheduler::{AllowedAction, HistoryEntry, Scheduler};
use crate::text;
use crate::unit::UnitStatus;

/// The maximum sizes of the plan and the history in a prompt. The input file has the complete
/// history.
const MAX_PLAN_BYTES: usize = 60_000;
const MAX_HISTORY_BYTES: usize = 60_000;

/// Has the same required keys as a unit's `AgentInput`, plus the state of the run.
#[derive(Serialize)]
struct OrchestratorInput<'a> {
    role: Role,
    contract: (),
    findings: [(); 0],
    guard: [(); 0],
    conflicts: [(); 0],
    /// All messages from the user, oldest first.
    replies: Vec<&'a str>,
    /// The plan's path in the workspace.
    plan: Option<&'a str>,
    #[serde(rename = "thread")]
    history: &'a [HistoryEntry],
    #[serde(rename = "woken_by")]
    wake_reasons: &'a [String],
    units: &'a [UnitStatus],
    #[serde(rename = "acts")]
    allowed_actions: Vec<AllowedAction>,
    /// The question that an explorer must answer.
    question: Option<&'a str>,
    #[serde(rename = "complaint")]
    validation_error: Option<&'a str>,
}

pub(crate) fn build_agent_job(
    context: &RunContext,
    scheduler: &Scheduler,
    role: Role,
) -> Result<AgentJob> {
    let orchestrator = scheduler.orchestrator();
    let turn = orchestrator.turn.clone().unwrap_or_default();
    let is_decision = role == Role::Orchestrate;
    let input = OrchestratorInput {
        role,
        contract: (),
        findings: [],
        guard: [],
        conflicts: [],
        replies: orchestrator.history.iter().filter_map(HistoryEntry::as_user_message).collect(),
        plan: context.get_plan_file(),
        history: &orchestrator.history,
        wake_reasons: &turn.wake_reasons,
        units: &turn.observed_units,
        allowed_actions: if is_decision { scheduler.list_allowed_actions() } else { Vec::new() },
        question: turn.explore_question.as_deref(),
        validation_error: orchestrator.validation_error.as_deref().filter(|_| is_decision),
    };
    let prompt_text = input.render_prompt(&context.plan.get_current());
    Ok(AgentJob {
        conversation: orchestrator.conversation_id.clone().filter(|_| is_decision),
        remaining_usd: context.config.orchestrator.max_usd - orchestrator.billed_usd,
        ..child::build_agent_job(context, role, prompt_text, serde_json::to_string(&input)?)
    })
}

impl OrchestratorInput<'_> {
    fn render_prompt(&self, plan: &Plan) -> String {
        let mut prompt = prompt::get_role_instructions(self.role);
        let output = &mut prompt;
        if let Some(question) = self.question {
            append_section(output, "The question", "", [format_blockquote(question)]);
            return prompt;
        }
        append_section(
            output,
            "The plan",
            "",
            (!plan.units.is_empty()).then(|| self.render_plan(plan)),
        );
        let mut remaining_bytes = MAX_HISTORY_BYTES;
        let recent_entries =
            self.history.iter().rev().map(format_history_entry).take_while(|entry| {
                let is_within_limit = remaining_bytes > 0;
                remaining_bytes = remaining_bytes.saturating_sub(entry.len());
                is_within_limit
            });
        let mut recent_entries: Vec<_> = recent_entries.collect();
        recent_entries.reverse();
        append_section(output, "Your history", "Oldest first.", recent_entries);
        append_section(output, "Units", "", self.units.iter().map(format_unit_status));
        append_section(
            output,
            "Why you were called",
            "",
            self.wake_reasons.iter().map(|reason| format!("- {reason}")),
        );
        let format_action = |AllowedAction { action, unit }: &AllowedAction| match unit {
            Some(unit) => format!("`{} {unit}`", action.as_str()),
            None => format!("`{}`", action.as_str()),
        };
        append_section(
            output,
            "Allowed actions",
            "",
            [self.allowed_actions.iter().map(format_action).collect::<Vec<_>>().join(", ")],
        );
        prompt::append_validation_error(output, self.validation_error);
        prompt
    }

    fn render_plan(&self, plan: &Plan) -> String {
        let markdown = plan.to_markdown();
        let quoted_plan =
            format_blockquote(&markdown[..markdown.floor_char_boundary(MAX_PLAN_BYTES)]);
        match self.plan {
            _ if markdown.len() <= MAX_PLAN_BYTES => quoted_plan,
            Some(path) => format!("{quoted_plan}\n\nThe rest is truncated. Read it in `{path}`."),
            None => format!("{quoted_plan}\n\nThe rest is truncated."),
        }
    }
}

fn format_history_entry(entry: &HistoryEntry) -> String {
    match entry {
        HistoryEntry::UserMessage(text) => {
            format!("The engineer said:\n\n{}", format_blockquote(text))
        }
        HistoryEntry::Report(report) => {
            format!("An explorer reported:\n\n{}", format_blockquote(report))
        }
        HistoryEntry::Action { result, rejection_reason } => {
            let text =
                format!("{}\n\n{}", result.reason, result.text.as_deref().unwrap_or_default());
            let rejection =
                rejection_reason.as_ref().map(|reason| format!(", which was rejected ({reason})"));
            let (headline, rejection) = (result.format_headline(), rejection.unwrap_or_default());
            format!("You chose `{headline}`{rejection}:\n\n{}", format_blockquote(&text))
        }
    }
}

fn format_unit_status(unit: &UnitStatus) -> String {
    let state = unit.state.name.as_deref().unwrap_or("pending");
    let mut fields =
        vec![format!("{} ({}): {state}", unit.id, text::truncate_to_line(&unit.title, 120))];
    if !unit.depends_on.is_empty() {
        let dependencies: Vec<_> = unit.depends_on.iter().map(|id| id.as_str()).collect();
        fields.push(format!("needs {}", dependencies.join(", ")));
    }
    if let Some(head) = &unit.head {
        fields.push(format!("head {}, round {}", head.as_short_str(), unit.round));
        fields.push(format!("{:.0} s and ${:.2} spent", unit.seconds, unit.usage.usd));
    }
    fields.extend(unit.checks.as_ref().map(|checks| match checks {
        CheckStatus::Passed => "checks passed".to_owned(),
        CheckStatus::Pending(_) => "checks are pending".to_owned(),
        CheckStatus::Failed(_) => "checks failed".to_owned(),
    }));
    let notes: Vec<_> =
        unit.state.cause.iter().cloned().chain(unit.handoff.format_lines()).collect();
    format!("{}\n{}", fields.join("; "), format_blockquote(&notes.join("\n"))).trim_end().to_owned()
}
