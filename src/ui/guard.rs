//! The text output of `guard` and of the pre-push hook.

use console::style;

use crate::guard::{CommitReport, FindingClass, FindingRates, GuardFinding, GuardReport};
use crate::text::truncate_to_line;

pub(crate) fn format_guard_finding(finding: &GuardFinding) -> String {
    let class = match finding.class {
        _ if finding.exemption.is_some() => style("allowed").green(),
        FindingClass::Removed => style("removed").red().bold(),
        FindingClass::Check => style("check  ").yellow(),
    };
    format!(
        "{class} {}: {}\n        {}",
        finding.format_location(),
        finding.format_description(),
        style(finding.format_resolution()).dim()
    )
}

pub(crate) fn format_guard_summary(report: &GuardReport) -> String {
    let (removed, check) = (
        report.count_unexempted(FindingClass::Removed),
        report.count_unexempted(FindingClass::Check),
    );
    let verdict = if report.ok { style("passed").green() } else { style("failed").red().bold() };
    match report.findings.len() {
        0 if report.base.as_ref().is_some_and(|base| base.as_str() == report.head) => format!(
            "guard {verdict}: the range has no commits; `shipctl guard HEAD` checks uncommitted changes"
        ),
        0 => format!("guard {verdict}: no test is removed or weakened"),
        total => format!(
            "guard {verdict}: {removed} removed, {check} to check, {} allowed",
            total - removed - check
        ),
    }
}

/// Formats a commit's subject and findings, followed by a blank line.
pub(crate) fn format_commit_report(CommitReport { subject, report }: &CommitReport) -> String {
    let heading = format!("{} {}", style(&report.head[..8]).bold(), truncate_to_line(subject, 100));
    let findings = report.findings.iter().map(format_guard_finding);
    std::iter::once(heading).chain(findings).map(|line| line + "\n").collect()
}

pub(crate) fn format_finding_rates(rates: &FindingRates) -> String {
    let [removed, check] = [rates.with_removed, rates.with_check].map(|count| {
        format!("{count} ({:.1}%)", 100.0 * count as f64 / rates.commits.max(1) as f64)
    });
    format!(
        "commits: {}; with a removed line: {removed}; with a check line: {check}",
        rates.commits
    )
}
