//! Selects the earliest step whose evidence is missing.

use std::time::Duration;

use humantime::format_duration;

use super::comments::CommentBody;
use super::dialogue::QuestionKind;
use super::machine::{Machine, NextState};
use super::state::{StepKind, TerminalState, WaitReason};
use super::work::PendingAgentRun;
use crate::config::Gate;
use crate::ids::Role;
use crate::model::PullRequestState;

impl Machine<'_> {
    pub(super) fn select_next_state(&mut self) -> NextState {
        self.select_maintenance_step().unwrap_or_else(|| self.select_work_step())
    }

    /// Selects a step that precedes all other work: applying a commit, terminating, refreshing the
    /// snapshot, posting a comment or waiting for an answer. Returns `None` if none of these is due.
    fn select_maintenance_step(&mut self) -> Option<NextState> {
        if self.unit.dialogue.question.is_none() {
            self.unit
                .comments
                .outbox
                .retain(|comment| !matches!(comment.body, CommentBody::Question(_)));
        }
        let unit = &*self.unit;
        if unit.get_unapplied_commit().is_some() {
            return Some(NextState::Run(StepKind::Reconcile));
        }
        // This covers every open pull request, because a user may have queued it since the last
        // snapshot.
        if unit.is_cancelled()
            && matches!(
                unit.get_pull_request_state(),
                Some(PullRequestState::Open | PullRequestState::Queued)
            )
        {
            return Some(NextState::Run(StepKind::Dequeue));
        }
        match unit.get_pending_termination() {
            Some(termination)
                if termination.state.is_requested() || unit.comments.outbox.is_empty() =>
            {
                return Some(NextState::Terminate(termination.clone()));
            }
            None if unit.snapshot.is_stale() => {
                return Some(NextState::Run(StepKind::Reconcile));
            }
            _ => {}
        }
        if !unit.comments.outbox.is_empty() {
            return Some(NextState::Run(StepKind::PostComment));
        }
        unit.dialogue
            .question
            .as_ref()
            .map(|question| NextState::Wait(WaitReason::Question, question.text.clone()))
    }

    fn select_work_step(&mut self) -> NextState {
        if self.unit.has_undelivered_reply() {
            self.schedule_fix();
        }
        if let Some(pending_run) = self.unit.get_pending_agent_run() {
            return self.start_writing_agent(pending_run);
        }
        if self
            .get_snapshot()
            .forge
            .pull_request
            .as_ref()
            .is_some_and(|pull_request| pull_request.state == PullRequestState::Queued)
        {
            return NextState::Wait(WaitReason::Queue, "the merge queue".into());
        }
        if self.get_snapshot().is_empty && self.unit.change.no_change_reason.is_none() {
            let text = "The unit's branch changes nothing. Reply with what is missing, or skip the unit if it needs no change.";
            self.ask_question(QuestionKind::NoChange, text.into());
            return NextState::Reevaluate;
        }
        if self.is_approved() {
            self.select_merge_step()
        } else {
            self.select_verification_step_or_else(Self::start_review)
        }
    }

    /// Selects the first missing step of rebase, gates, guard and push, or else calls
    /// `continuation`. Every head passes these before review and again before merge.
    pub(super) fn select_verification_step_or_else(
        &mut self,
        continuation: fn(&mut Self) -> NextState,
    ) -> NextState {
        let (snapshot, evidence) = (self.get_snapshot(), &self.unit.evidence);
        let (gates, gate_evidence) = (self.list_required_gates(), self.get_gate_evidence());
        let has_passed = |gate: &Gate| {
            gate_evidence.is_some_and(|gate_evidence| {
                gate_evidence.results.iter().any(|result| result.gate == *gate)
            })
        };
        if snapshot.merge_base != snapshot.base_head {
            NextState::Run(StepKind::Rebase)
        } else if !gates.iter().all(has_passed) {
            self.start_required_gates(gates)
        } else if !evidence.guard.as_ref().is_some_and(|guard_evidence| {
            guard_evidence.head == snapshot.head && guard_evidence.merge_base == snapshot.merge_base
        }) {
            NextState::Run(StepKind::Guard)
        } else if self.needs_push() {
            NextState::Run(StepKind::Push)
        } else {
            continuation(self)
        }
    }

    fn needs_push(&self) -> bool {
        let (snapshot, head) = (self.get_snapshot(), Some(&self.get_snapshot().head));
        let is_published =
            snapshot.forge.pull_request.is_some() && snapshot.forge.head.as_ref() == head;
        self.config.has_pull_requests
            && !snapshot.is_empty
            && !(is_published && self.unit.evidence.pushed_head.as_ref() == head)
    }

    fn start_review(&mut self) -> NextState {
        self.start_agent(Role::Review, self.config.budget.review_timeout, Duration::ZERO)
    }

    fn start_writing_agent(&mut self, pending_run: PendingAgentRun) -> NextState {
        let budget = &self.config.budget;
        let next = self.start_agent(
            pending_run.role,
            budget.coding_timeout,
            budget.review_timeout.min(budget.unit_timeout / 4),
        );
        if matches!(next, NextState::Run(_)) {
            self.unit.round += u32::from(pending_run.role == Role::Fix && !pending_run.has_started);
            self.unit.work.mark_run_started();
            (self.unit.evidence.approval, self.unit.evidence.queued_head) = (None, None);
        }
        next
    }

    fn start_agent(&mut self, role: Role, max_duration: Duration, reserve: Duration) -> NextState {
        self.unit.lifecycle.release_merge_lock();
        let (spent_usd, max_usd) = (self.unit.budget_usage.usd, self.config.budget.max_usd);
        if spent_usd > 0.0 && spent_usd >= max_usd {
            self.set_pending_termination(
                TerminalState::BudgetExceeded,
                format!("it has spent ${spent_usd:.2}, and budget.usd is {max_usd}"),
            );
            return NextState::Reevaluate;
        }
        let Some(lease) = self.allocate_lease(max_duration, reserve) else {
            return NextState::Reevaluate;
        };
        let mut rate_limits = self.config.rate_limited_roles.iter();
        if let Some(&(_, deadline)) =
            rate_limits.find(|(limited_role, until)| *limited_role == role && *until > self.now)
        {
            let cause = format!("the {role} agent is rate limited, or cannot reach its provider");
            return NextState::Backoff { deadline, cause, target: None };
        }
        NextState::Run(StepKind::Agent {
            role,
            lease,
            reply_count: self.unit.dialogue.replies.len(),
        })
    }

    pub(super) fn start_gates(&mut self, gates: Vec<Gate>, on_base: bool) -> NextState {
        match self.allocate_lease(self.config.budget.gates_timeout, Duration::ZERO) {
            Some(lease) => NextState::Run(StepKind::Gates { gates, lease, on_base }),
            None => NextState::Reevaluate,
        }
    }

    /// Returns `max_duration`, capped by the unit's remaining time budget minus `reserve`. If
    /// nothing remains, sets a pending termination and returns `None`.
    fn allocate_lease(&mut self, max_duration: Duration, reserve: Duration) -> Option<Duration> {
        let unit_budget = self.config.budget.unit_timeout;
        let remaining = unit_budget.saturating_sub(self.unit.budget_usage.time + reserve);
        if remaining.is_zero() {
            self.set_pending_termination(
                TerminalState::BudgetExceeded,
                format!(
                    "it has used its time budget of {} (budget.unit)",
                    format_duration(unit_budget)
                ),
            );
            return None;
        }
        Some(max_duration.min(remaining))
    }
}
