//! `shipctl guard`

use anyhow::Result;
use clap::ValueEnum;
use serde_json::json;

use super::exit_code::Exit;
use super::output::print_stdout;
use crate::app::repository::discover_repository;
use crate::guard::format::{format_github_annotation, format_sarif};
use crate::guard::{self, CommitReport, FindingRates, GuardReport, RevisionRange};
use crate::ui::guard::{
    format_commit_report, format_finding_rates, format_guard_finding, format_guard_summary,
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shipctl guard\n  shipctl guard --staged\n  shipctl guard main..HEAD --format sarif\n  shipctl guard HEAD~300..HEAD --each"
)]
pub(crate) struct GuardArgs {
    /// `A..B` compares B with the merge base of A and B; `A` alone does the same for the working tree
    /// [default: from the default branch to HEAD]
    range: Option<String>,
    /// Compare the index with HEAD
    #[arg(long, conflicts_with_all = ["range", "each"])]
    staged: bool,
    /// Check each commit of the range separately, and print how many have findings
    #[arg(long)]
    each: bool,
    /// Also fail on `check` findings
    #[arg(long)]
    strict: bool,
    /// The output format
    #[arg(long, value_enum, default_value_t = GuardFormat::Text)]
    format: GuardFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum GuardFormat {
    Text,
    Json,
    Github,
    Sarif,
}

pub(crate) fn run_guard_command(args: GuardArgs) -> Result<Exit> {
    let git = discover_repository()?;
    let range = if args.staged {
        RevisionRange::from_staged(&git)?
    } else {
        Some(RevisionRange::parse(&git, args.range.as_deref())?)
    };
    let ok = match range {
        Some(range) if args.each => print_commit_reports(
            &guard::check_each_commit(&git, &range, args.strict)?,
            args.format,
        )?,
        Some(range) => print_report(&guard::check_range(&git, &range, args.strict)?, args.format)?,
        None => print_report(
            &GuardReport { ok: true, base: None, head: "index".into(), findings: Vec::new() },
            args.format,
        )?,
    };
    Ok(Exit::from_passed(ok))
}

/// Returns whether the guard passed.
fn print_report(report: &GuardReport, format: GuardFormat) -> Result<bool> {
    let findings = report.findings.iter();
    match format {
        GuardFormat::Json => print_stdout(serde_json::to_string_pretty(report)?),
        GuardFormat::Sarif => {
            print_stdout(format_args!("{:#}", format_sarif(&Vec::from_iter(findings))))
        }
        GuardFormat::Github => findings.map(format_github_annotation).for_each(print_stdout),
        GuardFormat::Text => findings.map(format_guard_finding).for_each(print_stdout),
    }
    if matches!(format, GuardFormat::Text | GuardFormat::Github) {
        print_stdout(format_guard_summary(report));
    }
    Ok(report.ok)
}

/// Returns whether the guard passed for all `commits`.
fn print_commit_reports(commits: &[CommitReport], format: GuardFormat) -> Result<bool> {
    let (ok, rates) =
        (commits.iter().all(|commit| commit.report.ok), FindingRates::from_commits(commits));
    let findings = commits.iter().flat_map(|commit| &commit.report.findings);
    match format {
        GuardFormat::Json => print_stdout(format_args!(
            "{:#}",
            json!({"ok": ok, "rates": rates, "commits": commits})
        )),
        GuardFormat::Sarif => {
            print_stdout(format_args!("{:#}", format_sarif(&Vec::from_iter(findings))))
        }
        GuardFormat::Github => findings.map(format_github_annotation).for_each(print_stdout),
        GuardFormat::Text => {
            let flagged_commits =
                commits.iter().filter(|commit| !commit.report.findings.is_empty());
            flagged_commits.map(format_commit_report).for_each(print_stdout);
        }
    }
    if matches!(format, GuardFormat::Text | GuardFormat::Github) {
        print_stdout(format_finding_rates(&rates));
    }
    Ok(ok)
}
