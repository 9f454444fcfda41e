//! Tests that a waiver reaches the base, whoever writes the merged commit's message.

use super::GithubFixture;
use super::fake::FakeBranchRules;
use crate::support::PLAN_FILE;

const TEST_FILE: &str = "@acme/tests/test_old.py";
const WAIVER: &str = "Guard-Waiver: @acme/tests/test_old.py the feature is gone";

/// U1 removes a test. The waiver is on that commit or, if `is_separate_commit`, on an empty commit
/// after it.
fn create_test_removal_fixture(is_separate_commit: bool) -> GithubFixture {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.commit_to_base(&[(TEST_FILE, "def test_old():\n    assert old() == 2\n")]);
    let first_commit = if is_separate_commit { "commit;" } else { "" };
    let coding = format!(
        "git rm -q {TEST_FILE}; {first_commit} git commit -q --allow-empty -m drop -m '{WAIVER}'"
    );
    fixture.script_agent("U1", "coding", &[&coding]);
    fixture
}

/// Squashes as GitHub does when the default message is the title and the description.
fn squash_with_description(fixture: &GithubFixture) {
    let pull_request = fixture.lock_state().get_pull_request(1).clone();
    assert!(!pull_request.body.contains("@acme"), "{}", pull_request.body);
    fixture.lock_state().merge_pull_request(
        1,
        "squash",
        &format!("{} (#1)\n\n{}", pull_request.title, pull_request.body),
    );
}

#[track_caller]
fn assert_base_passes_guard(fixture: &GithubFixture) {
    fixture.run_git(&["fetch", "-q", "origin"]);
    fixture
        .run_shipctl(&["guard", "start..origin/main"])
        .assert_exit_code(0)
        .assert_output_contains("1 allowed");
}

#[test]
fn runner_squash_commit_contains_waiver() {
    let fixture = create_test_removal_fixture(true);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.lock_state().list_base_messages(), [format!("feat: build U1\n\n{WAIVER}")]);
    assert_base_passes_guard(&fixture);
}

#[test]
fn description_preserves_waiver_through_merge_queue() {
    let fixture = create_test_removal_fixture(true);
    fixture.lock_state().rules =
        FakeBranchRules { ruleset: true, queue: true, ..FakeBranchRules::default() };
    let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_waiting("U1", "queue", "");
    squash_with_description(&fixture);
    run.wait().assert_exit_code(0);
    assert_base_passes_guard(&fixture);
}

#[test]
fn integration_description_contains_waiver() {
    let fixture = create_test_removal_fixture(true);
    fixture.run_plan(&["--integrate"]).assert_exit_code(3);
    squash_with_description(&fixture);
    assert_base_passes_guard(&fixture);
}

#[test]
fn rebase_requires_manual_merge_only_if_waiver_would_be_dropped() {
    for queue in [false, true] {
        let fixture = create_test_removal_fixture(true);
        fixture.lock_state().merge_methods = vec!["rebase"];
        fixture.lock_state().rules = FakeBranchRules {
            ruleset: true,
            queue,
            queue_rebases: true,
            ..FakeBranchRules::default()
        };
        fixture
            .run_plan(&[])
            .assert_exit_code(3)
            .assert_output_contains("a rebase would drop the empty commit that contains a waiver");
        assert!(fixture.lock_state().requests.iter().all(|request| request.method != "PUT"));
    }
    let fixture = create_test_removal_fixture(false);
    fixture.lock_state().merge_methods = vec!["rebase"];
    fixture.run_plan(&[]).assert_exit_code(0);
}
