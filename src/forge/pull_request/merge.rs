//! Merges or enqueues a pull request, pinned to the approved head.

use anyhow::{Context, Result};

use super::commit_log::CommitLog;
use super::context::ForgeContext;
use super::conversion::{convert_pull_request, get_pull_request_number};
use super::sanitize;
use crate::branch::CommitRules;
use crate::forge::client::{
    ClientError, ClientResultExt, EnqueueResult, MergeMethod, MergeParameters, PullRequestDetails,
    Rejection, RejectionKind,
};
use crate::forge::interface::retryable_error;
use crate::guard::format_waiver_trailers;
use crate::ids::{BranchName, CommitId};
use crate::model::StepError;
use crate::text;
use crate::unit::{StepResult, Unit};

const METHODS_BY_PREFERENCE: [MergeMethod; 3] =
    [MergeMethod::Squash, MergeMethod::MergeCommit, MergeMethod::Rebase];

/// One attempt to land `head` on `base`.
struct MergeOperation<'a> {
    context: &'a ForgeContext,
    unit: &'a Unit,
    pull_request: PullRequestDetails,
    head: &'a CommitId,
    base: &'a BranchName,
    base_head: &'a CommitId,
    /// Read on first use, since a squash does not need it.
    commit_log: Option<CommitLog>,
}

pub(crate) fn merge_unit(
    context: &ForgeContext,
    unit: &Unit,
    base: &BranchName,
) -> Result<StepResult> {
    let snapshot = unit.get_snapshot().context("the unit has no snapshot to merge")?;
    let attempt = unit.evidence.merge_attempts.last().context("the unit has no merge attempt")?;
    let number = get_pull_request_number(unit).context("the unit has no pull request to merge")?;
    let pull_request = context.client.get_pull_request(number)?;
    let rules = context.get_branch_rules(base)?;
    let was_release = snapshot.forge.pull_request.as_ref().map(|previous| previous.is_release);
    let matches_snapshot = pull_request.is_open()
        && pull_request.base_branch == *base
        && pull_request.is_mergeability_known
        && !pull_request.is_draft
        && (rules.has_merge_queue || !pull_request.is_blocked)
        && was_release == Some(convert_pull_request(&pull_request).is_release);
    let (head, base_head) = (&attempt.head, &snapshot.base_head);
    let mut operation =
        MergeOperation { context, unit, pull_request, head, base, base_head, commit_log: None };
    // A forge pins only the head, so the base is compared immediately before the request.
    if !matches_snapshot || operation.has_ref_moved()? {
        tracing::debug!(number, matches_snapshot, "the snapshot is stale; not merging");
        return Ok(StepResult::RefMoved);
    }
    if rules.has_merge_queue {
        operation.add_to_queue(rules.queue_rebases)
    } else {
        operation.merge_directly()
    }
}

impl MergeOperation<'_> {
    /// Tries each method that is not known to be disabled, since the token may be unable to read the settings.
    fn merge_directly(&mut self) -> Result<StepResult> {
        let number = self.pull_request.number;
        let commit_title = &sanitize::sanitize_title(self.unit.get_commit_title());
        let trailers = format_waiver_trailers(self.unit.get_waivers());
        let trailers = sanitize::sanitize_commit_message(trailers.trim_end());
        let sign_off = CommitRules::from_repository(&self.context.git)?.sign_off;
        let commit_body =
            &trailers.lines().chain(sign_off.as_deref()).collect::<Vec<_>>().join("\n");
        let disabled_methods = self.context.get_repository()?.disabled_merge_methods;
        for method in METHODS_BY_PREFERENCE {
            if disabled_methods.contains(&method) {
                continue;
            }
            if method != MergeMethod::Squash
                && let Some(reason) = self.find_unsafe_commit(method == MergeMethod::Rebase)?
            {
                let reason = format!("squashing is not allowed, and {reason}");
                return Ok(StepResult::MergeBlocked(reason));
            }
            let parameters = MergeParameters { head: self.head, method, commit_title, commit_body };
            return match self.context.client.merge_pull_request(number, &parameters) {
                Ok(()) => self.fetch_merge_result()?.ok_or_else(|| {
                    let forge = self.context.settings.forge_name;
                    retryable_error(format!("{forge} does not show #{number} as merged yet"))
                }),
                Err(ClientError::Rejected(rejection)) => match rejection.kind {
                    RejectionKind::MergeMethodNotAllowed => {
                        tracing::debug!(number, ?method, "method not allowed; trying the next");
                        continue;
                    }
                    RejectionKind::MergeQueueRequired => self.add_to_queue(false),
                    _ => self.handle_rejection(&rejection),
                },
                Err(error) if error.is_transient() => {
                    tracing::debug!(number, %error, "looking up whether the merge took effect");
                    self.fetch_merge_result()?.ok_or_else(|| error.into())
                }
                Err(error) => Err(error.into()),
            };
        }
        Err(StepError::Refused(format!("the rules of {} allow no merge method", self.base)).into())
    }

    /// Enqueueing is idempotent, so a lost response needs no lookup.
    fn add_to_queue(&mut self, is_rebase: bool) -> Result<StepResult> {
        // A queue accepts no commit message. It may keep the commits, or copy their messages into its own.
        if let Some(reason) = self.find_unsafe_commit(is_rebase)? {
            let reason = format!("the base has a merge queue, and {reason}");
            return Ok(StepResult::MergeBlocked(reason));
        }
        let result = self.context.client.enqueue_pull_request(&self.pull_request, self.head);
        match result.split_rejection()? {
            Ok(EnqueueResult::Enqueued) => Ok(StepResult::Queued),
            Ok(EnqueueResult::Merged) => {
                Ok(self.fetch_merge_result()?.unwrap_or(StepResult::Queued))
            }
            Ok(EnqueueResult::Failed(reason)) => Ok(StepResult::MergeBlocked(format!(
                "the merge queue rejected #{}: {}",
                self.pull_request.number,
                text::truncate_to_line(&reason, 400)
            ))),
            Err(rejection) => self.handle_rejection(&rejection),
        }
    }

    /// Returns the reason why the branch's own commit messages must not land instead of shipctl's.
    fn find_unsafe_commit(&mut self, is_rebase: bool) -> Result<Option<&'static str>> {
        let commit_log = match &mut self.commit_log {
            Some(commit_log) => commit_log,
            unread => {
                unread.insert(CommitLog::from_range(&self.context.git, self.base_head, self.head)?)
            }
        };
        Ok(if commit_log.has_closing_keyword() {
            Some("a commit's message would close an issue")
        } else if is_rebase
            && !self.unit.get_waivers().is_empty()
            && commit_log.rebase_drops_waiver(&self.context.git)?
        {
            Some("a rebase would drop the empty commit that contains a waiver")
        } else {
            None
        })
    }

    /// Checks the current state first, since a forge uses the same status for several causes.
    fn handle_rejection(&self, rejection: &Rejection) -> Result<StepResult> {
        tracing::debug!(%rejection, kind = ?rejection.kind, "merge rejected");
        if let Some(result) = self.fetch_merge_result()? {
            return Ok(result);
        }
        self.context.cache.branch_rules.invalidate_entry(self.base);
        let number = self.pull_request.number;
        if self.has_ref_moved()? || !self.context.client.get_pull_request(number)?.is_open() {
            return Ok(StepResult::RefMoved);
        }
        if rejection.kind == RejectionKind::NotYetMergeable {
            return Err(retryable_error(rejection));
        }
        let (forge, message) = (self.context.settings.forge_name, &rejection.message);
        Ok(StepResult::MergeBlocked(format!("{forge} refused to merge #{number}: {message}")))
    }

    /// Returns `None` unless the forge reports a merge. If git does not show it yet, the result is `RefMoved`, so that
    /// the next snapshot finds it.
    fn fetch_merge_result(&self) -> Result<Option<StepResult>> {
        let pull_request = self.context.client.get_pull_request(self.pull_request.number)?;
        let Some(commit) = pull_request.get_merge_commit() else { return Ok(None) };
        let is_on_base = self.context.is_on_base(commit, self.base)?;
        Ok(Some(if is_on_base { StepResult::Merged(commit.clone()) } else { StepResult::RefMoved }))
    }

    fn has_ref_moved(&self) -> Result<bool> {
        Ok(self.context.branches.fetch_head(&self.unit.branch)?.as_ref() != Some(self.head)
            || self.context.fetch_base_head(self.base)? != *self.base_head)
    }
}
