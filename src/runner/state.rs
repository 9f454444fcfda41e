//! The state of a runner. `lifecycle` creates it, `event_loop` updates it, and `effects` acts on it.

use std::sync::Arc;

use super::context::RunContext;
use super::poll_schedule::PollSchedule;
use super::reporter::Reporter;
use super::step_queue::StepQueue;
use super::workers::Workers;
use crate::executor::Executor;
use crate::ledger::{Ledger, RunLock, StoredEvent};
use crate::plan::Plan;
use crate::scheduler::{RunScope, Scheduler};
use crate::unit::RequestError;

/// Runs one plan. The run lock guarantees one runner per plan.
pub(crate) struct Runner<'a> {
    pub(super) context: Arc<RunContext>,
    pub(super) executor: Arc<dyn Executor>,
    pub(super) ledger: &'a Ledger,
    pub(super) lock: RunLock,
    pub(super) reporter: &'a mut dyn Reporter,
    pub(super) scheduler: Scheduler,
    /// The plan that the scheduler's summary was built from. `last_read_plan` differs if an edit
    /// was rejected.
    pub(super) plan: Arc<Plan>,
    pub(super) last_read_plan: Arc<Plan>,
    /// The number of units in the stored plan summary, or `None` if it is stale.
    pub(super) stored_unit_count: Option<usize>,
    /// Results of commands, stored in the same transaction as the transitions that they caused.
    pub(super) command_results: Vec<(i64, Result<(), RequestError>)>,
    /// The user stopped the whole run, so the runner no longer waits for user input.
    pub(super) stop_requested: bool,
    pub(super) step_queue: StepQueue,
    pub(super) poll_schedule: PollSchedule,
    pub(super) workers: Workers,
    pub(super) decisions: Vec<StoredEvent>,
}

impl Runner<'_> {
    /// Returns the result, not yet stored, of the queued command `command_id`.
    pub(crate) fn get_command_result(&self, command_id: i64) -> Option<Result<(), RequestError>> {
        self.command_results
            .iter()
            .find(|(id, _)| *id == command_id)
            .map(|(_, result)| result.clone())
    }

    pub(super) fn is_commands_only(&self) -> bool {
        self.scheduler.settings().scope == RunScope::CommandsOnly
    }
}
