//! The actions that a plan needs from the user, with the exact commands for each.

use console::Style;
use serde::Serialize;

use super::event::elide_middle_lines;
use super::format::{self, quote_shell_word};
use super::status_category::StatusCategory;
use super::text_layout::TextLayout;
use crate::config::MergeActor;
use crate::guard;
use crate::ids::UnitId;
use crate::ledger::{RunRecord, RunSource};
use crate::runner::PendingIntegration;
use crate::runner::PlanOverview;
use crate::scheduler::{BASELINE, Composer, ORCHESTRATOR};
use crate::text::pluralize;
use crate::text::truncate_to_line;
use crate::unit::{
    QuestionKind, TerminalState, Termination, Unit, UnitRequest, UnitState, WaitReason, WaitState,
};

const MAX_DETAIL_LINES: usize = 40;

#[derive(Serialize)]
pub(crate) struct NextAction {
    /// `None` for an action that concerns the whole run.
    pub unit: Option<UnitId>,
    #[serde(skip)]
    pub category: StatusCategory,
    #[serde(rename = "what")]
    pub headline: String,
    /// The question or cause. May contain untrusted agent output.
    pub detail: String,
    /// The last command makes progress. Earlier ones inspect the unit or are alternatives.
    pub commands: Vec<String>,
}

impl NextAction {
    pub(crate) fn render(&self, layout: TextLayout) -> String {
        let prefix = format!(
            "  {} ",
            layout.apply_style(self.category.to_style(), self.category.to_symbol())
        );
        let mut lines = vec![layout.format_hanging(&prefix, &Style::new(), &self.headline)];
        if !self.detail.is_empty() {
            lines.push(layout.format_quote(4, &elide_middle_lines(&self.detail, MAX_DETAIL_LINES)));
        }
        let format_command =
            |line| format!("    {}", layout.apply_style(Style::new().cyan().bold(), line));
        lines.extend(self.commands.iter().map(format_command));
        lines.join("\n")
    }
}

/// Lists questions and merges first, then failures, then actions for the whole run.
pub(crate) fn list_next_actions(overview: &PlanOverview) -> Vec<NextAction> {
    let units =
        overview.plan_summary.units.iter().filter_map(|summary| overview.units.get(&summary.id));
    let unit_actions = units.filter_map(|unit| find_unit_action(overview, unit));
    let mut actions: Vec<_> =
        find_orchestrator_action(overview).into_iter().chain(unit_actions).collect();
    actions.sort_by_key(|action| action.category);
    actions.extend(find_baseline_action(overview).or_else(|| find_run_action(overview)));
    actions.extend(
        overview
            .integration
            .as_ref()
            .map(|integration| build_integration_action(overview, integration)),
    );
    actions
}

fn find_unit_action(overview: &PlanOverview, unit: &Unit) -> Option<NextAction> {
    let (id, name) = (&unit.name.unit, format_unit_argument(overview, &unit.name.unit));
    let (log, resume) = (format!("shipctl log {name}"), format!("shipctl resume {name}"));
    let format_reply = |placeholder: &str| format!("shipctl reply {name} \"{placeholder}\"");
    let pull_request =
        unit.get_snapshot().and_then(|snapshot| snapshot.forge.pull_request.as_ref());
    let (headline, mut detail, commands) = match unit.get_state() {
        UnitState::Working(_) => return None,
        UnitState::Waiting(WaitState { reason, cause, .. }) => match reason {
            WaitReason::Checks | WaitReason::Queue | WaitReason::RateLimit => return None,
            WaitReason::Question
                if unit
                    .get_question()
                    .is_some_and(|question| question.kind == QuestionKind::Forge) =>
            {
                ("asks".into(), cause.clone(), vec![format_reply("what to change"), resume])
            }
            WaitReason::Question => {
                ("asks".into(), cause.clone(), vec![format_reply("your answer")])
            }
            // A reply or resume would cancel the pending stop or skip.
            WaitReason::Blocked if unit.is_cancelled() => {
                let subcommand =
                    if unit.build_retry_request() == UnitRequest::Skip { "skip" } else { "stop" };
                ("is blocked".into(), cause.clone(), vec![format!("shipctl {subcommand} {name}")])
            }
            WaitReason::Blocked => {
                ("is blocked".into(), cause.clone(), vec![format_reply("what to do"), resume])
            }
            WaitReason::UserMerge => {
                let range = quote_shell_word(&format!(
                    "{}...{}",
                    overview.run.get_target_branch(),
                    unit.branch
                ));
                let diff_command = pull_request.is_none().then(|| format!("git diff {range}"));
                let commands = diff_command.into_iter().chain([format!("shipctl merge {name}")]);
                let headline = format!("passed review and waits for your merge: {cause}");
                (headline, unit.get_commit_title().to_owned(), commands.collect())
            }
        },
        UnitState::Terminated(Termination { state: terminal_state, cause, .. }) => {
            let commands = match terminal_state {
                TerminalState::RoundCap => vec![log, format_reply("what to do")],
                TerminalState::Stopped => vec![resume],
                _ => vec![log, resume],
            };
            (describe_terminal_state(unit, *terminal_state)?, cause.clone(), commands)
        }
    };
    if let Some(pull_request) = pull_request {
        detail = format!("{detail}\n{}", pull_request.url);
    }
    let headline = format!("{id} ({}) {headline}", truncate_to_line(&unit.title, 60));
    Some(NextAction {
        unit: Some(id.clone()),
        category: StatusCategory::from_state(&unit.to_view()),
        headline,
        detail,
        commands,
    })
}

fn find_orchestrator_action(overview: &PlanOverview) -> Option<NextAction> {
    let Some(UnitState::Waiting(WaitState { reason, cause, .. })) = &overview.orchestrator.state
    else {
        return None;
    };
    let id = UnitId::new(ORCHESTRATOR);
    let (headline, placeholder) = match reason {
        _ if overview.run.options.composer != Composer::Orchestrator => return None,
        WaitReason::Question => ("The orchestrator asks", "your answer"),
        WaitReason::Blocked => ("The orchestrator is blocked", "try again"),
        _ => return None,
    };
    Some(NextAction {
        commands: vec![format!(
            "shipctl reply {} \"{placeholder}\"",
            format_unit_argument(overview, &id)
        )],
        unit: Some(id),
        category: StatusCategory::NeedsUser,
        headline: headline.into(),
        detail: cause.clone(),
    })
}

/// Returns the action that retries a failed baseline, if it keeps units from starting.
fn find_baseline_action(overview: &PlanOverview) -> Option<NextAction> {
    let report = overview.orchestrator.baseline.get_failure()?;
    let withheld = overview.plan_summary.units.iter().filter(|summary| {
        overview.is_unstarted(summary)
            && overview.is_in_run(summary)
            && overview.list_unmet_dependencies(summary).is_empty()
    });
    let ids: Vec<_> = withheld.map(|summary| &summary.id).collect();
    let first_id = format_unit_argument(overview, ids.first()?);
    let resume = if overview.is_latest {
        "shipctl resume".into()
    } else {
        format!("shipctl resume {first_id}")
    };
    let log = format!("shipctl log {}", format_unit_argument(overview, &UnitId::new(BASELINE)));
    Some(NextAction {
        unit: None,
        category: StatusCategory::NeedsUser,
        headline: format!(
            "The baseline fails on {}, so {} cannot start.",
            report.commit.as_short_str(),
            format::format_list(ids)
        ),
        detail: report.describe_failures().join("\n"),
        commands: [log].into_iter().chain((!overview.is_live).then_some(resume)).collect(),
    })
}

/// Returns the action that continues the run, if no runner is live and some unit could make
/// progress.
fn find_run_action(overview: &PlanOverview) -> Option<NextAction> {
    if overview.is_live {
        return None;
    }
    let summaries = || overview.plan_summary.units.iter();
    let is_unfinished = |unit: &&Unit| {
        unit.get_state().is_active()
            || unit.get_state().get_terminal_state() == Some(TerminalState::Interrupted)
    };
    let unfinished =
        summaries().filter_map(|summary| overview.units.get(&summary.id)).filter(is_unfinished);
    let unfinished: Vec<_> = unfinished.map(|unit| &unit.name.unit).collect();
    let ready = summaries().filter(|summary| {
        overview.is_unstarted(summary) && overview.list_unmet_dependencies(summary).is_empty()
    });
    let (in_scope, out_of_scope): (Vec<_>, Vec<_>) =
        ready.partition(|summary| overview.is_in_run(summary));
    let format_resume = |id| {
        if overview.is_latest {
            "shipctl resume".into()
        } else {
            format!("shipctl resume {}", format_unit_argument(overview, id))
        }
    };
    let (headline, command) = if let Some(first) = unfinished.first() {
        let names = format::format_list(&unfinished);
        (
            format!("No runner is live, and {names} did not finish. No work is lost."),
            format_resume(first),
        )
    } else if let Some(first) = in_scope.first() {
        let names = format::format_list(in_scope.iter().map(|summary| &summary.id));
        (format!("No runner is live, and {names} could start."), format_resume(&first.id))
    } else if !out_of_scope.is_empty() {
        let names = format::format_list(out_of_scope.iter().map(|summary| &summary.id));
        (
            format!("{names} could start, but the last run was limited by --unit."),
            format_rerun_command(overview)?,
        )
    } else if overview.orchestrator.state.as_ref().is_some_and(UnitState::is_active) {
        let headline = "No runner is live, and the orchestrator did not finish.";
        (headline.into(), format_resume(&UnitId::new(ORCHESTRATOR)))
    } else {
        return None;
    };
    let commands = vec![command];
    Some(NextAction {
        unit: None,
        category: StatusCategory::Pending,
        headline,
        detail: String::new(),
        commands,
    })
}

/// Returns the command that runs the whole plan with this run's `--id`, `--agent` and `--merge`
/// options.
fn format_rerun_command(overview: &PlanOverview) -> Option<String> {
    let RunRecord { id, source: RunSource::File(file), options, .. } = &overview.run else {
        return None;
    };
    let mut command_line =
        format!("shipctl run {}", format::format_shell_path(&overview.repository_root.join(file)));
    if slug::slugify(file.file_stem()?.to_string_lossy()) != id.as_str() {
        command_line += &format!(" --id {id}");
    }
    if let Some(agent) = &options.agent {
        command_line += &format!(" --agent {}", quote_shell_word(agent));
    }
    Some(match options.merge_actor {
        Some(MergeActor::Runner) => command_line + " --merge runner",
        Some(MergeActor::User) => command_line + " --merge person",
        None => command_line,
    })
}

fn build_integration_action(
    overview: &PlanOverview,
    integration: &PendingIntegration,
) -> NextAction {
    let PendingIntegration { branch, base, pull_request, summary_path } = integration;
    let mut commands = vec![format!("cat {}", format::format_shell_path(summary_path))];
    if pull_request.is_none() {
        let (branch, mut merge) = (quote_shell_word(branch.as_str()), String::new());
        if overview.current_branch.as_ref() != Some(base) {
            merge += &format!("git switch {} && ", quote_shell_word(base.as_str()));
        }
        let title = quote_shell_word(&truncate_to_line(&overview.plan_summary.title, 200));
        merge += &format!("git merge --squash {branch} && git commit -m {title}");
        // Without the waiver trailers, the squashed commit would fail the guard when it is
        // pushed.
        let units = overview
            .plan_summary
            .units
            .iter()
            .filter_map(|summary| overview.units.get(&summary.id));
        for waiver in units.flat_map(Unit::get_waivers) {
            merge +=
                &format!(" --trailer {}", quote_shell_word(&guard::format_waiver_trailer(waiver)));
        }
        commands.push(merge);
    }
    NextAction {
        unit: None,
        category: StatusCategory::NeedsUser,
        headline: format!("The work is on {branch}, and waits for your merge into {base}."),
        detail: pull_request
            .as_ref()
            .map(|pull_request| pull_request.url.clone())
            .unwrap_or_default(),
        commands,
    }
}

/// Returns `id` as a shell argument, qualified with the plan id if it would be ambiguous.
pub(crate) fn format_unit_argument(overview: &PlanOverview, id: &UnitId) -> String {
    if overview.needs_plan_prefix(id) {
        quote_shell_word(&format!("{}/{id}", overview.run.id))
    } else {
        quote_shell_word(id.as_str())
    }
}

/// Returns `None` for a terminal state that needs no user action for this unit.
fn describe_terminal_state(unit: &Unit, terminal_state: TerminalState) -> Option<String> {
    use TerminalState::*;
    Some(match terminal_state {
        Merged | AlreadyLanded | NoChange | Skipped | Interrupted => return None,
        Stopped => "was stopped".into(),
        BudgetExceeded => "exceeded its budget".into(),
        RoundCap => {
            format!("reached the fix round limit after {}", pluralize(unit.round as usize, "round"))
        }
        NoVerdict => "ended because its agent returned no valid result".into(),
        Crashed => "ended because its child process crashed repeatedly".into(),
        Closed => "ended because its pull request was closed".into(),
        Refused => "was refused".into(),
    })
}
