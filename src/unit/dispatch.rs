//! The state machine's entry point, which routes each input and step result to its handler.

use jiff::Timestamp;

use super::dialogue::QuestionKind;
use super::event::UnitEvent;
use super::input::{MachineInput, StepResult};
use super::machine::{Machine, MachineConfig, NextState, Transition};
use super::model::Unit;
use super::request::RequestError;
use super::state::{
    ChildProgress, RetryTarget, Step, StepKind, TerminalState, Termination, WaitReason, WaitState,
};
use crate::ids::StepKey;
use crate::model::{CheckStatus, PullRequest, StepError};

/// Applies `input` to `unit`. A rejected request leaves `unit` unchanged.
pub fn apply_input(
    unit: &mut Unit,
    input: MachineInput,
    config: &MachineConfig,
    now: Timestamp,
) -> Result<Transition, RequestError> {
    let current_step = unit.get_state().get_step().cloned();
    let find_current_step = |key: &StepKey| current_step.clone().filter(|step| step.key == *key);
    let mut machine = Machine { unit, config, now, transition: Transition::default() };
    match input {
        MachineInput::Resumed => machine.handle_resume(),
        MachineInput::StepFinished(key, result) => {
            if let Some(step) = find_current_step(&key) {
                machine.handle_step_result(step, *result);
            }
        }
        MachineInput::Progress(key, _) if find_current_step(&key).is_none() => {}
        MachineInput::Progress(_, progress) => machine.handle_progress(progress),
        MachineInput::Polled(snapshot) => machine.handle_poll_result(&snapshot),
        MachineInput::MergeLost => machine.handle_lost_merge(),
        MachineInput::DeadlineCheck => machine.handle_deadline(),
        MachineInput::Request(request) => machine.handle_request(request)?,
    }
    Ok(machine.transition)
}

impl Machine<'_> {
    fn handle_progress(&mut self, progress: ChildProgress) {
        if let Some(step) = self.unit.lifecycle.get_step_mut() {
            step.progress.apply_update(progress);
        }
    }

    fn handle_step_result(&mut self, step: Step, result: StepResult) {
        if !matches!(
            result,
            StepResult::Snapshot(_)
                | StepResult::Failed(_)
                | StepResult::Child(_)
                | StepResult::RefMoved
        ) {
            self.unit.budget_usage.retry_count = 0;
        }
        // A unit cannot terminate while it may have work off its branch, or is still in the queue.
        let delays_termination = (step.kind == StepKind::Dequeue && self.unit.is_cancelled())
            || (matches!(result, StepResult::Failed(_))
                && (step.kind.is_child() || self.unit.has_unapplied_work()));
        let next = self.route_step_result(step, result);
        // Otherwise a stop that was requested during the step takes precedence over `next`.
        let is_stopping =
            self.unit.get_pending_termination().is_some_and(|pending| pending.state.is_requested());
        self.enter_state(if is_stopping && !delays_termination {
            NextState::Reevaluate
        } else {
            next
        });
    }

    fn route_step_result(&mut self, step: Step, result: StepResult) -> NextState {
        match result {
            StepResult::Child(child_result) => {
                return self.handle_child_result(&step, child_result);
            }
            StepResult::Squashed(squash_commit) => return self.handle_squash(squash_commit),
            StepResult::Dequeued => return self.handle_dequeue(),
            StepResult::MergeBlocked(cause) => {
                return NextState::Wait(WaitReason::UserMerge, cause);
            }
            StepResult::Failed(error) if step.kind.is_child() => {
                return self.suspend_child(step, error);
            }
            StepResult::Failed(error) => return self.handle_step_error(&step, error),
            StepResult::Snapshot(snapshot) => self.handle_snapshot(*snapshot),
            StepResult::Rebased(head) => self.handle_rebase(head),
            StepResult::Conflicted(conflict) => self.handle_conflict(conflict),
            StepResult::GuardFinished(evidence) => self.handle_guard_result(evidence),
            StepResult::Pushed(pull_request) => self.handle_push(pull_request),
            StepResult::Posted => drop(self.unit.comments.outbox.remove(0)),
            StepResult::Merged(commit) => self.handle_merge(commit),
            StepResult::Queued => self.handle_enqueue(),
            StepResult::RefMoved => self.unit.snapshot.mark_stale(),
        }
        NextState::Reevaluate
    }

    fn handle_push(&mut self, pull_request: PullRequest) {
        let head = self.get_snapshot().head.clone();
        self.emit_event(UnitEvent::Pushed {
            head: head.clone(),
            pull_request: pull_request.number,
            url: pull_request.url.clone(),
        });
        self.unit.evidence.pushed_head = Some(head.clone());
        let forge = &mut self.get_snapshot_mut().forge;
        (forge.head, forge.pull_request) = (Some(head), Some(pull_request));
        forge.checks = CheckStatus::Pending("checks to start".into());
    }

    /// Waits to reattach to the child of `step`, which may still be running despite `error`.
    fn suspend_child(&mut self, step: Step, error: StepError) -> NextState {
        let step = Box::new(Step::new(step.key, step.kind, step.started_at));
        match error {
            StepError::Retryable { until, cause } => {
                self.schedule_retry(until, cause, Some(RetryTarget::SuspendedStep(step)))
            }
            StepError::Blocked(cause) | StepError::Refused(cause) => {
                NextState::BlockOnChild { cause, step }
            }
        }
    }

    fn handle_step_error(&mut self, step: &Step, error: StepError) -> NextState {
        let is_final_comment =
            step.kind == StepKind::PostComment && self.unit.get_pending_termination().is_some();

        match error {
            StepError::Retryable { until, cause } => self.schedule_retry(until, cause, None),
            StepError::Refused(cause) if is_final_comment => {
                self.emit_note(format!("a comment was not posted: {cause}"));
                self.unit.comments.outbox.remove(0);
                NextState::Reevaluate
            }
            StepError::Refused(cause)
                if !self.unit.has_unapplied_work()
                    && self.unit.get_pending_termination().is_none() =>
            {
                NextState::Terminate(Termination::new(TerminalState::Refused, cause))
            }
            StepError::Blocked(cause) | StepError::Refused(cause) => {
                NextState::Wait(WaitReason::Blocked, cause)
            }
        }
    }

    fn handle_deadline(&mut self) {
        let Some(WaitState { reason, cause, deadline, .. }) =
            self.unit.get_state().get_wait().cloned()
        else {
            return;
        };
        if self.now < deadline {
            return;
        }
        self.unit.lifecycle.take_last_wait();
        match reason {
            WaitReason::RateLimit => {}
            WaitReason::Checks | WaitReason::Queue => {
                let advice = "Resume to wait again, or reply with what to change.";
                self.ask_question(
                    QuestionKind::Forge,
                    format!("Timed out waiting for {cause}. {advice}"),
                );
            }
            // A unit must not terminate while it has unapplied work, so the wait restarts.
            _ if self.unit.has_unapplied_work() => {}
            WaitReason::Question | WaitReason::UserMerge | WaitReason::Blocked => {
                let cause = format!("timed out after 7 days waiting for user input: {cause}");
                let termination = self.unit.lifecycle.take_pending_termination();
                let termination =
                    termination.unwrap_or(Termination::new(TerminalState::BudgetExceeded, cause));
                return self.enter_state(NextState::Terminate(termination));
            }
        }
        self.refresh_snapshot();
    }
}
