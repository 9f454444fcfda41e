//! Updates a unit's branch to the current base.
//!
//! This creates one merge commit, where `git rebase` would replay each commit. The branch is
//! squashed when it lands, so the result is the same, each conflict is resolved once, and no commit
//! is rewritten.

use anyhow::Result;

use super::conflict_resolution;
use super::head::{move_branch, require_snapshot};
use crate::git::{Git, MergedTree};
use crate::guard;
use crate::ids::{CommitId, TreeId};
use crate::unit::{BranchSnapshot, Conflict, StepResult, Unit};

pub(crate) fn rebase_branch(git: &Git, unit: &Unit) -> Result<StepResult> {
    let BranchSnapshot { head, merge_base, base_head, .. } = require_snapshot(unit)?;
    let MergedTree { tree, conflicts } = merge_onto_base(git, head, merge_base, base_head)?;
    let rebased = create_rebase_commit(git, unit, &tree, base_head)?;
    if !conflicts.is_empty() {
        git.pin_commit(&conflict_resolution::format_conflict_ref(unit), &rebased)?;
        let conflict = Conflict::new(base_head.clone(), rebased, conflicts);
        return Ok(StepResult::Conflicted(conflict));
    }
    // The commit id is deterministic, so this detects a move that completed before a crash.
    let moved = git.find_branch_head(&unit.branch)?.as_ref() == Some(&rebased)
        || move_branch(git, &unit.branch, Some(head), &rebased)?;
    Ok(if moved { StepResult::Rebased(rebased) } else { StepResult::RefMoved })
}

/// Replaces the commits of the unit's branch with one that has `message`, unless the branch has
/// moved. The old head stays under `refs/shipctl/superseded/`.
pub(crate) fn squash_branch(git: &Git, unit: &Unit, message: &str) -> Result<()> {
    let BranchSnapshot { head, tree, merge_base, .. } = require_snapshot(unit)?;
    git.pin_commit(&format!("superseded/{head}"), head)?;
    let squashed = git.create_deterministic_commit(tree, &[merge_base], message)?;
    move_branch(git, &unit.branch, Some(head), &squashed).map(drop)
}

/// Applies the changes from `merge_base` to `head` to the tree of `base_head`.
pub(crate) fn merge_onto_base(
    git: &Git,
    head: &CommitId,
    merge_base: &CommitId,
    base_head: &CommitId,
) -> Result<MergedTree> {
    if git.is_ancestor(merge_base, base_head)? {
        return git.merge_trees(head, base_head);
    }
    // The base was rewritten. A plain merge would restore the commits that were removed from it.
    let synthetic_base = git.create_deterministic_commit(
        &git.read_commit(base_head)?.tree,
        &[merge_base],
        "Synthetic commit of the rewritten base\n",
    )?;
    git.merge_trees(head, &synthetic_base)
}

/// Creates the commit with `tree` that bases `unit` on `onto`.
pub(crate) fn create_rebase_commit(
    git: &Git,
    unit: &Unit,
    tree: &TreeId,
    onto: &CommitId,
) -> Result<CommitId> {
    let BranchSnapshot { head, merge_base, .. } = require_snapshot(unit)?;
    if git.is_ancestor(merge_base, onto)? {
        return git.create_deterministic_commit(tree, &[head, onto], "Merge the base branch\n");
    }
    // The new commit does not descend from the old history, so that is pinned and its waivers are
    // copied.
    git.pin_commit(&format!("superseded/{head}"), head)?;
    let waivers = guard::parse_waiver_values(&git.list_messages_since(merge_base, head)?);
    let trailers = guard::format_waiver_trailers(&waivers);
    let message = format!("{}\n\n{}\n", unit.get_commit_title(), trailers.trim_end());
    git.create_deterministic_commit(tree, &[onto], &message)
}
