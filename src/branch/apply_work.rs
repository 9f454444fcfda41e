//! Applies new commits to a unit's branch without losing the commits that are already there.

use anyhow::{Context, Result};

use super::head::{move_branch, require_snapshot};
use super::{conflict_resolution, rebase};
use crate::error::error_with_hint;
use crate::git::Git;
use crate::ids::{BranchName, CommitId, TreeId};
use crate::model::ForgeStatus;
use crate::unit::{UnappliedCommit, Unit};

/// Applies the last child's commit. An incomplete conflict resolution is not applied: its
/// unresolved paths are returned. Edits to `plan_file` are reverted.
pub(crate) fn apply_child_work(
    git: &Git,
    unit: &Unit,
    plan_file: Option<&str>,
) -> Result<Vec<String>> {
    let Some(unapplied) = unit.get_unapplied_commit() else { return Ok(Vec::new()) };
    let start_commit = &require_snapshot(unit)?.head;
    let work_commit = match unapplied {
        UnappliedCommit::Work(child_commit) => {
            normalize_child_commit(git, plan_file, child_commit, start_commit)?
        }
        UnappliedCommit::Resolution(child_commit) => {
            let conflict = unit.get_conflict().context("there is no conflict to resolve")?;
            let unresolved =
                conflict_resolution::find_unresolved_paths(git, unit, conflict, child_commit)?;
            if !unresolved.is_empty() {
                return Ok(unresolved);
            }
            let tree = revert_plan_edits(git, plan_file, child_commit, &conflict.onto)?;
            rebase::create_rebase_commit(git, unit, &tree, &conflict.onto)?
        }
    };
    advance_branch(git, &unit.branch, Some(start_commit), &work_commit)?;
    Ok(Vec::new())
}

/// Applies commits that another user pushed to the unit's branch on the forge.
pub(crate) fn apply_pushed_work(
    git: &Git,
    unit: &Unit,
    forge_status: &ForgeStatus,
    base_head: &CommitId,
) -> Result<()> {
    let known_head = unit.get_snapshot().and_then(|snapshot| snapshot.forge.head.as_ref());
    match &forge_status.head {
        Some(head) if Some(head) != known_head && !git.is_ancestor(head, base_head)? => {
            advance_branch(git, &unit.branch, known_head, head)
        }
        _ => Ok(()),
    }
}

/// Returns a commit with the tree of `child_commit`, minus edits to the plan, that descends from
/// `start_commit` even if the child rewrote history.
fn normalize_child_commit(
    git: &Git,
    plan_file: Option<&str>,
    child_commit: &CommitId,
    start_commit: &CommitId,
) -> Result<CommitId> {
    let tree = revert_plan_edits(git, plan_file, child_commit, start_commit)?;
    if !git.is_ancestor(start_commit, child_commit)? {
        git.create_deterministic_commit(
            &tree,
            &[start_commit, child_commit],
            "Preserve work whose history was rewritten\n",
        )
    } else if tree != git.read_commit(child_commit)?.tree {
        git.create_deterministic_commit(&tree, &[child_commit], "Revert edits to the plan\n")
    } else {
        Ok(child_commit.clone())
    }
}

fn revert_plan_edits(
    git: &Git,
    plan_file: Option<&str>,
    child_commit: &CommitId,
    original: &CommitId,
) -> Result<TreeId> {
    match plan_file {
        Some(plan) if git.find_first_changed_path([child_commit, original], &[plan])?.is_some() => {
            git.restore_path_in_tree(child_commit, plan, original)
        }
        _ => Ok(git.read_commit(child_commit)?.tree),
    }
}

/// Makes `branch` contain `work_commit`, which replaces `superseded`. Any other head is merged with
/// it.
fn advance_branch(
    git: &Git,
    branch: &BranchName,
    superseded: Option<&CommitId>,
    work_commit: &CommitId,
) -> Result<()> {
    loop {
        let current_head = git.find_branch_head(branch)?;
        let new_head = match &current_head {
            Some(current_head) if current_head == work_commit => return Ok(()),
            Some(current_head)
                if Some(current_head) != superseded
                    && !git.is_ancestor(current_head, work_commit)? =>
            {
                if git.is_ancestor(work_commit, current_head)? {
                    return Ok(());
                }
                merge_diverged_commits(git, branch, current_head, work_commit)?
            }
            _ => work_commit.clone(),
        };
        if move_branch(git, branch, current_head.as_ref(), &new_head)? {
            return Ok(());
        }
    }
}

fn merge_diverged_commits(
    git: &Git,
    branch: &BranchName,
    current_head: &CommitId,
    work_commit: &CommitId,
) -> Result<CommitId> {
    let merged = git.merge_trees(current_head, work_commit)?;
    if merged.conflicts.is_empty() {
        return git.create_deterministic_commit(
            &merged.tree,
            &[current_head, work_commit],
            "Merge concurrent changes to the branch\n",
        );
    }
    git.pin_commit(&format!("unjoined/{branch}"), work_commit)?;
    let (paths, work_commit) = (merged.conflicts.join(", "), work_commit.as_short_str());
    Err(error_with_hint(
        format!("{branch} has commits that conflict with the work in {work_commit}, in {paths}"),
        format!("run `git merge {work_commit}` on that branch, then switch away from it"),
    ))
}
