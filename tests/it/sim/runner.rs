//! A model of the runner around the real scheduler. It stores changes, then performs effects, and
//! can crash between any two operations.

use std::rc::Rc;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use shipctl::ids::StepKey;
use shipctl::model::ChildExit;
use shipctl::scheduler::{
    ChangeSet, Composer, ORCHESTRATOR, OrchestratorState, RunScope, Scheduler, SchedulerSettings,
};
use shipctl::unit::{Effect, MachineInput, Step, StepResult, Unit, UnitState};

use super::baseline::is_baseline_step;
use super::git::SimulatedCommit;
use super::invariants::InputSource;
use super::simulation::{MAX_UNITS, Simulation, to_unit_id, to_unit_index};

/// The state that outlives a runner, besides git, the forge and the children.
#[derive(Clone, Default)]
pub struct SimulatedLedger {
    pub units: [Option<Rc<Unit>>; MAX_UNITS],
    pub orchestrator: Rc<OrchestratorState>,
}

pub struct SimulatedRunner {
    pub scheduler: Scheduler,
    pub composer: Composer,
    pub is_interrupted: bool,
    pub jobs: Vec<SimulatedJob>,
    /// The index of the unit that holds the merge lock.
    merge_lock_holder: Option<usize>,
    /// Inputs to deliver again, or late.
    delayed_inputs: Vec<(usize, MachineInput)>,
}

/// A step that the runner has dispatched.
pub struct SimulatedJob {
    pub step: Step,
    /// The unit as it was stored with the step, and its index. None for an orchestrator and a
    /// baseline.
    pub unit: Option<(usize, Rc<Unit>)>,
    phase: JobPhase,
}

enum JobPhase {
    New,
    Monitoring,
    Done(Box<StepResult>),
}

impl Simulation {
    pub fn start_runner(&mut self, composer: Composer, scope: RunScope) {
        self.print_trace(format_args!("a runner starts: {composer:?}, {scope:?}"));
        if self.rng.sample_percent(2) {
            assert!(
                self.ledger.units.iter().flatten().all(|unit| round_trips_through_json(&**unit))
            );
            assert!(round_trips_through_json(&*self.ledger.orchestrator));
        }
        let stored = self.ledger.units.iter().flatten();
        let units = stored.map(|unit| (unit.name.unit.clone(), Unit::clone(unit))).collect();
        let settings = SchedulerSettings { composer, scope, ..self.config.settings.clone() };
        let (plan, orchestrator) =
            (self.plan.clone(), OrchestratorState::clone(&self.ledger.orchestrator));
        let scheduler = Scheduler::from_stored_state(plan, units, orchestrator, settings, self.now);
        self.ground_truth.iter_mut().for_each(|ground_truth| ground_truth.last_snapshot = None);
        self.runner = Some(SimulatedRunner {
            scheduler,
            composer,
            is_interrupted: false,
            jobs: Vec::new(),
            merge_lock_holder: None,
            delayed_inputs: Vec::new(),
        });
        if self.runner.as_ref().unwrap().scheduler.settings().scope != RunScope::CommandsOnly {
            self.update_baseline_target(true);
        }
        self.store_and_dispatch(InputSource::Other);
        for unit_index in 0..MAX_UNITS {
            self.poll_unit(unit_index);
        }
    }

    pub fn crash_runner(&mut self) {
        self.print_trace(format_args!("the runner crashes"));
        self.runner = None;
    }

    /// Kills the runner and the children, and reverts the ledger to its last durable write.
    pub fn simulate_power_failure(&mut self) {
        self.crash_runner();
        while !self.children.running.is_empty() {
            self.finish_child(0, Some(ChildExit::Crashed("its machine restarted".into())));
        }
        let lost_unit_count = self.ledger.orchestrator.created_units.len()
            - self.durable_ledger.orchestrator.created_units.len();
        self.plan.units.truncate(self.plan.units.len() - lost_unit_count);
        self.ledger = self.durable_ledger.clone();
    }

    pub fn schedule_units(&mut self) {
        if self.runner.as_ref().is_some_and(|runner| runner.scheduler.needs_baseline_target()) {
            self.update_baseline_target(false);
        }
        self.call_scheduler(InputSource::Composer, |scheduler, now| scheduler.schedule_units(now));
    }

    /// Calls the scheduler, and returns the result if its changes were stored.
    pub fn call_scheduler<T>(
        &mut self,
        source: InputSource,
        call: impl FnOnce(&mut Scheduler, Timestamp) -> T,
    ) -> Option<T> {
        let result = call(&mut self.runner.as_mut()?.scheduler, self.now);
        self.store_and_dispatch(source).then_some(result)
    }

    /// Returns the indexes of the jobs that can advance now.
    pub fn list_ready_jobs(&self) -> Vec<usize> {
        let Some(runner) = &self.runner else { return Vec::new() };
        let is_ready = |job: &SimulatedJob| match (&job.phase, &job.unit) {
            (JobPhase::New, Some((unit_index, _)))
                if runner.scheduler.must_wait_for_baseline(&job.step.kind)
                    && self.ledger.units[*unit_index]
                        .as_ref()
                        .is_some_and(|unit| unit.get_pending_termination().is_none()) =>
            {
                false
            }
            (JobPhase::New, Some((unit_index, _))) if self.needs_merge_lock(*unit_index) => {
                runner.merge_lock_holder.is_none_or(|holder| holder == *unit_index)
            }
            (JobPhase::Monitoring, _) => self.children.find_result(&job.step.key).is_some(),
            _ => true,
        };
        (0..runner.jobs.len()).filter(|&job_index| is_ready(&runner.jobs[job_index])).collect()
    }

    pub fn advance_job(&mut self, job_index: usize) {
        let mut job = self.runner.as_mut().unwrap().jobs.swap_remove(job_index);
        if let (JobPhase::New, Some((unit_index, _))) = (&job.phase, &job.unit)
            && self.needs_merge_lock(*unit_index)
        {
            self.runner.as_mut().unwrap().merge_lock_holder = Some(*unit_index);
        }
        let unit = job.unit.as_ref().map(|(_, unit)| unit);
        job.phase = match job.phase {
            JobPhase::New if job.step.kind.is_child() => {
                self.start_child(&job.step, unit.cloned());
                self.sample_step_error()
                    .map_or(JobPhase::Monitoring, |failure| JobPhase::Done(failure.into()))
            }
            JobPhase::New => {
                JobPhase::Done(self.perform_step(&job.step.kind, unit.unwrap()).into())
            }
            JobPhase::Monitoring => {
                let child_result = self.children.find_result(&job.step.key).unwrap().clone();
                return self.report_step_result(job.step.key, StepResult::Child(child_result));
            }
            JobPhase::Done(result) => return self.report_step_result(job.step.key, *result),
        };
        self.runner.as_mut().unwrap().jobs.push(job);
    }

    /// Polls a waiting or terminated unit, as the runner does at startup and periodically.
    pub fn poll_unit(&mut self, unit_index: usize) {
        let (Some(runner), Some(unit)) = (&self.runner, &self.ledger.units[unit_index]) else {
            return;
        };
        let id = to_unit_id(unit_index);
        let input = match (unit.get_state(), &unit.evidence.landed_commit) {
            (UnitState::Working(_), _) => return,
            (UnitState::Waiting(_), _) if !runner.scheduler.is_in_scope(&id) => return,
            (state, _) if !state.is_done() => MachineInput::Polled(self.take_snapshot(unit).into()),
            (_, Some(commit)) if !self.git.is_on_base(SimulatedCommit::from_id(commit)) => {
                MachineInput::MergeLost
            }
            _ => return,
        };
        if input != MachineInput::MergeLost && self.rng.sample_fault(5) {
            self.runner.as_mut().unwrap().delayed_inputs.push((unit_index, input.clone()));
        }
        self.call_scheduler(InputSource::Other, |scheduler, now| {
            scheduler.apply_input(&id, input, now)
        });
    }

    pub fn deliver_delayed_input(&mut self) {
        let Some(runner) = self.runner.as_ref().filter(|runner| !runner.delayed_inputs.is_empty())
        else {
            return;
        };
        let (unit_index, input) = self.rng.pick_from(&runner.delayed_inputs);
        self.print_trace(format_args!("late for {}: {input:?}", to_unit_id(unit_index)));
        let source = if matches!(input, MachineInput::StepFinished(..)) {
            InputSource::Duplicate
        } else {
            InputSource::Other
        };
        self.call_scheduler(source, |scheduler, now| {
            scheduler.apply_input(&to_unit_id(unit_index), input, now)
        });
    }

    fn report_step_result(&mut self, key: StepKey, result: StepResult) {
        self.print_trace(format_args!("{key} finished: {result:?}"));
        if is_baseline_step(&key) {
            self.record_baseline_result(&result);
        }
        let runner = self.runner.as_mut().unwrap();
        let source = if matches!(result, StepResult::Failed(_)) {
            InputSource::StepError
        } else if is_baseline_step(&key) {
            InputSource::Other
        } else if key.owner.unit.as_str() != ORCHESTRATOR {
            if self.rng.sample_fault(5) {
                let input = MachineInput::StepFinished(key.clone(), result.clone().into());
                runner.delayed_inputs.push((to_unit_index(&key.owner.unit), input));
            }
            InputSource::Other
        } else if runner.composer == Composer::Orchestrator {
            InputSource::Orchestrator
        } else {
            InputSource::Shadow
        };
        self.call_scheduler(source, |scheduler, now| {
            scheduler.handle_step_result(key, result, now)
        });
    }

    /// Stores the scheduler's changes, then dispatches its effects. Returns false if the runner
    /// crashed before storing them.
    fn store_and_dispatch(&mut self, source: InputSource) -> bool {
        let runner = self.runner.as_mut().unwrap();
        let ChangeSet { units, orchestrator_changed, events, effects } =
            runner.scheduler.take_changes();
        if units.is_empty() && !orchestrator_changed && events.is_empty() && effects.is_empty() {
            return true;
        }
        assert!(source != InputSource::Duplicate, "invariant 5: a duplicate input had an effect");
        if self.maybe_crash() {
            return false;
        }
        for (id, event) in &events {
            self.print_trace(format_args!("    {id} {event:?}"));
        }
        let scheduler = &self.runner.as_ref().unwrap().scheduler;
        if orchestrator_changed {
            self.ledger.orchestrator = scheduler.orchestrator().clone().into();
            if scheduler.plan().units.len() > self.plan.units.len() {
                self.plan = scheduler.plan().clone();
            }
        }
        for id in &units {
            let runner = self.runner.as_mut().unwrap();
            let (unit_index, unit) =
                (to_unit_index(id), runner.scheduler.units().get(id).cloned().map(Rc::new));
            runner.merge_lock_holder.take_if(|holder| {
                *holder == unit_index && !unit.as_ref().is_some_and(|unit| unit.holds_merge_lock())
            });
            let before = std::mem::replace(&mut self.ledger.units[unit_index], unit);
            self.check_transition(unit_index, before.as_deref(), source);
        }
        if source == InputSource::User || effects.iter().any(Effect::is_irreversible) {
            self.durable_ledger = self.ledger.clone();
        }
        for effect in effects {
            if self.maybe_crash() {
                break;
            }
            self.dispatch_effect(effect);
        }
        true
    }

    /// A terminating unit does not wait for the lock.
    fn needs_merge_lock(&self, unit_index: usize) -> bool {
        self.ledger.units[unit_index]
            .as_ref()
            .is_some_and(|unit| unit.holds_merge_lock() && unit.get_pending_termination().is_none())
    }

    fn maybe_crash(&mut self) -> bool {
        let should_crash = self.crash_percent > 0 && self.rng.sample_percent(self.crash_percent);
        if should_crash {
            self.crash_runner();
        }
        should_crash
    }

    fn dispatch_effect(&mut self, effect: Effect) {
        match effect {
            Effect::Perform(step) => {
                let owner = &step.key.owner.unit;
                let unit_index = (owner.as_str() != ORCHESTRATOR && !is_baseline_step(&step.key))
                    .then(|| to_unit_index(owner));
                let unit = unit_index
                    .map(|unit_index| (unit_index, self.ledger.units[unit_index].clone().unwrap()));
                let job = SimulatedJob { step, unit, phase: JobPhase::New };
                self.check_dispatch(&job);
                self.runner.as_mut().unwrap().jobs.push(job);
            }
            Effect::Stop(key) => self.children.stop_requests.push(key),
            Effect::Steer { key, reply_number, text } => {
                if let Some(child) =
                    self.children.find_running(&key).filter(|_| self.rng.sample_percent(60))
                {
                    child.delivered_replies.push(reply_number);
                    self.ground_truth[to_unit_index(&key.owner.unit)]
                        .undelivered_replies
                        .retain(|undelivered| *undelivered != text);
                }
            }
        }
    }
}

fn round_trips_through_json<T: Serialize + DeserializeOwned + PartialEq>(record: &T) -> bool {
    serde_json::from_str::<T>(&serde_json::to_string(record).unwrap()).unwrap() == *record
}
