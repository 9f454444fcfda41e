//! The state of a pull request, independent of the forge that hosts it.

use serde::{Deserialize, Serialize};

use crate::ids::CommitId;

/// The state of a unit on the forge. The default value describes a forge without pull requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ForgeStatus {
    /// The head of the unit's branch on the forge.
    pub head: Option<CommitId>,
    pub pull_request: Option<PullRequest>,
    /// The checks of `head`.
    pub checks: CheckStatus,
    /// Comments from users who are authorized to steer the unit, oldest first.
    pub comments: Vec<ReviewComment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub state: PullRequestState,
    /// Merging it publishes a release, so only the user may merge it.
    pub is_release: bool,
    /// It conflicts with the base, so the forge may run no checks on it.
    pub has_conflicts: bool,
    /// A change in this count triggers another attempt at a merge that the forge blocked.
    pub approval_count: usize,
    /// What the forge requires from a user before it merges, such as an approval.
    pub merge_blocker: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullRequestState {
    Open,
    Queued,
    Merged(CommitId),
    Closed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    #[default]
    #[serde(rename = "green")]
    Passed,
    /// Contains a description of the unfinished checks.
    Pending(String),
    #[serde(rename = "red")]
    Failed(Vec<FailedCheck>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedCheck {
    pub name: String,
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewComment {
    pub id: String,
    pub text: String,
    /// If true, the comment becomes a finding. Otherwise it becomes a reply.
    pub requests_changes: bool,
}
