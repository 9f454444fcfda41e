//! The implementation shared by `merge`, `skip` and `stop UNIT`.

use anyhow::Result;

use super::exit_code::Exit;
use super::flags::ReportingFlags;
use super::output::print_stdout;
use crate::app::repository::discover_repository;
use crate::app::run_index::RunIndex;
use crate::ui::{TextLayout, summary};
use crate::unit::UnitRequest;

/// Sends `request` to the unit `unit_name`, starts no other unit, and prints the resulting state.
pub(crate) fn send_unit_request(unit_name: &str, request: UnitRequest) -> Result<Exit> {
    let index = RunIndex::open(discover_repository()?)?;
    let target = index.find_unambiguous_target(unit_name)?;
    let is_merge = request == UnitRequest::Merge;
    let (command, reporting) = (target.build_command(request)?, ReportingFlags::default());
    let Some(units) = index.create_client(target.run, &reporting).send_and_wait(&command)? else {
        return Ok(Exit::Interrupted);
    };
    let overview = RunIndex::open(index.git.clone())?.load_overview(target.run)?;
    print_stdout(summary::format_request_result(TextLayout::for_stdout(), &overview, &target.unit));
    Ok(match units.first().map(|unit| unit.get_state()) {
        Some(state) if state.is_done() || !is_merge && state.get_terminal_state().is_some() => {
            Exit::Success
        }
        Some(state) if state.get_wait_reason().is_some() => Exit::NeedsUser,
        _ => Exit::Failed,
    })
}
