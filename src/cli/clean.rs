//! `shipctl clean`

use anyhow::Result;

use super::exit_code::Exit;
use super::output::print_stdout;
use crate::app::clean::clean_unused_workspaces;
use crate::app::repository::discover_repository;
use crate::text::strip_control_characters;

/// Remove the workspaces whose work is saved on a branch
///
/// The workspaces of a live run are kept, as is any that holds the only copy of some work. Branches, logs
/// and the ledger are not changed. A resumed unit gets a new workspace.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shipctl clean")]
pub(crate) struct CleanArgs {}

pub(crate) fn run_clean_command(_: &CleanArgs) -> Result<Exit> {
    let result = clean_unused_workspaces(&discover_repository()?)?;
    for location in &result.removed {
        print_stdout(strip_control_characters(&format!("removed {location}")));
    }
    for workspace in &result.retained {
        print_stdout(strip_control_characters(&format!(
            "kept {}: {}",
            workspace.location, workspace.reason
        )));
    }
    if result.removed.is_empty() {
        print_stdout("No workspace was removed.");
    }
    Ok(Exit::Success)
}
