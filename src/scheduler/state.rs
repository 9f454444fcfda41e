//! The scheduler: takes inputs for the units of one plan, and returns changes to store and effects
//! to perform.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::baseline_state::{BASELINE, BaselineSession};
use super::orchestrator::state::{ORCHESTRATOR, OrchestratorState};
use super::plan_summary::{PlanSummary, UnitSummary};
use crate::config::OrchestratorConfig;
use crate::ids::{Role, StepKey, UnitId, UnitRef};
use crate::logging::LogError;
use crate::model::ChildExit;
use crate::plan::PlanUnitStatus;
use crate::unit::{
    self, Effect, MachineConfig, MachineInput, RequestError, StepResult, Transition, Unit,
    UnitEvent, UnitRequest, UnitState, Units,
};

pub struct Scheduler {
    pub(super) plan: PlanSummary,
    pub(super) unit_indexes: HashMap<UnitId, usize>,
    pub(super) units: Units,
    pub(super) orchestrator: OrchestratorState,
    pub(super) baseline_session: BaselineSession,
    pub(super) settings: SchedulerSettings,
    /// The non-terminated units that this runner drives.
    pub(super) live_ids: BTreeSet<UnitId>,
    /// Indexes into `plan.units` of the units not yet admitted, longest critical path first.
    pub(super) pending_indexes: Vec<usize>,
    /// No more units are started.
    pub(super) is_admission_closed: bool,
    pub(super) is_interrupted: bool,
    pub(super) changes: ChangeSet,
}

#[derive(Clone, Debug, Default)]
pub struct SchedulerSettings {
    pub machine: MachineConfig,
    pub orchestrator: OrchestratorConfig,
    pub composer: Composer,
    pub jobs: usize,
    pub scope: RunScope,
    /// Each role's agent. A rate limit applies to all roles that share an agent.
    pub agents: BTreeMap<Role, String>,
}

/// What picks the next unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Composer {
    /// Every ready unit, longest chain first
    #[default]
    Graph,
    /// The graph, with a record of what the orchestrator would have done
    Shadow,
    /// A model, after every ending, wait and reply
    Orchestrator,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum RunScope {
    #[default]
    All,
    Units(BTreeSet<UnitId>),
    /// Only the units that commands activate, as for `merge` or `stop` when no runner is live.
    CommandsOnly,
}

/// The changes since the last [`Scheduler::take_changes`]. They must be stored before any of
/// `effects` is performed.
#[derive(Debug, Default)]
pub struct ChangeSet {
    /// Ids of the changed units. An id that the scheduler no longer has is pending again.
    pub units: BTreeSet<UnitId>,
    pub orchestrator_changed: bool,
    /// An event that concerns no unit has the id [`ORCHESTRATOR`] or [`BASELINE`].
    pub events: Vec<(UnitId, UnitEvent)>,
    pub effects: Vec<Effect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunResult {
    Done,
    Failed,
    NeedsUser,
    Interrupted,
}

impl Scheduler {
    /// Creates a scheduler that continues from the stored `units` and `orchestrator` state.
    pub fn from_stored_state(
        plan: PlanSummary,
        units: Units,
        orchestrator: OrchestratorState,
        settings: SchedulerSettings,
        now: Timestamp,
    ) -> Self {
        let mut scheduler = Self {
            plan,
            unit_indexes: HashMap::new(),
            units,
            orchestrator,
            baseline_session: BaselineSession::default(),
            settings,
            live_ids: BTreeSet::new(),
            pending_indexes: Vec::new(),
            is_admission_closed: false,
            is_interrupted: false,
            changes: ChangeSet::default(),
        };
        scheduler.rebuild_index();
        let mut resumed_ids: Vec<_> =
            scheduler.units.keys().filter(|id| scheduler.is_in_scope(id)).cloned().collect();
        // Units whose child may still be running come first, so that they get the job slots.
        let is_idle = |id: &UnitId| {
            scheduler.units[id].get_state().get_step().is_none_or(|step| !step.kind.is_child())
        };
        resumed_ids
            .sort_by_key(|id| (is_idle(id), scheduler.unit_indexes.get(id).copied(), id.clone()));
        for id in resumed_ids {
            scheduler.apply_input(&id, MachineInput::Resumed, now);
        }
        scheduler.skip_checked_units(now);
        scheduler.resume_orchestrator(now);
        scheduler
    }

    /// Replaces the plan after an edit. Admitted units keep the values that they were admitted
    /// with.
    pub fn set_plan(&mut self, plan: PlanSummary, now: Timestamp) {
        self.plan = plan;
        self.rebuild_index();
        self.skip_checked_units(now);
    }

    pub fn settings(&self) -> &SchedulerSettings {
        &self.settings
    }

    pub fn settings_mut(&mut self) -> &mut SchedulerSettings {
        &mut self.settings
    }

    pub fn plan(&self) -> &PlanSummary {
        &self.plan
    }

    pub fn units(&self) -> &Units {
        &self.units
    }

    pub fn orchestrator(&self) -> &OrchestratorState {
        &self.orchestrator
    }

    pub fn iter_live_units(&self) -> impl Iterator<Item = &Unit> {
        self.live_ids.iter().map(|id| &self.units[id])
    }

    pub fn take_changes(&mut self) -> ChangeSet {
        std::mem::take(&mut self.changes)
    }

    /// Applies an input that cannot be rejected.
    pub fn apply_input(&mut self, id: &UnitId, input: MachineInput, now: Timestamp) {
        self.try_apply_input(id, input, now).ok_or_log("apply an input to a unit");
    }

    pub fn handle_step_result(&mut self, key: StepKey, result: StepResult, now: Timestamp) {
        // Credentials that the provider rejects for one unit would be rejected for all.
        self.is_admission_closed |= matches!(&result, StepResult::Child(child_result) if matches!(child_result.exit, ChildExit::Refused(_)))
            && key.owner.unit.as_str() != ORCHESTRATOR;
        match key.owner.unit.clone() {
            id if id.as_str() == ORCHESTRATOR => self.handle_turn_result(&key, result, now),
            id if id.as_str() == BASELINE => self.handle_baseline_result(&key, result, now),
            id => self.apply_input(&id, MachineInput::StepFinished(key, Box::new(result)), now),
        }
    }

    /// Handles expired deadlines, and starts the units that can start.
    pub fn schedule_units(&mut self, now: Timestamp) {
        if self.is_interrupted {
            return;
        }
        let is_due =
            |unit: &&Unit| get_deadline(unit.get_state()).is_some_and(|deadline| deadline <= now);
        for id in self
            .iter_live_units()
            .filter(is_due)
            .map(|unit| unit.name.unit.clone())
            .collect::<Vec<_>>()
        {
            self.apply_input(&id, MachineInput::DeadlineCheck, now);
        }
        self.schedule_baseline(now);
        match self.settings.composer {
            _ if self.settings.scope == RunScope::CommandsOnly => {}
            _ if self.is_admission_closed => self.cancel_turn(),
            Composer::Graph => drop(self.start_ready_units(now)),
            Composer::Shadow => self.schedule_with_shadow(now),
            // A turn that could start no unit would be wasted.
            Composer::Orchestrator
                if self.is_baseline_running() && !self.is_admitted_by_baseline(None) => {}
            Composer::Orchestrator => {
                self.baseline_session.has_refused_orchestrator |= self.has_baseline_failed();
                self.begin_turn(None, now)
            }
        }
        // The units that were just admitted may need it.
        self.schedule_baseline(now);
    }

    pub fn get_next_deadline(&self) -> Option<Timestamp> {
        if self.is_interrupted {
            return None;
        }
        let orchestrator_wait = self
            .orchestrator
            .state
            .iter()
            .filter(|state| state.is_active() && self.is_orchestrated());
        self.iter_live_units()
            .map(|unit| unit.get_state())
            .chain(orchestrator_wait)
            .filter_map(get_deadline)
            .chain(self.get_baseline_deadline())
            .min()
    }

    /// Whether any unit, or the orchestrator, will make progress without user input.
    pub fn is_active(&self) -> bool {
        let can_progress = |state: &UnitState| {
            state.get_step().is_some() || (state.is_active() && !self.is_interrupted)
        };
        let is_orchestrator_active = self.settings.scope != RunScope::CommandsOnly
            && self.orchestrator.state.as_ref().is_some_and(|state| {
                state.get_step().is_some() || (self.is_orchestrated() && can_progress(state))
            });
        is_orchestrator_active
            || self.is_baseline_running()
            || self.get_baseline_deadline().is_some()
            || self.iter_live_units().any(|unit| can_progress(unit.get_state()))
    }

    /// Whether user input could let the run continue.
    pub fn is_waiting_for_user(&self) -> bool {
        let orchestrator_waits = self.is_orchestrated()
            && self
                .orchestrator
                .state
                .as_ref()
                .is_some_and(|state| state.get_wait_reason().is_some());
        !self.is_interrupted && (orchestrator_waits || !self.live_ids.is_empty())
    }

    pub fn get_run_result(&self) -> RunResult {
        let has_failed = |unit: &Unit| {
            unit.get_state()
                .get_terminal_state()
                .is_some_and(|terminal_state| !terminal_state.is_done())
        };
        if self.is_interrupted {
            RunResult::Interrupted
        } else if self.units.iter().any(|(id, unit)| self.is_in_scope(id) && has_failed(unit)) {
            RunResult::Failed
        } else if self.is_waiting_for_user() {
            RunResult::NeedsUser
        } else if self.pending_indexes.is_empty() {
            RunResult::Done
        } else if self.has_baseline_failed() {
            RunResult::NeedsUser
        } else {
            RunResult::Failed
        }
    }

    pub fn is_in_scope(&self, id: &UnitId) -> bool {
        match &self.settings.scope {
            RunScope::All => true,
            RunScope::Units(units) => units.contains(id),
            RunScope::CommandsOnly => self.live_ids.contains(id),
        }
    }

    pub(super) fn try_apply_input(
        &mut self,
        id: &UnitId,
        input: MachineInput,
        now: Timestamp,
    ) -> Result<(), RequestError> {
        self.settings.machine.rate_limited_roles = self.collect_rate_limits();
        self.settings.machine.baseline = self.orchestrator.baseline.report.clone();
        self.settings.machine.is_baseline_current = self.baseline_session.owns_report;
        let Some(unit) = self.units.get_mut(id) else { return Ok(()) };
        let changes_without_events =
            matches!(input, MachineInput::Progress(..) | MachineInput::Request(_));
        let transition = unit::apply_input(unit, input, &self.settings.machine, now)?;
        let started_after_interrupt = self.is_interrupted
            && unit.get_state().get_step().is_some()
            && unit.get_pending_termination().is_none();
        if unit.get_state().get_terminal_state().is_some() {
            self.live_ids.remove(id);
        } else {
            self.live_ids.insert(id.clone());
        }
        if changes_without_events || transition != Transition::default() {
            self.changes.units.insert(id.clone());
        }
        self.changes.effects.extend(transition.effects);
        for event in transition.events {
            self.record_event(id, event);
        }
        if started_after_interrupt {
            self.apply_input(id, MachineInput::Request(UnitRequest::Interrupt), now);
        }
        Ok(())
    }

    pub(super) fn record_event(&mut self, id: &UnitId, event: UnitEvent) {
        if let UnitEvent::State { state, step, round, .. } = &event {
            tracing::debug!(
                unit = %id,
                state = state.name.as_deref().unwrap_or("pending"),
                step = step.as_ref().map(tracing::field::display),
                round,
                cause = state.cause.as_deref(),
                "transition"
            );
        }
        self.baseline_session.is_target_stale |=
            matches!(&event, UnitEvent::State { state, .. } if state.has_landed());
        self.wake_for_event(id, &event);
        self.changes.events.push((id.clone(), event));
    }

    pub(super) fn get_summary(&self, id: &UnitId) -> Option<&UnitSummary> {
        self.unit_indexes.get(id).map(|&index| &self.plan.units[index])
    }

    pub(super) fn build_unit_ref(&self, id: &UnitId) -> UnitRef {
        UnitRef { plan: self.plan.id.clone(), unit: id.clone() }
    }

    pub(super) fn is_orchestrated(&self) -> bool {
        self.settings.composer == Composer::Orchestrator
            && self.settings.scope != RunScope::CommandsOnly
            && !self.is_admission_closed
    }

    pub(super) fn rebuild_index(&mut self) {
        let summaries = &self.plan.units;
        self.unit_indexes = summaries
            .iter()
            .enumerate()
            .map(|(index, summary)| (summary.id.clone(), index))
            .collect();
        let is_pending = |summary: &UnitSummary| {
            summary.status == PlanUnitStatus::Open
                && !self.units.contains_key(&summary.id)
                && self.is_in_scope(&summary.id)
        };
        let mut pending_indexes: Vec<_> =
            (0..summaries.len()).filter(|&index| is_pending(&summaries[index])).collect();
        pending_indexes
            .sort_by_key(|&index| std::cmp::Reverse(summaries[index].critical_path_length));
        self.pending_indexes = pending_indexes;
    }

    /// Skips each admitted unit that the plan now marks as done, unless it has a running child.
    fn skip_checked_units(&mut self, now: Timestamp) {
        let is_idle = |unit: &Unit| {
            !unit.get_state().is_done()
                && unit.get_state().get_step().is_none_or(|step| !step.kind.is_child())
        };
        let checked_units = self.plan.units.iter().filter(|summary| {
            summary.status == PlanUnitStatus::Done && self.is_in_scope(&summary.id)
        });
        let ids: Vec<_> = checked_units
            .filter(|summary| self.units.get(&summary.id).is_some_and(is_idle))
            .map(|summary| summary.id.clone())
            .collect();
        for id in ids {
            self.record_event(&id, UnitEvent::Note { text: "the plan now says it is done".into() });
            self.apply_input(&id, MachineInput::Request(UnitRequest::MarkedDone), now);
        }
    }

    fn collect_rate_limits(&self) -> Vec<(Role, Timestamp)> {
        let agents = &self.settings.agents;
        let limits = self.iter_live_units().filter_map(|unit| {
            Some((agents.get(&unit.get_rate_limited_role()?)?, get_deadline(unit.get_state())?))
        });
        limits
            .flat_map(|(agent, until)| {
                agents
                    .iter()
                    .filter(move |(_, role_agent)| *role_agent == agent)
                    .map(move |(&role, _)| (role, until))
            })
            .collect()
    }
}

fn get_deadline(state: &UnitState) -> Option<Timestamp> {
    state.get_wait().map(|wait| wait.deadline)
}
