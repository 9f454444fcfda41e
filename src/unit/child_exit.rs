//! Handles each way in which a child can exit.

use std::time::Duration;

use humantime::format_duration;

use super::comments::CommentBody;
use super::dialogue::QuestionKind;
use super::event::UnitEvent;
use super::machine::{Machine, NextState};
use super::model::COMMIT_MESSAGE_GATE;
use super::state::{RetryTarget, Step, StepKind, TerminalState, WaitReason};
use crate::contract::{FindingSource, ResolvedFinding, ReviewResult, WorkResult};
use crate::ids::{CommitId, Role};
use crate::model::{ChildExit, ChildResult, OmittedFile, append_diagnoses};
use crate::text;

const MAX_CRASH_RESTARTS: u32 = 2;
const MAX_OMITTED_FILE_NOTES: usize = 10;
const MAX_TITLE_LENGTH: usize = 200;

impl Machine<'_> {
    pub(super) fn handle_child_result(&mut self, step: &Step, result: ChildResult) -> NextState {
        let (role, lease, prompt_reply_count) = match step.kind {
            StepKind::Agent { role, lease, reply_count } => (Some(role), lease, reply_count),
            StepKind::Gates { lease, .. } => (None, lease, 0),
            _ => return NextState::Reevaluate,
        };
        self.record_usage(step, &result);
        let made_progress = role.is_some_and(Role::is_writer) && result.head.is_some();
        if let Some(role) = role.filter(|role| role.is_writer()) {
            self.record_child_commit(role, result.head, result.conversation_id);
            self.record_omitted_files(result.omitted_files);
        }
        let step_name = step.kind.get_name();
        match (result.exit, role) {
            (ChildExit::GatesFinished(results), _) => {
                return self.handle_gate_results(step, results);
            }
            (ChildExit::Answered(text), Some(Role::Review)) => {
                match ReviewResult::parse(&text, &self.unit.collect_check_findings()) {
                    Ok(review) => self.handle_review(review),
                    Err(reason) => self.handle_invalid_result(step_name, reason),
                }
            }
            (ChildExit::Answered(text), Some(role)) => {
                let findings =
                    if role == Role::Resolve { &[][..] } else { &self.unit.findings.open };
                match WorkResult::parse(&text, findings) {
                    Ok(work) => {
                        self.unit
                            .dialogue
                            .mark_delivered(prompt_reply_count, &result.delivered_replies);
                        self.handle_work_result(role, work);
                    }
                    Err(reason) => self.handle_invalid_result(step_name, reason),
                }
            }
            (ChildExit::Answered(_) | ChildExit::NoResult, _) => {
                self.handle_invalid_result(step_name, "no result was given".into())
            }
            (ChildExit::InvalidResult(reason), _) => self.handle_invalid_result(step_name, reason),
            (ChildExit::Stopped, _) if self.unit.get_pending_termination().is_some() => {}
            (ChildExit::Stopped, _) => self
                .handle_crash(step_name, "it was stopped by a signal that this run did not send"),
            (ChildExit::Crashed(cause), _) => self.handle_crash(step_name, &cause),
            (ChildExit::TimedOut, _) => self.handle_timeout(step_name, lease, made_progress),
            (ChildExit::BudgetExceeded(cause), _) => {
                self.set_pending_termination(TerminalState::BudgetExceeded, cause)
            }
            (ChildExit::Refused(cause), _) => {
                self.set_pending_termination(TerminalState::Refused, cause)
            }
            // The base may have nothing to set up yet, as in a new project.
            (ChildExit::SetupFailed(_), _)
                if matches!(step.kind, StepKind::Gates { on_base: true, .. }) =>
            {
                return self.handle_gate_results(step, Vec::new());
            }
            (ChildExit::SetupFailed(cause), _) => {
                self.unit.agent.setup_failed = true;
                let cause = append_diagnoses(&cause, &step.progress.diagnoses);
                return NextState::Wait(WaitReason::Blocked, cause);
            }
            (ChildExit::Blocked(cause), _) => {
                return NextState::Wait(WaitReason::Blocked, cause);
            }
            (ChildExit::RateLimited { until }, _)
                if self.unit.get_pending_termination().is_none() =>
            {
                let cause =
                    format!("the {step_name} agent is rate limited, or cannot reach its provider");
                return self.schedule_retry(until, cause, role.map(RetryTarget::RateLimitedRole));
            }
            (ChildExit::RateLimited { .. }, _) => {}
        }
        NextState::Reevaluate
    }

    fn record_usage(&mut self, step: &Step, result: &ChildResult) {
        let ChildResult { elapsed, usage, .. } = *result;
        let unit = &mut *self.unit;
        unit.usage += usage;
        unit.total_time += elapsed;
        unit.setup_time += result.setup_elapsed;
        unit.budget_usage.time += elapsed;
        unit.budget_usage.usd += usage.billed_usd;
        if matches!(result.exit, ChildExit::Answered(_) | ChildExit::GatesFinished(_)) {
            (
                unit.budget_usage.crash_count,
                unit.budget_usage.retry_count,
                unit.agent.setup_failed,
            ) = (0, 0, false);
        }
        self.emit_event(UnitEvent::from_child_result(&step.key, result));
    }

    fn record_child_commit(
        &mut self,
        role: Role,
        head: Option<CommitId>,
        conversation_id: Option<String>,
    ) {
        self.unit.snapshot.mark_stale();
        if let Some(head) = head {
            self.unit.work.record_commit(head);
        }
        if role != Role::Resolve && conversation_id.is_some() {
            self.unit.agent.conversation_id = conversation_id;
        }
    }

    fn record_omitted_files(&mut self, files: Vec<OmittedFile>) {
        if files == self.unit.change.omitted_files {
            return;
        }
        for file in files.iter().take(MAX_OMITTED_FILE_NOTES) {
            self.emit_note(file.format_description());
        }
        // The guard reports these files, so it must run again even if the head has not moved.
        self.unit.evidence.guard = None;
        self.unit.change.omitted_files = files;
    }

    fn handle_work_result(&mut self, role: Role, work: WorkResult) {
        let question = work.question.filter(|question| !question.trim().is_empty());
        let no_change_reason = work.no_change_reason.filter(|reason| !reason.trim().is_empty());
        let is_title_rejected = self.unit.findings.open.iter().any(|finding| {
            finding.source == FindingSource::Gate
                && finding.message.split('`').nth(1) == Some(COMMIT_MESSAGE_GATE)
        });
        let mut resolved_findings = Vec::new();
        if question.is_none() && role != Role::Resolve {
            for finding in std::mem::take(&mut self.unit.findings.open) {
                let disposition =
                    work.dispositions.iter().find(|disposition| disposition.id == finding.id);
                resolved_findings.extend(disposition.map(|disposition| ResolvedFinding {
                    finding,
                    action: disposition.action,
                    reason: disposition.reason.clone(),
                }));
            }
        }
        let title = text::truncate_to_line(
            work.title.trim().lines().next().unwrap_or_default(),
            MAX_TITLE_LENGTH,
        );
        let (description, handoff) = (work.description.clone(), work.handoff.clone());
        self.emit_event(UnitEvent::Work {
            title: title.clone(),
            description,
            handoff,
            resolved_findings: resolved_findings.clone(),
        });
        if !resolved_findings.is_empty() {
            self.enqueue_comment(CommentBody::Dispositions(resolved_findings.clone()));
        }

        let unit = &mut *self.unit;
        if (role == Role::Coding || is_title_rejected) && !title.is_empty() {
            unit.change.title = Some(title);
        }
        if role == Role::Coding || (role == Role::Fix && unit.change.description.is_empty()) {
            unit.change.description = work.description;
        }
        let is_explained = no_change_reason.is_some();
        unit.change.no_change_reason =
            no_change_reason.filter(|_| work.handoff.unproven.is_empty());
        unit.change.handoff.extend_unique(work.handoff);
        unit.findings.resolved.extend(resolved_findings);
        unit.agent.validation_error = None;

        match (question, self.unit.get_conflict().cloned()) {
            (Some(question), Some(_)) => self.ask_question(QuestionKind::Conflict, question),
            (Some(question), None) => self.ask_question(QuestionKind::Decision, question),
            // Some conflicts leave no markers, so an unmodified tree counts as resolved only if the
            // agent explains why.
            (None, Some(conflict)) if !conflict.is_modified && !is_explained => {
                self.ask_about_unresolved_conflict(&conflict.paths)
            }
            (None, _) => {
                self.unit.work.finish_run();
                if !self.unit.findings.open.is_empty() {
                    self.schedule_fix();
                }
            }
        }
    }

    fn handle_invalid_result(&mut self, step_name: &str, reason: String) {
        if self.unit.agent.validation_error.take().is_some() {
            self.set_pending_termination(
                TerminalState::NoVerdict,
                format!(
                    "the {step_name} child returned no valid result 2 times in a row: {reason}"
                ),
            );
        } else {
            self.emit_note(format!(
                "retrying the {step_name} child after an invalid result: {reason}"
            ));
            self.unit.agent.validation_error = Some(reason);
        }
    }

    fn handle_crash(&mut self, step_name: &str, cause: &str) {
        self.unit.budget_usage.crash_count += 1;
        if self.unit.budget_usage.crash_count > MAX_CRASH_RESTARTS {
            self.set_pending_termination(
                TerminalState::Crashed,
                format!(
                    "the {step_name} child crashed {} times in a row: {cause}",
                    self.unit.budget_usage.crash_count
                ),
            );
        } else {
            self.emit_note(format!(
                "the {step_name} child crashed, and restarts from its saved work: {cause}"
            ));
        }
    }

    fn handle_timeout(&mut self, step_name: &str, lease: Duration, made_progress: bool) {
        if made_progress && self.unit.budget_usage.renewal_count < self.config.budget.max_renewals {
            self.unit.budget_usage.renewal_count += 1;
            self.emit_note(format!("the {step_name} child made progress, so its lease is renewed"));
        } else {
            let lease = format_duration(Duration::from_secs(lease.as_secs().max(1)));
            self.set_pending_termination(
                TerminalState::BudgetExceeded,
                format!("the {step_name} child timed out after {lease}"),
            );
        }
    }
}
