//! `shipctl skip`

use anyhow::Result;

use super::exit_code::Exit;
use super::unit_request::send_unit_request;
use crate::unit::UnitRequest;

/// Mark a unit as done without running it
///
/// The units that depend on it can then start. Its work stays on its branch, and its pull request is
/// removed from the merge queue. To undo a skip, run `shipctl resume UNIT`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shipctl skip U3")]
pub(crate) struct SkipArgs {
    /// The unit, such as U3 or <plan-id>/U3
    unit: String,
}

pub(crate) fn run_skip_command(args: &SkipArgs) -> Result<Exit> {
    send_unit_request(&args.unit, UnitRequest::Skip)
}
