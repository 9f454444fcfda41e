//! The steps from an approved head to a merge, and what must hold at the moment of the merge.

use super::dialogue::QuestionKind;
use super::evidence::MergeAttempt;
use super::machine::{Machine, NextState};
use super::merge_policy::MergePermission;
use super::state::{StepKind, TerminalState, WaitReason};
use crate::guard::GuardFinding;
use crate::ids::CommitId;
use crate::model::{CheckStatus, PullRequestState};

impl Machine<'_> {
    /// Whether the head is the approved commit, and has no guard finding that its reviewer did not
    /// see.
    pub(super) fn is_approved(&self) -> bool {
        let Some((approval, snapshot)) =
            self.unit.evidence.approval.as_ref().zip(self.unit.get_snapshot())
        else {
            return false;
        };
        // Ids and line numbers are ignored, because a rebase changes them.
        let is_same_finding = |left: &GuardFinding, right: &GuardFinding| {
            left.kind == right.kind
                && left.file == right.file
                && left.test == right.test
                && left.detail == right.detail
        };
        approval.head == snapshot.head
            && self.unit.collect_check_findings().iter().all(|finding| {
                approval.guard_findings.iter().any(|reviewed| is_same_finding(reviewed, finding))
            })
    }

    /// Selects the next step for an approved head.
    pub(super) fn select_merge_step(&mut self) -> NextState {
        if self.get_snapshot().is_empty {
            self.set_pending_termination(
                TerminalState::NoChange,
                self.unit.change.no_change_reason.clone().unwrap_or_default(),
            );
            return NextState::Reevaluate;
        }
        let is_permitted = self.get_manual_merge_reason().is_none();
        // The merge lock is taken before the rebase, so that no other merge can invalidate the
        // gates that follow it.
        if is_permitted
            && !self.unit.holds_merge_lock()
            && self.get_snapshot().forge.checks == CheckStatus::Passed
        {
            self.unit.lifecycle.acquire_merge_lock();
            return NextState::Run(StepKind::Reconcile);
        }
        if !is_permitted {
            self.unit.lifecycle.release_merge_lock();
        }
        let snapshot = self.get_snapshot();
        let is_checked = snapshot.forge.head.as_ref() == Some(&snapshot.head)
            && !snapshot
                .forge
                .pull_request
                .as_ref()
                .is_some_and(|pull_request| pull_request.has_conflicts);
        let checks_first = is_permitted && !self.unit.holds_merge_lock() && is_checked;
        if checks_first {
            self.select_step_after_checks()
        } else {
            self.select_verification_step_or_else(Self::select_step_after_checks)
        }
    }

    fn select_step_after_checks(&mut self) -> NextState {
        if !self.unit.snapshot.is_fresh() {
            return NextState::Run(StepKind::Reconcile);
        }
        match self.get_snapshot().forge.checks.clone() {
            CheckStatus::Passed => {}
            CheckStatus::Pending(description) => {
                return NextState::Wait(WaitReason::Checks, description);
            }
            CheckStatus::Failed(failed_checks) => {
                self.handle_failed_checks(failed_checks);
                return NextState::Reevaluate;
            }
        }
        if let Some(reason) = self.get_manual_merge_reason() {
            return NextState::Wait(WaitReason::UserMerge, reason);
        }
        let head = self.get_snapshot().head.clone();
        if self.unit.evidence.queued_head.take_if(|queued_head| *queued_head == head).is_some() {
            let text = "The merge queue dropped the pull request. Resume to queue it again, or reply with what to change.";
            self.ask_question(QuestionKind::Forge, text.into());
            return NextState::Reevaluate;
        }
        if !self.config.has_pull_requests {
            return NextState::Run(StepKind::Squash);
        }
        self.unit.evidence.merge_attempts.push(MergeAttempt { head, squash_commit: None });
        NextState::Run(StepKind::Land)
    }

    /// Returns why only the user may merge the unit, or `None` if the runner may.
    fn get_manual_merge_reason(&self) -> Option<String> {
        let is_requested = self
            .unit
            .evidence
            .approval
            .as_ref()
            .is_some_and(|approval| approval.is_merge_requested);
        let snapshot = self.get_snapshot();
        match &snapshot.merge_permission {
            MergePermission::User(reason) if !is_requested => Some(reason.clone()),
            _ => snapshot
                .forge
                .pull_request
                .as_ref()
                .and_then(|pull_request| pull_request.merge_blocker.clone()),
        }
    }

    pub(super) fn handle_squash(&mut self, squash: CommitId) -> NextState {
        let head = self.get_snapshot().head.clone();
        self.unit.evidence.merge_attempts.push(MergeAttempt { head, squash_commit: Some(squash) });
        if self.unit.has_undelivered_reply() {
            NextState::Reevaluate
        } else {
            NextState::Run(StepKind::Land)
        }
    }

    pub(super) fn handle_merge(&mut self, commit: CommitId) {
        self.set_pending_termination(
            TerminalState::Merged,
            format!("as {}", commit.as_short_str()),
        );
        self.unit.evidence.landed_commit = Some(commit);
    }

    pub(super) fn handle_enqueue(&mut self) {
        self.unit.evidence.queued_head = Some(self.get_snapshot().head.clone());
        self.unit.snapshot.mark_stale();
    }

    /// Terminates a cancelled unit. A unit that was reopened in the meantime continues, and is
    /// queued again.
    pub(super) fn handle_dequeue(&mut self) -> NextState {
        if self.unit.is_queued() {
            self.emit_note("its pull request was removed from the merge queue");
        }
        if let Some(pull_request) = &mut self.get_snapshot_mut().forge.pull_request {
            pull_request.state = PullRequestState::Open;
        }
        self.unit.evidence.queued_head = None;
        self.unit.snapshot.mark_stale();
        let cancellation = self.unit.get_pending_termination().filter(|_| self.unit.is_cancelled());
        cancellation.cloned().map_or(NextState::Reevaluate, NextState::Terminate)
    }
}
