//! `shipctl run`

use std::path::PathBuf;

use anyhow::Result;

use super::exit_code::Exit;
use super::flags::{ReportingFlags, RunFlags};
use super::output::print_warning;
use super::run_session::{print_dry_run, run_plan};
use crate::app::repository::discover_repository;
use crate::app::run_request::{RunInput, list_reopen_commands};

/// Run a plan, or continue it
///
/// Each unit goes to a coding agent, then through gates, the test guard, review and merge. No work is lost
/// if this command is killed: run it again to continue.
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("work").required(true).args(["plan", "task", "pr"]),
    after_help = "Examples:\n  shipctl run plan.md --merge runner\n  shipctl run plan.md --integrate\n  \
                  shipctl run --task \"Add a --quiet flag\""
)]
pub(crate) struct RunArgs {
    /// The plan, a markdown file
    #[arg(value_hint = clap::ValueHint::FilePath)]
    plan: Option<PathBuf>,
    /// Run a single unit that this text describes
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    task: Option<String>,
    /// Run a single unit that adopts this pull request
    #[arg(long, value_name = "N", conflicts_with = "integrate")]
    pr: Option<u64>,
    /// Run only this unit, and reopen it if it has ended; may be repeated
    #[arg(long = "unit", value_name = "ID", value_delimiter = ',', requires = "plan")]
    units: Vec<String>,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    pub(super) reporting: ReportingFlags,
}

pub(crate) fn run_run_command(args: &RunArgs) -> Result<Exit> {
    let input = match (&args.plan, args.pr) {
        (Some(path), _) => RunInput::File { path, unit_names: &args.units },
        (None, Some(number)) => RunInput::PullRequest(number),
        (None, None) => RunInput::Task(args.task.as_deref().unwrap_or_default()),
    };
    let context = args.flags.to_request()?.create_context(discover_repository()?, input)?;
    if args.plan.is_some() {
        for warning in context.plan.get_current().collect_warnings() {
            print_warning(&warning.to_string());
        }
    }
    if args.flags.dry_run {
        return print_dry_run(&context, args.reporting);
    }
    let commands = list_reopen_commands(&context.run);
    run_plan(context, &commands, args.reporting)
}
