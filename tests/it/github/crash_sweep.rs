//! Two dependent units land while the runner is killed at GitHub requests, before and after each
//! takes effect.

use std::collections::HashSet;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::fake::{FakeResponse, GithubState, InjectedFault, RecordedRequest};
use super::{GithubFixture, REVIEW_WITH_ONE_FINDING};
use crate::support::{BINARY, PLAN_FILE};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum KillPoint {
    Before,
    After,
}

/// One run of the plan, killed at each request that it has not yet sent in the current server
/// state.
#[test]
fn run_survives_kill_at_every_github_request() {
    let mut visited = HashSet::new();
    let kill_count = run_with_kills(GithubFixture::new(&["U1", "U2 U1"]), move |request, state| {
        let merge_count =
            state.pull_requests.iter().filter(|pull_request| pull_request.closed).count();
        let progress =
            state.pull_requests.len() + state.reviews.len() + state.comments.len() + merge_count;
        let kill_points: &[_] = if request.method == "GET" {
            &[KillPoint::After]
        } else {
            &[KillPoint::Before, KillPoint::After]
        };
        let request_line = format!("{} {}", request.method, request.path);
        kill_points
            .iter()
            .copied()
            .find(|&kill_point| visited.insert((request_line.clone(), progress, kill_point)))
    });
    println!("{kill_count} kills");
    assert!(kill_count > 60, "{kill_count}");
}

/// A fresh run for each request and kill point, including git's requests, so that no earlier kill
/// masks a failure.
#[test]
#[ignore = "takes minutes; .ci/github runs it"]
fn fresh_run_survives_one_kill_at_each_github_request() {
    let mut killed_run_count = 0;
    for request_index in 0.. {
        let mut kill_count = 0;
        for kill_point in [KillPoint::Before, KillPoint::After] {
            let mut request_count = 0;
            kill_count = run_with_kills(
                GithubFixture::new(&["U1", "U2 U1"]).with_http_remote(),
                move |request, _| {
                    // Each git operation starts with a ref listing and an authentication challenge.
                    // Only the push has an effect.
                    let is_counted =
                        !request.is_git() || request.matches_route("POST /git-receive-pack");
                    request_count += usize::from(is_counted);
                    let is_distinct = kill_point == KillPoint::After || request.method != "GET";
                    (is_counted && request_count == request_index + 1 && is_distinct)
                        .then_some(kill_point)
                },
            );
            killed_run_count += kill_count;
        }
        if kill_count == 0 {
            break;
        }
    }
    println!("{killed_run_count} runs were killed");
    assert!(killed_run_count > 60, "{killed_run_count}");
}

/// Runs the plan to completion, asserts that each effect happened once, and returns the number of
/// kills.
fn run_with_kills(
    fixture: GithubFixture,
    mut select_kill_point: impl FnMut(&RecordedRequest, &GithubState) -> Option<KillPoint>
    + Send
    + 'static,
) -> usize {
    let fixture = fixture.with_issue(40);
    fixture.lock_state().issues.push(40);
    fixture.script_agent("U1", "review", &REVIEW_WITH_ONE_FINDING);
    fixture.script_agent("U1", "fix", &["echo limit >>U1.txt"]);
    let runner_pid = Arc::new(AtomicI32::new(0));
    let target_pid = runner_pid.clone();
    fixture.server.inject_faults(move |request, state| {
        let kill_point = (target_pid.load(Ordering::SeqCst) != 0)
            .then(|| select_kill_point(request, state))
            .flatten();
        let Some(kill_point) = kill_point else { return InjectedFault::None };
        kill(Pid::from_raw(target_pid.swap(0, Ordering::SeqCst)), Signal::SIGKILL).unwrap();
        match kill_point {
            KillPoint::Before => {
                InjectedFault::Respond(FakeResponse::from_error(503, "Unavailable"))
            }
            KillPoint::After => InjectedFault::Disconnect,
        }
    });
    let mut kill_count = 0;
    loop {
        let child = {
            let _state_guard = fixture.lock_state();
            let mut command = fixture.build_command(BINARY);
            command.args(["run", PLAN_FILE]).stdout(Stdio::null()).stderr(Stdio::piped());
            let child = command.spawn().unwrap();
            runner_pid.store(child.id().cast_signed(), Ordering::SeqCst);
            child
        };
        let output = child.wait_with_output().unwrap();
        fixture.wait_for_run_lock_release();
        match output.status.code() {
            None => kill_count += 1,
            Some(0) => break,
            Some(_) => {
                panic!("after {kill_count} kills: {}", String::from_utf8_lossy(&output.stderr))
            }
        }
    }

    let state = fixture.lock_state();
    assert_eq!(state.list_base_messages(), ["feat: build U1", "feat: build U2"]);
    assert_eq!(state.read_file("main", "U1.txt").as_deref(), Some("U1\nlimit"));
    assert_eq!(state.pull_requests.len(), 2);
    assert_eq!(
        state.reviews.iter().map(|review| review.issue_number).collect::<Vec<_>>(),
        [1, 1, 2]
    );
    let parse_heading =
        |body: &str| body.split(' ').nth(3).unwrap().split('\n').next().unwrap().to_owned();
    let comments: Vec<_> = state
        .comments
        .iter()
        .map(|comment| format!("{} {}", comment.issue_number, parse_heading(&comment.body)))
        .collect();
    assert_eq!(comments, ["1 Dispositions", "40 Handoff", "2 Handoff"]);
    let rejected_writes =
        state.requests.iter().filter(|request| matches!(request.status, 405 | 409 | 422));
    assert_eq!(rejected_writes.count(), 0, "the server rejected a repeated write");
    let expected_calls =
        ["U1 coding", "U1 review", "U1 fix", "U1 review", "U2 coding", "U2 review"];
    assert_eq!(fixture.list_calls(), expected_calls);
    kill_count
}
