//! Tests of the merge, and of changes that race with it.

use serde_json::json;

use super::fake::{FakeResponse, InjectedFault};
use super::{GithubFixture, REVIEW_WITH_ONE_FINDING};
use crate::support::PLAN_FILE;

const BRANCH: &str = "plan/widget/u1-part-1";

#[test]
fn pull_requests_stay_open_without_merge_permission() {
    let fixture = GithubFixture::new(&["U1", "U2 U1"]).without_merge_permission();
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("/acme/app/pull/1");
    fixture.run_plan(&[]).assert_exit_code(3);
    assert_eq!([fixture.get_state("U1"), fixture.get_state("U2")], ["person_merge", "pending"]);
    fixture.lock_state().merge_pull_request(1, "squash", "By hand");
    let run = fixture.start_run_with_wait();
    fixture.wait_until_waiting("U2", "person_merge", "");
    fixture.lock_state().merge_pull_request(2, "merge", "By hand too");
    run.wait().assert_exit_code(0);
    let state = fixture.lock_state();
    assert_eq!(state.list_base_messages(), ["By hand", "By hand too"]);
    assert_eq!((state.count_requests("PUT /merge"), state.reviews.len()), (0, 2));
    assert_eq!([1, 2].map(|number| state.find_own_comments(number, "Handoff").len()), [1, 1]);
}

#[test]
fn merge_waits_while_mergeable_is_null() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.lock_state().unknown_mergeable_reads = u32::MAX;
    let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_waiting("U1", "checks", "whether it can be merged");
    fixture.lock_state().unknown_mergeable_reads = 0;
    run.wait().assert_exit_code(0);
}

#[test]
fn head_that_moves_during_merge_is_reviewed_again() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.server.inject_fault_once("PUT /merge", |state| {
        state.push_commit(BRANCH, "late.txt", "late");
        InjectedFault::None
    });
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review", "U1 review"]);
    assert_eq!(fixture.lock_state().read_file("main", "late.txt").as_deref(), Some("late"));
}

#[test]
fn moved_base_reruns_gates_and_keeps_approval() {
    let mut fixture = GithubFixture::new(&["U1"]);
    let gate_log = fixture.script_directory.join("gated");
    fixture
        .project
        .set_config("gates", json!({"test": format!("echo *.txt >>{}", gate_log.display())}));
    fixture.server.inject_fault_once("POST /reviews", |state| {
        state.push_commit("main", "upstream.txt", "upstream");
        InjectedFault::None
    });
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review"]);
    // The first run is the baseline, where the glob matches nothing.
    assert_eq!(std::fs::read_to_string(gate_log).unwrap(), "*.txt\nU1.txt\nU1.txt upstream.txt\n");
}

#[test]
fn required_approval_waits_for_user_even_if_rule_is_unreadable() {
    for (denied_paths, expected_message) in
        [(vec![], "require approval"), (vec![("/protection", 403)], "rules block")]
    {
        let mut fixture = GithubFixture::new(&["U1"]);
        fixture.set_github_config(json!({"settle": "0s"}));
        fixture.lock_state().rules.approvals = 1;
        fixture.lock_state().denied_paths = denied_paths;
        fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains(expected_message);
        assert_eq!(
            (fixture.get_state("U1").as_str(), fixture.lock_state().count_requests("PUT /merge")),
            ("person_merge", 0)
        );
        fixture.lock_state().add_review(1, "writer", "APPROVED", "Looks good.");
        fixture.run_plan(&[]).assert_exit_code(0);
        assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review"]);
    }
}

#[test]
fn rejected_merge_is_retried_after_approval() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.server.inject_fault_once("PUT /merge", |_| {
        InjectedFault::Respond(FakeResponse::from_error(405, "A code owner must review."))
    });
    let run = fixture.start_run_with_wait();
    fixture.wait_until_waiting("U1", "person_merge", "A code owner must review.");
    fixture.lock_state().add_review(1, "writer", "APPROVED", "");
    run.wait().assert_exit_code(0);
}

#[test]
fn auto_merge_is_disabled_before_pushing_unreviewed_head() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.script_agent("U1", "review", &REVIEW_WITH_ONE_FINDING);
    fixture.script_agent("U1", "fix", &["echo limit >>U1.txt"]);
    fixture.lock_state().denied_paths.push(("/graphql", 403));
    fixture.server.inject_fault_once("POST /reviews", |state| {
        state.get_pull_request(1).auto_merge = true;
        InjectedFault::None
    });
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("would land unreviewed work");
    assert_eq!(fixture.lock_state().read_file(BRANCH, "U1.txt").as_deref(), Some("U1"));
    fixture.lock_state().denied_paths.clear();
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(!fixture.lock_state().get_pull_request(1).auto_merge);
}

#[test]
fn merge_commit_is_used_if_squash_is_not_allowed() {
    let fixture = GithubFixture::new(&["U1", "U2 U1"]);
    fixture.script_agent("U2", "coding", &["echo U2 >U2.txt; commit 'Fixes #7'"]);
    // Makes the repository settings that were cached at the start stale.
    fixture.server.inject_fault_once("POST /pulls", |state| {
        state.merge_methods = vec!["merge"];
        InjectedFault::None
    });
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("would close an issue");
    assert_eq!(fixture.lock_state().list_base_messages(), ["feat: build U1"]);
    assert_eq!(
        fixture.lock_state().run_git(&["log", "-1", "--format=%p", "main"]).split(' ').count(),
        2
    );
}

#[test]
fn rebase_is_last_merge_method_tried() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.server.inject_fault_once("POST /pulls", |state| {
        state.merge_methods = vec!["rebase"];
        InjectedFault::None
    });
    fixture.run_plan(&[]).assert_exit_code(0);
    let state = fixture.lock_state();
    let merges = state.requests.iter().filter(|request| request.matches_route("PUT /merge"));
    let methods: Vec<_> =
        merges.map(|request| request.parse_json()["merge_method"].take()).collect();
    assert_eq!(methods, ["squash", "merge", "rebase"]);
    assert_eq!(state.read_file("main", "U1.txt").as_deref(), Some("U1"));
}

#[test]
fn concurrent_manual_merge_is_not_repeated() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.server.inject_fault_once("PUT /merge", |state| {
        state.merge_pull_request(1, "squash", "By hand");
        InjectedFault::None
    });
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.lock_state().list_base_messages(), ["By hand"]);
    assert_eq!(fixture.lock_state().find_own_comments(1, "Handoff").len(), 1);
}

#[test]
fn pull_request_closed_by_user_is_not_reopened() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.server.inject_fault_once("PUT /merge", |state| {
        state.close_pull_request(1);
        InjectedFault::None
    });
    fixture.run_plan(&[]).assert_exit_code(1);
    fixture.run_shipctl(&["resume", "U1"]).assert_exit_code(1);
    assert_eq!(
        (fixture.get_state("U1").as_str(), fixture.lock_state().pull_requests.len()),
        ("closed", 1)
    );
    fixture.lock_state().get_pull_request(1).closed = false;
    fixture.run_shipctl(&["resume", "U1"]).assert_exit_code(0);
}

#[test]
fn runner_does_not_merge_release_or_draft() {
    let fixture = GithubFixture::new(&["U1", "U2"]);
    fixture.script_agent("U1", "coding", &["echo U1 >U1.txt; title='chore(main): release 1.2.0'"]);
    fixture.server.inject_faults(|_, state| {
        state
            .pull_requests
            .iter_mut()
            .for_each(|pull_request| pull_request.draft = pull_request.head.contains("u2"));
        InjectedFault::None
    });
    fixture
        .run_plan(&[])
        .assert_exit_code(3)
        .assert_output_contains("it is a release pull request")
        .assert_output_contains("is a draft");
    assert_eq!(fixture.lock_state().count_requests("PUT /merge"), 0);
}
