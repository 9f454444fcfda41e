//! Maps each [`ForgeClient`] call to GitHub's routes.

use std::sync::Arc;

use http::Method;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::api::GithubApi;
use super::model::{
    CollaboratorPermission, GithubComment, GithubPullRequest, GithubRepository, GithubUser,
};
use super::{branch_protection, check_runs, merge_queue, workflows};
use crate::forge::client::{
    BranchRules, CheckAnnotation, CheckExpectation, ClientError, ClientResult, CommentTarget,
    CommitCheck, CommitChecks, EnqueueResult, ForgeClient, ForgeComment, ForgeRepository,
    ForgeReview, LineComment, MergeMethod, MergeParameters, NewPullRequest, PullRequestDetails,
    PullRequestEdit, RejectionKind, RequestCounts,
};
use crate::git::Git;
use crate::ids::{BranchName, CommitId};

const DISABLE_AUTO_MERGE_MUTATION: &str = "mutation($id: ID!) { disablePullRequestAutoMerge(input: {pullRequestId: $id}) { clientMutationId } }";
const NOT_YET_MERGEABLE_PHRASES: [&str; 5] =
    ["was modified", "not mergeable", "in progress", "is expected", "is pending"];

pub(crate) struct GithubClient {
    api: GithubApi,
}

impl GithubClient {
    pub(crate) fn new(api: GithubApi) -> Self {
        Self { api }
    }

    fn list_converted<S: DeserializeOwned, T: From<S>>(
        &self,
        route: &str,
        query: &[(&str, &str)],
    ) -> ClientResult<Vec<T>> {
        Ok(self.api.list_items::<S>(route, query)?.into_iter().map(T::from).collect())
    }
}

impl ForgeClient for GithubClient {
    fn with_request_counts(&self, counts: Arc<RequestCounts>) -> Box<dyn ForgeClient> {
        Box::new(Self::new(self.api.with_request_counts(counts)))
    }

    fn get_repository(&self) -> ClientResult<ForgeRepository> {
        Ok(self.api.get_json::<GithubRepository>("")?.into())
    }

    fn get_token_login(&self) -> ClientResult<String> {
        Ok(self.api.get_json::<GithubUser>("/user")?.login)
    }

    fn has_write_access(&self, login: &str) -> ClientResult<bool> {
        let CollaboratorPermission { permission } =
            self.api.get_json(&format!("collaborators/{login}/permission"))?;
        Ok(matches!(permission.as_str(), "admin" | "maintain" | "write" | "push"))
    }

    fn get_branch_rules(&self, branch: &BranchName) -> ClientResult<BranchRules> {
        branch_protection::read_branch_rules(&self.api, branch)
    }

    fn get_pull_request(&self, number: u64) -> ClientResult<PullRequestDetails> {
        Ok(self.api.get_json::<GithubPullRequest>(&format!("pulls/{number}"))?.into())
    }

    fn list_pull_requests(
        &self,
        repository: &ForgeRepository,
        head: &BranchName,
    ) -> ClientResult<Vec<PullRequestDetails>> {
        // The filter needs the current owner: the configured path still redirects after a transfer.
        let path_parts =
            repository.path.split_once('/').or(self.api.endpoint().repo.split_once('/'));
        let head_filter = format!("{}:{head}", path_parts.unwrap_or_default().0);
        let query = [("state", "all"), ("head", &head_filter)];
        self.list_converted::<GithubPullRequest, _>("pulls", &query)
    }

    fn list_recent_pull_requests(&self) -> ClientResult<Vec<PullRequestDetails>> {
        let query = [("state", "all"), ("sort", "updated"), ("direction", "desc")];
        let page = self.api.list_first_page::<GithubPullRequest>("pulls", &query)?;
        Ok(page.into_iter().map(Into::into).collect())
    }

    fn create_pull_request(&self, request: &NewPullRequest) -> ClientResult<PullRequestDetails> {
        let NewPullRequest { head, base, title, body } = request;
        let body = json!({"head": head, "base": base, "title": title, "body": body});
        let result = self.api.send_json::<GithubPullRequest>(Method::POST, "pulls", &body);
        result.map(Into::into).map_err(|error| {
            error.classify_by_message(&["already exists"], RejectionKind::AlreadyExists)
        })
    }

    fn update_pull_request(
        &self,
        number: u64,
        edit: &PullRequestEdit,
    ) -> ClientResult<PullRequestDetails> {
        let fields = [("title", edit.title), ("body", edit.body)];
        let body = fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        let route = format!("pulls/{number}");
        Ok(self.api.send_json::<GithubPullRequest>(Method::PATCH, &route, &body)?.into())
    }

    fn list_comments(&self, target: CommentTarget) -> ClientResult<Vec<ForgeComment>> {
        let route = format!("issues/{}/comments", target.get_number());
        self.list_converted::<GithubComment, _>(&route, &[])
    }

    fn create_comment(&self, target: CommentTarget, body: &str) -> ClientResult<()> {
        let route = format!("issues/{}/comments", target.get_number());
        self.api.send_json::<IgnoredAny>(Method::POST, &route, &json!({"body": body})).map(drop)
    }

    fn list_reviews(&self, number: u64) -> ClientResult<Vec<ForgeReview>> {
        self.list_converted::<GithubComment, _>(&format!("pulls/{number}/reviews"), &[])
    }

    fn create_review(&self, number: u64, commit: &CommitId, body: &str) -> ClientResult<()> {
        let route = format!("pulls/{number}/reviews");
        let review = json!({"commit_id": commit, "event": "COMMENT", "body": body});
        self.api.send_json::<IgnoredAny>(Method::POST, &route, &review).map(drop)
    }

    fn list_line_comments(&self, number: u64) -> ClientResult<Vec<LineComment>> {
        self.list_converted::<GithubComment, _>(&format!("pulls/{number}/comments"), &[])
    }

    fn list_checks(&self, commit: &CommitId) -> ClientResult<CommitChecks> {
        check_runs::list_checks(&self.api, commit)
    }

    fn list_check_annotations(&self, check: &CommitCheck) -> ClientResult<Vec<CheckAnnotation>> {
        check_runs::list_annotations(&self.api, check)
    }

    fn get_check_log(&self, check: &CommitCheck) -> ClientResult<Option<String>> {
        check_runs::download_job_log(&self.api, check)
    }

    fn has_unfinished_workflow(&self, commit: &CommitId) -> ClientResult<bool> {
        check_runs::has_unfinished_workflow(&self.api, commit)
    }

    fn read_check_expectation(
        &self,
        git: &Git,
        head: &CommitId,
        base: &BranchName,
    ) -> anyhow::Result<CheckExpectation> {
        workflows::read_check_expectation(git, head, base)
    }

    fn merge_pull_request(&self, number: u64, parameters: &MergeParameters) -> ClientResult<()> {
        let method = match parameters.method {
            MergeMethod::Squash => "squash",
            MergeMethod::MergeCommit => "merge",
            MergeMethod::Rebase => "rebase",
        };
        let body = json!({
            "sha": parameters.head,
            "merge_method": method,
            "commit_title": parameters.commit_title,
            // Sent even if it is empty, or GitHub would list the branch's commits there.
            "commit_message": parameters.commit_body,
        });
        let route = format!("pulls/{number}/merge");
        let result = self.api.send_json::<IgnoredAny>(Method::PUT, &route, &body);
        result.map(drop).map_err(classify_merge_error)
    }

    fn disable_auto_merge(&self, pull_request: &PullRequestDetails) -> ClientResult<()> {
        let variables = json!({"id": pull_request.global_id});
        self.api.send_graphql::<IgnoredAny>(DISABLE_AUTO_MERGE_MUTATION, variables).map(drop)
    }

    fn enqueue_pull_request(
        &self,
        pull_request: &PullRequestDetails,
        head: &CommitId,
    ) -> ClientResult<EnqueueResult> {
        merge_queue::enqueue_pull_request(&self.api, pull_request, head).map_err(|error| {
            error.classify_by_message(&NOT_YET_MERGEABLE_PHRASES, RejectionKind::NotYetMergeable)
        })
    }

    fn dequeue_pull_request(&self, pull_request: &PullRequestDetails) -> ClientResult<()> {
        merge_queue::dequeue_pull_request(&self.api, pull_request)
    }

    fn is_enqueued(&self, pull_request: &PullRequestDetails) -> ClientResult<Option<bool>> {
        merge_queue::is_enqueued(&self.api, pull_request)
    }
}

/// GitHub responds with 405 for most causes, so only the message distinguishes them.
fn classify_merge_error(mut error: ClientError) -> ClientError {
    const METHOD_NAMES: [&str; 4] = ["squash", "merge commit", "rebase", "method"];
    if let ClientError::Rejected(rejection) = &mut error {
        if rejection.mentions_any(&["not allowed"]) && rejection.mentions_any(&METHOD_NAMES) {
            rejection.kind = RejectionKind::MergeMethodNotAllowed;
        } else if rejection.mentions_any(&["merge queue"]) {
            rejection.kind = RejectionKind::MergeQueueRequired;
        } else if rejection.mentions_any(&NOT_YET_MERGEABLE_PHRASES) {
            rejection.kind = RejectionKind::NotYetMergeable;
        }
    }
    error
}
