//! Detects that a pull request is in a merge queue, and removes it from there.

use anyhow::{Context, Result};

use super::context::ForgeContext;
use super::conversion::get_pull_request_number;
use crate::error::error_with_hint;
use crate::forge::client::{ClientResultExt, PullRequestDetails};
use crate::forge::interface::retryable_error;
use crate::ids::BranchName;
use crate::model::{ForgeStatus, PullRequestState};
use crate::unit::{StepResult, Unit};

/// Dequeues the pull request of a unit that is being stopped or skipped.
pub(crate) fn dequeue_unit(
    context: &ForgeContext,
    unit: &Unit,
    base: &BranchName,
) -> Result<StepResult> {
    let number =
        get_pull_request_number(unit).context("the unit has no pull request to dequeue")?;
    let last_attempt = unit.evidence.merge_attempts.last();
    let may_be_landing = unit.is_queued()
        || last_attempt.is_some_and(|attempt| Some(&attempt.head) == unit.get_head());
    match fetch_is_enqueued(context, unit, number) {
        Ok(true) => dequeue_pull_request(context, unit, number)?,
        Ok(false) => {}
        Err(error) if may_be_landing => return Err(error),
        // An outage must not delay stopping a unit with no evidence of a merge in progress.
        Err(error) => {
            tracing::debug!(number, "assuming the pull request is not enqueued: {error:#}");
            return Ok(StepResult::Dequeued);
        }
    }
    // A merge also removes a pull request from the queue.
    match context.client.get_pull_request(number)?.get_merge_commit() {
        Some(commit) if context.is_on_base(commit, base)? => Ok(StepResult::Merged(commit.clone())),
        // Retries only once, since a skip is also how a user recovers from a base that has lost the merge.
        Some(commit) if unit.budget_usage.retry_count == 0 => {
            Err(retryable_error(format!("git does not show the merge {commit} on {base} yet")))
        }
        _ => Ok(StepResult::Dequeued),
    }
}

/// Required before more work on the unit: the queue would land the old head, and it locks the branch.
pub(crate) fn dequeue_pull_request(context: &ForgeContext, unit: &Unit, number: u64) -> Result<()> {
    let pull_request = context.client.get_pull_request(number)?;
    let result = context.client.dequeue_pull_request(&pull_request);
    let Err(rejection) = result.split_rejection()? else { return Ok(()) };
    if !fetch_is_enqueued(context, unit, number)? {
        tracing::debug!(number, %rejection, "the pull request has already left the queue");
        return Ok(());
    }
    let (consequence, next_action) = if unit.is_cancelled() {
        ("although its unit is being stopped", "repeat the command")
    } else {
        ("without the requested change", "resume")
    };
    Err(error_with_hint(
        format!("the merge queue would land #{number} {consequence}: {rejection}"),
        format!("remove it from the queue on {}, and {next_action}", context.settings.forge_name),
    ))
}

/// If the forge does not report it, assumes that the head which shipctl enqueued is still in the queue.
pub(crate) fn is_enqueued(
    context: &ForgeContext,
    unit: &Unit,
    pull_request: &PullRequestDetails,
) -> Result<bool> {
    if unit.evidence.merge_attempts.is_empty()
        && !context.get_branch_rules(&pull_request.base_branch)?.has_merge_queue
    {
        return Ok(false);
    }
    let queued_head = &unit.evidence.queued_head;
    let was_enqueued = queued_head.is_some() && *queued_head == pull_request.head_commit;
    Ok(context.client.is_enqueued(pull_request)?.unwrap_or(was_enqueued))
}

/// Returns the number of the unit's pull request if it is enqueued although the unit has more work for it.
pub(crate) fn find_outdated_entry(unit: &Unit, status: &ForgeStatus) -> Option<u64> {
    let pull_request = status.pull_request.as_ref()?;
    // Before its first snapshot, every unit has a pending coding run, and comments are not replies to it.
    let has_pending_work = unit.get_snapshot().is_some()
        && (unit.get_pending_agent_run().is_some()
            || unit.get_unapplied_commit().is_some()
            || unit.has_undelivered_reply()
            || status.comments.iter().any(|comment| !unit.is_duplicate_reply(&comment.text)));
    let has_change_request = status.comments.iter().any(|comment| comment.requests_changes);
    (pull_request.state == PullRequestState::Queued && (has_pending_work || has_change_request))
        .then_some(pull_request.number)
}

fn fetch_is_enqueued(context: &ForgeContext, unit: &Unit, number: u64) -> Result<bool> {
    let pull_request = context.client.get_pull_request(number)?;
    Ok(pull_request.is_open() && is_enqueued(context, unit, &pull_request)?)
}
