//! The fake server's REST and GraphQL routes.

use serde_json::{Value, json};

use super::{
    API_ROOT, FakeComment, FakePullRequest, FakeResponse, GithubState, RecordedRequest, TOKEN_USER,
    responses,
};

const MAX_BODY_CHARS: usize = 65_536;
const JOB_LOG: &str = "2026-01-01T00:00:00.0000000Z expected 2, got 3\n\
    2026-01-01T00:00:01.0000000Z ##[error]Process completed with exit code 1.\n\
    2026-01-01T00:00:02.0000000Z Cleaning up\n";

pub fn handle_api_request(state: &mut GithubState, request: &RecordedRequest) -> FakeResponse {
    let body = request.parse_json();
    if body["body"].as_str().is_some_and(|text| text.chars().count() > MAX_BODY_CHARS) {
        return build_validation_error("body is too long (maximum is 65536 characters)");
    }
    let response = match request.path.strip_prefix(API_ROOT).unwrap_or(&request.path) {
        "/api/graphql" => Some(handle_graphql(state, &body)),
        "/blobs/log" => Some(FakeResponse::from_bytes(200, JOB_LOG)),
        "/user" => Some(build_ok_response(responses::serialize_user(TOKEN_USER))),
        "/repos/acme/app" => Some(build_ok_response(responses::serialize_repository(state))),
        path => match path.strip_prefix("/repos/acme/old-name") {
            Some(rest) => {
                let status = if request.method == "GET" { 301 } else { 307 };
                let location =
                    format!("{}{API_ROOT}/repos/acme/app{rest}?{}", state.origin, request.query);
                return FakeResponse::from_bytes(status, "").with_header("location", &location);
            }
            None => path
                .strip_prefix("/repos/acme/app/")
                .and_then(|path| route_repository_request(state, request, path)),
        },
    };
    response.unwrap_or_else(|| FakeResponse::from_error(404, "Not Found"))
}

fn route_repository_request(
    state: &mut GithubState,
    request: &RecordedRequest,
    path: &str,
) -> Option<FakeResponse> {
    let respond_with_list =
        |items: Vec<Value>| paginate_items(state, request, items, |items| items);
    Some(match (request.method.as_str(), &path.split('/').collect::<Vec<_>>()[..]) {
        ("GET", ["pulls"]) => {
            let head = request.get_query_parameter("head");
            let includes_closed = request.get_query_parameter("state").as_deref() == Some("all");
            let matching = state.pull_requests.iter().rev().filter(|pull_request| {
                (includes_closed || !pull_request.closed)
                    && head
                        .as_ref()
                        .is_none_or(|filter| *filter == format!("acme:{}", pull_request.head))
            });
            respond_with_list(
                matching
                    .map(|pull_request| {
                        responses::serialize_pull_request_summary(state, pull_request)
                    })
                    .collect(),
            )
        }
        ("POST", ["pulls"]) => create_pull_request(state, &request.parse_json()),
        (_, ["pulls", number, rest @ ..]) => {
            let pull_request =
                state.pull_requests.get(number.parse::<usize>().ok()?.checked_sub(1)?)?.clone();
            route_pull_request(state, request, &pull_request, rest)?
        }
        (method, ["issues", number, "comments"]) => {
            let number = number.parse().ok()?;
            if number > state.pull_requests.len() as u64 && !state.issues.contains(&number) {
                return None;
            }
            if method == "GET" {
                return Some(respond_with_list(serialize_comments(
                    &state.comments,
                    number,
                    responses::serialize_comment,
                )));
            }
            FakeResponse::from_json(
                201,
                responses::serialize_comment(&state.add_comment(
                    number,
                    TOKEN_USER,
                    request.parse_json()["body"].as_str()?,
                )),
            )
        }
        ("GET", ["issues", number, "events"]) => {
            let events = &state.pull_requests.get(number.parse::<usize>().ok()? - 1)?.queue_events;
            let event_name =
                |added| if added { "added_to_merge_queue" } else { "removed_from_merge_queue" };
            respond_with_list(
                events.iter().map(|&added| json!({"event": event_name(added)})).collect(),
            )
        }
        ("GET", ["commits", sha, "check-runs"]) => {
            let checks = (state.check_provider)(state, sha);
            let runs =
                checks.iter().enumerate().filter_map(responses::serialize_check_run).collect();
            paginate_items(state, request, runs, |runs| json!({"check_runs": runs}))
        }
        ("GET", ["commits", sha, "status"]) => {
            let statuses = (state.check_provider)(state, sha)
                .iter()
                .filter_map(responses::serialize_status)
                .collect();
            paginate_items(state, request, statuses, |statuses| json!({"statuses": statuses}))
        }
        ("GET", ["commits", _, "check-suites"]) => {
            let status = if state.workflow_running { "in_progress" } else { "completed" };
            build_ok_response(json!({"check_suites": [
                {"id": 1, "status": status, "app": {"slug": "github-actions"}},
                {"id": 2, "status": "queued", "app": {"slug": "an-idle-app"}},
            ]}))
        }
        ("GET", ["check-runs", _, "annotations"]) => respond_with_list(vec![
            json!({"path": "U1.txt", "start_line": 1, "message": "This line is wrong."}),
        ]),
        ("GET", ["actions", "runs"]) => {
            let checks = (state.check_provider)(state, &request.get_query_parameter("head_sha")?);
            let runs =
                checks.iter().enumerate().filter_map(responses::serialize_workflow_run).collect();
            paginate_items(state, request, runs, |runs| json!({"workflow_runs": runs}))
        }
        ("GET", ["actions", "jobs", _, "logs"]) => FakeResponse::from_bytes(302, "")
            .with_header("location", &format!("{}/blobs/log", state.origin)),
        ("GET", ["rules", "branches", _]) => {
            respond_with_list(responses::serialize_ruleset(&state.rules))
        }
        ("GET", ["branches", _, "protection"]) => {
            build_ok_response(responses::serialize_protection(&state.rules)?)
        }
        ("GET", ["branches", name]) => {
            let protection = responses::serialize_protection(&state.rules);
            let checks = protection
                .map(|protection| json!({"required_status_checks": protection["required_status_checks"]}));
            build_ok_response(
                json!({"name": name, "protected": checks.is_some(), "protection": checks.unwrap_or(json!({}))}),
            )
        }
        ("GET", ["collaborators", login, "permission"]) => match *login {
            TOKEN_USER | "writer" => build_ok_response(json!({"permission": "write"})),
            "reader" => build_ok_response(json!({"permission": "read"})),
            _ => return None,
        },
        _ => return None,
    })
}

fn route_pull_request(
    state: &mut GithubState,
    request: &RecordedRequest,
    pull_request: &FakePullRequest,
    rest: &[&str],
) -> Option<FakeResponse> {
    let (number, body) = (pull_request.number, request.parse_json());
    let respond_with_list =
        |items: Vec<Value>| paginate_items(state, request, items, |items| items);
    Some(match (request.method.as_str(), rest) {
        ("GET", []) => {
            let body_json = responses::serialize_pull_request(state, pull_request);
            state.unknown_mergeable_reads = state.unknown_mergeable_reads.saturating_sub(1);
            build_ok_response(body_json)
        }
        ("PATCH", []) => {
            let edited = state.get_pull_request(number);
            edited.title = body["title"].as_str().unwrap_or(&pull_request.title).into();
            edited.body = body["body"].as_str().unwrap_or(&pull_request.body).into();
            let edited = edited.clone();
            build_ok_response(responses::serialize_pull_request(state, &edited))
        }
        ("GET", ["reviews"]) => respond_with_list(serialize_comments(
            &state.reviews,
            number,
            responses::serialize_review,
        )),
        ("GET", ["comments"]) => respond_with_list(serialize_comments(
            &state.line_comments,
            number,
            responses::serialize_line_comment,
        )),
        ("POST", ["reviews"]) if body["event"] != "COMMENT" => {
            build_validation_error("Can not approve or request changes on your own pull request")
        }
        ("POST", ["reviews"]) => {
            let review = state.add_review(number, TOKEN_USER, "COMMENTED", body["body"].as_str()?);
            review.commit = body["commit_id"].as_str().unwrap_or(&review.commit).into();
            build_ok_response(responses::serialize_review(review))
        }
        ("PUT", ["merge"]) => merge_pull_request(state, pull_request, &body),
        ("PUT", ["merge-async"]) if pull_request.is_queued() => {
            build_async_merge_response(200, "enqueued")
        }
        ("PUT", ["merge-async"]) if body["sha"] == state.get_pull_request_head(pull_request) => {
            state.get_pull_request(number).queue_events.push(true);
            build_async_merge_response(202, "pending")
        }
        ("GET", ["merge-async", "request-1"]) => build_async_merge_response(200, "enqueued"),
        _ => return None,
    })
}

fn create_pull_request(state: &mut GithubState, request_body: &Value) -> FakeResponse {
    let [head, base, title, body] = ["head", "base", "title", "body"]
        .map(|name| request_body[name].as_str().unwrap_or_default());
    if state.get_branch_head(head).is_none()
        || state.get_branch_head(base).is_none()
        || title.len() > 256
    {
        return build_validation_error("head, base or title is invalid");
    }
    if state.pull_requests.iter().any(|pull_request| {
        !pull_request.closed && pull_request.head == head && pull_request.base == base
    }) {
        return build_validation_error(&format!("A pull request already exists for acme:{head}."));
    }
    let pull_request = state.open_pull_request(head, title, body);
    pull_request.base = base.into();
    let pull_request = pull_request.clone();
    FakeResponse::from_json(201, responses::serialize_pull_request(state, &pull_request))
}

fn merge_pull_request(
    state: &mut GithubState,
    pull_request: &FakePullRequest,
    request: &Value,
) -> FakeResponse {
    let method = request["merge_method"].as_str().unwrap_or("merge");
    let rejection = if pull_request.closed
        || pull_request.draft
        || state.compute_merged_tree(pull_request).is_none()
    {
        Some("Pull Request is not mergeable".into())
    } else if request["sha"]
        .as_str()
        .is_some_and(|sha| sha != state.get_pull_request_head(pull_request))
    {
        return FakeResponse::from_error(
            409,
            "Head branch was modified. Review and try the merge again.",
        );
    } else if !state.merge_methods.contains(&method) {
        let kind =
            if method == "merge" { "Merge commits".into() } else { format!("{method} merges") };
        Some(format!("{kind} are not allowed on this repository."))
    } else if state.rules.queue {
        Some("Changes must be made through the merge queue".into())
    } else {
        state.find_unmet_rule(pull_request)
    };
    if let Some(rejection) = rejection {
        return FakeResponse::from_error(405, &rejection);
    }
    let default_title = format!("{} (#{})", pull_request.title, pull_request.number);
    let title = request["commit_title"].as_str().unwrap_or(&default_title);
    let message_body = request["commit_message"].as_str().unwrap_or("* each commit's title");
    let sha = state.merge_pull_request(
        pull_request.number,
        method,
        &format!("{title}\n\n{message_body}"),
    );
    build_ok_response(
        json!({"sha": sha, "merged": true, "message": "Pull Request successfully merged"}),
    )
}

fn handle_graphql(state: &mut GithubState, request: &Value) -> FakeResponse {
    let (query, variables) = (request["query"].as_str().unwrap(), &request["variables"]);
    let number = variables["id"].as_str().unwrap().trim_start_matches("PR_").parse().unwrap();
    let head = state.get_pull_request_head(&state.pull_requests[number as usize - 1]);
    let pull_request = state.get_pull_request(number);
    build_ok_response(if query.contains("isInMergeQueue") {
        json!({"data": {"node": {"isInMergeQueue": pull_request.is_queued()}}})
    } else if query.contains("disablePullRequestAutoMerge") {
        pull_request.auto_merge = false;
        json!({"data": {"disablePullRequestAutoMerge": {"clientMutationId": null}}})
    } else if query.contains("dequeuePullRequest") && pull_request.is_queued() {
        pull_request.queue_events.push(false);
        json!({"data": {"dequeuePullRequest": {"clientMutationId": null}}})
    } else if query.contains("enqueuePullRequest") && variables["head"] == head {
        pull_request.queue_events.push(true);
        json!({"data": {"enqueuePullRequest": {"clientMutationId": null}}})
    } else {
        json!({"data": null, "errors": [{"message": "The request cannot be met"}]})
    })
}

fn paginate_items(
    state: &GithubState,
    request: &RecordedRequest,
    items: Vec<Value>,
    wrap: fn(Value) -> Value,
) -> FakeResponse {
    let parse_parameter = |name, default| {
        request.get_query_parameter(name).map_or(default, |value| value.parse().unwrap())
    };
    let (size, page): (usize, usize) =
        (parse_parameter("per_page", 30).min(state.page_size), parse_parameter("page", 1));
    let response =
        build_ok_response(wrap(items.iter().skip(size * (page - 1)).take(size).cloned().collect()));
    if items.len() <= size * page {
        return response;
    }
    let rest: Vec<_> = request.query.split('&').filter(|pair| !pair.starts_with("page=")).collect();
    let link = |page| format!("<{}{}?{}&page={page}>", state.origin, request.path, rest.join("&"));
    response.with_header(
        "link",
        &format!("{}; rel=\"first\", {}; rel=\"next\"", link(1), link(page + 1)),
    )
}

fn serialize_comments(
    comments: &[FakeComment],
    number: u64,
    serialize: fn(&FakeComment) -> Value,
) -> Vec<Value> {
    comments.iter().filter(|comment| comment.issue_number == number).map(serialize).collect()
}

fn build_async_merge_response(code: u16, status: &str) -> FakeResponse {
    let details = match status {
        "pending" => json!({"message": "Accepted.", "uuid": "request-1"}),
        _ => json!({"message": "In the queue."}),
    };
    FakeResponse::from_json(code, json!({"status": status, "details": details}))
}

fn build_ok_response(body: Value) -> FakeResponse {
    FakeResponse::from_json(200, body)
}

fn build_validation_error(detail: &str) -> FakeResponse {
    let errors = json!([{"code": "custom", "message": detail}]);
    FakeResponse::from_json(422, json!({"message": "Validation Failed", "errors": errors}))
}
