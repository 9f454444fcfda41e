//! The interface between the runner and the user interface.

use crate::agent::Activity;
use crate::ids::StepKey;
use crate::ledger::StoredEvent;
use crate::scheduler::Scheduler;

/// Displays a run. Methods are called on the event loop's thread, so they must not block.
pub(crate) trait Reporter {
    /// Called after `events` are stored in the ledger. The first call may have no events.
    fn report_changes(&mut self, scheduler: &Scheduler, events: &[StoredEvent]);

    /// Called for each log entry of a running child.
    fn report_activity(&mut self, _step: &StepKey, _activity: &Activity) {}

    /// Called for a warning that does not belong to a unit's event log.
    fn report_warning(&mut self, text: &str);

    /// Whether to keep running when all remaining units wait for the user. If the value changes,
    /// wake the runner so that it asks again.
    fn should_wait_for_user(&self) -> bool;
}
