//! Tests of outages, rate limits and lost responses.

use std::collections::HashSet;

use serde_json::json;

use super::GithubFixture;
use super::fake::{FakeResponse, InjectedFault};
use crate::support::{PLAN_FILE, wait_until};

#[test]
fn write_with_lost_response_is_looked_up_and_not_repeated() {
    for fault in [|| InjectedFault::BadGateway, || InjectedFault::Disconnect] {
        let fixture = GithubFixture::new(&["U1"]);
        fixture.server.inject_faults(move |request, _| {
            if request.method == "GET" { InjectedFault::None } else { fault() }
        });
        fixture.run_plan(&[]).assert_exit_code(0);
        let writes = ["POST /pulls", "POST /reviews", "PUT /merge", "POST /comments"];
        assert_eq!(writes.map(|write| fixture.lock_state().count_requests(write)), [1; 4]);
    }
}

#[test]
fn request_without_response_times_out() {
    let mut fixture = GithubFixture::new(&["U1"]);
    fixture.set_github_config(json!({"timeout": "5s"}));
    fixture.server.inject_fault_once("POST /reviews", |_| InjectedFault::NoResponse);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.lock_state().reviews.len(), 1);
}

#[test]
fn failed_read_is_retried() {
    let fixture = GithubFixture::new(&["U1"]);
    let mut failed_paths = HashSet::new();
    fixture.server.inject_faults(move |request, _| {
        let is_selected = ["GET /app", "GET /pulls", "GET /status"]
            .iter()
            .any(|pattern| request.matches_route(pattern));
        if is_selected && failed_paths.insert(request.path.clone()) {
            InjectedFault::BadGateway
        } else {
            InjectedFault::None
        }
    });
    fixture.run_plan(&[]).assert_exit_code(0);
}

#[test]
fn no_request_is_sent_until_rate_limit_resets() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.server.inject_fault_once("POST /pulls", |_| {
        let reset = (jiff::Timestamp::now().as_second() + 3000).to_string();
        let rate_limit_response = FakeResponse::from_error(403, "API rate limit exceeded");
        InjectedFault::Respond(
            rate_limit_response
                .with_header("x-ratelimit-remaining", "0")
                .with_header("x-ratelimit-reset", &reset),
        )
    });
    let _run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_waiting("U1", "rate_limit", "GitHub's rate limit");
    let deadline: jiff::Timestamp =
        fixture.get_unit_status("U1")["state"]["deadline"].as_str().unwrap().parse().unwrap();
    assert!(deadline.duration_since(jiff::Timestamp::now()).as_secs() > 2000);
    assert_eq!(fixture.lock_state().requests.last().unwrap().status, 403);
}

#[test]
fn run_continues_after_rate_limit_at_startup() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.server.inject_fault_once("GET /app", |_| {
        InjectedFault::Respond(
            FakeResponse::from_error(429, "Slow down").with_header("retry-after", "1"),
        )
    });
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.lock_state().list_base_messages(), ["feat: build U1"]);
}

#[test]
fn unit_lands_when_all_optional_requests_are_denied() {
    for status in [403, 404] {
        let fixture = GithubFixture::new(&["U1"]);
        let optional_paths =
            ["/rules/", "/branches/", "/graphql", "/check-suites", "/user", "/events"];
        fixture.lock_state().denied_paths =
            optional_paths.map(|path_fragment| (path_fragment, status)).into();
        fixture.lock_state().sends_etags = false;
        fixture.server.inject_fault_once("POST /comments", |_| InjectedFault::BadGateway);
        fixture.run_plan(&[]).assert_exit_code(0);
        assert_eq!(fixture.lock_state().find_own_comments(1, "Handoff").len(), 1);
    }
}

#[test]
fn rejected_review_is_posted_once_as_comment_after_kill() {
    let mut fixture = GithubFixture::new(&["U1"]);
    fixture.set_github_config(json!({"timeout": "1h"}));
    fixture.server.inject_faults(|request, _| match () {
        () if request.matches_route("POST /reviews") => InjectedFault::Respond(
            FakeResponse::from_error(422, "User can only have one pending review"),
        ),
        () if request.matches_route("POST /comments") => InjectedFault::NoResponse,
        () => InjectedFault::None,
    });
    let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    wait_until("the review is a comment", || !fixture.lock_state().comments.is_empty());
    fixture.kill_runner(run);
    fixture.server.inject_faults(|_, _| InjectedFault::None);
    fixture.run_plan(&[]).assert_exit_code(0);
    let state = fixture.lock_state();
    assert_eq!((state.find_own_comments(1, "### Review of").len(), state.reviews.len()), (1, 0));
}

#[test]
fn waiting_unit_is_polled_with_conditional_requests() {
    let fixture = GithubFixture::new(&["U1"]).without_merge_permission();
    let _run = fixture.start_run_with_wait();
    fixture.wait_until_waiting("U1", "person_merge", "");
    let initial_request_count = fixture.lock_state().requests.len();
    let poll_count = fixture.lock_state().count_requests("GET /pulls/1");
    wait_until("it has been polled", || {
        fixture.lock_state().count_requests("GET /pulls/1") >= poll_count + 3
    });
    assert!(
        fixture.lock_state().requests[initial_request_count..]
            .iter()
            .all(|request| request.status == 304)
    );
}

#[test]
#[ignore = "takes twenty units through review; .ci/github runs it"]
fn twenty_waiting_units_without_etags_share_one_listing_and_detect_updates() {
    let units: Vec<_> = (1..=20).map(|number| format!("U{number}")).collect();
    let fixture = GithubFixture::new(&units.iter().map(String::as_str).collect::<Vec<_>>())
        .without_merge_permission();
    fixture.run_plan(&[]).assert_exit_code(3);
    fixture.lock_state().sends_etags = false;
    fixture.lock_state().requests.clear();
    let unit = fixture.lock_state().get_pull_request(7).title.replace("feat: build ", "");
    fixture.script_agent(&unit, "fix", &["hold"]);
    // Every poll lists the base through git, whether or not it calls the API.
    let log = fixture.script_directory.join("listings");
    let logging_command = format!("echo >>{}; git upload-pack", log.display());
    fixture.run_git(&["config", "remote.origin.uploadpack", &logging_command]);
    let count_listings = || std::fs::read(&log).unwrap().len();
    // The shared listing is first requested when the polls have emptied their token bucket.
    fixture.server.inject_faults(|request, state| {
        if request.query.contains("sort=updated") && state.comments.is_empty() {
            state.add_comment(7, "writer", "Rename it.");
        }
        InjectedFault::None
    });
    let _run = fixture.start_run_with_wait();
    fixture.wait_until_paused(&unit, "fix");
    let initial_listing_count = count_listings();
    wait_until("the others have been polled about twice more", || {
        count_listings() >= initial_listing_count + 40
    });
    let request_count = fixture.lock_state().requests.len();
    println!("{request_count} requests");
    // Resuming reads each unit once, and the token bucket starts with 100 tokens.
    assert!(request_count < 20 * 5 + 100 + 100, "{request_count}");
}

#[test]
fn pull_request_creation_is_retried_after_content_rate_limit() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.server.inject_fault_once("POST /pulls", |_| {
        InjectedFault::Respond(
            FakeResponse::from_error(422, "was submitted too quickly")
                .with_header("retry-after", "1"),
        )
    });
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.lock_state().pull_requests.len(), 1);
}
