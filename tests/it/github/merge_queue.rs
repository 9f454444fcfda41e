//! Merge queues.

use nix::sys::signal::Signal;

use super::fake::{FakeBranchRules, FakeResponse, InjectedFault, RecordedRequest};
use super::{GithubFixture, REVIEW_WITH_ONE_FINDING};
use crate::support::{BackgroundProcess, PLAN_FILE, wait_until};

fn create_queue_fixture() -> GithubFixture {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.lock_state().rules =
        FakeBranchRules { ruleset: true, queue: true, ..FakeBranchRules::default() };
    fixture
}

fn start_queued_run() -> (GithubFixture, BackgroundProcess) {
    let fixture = create_queue_fixture();
    let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_waiting("U1", "queue", "");
    (fixture, run)
}

fn is_dequeue_request(request: &RecordedRequest) -> bool {
    request.matches_route("POST /graphql")
        && request.parse_json().to_string().contains("dequeuePullRequest")
}

#[test]
fn enqueued_unit_waits_for_merge_with_rest_or_graphql() {
    let api_variants =
        [(true, vec![]), (false, vec![("/merge-async", 404)]), (true, vec![("/graphql", 403)])];
    for (ruleset, denied_paths) in api_variants {
        let fixture = GithubFixture::new(&["U1"]);
        fixture.lock_state().rules =
            FakeBranchRules { ruleset, queue: true, ..FakeBranchRules::default() };
        fixture.lock_state().denied_paths = denied_paths;
        let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
        fixture.wait_until_waiting("U1", "queue", "");
        assert_eq!(fixture.lock_state().comments.len(), 0);
        fixture.lock_state().merge_pull_request(1, "squash", "From the queue");
        run.wait().assert_exit_code(0);
        assert_eq!(fixture.lock_state().get_pull_request(1).queue_events, [true]);
    }
}

#[test]
fn removal_from_queue_raises_question() {
    let fixture = create_queue_fixture();
    let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_waiting("U1", "queue", "");
    fixture.lock_state().get_pull_request(1).queue_events.push(false);
    run.wait().assert_exit_code(3).assert_output_contains("The merge queue dropped");
    assert_eq!(fixture.lock_state().find_own_comments(1, "Question").len(), 1);
}

#[test]
fn commit_with_closing_keyword_is_not_enqueued() {
    let fixture = create_queue_fixture();
    fixture.script_agent("U1", "coding", &["echo U1 >U1.txt; commit 'Fixes #7'"]);
    let _run = fixture.start_run_with_wait();
    fixture.wait_until_waiting("U1", "person_merge", "would close an issue");
    assert!(fixture.lock_state().get_pull_request(1).queue_events.is_empty());
}

#[test]
fn user_feedback_dequeues_before_fix_starts() {
    let feedback_channels: [fn(&GithubFixture); 3] = [
        |fixture| drop(fixture.lock_state().add_comment(1, "writer", "Rename it.")),
        |fixture| drop(fixture.run_shipctl(&["reply", "U1", "Rename it."]).assert_exit_code(0)),
        |fixture| {
            fixture.lock_state().add_review(1, "writer", "CHANGES_REQUESTED", "").body =
                "Rename it.".into()
        },
    ];
    for send_feedback in feedback_channels {
        let fixture = create_queue_fixture();
        fixture.script_agent("U1", "fix", &["hold"]);
        let _run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
        fixture.wait_until_waiting("U1", "queue", "");
        send_feedback(&fixture);
        fixture.wait_until_paused("U1", "fix");
        assert_eq!(fixture.lock_state().get_pull_request(1).queue_events, [true, false]);
        assert!(fixture.get_call("U1", "fix", 1).prompt.contains("Rename it."));
    }
}

#[test]
fn unit_is_enqueued_again_after_fix_with_or_without_changes() {
    for fix in ["echo renamed >U1.txt", ""] {
        let fixture = create_queue_fixture();
        fixture.script_agent("U1", "fix", &[fix]);
        let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
        fixture.wait_until_waiting("U1", "queue", "");
        fixture.lock_state().add_comment(1, "writer", "Rename it.");
        wait_until("it is queued again", || {
            fixture.lock_state().get_pull_request(1).queue_events == [true, false, true]
        });
        fixture.lock_state().merge_pull_request(1, "squash", "From the queue");
        run.wait().assert_exit_code(0);
        assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review", "U1 fix", "U1 review"]);
    }
}

#[test]
fn untrusted_comment_does_not_dequeue() {
    let fixture = create_queue_fixture();
    let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_waiting("U1", "queue", "");
    fixture.kill_runner(run);
    fixture.lock_state().add_comment(1, "reader", "Rename it.");
    let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    let poll_count = fixture.lock_state().count_requests("GET /issues/1/comments");
    wait_until("it has been read", || {
        fixture.lock_state().count_requests("GET /issues/1/comments") > poll_count + 1
    });
    fixture.lock_state().merge_pull_request(1, "squash", "From the queue");
    run.wait().assert_exit_code(0);
    assert_eq!(fixture.lock_state().get_pull_request(1).queue_events, [true]);
}

#[test]
fn user_is_asked_to_dequeue_if_token_cannot() {
    let fixture = create_queue_fixture();
    fixture.lock_state().denied_paths.push(("/graphql", 403));
    fixture.script_agent("U1", "fix", &["hold"]);
    let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_waiting("U1", "queue", "");
    fixture.lock_state().add_comment(1, "writer", "Rename it.");
    run.wait()
        .assert_exit_code(3)
        .assert_output_contains("would land #1 without the requested change");
    fixture.lock_state().get_pull_request(1).queue_events.push(false);
    let _run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "fix");
}

#[test]
fn head_enqueued_by_user_during_fix_is_dequeued() {
    // Before the snapshot that follows the fix, and between that snapshot and the push.
    for request_pattern in ["GET /pulls/1", "GET /pulls"] {
        let fixture = create_queue_fixture();
        fixture.script_agent("U1", "review", &REVIEW_WITH_ONE_FINDING);
        fixture.script_agent("U1", "fix", &["hold; echo limit >>U1.txt"]);
        let _run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
        fixture.wait_until_paused("U1", "fix");
        fixture.server.inject_fault_once(request_pattern, |state| {
            state.get_pull_request(1).queue_events.push(true);
            InjectedFault::None
        });
        fixture.release_agents();
        fixture.wait_until_waiting("U1", "queue", "");
        assert_eq!(fixture.lock_state().get_pull_request(1).queue_events, [true, false, true]);
    }
}

#[test]
fn stop_and_skip_dequeue_pull_request() {
    let commands = [
        (&["stop", "U1"][..], "stopped", 1),
        (&["stop"], "stopped", 1),
        (&["skip", "U1"], "skipped", 0),
    ];
    for (command, expected_state, exit_code) in commands {
        let (fixture, run) = start_queued_run();
        fixture.run_shipctl(command).assert_exit_code(0);
        assert_eq!(fixture.lock_state().get_pull_request(1).queue_events, [true, false]);
        assert_eq!(fixture.get_state("U1"), expected_state);
        run.wait().assert_exit_code(exit_code);
    }
}

#[test]
fn signal_keeps_queue_entry_stop_removes_it_and_resume_restores_it() {
    let (fixture, run) = start_queued_run();
    run.send_signal(Signal::SIGTERM);
    run.wait().assert_exit_code(130);
    assert_eq!(fixture.lock_state().get_pull_request(1).queue_events, [true]);
    fixture.run_shipctl(&["stop"]).assert_exit_code(0).assert_output_contains("shipctl resume");
    let run = fixture.spawn_shipctl(&["resume", "U1"]);
    wait_until("it is queued again", || {
        fixture.lock_state().get_pull_request(1).queue_events == [true, false, true]
    });
    fixture.lock_state().merge_pull_request(1, "squash", "From the queue");
    run.wait().assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review"]);
}

#[test]
fn stop_dequeues_pull_request_enqueued_since_last_poll() {
    let fixture = create_queue_fixture().without_merge_permission();
    fixture.run_plan(&[]).assert_exit_code(3);
    fixture.lock_state().get_pull_request(1).queue_events.push(true);
    fixture.run_shipctl(&["stop", "U1"]).assert_exit_code(0);
    assert_eq!(fixture.lock_state().get_pull_request(1).queue_events, [true, false]);
}

#[test]
fn unreadable_pull_request_blocks_stop_only_if_enqueued() {
    let (queued_fixture, run) = start_queued_run();
    queued_fixture.kill_runner(run);
    let open_fixture = create_queue_fixture().without_merge_permission();
    open_fixture.run_plan(&[]).assert_exit_code(3);
    for (fixture, exit_code, expected_state) in
        [(queued_fixture, 3, "blocked"), (open_fixture, 0, "stopped")]
    {
        fixture.lock_state().denied_paths.push(("/pulls/1", 403));
        fixture.run_shipctl(&["stop", "U1"]).assert_exit_code(exit_code);
        assert_eq!(fixture.get_state("U1"), expected_state);
    }
}

#[test]
fn stop_reports_merge_that_preceded_dequeue() {
    for command in [&["stop", "U1"][..], &["stop"]] {
        let (fixture, run) = start_queued_run();
        fixture.kill_runner(run);
        fixture.server.inject_faults(|request, state| {
            if is_dequeue_request(request) {
                state.merge_pull_request(1, "squash", "From the queue");
            }
            InjectedFault::None
        });
        fixture
            .run_shipctl(command)
            .assert_exit_code(0)
            .assert_output_contains("merged")
            .assert_output_contains("before it could be stopped");
        assert_eq!(fixture.get_state("U1"), "merged");
        assert_eq!(fixture.lock_state().find_own_comments(1, "Handoff").len(), 1);
    }
}

#[test]
fn rejected_dequeue_blocks_stop() {
    let (fixture, run) = start_queued_run();
    fixture.lock_state().denied_paths.push(("/graphql", 403));
    fixture
        .run_shipctl(&["stop"])
        .assert_exit_code(3)
        .assert_output_contains("would land #1 although its unit is being stopped");
    run.wait().assert_exit_code(3).assert_output_contains("shipctl stop U1");
    fixture.lock_state().get_pull_request(1).queue_events.push(false);
    fixture.run_shipctl(&["stop", "U1"]).assert_exit_code(0);
    assert_eq!(fixture.get_state("U1"), "stopped");
}

#[test]
fn next_runner_completes_stop_killed_during_dequeue() {
    for took_effect in [false, true] {
        let (fixture, run) = start_queued_run();
        // No request is served while the interceptor runs, so the runner is killed at exactly this
        // request.
        let mut run = Some(run);
        fixture.server.inject_faults(move |request, _| {
            match run.take_if(|_| is_dequeue_request(request)).map(drop) {
                Some(()) if took_effect => InjectedFault::Disconnect,
                Some(()) => InjectedFault::Respond(FakeResponse::from_error(503, "Unavailable")),
                None => InjectedFault::None,
            }
        });
        fixture.run_shipctl(&["stop", "U1"]).assert_exit_code(1);
        fixture.wait_for_run_lock_release();
        assert_eq!(fixture.lock_state().get_pull_request(1).is_queued(), !took_effect);
        fixture.run_shipctl(&["resume"]).assert_exit_code(1);
        assert_eq!(fixture.lock_state().get_pull_request(1).queue_events, [true, false]);
        assert_eq!(fixture.get_state("U1"), "stopped");
    }
}
