//! `shipctl stop`

use anyhow::Result;

use super::exit_code::Exit;
use super::flags::ReportingFlags;
use super::output::print_stdout;
use super::unit_request::send_unit_request;
use crate::app::repository::discover_repository;
use crate::app::run_index::RunIndex;
use crate::app::stop::{StoppedRun, stop_all_runs};
use crate::ui::summary::format_stopped_runs;
use crate::unit::{Author, UnitRequest};

/// Stop a unit, or all active units, and keep the work
///
/// A stopped unit's pull request is removed from the merge queue. The unit stays stopped until you name
/// it in `resume` or `reply`.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  shipctl stop U3\n  shipctl stop")]
pub(crate) struct StopArgs {
    /// The unit, such as U3 or <plan-id>/U3
    unit: Option<String>,
}

pub(crate) fn run_stop_command(args: &StopArgs) -> Result<Exit> {
    if let Some(unit_name) = &args.unit {
        return send_unit_request(unit_name, UnitRequest::Stop { author: Author::User });
    }
    let index = RunIndex::open(discover_repository()?)?;
    let Some(stopped_runs) = stop_all_runs(&index, &ReportingFlags::default())? else {
        return Ok(Exit::Interrupted);
    };
    print_stdout(format_stopped_runs(&stopped_runs));
    Ok(if stopped_runs.iter().any(StoppedRun::is_incomplete) {
        Exit::NeedsUser
    } else {
        Exit::Success
    })
}
