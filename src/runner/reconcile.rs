//! Combines the state of a unit's branch with its state on the forge.

use anyhow::Result;

use super::context::RunContext;
use crate::branch::{self, SnapshotSettings};
use crate::ids::CommitId;
use crate::model::ForgeStatus;
use crate::unit::{BranchSnapshot, Unit};

/// Applies the child's commit and any pushed commits to the unit's branch, then takes a snapshot.
pub(crate) fn reconcile_branch(context: &RunContext, unit: &Unit) -> Result<BranchSnapshot> {
    let git = &context.git;
    // The child's work is applied first, so that saving it never depends on the forge.
    let unresolved_paths = branch::apply_child_work(git, unit, context.get_plan_file())?;
    let (forge_status, base_head) = fetch_forge_status(context, unit)?;
    branch::apply_pushed_work(git, unit, &forge_status, &base_head)?;
    let settings = build_snapshot_settings(context, unit)?;
    let snapshot = branch::take_snapshot(git, settings, unit, forge_status, base_head)?;
    branch::restore_deleted_branch(git, &unit.branch, &snapshot)?;
    Ok(BranchSnapshot { unresolved_paths, ..snapshot })
}

/// Takes a snapshot of `unit` without modifying its branch.
pub(crate) fn poll_branch(context: &RunContext, unit: &Unit) -> Result<BranchSnapshot> {
    let (forge_status, base_head) = fetch_forge_status(context, unit)?;
    let settings = build_snapshot_settings(context, unit)?;
    branch::take_snapshot(&context.git, settings, unit, forge_status, base_head)
}

/// The base is fetched second, so that it contains the merge commit of a pull request reported as
/// merged.
fn fetch_forge_status(context: &RunContext, unit: &Unit) -> Result<(ForgeStatus, CommitId)> {
    let forge_status = match context.get_landing_forge().as_pull_request_forge() {
        Some(forge) => forge.fetch_status(unit, &context.run.get_target_branch())?,
        None => ForgeStatus::default(),
    };
    Ok((forge_status, context.fetch_target_head()?))
}

fn build_snapshot_settings<'a>(
    context: &'a RunContext,
    unit: &Unit,
) -> Result<SnapshotSettings<'a>> {
    let pre_push_gate = match context.base_forge.as_pull_request_forge() {
        Some(forge) => forge.build_pre_push_gate(&unit.branch, &context.run.base)?,
        None => None,
    };
    Ok(SnapshotSettings {
        config: &context.config,
        commit_rules: &context.commit_rules,
        pre_push_gate,
        merge_policy: context.build_merge_policy(),
    })
}
