//! The fields of GitHub's objects that shipctl reads, and their conversion to the forge-neutral types.
//!
//! octocrab's own models require fields that Enterprise Servers omit, and reject enum values that GitHub adds.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::forge::client::{
    AuthorAssociation, ForgeAuthor, ForgeComment, ForgeRepository, ForgeReview, LineComment,
    MergeMethod, PullRequestDetails, ReviewState,
};
use crate::ids::{BranchName, CommitId};
use crate::model::PullRequestState;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct GithubRepository {
    full_name: Option<String>,
    owner: Option<GithubUser>,
    default_branch: Option<BranchName>,
    archived: bool,
    permissions: Option<RepositoryPermissions>,
    allow_squash_merge: Option<bool>,
    allow_merge_commit: Option<bool>,
    allow_rebase_merge: Option<bool>,
}

/// All are false for an app's token.
#[derive(Default, Deserialize)]
#[serde(default)]
struct RepositoryPermissions {
    pull: bool,
    push: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct GithubUser {
    pub login: String,
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
pub(crate) struct CollaboratorPermission {
    pub permission: String,
}

#[derive(Deserialize)]
pub(crate) struct GithubPullRequest {
    number: u64,
    state: String,
    head: PullRequestRef,
    base: PullRequestRef,
    #[serde(default)]
    node_id: String,
    #[serde(default)]
    html_url: String,
    #[serde(default)]
    title: String,
    body: Option<String>,
    user: Option<GithubUser>,
    author_association: Option<String>,
    updated_at: Option<Timestamp>,
    merged_at: Option<IgnoredAny>,
    merged: Option<bool>,
    /// Before the merge, this is a test merge commit.
    merge_commit_sha: Option<CommitId>,
    /// `None` while GitHub computes it, and in lists.
    mergeable: Option<bool>,
    mergeable_state: Option<String>,
    draft: Option<bool>,
    auto_merge: Option<IgnoredAny>,
    labels: Option<Vec<GithubLabel>>,
    review_comments: Option<u64>,
}

#[derive(Deserialize)]
struct PullRequestRef {
    #[serde(rename = "ref")]
    branch: BranchName,
    sha: Option<CommitId>,
    /// `None` for a deleted fork.
    repo: Option<RepositoryName>,
}

#[derive(Deserialize)]
struct RepositoryName {
    full_name: Option<String>,
}

#[derive(Deserialize)]
struct GithubLabel {
    name: String,
}

/// An issue comment, a review or a line comment.
#[derive(Deserialize)]
pub(crate) struct GithubComment {
    id: u64,
    user: Option<GithubUser>,
    author_association: Option<String>,
    body: Option<String>,
    state: Option<String>,
    pull_request_review_id: Option<u64>,
    path: Option<String>,
    line: Option<u64>,
    created_at: Option<Timestamp>,
    submitted_at: Option<Timestamp>,
}

impl From<GithubRepository> for ForgeRepository {
    fn from(repository: GithubRepository) -> Self {
        let settings = [
            (MergeMethod::Squash, repository.allow_squash_merge),
            (MergeMethod::MergeCommit, repository.allow_merge_commit),
            (MergeMethod::Rebase, repository.allow_rebase_merge),
        ];
        let disabled = settings.into_iter().filter(|&(_, is_allowed)| is_allowed == Some(false));
        Self {
            path: repository.full_name.unwrap_or_default(),
            default_branch: repository.default_branch,
            is_archived: repository.archived,
            is_read_only: repository
                .permissions
                .is_some_and(|permissions| permissions.pull && !permissions.push),
            is_personal: repository.owner.is_some_and(|owner| owner.kind == "User"),
            disabled_merge_methods: disabled.map(|(method, _)| method).collect(),
        }
    }
}

impl From<GithubPullRequest> for PullRequestDetails {
    fn from(source: GithubPullRequest) -> Self {
        let is_merged = source.merged == Some(true) || source.merged_at.is_some();
        let state = match source.merge_commit_sha.or_else(|| source.head.sha.clone()) {
            Some(commit) if is_merged => PullRequestState::Merged(commit),
            _ if source.state == "open" => PullRequestState::Open,
            _ => PullRequestState::Closed,
        };
        let [head_repository, base_repository] =
            [source.head.repo, source.base.repo].map(|repo| repo?.full_name);
        let mergeable_state = source.mergeable_state.as_deref();
        Self {
            number: source.number,
            global_id: source.node_id,
            url: source.html_url,
            state,
            title: source.title,
            body: source.body.unwrap_or_default(),
            author: convert_author(source.user, source.author_association.as_deref()),
            labels: source.labels.into_iter().flatten().map(|label| label.name).collect(),
            head_branch: source.head.branch,
            head_commit: source.head.sha,
            base_branch: source.base.branch,
            is_from_fork: base_repository.is_some() && head_repository != base_repository,
            is_draft: source.draft == Some(true),
            has_auto_merge: source.auto_merge.is_some(),
            is_mergeability_known: source.mergeable.is_some(),
            has_conflicts: source.mergeable == Some(false)
                && mergeable_state.is_none_or(|state| state == "dirty"),
            is_blocked: mergeable_state == Some("blocked"),
            has_line_comments: source.review_comments.is_some_and(|count| count > 0),
            updated_at: source.updated_at,
        }
    }
}

impl From<GithubComment> for ForgeComment {
    fn from(source: GithubComment) -> Self {
        Self {
            id: source.id,
            author: convert_author(source.user, source.author_association.as_deref()),
            body: source.body.unwrap_or_default(),
            created_at: source.submitted_at.or(source.created_at),
        }
    }
}

impl From<GithubComment> for ForgeReview {
    fn from(source: GithubComment) -> Self {
        let state = match source.state.as_deref() {
            Some("APPROVED") => ReviewState::Approved,
            Some("CHANGES_REQUESTED") => ReviewState::ChangesRequested,
            Some("COMMENTED") => ReviewState::Commented,
            Some("DISMISSED") => ReviewState::Dismissed,
            _ => ReviewState::Pending,
        };
        Self { comment: source.into(), state }
    }
}

impl From<GithubComment> for LineComment {
    fn from(mut source: GithubComment) -> Self {
        Self {
            review_id: source.pull_request_review_id,
            path: source.path.take(),
            line: source.line,
            comment: source.into(),
        }
    }
}

fn convert_author(user: Option<GithubUser>, association: Option<&str>) -> ForgeAuthor {
    let GithubUser { login, kind } = user.unwrap_or_default();
    let association = match association {
        Some("OWNER") => Some(AuthorAssociation::Owner),
        Some("COLLABORATOR") => Some(AuthorAssociation::Collaborator),
        _ => None,
    };
    ForgeAuthor { is_bot: kind == "Bot" || login.ends_with("[bot]"), login, association }
}
