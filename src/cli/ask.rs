//! `shipctl ask`

use std::path::PathBuf;

use anyhow::Result;

use super::exit_code::Exit;
use super::flags::{ReportingFlags, RunFlags};
use super::output::print_stderr;
use super::run_session::{print_command_result, print_dry_run};
use crate::app::ask::{save_created_units, select_orchestrator_run, send_request};
use crate::app::repository::discover_repository;
use crate::error::error_with_hint;
use crate::runner::{get_run_scope, load_run_context};
use crate::text::pluralize;

/// Send a request in natural language to the orchestrator
///
/// The orchestrator answers from the repository, creates units for the request, or asks you a question.
/// A later request continues the same conversation. The units wait for your merge, unless you pass
/// `--merge runner`.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  shipctl ask \"Where are requests retried?\"\n  \
                        shipctl ask \"Add a --quiet flag\" --merge runner\n  shipctl ask --save quiet.md")]
pub(crate) struct AskArgs {
    /// The request
    #[arg(required_unless_present = "save")]
    text: Vec<String>,
    /// Write the units that the orchestrator has created to a new plan file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    pub(super) reporting: ReportingFlags,
}

pub(crate) fn run_ask_command(args: &AskArgs) -> Result<Exit> {
    let text = args.text.join(" ").trim().to_owned();
    if text.is_empty() && args.save.is_none() {
        return Err(error_with_hint(
            "the request is empty",
            "pass a question or describe a change",
        ));
    }
    if let Some(file) = args.save.as_ref().filter(|file| file.exists()) {
        let cause = format!("{} exists, and `--save` does not overwrite files", file.display());
        return Err(error_with_hint(cause, "pass the path of a new file"));
    }
    let git = discover_repository()?;
    let run = select_orchestrator_run(&git, &args.flags.to_request()?)?;
    if args.flags.dry_run {
        return print_dry_run(&load_run_context(&git, &run, &get_run_scope(&run))?, args.reporting);
    }
    let mut exit = Exit::Success;
    if !text.is_empty() {
        let handler = send_request(&git, &run, text, &args.reporting)?;
        exit = print_command_result(&git, &run, &handler, args.reporting)?;
    }
    if let Some(file) = &args.save {
        let unit_count = save_created_units(&git, &run.id, file)?;
        print_stderr(format_args!(
            "Saved {} to {}.",
            pluralize(unit_count, "unit"),
            file.display()
        ));
    }
    Ok(exit)
}
