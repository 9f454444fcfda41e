//! The record of an admitted unit. The ledger stores all of it at every transition.

use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::comments::{ForgeComments, PendingComment};
use super::dialogue::{Dialogue, Question, Reply};
use super::evidence::Evidence;
use super::findings::FindingLog;
use super::lifecycle::Lifecycle;
use super::request::{Author, UnitRequest};
use super::snapshot::{BranchSnapshot, SnapshotCache};
use super::state::{StateView, Step, StepKind, TerminalState, Termination, UnitState, WaitState};
use super::work::{Conflict, PendingAgentRun, UnappliedCommit, WorkState};
use crate::contract::{Finding, Handoff, ResolvedFinding};
use crate::guard;
use crate::ids::{BranchName, CommitId, Role, StepKey, UnitId, UnitRef};
use crate::model::{GateResult, OmittedFile, PullRequestState, Usage};

/// The name of the gate that runs the repository's hook on the landing message.
pub(crate) const COMMIT_MESSAGE_GATE: &str = "commit-msg";

/// A plan's admitted units. `IndexMap` stores these large values densely, which a hash table does
/// not.
pub type Units = IndexMap<UnitId, Unit>;

/// Once admitted, a unit is changed only by [`apply_input`](super::apply_input).
///
/// Each group of fields maintains its own invariants. Those that span groups are listed in
/// [`Unit::check_invariants`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    pub name: UnitRef,
    /// Its title in the plan when it was admitted.
    pub title: String,
    pub branch: BranchName,
    pub issue: Option<u64>,
    pub is_created_by_orchestrator: bool,

    pub(super) lifecycle: Lifecycle,
    pub(super) snapshot: SnapshotCache,
    pub(super) work: WorkState,
    /// The number of step keys allocated.
    pub(super) step_count: u32,
    /// Incremented by each fix round.
    pub round: u32,

    pub evidence: Evidence,
    pub(super) findings: FindingLog,
    pub(super) dialogue: Dialogue,
    pub(super) comments: ForgeComments,
    pub(super) agent: AgentContext,
    pub change: ChangeDescription,

    /// Reset when the user reopens the unit.
    pub budget_usage: BudgetUsage,
    /// Totals over the unit's lifetime.
    pub usage: Usage,
    pub total_time: Duration,
    /// The part of `total_time` that set-up took.
    #[serde(default, skip_serializing_if = "Duration::is_zero")]
    pub setup_time: Duration,
}

/// What the next agent run inherits from the previous child.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct AgentContext {
    /// The id of the coding agent's conversation.
    pub conversation_id: Option<String>,
    /// Why the previous child's result was rejected.
    pub validation_error: Option<String>,
    /// A set-up command failed, and no child has succeeded since.
    pub setup_failed: bool,
}

/// The agents' description of the change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangeDescription {
    pub title: Option<String>,
    pub description: String,
    pub handoff: Handoff,
    /// Why no change is needed, if the latest child reported that and no unproven criteria.
    pub no_change_reason: Option<String>,
    /// The changes that the latest writing child left out of its commit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted_files: Vec<OmittedFile>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BudgetUsage {
    pub time: Duration,
    pub usd: f64,
    pub review_fix_count: u32,
    /// Fix rounds started by the gates, the guard or checks.
    pub automated_fix_count: u32,
    pub renewal_count: u32,
    /// Consecutive child crashes.
    pub crash_count: u32,
    /// Consecutive retries after transient provider or forge errors.
    pub retry_count: u32,
}

impl Unit {
    /// Creates a unit whose first step reads its branch.
    pub fn new(
        name: UnitRef,
        title: String,
        branch: BranchName,
        issue: Option<u64>,
        now: Timestamp,
    ) -> Self {
        let key = StepKey {
            owner: name.clone(),
            round: 0,
            kind: StepKind::Reconcile.get_name().into(),
            sequence_number: 1,
        };
        Self {
            name,
            title,
            branch,
            issue,
            is_created_by_orchestrator: false,
            lifecycle: Lifecycle::new(UnitState::Working(Step::new(key, StepKind::Reconcile, now))),
            snapshot: SnapshotCache::default(),
            work: WorkState::NEEDS_CODING,
            step_count: 1,
            round: 0,
            evidence: Evidence::default(),
            findings: FindingLog::default(),
            dialogue: Dialogue::default(),
            comments: ForgeComments::default(),
            agent: AgentContext::default(),
            change: ChangeDescription::default(),
            budget_usage: BudgetUsage::default(),
            usage: Usage::default(),
            total_time: Duration::ZERO,
            setup_time: Duration::ZERO,
        }
    }

    /// Gives a new unit the `early_replies` that it received while pending, and a `question` that
    /// the user must answer before it starts.
    pub(crate) fn with_dialogue(
        self,
        early_replies: Vec<String>,
        question: Option<Question>,
    ) -> Self {
        let to_reply = |text| Reply { text, question: None, is_delivered: false };
        let replies = early_replies.into_iter().map(to_reply).collect();
        Self { dialogue: Dialogue { question, replies }, ..self }
    }

    /// Converts a new unit into the record of one that was stopped or skipped while pending.
    pub(crate) fn terminate_before_start(self, termination: Termination) -> Self {
        Self {
            lifecycle: Lifecycle::new(UnitState::Terminated(termination)),
            step_count: 0,
            ..self
        }
    }

    /// False if the unit was stopped or skipped before its first step.
    pub fn has_started(&self) -> bool {
        self.step_count > 0
    }

    pub fn get_state(&self) -> &UnitState {
        self.lifecycle.state()
    }

    /// The termination that takes effect once the current step finishes and its work is applied.
    pub fn get_pending_termination(&self) -> Option<&Termination> {
        self.lifecycle.pending_termination()
    }

    /// The most recent wait, if the unit may still re-enter it.
    pub fn get_last_wait(&self) -> Option<&WaitState> {
        self.lifecycle.last_wait()
    }

    /// Whether the runner must hold the merge lock of the base for this unit.
    pub fn holds_merge_lock(&self) -> bool {
        self.lifecycle.holds_merge_lock()
    }

    /// The child that the unit is waiting to reattach to.
    pub fn get_suspended_step(&self) -> Option<&Step> {
        self.lifecycle.get_suspended_step()
    }

    /// The role whose rate limit the unit is waiting for.
    pub fn get_rate_limited_role(&self) -> Option<Role> {
        self.lifecycle.get_rate_limited_role()
    }

    /// The branch, the base and the forge as last read.
    pub fn get_snapshot(&self) -> Option<&BranchSnapshot> {
        self.snapshot.get()
    }

    pub fn get_pending_agent_run(&self) -> Option<PendingAgentRun> {
        self.work.get_pending_run()
    }

    pub fn get_unapplied_commit(&self) -> Option<UnappliedCommit<'_>> {
        self.work.get_unapplied_commit()
    }

    pub fn get_conflict(&self) -> Option<&Conflict> {
        self.work.get_conflict()
    }

    /// The unanswered question.
    pub fn get_question(&self) -> Option<&Question> {
        self.dialogue.question.as_ref()
    }

    pub fn get_replies(&self) -> &[Reply] {
        &self.dialogue.replies
    }

    /// The findings that the next fix must address.
    pub fn get_open_findings(&self) -> &[Finding] {
        &self.findings.open
    }

    pub fn get_resolved_findings(&self) -> &[ResolvedFinding] {
        &self.findings.resolved
    }

    /// The comments still to be posted on the forge, in order.
    pub fn get_outbox(&self) -> &[PendingComment] {
        &self.comments.outbox
    }

    pub fn get_processed_comment_ids(&self) -> &[String] {
        &self.comments.processed_ids
    }

    pub fn get_conversation_id(&self) -> Option<&str> {
        self.agent.conversation_id.as_deref()
    }

    /// Why the previous child's result was rejected.
    pub fn get_validation_error(&self) -> Option<&str> {
        self.agent.validation_error.as_deref()
    }

    pub fn has_setup_failed(&self) -> bool {
        self.agent.setup_failed
    }

    /// The remote host of the running child.
    pub fn get_host(&self) -> Option<&str> {
        self.get_state().get_step()?.progress.host.as_deref()
    }

    pub fn to_view(&self) -> StateView {
        let view = self.get_state().to_view();
        let is_setting_up =
            self.get_state().get_step().is_some_and(|step| step.progress.is_setting_up);
        if is_setting_up { StateView { name: Some("setup".into()), ..view } } else { view }
    }

    /// The head of its branch, once it has one.
    pub fn get_head(&self) -> Option<&CommitId> {
        self.get_snapshot().filter(|snapshot| snapshot.has_branch).map(|snapshot| &snapshot.head)
    }

    /// Whether a child has produced, or may still produce, work that is not on the branch.
    pub fn has_unapplied_work(&self) -> bool {
        self.get_unapplied_commit().is_some() || self.get_suspended_step().is_some()
    }

    /// The pending terminal state, or else the current one.
    pub fn get_final_state(&self) -> Option<TerminalState> {
        self.get_pending_termination()
            .map(|termination| termination.state)
            .or(self.get_state().get_terminal_state())
    }

    /// Whether it is being stopped or skipped, so that its change must not land.
    pub fn is_cancelled(&self) -> bool {
        self.get_pending_termination().is_some_and(|termination| termination.requested_by.is_some())
    }

    /// Returns the request that retries a blocked step. For a cancelled unit this repeats the stop
    /// or the skip, which `Reopen` would undo.
    pub fn build_retry_request(&self) -> UnitRequest {
        match self.get_pending_termination().filter(|_| self.is_cancelled()) {
            Some(Termination { state: TerminalState::Skipped, .. }) => UnitRequest::Skip,
            Some(_) => UnitRequest::Stop { author: Author::User },
            None => UnitRequest::Reopen { author: Author::User },
        }
    }

    /// Whether it can make progress, or land, without the user.
    pub fn can_progress_unattended(&self) -> bool {
        self.get_state().is_active() || (self.is_queued() && !self.get_state().is_done())
    }

    /// Whether the pull request was in the merge queue at the last snapshot, or has been queued by
    /// shipctl since.
    pub fn is_queued(&self) -> bool {
        match self.get_pull_request_state() {
            Some(PullRequestState::Open) => self.evidence.queued_head.is_some(),
            state => state == Some(&PullRequestState::Queued),
        }
    }

    pub(super) fn get_pull_request_state(&self) -> Option<&PullRequestState> {
        Some(&self.get_snapshot()?.forge.pull_request.as_ref()?.state)
    }

    pub fn has_undelivered_reply(&self) -> bool {
        self.dialogue.replies.iter().any(|reply| !reply.is_delivered)
    }

    /// Whether `text` equals the last reply, ignoring surrounding whitespace.
    pub fn is_duplicate_reply(&self, text: &str) -> bool {
        self.dialogue.replies.last().is_some_and(|last| last.text.trim() == text.trim())
    }

    /// The title of the squash commit: the coding child's title, or else the plan's.
    pub fn get_commit_title(&self) -> &str {
        self.change.title.as_deref().unwrap_or(&self.title)
    }

    /// The gates that failed and then passed on the same tree, with the output of the failure.
    pub fn get_flaky_gates(&self) -> &[GateResult] {
        &self.evidence.flaky_gates
    }

    /// The waiver trailers for the squash commit.
    pub fn get_waivers(&self) -> &[String] {
        self.evidence.guard.as_ref().map_or(&[], |evidence| &evidence.waivers)
    }

    /// The guard findings for which the reviewer must give a disposition.
    pub fn collect_check_findings(&self) -> Vec<guard::GuardFinding> {
        let findings = self.evidence.guard.iter().flat_map(|evidence| &evidence.findings);
        findings
            .filter(|finding| finding.is_unexempted(guard::FindingClass::Check))
            .cloned()
            .collect()
    }

    /// Checks the invariants that span several fields, and returns the first that is violated.
    /// The simulation checks them after every transition.
    pub fn check_invariants(&self) -> Result<(), &'static str> {
        let state = self.get_state();
        let step_kind = state.get_step().map(|step| &step.kind);
        let writer_role = match step_kind {
            Some(&StepKind::Agent { role, .. }) if role.is_writer() => Some(role),
            _ => None,
        };
        let invariants = [
            (
                state.get_termination().is_none() || !self.has_unapplied_work(),
                "a terminated unit has no unapplied work",
            ),
            (
                self.get_unapplied_commit().is_none()
                    || step_kind.is_none_or(|kind| *kind == StepKind::Reconcile),
                "an unapplied commit is applied before any other step runs",
            ),
            (
                self.get_snapshot().is_some() || step_kind.is_none_or(|kind| !kind.is_child()),
                "no child starts before the first snapshot",
            ),
            (
                writer_role.is_none_or(|role| {
                    self.get_pending_agent_run()
                        == Some(PendingAgentRun { role, has_started: true })
                }),
                "a writing child belongs to the pending agent run",
            ),
            (
                writer_role.is_none() || self.evidence.approval.is_none(),
                "a unit has no approval while a writing child runs",
            ),
            (
                !self.holds_merge_lock() || !matches!(step_kind, Some(StepKind::Agent { .. })),
                "no agent runs under the merge lock",
            ),
            (
                step_kind != Some(&StepKind::Land)
                    || (self.holds_merge_lock() && !self.evidence.merge_attempts.is_empty()),
                "a merge is recorded first, and runs under the merge lock",
            ),
        ];
        invariants
            .into_iter()
            .try_for_each(|(holds, invariant)| holds.then_some(()).ok_or(invariant))
    }
}
