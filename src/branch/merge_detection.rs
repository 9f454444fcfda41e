//! Detects whether the base contains a unit's change.

use std::collections::HashSet;

use anyhow::Result;

use super::rebase;
use crate::error::error_with_hint;
use crate::git::{Git, MergedTree};
use crate::ids::{BranchName, CommitId, UnitId};
use crate::model::{ForgeStatus, PullRequest, PullRequestState, StepError};
use crate::unit::{MergeEvidence, Unit, Units};

/// How many times a base that lacks a merged pull request is attributed to replication lag.
const MAX_REPLICA_LAG_RETRIES: u32 = 3;
/// The maximum number of base commits tested as a manual merge. Each test starts a process.
const MAX_CANDIDATE_COMMITS: usize = 10;

/// `head` is the head of the unit's branch, and `merge_base` is its merge base with `base_head`.
pub(crate) fn find_merge_evidence(
    git: &Git,
    unit: &Unit,
    forge_status: &ForgeStatus,
    head: Option<&CommitId>,
    merge_base: &CommitId,
    base_head: &CommitId,
) -> Result<Option<MergeEvidence>> {
    let merged = match &forge_status.pull_request {
        Some(PullRequest { state: PullRequestState::Merged(commit), number, .. }) => {
            Some((commit, number))
        }
        _ => None,
    };
    let squash_commits =
        unit.evidence.merge_attempts.iter().filter_map(|attempt| attempt.squash_commit.as_ref());
    for commit in merged.map(|(commit, _)| commit).into_iter().chain(squash_commits) {
        if git.is_ancestor(commit, base_head)? {
            return Ok(Some(MergeEvidence::Commit(commit.clone())));
        }
    }
    let unchanged_snapshot = unit
        .get_snapshot()
        .filter(|snapshot| Some(&snapshot.head) == head && snapshot.base_head == *base_head);
    let merged_externally = match (head, unchanged_snapshot) {
        (None, _) => false,
        (Some(_), Some(snapshot)) if snapshot.merge_base == *merge_base => {
            snapshot.merge_evidence == Some(MergeEvidence::EquivalentChanges)
        }
        (Some(head), _) if head == merge_base => {
            unit.get_snapshot().is_some_and(|snapshot| !snapshot.is_empty)
                && unit.get_head() == Some(head)
                || has_had_commits(git, &unit.branch)?
        }
        (Some(head), _) => has_changes_of(git, head, merge_base, base_head)?,
    };
    let Some((commit, number)) = merged.filter(|_| !merged_externally) else {
        return Ok(merged_externally.then_some(MergeEvidence::EquivalentChanges));
    };
    let cause = format!(
        "pull request #{number} was merged as {}, which is not on the base branch",
        commit.as_short_str()
    );
    Err(if unit.budget_usage.retry_count < MAX_REPLICA_LAG_RETRIES {
        StepError::Retryable { until: None, cause }.into()
    } else {
        error_with_hint(cause, "restore the base, or skip the unit")
    })
}

/// Whether `base_head` contains the changes of `commit`, by a merge, a squash or a rebase.
pub(crate) fn contains_changes(git: &Git, base_head: &CommitId, commit: &CommitId) -> Result<bool> {
    match git.find_merge_base(commit, base_head)? {
        Some(merge_base) => {
            Ok(merge_base == *commit || has_changes_of(git, commit, &merge_base, base_head)?)
        }
        None => Ok(false),
    }
}

/// Returns the done units whose changes `base_head` no longer contains.
pub(crate) fn find_reverted_units(
    git: &Git,
    units: &Units,
    base_head: &CommitId,
) -> Result<Vec<UnitId>> {
    let done_units = units.iter().filter(|(_, unit)| unit.get_state().is_done());
    let landed: Vec<_> = done_units
        .filter_map(|(id, unit)| Some((id, unit.evidence.landed_commit.as_ref()?)))
        .collect();
    if landed.is_empty() {
        return Ok(Vec::new());
    }
    let commits: String = landed.iter().map(|(_, commit)| format!("{commit}\n")).collect();
    let list_commits = |revisions: String| {
        let format = ["--ignore-missing", "--topo-order", "--no-commit-header", "--format=%H %s"];
        git.command(["rev-list"]).args(format).arg("--stdin").stdin(revisions).output_text()
    };
    let missing_log = list_commits(format!("{commits}^{base_head}\n"))?;
    let Some(oldest) = missing_log.lines().last().and_then(|line| line.split(' ').next()) else {
        return Ok(Vec::new());
    };
    // A base that was only rebased has a commit with the same title for each missing commit.
    let new_log = list_commits(format!("{base_head}\n^{oldest}\n"))?;
    let titles: HashSet<_> =
        new_log.lines().filter_map(|line| Some(line.split_once(' ')?.1)).collect();
    let mut reverted_ids = Vec::new();
    for (commit, title) in missing_log.lines().filter_map(|line| line.split_once(' ')) {
        let commit = CommitId::new(commit);
        let unit_ids = landed.iter().filter(|(_, landed_commit)| **landed_commit == commit);
        let unit_ids: Vec<_> = unit_ids.map(|(id, _)| (*id).clone()).collect();
        if unit_ids.is_empty() || titles.contains(title) {
            continue;
        }
        if contains_changes(git, base_head, &commit)? {
            // The commit was squashed into the base, together with all its ancestors.
            break;
        }
        reverted_ids.extend(unit_ids);
    }
    Ok(reverted_ids)
}

/// Whether the diff from `merge_base` to `head` is non-empty, and `base_head` or one of its
/// ancestors contains it.
fn has_changes_of(
    git: &Git,
    head: &CommitId,
    merge_base: &CommitId,
    base_head: &CommitId,
) -> Result<bool> {
    let tree = git.read_commit(head)?.tree;
    if merge_base == base_head || tree == git.read_commit(merge_base)?.tree {
        return Ok(false);
    }
    let merged = rebase::merge_onto_base(git, head, merge_base, base_head)?;
    let is_noop_merge = |merged: &MergedTree, target: &CommitId| {
        anyhow::Ok(merged.conflicts.is_empty() && merged.tree == git.read_commit(target)?.tree)
    };
    if is_noop_merge(&merged, base_head)? {
        return Ok(true);
    }
    // Later commits may have changed the same lines again.
    if git.list_commits(merge_base, base_head)?.iter().any(|commit| commit.tree == tree) {
        return Ok(true);
    }
    if merged.conflicts.is_empty() {
        return Ok(false);
    }
    // A manual merge onto a newer base has a different tree, so test the commits that modify the
    // conflicting paths.
    let range = format!("{merge_base}..{base_head}");
    let candidates = git.command(["--literal-pathspecs", "rev-list", "--reverse", &range, "--"]);
    let candidates =
        candidates.args(merged.conflicts.iter().take(MAX_CANDIDATE_COMMITS)).output_text()?;
    for commit in candidates.lines().take(MAX_CANDIDATE_COMMITS).map(CommitId::new) {
        if is_noop_merge(&rebase::merge_onto_base(git, head, merge_base, &commit)?, &commit)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A branch that is an ancestor of the base was either merged or never used. Only its reflog
/// distinguishes the two.
fn has_had_commits(git: &Git, branch: &BranchName) -> Result<bool> {
    if git.find_branch_head(branch)?.is_none() {
        return Ok(false);
    }
    let reflog_args = ["log", "--walk-reflogs", "--no-show-signature", "-1", "--format=%gs"];
    let last_message =
        git.command(reflog_args).args([&branch.to_full_ref(), "--"]).output_text()?;
    Ok(last_message == "shipctl" || last_message.starts_with("commit"))
}
