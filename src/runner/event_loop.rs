//! The event loop. Each iteration stores the scheduler's transitions before it executes their
//! effects.
//!
//! The loop is synchronous. Only the wait for the next event runs on the async runtime.

use std::fs::File;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::child::ChildUpdate;
use super::state::Runner;
use super::workers::{WorkerEvent, Workers};
use super::{baseline, plan_reload};
use crate::error::format_with_hint;
use crate::ids::{CommitId, StepKey};
use crate::ledger::WriteBatch;
use crate::logging::LogError;
use crate::scheduler::{BASELINE, ChangeSet, RunCommand};
use crate::unit::{Effect, MachineInput, UnitRequest};
use crate::{branch, runtime};

/// Monotonic timers pause while the machine is suspended, but wall-clock deadlines do not.
const MAX_SLEEP: Duration = Duration::from_secs(60);

enum LoopEvent {
    /// SIGINT or SIGTERM.
    Signal,
    /// Another process has queued a command, or the reporter has changed its state.
    Wakeup,
    Timeout,
    Worker(WorkerEvent),
}

/// The events that come from outside the process.
struct ExternalEvents {
    interrupt: Signal,
    terminate: Signal,
    wakeup_pipe: pipe::Receiver,
    signal_count: u32,
}

impl ExternalEvents {
    fn register(wakeup_pipe: File) -> Result<Self> {
        let _runtime_guard = runtime::get_handle().enter();
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            wakeup_pipe: pipe::Receiver::from_file(wakeup_pipe)?,
            signal_count: 0,
        })
    }

    fn is_interrupted(&self) -> bool {
        self.signal_count > 0
    }

    /// Blocks until the next event, or until `deadline`. After a signal, wakeups are ignored.
    fn wait_for_event(&mut self, workers: &mut Workers, deadline: Instant) -> Result<LoopEvent> {
        let (accepts_commands, mut buffer) = (!self.is_interrupted(), [0; 64]);
        runtime::block_on(async {
            Ok(tokio::select! {
                biased;
                _ = self.interrupt.recv() => LoopEvent::Signal,
                _ = self.terminate.recv() => LoopEvent::Signal,
                _ = self.wakeup_pipe.read(&mut buffer), if accepts_commands => LoopEvent::Wakeup,
                event = workers.receive_event() => LoopEvent::Worker(event?),
                () = tokio::time::sleep_until(deadline.into()) => LoopEvent::Timeout,
            })
        })
    }
}

impl Runner<'_> {
    pub(super) fn run_event_loop(&mut self) -> Result<()> {
        let mut external_events =
            ExternalEvents::register(self.lock.open_wakeup_pipe(&self.context.git)?)?;
        self.reporter.report_changes(&self.scheduler, &[]);
        loop {
            let now = Timestamp::now();
            self.reload_plan(now);
            loop {
                if self.scheduler.needs_baseline_target() {
                    self.update_baseline_target(self.context.fetch_target_head());
                }
                self.scheduler.schedule_units(now);
                if !self.commit_and_dispatch()? {
                    break;
                }
            }

            let (should_continue, is_interrupted) =
                (self.should_continue(), external_events.is_interrupted());
            if !should_continue && self.workers.is_idle() {
                // The run's result must be true now, and the user may have reset the base during
                // the run.
                if !is_interrupted
                    && self.reopen_reverted_units(now).ok_or_log("recheck the base") == Some(true)
                {
                    continue;
                }
                return Ok(());
            }
            let mut deadline = Instant::now() + MAX_SLEEP;
            if should_continue && !is_interrupted {
                self.poll_waiting_units();
                deadline = self.get_next_wakeup_time().min(deadline);
            }
            if self.handle_next_event(&mut external_events, deadline)?.is_break() {
                return Ok(());
            }
        }
    }

    fn should_continue(&self) -> bool {
        let waits_for_user = self.reporter.should_wait_for_user()
            && !self.stop_requested
            && !self.is_commands_only();
        self.scheduler.is_active() || waits_for_user && self.scheduler.is_waiting_for_user()
    }

    /// Handles events until one may have changed the scheduler, or until `deadline`. Returns
    /// `Break` if the runner must exit without waiting for its children.
    fn handle_next_event(
        &mut self,
        external_events: &mut ExternalEvents,
        deadline: Instant,
    ) -> Result<ControlFlow<()>> {
        loop {
            match external_events.wait_for_event(&mut self.workers, deadline)? {
                LoopEvent::Signal => {
                    external_events.signal_count += 1;
                    return Ok(self.handle_signal(external_events.signal_count));
                }
                LoopEvent::Wakeup => self.apply_queued_commands(Timestamp::now())?,
                LoopEvent::Timeout => tracing::trace!("timer expired"),
                LoopEvent::Worker(WorkerEvent::MergeLockAcquired(lock)) => {
                    tracing::debug!("another runner released the merge lock");
                    self.step_queue.set_merge_lock(lock);
                }
                LoopEvent::Worker(WorkerEvent::TaskFinished(task_result)) => {
                    // A child's last updates precede its result.
                    while let Some((key, update)) = self.workers.try_receive_update() {
                        self.handle_child_update(key, update);
                    }
                    self.handle_task_result(task_result);
                }
                LoopEvent::Worker(WorkerEvent::ChildUpdated(key, update)) => {
                    if !self.handle_child_update(key, update) && Instant::now() < deadline {
                        continue;
                    }
                }
            }
            return Ok(ControlFlow::Continue(()));
        }
    }

    /// The first signal stops the children, the second kills them, and the third exits.
    fn handle_signal(&mut self, signal_count: u32) -> ControlFlow<()> {
        tracing::debug!(signal_count, "received a signal");
        match signal_count {
            1 => {
                self.reporter.report_warning(
                    "stopping the children and saving their work; interrupt again to kill them immediately",
                );
                self.scheduler.interrupt_run(Timestamp::now());
            }
            2 => self.kill_children(),
            _ => return ControlFlow::Break(()),
        }
        ControlFlow::Continue(())
    }

    /// An error here affects every unit too, and their steps report it.
    pub(super) fn update_baseline_target(&mut self, base_head: Result<CommitId>) {
        let target = base_head.and_then(|commit| baseline::resolve_target(&self.context, &commit));
        self.scheduler.set_baseline_target(target.ok_or_log("resolve the baseline").flatten());
    }

    /// Notifies the done units whose commits the base no longer contains. Returns whether there
    /// were any.
    pub(super) fn reopen_reverted_units(&mut self, now: Timestamp) -> Result<bool> {
        if self.is_commands_only() {
            return Ok(false);
        }
        let base_head = self.context.fetch_target_head()?;
        let reverted_ids =
            branch::find_reverted_units(&self.context.git, self.scheduler.units(), &base_head)?;
        for id in &reverted_ids {
            self.scheduler.apply_input(id, MachineInput::MergeLost, now);
        }
        Ok(!reverted_ids.is_empty())
    }

    pub(super) fn apply_queued_commands(&mut self, now: Timestamp) -> Result<()> {
        for (command_id, command) in self.ledger.list_pending_commands(self.lock.plan())? {
            if self.get_command_result(command_id).is_some() {
                continue;
            }
            // The user has often corrected the config before sending a command that retries a unit.
            if let RunCommand::Unit(
                _,
                UnitRequest::Reply { .. } | UnitRequest::Reopen { .. } | UnitRequest::Merge,
            ) = command
            {
                self.reload_config();
            }
            self.reload_plan(now);
            self.stop_requested = command == RunCommand::StopAll;
            tracing::debug!(command_id, ?command, "applying a command");
            let result = self.scheduler.handle_command(command, now);
            self.command_results.push((command_id, result));
        }
        Ok(())
    }

    /// Stores the scheduler's changes, then dispatches their effects. Returns whether that changed
    /// the scheduler again.
    fn commit_and_dispatch(&mut self) -> Result<bool> {
        let ChangeSet { units, orchestrator_changed, events, effects } =
            self.scheduler.take_changes();
        let (scheduler, unit_count) = (&self.scheduler, Some(self.scheduler.plan().units.len()));
        let batch = WriteBatch {
            units: units.iter().map(|id| (id, scheduler.units().get(id))).collect(),
            events,
            contracts: Vec::new(),
            orchestrator: orchestrator_changed.then(|| scheduler.orchestrator()),
            plan_summary: (self.stored_unit_count != unit_count).then(|| scheduler.plan()),
            durable: !self.command_results.is_empty()
                || effects.iter().any(Effect::is_irreversible),
            command_results: std::mem::take(&mut self.command_results),
        };
        if !batch.is_empty() {
            tracing::trace!(event_count = batch.events.len(), batch.durable, "storing transitions");
            let stored_events = self.ledger.commit_batch(&self.lock, batch, Timestamp::now())?;
            self.stored_unit_count = unit_count;
            self.reporter.report_changes(&self.scheduler, &stored_events);
            stored_events
                .into_iter()
                .for_each(|stored_event| self.handle_stored_event(stored_event));
        }
        self.dispatch_effects(effects)
    }

    /// Returns whether `update` changed the scheduler.
    fn handle_child_update(&mut self, key: StepKey, update: ChildUpdate) -> bool {
        match update {
            ChildUpdate::Activity(activity) => {
                self.reporter.report_activity(&key, &activity);
                false
            }
            ChildUpdate::Progress(progress) if key.owner.unit.as_str() == BASELINE => {
                self.scheduler.handle_baseline_progress(&key, progress);
                true
            }
            ChildUpdate::Progress(progress) => {
                tracing::debug!(step = %key, ?progress, "child made progress");
                let id = key.owner.unit.clone();
                self.scheduler.apply_input(
                    &id,
                    MachineInput::Progress(key, progress),
                    Timestamp::now(),
                );
                true
            }
        }
    }

    fn reload_plan(&mut self, now: Timestamp) {
        let plan = self.context.plan.get_current();
        if Arc::ptr_eq(&plan, &self.last_read_plan) || self.is_commands_only() {
            return;
        }
        self.last_read_plan = plan.clone();
        let (previous_summary, units) = (self.scheduler.plan(), self.scheduler.units());
        match plan_reload::build_plan_summary(
            &self.context.run,
            &plan,
            Some(previous_summary),
            units,
        ) {
            Ok(summary) => {
                plan_reload::describe_plan_changes(previous_summary, &summary, units)
                    .iter()
                    .for_each(|message| self.reporter.report_warning(message));
                tracing::debug!(unit_count = summary.units.len(), "reloaded the plan");
                self.scheduler.set_plan(summary, now);
                (self.plan, self.stored_unit_count) = (plan, None);
            }
            Err(error) => {
                let reason = format_with_hint(&error);
                self.reporter.report_warning(&format!("the plan was not reloaded: {reason}"));
            }
        }
    }

    fn reload_config(&mut self) {
        match self.context.reload_config() {
            Ok(context) => {
                let settings = self.scheduler.settings_mut();
                *settings = context.build_scheduler_settings(settings.scope.clone());
                self.context = Arc::new(context);
                tracing::debug!("reloaded the config");
            }
            Err(error) => {
                self.reporter.report_warning(&format!(
                    "the config was not reloaded: {}",
                    format_with_hint(&error)
                ));
            }
        }
    }

    fn get_next_wakeup_time(&self) -> Instant {
        let remaining = self
            .scheduler
            .get_next_deadline()
            .map(|deadline| Timestamp::now().duration_until(deadline));
        let remaining =
            remaining.map_or(MAX_SLEEP, |remaining| remaining.try_into().unwrap_or_default());
        let deadline = Instant::now() + remaining.min(MAX_SLEEP);
        self.poll_schedule
            .get_next_poll_time(&self.scheduler)
            .map_or(deadline, |poll_time| poll_time.min(deadline))
    }
}
