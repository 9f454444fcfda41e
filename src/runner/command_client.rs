//! Delivers a user's command to a plan's runner, or becomes the runner if none is live.

use std::time::Duration;

use anyhow::Result;

use super::lifecycle::RunSummary;
use super::session::{RunFrontend, get_run_scope, load_run_context, run_with_lock};
use crate::crash_points;
use crate::error::error_with_hint;
use crate::git::Git;
use crate::ids::UnitRef;
use crate::ledger::{self, Ledger, RunLock, RunRecord};
use crate::retry::generate_backoff_delays;
use crate::scheduler::{RunCommand, RunResult, RunScope};
use crate::unit::{RequestError, Unit, UnitRequest};

const INITIAL_POLL_DELAY: Duration = Duration::from_millis(5);
const MAX_POLL_DELAY: Duration = Duration::from_millis(250);

pub(crate) struct CommandClient<'a> {
    pub git: &'a Git,
    pub ledger: &'a Ledger,
    pub run: &'a RunRecord,
    pub frontend: &'a dyn RunFrontend,
}

/// The process that handled a command.
pub(crate) enum CommandHandler {
    OtherProcess,
    /// This process became the runner, and its run has ended.
    ThisProcess(RunSummary),
}

impl CommandClient<'_> {
    /// Sends `command`. If no runner is live, also continues the run in this process.
    pub(crate) fn send_and_continue(&self, command: &RunCommand) -> Result<CommandHandler> {
        self.send_command(command, get_run_scope(self.run))
    }

    /// Sends `command` without admitting any unit, and waits until the units that it addresses are
    /// inactive. Returns those units, or `None` if the user interrupted the run.
    pub(crate) fn send_and_wait(&self, command: &RunCommand) -> Result<Option<Vec<Unit>>> {
        if let CommandHandler::ThisProcess(summary) =
            self.send_command(command, RunScope::CommandsOnly)?
            && summary.result == RunResult::Interrupted
        {
            return Ok(None);
        }
        poll_until(|| {
            // Checked before reading, so that the units include the runner's last transition.
            let is_live = ledger::is_runner_live(self.git, &self.run.id);
            let units = self.load_addressed_units(command)?;
            let is_finished = !is_live || units.iter().all(|unit| !unit.get_state().is_active());
            tracing::debug!(is_live, is_finished, "polled the units of the command");
            Ok(is_finished.then_some(units))
        })
        .map(Some)
    }

    /// Queues `command` in the ledger first, so that a runner that starts or exits concurrently
    /// cannot miss it.
    fn send_command(&self, command: &RunCommand, scope: RunScope) -> Result<CommandHandler> {
        let command_id = self.ledger.enqueue_command(&self.run.id, command)?;
        tracing::debug!(plan = %self.run.id, command_id, "queued a command");
        let handler = self.wait_for_response(command, command_id, scope);
        if handler.is_err() {
            self.ledger.withdraw_command(command_id)?;
        }
        handler
    }

    fn wait_for_response(
        &self,
        command: &RunCommand,
        command_id: i64,
        scope: RunScope,
    ) -> Result<CommandHandler> {
        let lock = poll_until(|| {
            // The lock is tried first: once it is held, no other runner can still respond.
            let lock = RunLock::try_acquire(self.git, &self.run.id)?;
            if let Some(response) = self.ledger.get_command_result(command_id)? {
                return self.check_response(command, response).map(|()| Some(None));
            }
            if lock.is_none() {
                tracing::debug!(command_id, "waiting for the live runner to respond");
                ledger::wake_runner(self.git, &self.run.id);
            }
            Ok(lock.map(Some))
        })?;
        let Some(lock) = lock else { return Ok(CommandHandler::OtherProcess) };
        crash_points::init_from_env();
        let context = load_run_context(self.git, self.run, &scope)?;
        let preflight =
            (scope != RunScope::CommandsOnly).then(|| context.run_preflight()).transpose()?;
        run_with_lock(
            context,
            self.ledger,
            lock,
            scope,
            preflight.as_ref(),
            self.frontend,
            |runner| {
                self.check_response(
                    command,
                    runner.get_command_result(command_id).unwrap_or(Ok(())),
                )
            },
        )
        .map(CommandHandler::ThisProcess)
    }

    fn load_addressed_units(&self, command: &RunCommand) -> Result<Vec<Unit>> {
        let RunCommand::Unit(unit, _) = command else {
            return Ok(self.ledger.load_units(&self.run.id)?.into_values().collect());
        };
        let name = UnitRef { plan: self.run.id.clone(), unit: unit.clone() };
        Ok(Vec::from_iter(self.ledger.get_unit(&name)?))
    }

    /// Converts a rejection to an error, unless `command` requests a state that the unit already has.
    fn check_response(
        &self,
        command: &RunCommand,
        response: Result<(), RequestError>,
    ) -> Result<()> {
        use RequestError::{AlreadyDone, DuplicateReply, MarkedDone, NotApproved};
        let (RunCommand::Unit(id, request), Err(error)) = (command, response) else {
            return Ok(());
        };
        let hint = match (request, &error) {
            (_, NotApproved) => format!("`shipctl log {id}` shows its progress"),
            (UnitRequest::Reply { .. }, AlreadyDone | MarkedDone) => {
                "start new work with `shipctl run --task`".into()
            }
            (_, AlreadyDone | MarkedDone | DuplicateReply) => {
                self.frontend.report_redundant_command(id, &error);
                return Ok(());
            }
        };
        Err(error_with_hint(format!("{id} {error}"), hint))
    }
}

/// Calls `poll` with exponential backoff until it returns a value or an error.
fn poll_until<T>(mut poll: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let mut delays = generate_backoff_delays(INITIAL_POLL_DELAY, MAX_POLL_DELAY);
    loop {
        if let Some(value) = poll()? {
            return Ok(value);
        }
        std::thread::sleep(delays.next().unwrap_or(MAX_POLL_DELAY));
    }
}
