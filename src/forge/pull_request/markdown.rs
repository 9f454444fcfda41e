//! Renders pull request descriptions and comments. All text from agents or plans goes through
//! [`super::sanitize`].

use super::conversion::get_pull_request_number;
use super::marker;
use super::sanitize::{
    format_code_span, prefix_lines, sanitize_line, sanitize_markdown, sanitize_trailer,
    truncate_with_notice,
};
use crate::contract::{Finding, Handoff, ResolvedFinding, ReviewVerdict};
use crate::guard::{FindingKind, format_waiver_trailers};
use crate::model::GateStatus;
use crate::unit::{CommentBody, PendingComment, Review, TerminalState, Unit};

/// GitHub's limit is 65,536 characters. A description has two sections and leaves space for a
/// user's own text.
const MAX_COMMENT_LEN: usize = 60_000;
const MAX_SECTION_LEN: usize = 24_000;
const MAX_TEXT_LEN: usize = 12_000;
const MAX_TRAILERS_LEN: usize = 8_000;
const MAX_ITEM_LEN: usize = 3_000;

pub(crate) const DESCRIPTION_SECTION: &str = "about";
pub(crate) const VALIDATION_SECTION: &str = "proof";
pub(crate) const QUESTION_KIND: &str = "question";

/// Renders the change's description and the decisions taken.
pub(crate) fn render_description(unit: &Unit) -> String {
    let mut unit_summary = format!(
        "{} of the plan {}",
        format_unit_id(unit),
        format_code_span(unit.name.plan.as_str())
    );
    unit_summary += &format!(": {}.", sanitize_line(unit.title.trim_end_matches('.'), 300));
    if let Some(issue) = unit.issue {
        unit_summary += &format!(" Part of #{issue}.");
    }
    let description = sanitize_markdown(&unit.change.description, MAX_TEXT_LEN);
    let mut decisions = format_deviations(&unit.change.handoff);
    decisions.extend(unit.get_replies().iter().filter_map(|reply| {
        let question = sanitize_line(reply.question.as_ref()?, 500);
        Some(format!("Asked: {question} Answered: {}", sanitize_line(&reply.text, 1000)))
    }));
    let parts = [
        "## What and why".into(),
        description,
        unit_summary,
        render_list("## Decisions", &decisions),
    ];
    truncate_with_notice(&join_paragraphs(parts), MAX_SECTION_LEN)
}

/// Renders the gate results and guard findings for the pushed head.
pub(crate) fn render_validation(unit: &Unit) -> String {
    let results = unit.evidence.gates.iter().flat_map(|gate_evidence| &gate_evidence.results);
    // Only names are shown: a gate's command may contain a secret or a local path.
    let mut validation_items: Vec<_> = results
        .map(|result| match result.status {
            GateStatus::Flaky => {
                format!("{} failed once, then passed.", format_code_span(&result.gate.name))
            }
            _ => format!("{} passed.", format_code_span(&result.gate.name)),
        })
        .collect();
    if validation_items.is_empty() {
        validation_items.push(
            "No gates are configured, so only the review and the checks verify this change.".into(),
        );
    }
    validation_items.extend(
        format_unproven_criteria(&unit.change.handoff)
            .iter()
            .map(|criterion| format!("Unproven: {criterion}")),
    );
    let guard_findings =
        unit.evidence.guard.iter().flat_map(|guard_evidence| &guard_evidence.findings);
    // A public page must not say which file holds a possible secret.
    let guard_findings =
        guard_findings.filter(|finding| finding.kind != FindingKind::PossibleSecret);
    let mut guard_items: Vec<_> =
        guard_findings.map(|finding| sanitize_line(&finding.to_string(), 1000)).collect();
    if guard_items.is_empty() {
        guard_items.push("No test was removed or weakened.".into());
    }
    let head = unit.get_head().map_or(String::new(), |head| format!(" of {head}"));
    let parts = [
        render_list(&format!("## Validation{head}"), &validation_items),
        render_list("## Test guard", &guard_items),
    ];
    join_paragraphs([
        truncate_with_notice(&join_paragraphs(parts), MAX_SECTION_LEN),
        render_waivers(unit.get_waivers()),
    ])
}

pub(crate) fn render_integration_summary(markdown: &str, waivers: &[String]) -> String {
    join_paragraphs([sanitize_markdown(markdown, 2 * MAX_SECTION_LEN), render_waivers(waivers)])
}

/// A merge queue, or a user who squashes, may use the description as the commit message.
fn render_waivers(waivers: &[String]) -> String {
    let mut block = String::new();
    for line in format_waiver_trailers(waivers).lines().map(sanitize_trailer) {
        if block.len() + line.len() < MAX_TRAILERS_LEN {
            block += &format!("{line}\n");
        }
    }
    if block.is_empty() {
        return block;
    }
    format!(
        "The message that lands needs these lines, or `shipctl guard` fails it:\n\n```\n{block}```"
    )
}

/// Returns a comment's marker and its full text, which starts with the marker.
pub(crate) fn render_comment(unit: &Unit, comment: &PendingComment) -> (String, String) {
    let (kind, text) = match &comment.body {
        CommentBody::Review(review) => ("review", render_review(review)),
        CommentBody::Dispositions(resolved_findings) => {
            ("dispositions", render_dispositions(resolved_findings))
        }
        CommentBody::Question(text) => (QUESTION_KIND, render_question(unit, text)),
        CommentBody::Handoff => ("handoff", render_handoff(unit)),
    };
    // Step keys restart in a new ledger. The identity must still match the old handoff, and must
    // not match any other old comment.
    let identity = match comment.body {
        CommentBody::Handoff => format!("{} {:?}", unit.branch, get_pull_request_number(unit)),
        _ => format!("{} {text}", comment.key),
    };
    let marker = marker::format_marker(kind, &identity);
    let text = truncate_with_notice(&format!("{marker}\n{text}"), MAX_COMMENT_LEN);
    (marker, text)
}

fn render_review(review: &Review) -> String {
    let verdict = match review.verdict {
        ReviewVerdict::Approve => "approved",
        ReviewVerdict::RequestChanges => "changes requested",
    };
    let heading = format!("### Review of {}: {verdict}", review.head);
    let findings = review.findings.iter().map(|finding| {
        render_item(
            &format_finding_label(finding),
            &sanitize_markdown(&finding.message, compute_max_item_len(review.findings.len())),
        )
    });
    join_paragraphs(
        [heading, sanitize_markdown(&review.summary, MAX_TEXT_LEN)].into_iter().chain(findings),
    )
}

/// Omits each finding's message: a gate's output must not appear on a public page.
fn render_dispositions(resolved_findings: &[ResolvedFinding]) -> String {
    let items = resolved_findings.iter().map(|ResolvedFinding { finding, action, reason }| {
        let heading = format!(
            "{}, from the {}: {}",
            format_finding_label(finding),
            finding.source.as_str(),
            action.as_str()
        );
        render_item(
            &heading,
            &sanitize_markdown(reason, compute_max_item_len(resolved_findings.len())),
        )
    });
    join_paragraphs(std::iter::once("### Dispositions".to_owned()).chain(items))
}

fn render_question(unit: &Unit, text: &str) -> String {
    let command = format_code_span(&format!("shipctl reply {} \"…\"", unit.name));
    join_paragraphs([
        format!("### Question about {}", format_unit_id(unit)),
        sanitize_markdown(text, MAX_TEXT_LEN),
        format!("Anyone with write access can answer in a comment here, or with {command}."),
    ])
}

fn render_handoff(unit: &Unit) -> String {
    let handoff = &unit.change.handoff;
    let terminal_state = unit.get_pending_termination().map(|termination| termination.state);
    let outcome =
        match (terminal_state, get_pull_request_number(unit), &unit.evidence.landed_commit) {
            (Some(TerminalState::Merged), Some(number), Some(commit)) => {
                format!("Merged in #{number} as {commit}.")
            }
            (Some(TerminalState::NoChange), ..) => {
                let reason = unit.change.no_change_reason.as_deref().unwrap_or_default();
                format!("It needed no change. {}", sanitize_line(reason, MAX_ITEM_LEN))
            }
            _ => "The base has its changes.".into(),
        };
    let follow_ups = handoff
        .follow_ups
        .iter()
        .map(|follow_up| format_with_note(&follow_up.description, &follow_up.location));
    join_paragraphs([
        format!(
            "### Handoff of {}: {}",
            format_unit_id(unit),
            sanitize_line(unit.get_commit_title(), 300)
        ),
        outcome,
        render_list("#### Deviations", &format_deviations(handoff)),
        render_list("#### Follow-ups", &follow_ups.collect::<Vec<_>>()),
        render_list("#### Unproven", &format_unproven_criteria(handoff)),
    ])
}

fn format_deviations(handoff: &Handoff) -> Vec<String> {
    let deviations = handoff.deviations.iter();
    deviations
        .map(|deviation| {
            format_with_note(
                &format!("{} instead of {}", deviation.actual, deviation.planned),
                &deviation.reason,
            )
        })
        .collect()
}

fn format_unproven_criteria(handoff: &Handoff) -> Vec<String> {
    handoff
        .unproven
        .iter()
        .map(|unproven| format_with_note(&unproven.criterion, &unproven.reason))
        .collect()
}

fn format_with_note(text: &str, note: &str) -> String {
    sanitize_line(&format!("{text} ({note})"), MAX_ITEM_LEN)
}

fn format_finding_label(finding: &Finding) -> String {
    let location = finding
        .format_location()
        .map_or(String::new(), |location| format!(" at {}", format_code_span(&location)));
    format!("**{}** ({}){location}", finding.id, finding.severity.as_str())
}

fn format_unit_id(unit: &Unit) -> String {
    sanitize_line(unit.name.unit.as_str(), 100)
}

/// Divides the space among `item_count` items, so that a long first item does not displace the
/// rest.
fn compute_max_item_len(item_count: usize) -> usize {
    (MAX_COMMENT_LEN / 2 / item_count.max(1)).clamp(200, MAX_TEXT_LEN)
}

fn render_item(heading: &str, text: &str) -> String {
    format!("- {heading}\n\n{}", prefix_lines(text, "  "))
}

fn render_list(heading: &str, items: &[String]) -> String {
    if items.is_empty() {
        return String::new();
    }
    format!("{heading}\n\n{}", prefix_lines(&items.join("\n"), "- "))
}

fn join_paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
