//! Dispatches effects to worker threads and handles their results.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use tracing::{debug, debug_span, trace};

use super::internal_step::{self, to_step_error};
use super::notify::HookNotification;
use super::state::Runner;
use super::workers::TaskResult;
use super::{RunContext, baseline, child, contracts, orchestrator_prompt, reconcile};
use crate::config::trust::TrustStatus;
use crate::contract::Contract;
use crate::crash_points;
use crate::error::format_with_hint;
use crate::executor::{ChildJob, Executor, JobKind, StopMode};
use crate::ids::{BranchName, StepKey, UnitRef};
use crate::ledger::{StoredEvent, WriteBatch};
use crate::logging::LogError;
use crate::model::StepError;
use crate::scheduler::ORCHESTRATOR;
use crate::unit::{Effect, MachineInput, StateKind, Step, StepKind, StepResult, Unit, UnitEvent};

impl Runner<'_> {
    /// Returns whether a step failed to start, which changes the scheduler.
    pub(super) fn dispatch_effects(&mut self, effects: Vec<Effect>) -> Result<bool> {
        for effect in effects {
            match effect {
                Effect::Perform(step) => {
                    debug!(step = %step.key, "queued a step");
                    self.step_queue.push(step);
                }
                Effect::Stop(key) => self.stop_child(key, StopMode::Graceful),
                // A reply that is not delivered is given to the next child.
                Effect::Steer { key, reply_number, text } => {
                    debug!(step = %key, reply_number, "sending a reply to a child");
                    self.spawn_background_task(move |executor| {
                        executor.send_reply(&key, reply_number, &text).ok_or_log("send the reply");
                        Ok(())
                    })
                }
            }
        }
        let (git, base_branch, job_limit) = (
            &self.context.git,
            self.context.run.get_target_branch(),
            self.scheduler.settings().jobs,
        );
        let ready =
            self.step_queue.take_ready_steps(&self.scheduler, job_limit, git, &base_branch)?;
        if ready.must_wait_for_lock {
            debug!(%base_branch, "waiting for the merge lock, which another runner holds");
            self.workers.request_merge_lock(git.clone(), base_branch);
        }
        let mut any_failed = false;
        for step in ready.steps {
            let key = step.key.clone();
            if let Err(error) = self.start_step(step)? {
                debug!(step = %key, "cannot start the step: {error:#}");
                self.handle_task_result(TaskResult::Step(
                    key,
                    Box::new(StepResult::Failed(to_step_error(&error))),
                ));
                any_failed = true;
            }
        }
        Ok(any_failed)
    }

    pub(super) fn handle_task_result(&mut self, task_result: TaskResult) {
        let now = Timestamp::now();
        match task_result {
            TaskResult::Step(key, step_result) => {
                self.step_queue.remove_running(&key);
                self.scheduler.handle_step_result(key, *step_result, now);
            }
            TaskResult::Poll(id, Ok(snapshot)) => {
                self.poll_schedule.record_poll_finished(&id, Instant::now(), Duration::ZERO);
                self.scheduler.apply_input(&id, MachineInput::Polled(snapshot), now);
            }
            // A failed poll does not affect the unit. Its next step reports the error if it
            // persists.
            TaskResult::Poll(id, Err(error)) => {
                debug!(unit = %id, "poll failed: {error:#}");
                let min_delay = match to_step_error(&error) {
                    StepError::Retryable { until: Some(until), .. } => now.duration_until(until),
                    _ => Default::default(),
                };
                self.poll_schedule.record_poll_finished(
                    &id,
                    Instant::now(),
                    min_delay.try_into().unwrap_or_default(),
                );
            }
            TaskResult::Background(Err(error)) => {
                self.reporter.report_warning(&format_with_hint(&error))
            }
            TaskResult::Background(Ok(())) => {}
        }
    }

    /// Runs the notify hook, the poll scheduling and the workspace cleanup that `stored_event`
    /// requires.
    pub(super) fn handle_stored_event(&mut self, stored_event: StoredEvent) {
        log_stored_event(&stored_event);
        if let Some(shell_command) = self.context.config.notify.clone()
            && let Some(notification) = HookNotification::from_event(&stored_event, &self.scheduler)
        {
            let context = self.context.clone();
            self.workers.spawn_task(debug_span!("notify", unit = %stored_event.unit), move || {
                // A pull during the run can replace a script that the command names.
                let result = TrustStatus::evaluate(&context.git, &context.config)
                    .and_then(|status| status.ensure_trusted())
                    .and_then(|()| notification.run_hook(&shell_command, context.git.root()));
                TaskResult::Background(result.context("the notify hook failed"))
            });
        }
        let is_done = self
            .scheduler
            .units()
            .get(&stored_event.unit)
            .is_some_and(|unit| unit.get_state().is_done());
        match &stored_event.event {
            UnitEvent::State { state, reentered: false, .. } if state.kind == StateKind::Wait => {
                self.poll_schedule.reset_timer(&stored_event.unit, Instant::now());
            }
            UnitEvent::State { state, .. } if state.kind == StateKind::Terminal && is_done => {
                let unit_ref = UnitRef { plan: stored_event.plan, unit: stored_event.unit };
                self.spawn_background_task(move |executor| {
                    debug!(unit = %unit_ref, "removing the workspace");
                    let released = executor.release_workspace(&unit_ref).map(drop);
                    released.with_context(|| format!("the workspace of {unit_ref} was not removed"))
                });
            }
            UnitEvent::Decision(_) | UnitEvent::Report { .. } => self.decisions.push(stored_event),
            _ => {}
        }
    }

    pub(super) fn poll_waiting_units(&mut self) {
        for id in self.poll_schedule.take_due_units(&self.scheduler, Instant::now()) {
            let (context, unit) = (self.context.clone(), self.scheduler.units()[&id].clone());
            self.workers.spawn_task(debug_span!("poll", unit = %id), move || {
                debug!("polling the branch and the forge");
                TaskResult::Poll(id, reconcile::poll_branch(&context, &unit).map(Box::new))
            });
        }
    }

    pub(super) fn kill_children(&mut self) {
        for key in self.step_queue.iter_running_children().cloned().collect::<Vec<_>>() {
            self.stop_child(key, StopMode::Immediate);
        }
    }

    fn stop_child(&mut self, key: StepKey, stop_mode: StopMode) {
        debug!(step = %key, ?stop_mode, "stopping a child");
        self.spawn_background_task(move |executor| {
            executor.stop_child(&key, stop_mode).with_context(|| format!("cannot stop {key}"))
        });
    }

    fn spawn_background_task(
        &mut self,
        task: impl FnOnce(&dyn Executor) -> Result<()> + Send + 'static,
    ) {
        let executor = self.executor.clone();
        self.workers.spawn_task(debug_span!("background"), move || {
            TaskResult::Background(crash_points::with_crash_points(|| task(&*executor)))
        });
    }

    /// The outer error is a ledger error and ends the run. The inner error fails only the step.
    fn start_step(&mut self, step: Step) -> Result<Result<()>> {
        let key = step.key.clone();
        match (self.scheduler.units().get(&key.owner.unit).cloned(), &step.kind) {
            (Some(unit), kind) if kind.is_child() => {
                Ok(self.load_or_build_contract(&unit)?.map(|contract| {
                    self.spawn_child_step(key, move |context| {
                        child::build_unit_job(context, &unit, &step, &contract)
                    });
                }))
            }
            (Some(unit), _) => {
                self.spawn_step(key, move |context| {
                    internal_step::execute_internal_step(context, &unit, &step.kind)
                });
                Ok(Ok(()))
            }
            (None, &StepKind::Agent { role, lease, .. }) => {
                let agent_job =
                    orchestrator_prompt::build_agent_job(&self.context, &self.scheduler, role);
                Ok(agent_job.map(|agent_job| {
                    self.spawn_child_step(key, move |context| {
                        let branch =
                            BranchName::new(format!("plan/{}/{ORCHESTRATOR}", context.run.id));
                        let job_kind = JobKind::Agent(Box::new(agent_job));
                        let commit = context.fetch_target_head()?;
                        Ok(child::build_job(context, &step.key, job_kind, lease, &branch, &commit))
                    });
                }))
            }
            (None, StepKind::Gates { gates, .. }) => {
                let child = self.scheduler.orchestrator().baseline.child.as_ref();
                let commit = child.context("no baseline is recorded")?.target.commit.clone();
                let gates = gates.clone();
                self.spawn_child_step(key, move |context| {
                    baseline::build_baseline_job(context, &step.key, &commit, gates)
                });
                Ok(Ok(()))
            }
            (None, _) => anyhow::bail!("{key} does not belong to an admitted unit"),
        }
    }

    /// Returns the stored contract of `unit`. Builds and stores it before the unit's first child.
    fn load_or_build_contract(&self, unit: &Unit) -> Result<Result<Contract>> {
        if let Some(contract) = self.ledger.get_contract(&unit.name)? {
            return Ok(Ok(contract));
        }
        let build_result =
            contracts::build_contract(&self.context, &self.scheduler, &self.plan, unit);
        if let Ok(contract) = &build_result {
            let contracts = vec![(unit.name.unit.clone(), contract.clone())];
            self.ledger.commit_batch(
                &self.lock,
                WriteBatch { contracts, ..WriteBatch::default() },
                Timestamp::now(),
            )?;
        }
        Ok(build_result)
    }

    fn spawn_child_step(
        &mut self,
        key: StepKey,
        build_job: impl FnOnce(&RunContext) -> Result<ChildJob> + Send + 'static,
    ) {
        let executor = self.executor.clone();
        let send_update = self.workers.create_update_sender(key.clone());
        self.spawn_step(key, move |context| {
            child::run_child(context, &*executor, &build_job(context)?, &send_update)
        });
    }

    fn spawn_step(
        &mut self,
        key: StepKey,
        task: impl FnOnce(&RunContext) -> Result<StepResult> + Send + 'static,
    ) {
        let context = self.context.clone();
        self.workers.spawn_task(debug_span!("step", %key), move || {
            let start_time = Instant::now();
            debug!("step started");
            let step_result = task(&context).unwrap_or_else(|error| {
                debug!("step failed: {error:#}");
                StepResult::Failed(to_step_error(&error))
            });
            debug!(elapsed = ?start_time.elapsed(), "step finished");
            trace!(?step_result);
            TaskResult::Step(key, Box::new(step_result))
        });
    }
}

fn log_stored_event(StoredEvent { unit, event, .. }: &StoredEvent) {
    match event {
        UnitEvent::State { state, reentered, .. } => debug!(
            %unit,
            kind = ?state.kind,
            state = state.name.as_deref(),
            cause = state.cause.as_deref(),
            reentered,
            "transition"
        ),
        _ => trace!(%unit, ?event, "stored an event"),
    }
}
