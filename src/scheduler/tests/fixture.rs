//! A scheduler whose non-child steps succeed automatically, so that tests specify only child
//! results and commands.

use std::collections::HashMap;
use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::ids::{Role, UnitId};
use crate::model::{ChildExit, GateStatus};
use crate::plan::Plan;
use crate::scheduler::*;
use crate::unit::tests::{FakeRepository, build_approval, build_child_result, build_gate_exit};
use crate::unit::{
    Effect, OrchestratorDecision, RequestError, StepResult, UnitEvent, UnitRequest, UnitState,
};

pub(crate) struct SchedulerFixture {
    pub scheduler: Scheduler,
    pub now: Timestamp,
    pub effects: Vec<Effect>,
    pub decisions: Vec<OrchestratorDecision>,
    baseline_target: Option<BaselineTarget>,
    repositories: HashMap<UnitId, FakeRepository>,
}

impl SchedulerFixture {
    /// Each element of `dependencies` is the Dependencies field of one unit, starting at U1.
    pub(crate) fn new(composer: Composer, jobs: usize, dependencies: &[&str]) -> Self {
        Self::with_baseline(composer, jobs, dependencies, None)
    }

    pub(crate) fn with_baseline(
        composer: Composer,
        jobs: usize,
        dependencies: &[&str],
        baseline_target: Option<BaselineTarget>,
    ) -> Self {
        let agents = Role::ALL.map(|role| (role, "claude".into())).into();
        let settings = SchedulerSettings { composer, jobs, agents, ..SchedulerSettings::default() };
        let now = Timestamp::UNIX_EPOCH;
        let scheduler = Scheduler::from_stored_state(
            build_plan_summary(dependencies),
            Default::default(),
            OrchestratorState::default(),
            settings,
            now,
        );
        let mut fixture = Self {
            scheduler,
            now,
            effects: vec![],
            decisions: vec![],
            baseline_target,
            repositories: HashMap::new(),
        };
        fixture.scheduler.set_baseline_target(fixture.baseline_target.clone());
        fixture.run_until_idle();
        fixture
    }

    pub(crate) fn restart_runner(&mut self, composer: Composer) {
        let Scheduler { plan, units, orchestrator, settings, .. } = &self.scheduler;
        let settings = SchedulerSettings { composer, ..settings.clone() };
        self.scheduler = Scheduler::from_stored_state(
            plan.clone(),
            units.clone(),
            orchestrator.clone(),
            settings,
            self.now,
        );
        self.scheduler.set_baseline_target(self.baseline_target.clone());
        self.run_until_idle();
    }

    /// Every unit's state, in the plan's order.
    pub(crate) fn format_states(&self) -> String {
        let statuses = self.scheduler.plan.list_statuses(&self.scheduler.units);
        let names = statuses.iter().map(|status| status.state.name.as_deref().unwrap_or("pending"));
        names.collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn get_orchestrator_state(&self) -> &'static str {
        self.scheduler.orchestrator.state.as_ref().map_or("idle", UnitState::get_name)
    }

    pub(crate) fn send_command(&mut self, command: RunCommand) -> Result<(), RequestError> {
        self.scheduler.handle_command(command, self.now).map(|()| self.run_until_idle())
    }

    pub(crate) fn send_request(
        &mut self,
        id: &str,
        request: UnitRequest,
    ) -> Result<(), RequestError> {
        self.send_command(RunCommand::Unit(UnitId::new(id), request))
    }

    pub(crate) fn finish_child(&mut self, id: &str, exit: ChildExit) {
        let state = match self.scheduler.units.get(&UnitId::new(id)) {
            Some(unit) => unit.get_state(),
            None => self.scheduler.orchestrator.state.as_ref().expect("the orchestrator is idle"),
        };
        let key = state.get_step().expect("there is no child").key.clone();
        self.scheduler.handle_step_result(
            key,
            StepResult::Child(build_child_result(exit, Some("work"))),
            self.now,
        );
        self.run_until_idle();
    }

    /// Finishes the coding, gates and review children of unit `id` successfully.
    pub(crate) fn advance_through_review(&mut self, id: &str) {
        let coding_exit = ChildExit::Answered(json!({"handoff": {}}).to_string());
        for exit in [coding_exit, build_gate_exit(GateStatus::Passed), build_approval(json!([]))] {
            self.finish_child(id, exit);
        }
    }

    /// Finishes the orchestrator's turn with `action`.
    pub(crate) fn finish_turn(&mut self, mut action: Value) {
        action["why"] = "it is best".into();
        self.finish_child(ORCHESTRATOR, ChildExit::Answered(action.to_string()));
    }

    pub(crate) fn get_repository(&mut self, id: &str) -> &mut FakeRepository {
        self.repositories.entry(UnitId::new(id)).or_default()
    }

    /// Schedules units and finishes non-child steps until every unit has a child, waits or has
    /// terminated.
    pub(crate) fn run_until_idle(&mut self) {
        self.effects.clear();
        loop {
            self.scheduler.schedule_units(self.now);
            let ChangeSet { events, effects, .. } = self.scheduler.take_changes();
            self.effects.extend(effects);
            self.decisions.extend(events.into_iter().filter_map(|(_, event)| match event {
                UnitEvent::Decision(decision) => Some(*decision),
                _ => None,
            }));
            let finished_step = self.scheduler.iter_live_units().find_map(|unit| {
                let result = self
                    .repositories
                    .entry(unit.name.unit.clone())
                    .or_default()
                    .perform_step(unit)?;
                Some((unit.get_state().get_step()?.key.clone(), result))
            });
            let Some((key, result)) = finished_step else { return };
            self.scheduler.handle_step_result(key, result, self.now);
        }
    }
}

pub(crate) fn build_plan_summary(dependencies: &[&str]) -> PlanSummary {
    let format_unit = |(number, dependencies)| {
        format!(
            "### U{number}. Part {number}\n- **Goal**: It works.\n- **Dependencies**: {dependencies}\n\n"
        )
    };
    let text: String = (1..).zip(dependencies).map(format_unit).collect();
    PlanSummary::from_plan(&Plan::parse(Path::new("parts.md"), &text))
}
