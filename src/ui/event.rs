//! Formats ledger events as text.

use std::time::Duration;

use console::{Style, measure_text_width};

use super::format;
use super::status_category::StatusCategory;
use super::text_layout::TextLayout;
use crate::contract::{Finding, FindingSource, ReviewVerdict};
use crate::guard::FindingClass;
use crate::model::{BaselineReport, GateResult, GateStatus};
use crate::unit::{Author, OrchestratorDecision, StateKind, StateView, TerminalState, UnitEvent};

const MIN_REPORTED_SETUP_TIME: Duration = Duration::from_secs(1);

/// The importance of an event, in ascending order. An output shows the events of its level and
/// above.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum EventLevel {
    /// Shown by `log --full`.
    Debug,
    /// Shown by `log`.
    Detail,
    /// Shown by a run whose output is piped.
    Progress,
    /// Shown by a run at a terminal, where the live table covers the lower levels.
    Notice,
}

pub(crate) struct FormattedEvent {
    pub level: EventLevel,
    /// `None` for a neutral event.
    pub category: Option<StatusCategory>,
    pub headline: String,
    pub details: Vec<String>,
}

impl FormattedEvent {
    pub(crate) fn from_event(event: &UnitEvent) -> Self {
        use EventLevel::{Detail, Notice, Progress};
        match event {
            UnitEvent::State { state, round, reentered, .. } => {
                Self::from_state(state, *round, *reentered)
            }
            UnitEvent::ChildEnded { step, exit_reason, elapsed, setup_elapsed, usage } => {
                let tokens = format::format_tokens(usage).map(|tokens| format!("{tokens} tokens"));
                let time = format::format_time_with_setup(elapsed.as_secs_f64(), *setup_elapsed);
                let usage_parts: Vec<_> = [Some(time), tokens, format::format_billing(usage)]
                    .into_iter()
                    .flatten()
                    .collect();
                let exit_reason = match exit_reason.as_str() {
                    "answered" | "gated" => String::new(),
                    other => format!(" ({other})"),
                };
                Self::new(
                    // Piped output would otherwise attribute the set-up time to the agent or the gates.
                    if *setup_elapsed >= MIN_REPORTED_SETUP_TIME { Progress } else { Detail },
                    format!("{} ended{exit_reason} after {}", step.kind, usage_parts.join(", ")),
                )
            }
            UnitEvent::Work { title, handoff, resolved_findings: resolved, .. } => {
                let resolved = resolved.iter().map(|resolution| {
                    format!(
                        "{} {}: {}",
                        resolution.finding.id,
                        resolution.action.as_str(),
                        resolution.reason
                    )
                });
                let formatted = Self::new(Notice, format!("reported: {title}"));
                let formatted = formatted.with_details(resolved.chain(handoff.format_lines()));
                if formatted.details.is_empty() {
                    Self { level: Progress, ..formatted }
                } else {
                    formatted
                }
            }
            UnitEvent::Gates { on_base, results, diagnoses } => {
                Self::from_gate_results(*on_base, results)
                    .with_details(diagnoses.iter().map(ToString::to_string))
            }
            UnitEvent::Baseline(report) => Self::from_baseline(report),
            UnitEvent::Guard { findings } => {
                let failure =
                    findings.iter().find(|finding| finding.is_unexempted(FindingClass::Removed));
                let formatted = if let Some(failure) = failure {
                    let headline = match failure.kind.is_about_tests() {
                        true => "guard: a test was removed",
                        false => "guard: a change cannot land",
                    };
                    Self::new(Notice, headline).with_category(StatusCategory::Failed)
                } else {
                    Self::new(
                        Progress,
                        format!("guard: {}", format::pluralize(findings.len(), "finding")),
                    )
                };
                formatted.with_details(findings.iter().map(ToString::to_string))
            }
            UnitEvent::Review(review) => match review.verdict {
                ReviewVerdict::Approve => {
                    Self::new(Progress, format!("approved: {}", review.summary))
                }
                ReviewVerdict::RequestChanges => {
                    Self::new(Notice, format!("changes requested: {}", review.summary))
                        .with_category(StatusCategory::Failed)
                }
            }
            .with_details(review.findings.iter().map(format_finding)),
            UnitEvent::Findings { findings } => {
                let ids = format::format_list(findings.iter().map(|finding| &finding.id));
                // The preceding guard event has already printed the guard's findings.
                let unreported =
                    findings.iter().filter(|finding| finding.source != FindingSource::Guard);
                let formatted = Self::new(Notice, format!("fix requested for {ids}"))
                    .with_details(unreported.map(format_finding));
                if formatted.details.is_empty() {
                    Self { level: Progress, ..formatted }
                } else {
                    formatted
                }
            }
            UnitEvent::Reply { author: Author::User, text } => {
                Self::new(Notice, format!("reply: {text}"))
            }
            UnitEvent::Reply { author: Author::Orchestrator, text } => {
                Self::new(Notice, format!("reply from the orchestrator: {text}"))
            }
            UnitEvent::Rebased { onto, .. } => {
                Self::new(Progress, format!("rebased onto {}", onto.as_short_str()))
            }
            UnitEvent::Pushed { head, url, .. } => {
                Self::new(Notice, format!("pushed {} to {url}", head.as_short_str()))
            }
            UnitEvent::Note { text } => Self::new(Notice, text),
            UnitEvent::Decision(decision) => Self::from_decision(decision),
            UnitEvent::Report { question, report } => {
                Self::new(Progress, format!("explored: {question}")).with_details([report.clone()])
            }
        }
    }

    /// Renders the headline after `prefix`, followed by at most `max_lines` lines of each detail.
    pub(crate) fn render(&self, layout: TextLayout, prefix: &str, max_lines: usize) -> String {
        let style = self.category.map_or_else(Style::new, StatusCategory::to_style);
        let details = self.details.iter().map(|detail| {
            layout.format_quote(measure_text_width(prefix), &elide_middle_lines(detail, max_lines))
        });
        let headline =
            layout.format_hanging(prefix, &style, &elide_middle_lines(&self.headline, max_lines));
        std::iter::once(headline).chain(details).collect::<Vec<_>>().join("\n")
    }

    fn from_state(state: &StateView, round: u32, reentered: bool) -> Self {
        let name = state.name.as_deref().unwrap_or("pending");
        let level = match state.kind {
            _ if reentered => EventLevel::Debug,
            StateKind::Step => EventLevel::Debug,
            StateKind::Child => EventLevel::Progress,
            StateKind::Terminal if name == TerminalState::Interrupted.as_str() => {
                EventLevel::Progress
            }
            StateKind::Pending | StateKind::Wait | StateKind::Terminal => EventLevel::Notice,
        };
        let category = StatusCategory::from_state(state);
        match state.cause.as_deref().filter(|cause| !cause.is_empty()) {
            Some(cause) if state.needs_user() || cause.contains('\n') => {
                Self::new(level, name).with_details([cause.into()])
            }
            Some(cause) if name == "merged" => Self::new(level, format!("{name} {cause}")),
            Some(cause) => Self::new(level, format!("{name}: {cause}")),
            None if round > 0 => Self::new(level, format!("{name}, round {round}")),
            None => Self::new(level, name),
        }
        .with_category(category)
    }

    fn from_gate_results(on_base: bool, results: &[GateResult]) -> Self {
        let outcomes = results.iter().map(|result| match result.status {
            GateStatus::Passed => format!("{} passed", result.gate.name),
            GateStatus::Flaky => format!("{} is flaky", result.gate.name),
            GateStatus::Failed => format!("{} failed", result.gate.name),
        });
        let location = if on_base { " on the base" } else { "" };
        let headline = format!("gates{location}: {}", outcomes.collect::<Vec<_>>().join(", "));
        let has_status = |status| results.iter().any(|result| result.status == status);
        match (has_status(GateStatus::Failed), has_status(GateStatus::Flaky)) {
            (true, _) => {
                Self::new(EventLevel::Notice, headline).with_category(StatusCategory::Failed)
            }
            (_, true) => Self::new(EventLevel::Notice, headline),
            _ => Self::new(EventLevel::Progress, headline),
        }
    }

    fn from_baseline(report: &BaselineReport) -> Self {
        let excluded = report.iter_excluded().map(|result| {
            format!("Left out, because it was detected and {}", report.describe_result(result))
        });
        let details: Vec<_> = report.describe_failures().into_iter().chain(excluded).collect();
        let commit = report.commit.as_short_str();
        let formatted = if !report.has_passed() {
            let headline = format!("fails on {commit}; no more units start until it passes");
            Self::new(EventLevel::Notice, headline).with_category(StatusCategory::Failed)
        } else if report.results.is_empty() {
            Self::new(EventLevel::Progress, format!("set-up passed on {commit}"))
        } else {
            Self::from_gate_results(true, &report.results)
        };
        formatted.with_details(details)
    }

    fn from_decision(decision: &OrchestratorDecision) -> Self {
        let OrchestratorDecision {
            result,
            rejection_reason: refused,
            unmet_dependencies: ahead_of,
            graph_action,
            is_shadow: shadow,
            ..
        } = decision;
        let (level, kind) = if *shadow {
            (EventLevel::Progress, "shadow decision")
        } else {
            (EventLevel::Notice, "decision")
        };
        let details = [
            (!ahead_of.is_empty())
                .then(|| format!("The plan puts {} first.", format::format_list(ahead_of))),
            graph_action.as_ref().map(|action| format!("The graph {action}.")),
            refused.as_ref().map(|reason| format!("The decision was rejected: {reason}")),
        ];
        Self::new(level, format!("{kind}: {}. {}", result.format_headline(), result.reason))
            .with_details(details.into_iter().flatten())
    }

    fn new(level: EventLevel, headline: impl Into<String>) -> Self {
        Self { level, category: None, headline: headline.into(), details: Vec::new() }
    }

    fn with_category(self, category: StatusCategory) -> Self {
        Self { category: Some(category), ..self }
    }

    fn with_details(self, details: impl IntoIterator<Item = String>) -> Self {
        Self { details: details.into_iter().collect(), ..self }
    }
}

pub(crate) fn format_finding(finding: &Finding) -> String {
    let Finding { id, severity, message, .. } = finding;
    // A guard finding's message already includes its location.
    let location = finding.format_location().filter(|_| finding.source != FindingSource::Guard);
    let location = location.map(|location| format!(" {location}")).unwrap_or_default();
    format!("{id} {}{location}: {message}", severity.as_str())
}

/// Limits `text` to `max_lines` lines. Keeps the first line and the last ones, because errors
/// usually come last.
pub(crate) fn elide_middle_lines(text: &str, max_lines: usize) -> String {
    let mut lines: Vec<_> = text.trim_end().lines().collect();
    let excess_count = lines.len().saturating_sub(max_lines);
    let elision = format!("… {} more lines", excess_count + 1);
    if excess_count > 0 {
        lines.splice(1..excess_count + 2, [elision.as_str()]);
    }
    lines.join("\n")
}
