//! Tests of the diagnostic log of requests, retries and polls.

use super::GithubFixture;
use super::fake::{FakeResponse, InjectedFault, TOKEN};

#[test]
fn log_shows_requests_and_retries_without_token() {
    let mut fixture = GithubFixture::new(&["U1"]).with_http_remote();
    fixture.project.repo.env.insert("SHIPCTL_LOG".into(), "trace".into());
    let (mut has_failed_read, mut has_failed_review) = (false, false);
    fixture.server.inject_faults(move |request, _| {
        if request.matches_route("GET /app") && !std::mem::replace(&mut has_failed_read, true) {
            InjectedFault::BadGateway
        } else if request.matches_route("POST /reviews")
            && !std::mem::replace(&mut has_failed_review, true)
        {
            InjectedFault::Respond(FakeResponse::from_error(422, &format!("Echo: {TOKEN}")))
        } else {
            InjectedFault::None
        }
    });
    let log = fixture.run_plan(&[]).assert_exit_code(0).stderr;
    let state = fixture.lock_state();
    let api_request_count = state.requests.iter().filter(|request| !request.is_git()).count();
    let request_lines = log.lines().filter(|line| line.contains("github::transport"));
    assert_eq!(request_lines.count(), api_request_count, "{log}");
    for expected in ["PUT /api/v3/repos/acme/app/pulls/1/merge", "retrying", "Echo: [redacted]"] {
        assert!(log.contains(expected), "{expected} is missing from:\n{log}");
    }
    assert!(!log.contains(TOKEN), "{log}");
}

#[test]
fn log_shows_polls_of_waiting_unit() {
    let mut fixture = GithubFixture::new(&["U1"]);
    fixture.project.repo.env.insert("SHIPCTL_LOG".into(), "shipctl::forge=debug".into());
    fixture.lock_state().unknown_mergeable_reads = 5;
    fixture.run_plan(&[]).assert_exit_code(0).assert_output_contains("polled the forge");
}
