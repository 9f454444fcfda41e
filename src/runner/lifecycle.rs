//! Starts a runner from the ledger, and shuts it down.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::poll_schedule::PollSchedule;
use super::state::Runner;
use super::step_queue::StepQueue;
use super::workers::Workers;
use super::{Reporter, RunContext, integration_branch, plan_reload, reconcile};
use crate::error::format_with_hint;
use crate::executor::{self};
use crate::ids::{UnitId, UnitRef};
use crate::ledger::{Ledger, RunLock, StoredEvent};
use crate::logging::LogError;
use crate::scheduler::{
    BASELINE, ORCHESTRATOR, PlanSummary, RunCommand, RunResult, RunScope, Scheduler,
};
use crate::unit::{MachineInput, Units};

/// The state of a run when its runner exited.
pub(crate) struct RunSummary {
    pub result: RunResult,
    /// The orchestrator's decisions and its explorers' reports during this run.
    pub decisions: Vec<StoredEvent>,
}

impl RunContext {
    /// Builds the plan summary that a run would use, given the ledger's `previous` summary and
    /// `units`. Has no side effects.
    pub(crate) fn build_plan_summary(
        &self,
        previous: Option<&PlanSummary>,
        units: &Units,
    ) -> Result<PlanSummary> {
        let summary =
            plan_reload::build_plan_summary(&self.run, &self.plan.get_current(), previous, units)?;
        plan_reload::check_selected_units(&self.run, &summary, units)?;
        Ok(summary)
    }
}

impl<'a> Runner<'a> {
    /// Loads the plan's state and its queued commands. No transition is stored before
    /// [`Self::run`].
    pub(crate) fn new(
        context: RunContext,
        ledger: &'a Ledger,
        mut lock: RunLock,
        scope: RunScope,
        reporter: &'a mut dyn Reporter,
    ) -> Result<Self> {
        let (id, now) = (&context.run.id, Timestamp::now());
        let (previous, units, plan) =
            (ledger.get_plan_summary(id)?, ledger.load_units(id)?, context.plan.get_current());
        let summary = match previous {
            Some(previous) if scope == RunScope::CommandsOnly => previous,
            previous => {
                let summary = context.build_plan_summary(previous.as_ref(), &units)?;
                if let Some(previous) = previous
                    && let Some(message) =
                        plan_reload::describe_plan_changes(&previous, &summary, &units)
                {
                    reporter.report_warning(&message);
                }
                summary
            }
        };
        let executor =
            executor::open_executor(&context.git, &context.config.executor, &ledger.read_id()?)?;
        context.base_forge.prepare_base(&context.run.base, true)?;
        if context.run.options.integrate {
            integration_branch::create_integration_branch(&context)?;
        }
        ledger.claim_plan(&mut lock, &context.run, &summary)?;
        let stored_unit_count = Some(summary.units.len());
        let scheduler = Scheduler::from_stored_state(
            summary,
            units,
            ledger.get_orchestrator_state(id)?,
            context.build_scheduler_settings(scope),
            now,
        );
        let mut runner = Self {
            context: Arc::new(context),
            executor,
            ledger,
            lock,
            reporter,
            scheduler,
            last_read_plan: plan.clone(),
            plan,
            stored_unit_count,
            command_results: Vec::new(),
            stop_requested: false,
            step_queue: StepQueue::default(),
            poll_schedule: PollSchedule::default(),
            workers: Workers::new(),
            decisions: Vec::new(),
        };
        if !runner.is_commands_only() {
            let context = &runner.context;
            let base_head = if context.run.options.integrate {
                context.fetch_target_head()
            } else {
                Ok(context.initial_base_head.clone())
            };
            runner.update_baseline_target(base_head);
        }
        runner.recheck_terminal_units(now)?;
        runner.apply_queued_commands(now)?;
        Ok(runner)
    }

    /// Applies a command given with the run itself. A rejection means that the requested state
    /// already holds.
    pub(crate) fn apply_command(&mut self, command: RunCommand) {
        self.scheduler
            .handle_command(command, Timestamp::now())
            .ok_or_log("apply a command of the run");
    }

    /// Runs until no unit can progress. After an error the children keep running, as they do after
    /// a kill.
    pub(crate) fn run(mut self) -> Result<RunSummary> {
        tracing::debug!(plan = %self.context.run.id, "run started");
        self.run_event_loop()?;
        let mut result = self.scheduler.get_run_result();
        if result != RunResult::Interrupted {
            self.remove_finished_workspaces();
        }
        if result == RunResult::Done
            && self.context.run.options.integrate
            && !self.is_commands_only()
        {
            let integration =
                integration_branch::publish_integration_branch(&self.context, &self.scheduler)?;
            result = if integration.is_some() { RunResult::NeedsUser } else { result };
        }
        tracing::debug!(?result, "run finished");
        Ok(RunSummary { result, decisions: self.decisions })
    }

    /// While no runner was running, the base may have lost a done unit or gained a terminated one.
    fn recheck_terminal_units(&mut self, now: Timestamp) -> Result<()> {
        if self.scheduler.units().is_empty() || self.is_commands_only() {
            return Ok(());
        }
        let mut inputs = Vec::new();
        for (id, unit) in self.scheduler.units() {
            if unit
                .get_state()
                .get_terminal_state()
                .is_some_and(|terminal_state| !terminal_state.is_done())
                && let Some(snapshot) =
                    reconcile::poll_branch(&self.context, unit).ok_or_log(format_args!("poll {id}"))
            {
                inputs.push((id.clone(), MachineInput::Polled(Box::new(snapshot))));
            }
        }
        self.reopen_reverted_units(now)?;
        for (id, input) in inputs {
            self.scheduler.apply_input(&id, input, now);
        }
        Ok(())
    }

    /// Removes the workspaces of the orchestrator and the baseline, and those of done units that
    /// remain after a kill.
    fn remove_finished_workspaces(&mut self) {
        let (plan, scheduler) = (&self.context.run.id, &self.scheduler);
        let is_finished = |id: &UnitId| match scheduler.units().get(id) {
            Some(unit) => unit.get_state().is_done(),
            None if id.as_str() == BASELINE => scheduler.orchestrator().baseline.child.is_none(),
            None => id.as_str() == ORCHESTRATOR && scheduler.orchestrator().state.is_none(),
        };
        let should_keep =
            |unit_ref: &UnitRef| unit_ref.plan != *plan || !is_finished(&unit_ref.unit);
        if let Err(error) = self.executor.release_workspaces(&should_keep) {
            self.reporter.report_warning(&format!(
                "workspaces were not removed: {}",
                format_with_hint(&error)
            ));
        }
    }
}
