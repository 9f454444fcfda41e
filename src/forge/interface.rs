//! The operations that the runner performs on a forge.

use std::fmt;

use anyhow::Result;

use crate::config::Gate;
use crate::ids::{BranchName, CommitId};
use crate::model::{ForgeStatus, PullRequest, StepError};
use crate::unit::{PendingComment, StepResult, Unit};

pub(crate) trait Forge: Send + Sync {
    /// Returns the line that tells the user, at the start of a run, where units will land.
    fn describe(&self) -> String;

    /// Checks that units can land on `base`, and returns the commit that they would start from. A missing `base`
    /// starts at a remote's branch of that name, else at the checkout's HEAD, and is created if `create_missing`.
    fn prepare_base(&self, base: &BranchName, create_missing: bool) -> Result<CommitId>;

    /// Returns the current head of `base`. The commit is in the user's repository.
    fn fetch_base_head(&self, base: &BranchName) -> Result<CommitId>;

    /// Performs the unit's last merge attempt, if the branch and `base` still match its snapshot.
    /// Returns `Merged`, `Queued`, `MergeBlocked` or `RefMoved`.
    fn merge_unit(&self, unit: &Unit, base: &BranchName) -> Result<StepResult>;

    fn as_pull_request_forge(&self) -> Option<&dyn PullRequestForge>;
}

/// The additional operations of a forge that has pull requests.
pub(crate) trait PullRequestForge {
    /// Reads the unit's remote branch and pull request. Every commit in the result is in the user's repository.
    /// The only write is in a reconcile step, which dequeues a pull request that needs more work.
    fn fetch_status(&self, unit: &Unit, base: &BranchName) -> Result<ForgeStatus>;

    /// Returns the repository's pre-push hook as a gate that a tree must pass before it is pushed to `branch`.
    fn build_pre_push_gate(&self, branch: &BranchName, base: &BranchName) -> Result<Option<Gate>>;

    /// Pushes the snapshot's head with the snapshot's remote head as the lease, and opens or edits the pull request.
    /// Returns `Pushed`, or `RefMoved` if the remote branch is not at the lease.
    fn push_unit(&self, unit: &Unit, base: &BranchName) -> Result<StepResult>;

    /// Removes the pull request from the merge queue. Returns `Dequeued`, or `Merged` if the queue merged it first.
    fn dequeue_unit(&self, unit: &Unit, base: &BranchName) -> Result<StepResult>;

    /// Posts `comment` unless it has been posted already.
    fn post_comment(&self, unit: &Unit, comment: &PendingComment) -> Result<()>;

    /// Reads the pull request that `run --pr` adopts.
    fn fetch_pull_request(&self, number: u64) -> Result<ExistingPullRequest>;

    /// Pushes an integration branch, and opens or edits its pull request.
    fn publish_integration(&self, integration: &IntegrationBranch) -> Result<PullRequest>;
}

pub(crate) struct ExistingPullRequest {
    pub title: String,
    pub body: String,
    pub branch: BranchName,
    pub base: BranchName,
}

pub(crate) struct IntegrationBranch<'a> {
    pub branch: &'a BranchName,
    pub head: &'a CommitId,
    pub base: &'a BranchName,
    pub title: &'a str,
    /// Markdown that includes agents' text, not yet sanitized.
    pub summary: &'a str,
}

/// Returns an error after which the unit repeats its step, with backoff.
pub(super) fn retryable_error(cause: impl fmt::Display) -> anyhow::Error {
    StepError::Retryable { until: None, cause: cause.to_string() }.into()
}
