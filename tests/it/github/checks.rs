//! Check runs and commit statuses.

use serde_json::json;

use super::GithubFixture;
use super::fake::FakeCheck::{Job, OtherApp, SeparateRunJob, Status};
use super::fake::{FakeBranchRules, PASSING_CHECK};
use crate::support::PLAN_FILE;

#[test]
fn unreported_required_check_is_awaited_for_rulesets_and_classic_protection() {
    for (ruleset, denied_paths) in
        [(true, vec![]), (false, vec![]), (false, vec![("/protection", 403), ("/rules/", 404)])]
    {
        let fixture = GithubFixture::new(&["U1"]);
        fixture.lock_state().rules =
            FakeBranchRules { ruleset, checks: vec!["ci", "deploy"], ..FakeBranchRules::default() };
        fixture.lock_state().denied_paths = denied_paths;
        let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
        fixture.wait_until_waiting("U1", "checks", "the checks deploy");
        fixture.lock_state().set_checks(&[
            PASSING_CHECK,
            Status("deploy", "success"),
            Job("optional", None),
        ]);
        run.wait().assert_exit_code(0);
        assert_eq!(fixture.lock_state().count_requests("PUT /merge"), 1);
    }
}

#[test]
fn missing_checks_and_unfinished_workflow_are_pending() {
    let mut fixture = GithubFixture::new(&["U1"]);
    fixture.set_github_config(json!({"settle": "0s"}));
    fixture.commit_to_base(&[(".github/workflows/ci.yml", "on: pull_request\n")]);
    fixture.lock_state().set_checks(&[]);
    fixture.lock_state().workflow_running = true;
    let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_waiting("U1", "checks", "checks to start");
    fixture.lock_state().set_checks(&[PASSING_CHECK, Job("lint", None)]);
    fixture.wait_until_waiting("U1", "checks", "the checks lint");
    fixture.lock_state().set_checks(&[PASSING_CHECK, Job("lint", Some("skipped"))]);
    fixture.wait_until_waiting("U1", "checks", "a workflow to finish");
    fixture.lock_state().workflow_running = false;
    run.wait().assert_exit_code(0);
}

#[test]
fn other_app_check_does_not_replace_workflow_without_jobs() {
    let mut fixture = GithubFixture::new(&["U1"]);
    fixture.set_github_config(json!({"settle": "1h"}));
    fixture.commit_to_base(&[(".github/workflows/ci.yml", "on: pull_request\n")]);
    fixture.lock_state().set_checks(&[OtherApp("dco")]);
    let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_waiting("U1", "checks", "checks to start");
    fixture.lock_state().workflow_running = true;
    fixture.wait_until_waiting("U1", "checks", "a workflow to finish");
    fixture.lock_state().set_checks(&[OtherApp("dco"), PASSING_CHECK]);
    fixture.lock_state().workflow_running = false;
    run.wait().assert_exit_code(0);
}

#[test]
fn repository_without_checks_merges_after_check_start_timeout() {
    let mut fixture = GithubFixture::new(&["U1"]);
    fixture.set_github_config(json!({"settle": "1h"}));
    fixture.lock_state().set_checks(&[]);
    let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_waiting("U1", "checks", "checks to start");
    fixture.kill_runner(run);
    fixture.set_github_config(json!({"settle": "200ms"}));
    fixture.run_plan(&[]).assert_exit_code(0);
}

#[test]
fn unreadable_checks_are_pending() {
    let mut fixture = GithubFixture::new(&["U1"]);
    fixture.set_github_config(json!({"settle": "0s"}));
    fixture.project.set_config("budget", json!({"checks": "100ms"}));
    fixture.lock_state().set_checks(&[Status("cla", "success")]);
    fixture.lock_state().denied_paths.push(("/check-runs", 403));
    fixture
        .run_plan(&[])
        .assert_exit_code(3)
        .assert_output_contains("checks that the token cannot read");
    assert_eq!(fixture.lock_state().count_requests("PUT /merge"), 0);
}

#[test]
fn failed_check_becomes_finding_with_output() {
    let mut fixture = GithubFixture::new(&["U1"]);
    fixture.set_github_config(json!({"ignore_checks": ["coverage"]}));
    fixture.lock_state().page_size = 2;
    fixture.lock_state().check_provider = Box::new(|state, sha| {
        let result =
            if state.read_file(sha, "fixed.txt").is_some() { "success" } else { "failure" };
        let rerun = [Job("ci", Some("cancelled")), PASSING_CHECK];
        let other_checks =
            [Job("test", Some(result)), Status("lint", result), Status("coverage", "error")];
        [&rerun[..], &other_checks].concat()
    });
    fixture.script_agent("U1", "fix", &["echo >fixed.txt"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review", "U1 fix", "U1 review"]);
    let findings = fixture.get_call("U1", "fix", 1).input["findings"].take();
    let messages: Vec<_> =
        findings.as_array().unwrap().iter().map(|finding| &finding["message"]).collect();
    assert_eq!(
        messages,
        [
            "The check `lint` fails.\n\nAbout lint.",
            "The check `test` fails.\n\nfailure\nSummary of test.\nU1.txt:1: This line is wrong.\n\
             expected 2, got 3\n##[error]Process completed with exit code 1."
        ]
    );
}

#[test]
fn failed_job_is_superseded_only_by_later_run_of_same_workflow() {
    for (later_run, denied_paths, is_superseded) in [
        (SeparateRunJob("title", "success", 1), vec![], true),
        (SeparateRunJob("title", "success", 2), vec![], false),
        (SeparateRunJob("title", "skipped", 1), vec![], false),
        (SeparateRunJob("title", "success", 1), vec![("/actions/runs", 404)], false),
    ] {
        let fixture = GithubFixture::new(&["U1"]);
        fixture.lock_state().denied_paths = denied_paths;
        fixture.lock_state().check_provider =
            Box::new(move |state, sha| match state.read_file(sha, "fixed.txt") {
                Some(_) => vec![PASSING_CHECK],
                None => vec![Job("title", Some("failure")), later_run.clone()],
            });
        fixture.script_agent("U1", "fix", &["echo >fixed.txt"]);
        fixture.run_plan(&[]).assert_exit_code(0);
        assert_eq!(fixture.list_calls().contains(&"U1 fix".into()), !is_superseded);
    }
}

#[test]
fn conflict_is_resolved_without_waiting_for_checks() {
    let mut fixture = GithubFixture::new(&["U1"]);
    fixture.set_github_config(json!({"settle": "1h"}));
    fixture.lock_state().set_checks(&[]);
    fixture.script_agent("U1", "resolve", &["echo both >U1.txt"]);
    let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_waiting("U1", "checks", "checks to start");
    {
        let mut state = fixture.lock_state();
        state.push_commit("main", "U1.txt", "upstream\n");
        state.check_provider = Box::new(|state, _| {
            Vec::from_iter(
                state.compute_merged_tree(&state.pull_requests[0]).map(|_| PASSING_CHECK),
            )
        });
    }
    run.wait().assert_exit_code(0);
    assert_eq!(fixture.lock_state().read_file("main", "U1.txt").as_deref(), Some("both"));
}
