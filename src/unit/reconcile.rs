//! Reconciles a unit with the state of git and the forge.

use super::dialogue::QuestionKind;
use super::event::UnitEvent;
use super::machine::{Machine, NextState};
use super::request::Author;
use super::snapshot::{BranchSnapshot, MergeEvidence};
use super::state::{StepKind, TerminalState, Termination, UnitState, WaitReason};
use super::work::{Conflict, PendingAgentRun, UnappliedCommit};
use crate::config::Severity;
use crate::contract::FindingSource;
use crate::ids::{CommitId, Role};
use crate::model::{CheckStatus, PullRequestState};

impl Machine<'_> {
    pub(super) fn handle_resume(&mut self) {
        let is_unaffected = match self.unit.get_state() {
            UnitState::Working(_) => false,
            UnitState::Waiting(waiting) => {
                waiting.reason == WaitReason::RateLimit && waiting.deadline > self.now
            }
            UnitState::Terminated(termination) => termination.state != TerminalState::Interrupted,
        };
        if is_unaffected {
            return;
        }
        self.unit.lifecycle.cancel_interrupt();
        self.unit.snapshot.mark_stale();
        match self.unit.get_state().get_step().cloned() {
            // The child may still be running. A rebase may already have moved the branch, and the
            // approval is carried over only when that step finishes.
            Some(step)
                if step.kind.is_child()
                    || matches!(step.kind, StepKind::Rebase | StepKind::Reconcile) =>
            {
                self.perform_step(step);
            }
            // The merge may have succeeded, which takes precedence over a stop requested in the
            // meantime.
            Some(step) if step.kind == StepKind::Land => {
                self.enter_state(NextState::Run(StepKind::Reconcile))
            }
            _ => {
                self.unit.dialogue.withdraw_forge_question();
                self.advance_state();
            }
        }
    }

    /// Wakes a waiting or terminated unit if `snapshot` differs from its last one in a way that
    /// affects it.
    pub(super) fn handle_poll_result(&mut self, snapshot: &BranchSnapshot) {
        let is_landed = self.has_landed(snapshot);
        let has_changes = match (self.unit.get_state(), self.unit.get_snapshot()) {
            (UnitState::Terminated(termination), _)
                if !termination.state.is_done() && is_landed =>
            {
                self.terminate_as_landed(snapshot);
                return self.advance_state();
            }
            (UnitState::Waiting(waiting), Some(previous))
                if waiting.reason != WaitReason::RateLimit =>
            {
                let forge_changed = snapshot.forge != previous.forge;
                let branch_moved = snapshot.has_branch && snapshot.head != previous.head;
                let base_moved =
                    self.unit.holds_merge_lock() && snapshot.base_head != previous.base_head;
                (is_landed && self.unit.get_pending_termination().is_none())
                    || forge_changed
                    || branch_moved
                    || base_moved
                    || snapshot.merge_permission != previous.merge_permission
            }
            _ => false,
        };
        if has_changes {
            self.refresh_snapshot();
        }
    }

    pub(super) fn handle_snapshot(&mut self, snapshot: BranchSnapshot) {
        let known_head = self.unit.get_snapshot().map(|previous| &previous.head);
        match self.unit.get_unapplied_commit() {
            Some(UnappliedCommit::Resolution(_)) if !snapshot.unresolved_paths.is_empty() => {
                self.unit.work.reject_resolution();
                self.ask_about_unresolved_conflict(&snapshot.unresolved_paths);
            }
            Some(_) => self.unit.work.mark_commit_applied(),
            None if snapshot.has_branch && known_head != Some(&snapshot.head) => {
                self.adopt_head(&snapshot);
            }
            None => {}
        }
        let pull_request = snapshot.forge.pull_request.as_ref();
        if self.has_landed(&snapshot) {
            self.terminate_as_landed(&snapshot);
        } else if let Some(pull_request) =
            pull_request.filter(|pull_request| pull_request.state == PullRequestState::Closed)
        {
            self.set_pending_termination(
                TerminalState::Closed,
                format!("pull request #{} was closed", pull_request.number),
            );
        }
        let forge_is_busy = matches!(snapshot.forge.checks, CheckStatus::Pending(_))
            || pull_request
                .is_some_and(|pull_request| pull_request.state == PullRequestState::Queued);
        if !forge_is_busy
            && self
                .unit
                .get_snapshot()
                .is_some_and(|previous| previous.forge.checks != snapshot.forge.checks)
        {
            self.unit.dialogue.withdraw_forge_question();
        }
        self.process_comments(&snapshot);
        self.unit.snapshot.store_snapshot(snapshot);
    }

    /// Accepts a head that none of this unit's children produced. It is verified from the start,
    /// and an agent run that was scheduled for the old head is dropped unless it has started or a
    /// user requested it.
    fn adopt_head(&mut self, snapshot: &BranchSnapshot) {
        if snapshot.is_empty && snapshot.merge_evidence.is_none() {
            return;
        }
        self.emit_note(format!("adopted {} at {}", self.unit.branch, snapshot.head.as_short_str()));
        self.unit.dialogue.question.take_if(|question| {
            !matches!(question.kind, QuestionKind::Decision | QuestionKind::UserDecision)
        });
        self.unit.lifecycle.take_last_wait();
        let has_user_finding =
            self.unit.findings.open.iter().any(|finding| finding.source == FindingSource::User);
        if let Some(PendingAgentRun { role, has_started }) = self.unit.get_pending_agent_run()
            && (role == Role::Resolve || !(has_started || has_user_finding))
        {
            self.unit.work.cancel_run();
            if self.unit.dialogue.question.is_none() {
                self.unit.findings.open.clear();
            }
        }
    }

    pub(super) fn ask_about_unresolved_conflict(&mut self, paths: &[String]) {
        let (paths, branch) = (paths.join(", "), &self.unit.branch);
        let text = format!(
            "The conflict with the base in {paths} is unresolved. Reply with instructions, or resolve it on {branch}."
        );
        self.ask_question(QuestionKind::Conflict, text);
    }

    fn has_landed(&self, snapshot: &BranchSnapshot) -> bool {
        match snapshot.merge_evidence {
            Some(MergeEvidence::Commit(_)) => true,
            // While coding is unfinished, the base can contain only part of the unit.
            Some(MergeEvidence::EquivalentChanges) => {
                self.unit.get_pending_agent_run()
                    != Some(PendingAgentRun { role: Role::Coding, has_started: true })
            }
            None => false,
        }
    }

    /// Stops a done unit whose commit is no longer on the base. The user decides whether to merge
    /// it again, because they may have removed the commit on purpose.
    pub(super) fn handle_lost_merge(&mut self) {
        if self.unit.get_state().is_done()
            && let Some(commit) = self.unit.evidence.landed_commit.take()
        {
            self.unit.evidence.approval = None;
            let cause = format!(
                "its merge commit {} is no longer on the base; resume or skip the unit",
                commit.as_short_str()
            );
            self.enter_state(NextState::Terminate(Termination {
                state: TerminalState::Stopped,
                cause,
                // Attributed to the user, so that the orchestrator cannot resume the unit.
                requested_by: Some(Author::User),
            }));
        }
    }

    fn terminate_as_landed(&mut self, snapshot: &BranchSnapshot) {
        self.unit.evidence.landed_commit = Some(match &snapshot.merge_evidence {
            Some(MergeEvidence::Commit(commit)) => commit.clone(),
            _ => snapshot.base_head.clone(),
        });
        match &snapshot.merge_evidence {
            Some(MergeEvidence::Commit(commit)) => self.set_pending_termination(
                TerminalState::Merged,
                format!("as {}", commit.as_short_str()),
            ),
            _ => self.set_pending_termination(
                TerminalState::AlreadyLanded,
                "the base already has its changes".into(),
            ),
        }
    }

    fn process_comments(&mut self, snapshot: &BranchSnapshot) {
        for comment in &snapshot.forge.comments {
            if self.unit.get_pending_termination().is_some()
                || self.unit.comments.processed_ids.contains(&comment.id)
            {
                continue;
            }
            self.unit.comments.processed_ids.push(comment.id.clone());
            if comment.requests_changes {
                let finding =
                    self.create_finding(FindingSource::User, Severity::Major, comment.text.clone());
                self.emit_event(UnitEvent::Findings { findings: vec![finding.clone()] });
                self.unit.findings.open.push(finding);
                self.unit.dialogue.withdraw_forge_question();
                self.schedule_fix();
            } else if self.unit.get_snapshot().is_some()
                && !self.unit.is_duplicate_reply(&comment.text)
            {
                // Comments that predate the unit's first snapshot are not replies to it.
                self.add_reply(Author::User, comment.text.clone());
            }
        }
    }

    pub(super) fn handle_rebase(&mut self, head: CommitId) {
        let (old_head, onto) =
            (self.get_snapshot().head.clone(), self.get_snapshot().base_head.clone());
        if let Some(approval) =
            self.unit.evidence.approval.as_mut().filter(|approval| approval.head == old_head)
        {
            approval.head = head.clone();
        }
        self.emit_event(UnitEvent::Rebased { head: head.clone(), onto: onto.clone() });
        let snapshot = self.get_snapshot_mut();
        (snapshot.head, snapshot.merge_base) = (head, onto);
        if self.unit.get_last_wait().is_some_and(|wait| wait.reason == WaitReason::Checks) {
            // The checks of the new head get the full timeout.
            self.unit.lifecycle.take_last_wait();
        }
        self.unit.snapshot.mark_stale();
    }

    pub(super) fn handle_conflict(&mut self, conflict: Conflict) {
        self.emit_note(format!("it conflicts with the base in {}", conflict.paths.join(", ")));
        self.unit.work.schedule_resolution(conflict);
        self.unit.agent.validation_error = None;
    }
}
