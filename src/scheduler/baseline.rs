//! Runs set-up and gates on the base, and limits admission until they pass.
//!
//! One unit starts beside the baseline. If the baseline fails, that unit may still repair the base,
//! so the baseline runs again when a unit lands or the user retries one.

use std::time::Duration;

use jiff::Timestamp;

use super::baseline_state::{Attachment, BASELINE, BaselineChild, BaselineStatus, BaselineTarget};
use super::state::{Composer, RunScope, Scheduler};
use crate::ids::{StepKey, UnitId};
use crate::model::{BaselineReport, ChildExit, StepError};
use crate::unit::{ChildProgress, Effect, Step, StepKind, StepResult, UnitEvent, UnitState};

const MAX_CRASH_RESTARTS: u32 = 2;
/// With [`INITIAL_BACKOFF`] doubling, these retries take about 20 minutes.
const MAX_RETRIES: u32 = 8;
const INITIAL_BACKOFF: Duration = Duration::from_secs(5);

impl Scheduler {
    /// Sets what must pass before units start freely. `None` means that there is nothing to run,
    /// or that all of it has a cached pass.
    pub fn set_baseline_target(&mut self, target: Option<BaselineTarget>) {
        let session = &mut self.baseline_session;
        (session.is_target_stale, session.owns_report, session.error_count) = (false, false, 0);
        if session.attachment == Attachment::Unreachable {
            session.attachment = Attachment::Detached;
        }
        match target {
            Some(target) => session.status = BaselineStatus::Pending(target),
            None => {
                self.changes.orchestrator_changed |=
                    self.orchestrator.baseline.report.take().is_some();
                self.mark_baseline_passed();
            }
        }
    }

    /// Whether the caller must read the base again and call [`Self::set_baseline_target`].
    pub fn needs_baseline_target(&self) -> bool {
        let session = &self.baseline_session;
        session.is_target_stale
            && !self.has_baseline_passed()
            && !self.is_baseline_running()
            && !self.is_interrupted
    }

    /// Whether a unit's step of `kind` must wait for the running baseline. Gates do, so that they
    /// reuse its build and its results.
    pub fn must_wait_for_baseline(&self, kind: &StepKind) -> bool {
        let child = self.orchestrator.baseline.child.as_ref();
        child.filter(|_| self.is_baseline_running()).is_some_and(|child| {
            matches!(kind, StepKind::Gates { .. }) || (kind.is_child() && child.target.is_exclusive)
        })
    }

    pub(super) fn is_baseline_running(&self) -> bool {
        self.baseline_session.attachment == Attachment::Attached
    }

    pub fn handle_baseline_progress(&mut self, key: &StepKey, progress: ChildProgress) {
        let child = self.orchestrator.baseline.child.as_mut();
        if let Some(child) = child.filter(|child| child.step.key == *key) {
            child.step.progress.apply_update(progress);
            self.changes.orchestrator_changed = true;
        }
    }

    /// Whether the baseline lets the pending unit `id` start. `None` stands for a new unit.
    pub(super) fn is_admitted_by_baseline(&self, id: Option<&UnitId>) -> bool {
        let session = &self.baseline_session;
        self.has_baseline_passed()
            || (!session.has_first_unit && self.live_ids.is_empty())
            || id.is_some_and(|id| session.requested_ids.contains(id))
    }

    pub(super) fn has_baseline_passed(&self) -> bool {
        self.baseline_session.status == BaselineStatus::Passed
    }

    pub(super) fn has_baseline_failed(&self) -> bool {
        self.baseline_session.status == BaselineStatus::Failed
    }

    pub(super) fn get_baseline_deadline(&self) -> Option<Timestamp> {
        match self.baseline_session.attachment {
            Attachment::RetryAt(deadline) if !self.is_interrupted => Some(deadline),
            _ => None,
        }
    }

    /// Starts, reattaches or cancels the baseline's child, as the units require.
    pub(super) fn schedule_baseline(&mut self, now: Timestamp) {
        if self.settings.scope == RunScope::CommandsOnly {
            return;
        }
        self.baseline_session.has_first_unit |= !self.live_ids.is_empty();
        let target = match &self.baseline_session.status {
            BaselineStatus::Pending(target) => Some(target),
            BaselineStatus::Passed | BaselineStatus::Failed => None,
        };
        let Some(child) = &self.orchestrator.baseline.child else {
            if let Some(target) = target.filter(|target| self.should_start_baseline(target)) {
                self.start_baseline(target.clone(), now);
            }
            return;
        };
        let is_current = target.is_some_and(|target| {
            target.fingerprint == child.target.fingerprint && target.gates == child.target.gates
        });
        let has_units = self.iter_live_units().any(|unit| {
            // After `stop`, units that wait for the user do not keep the runner alive.
            !self.is_admission_closed || unit.get_state().is_active()
        });
        let is_needed =
            is_current && !child.is_cancelled && (has_units || self.has_withheld_units());
        match self.baseline_session.attachment {
            Attachment::Unreachable => {}
            Attachment::RetryAt(deadline) if deadline > now && is_needed => {}
            _ if is_needed => self.attach_baseline(),
            _ => self.cancel_baseline(),
        }
    }

    /// Stops the child, if there is one, and collects it.
    pub(super) fn cancel_baseline(&mut self) {
        let is_attached = self.is_baseline_running();
        let Some(child) = &mut self.orchestrator.baseline.child else { return };
        if !(child.is_cancelled && is_attached) {
            (child.is_cancelled, self.changes.orchestrator_changed) = (true, true);
            self.changes.effects.push(Effect::Stop(child.step.key.clone()));
        }
        self.attach_baseline();
    }

    pub(super) fn handle_baseline_result(
        &mut self,
        key: &StepKey,
        result: StepResult,
        now: Timestamp,
    ) {
        let stored_child = self.orchestrator.baseline.child.clone();
        let Some(child) = stored_child.filter(|child| child.step.key == *key) else { return };
        let child_result = match result {
            StepResult::Child(child_result) => child_result,
            StepResult::Failed(error) => return self.handle_baseline_error(child, error, now),
            _ => return,
        };
        (self.orchestrator.baseline.child, self.changes.orchestrator_changed) = (None, true);
        self.baseline_session.attachment = Attachment::Detached;
        self.record_baseline_event(UnitEvent::from_child_result(key, &child_result));
        if child.is_cancelled {
            return;
        }
        let session = &mut self.baseline_session;
        if matches!(child_result.exit, ChildExit::Crashed(_) | ChildExit::Stopped) {
            session.error_count += 1;
            if session.error_count <= MAX_CRASH_RESTARTS {
                return;
            }
        }
        let diagnoses = child.step.progress.diagnoses;
        let report = BaselineReport::from_exit(child.target.commit, child_result.exit, diagnoses);
        // The user may have fixed the environment between the two runners.
        if session.owns_child || (report.has_passed() && report.iter_excluded().next().is_none()) {
            self.record_baseline_report(report);
        }
    }

    /// Whether some unit could start if the baseline passed.
    fn has_withheld_units(&self) -> bool {
        let has_candidates = match self.settings.composer {
            Composer::Orchestrator => {
                !self.pending_indexes.is_empty() || !self.orchestrator.wake_reasons.is_empty()
            }
            Composer::Graph | Composer::Shadow => self.iter_ready_units().next().is_some(),
        };
        !self.is_admission_closed && !self.is_admitted_by_baseline(None) && has_candidates
    }

    /// A run that only verifies or merges finished work gains nothing from a baseline.
    fn should_start_baseline(&self, target: &BaselineTarget) -> bool {
        let mut steps = self.iter_live_units().filter_map(|unit| unit.get_state().get_step());
        let benefits = |step: &Step| match step.kind {
            StepKind::Agent { role, .. } if role.is_writer() => true,
            _ => target.is_exclusive && step.kind.is_child(),
        };
        (!self.is_admission_closed && steps.any(benefits)) || self.has_withheld_units()
    }

    fn start_baseline(&mut self, target: BaselineTarget, now: Timestamp) {
        self.orchestrator.baseline.step_count += 1;
        let lease = self.settings.machine.budget.gates_timeout;
        let kind = StepKind::Gates { gates: target.gates.clone(), lease, on_base: true };
        let key = StepKey {
            owner: self.build_unit_ref(&UnitId::new(BASELINE)),
            round: 0,
            kind: kind.get_name().into(),
            sequence_number: self.orchestrator.baseline.step_count,
        };
        let step = Step::new(key.clone(), kind, now);
        let state = UnitState::Working(step.clone()).to_view();
        self.record_baseline_event(UnitEvent::State {
            state,
            step: Some(key),
            round: 0,
            reentered: false,
        });
        self.orchestrator.baseline.child =
            Some(BaselineChild { step, target, is_cancelled: false });
        (self.baseline_session.owns_child, self.changes.orchestrator_changed) = (true, true);
        self.attach_baseline();
    }

    fn attach_baseline(&mut self) {
        if let Some(child) = &self.orchestrator.baseline.child
            && !self.is_baseline_running()
        {
            self.changes.effects.push(Effect::Perform(child.step.clone()));
            self.baseline_session.attachment = Attachment::Attached;
        }
    }

    /// The child may still be running despite `error`, so it stays on record.
    fn handle_baseline_error(&mut self, child: BaselineChild, error: StepError, now: Timestamp) {
        let session = &mut self.baseline_session;
        let is_pending = matches!(session.status, BaselineStatus::Pending(_));
        if let StepError::Retryable { until, .. } = &error
            && session.error_count < MAX_RETRIES
            && !child.is_cancelled
        {
            let backoff = INITIAL_BACKOFF * 2u32.pow(session.error_count);
            let deadline = until.filter(|&until| until > now).unwrap_or(now + backoff);
            session.error_count += 1;
            session.attachment = Attachment::RetryAt(deadline);
            return;
        }
        session.attachment = Attachment::Unreachable;
        if is_pending {
            let exit = ChildExit::Blocked(error.to_string());
            let report = BaselineReport::from_exit(child.target.commit, exit, Vec::new());
            self.record_baseline_report(report);
        }
    }

    fn record_baseline_report(&mut self, report: BaselineReport) {
        self.record_baseline_event(UnitEvent::Baseline(Box::new(report.clone())));
        if report.has_passed() {
            self.mark_baseline_passed();
        } else {
            self.baseline_session.status = BaselineStatus::Failed;
        }
        self.orchestrator.baseline.report = Some(report);
        (self.baseline_session.owns_report, self.changes.orchestrator_changed) = (true, true);
    }

    fn mark_baseline_passed(&mut self) {
        if std::mem::take(&mut self.baseline_session.has_refused_orchestrator) {
            self.wake_orchestrator("the baseline passed, so more units can start".into());
        }
        self.baseline_session.status = BaselineStatus::Passed;
    }

    fn record_baseline_event(&mut self, event: UnitEvent) {
        self.changes.events.push((UnitId::new(BASELINE), event));
    }
}
