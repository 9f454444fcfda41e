//! The output shared by the commands that can start a runner.

use anyhow::Result;

use super::exit_code::Exit;
use super::flags::ReportingFlags;
use super::output::{print_stderr, print_stdout};
use crate::app::input_request::AnswerClient;
use crate::app::run_index::RunIndex;
use crate::app::run_request::{preview_run, should_offer_integration};
use crate::git::Git;
use crate::ids::UnitId;
use crate::ledger::RunRecord;
use crate::runner::{
    self, CommandHandler, Reporter, RunContext, RunFrontend, RunPreflight, RunSummary,
};
use crate::scheduler::RunCommand;
use crate::ui::prompt::{self, PromptError};
use crate::ui::{LiveReporter, PlainReporter, TextLayout, summary};
use crate::unit::RequestError;

impl RunFrontend for ReportingFlags {
    fn create_reporter(&self, git: &Git, run: &RunRecord) -> Box<dyn Reporter> {
        if prompt::is_terminal() && !self.json {
            Box::new(LiveReporter::new(AnswerClient::new(git, run), self.wait))
        } else {
            Box::new(PlainReporter { json: self.json, waits_for_user: self.wait })
        }
    }

    fn report_start(&self, run: &RunRecord, preflight: &RunPreflight) {
        print_stderr(summary::format_run_header(TextLayout::for_stderr(), run, preflight));
    }

    fn report_redundant_command(&self, unit: &UnitId, reason: &RequestError) {
        print_stderr(format_args!("{unit} {reason}"));
    }
}

/// Offers `--integrate` where it applies, then runs the plan and prints its summary.
pub(crate) fn run_plan(
    mut context: RunContext,
    commands: &[RunCommand],
    reporting: ReportingFlags,
) -> Result<Exit> {
    let mut preflight = context.run_preflight()?;
    if !reporting.json && prompt::can_prompt() && should_offer_integration(&context, &preflight)? {
        print_stderr(summary::format_integration_offer(TextLayout::for_stderr(), &context.run));
        match prompt::prompt_confirmation("Run with --integrate?".into(), true) {
            Ok(true) => {
                context.run.options.integrate = true;
                preflight = context.run_preflight()?;
            }
            Ok(false) | Err(PromptError::Unreadable) => {}
            Err(PromptError::Interrupted) => return Ok(Exit::Interrupted),
        }
    }
    let (git, run) = (context.git.clone(), context.run.clone());
    let run_summary = runner::start_run(context, &preflight, commands, &reporting)?;
    print_run_summary(&git, &run, &run_summary, reporting)
}

pub(crate) fn print_dry_run(context: &RunContext, reporting: ReportingFlags) -> Result<Exit> {
    let (preflight, statuses) = (context.run_preflight()?, preview_run(context)?);
    if reporting.json {
        reporting.report_start(&context.run, &preflight);
        print_stdout(serde_json::json!({ "units": statuses }));
    } else {
        let layout = TextLayout::for_stdout();
        print_stdout(summary::format_run_header(layout, &context.run, &preflight));
        print_stdout(summary::format_dry_run_table(layout, &statuses));
        print_stdout("\nThis was a dry run: nothing has changed.");
    }
    Ok(Exit::Success)
}

/// Prints the result of a command that continues `run` if no runner is live.
pub(crate) fn print_command_result(
    git: &Git,
    run: &RunRecord,
    handler: &CommandHandler,
    reporting: ReportingFlags,
) -> Result<Exit> {
    if let CommandHandler::ThisProcess(run_summary) = handler {
        return print_run_summary(git, run, run_summary, reporting);
    }
    let text = format!("The live runner of plan {} received the command.", run.id);
    // With `--json`, stdout holds only events.
    if reporting.json {
        print_stderr(text)
    } else {
        print_stdout(text)
    }
    Ok(Exit::Success)
}

fn print_run_summary(
    git: &Git,
    run: &RunRecord,
    run_summary: &RunSummary,
    reporting: ReportingFlags,
) -> Result<Exit> {
    let overview = RunIndex::open(git.clone())?.load_overview(run)?;
    let format_summary =
        |layout| summary::format_run_summary(layout, &overview, &run_summary.decisions);
    print_stderr("");
    if reporting.json {
        print_stderr(format_summary(TextLayout::for_stderr()));
    } else {
        print_stdout(format_summary(TextLayout::for_stdout()));
    }
    Ok(run_summary.result.into())
}
