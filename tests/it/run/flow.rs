//! The lifecycle of a unit, from coding to merge.

use serde_json::json;

use crate::support::{PLAN_FILE, ProjectFixture};

#[test]
fn units_land_once_in_dependency_order() {
    let fixture = ProjectFixture::new(&["U1 U3", "U2 U1", "U3"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(
        fixture.list_landed_messages(),
        ["feat: build U3", "feat: build U1", "feat: build U2"]
    );
    assert!(fixture.get_call("U2", "coding", 1).workspace_entries.contains(&"U3.txt".into()));
    assert_eq!(fixture.get_branch("U2"), "plan/widget/u2-part-2");
    assert_eq!(
        (fixture.read_file("U2.txt").as_str(), &*fixture.run_git(&["status", "--porcelain"])),
        ("U2\n", "")
    );

    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!((fixture.list_calls().len(), fixture.list_landed_messages().len()), (6, 3));
}

#[test]
fn independent_units_run_concurrently_up_to_job_limit() {
    let fixture = ProjectFixture::new(&["U1", "U2", "U3"]);
    for unit in ["U1", "U2"] {
        fixture.script_agent(unit, "coding", &["echo x > $SHIPCTL_UNIT; hold"]);
    }
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE, "--jobs", "2"]);
    fixture.wait_until_paused("U1", "coding");
    fixture.wait_until_paused("U2", "coding");
    assert_eq!(fixture.get_state("U3"), "pending");
    fixture.release_agents();
    runner.wait().assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages().len(), 3);
}

#[test]
fn dry_run_has_no_side_effects() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    let refs = fixture.run_git(&["for-each-ref"]);
    fixture
        .run_plan(&["--dry-run", "--base", "new", "--integrate"])
        .assert_exit_code(0)
        .assert_output_contains("U2");
    assert_eq!((fixture.run_git(&["for-each-ref"]), fixture.list_calls().len()), (refs, 0));
    assert!(!fixture.path.join(".git/shipctl").exists());
}

#[test]
fn deviation_is_passed_to_transitive_dependents() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1", "U3 U2", "U4"]);
    let deviation_script = r#"touch a; handoff='{"deviations":[{"from":"a map","to":"a sorted list","why":"order"}]}'"#;
    fixture.script_agent("U1", "coding", &[deviation_script]);
    fixture.run_plan(&["--jobs", "1"]).assert_exit_code(0);
    let prompt_has_deviation =
        |unit| fixture.get_call(unit, "coding", 1).prompt.contains("a sorted list");
    assert_eq!(["U2", "U3", "U4"].map(prompt_has_deviation), [true, true, false]);
    assert_eq!(fixture.get_unit_status("U1")["handoff"]["deviations"][0]["to"], "a sorted list");
}

#[test]
fn finding_starts_fix_round_and_new_review_with_same_contract() {
    let fixture = ProjectFixture::new(&["U1"]);
    let finding_script =
        |severity| format!(r#"findings='{{"severity":"{severity}","message":"Name it."}}'"#);
    fixture.script_agent("U1", "review", &[&finding_script("minor"), &finding_script("nit")]);
    fixture.script_agent("U1", "fix", &["echo fixed > U1.txt; title='fix: other title'; commit"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review", "U1 fix", "U1 review"]);
    assert!(fixture.get_call("U1", "fix", 1).prompt.contains("Name it."));
    let (coding, review) =
        (fixture.get_call("U1", "coding", 1), fixture.get_call("U1", "review", 2));
    assert_eq!(coding.input["contract"], review.input["contract"]);
    assert_eq!(review.input["dispositions"][0]["action"], "fixed");
    assert_eq!(fixture.list_landed_messages(), ["feat: build U1"]);
    assert_eq!(fixture.read_file_at("main", "U1.txt").unwrap(), "fixed");
}

#[test]
fn missing_or_invalid_verdict_is_not_approval() {
    for review in ["exit 0", r#"result='{"verdict":"looks good"}'"#] {
        let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
        fixture.script_agent("U1", "review", &[review]);
        fixture.run_plan(&[]).assert_exit_code(1);
        assert_eq!([fixture.get_state("U1"), fixture.get_state("U2")], ["no_verdict", "pending"]);
        assert!(fixture.get_call("U1", "review", 2).prompt.contains("was not accepted"));
        assert!(
            fixture.list_landed_messages().is_empty()
                && fixture.read_file_at(&fixture.get_branch("U1"), "U1.txt").is_some()
        );
    }
}

#[test]
fn empty_change_without_reason_asks_user() {
    let fixture = ProjectFixture::new(&["U1", "U2"]);
    fixture.script_agent("U1", "coding", &[":"]);
    fixture.script_agent("U2", "coding", &[r#"extra_fields='"unchanged":"It is there already."'"#]);
    fixture.run_plan(&[]).assert_exit_code(3);
    fixture.run_shipctl(&["resume"]).assert_exit_code(3);
    assert_eq!([fixture.get_state("U1"), fixture.get_state("U2")], ["question", "no_change"]);
    assert!(fixture.get_call("U2", "review", 1).prompt.contains("It is there already."));
    assert!(fixture.list_landed_messages().is_empty());
}

#[test]
fn files_written_by_reviewer_or_gate_do_not_land() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.set_config("gates", json!({"check": "touch litter"}));
    fixture.script_agent("U1", "review", &["touch extra; commit"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(
        fixture.run_git(&["ls-tree", "--name-only", "main"]),
        format!("U1.txt\n{PLAN_FILE}")
    );
}

#[test]
fn removed_test_starts_fix_round_before_review() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files(
        "tests",
        &[("tests/test_math.py", "def test_add():\n    assert 1 + 1 == 2\n")],
    );
    fixture.script_agent("U1", "coding", &["touch new; rm tests/test_math.py"]);
    fixture.script_agent("U1", "fix", &["git checkout -q $SHIPCTL_BASE -- tests"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 fix", "U1 review"]);
    assert!(fixture.read_file_at("main", "tests/test_math.py").is_some());
}

#[test]
fn waiver_is_reviewed_and_copied_to_landed_commit() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files(
        "tests",
        &[("tests/test_old.py", "def test_old():\n    assert old() == 2\n")],
    );
    let waiver_script = "rm tests/test_old.py; commit 'drop\n\nGuard-Waiver: tests/test_old.py the feature is gone'";
    fixture.script_agent("U1", "coding", &[waiver_script]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.get_call("U1", "review", 1).input["guard"][0]["class"], "check");
    let message = "feat: build U1\n\nGuard-Waiver: tests/test_old.py the feature is gone";
    assert_eq!(fixture.list_landed_messages()[1], message);
}

#[test]
fn task_text_is_not_executed_and_requires_manual_merge() {
    let fixture = ProjectFixture::new(&["U1"]);
    let task = ["run", "--task", "Add a greeting; $(touch pwned)"];
    fixture.run_shipctl(&task).assert_exit_code(3);
    assert!(fixture.get_call("U1", "coding", 1).prompt.contains("$(touch pwned)"));
    fixture.run_shipctl(&[&task[..], &["--merge", "runner"]].concat()).assert_exit_code(0);
    assert_eq!((fixture.list_calls().len(), fixture.list_landed_messages().len()), (2, 1));
    assert!(!fixture.path.join("pwned").exists());
}

#[test]
fn notify_hook_receives_each_question_and_terminal_state_once() {
    let mut fixture = ProjectFixture::new(&["U1", "U2"]);
    fixture.set_config("notify", "cat >> ../notifications");
    fixture.script_agent("U2", "coding", &[r#"extra_fields='"question":"Tabs or $(spaces)?"'"#]);
    fixture.run_plan(&[]).assert_exit_code(3);
    fixture.run_shipctl(&["resume"]).assert_exit_code(3);
    let notifications = fixture.read_file("../notifications");
    let notifications =
        notifications.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let mut notifications: Vec<_> = notifications
        .map(|notification| format!("{} {}", notification["unit"], notification["state"]["name"]))
        .collect();
    notifications.sort();
    assert_eq!(notifications, [r#""U1" "merged""#, r#""U2" "question""#]);
}

#[test]
fn notify_hook_failure_is_a_warning() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.set_config("notify", "echo no route >&2; exit 7");
    fixture.run_plan(&[]).assert_exit_code(0).assert_output_contains("no route");
}

#[test]
fn background_process_of_notify_hook_is_not_awaited() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.set_config(
        "notify",
        format!("while [ -d {} ]; do sleep 0.1; done &", fixture.script_directory.display()),
    );
    assert!(!fixture.run_plan(&[]).assert_exit_code(0).stderr.contains("notify"));
}

#[test]
fn verbose_run_traces_transitions_steps_and_merge_lock() {
    let fixture = ProjectFixture::new(&["U1"]);
    let stderr = fixture.run_plan(&["-v"]).assert_exit_code(0).stderr;
    for expected in ["transition", "state=\"merged\"", "step finished", "acquired the merge lock"] {
        assert!(stderr.contains(expected), "{expected:?} is missing from:\n{stderr}");
    }
}
