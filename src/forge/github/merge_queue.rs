//! GitHub's merge queue calls, each with its fallback for servers and tokens that lack the preferred API.

use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::GithubApi;
use crate::forge::client::{
    ClientError, ClientResult, ClientResultExt, EnqueueResult, PullRequestDetails, RejectionKind,
};
use crate::ids::CommitId;

const ENQUEUE_MUTATION: &str = "mutation($id: ID!, $head: GitObjectID!) { enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId } }";
const DEQUEUE_MUTATION: &str =
    "mutation($id: ID!) { dequeuePullRequest(input: {id: $id}) { clientMutationId } }";
const IS_ENQUEUED_QUERY: &str =
    "query($id: ID!) { node(id: $id) { ... on PullRequest { isInMergeQueue } } }";
const RESULT_POLL_DELAYS_MS: [u64; 6] = [50, 250, 1_000, 2_000, 4_000, 8_000];

#[derive(Deserialize)]
struct AsyncMerge {
    status: AsyncMergeStatus,
    #[serde(default)]
    details: AsyncMergeDetails,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum AsyncMergeStatus {
    Pending,
    Merged,
    Enqueued,
    #[serde(other)]
    Failed,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AsyncMergeDetails {
    uuid: String,
    message: String,
}

#[derive(Deserialize)]
struct QueueQueryData {
    node: PullRequestNode,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PullRequestNode {
    is_in_merge_queue: bool,
}

#[derive(Deserialize)]
struct IssueEvent {
    event: Option<String>,
}

/// Starts an asynchronous merge into the queue, and polls for its result.
pub(crate) fn enqueue_pull_request(
    api: &GithubApi,
    pull_request: &PullRequestDetails,
    head: &CommitId,
) -> ClientResult<EnqueueResult> {
    let number = pull_request.number;
    let route = format!("pulls/{number}/merge-async");
    let body = json!({"sha": head, "merge_action": "merge_queue"});
    let mut merge: AsyncMerge = match api.send_json(Method::PUT, &route, &body) {
        Err(ClientError::Rejected(rejection)) if rejection.kind == RejectionKind::NotFound => {
            tracing::debug!(number, %rejection, "enqueueing through GraphQL");
            return enqueue_with_graphql(api, pull_request, head);
        }
        result => result?,
    };
    let mut delays = RESULT_POLL_DELAYS_MS.into_iter().map(Duration::from_millis);
    loop {
        match (merge.status, delays.next()) {
            (AsyncMergeStatus::Enqueued, _) => return Ok(EnqueueResult::Enqueued),
            (AsyncMergeStatus::Merged, _) => return Ok(EnqueueResult::Merged),
            (AsyncMergeStatus::Failed, _) => {
                return Ok(EnqueueResult::Failed(merge.details.message));
            }
            (AsyncMergeStatus::Pending, None) => {
                let cause = format!("GitHub's request to enqueue #{number} is still pending");
                return Err(ClientError::Unavailable(cause));
            }
            (AsyncMergeStatus::Pending, Some(delay)) => {
                tracing::debug!(number, ?delay, "polling the pending enqueue request");
                std::thread::sleep(delay);
            }
        }
        merge = api.get_json(&format!("{route}/{}", merge.details.uuid))?;
    }
}

/// Enterprise Servers have no REST route for the merge queue.
fn enqueue_with_graphql(
    api: &GithubApi,
    pull_request: &PullRequestDetails,
    head: &CommitId,
) -> ClientResult<EnqueueResult> {
    let variables = json!({"id": pull_request.global_id, "head": head});
    match api.send_graphql::<IgnoredAny>(ENQUEUE_MUTATION, variables) {
        Err(ClientError::Rejected(rejection)) if rejection.mentions_any(&["already"]) => {
            tracing::debug!(%rejection, "the pull request is already enqueued");
            Ok(EnqueueResult::Enqueued)
        }
        result => result.map(|_| EnqueueResult::Enqueued),
    }
}

pub(crate) fn dequeue_pull_request(
    api: &GithubApi,
    pull_request: &PullRequestDetails,
) -> ClientResult<()> {
    let variables = json!({"id": pull_request.global_id});
    api.send_graphql::<IgnoredAny>(DEQUEUE_MUTATION, variables).map(drop)
}

/// Uses GraphQL, else the pull request's last merge queue event.
pub(crate) fn is_enqueued(
    api: &GithubApi,
    pull_request: &PullRequestDetails,
) -> ClientResult<Option<bool>> {
    let variables = json!({"id": pull_request.global_id});
    let data = api.send_graphql::<QueueQueryData>(IS_ENQUEUED_QUERY, variables);
    if let Some(data) = data.ignore_rejection()? {
        return Ok(Some(data.node.is_in_merge_queue));
    }
    let route = format!("issues/{}/events", pull_request.number);
    let events = api.list_items::<IssueEvent>(&route, &[]).ignore_rejection()?;
    Ok(events.iter().flatten().rev().find_map(|entry| match entry.event.as_deref()? {
        "added_to_merge_queue" => Some(true),
        "removed_from_merge_queue" => Some(false),
        _ => None,
    }))
}
