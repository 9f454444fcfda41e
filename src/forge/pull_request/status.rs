//! Reads a unit's remote branch and pull request into a [`ForgeStatus`].

use std::time::Instant;

use anyhow::Result;

use super::checks::{AWAITING_FIRST_CHECK, CheckQuery, read_check_status};
use super::comments::{ReviewSummary, read_comments};
use super::context::ForgeContext;
use super::conversion::{convert_pull_request, get_pull_request_number};
use super::merge_queue;
use crate::error::error_with_hint;
use crate::forge::client::{BranchRules, PullRequestDetails};
use crate::forge::lock::lock_ignoring_poison;
use crate::ids::{BranchName, CommitId};
use crate::model::{CheckStatus, ForgeStatus, PullRequestState};
use crate::unit::{MergePermission, Unit};
use crate::{process, text};

/// Stored in snapshots and compared with the stored value, so a change to this text restarts that wait once.
const BLOCKED_BY_RULES: &str = "the base's rules block the merge; the pull request's page says why";

/// Reads the status of an open pull request whose branch is at `head`.
struct PullRequestReader<'a> {
    context: &'a ForgeContext,
    unit: &'a Unit,
    base: &'a BranchName,
    details: &'a PullRequestDetails,
    head: &'a CommitId,
    rules: BranchRules,
}

enum Mergeability {
    Mergeable,
    Blocked,
    Unknown,
}

pub(crate) fn read_status(
    context: &ForgeContext,
    unit: &Unit,
    base: &BranchName,
) -> Result<ForgeStatus> {
    let (details, head) = process::join_scoped(
        || fetch_unit_pull_request(context, unit, base),
        || context.branches.fetch_head(&unit.branch),
    );
    let (mut details, head) = (details?, head?);
    let mut is_enqueued = false;
    if let Some(open) = details.as_ref().filter(|details| details.is_open()) {
        is_enqueued = merge_queue::is_enqueued(context, unit, open)?;
        // A merge also removes it from the queue, and may have happened since it was read.
        if !is_enqueued && unit.evidence.queued_head.is_some() {
            details = Some(context.client.get_pull_request(open.number)?);
        }
    }
    let status = match (&details, &head) {
        (Some(details), Some(head)) if details.is_open() => {
            let rules = context.get_branch_rules(base)?;
            PullRequestReader { context, unit, base, details, head, rules }
                .read_open_status(is_enqueued)?
        }
        _ => ForgeStatus {
            head,
            pull_request: details.as_ref().map(convert_pull_request),
            checks: CheckStatus::Pending(AWAITING_FIRST_CHECK.into()),
            comments: Vec::new(),
        },
    };
    if let Some(details) = details {
        lock_ignoring_poison(&context.cache.last_read_updates)
            .insert(details.number, details.updated_at);
    }
    Ok(status)
}

/// Returns the pull request in the unit's snapshot if it is open or merged, else the one found by the unit's branch.
fn fetch_unit_pull_request(
    context: &ForgeContext,
    unit: &Unit,
    base: &BranchName,
) -> Result<Option<PullRequestDetails>> {
    if let Some(number) = get_pull_request_number(unit)
        && let details = context.client.get_pull_request(number)?
        && !details.is_closed()
    {
        if details.base_branch != *base {
            let target = text::strip_control_characters(details.base_branch.as_str());
            let cause = format!("pull request #{number} now targets {target}, not {base}");
            return Err(error_with_hint(cause, "change its base back, or skip the unit"));
        }
        return Ok(Some(details));
    }
    let Some(listed) = context.find_pull_request(&unit.branch, base)? else { return Ok(None) };
    // A list omits mergeability.
    Ok(Some(context.client.get_pull_request(listed.number)?))
}

impl PullRequestReader<'_> {
    fn read_open_status(&self, is_enqueued: bool) -> Result<ForgeStatus> {
        let (comments, reviews) = read_comments(self.context, self.unit, self.details)?;
        let mut checks = self.read_checks()?;
        let mut pull_request = convert_pull_request(self.details);
        if is_enqueued {
            pull_request.state = PullRequestState::Queued;
        }
        // Blockers are omitted if a user merges manually: a change in them would wake the unit, which might then
        // rebase the branch while the user is merging it.
        let snapshot = self.unit.get_snapshot();
        if snapshot.is_none_or(|snapshot| snapshot.merge_permission == MergePermission::Runner)
            || self.is_merge_requested()
        {
            pull_request.approval_count = reviews.approval_count;
            pull_request.merge_blocker = self.find_merge_blocker(&reviews);
            if pull_request.merge_blocker.is_none() && checks == CheckStatus::Passed && !is_enqueued
            {
                match self.classify_mergeability() {
                    Mergeability::Mergeable => {}
                    Mergeability::Blocked => {
                        pull_request.merge_blocker = Some(BLOCKED_BY_RULES.into());
                    }
                    Mergeability::Unknown => {
                        let forge = self.context.settings.forge_name;
                        let reason = format!("{forge} to report whether it can be merged");
                        checks = CheckStatus::Pending(reason);
                    }
                }
            } else {
                lock_ignoring_poison(&self.context.cache.blocked_since).remove(self.head);
            }
        }
        let head = Some(self.head.clone());
        Ok(ForgeStatus { head, pull_request: Some(pull_request), checks, comments })
    }

    fn read_checks(&self) -> Result<CheckStatus> {
        let previous_checks = self.get_previous_status().map(|previous| &previous.checks);
        let query = CheckQuery {
            head: self.head,
            base: self.base,
            base_head: self.unit.get_snapshot().map(|snapshot| &snapshot.base_head),
            required_checks: &self.rules.required_checks,
            has_passed_before: previous_checks == Some(&CheckStatus::Passed),
            is_merge_requested: self.is_merge_requested(),
        };
        read_check_status(self.context, &query)
    }

    fn find_merge_blocker(&self, reviews: &ReviewSummary) -> Option<String> {
        let (actual, required) = (reviews.approval_count, self.rules.required_approval_count);
        if self.details.is_draft {
            Some("the pull request is a draft".into())
        } else if !reviews.change_requesters.is_empty() && !self.is_merge_requested() {
            let logins = text::truncate_to_line(&reviews.change_requesters.join(", "), 200);
            Some(format!("{logins} requested changes, and has not approved since"))
        } else if actual < required {
            Some(format!("the base's rules require approval: {actual} of {required}"))
        } else {
            None
        }
    }

    /// An administrator's token could merge a blocked pull request, so shipctl must not find out by trying.
    fn classify_mergeability(&self) -> Mergeability {
        let previous = self.get_previous_status().and_then(|status| status.pull_request.as_ref());
        let previous_blocker = previous.and_then(|previous| previous.merge_blocker.as_deref());
        let PullRequestDetails { is_mergeability_known, is_blocked, .. } = *self.details;
        if previous_blocker == Some(BLOCKED_BY_RULES) && (!is_mergeability_known || is_blocked) {
            Mergeability::Blocked
        } else if !is_mergeability_known {
            Mergeability::Unknown
        } else if !is_blocked || self.rules.has_merge_queue {
            Mergeability::Mergeable
        } else {
            // The forge also reports it as blocked briefly after the last check, and while a required one is unreported.
            let mut blocked_since = lock_ignoring_poison(&self.context.cache.blocked_since);
            let since = blocked_since.entry(self.head.clone()).or_insert_with(Instant::now);
            let is_persistent = since.elapsed() >= self.context.settings.check_start_timeout / 3;
            if is_persistent { Mergeability::Blocked } else { Mergeability::Unknown }
        }
    }

    /// Returns the status in the unit's snapshot, if it is for the same head.
    fn get_previous_status(&self) -> Option<&ForgeStatus> {
        let previous = &self.unit.get_snapshot()?.forge;
        (previous.head.as_ref() == Some(self.head)).then_some(previous)
    }

    fn is_merge_requested(&self) -> bool {
        self.unit.evidence.approval.as_ref().is_some_and(|approval| approval.is_merge_requested)
    }
}
