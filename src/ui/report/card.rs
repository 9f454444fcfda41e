//! The report's card for one unit: its change, findings, guard findings and handoff.

use maud::{Html, html};

use super::markup::{get_css_class, render_unit_link};
use crate::app::history::{RecentItems, UnitHistory};
use crate::contract::{Finding, FindingAction, FindingSource, Handoff};
use crate::guard::GuardFinding;
use crate::runner::PlanOverview;
use crate::scheduler::UnitSummary;
use crate::text::{strip_control_characters, truncate_to_line};
use crate::ui::format;
use crate::ui::status_category::StatusCategory;
use crate::ui::table::{describe_progress, format_state};
use crate::unit::{Unit, UnitStatus};

pub(crate) fn render_unit_card(
    overview: &PlanOverview,
    summary: &UnitSummary,
    status: &UnitStatus,
    history: Option<&UnitHistory>,
) -> Html {
    let (category, unit) =
        (StatusCategory::from_state(&status.state), overview.units.get(&summary.id));
    let note = status.state.cause.clone().unwrap_or_else(|| describe_progress(overview, summary));
    let pull_request_url = status.pull_request_url.as_ref().filter(|url| url.starts_with("http"));
    html! {
        article.(get_css_class(category)) id=(status.id) {
            div.top {
                h3 { span.id { (status.id) } " " (status.title) }
                span.chip.(get_css_class(category)) { (category.to_symbol()) " " (format_state(status)) }
            }
            p.metadata {
                @if !note.is_empty() { span { (truncate_to_line(&note, 300)) } }
                @if unit.is_some() && !status.depends_on.is_empty() {
                    span { "after" @for dependency in &status.depends_on { " " (render_unit_link(dependency)) } }
                }
                @if status.round > 0 { span { (format::pluralize(status.round as usize, "fix round")) } }
                @for usage_part in format::format_usage(status.seconds, &status.usage) { span { (usage_part) } }
                @if let Some(url) = pull_request_url { span { a href=(url) { "pull request" } } }
                @if category != StatusCategory::Done && status.head.is_some() { span { code { (status.branch) } } }
            }
            @if let Some((unit, history)) = unit.zip(history) { dl { (render_unit_details(unit, history)) } }
        }
    }
}

fn render_unit_details(unit: &Unit, history: &UnitHistory) -> Html {
    let Handoff { deviations, follow_ups, unproven } = &unit.change.handoff;
    let change = unit.change.title.iter().map(|title| {
        html! { strong { (title) } div.text { (unit.change.description) } }
    });
    let deviations = deviations.iter().map(|deviation| {
        html! { (deviation.actual) span.muted { " instead of " } (deviation.planned) div.text.muted { (deviation.reason) } }
    });
    html! {
        (render_definitions("Change", change))
        (render_definitions("Review", history.review_summary.iter().map(|summary| html! { div.text { (summary) } })))
        (render_recent_items("Findings", &history.findings, |finding| render_finding(unit, finding)))
        (render_recent_items("Guard", &history.guard_findings, |finding| render_guard_finding(unit, finding)))
        (render_definitions("Flaky gates", history.flaky_gates.iter().map(|gate| html! { code { (gate) } })))
        (render_definitions("Deviations", deviations))
        (render_definitions("Follow-ups", follow_ups.iter().map(|follow_up| html! { (follow_up.description) div.text.muted { (follow_up.location) } })))
        (render_definitions("Unproven", unproven.iter().map(|unproven| html! { (unproven.criterion) div.text.muted { (unproven.reason) } })))
        (render_definitions("Replies", unit.get_replies().iter().map(|reply| html! {
            @if let Some(question) = &reply.question { div.text.muted { (question) } }
            div.text { (reply.text) }
        })))
    }
}

fn render_finding(unit: &Unit, finding: &Finding) -> Html {
    let resolution =
        unit.get_resolved_findings().iter().rfind(|resolved| resolved.finding.id == finding.id);
    let (category, outcome) = match resolution.map(|resolved| resolved.action) {
        Some(FindingAction::Fixed) => (StatusCategory::Done, "fixed"),
        Some(FindingAction::Declined) => (StatusCategory::NeedsUser, "declined"),
        None if unit.get_open_findings().iter().any(|open| open.id == finding.id) => {
            (StatusCategory::Failed, "open")
        }
        None => (StatusCategory::Pending, "noted"),
    };
    // The message of a gate or check finding is a sentence, a blank line and the command's output.
    let has_output = matches!(finding.source, FindingSource::Gate | FindingSource::Check);
    let parts = finding.message.split_once("\n\n").filter(|_| has_output);
    let (message, output) = parts.unwrap_or((&finding.message, ""));
    html! {
        span.chip.(get_css_class(category)) { (outcome) }
        span.muted { " " (finding.id) " · " (finding.severity.as_str()) " · " (finding.source.as_str()) " " }
        @if let Some(location) = finding.format_location() { code { (location) } }
        div.text { (message) }
        @if !output.trim().is_empty() { details { summary { "Output" } pre { (strip_control_characters(output)) } } }
        @if let Some(resolution) = resolution { p.quote { (resolution.reason) } }
    }
}

fn render_guard_finding(unit: &Unit, finding: &GuardFinding) -> Html {
    let is_same = |other: &GuardFinding| {
        (other.kind, &other.file, &other.test) == (finding.kind, &finding.file, &finding.test)
    };
    let contains_finding = |findings: &[GuardFinding]| findings.iter().any(is_same);
    let (evidence, approval) = (&unit.evidence.guard, &unit.evidence.approval);
    let (category, outcome) = match evidence {
        _ if finding.exemption.is_some() => (StatusCategory::NeedsUser, "allowed"),
        Some(evidence) if !contains_finding(&evidence.findings) && approval.is_some() => {
            (StatusCategory::Done, "restored")
        }
        _ if approval
            .as_ref()
            .is_some_and(|approval| contains_finding(&approval.guard_findings)) =>
        {
            (StatusCategory::Done, "found intact")
        }
        _ => (StatusCategory::Failed, "open"),
    };
    html! {
        span.chip.(get_css_class(category)) { (outcome) }
        span.muted { " " (finding.class) " " } code { (finding.format_location()) }
        div.text { (finding.format_description()) @if category != StatusCategory::Done { "; " (finding.format_resolution()) } }
    }
}

fn render_recent_items<T>(
    name: &str,
    recent: &RecentItems<T>,
    render_item: impl Fn(&T) -> Html,
) -> Html {
    let earlier = (recent.dropped_count > 0).then(
        || html! { span.muted { (recent.dropped_count) " earlier ones are in " code { "shipctl log" } } },
    );
    render_definitions(name, earlier.into_iter().chain(recent.items.iter().map(render_item)))
}

fn render_definitions(name: &str, entries: impl Iterator<Item = Html>) -> Html {
    html! {
        @for (index, entry) in entries.enumerate() {
            @if index == 0 { dt { (name) } }
            dd { (entry) }
        }
    }
}
