//! `shipctl merge`

use anyhow::Result;

use super::exit_code::Exit;
use super::unit_request::send_unit_request;
use crate::unit::UnitRequest;

/// Merge an approved unit
///
/// This gives the permission to merge. The other merge checks still apply: if the base has moved, the
/// unit is rebased and its gates run again.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shipctl merge U3")]
pub(crate) struct MergeArgs {
    /// The unit, such as U3 or <plan-id>/U3
    unit: String,
}

pub(crate) fn run_merge_command(args: &MergeArgs) -> Result<Exit> {
    send_unit_request(&args.unit, UnitRequest::Merge)
}
