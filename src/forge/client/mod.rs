//! The interface between the pull-request layer and a forge's API.
//!
//! A client translates each call into its forge's requests, and the responses into the types of this module. It
//! decides nothing, and never sees a unit. To add a forge, implement [`ForgeClient`], build a [`ForgeConnection`],
//! and select it in [`super::open`].

mod error;
mod model;
mod token;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::error::{
    ClientError, ClientResult, ClientResultExt, Rejection, RejectionKind,
};
pub(crate) use self::model::*;
pub(crate) use self::token::{ApiToken, GitCredentials};
use super::remote::GitRemote;
use crate::git::Git;
use crate::ids::{BranchName, CommitId};

/// Everything that the pull-request layer needs to work with one repository on a forge.
pub(crate) struct ForgeConnection {
    pub client: Box<dyn ForgeClient>,
    pub remote: GitRemote,
    /// For git to use if it has no credentials of its own. `None` if the remote is not on the API's host.
    pub git_credentials: Option<GitCredentials>,
    pub settings: ForgeSettings,
}

#[derive(Clone)]
pub(crate) struct ForgeSettings {
    /// The forge's name in messages, such as `GitHub`.
    pub forge_name: &'static str,
    /// The forge's section of the config file, such as `github`.
    pub config_section: &'static str,
    /// The repository's configured path, such as `owner/name`.
    pub repository_path: String,
    pub ignored_checks: Vec<String>,
    pub check_start_timeout: Duration,
    pub runs_pre_push_hook: bool,
}

/// Blocking calls on one repository.
///
/// Every call has a timeout, and a list includes all pages. A read may be retried. A write is sent at most once:
/// after a transient error, the caller looks up whether it took effect.
pub(crate) trait ForgeClient: Send + Sync {
    /// Returns a client that shares this one's connection and caches, and adds its requests to `counts`.
    fn with_request_counts(&self, counts: Arc<RequestCounts>) -> Box<dyn ForgeClient>;

    fn get_repository(&self) -> ClientResult<ForgeRepository>;

    /// Returns the login of the token's account.
    fn get_token_login(&self) -> ClientResult<String>;

    fn has_write_access(&self, login: &str) -> ClientResult<bool>;

    /// Returns the rules of `branch` that the token can read.
    fn get_branch_rules(&self, branch: &BranchName) -> ClientResult<BranchRules>;

    fn get_pull_request(&self, number: u64) -> ClientResult<PullRequestDetails>;

    /// Lists the pull requests from the branch `head`, in any state. The result may include others.
    fn list_pull_requests(
        &self,
        repository: &ForgeRepository,
        head: &BranchName,
    ) -> ClientResult<Vec<PullRequestDetails>>;

    /// Lists the most recently updated pull requests, with one request.
    fn list_recent_pull_requests(&self) -> ClientResult<Vec<PullRequestDetails>>;

    fn create_pull_request(&self, request: &NewPullRequest) -> ClientResult<PullRequestDetails>;

    fn update_pull_request(
        &self,
        number: u64,
        edit: &PullRequestEdit,
    ) -> ClientResult<PullRequestDetails>;

    fn list_comments(&self, target: CommentTarget) -> ClientResult<Vec<ForgeComment>>;

    fn create_comment(&self, target: CommentTarget, body: &str) -> ClientResult<()>;

    /// Lists the reviews of a pull request, oldest first.
    fn list_reviews(&self, number: u64) -> ClientResult<Vec<ForgeReview>>;

    /// Posts `body` as a review of `commit` that neither approves nor requests changes.
    fn create_review(&self, number: u64, commit: &CommitId, body: &str) -> ClientResult<()>;

    fn list_line_comments(&self, number: u64) -> ClientResult<Vec<LineComment>>;

    /// Lists the checks of `commit`, without those that a rerun has superseded.
    fn list_checks(&self, commit: &CommitId) -> ClientResult<CommitChecks>;

    /// Lists the first page of the annotations of `check`.
    fn list_check_annotations(&self, check: &CommitCheck) -> ClientResult<Vec<CheckAnnotation>>;

    /// Returns the log of `check` up to its last error, or `None` if the forge stores no log for it.
    fn get_check_log(&self, check: &CommitCheck) -> ClientResult<Option<String>>;

    /// Whether the forge's own CI may still start a job for `commit`.
    fn has_unfinished_workflow(&self, commit: &CommitId) -> ClientResult<bool>;

    /// Reads from the CI configuration in `head` whether a pull request into `base` gets a check. Sends no request.
    fn read_check_expectation(
        &self,
        git: &Git,
        head: &CommitId,
        base: &BranchName,
    ) -> anyhow::Result<CheckExpectation>;

    /// Merges the pull request if its head is `parameters.head`.
    fn merge_pull_request(&self, number: u64, parameters: &MergeParameters) -> ClientResult<()>;

    fn disable_auto_merge(&self, pull_request: &PullRequestDetails) -> ClientResult<()>;

    /// Adds the pull request to the merge queue if its head is `head`. Repeating the call has no further effect.
    fn enqueue_pull_request(
        &self,
        pull_request: &PullRequestDetails,
        head: &CommitId,
    ) -> ClientResult<EnqueueResult>;

    fn dequeue_pull_request(&self, pull_request: &PullRequestDetails) -> ClientResult<()>;

    /// Whether the pull request is in the merge queue, or `None` if the forge does not report that.
    fn is_enqueued(&self, pull_request: &PullRequestDetails) -> ClientResult<Option<bool>>;
}
