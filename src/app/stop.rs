//! Stops every run that is live or has units that would progress without the user.

use anyhow::Result;

use super::run_index::RunIndex;
use crate::ids::PlanId;
use crate::ledger;
use crate::runner::RunFrontend;
use crate::scheduler::RunCommand;
use crate::unit::Unit;

pub(crate) struct StoppedRun {
    pub plan: PlanId,
    /// The units that had not finished before the stop, in their new state, sorted by id.
    pub units: Vec<Unit>,
}

impl StoppedRun {
    /// Whether the stop of some unit could not complete, so that the unit waits for the user.
    pub(crate) fn is_incomplete(&self) -> bool {
        self.units
            .iter()
            .any(|unit| unit.get_state().get_terminal_state().is_none() && unit.is_cancelled())
    }
}

/// Returns `None` if the user interrupted the command.
pub(crate) fn stop_all_runs(
    index: &RunIndex,
    frontend: &dyn RunFrontend,
) -> Result<Option<Vec<StoppedRun>>> {
    let mut stopped_runs = Vec::new();
    // Runs are stopped oldest first, so that the latest plan is still the latest afterwards.
    for run in index.runs().iter().rev() {
        let previous_units = index.ledger.load_units(&run.id)?;
        if !ledger::is_runner_live(&index.git, &run.id)
            && previous_units.values().all(|unit| !unit.can_progress_unattended())
            && index.ledger.get_orchestrator_state(&run.id)?.baseline.child.is_none()
        {
            continue;
        }
        let client = index.create_client(run, frontend);
        let Some(mut units) = client.send_and_wait(&RunCommand::StopAll)? else { return Ok(None) };
        units.retain(|unit| {
            previous_units.get(&unit.name.unit).is_none_or(|previous| {
                previous.get_state().get_terminal_state().is_none()
                    || previous.can_progress_unattended()
            })
        });
        units.sort_by(|left, right| left.name.cmp(&right.name));
        stopped_runs.push(StoppedRun { plan: run.id.clone(), units });
    }
    Ok(Some(stopped_runs))
}
