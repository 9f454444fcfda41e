//! The forge-neutral arguments and results of [`super::ForgeClient`]. All text in a result is untrusted.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU32;

use jiff::Timestamp;

use crate::ids::{BranchName, CommitId};
use crate::model::PullRequestState;

#[derive(Default)]
pub(crate) struct RequestCounts {
    pub sent: AtomicU32,
    /// The requests that count against the hourly limit: all except those answered with 304 Not Modified.
    pub charged: AtomicU32,
}

#[derive(Clone)]
pub(crate) struct ForgeRepository {
    /// The current path, which differs from the configured one after a rename or a transfer.
    pub path: String,
    pub default_branch: Option<BranchName>,
    pub is_archived: bool,
    /// The forge reports that the token cannot push.
    pub is_read_only: bool,
    /// It belongs to a user, and not to an organisation.
    pub is_personal: bool,
    /// The methods that the forge reports as disabled. A token that cannot read the settings gets none.
    pub disabled_merge_methods: Vec<MergeMethod>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BranchRules {
    pub required_checks: BTreeSet<String>,
    pub required_approval_count: usize,
    /// A queue that the token cannot see shows as [`super::RejectionKind::MergeQueueRequired`] on a merge.
    pub has_merge_queue: bool,
    pub queue_rebases: bool,
}

#[derive(Clone, Default)]
pub(crate) struct ForgeAuthor {
    /// Empty for a deleted account.
    pub login: String,
    pub is_bot: bool,
    /// The author's relation to the repository, where the forge includes it.
    pub association: Option<AuthorAssociation>,
}

#[derive(Clone, Copy)]
pub(crate) enum AuthorAssociation {
    Owner,
    Collaborator,
}

#[derive(Clone)]
pub(crate) struct PullRequestDetails {
    pub number: u64,
    /// A second identifier that only the client interprets, such as GitHub's GraphQL node id.
    pub global_id: String,
    pub url: String,
    /// Never `Queued`; see [`super::ForgeClient::is_enqueued`]. The commit of `Merged` is not verified.
    pub state: PullRequestState,
    pub title: String,
    pub body: String,
    pub author: ForgeAuthor,
    pub labels: Vec<String>,
    pub head_branch: BranchName,
    pub head_commit: Option<CommitId>,
    pub base_branch: BranchName,
    pub is_from_fork: bool,
    pub is_draft: bool,
    pub has_auto_merge: bool,
    /// The forge has finished computing `has_conflicts` and `is_blocked`. A list may leave all three false.
    pub is_mergeability_known: bool,
    pub has_conflicts: bool,
    /// A rule of the base branch is unmet.
    pub is_blocked: bool,
    /// False if the forge reports no line comments, or no count of them.
    pub has_line_comments: bool,
    pub updated_at: Option<Timestamp>,
}

impl PullRequestDetails {
    pub(crate) fn is_open(&self) -> bool {
        self.state == PullRequestState::Open
    }

    /// Whether it was closed without a merge.
    pub(crate) fn is_closed(&self) -> bool {
        self.state == PullRequestState::Closed
    }

    pub(crate) fn get_merge_commit(&self) -> Option<&CommitId> {
        match &self.state {
            PullRequestState::Merged(commit) => Some(commit),
            _ => None,
        }
    }
}

pub(crate) struct NewPullRequest<'a> {
    pub head: &'a BranchName,
    pub base: &'a BranchName,
    pub title: &'a str,
    pub body: &'a str,
}

/// `None` leaves a field unchanged.
pub(crate) struct PullRequestEdit<'a> {
    pub title: Option<&'a str>,
    pub body: Option<&'a str>,
}

/// Some forges number issues and pull requests separately.
#[derive(Clone, Copy, Debug)]
pub(crate) enum CommentTarget {
    Issue(u64),
    PullRequest(u64),
}

impl CommentTarget {
    pub(crate) fn get_number(self) -> u64 {
        let (Self::Issue(number) | Self::PullRequest(number)) = self;
        number
    }
}

pub(crate) struct ForgeComment {
    /// Unique among the comments, the reviews or the line comments, but not across them.
    pub id: u64,
    pub author: ForgeAuthor,
    pub body: String,
    pub created_at: Option<Timestamp>,
}

pub(crate) struct ForgeReview {
    pub comment: ForgeComment,
    pub state: ReviewState,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReviewState {
    Approved,
    ChangesRequested,
    Commented,
    Dismissed,
    /// Not submitted yet, or in a state that the client does not know.
    Pending,
}

pub(crate) struct LineComment {
    pub comment: ForgeComment,
    pub review_id: Option<u64>,
    pub path: Option<String>,
    pub line: Option<u64>,
}

pub(crate) struct CommitChecks {
    pub checks: Vec<CommitCheck>,
    /// The forge rejected the request for some kind of check, for any reason.
    pub is_incomplete: bool,
    /// The token is not allowed to read some kind of check.
    pub is_forbidden: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct CommitCheck {
    /// `None` for a plain commit status.
    pub id: Option<u64>,
    pub name: String,
    pub state: CheckState,
    /// The check's own description of its result.
    pub summary: String,
    pub has_annotations: bool,
    /// It is a job of the forge's own CI.
    pub is_workflow_job: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum CheckState {
    Running,
    Passed,
    Failed,
}

pub(crate) struct CheckAnnotation {
    pub path: String,
    pub line: u64,
    pub message: String,
}

/// Whether a commit's CI configuration will start a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CheckExpectation {
    None,
    /// A workflow runs for some pushes or pull requests, by filters that only the forge evaluates.
    Possible,
    Certain,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum MergeMethod {
    Squash,
    MergeCommit,
    Rebase,
}

pub(crate) struct MergeParameters<'a> {
    pub head: &'a CommitId,
    pub method: MergeMethod,
    pub commit_title: &'a str,
    /// The rest of the commit message. If it is empty, the forge must not substitute its default.
    pub commit_body: &'a str,
}

pub(crate) enum EnqueueResult {
    Enqueued,
    Merged,
    /// With the forge's reason.
    Failed(String),
}
