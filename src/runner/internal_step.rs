//! Steps that shipctl executes itself, without a child. Each is blocking and idempotent.

use anyhow::{Context, Result, bail};

use super::{RunContext, guard_step, reconcile};
use crate::branch::{self, require_snapshot};
use crate::error::format_with_hint;
use crate::forge::PullRequestForge;
use crate::model::StepError;
use crate::unit::{BranchSnapshot, StepKind, StepResult, Unit};

pub(crate) fn execute_internal_step(
    context: &RunContext,
    unit: &Unit,
    kind: &StepKind,
) -> Result<StepResult> {
    let target_branch = context.run.get_target_branch();
    Ok(match kind {
        StepKind::Reconcile => {
            StepResult::Snapshot(Box::new(reconcile::reconcile_branch(context, unit)?))
        }
        StepKind::Rebase => branch::rebase_branch(&context.git, unit)?,
        StepKind::Guard => guard_step::run_guard_step(context, unit)?,
        StepKind::Push => require_pull_request_forge(context)?.push_unit(unit, &target_branch)?,
        StepKind::PostComment => {
            // If the unit has moved to a local forge, there is no pull request to comment on.
            if let Some((forge, comment)) =
                context.get_landing_forge().as_pull_request_forge().zip(unit.get_outbox().first())
            {
                forge.post_comment(unit, comment)?;
            }
            StepResult::Posted
        }
        StepKind::Squash => {
            let BranchSnapshot { tree, base_head, .. } = require_snapshot(unit)?;
            let message =
                context.commit_rules.build_message(unit.get_commit_title(), unit.get_waivers());
            StepResult::Squashed(context.git.create_user_commit(
                tree,
                base_head,
                &message,
                context.signs_commits,
            )?)
        }
        StepKind::Land => context.get_landing_forge().merge_unit(unit, &target_branch)?,
        StepKind::Dequeue => match context.get_landing_forge().as_pull_request_forge() {
            Some(forge) => forge.dequeue_unit(unit, &target_branch)?,
            None => StepResult::Dequeued,
        },
        StepKind::Agent { .. } | StepKind::Gates { .. } => {
            bail!("agent and gates steps must run as children")
        }
    })
}

/// An error that is not already a `StepError` blocks the unit until the user acts.
pub(crate) fn to_step_error(error: &anyhow::Error) -> StepError {
    error.downcast_ref().cloned().unwrap_or_else(|| StepError::Blocked(format_with_hint(error)))
}

fn require_pull_request_forge(context: &RunContext) -> Result<&dyn PullRequestForge> {
    context.get_landing_forge().as_pull_request_forge().context("this forge has no pull requests")
}
