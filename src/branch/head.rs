//! Reads the last known head of a unit's branch, and moves it.

use anyhow::{Context, Result};

use crate::error::error_with_hint;
use crate::git::Git;
use crate::ids::{BranchName, CommitId};
use crate::unit::{BranchSnapshot, Unit};

/// Returns the last snapshot of `unit`. Every step except the first reconciliation has one.
pub(crate) fn require_snapshot(unit: &Unit) -> Result<&BranchSnapshot> {
    unit.get_snapshot().context("the unit has no branch snapshot")
}

/// Recreates `branch` at the head in `snapshot` if it was deleted while it had unmerged commits.
pub(crate) fn restore_deleted_branch(
    git: &Git,
    branch: &BranchName,
    snapshot: &BranchSnapshot,
) -> Result<()> {
    if snapshot.has_branch
        && snapshot.merge_evidence.is_none()
        && git.find_branch_head(branch)?.is_none()
    {
        move_branch(git, branch, None, &snapshot.head)?;
    }
    Ok(())
}

/// Moves `branch` to `new_head` if it is still at `old_head`. Fails if the branch is checked out,
/// because moving it would change the user's `git status`.
pub(crate) fn move_branch(
    git: &Git,
    branch: &BranchName,
    old_head: Option<&CommitId>,
    new_head: &CommitId,
) -> Result<bool> {
    if old_head.is_some()
        && let Some(worktree) = git.find_worktree(branch)?
    {
        let cause = format!("{branch} is checked out in {}", worktree.display());
        return Err(error_with_hint(cause, "switch to another branch there"));
    }
    git.update_branch(branch, old_head, new_head)
}
