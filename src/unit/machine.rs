//! The context of one transition, and the operations that all handlers share.

use std::time::Duration;

use jiff::Timestamp;

use super::comments::{CommentBody, PendingComment};
use super::dialogue::{Question, QuestionKind};
use super::event::UnitEvent;
use super::model::Unit;
use super::snapshot::BranchSnapshot;
use super::state::{
    RetryTarget, Step, StepKind, TerminalState, Termination, UnitState, WaitReason, WaitState,
};
use crate::config::{Budget, ReviewConfig};
use crate::ids::{CommitId, Role, StepKey};
use crate::model::BaselineReport;

/// The settings and current conditions of the run.
#[derive(Clone, Debug, Default)]
pub struct MachineConfig {
    pub review: ReviewConfig,
    pub budget: Budget,
    /// False for the local forge.
    pub has_pull_requests: bool,
    /// Roles whose agent is rate limited, and until when.
    pub rate_limited_roles: Vec<(Role, Timestamp)>,
    /// The plan's latest baseline.
    pub baseline: Option<BaselineReport>,
    /// `baseline` ran under this runner, so its results stand for the base.
    pub is_baseline_current: bool,
}

impl MachineConfig {
    /// Returns the baseline if its results stand for `commit`.
    pub(super) fn get_current_baseline(&self, commit: &CommitId) -> Option<&BaselineReport> {
        self.baseline.as_ref().filter(|report| self.is_baseline_current && report.commit == *commit)
    }
}

/// The result of one input. The unit and the events must be stored together before any effect is
/// performed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transition {
    pub events: Vec<UnitEvent>,
    pub effects: Vec<Effect>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Run the step, or collect its result if it already ran, and report
    /// [`MachineInput::StepFinished`].
    Perform(Step),
    Stop(StepKey),
    Steer {
        key: StepKey,
        reply_number: u32,
        text: String,
    },
}

impl Effect {
    /// Whether the effect could happen twice if its ledger record were lost in a power failure.
    pub fn is_irreversible(&self) -> bool {
        matches!(self, Self::Perform(step)
            if step.kind.is_child() || matches!(step.kind, StepKind::Push | StepKind::PostComment | StepKind::Land))
    }
}

const USER_WAIT_TIMEOUT: Duration = Duration::from_hours(7 * 24);
const INITIAL_BACKOFF: Duration = Duration::from_secs(5);
const MAX_BACKOFF: Duration = Duration::from_mins(30);
/// Consecutive retries before the unit is blocked: about one day of backoff if no reset time is
/// given.
const MAX_RETRIES: u32 = 56;

pub(super) struct Machine<'a> {
    pub unit: &'a mut Unit,
    pub config: &'a MachineConfig,
    pub now: Timestamp,
    pub transition: Transition,
}

/// What a handler decides the unit does next.
pub(super) enum NextState {
    Run(StepKind),
    Wait(WaitReason, String),
    /// Wait until `deadline`, then retry.
    Backoff {
        deadline: Timestamp,
        cause: String,
        target: Option<RetryTarget>,
    },
    /// Block until the user intervenes, then reattach to the unreachable child of `step`.
    BlockOnChild {
        cause: String,
        step: Box<Step>,
    },
    Terminate(Termination),
    /// The handler changed the unit's record, for example by adding evidence, a question or a
    /// pending termination, so the next step must be selected from the start.
    Reevaluate,
}

impl Machine<'_> {
    /// Backs off after a transient error, or blocks the unit after [`MAX_RETRIES`] in a row.
    pub(super) fn schedule_retry(
        &mut self,
        until: Option<Timestamp>,
        cause: String,
        target: Option<RetryTarget>,
    ) -> NextState {
        let retry_count = self.unit.budget_usage.retry_count;
        if retry_count >= MAX_RETRIES {
            self.unit.budget_usage.retry_count = 0;
            let cause = format!("{cause}, after {retry_count} retries");
            return match target {
                Some(RetryTarget::SuspendedStep(step)) => NextState::BlockOnChild { cause, step },
                _ => NextState::Wait(WaitReason::Blocked, cause),
            };
        }
        self.unit.budget_usage.retry_count += 1;
        let backoff = (INITIAL_BACKOFF * 2u32.pow(retry_count.min(10))).min(MAX_BACKOFF);
        let deadline =
            until.filter(|&until| until > self.now).unwrap_or(self.compute_deadline(backoff));
        NextState::Backoff { deadline, cause, target }
    }

    pub(super) fn refresh_snapshot(&mut self) {
        self.unit.snapshot.mark_stale();
        self.advance_state();
    }

    /// Reattaches to a suspended child, or else enters the state that the unit's record calls for.
    pub(super) fn advance_state(&mut self) {
        match self.unit.get_suspended_step().cloned() {
            Some(step) => {
                self.perform_step(step.clone());
                self.set_state(UnitState::Working(step), false);
            }
            None => self.enter_state(NextState::Reevaluate),
        }
    }

    pub(super) fn enter_state(&mut self, mut next: NextState) {
        // Each reevaluation follows a change that an earlier selection stage handles, so this ends.
        loop {
            return match next {
                NextState::Reevaluate => {
                    next = self.select_next_state();
                    continue;
                }
                NextState::Run(kind) => self.start_step(kind),
                NextState::Wait(reason, cause) => self.start_wait(reason, cause, None),
                NextState::BlockOnChild { cause, step } => {
                    let target = RetryTarget::SuspendedStep(step);
                    self.start_wait(WaitReason::Blocked, cause, Some(target));
                }
                NextState::Backoff { deadline, cause, target: retry_target } => {
                    let wait =
                        WaitState { reason: WaitReason::RateLimit, cause, deadline, retry_target };
                    self.set_state(UnitState::Waiting(wait), false);
                }
                NextState::Terminate(termination) => {
                    self.set_state(UnitState::Terminated(termination), false);
                }
            };
        }
    }

    fn start_step(&mut self, kind: StepKind) {
        if kind.is_child() {
            self.unit.lifecycle.take_last_wait();
        }
        self.unit.snapshot.mark_step_started();
        let step = Step::new(self.allocate_step_key(kind.get_name()), kind, self.now);
        self.perform_step(step.clone());
        self.set_state(UnitState::Working(step), false);
    }

    /// Enters a wait. If it is the same as the last one, it keeps that one's deadline.
    fn start_wait(&mut self, reason: WaitReason, cause: String, retry_target: Option<RetryTarget>) {
        let timeout =
            if reason.needs_user() { USER_WAIT_TIMEOUT } else { self.config.budget.checks_timeout };
        let previous_deadline = self
            .unit
            .get_last_wait()
            .filter(|last| last.reason == reason && (last.cause == cause || !reason.needs_user()))
            .map(|last| last.deadline);
        let deadline = previous_deadline.unwrap_or(self.compute_deadline(timeout));
        let wait = WaitState { reason, cause, deadline, retry_target };
        self.set_state(UnitState::Waiting(wait), previous_deadline.is_some());
    }

    pub(super) fn perform_step(&mut self, step: Step) {
        if step.kind.is_child() && self.unit.get_pending_termination().is_some() {
            self.transition.effects.push(Effect::Stop(step.key.clone()));
        }
        self.transition.effects.push(Effect::Perform(step));
    }

    fn set_state(&mut self, state: UnitState, reentered: bool) {
        let step = state.get_step().map(|step| step.key.clone());
        self.emit_event(UnitEvent::State {
            state: state.to_view(),
            step,
            round: self.unit.round,
            reentered,
        });
        self.unit.lifecycle.enter_state(state);
    }

    /// Sets the state in which the unit will terminate, unless one of equal or higher priority is
    /// already set.
    pub(super) fn set_pending_termination(
        &mut self,
        terminal_state: TerminalState,
        mut cause: String,
    ) {
        let get_priority = |terminal_state| match terminal_state {
            // Lowest, because the next run resumes an interrupted unit and would bypass a round cap
            // or a budget.
            TerminalState::Interrupted => 0,
            _ if terminal_state.has_landed() => 2,
            _ => 1,
        };
        if self
            .unit
            .get_pending_termination()
            .is_some_and(|existing| get_priority(existing.state) >= get_priority(terminal_state))
        {
            return;
        }
        if terminal_state.has_landed() {
            self.enqueue_comment(CommentBody::Handoff);
        }
        if let Some(cancellation) =
            self.unit.get_pending_termination().filter(|_| self.unit.is_cancelled())
        {
            cause += &format!(", before it could be {}", cancellation.state.as_str());
        }
        self.unit.lifecycle.set_pending_termination(Termination::new(terminal_state, cause));
    }

    pub(super) fn ask_question(&mut self, kind: QuestionKind, text: String) {
        self.enqueue_comment(CommentBody::Question(text.clone()));
        self.unit.dialogue.question = Some(Question { text, kind });
    }

    /// Schedules a fix, unless a writing agent is already pending.
    pub(super) fn schedule_fix(&mut self) {
        if self.unit.get_pending_agent_run().is_none() {
            self.unit.work.schedule_fix();
            // The validation error of a reviewer's result must not reach the next writing agent.
            self.unit.agent.validation_error = None;
        }
    }

    pub(super) fn enqueue_comment(&mut self, body: CommentBody) {
        if self.config.has_pull_requests {
            let key = self.allocate_step_key("post");
            self.unit.comments.outbox.push(PendingComment { key, body });
        }
    }

    fn allocate_step_key(&mut self, kind: &str) -> StepKey {
        self.unit.step_count += 1;
        StepKey {
            owner: self.unit.name.clone(),
            round: self.unit.round,
            kind: kind.into(),
            sequence_number: self.unit.step_count,
        }
    }

    pub(super) fn emit_event(&mut self, event: UnitEvent) {
        self.transition.events.push(event);
    }

    pub(super) fn emit_note(&mut self, text: impl Into<String>) {
        self.emit_event(UnitEvent::Note { text: text.into() });
    }

    fn compute_deadline(&self, duration: Duration) -> Timestamp {
        self.now.checked_add(duration).unwrap_or(Timestamp::MAX)
    }

    pub(super) fn get_snapshot(&self) -> &BranchSnapshot {
        self.unit.get_snapshot().expect("only the reconcile step runs before the first snapshot")
    }

    pub(super) fn get_snapshot_mut(&mut self) -> &mut BranchSnapshot {
        self.unit
            .snapshot
            .get_mut()
            .expect("only the reconcile step runs before the first snapshot")
    }
}
