//! Converts the results of the guard, the reviewer and checks to evidence or findings.

use super::comments::CommentBody;
use super::dialogue::QuestionKind;
use super::event::UnitEvent;
use super::evidence::{Approval, GuardEvidence};
use super::findings::Review;
use super::machine::Machine;
use super::state::TerminalState;
use crate::config::Severity;
use crate::contract::{Finding, FindingSource, GuardVerdict, ReviewResult, ReviewVerdict};
use crate::guard::{FindingClass, GuardFinding};
use crate::model::FailedCheck;
use crate::text;

impl Machine<'_> {
    pub(super) fn handle_guard_result(&mut self, evidence: GuardEvidence) {
        if !evidence.findings.is_empty() {
            self.emit_event(UnitEvent::Guard { findings: evidence.findings.clone() });
        }
        let removed = evidence
            .findings
            .iter()
            .filter(|guard_finding| guard_finding.is_unexempted(FindingClass::Removed));
        let findings: Vec<_> = removed
            .map(|guard_finding| {
                self.convert_guard_finding(guard_finding, guard_finding.to_string())
            })
            .collect();
        if findings.is_empty() {
            self.unit.evidence.guard = Some(evidence);
        } else {
            self.record_automated_findings(findings);
        }
    }

    pub(super) fn handle_failed_checks(&mut self, failed: Vec<FailedCheck>) {
        let to_finding = |FailedCheck { name, output }| {
            self.create_finding(
                FindingSource::Check,
                Severity::Blocking,
                format!("The check `{name}` fails.\n\n{output}"),
            )
        };
        let findings = failed.into_iter().map(to_finding).collect();
        self.record_automated_findings(findings);
    }

    /// Starts a fix round for findings from the gates, the guard or checks. These rounds are
    /// counted separately from review rounds.
    pub(super) fn record_automated_findings(&mut self, findings: Vec<Finding>) {
        self.emit_event(UnitEvent::Findings { findings: findings.clone() });
        self.unit.budget_usage.automated_fix_count += 1;
        self.start_fix_round(findings, self.unit.budget_usage.automated_fix_count);
    }

    pub(super) fn handle_review(&mut self, result: ReviewResult) {
        self.unit.agent.validation_error = None;
        let (head, guard_findings) =
            (self.get_snapshot().head.clone(), self.unit.collect_check_findings());
        let (mut all_findings, mut questions) = (Vec::new(), Vec::new());
        for reported in result.findings {
            let needs_user = reported.needs_user == Some(true);
            if needs_user {
                questions.push(reported.message.clone());
            }
            let requires_fix = needs_user || reported.severity >= self.config.review.min_severity;
            let finding =
                self.create_finding(FindingSource::Review, reported.severity, reported.message);
            all_findings.push((
                Finding { file: reported.file, line: reported.line, ..finding },
                requires_fix,
            ));
        }
        for guard_finding in &guard_findings {
            if let Some(assessment) = result.guard_dispositions.iter().find(|assessment| {
                assessment.id == guard_finding.id
                    && assessment.disposition == GuardVerdict::Weakened
            }) {
                let verdict = match guard_finding.kind.is_about_tests() {
                    true => "finds the test weakened",
                    false => "does not accept this",
                };
                let message =
                    format!("{guard_finding}\n\nThe reviewer {verdict}: {}", assessment.reason);
                all_findings.push((self.convert_guard_finding(guard_finding, message), true));
            }
        }
        if result.verdict == ReviewVerdict::RequestChanges
            && !all_findings.iter().any(|&(_, requires_fix)| requires_fix)
        {
            all_findings.push((
                self.create_finding(FindingSource::Review, Severity::Major, result.summary.clone()),
                true,
            ));
            all_findings.iter_mut().for_each(|(_, requires_fix)| *requires_fix = true);
        }
        let open_findings: Vec<_> = all_findings
            .iter()
            .filter(|&&(_, requires_fix)| requires_fix)
            .map(|(finding, _)| finding.clone())
            .collect();
        let verdict = if open_findings.is_empty() {
            ReviewVerdict::Approve
        } else {
            ReviewVerdict::RequestChanges
        };
        let findings = all_findings.into_iter().map(|(finding, _)| finding).collect();
        let review = Review { head: head.clone(), verdict, summary: result.summary, findings };
        self.emit_event(UnitEvent::Review(review.clone()));
        self.enqueue_comment(CommentBody::Review(review));

        if open_findings.is_empty() {
            self.unit.evidence.approval =
                Some(Approval { head, guard_findings, is_merge_requested: false });
        } else if questions.is_empty() {
            self.unit.budget_usage.review_fix_count += 1;
            self.start_fix_round(open_findings, self.unit.budget_usage.review_fix_count);
        } else {
            self.unit.findings.open.extend(open_findings);
            self.schedule_fix();
            self.ask_question(QuestionKind::UserDecision, questions.join("\n\n"));
        }
    }

    /// Schedules a fix for `findings`. If `round_number` exceeds `review.rounds`, the unit
    /// terminates with the fix still scheduled, so that it runs first when the unit is reopened.
    fn start_fix_round(&mut self, findings: Vec<Finding>, round_number: u32) {
        let max_rounds = self.config.review.max_rounds;
        if round_number > max_rounds && !self.unit.has_undelivered_reply() {
            let first_line = findings
                .first()
                .and_then(|finding| finding.message.lines().next())
                .unwrap_or_default();
            self.set_pending_termination(
                TerminalState::RoundCap,
                format!(
                    "still open after {max_rounds} fixes: {}",
                    text::truncate_to_line(first_line, 200)
                ),
            );
        }
        self.unit.findings.open.extend(findings);
        self.unit.evidence.approval = None;
        self.schedule_fix();
    }

    fn convert_guard_finding(&mut self, guard_finding: &GuardFinding, message: String) -> Finding {
        let finding = self.create_finding(FindingSource::Guard, Severity::Blocking, message);
        Finding {
            file: Some(guard_finding.file.clone()),
            line: guard_finding.line.try_into().ok(),
            ..finding
        }
    }

    pub(super) fn create_finding(
        &mut self,
        source: FindingSource,
        severity: Severity,
        message: String,
    ) -> Finding {
        Finding {
            id: self.unit.findings.allocate_id(),
            source,
            severity,
            file: None,
            line: None,
            message,
        }
    }
}
