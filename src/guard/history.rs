//! Checks each commit of a range separately.

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::check::{GuardReport, check_range};
use super::finding::FindingClass;
use super::range::RevisionRange;
use crate::git::{Commit, Git};
use crate::ids::CommitId;

#[derive(Debug, Serialize)]
pub(crate) struct CommitReport {
    pub subject: String,
    #[serde(flatten)]
    pub report: GuardReport,
}

/// The number of commits that have unexempted findings of each class.
#[derive(Debug, Serialize)]
pub(crate) struct FindingRates {
    pub commits: usize,
    pub with_removed: usize,
    pub with_check: usize,
}

/// Returns one report for each commit of `range`, oldest first.
pub(crate) fn check_each_commit(
    git: &Git,
    range: &RevisionRange,
    strict: bool,
) -> Result<Vec<CommitReport>> {
    let commits = git.list_commits(&range.base, range.last_commit())?;
    commits.par_iter().rev().map(|commit| check_commit(git, commit, strict)).collect()
}

/// For a merge commit, keeps only the findings that occur against every parent.
fn check_commit(git: &Git, commit: &Commit, strict: bool) -> Result<CommitReport> {
    let id = &commit.id;
    let check_against = |base: &CommitId| check_range(git, &RevisionRange::new(base, id), strict);
    let mut report = check_against(commit.parents.first().unwrap_or(id))?;
    for parent in commit.parents.iter().skip(1) {
        if !report.findings.is_empty() {
            let parent_findings = check_against(parent)?.findings;
            report.findings.retain(|finding| {
                parent_findings.iter().any(|other| {
                    (other.kind, &other.file, &other.test)
                        == (finding.kind, &finding.file, &finding.test)
                })
            });
            report.ok = GuardReport::is_passing(&report.findings, strict);
        }
    }
    Ok(CommitReport {
        subject: commit.message.lines().next().unwrap_or_default().to_owned(),
        report,
    })
}

impl FindingRates {
    pub(crate) fn from_commits(commits: &[CommitReport]) -> Self {
        let count_with_class = |class| {
            commits.iter().filter(|commit| commit.report.count_unexempted(class) > 0).count()
        };
        Self {
            commits: commits.len(),
            with_removed: count_with_class(FindingClass::Removed),
            with_check: count_with_class(FindingClass::Check),
        }
    }
}
