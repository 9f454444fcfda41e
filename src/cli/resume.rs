//! `shipctl resume`

use anyhow::Result;

use super::exit_code::Exit;
use super::flags::ReportingFlags;
use super::run_session::{print_command_result, run_plan};
use crate::app::repository::discover_repository;
use crate::app::run_index::RunIndex;
use crate::runner::{get_run_scope, load_run_context};
use crate::unit::{Author, UnitRequest};

/// Continue the latest run with its options
///
/// It reattaches to running children, continues interrupted units and retries blocked ones. A unit that
/// ended in any other state is reopened only if you name it.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  shipctl resume\n  shipctl resume U3")]
pub(crate) struct ResumeArgs {
    /// Also reopen this unit, and reset its budget
    unit: Option<String>,
    #[command(flatten)]
    pub(super) reporting: ReportingFlags,
}

pub(crate) fn run_resume_command(args: &ResumeArgs) -> Result<Exit> {
    let index = RunIndex::open(discover_repository()?)?;
    let target = args.unit.as_ref().map(|name| index.find_unambiguous_target(name)).transpose()?;
    let run = target.as_ref().map_or(index.get_latest_run(), |target| target.run);
    let Some(target) = target.filter(|target| target.is_unit()) else {
        return run_plan(
            load_run_context(&index.git, run, &get_run_scope(run))?,
            &[],
            args.reporting,
        );
    };
    let command = target.build_command(UnitRequest::Reopen { author: Author::User })?;
    let handler = index.create_client(run, &args.reporting).send_and_continue(&command)?;
    print_command_result(&index.git, run, &handler, args.reporting)
}
