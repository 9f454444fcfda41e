//! Serializes the fake server's objects. Each has a subset of GitHub's fields, and no other field.

use serde_json::{Value, json};

use super::{FakeBranchRules, FakeCheck, FakeComment, FakePullRequest, GithubState, TOKEN_USER};

pub fn serialize_repository(state: &GithubState) -> Value {
    let allows = |method| state.merge_methods.contains(&method);
    json!({
        "full_name": "acme/app", "owner": {"login": "acme", "type": "Organization"},
        "default_branch": "main", "archived": false,
        "permissions": {"admin": false, "pull": true, "push": state.can_push},
        "allow_squash_merge": allows("squash"), "allow_merge_commit": allows("merge"),
        "allow_rebase_merge": allows("rebase"),
    })
}

pub fn serialize_pull_request_summary(
    state: &GithubState,
    pull_request: &FakePullRequest,
) -> Value {
    let comments = state
        .comments
        .iter()
        .chain(&state.reviews)
        .filter(|comment| comment.issue_number == pull_request.number);
    let head_repo = if pull_request.from_fork { "outsider/app" } else { "acme/app" };
    let mut head =
        json!({"ref": pull_request.head, "sha": state.get_pull_request_head(pull_request)});
    // GitHub sends null for a deleted fork, but its OpenAPI description does not always allow that.
    if !pull_request.fork_deleted {
        head["repo"] = json!({"full_name": head_repo});
    }
    json!({
        "number": pull_request.number, "node_id": format!("PR_{}", pull_request.number),
        "html_url": format!("{}/acme/app/pull/{}", state.origin, pull_request.number),
        "state": if pull_request.closed { "closed" } else { "open" },
        "user": serialize_user(pull_request.author.unwrap_or(TOKEN_USER)), "author_association": "MEMBER",
        "title": pull_request.title, "body": pull_request.body, "draft": pull_request.draft, "labels": [],
        "head": head,
        "base": {"ref": pull_request.base, "sha": state.get_branch_head(&pull_request.base), "repo": {"full_name": "acme/app"}},
        "updated_at": format_timestamp(comments.count() as u64 + u64::from(pull_request.closed)),
        "merged_at": pull_request.merged.as_ref().map(|_| format_timestamp(0)),
        // For an open pull request, GitHub reports the id of a test merge commit.
        "merge_commit_sha": pull_request.merged.clone().unwrap_or("7".repeat(40)),
        "auto_merge": pull_request.auto_merge.then(|| json!({"merge_method": "squash"})),
    })
}

pub fn serialize_pull_request(state: &GithubState, pull_request: &FakePullRequest) -> Value {
    let (mergeable, mergeable_state) = match () {
        () if pull_request.closed || state.unknown_mergeable_reads > 0 => (None, "unknown"),
        () if state.compute_merged_tree(pull_request).is_none() => (Some(false), "dirty"),
        () if state.find_unmet_rule(pull_request).is_some() => (Some(true), "blocked"),
        () => (Some(true), "clean"),
    };
    let line_comment_count = state
        .line_comments
        .iter()
        .filter(|comment| comment.issue_number == pull_request.number)
        .count();
    let extra_fields = json!({
        "merged": pull_request.merged.is_some(), "mergeable": mergeable, "mergeable_state": mergeable_state,
        "review_comments": line_comment_count,
    });
    merge_objects(serialize_pull_request_summary(state, pull_request), extra_fields)
}

pub fn serialize_comment(comment: &FakeComment) -> Value {
    merge_objects(
        serialize_comment_fields(comment),
        json!({"created_at": format_timestamp(comment.id)}),
    )
}

pub fn serialize_review(comment: &FakeComment) -> Value {
    let extra_fields = json!({"state": comment.state, "commit_id": comment.commit, "submitted_at": format_timestamp(comment.id)});
    merge_objects(serialize_comment_fields(comment), extra_fields)
}

pub fn serialize_line_comment(comment: &FakeComment) -> Value {
    merge_objects(
        serialize_comment(comment),
        json!({"pull_request_review_id": comment.review_id, "path": "U1.txt", "line": 1}),
    )
}

pub fn serialize_user(login: &str) -> Value {
    json!({"login": login, "type": if login.ends_with("[bot]") { "Bot" } else { "User" }})
}

pub fn serialize_check_run((index, check): (usize, &FakeCheck)) -> Option<Value> {
    let (name, conclusion, app) = match *check {
        FakeCheck::Job(name, conclusion) => (name, conclusion, "github-actions"),
        FakeCheck::SeparateRunJob(name, conclusion, _) => {
            (name, Some(conclusion), "github-actions")
        }
        FakeCheck::OtherApp(name) => (name, Some("success"), name),
        FakeCheck::Status(..) => return None,
    };
    Some(json!({
        "id": index + 1, "name": name, "conclusion": conclusion,
        "status": if conclusion.is_some() { "completed" } else { "in_progress" },
        "check_suite": {"id": get_suite_id(index, check)}, "app": {"slug": app}, "details_url": null,
        "output": {"title": null, "summary": format!("Summary of {name}."), "text": null, "annotations_count": 1},
    }))
}

pub fn serialize_workflow_run((index, check): (usize, &FakeCheck)) -> Option<Value> {
    let workflow = match *check {
        FakeCheck::Job(..) => 1,
        FakeCheck::SeparateRunJob(.., workflow) => workflow,
        _ => return None,
    };
    Some(
        json!({"workflow_id": workflow, "event": "pull_request", "check_suite_id": get_suite_id(index, check)}),
    )
}

fn get_suite_id(index: usize, check: &FakeCheck) -> usize {
    if matches!(check, FakeCheck::SeparateRunJob(..)) { 10 + index } else { 1 }
}

pub fn serialize_status(check: &FakeCheck) -> Option<Value> {
    let FakeCheck::Status(name, state) = check else { return None };
    Some(
        json!({"context": name, "state": state, "description": format!("About {name}."), "target_url": null}),
    )
}

pub fn serialize_ruleset(rules: &FakeBranchRules) -> Vec<Value> {
    let checks: Vec<_> = rules.checks.iter().map(|name| json!({"context": name})).collect();
    let mut entries = vec![
        json!({"type": "required_status_checks", "parameters": {"required_status_checks": checks}}),
        json!({"type": "pull_request", "parameters": {"required_approving_review_count": rules.approvals}}),
    ];
    let method = if rules.queue_rebases { "REBASE" } else { "SQUASH" };
    entries.extend(
        rules.queue.then(|| json!({"type": "merge_queue", "parameters": {"merge_method": method}})),
    );
    if rules.ruleset { entries } else { Vec::new() }
}

/// None for a branch that is not protected.
pub fn serialize_protection(rules: &FakeBranchRules) -> Option<Value> {
    (!rules.ruleset && (!rules.checks.is_empty() || rules.approvals > 0)).then(|| {
        json!({
            "required_status_checks": {"contexts": rules.checks},
            "required_pull_request_reviews": {"required_approving_review_count": rules.approvals},
        })
    })
}

/// Every author is a `MEMBER`, so that only the permission route distinguishes write access from
/// read access.
fn serialize_comment_fields(comment: &FakeComment) -> Value {
    json!({"id": comment.id, "user": serialize_user(&comment.user), "body": comment.body, "author_association": "MEMBER"})
}

fn format_timestamp(seconds: u64) -> String {
    jiff::Timestamp::from_second(1_700_000_000 + seconds.cast_signed()).unwrap().to_string()
}

fn merge_objects(mut object: Value, extra_fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(extra_fields.as_object().unwrap().clone());
    object
}
