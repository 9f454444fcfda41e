//! Kills, signals, and commands sent from another terminal.

use nix::sys::signal::Signal;

use crate::support::{BackgroundProcess, PLAN_FILE, ProjectFixture, wait_until};

/// Starts a run and waits until its first coding child has written `draft` and paused.
fn start_paused_run(units: &[&str]) -> (ProjectFixture, BackgroundProcess) {
    let fixture = ProjectFixture::new(units);
    fixture.script_agent("U1", "coding", &["touch draft; hold"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    (fixture, runner)
}

#[test]
fn second_runner_for_same_plan_is_rejected() {
    let (fixture, runner) = start_paused_run(&["U1"]);
    fixture.run_plan(&[]).assert_exit_code(2).assert_output_contains("already being run");
    fixture.run_shipctl(&["resume"]).assert_exit_code(2);
    assert_eq!(fixture.get_unit_status("U1")["state"]["kind"], "child");
    fixture.release_agents();
    runner.wait().assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review"]);
}

#[test]
fn new_runner_reattaches_to_running_or_exited_child() {
    for has_exited in [false, true] {
        let (fixture, runner) = start_paused_run(&["U1", "U2 U1"]);
        drop(runner);
        assert!(!fixture.have_agents_exited());
        if has_exited {
            fixture.release_agents();
            wait_until("the child has exited", || fixture.have_agents_exited());
        }
        let second_runner = fixture.spawn_shipctl(&["resume"]);
        wait_until("the second runner has started", || {
            second_runner.read_output().contains("widget")
        });
        fixture.release_agents();
        second_runner.wait().assert_exit_code(0);
        assert_eq!((fixture.list_calls().len(), fixture.list_landed_messages().len()), (4, 2));
    }
}

#[test]
fn signal_stops_children_and_saves_work() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let (fixture, runner) = start_paused_run(&["U1"]);
        runner.send_signal(signal);
        runner.wait().assert_exit_code(130).assert_output_contains("shipctl resume");
        assert!(
            fixture.have_agents_exited()
                && fixture.read_file_at(&fixture.get_branch("U1"), "draft").is_some()
        );
        assert_eq!(fixture.get_state("U1"), "interrupted");
        fixture.release_agents();
        fixture.run_shipctl(&["resume"]).assert_exit_code(0);
        assert_eq!(fixture.list_calls(), ["U1 coding", "U1 coding", "U1 review"]);
    }
}

#[test]
fn stop_saves_work_and_persists_until_unit_is_resumed() {
    for (stop_args, is_runner_alive) in
        [(&["stop", "U1"][..], true), (&["stop"], true), (&["stop"], false)]
    {
        let (fixture, runner) = start_paused_run(&["U1", "U2 U1"]);
        let runner = is_runner_alive.then_some(runner);
        fixture.run_shipctl(stop_args).assert_exit_code(0);
        assert!(
            fixture.have_agents_exited()
                && fixture.read_file_at(&fixture.get_branch("U1"), "draft").is_some()
        );
        runner.map(|runner| runner.wait().assert_exit_code(1));
        fixture.release_agents();
        fixture.run_plan(&[]).assert_exit_code(1);
        assert_eq!((fixture.get_state("U1"), fixture.list_calls().len()), ("stopped".into(), 1));
        fixture.run_shipctl(&["resume", "U1"]).assert_exit_code(0);
    }
}

#[test]
fn stop_does_not_require_plan_file() {
    let (fixture, runner) = start_paused_run(&["U1"]);
    drop(runner);
    std::fs::remove_file(fixture.path.join(PLAN_FILE)).unwrap();
    fixture.run_shipctl(&["stop", "U1"]).assert_exit_code(0);
    assert!(fixture.have_agents_exited());
}

#[test]
fn skip_unblocks_dependents_without_merging() {
    let (fixture, runner) = start_paused_run(&["U1", "U2 U1", "U3 U2"]);
    fixture.run_shipctl(&["skip", "U3"]).assert_exit_code(0);
    fixture.run_shipctl(&["skip", "U1"]).assert_exit_code(0);
    runner.wait().assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages(), ["feat: build U2"]);
    assert!(fixture.read_file_at(&fixture.get_branch("U1"), "draft").is_some());
}

#[test]
fn selected_skipped_unit_reopens_with_its_work_before_dependents() {
    for reopen_args in [&["resume", "U1"][..], &["run", PLAN_FILE, "--unit", "U1,U2"]] {
        let (fixture, runner) = start_paused_run(&["U1", "U2 U1"]);
        fixture.run_shipctl(&["stop"]).assert_exit_code(0);
        runner.wait().assert_exit_code(1);
        fixture.run_shipctl(&["skip", "U1"]).assert_exit_code(0);
        fixture.release_agents();
        fixture.run_shipctl(reopen_args).assert_exit_code(0);
        assert_eq!(
            fixture.list_calls(),
            ["U1 coding", "U1 coding", "U1 review", "U2 coding", "U2 review"]
        );
        assert!(fixture.read_file_at("main", "draft").is_some());
    }
}

#[test]
fn concurrent_identical_replies_resume_unit_once() {
    let fixture = ProjectFixture::new(&["U1", "U2"]);
    fixture.script_agent(
        "U1",
        "coding",
        &[r#"touch half; extra_fields='"question":"Tabs or spaces?"'"#, "touch rest"],
    );
    fixture
        .run_plan(&[])
        .assert_exit_code(3)
        .assert_output_contains("Tabs or spaces?")
        .assert_output_contains("shipctl reply U1");
    assert_eq!([fixture.get_state("U1"), fixture.get_state("U2")], ["question", "merged"]);
    for reply in [(); 2].map(|()| fixture.spawn_shipctl(&["reply", "U1", "Use spaces."])) {
        reply.wait().assert_exit_code(0);
    }
    assert_eq!(
        fixture.get_call("U1", "coding", 2).input["replies"],
        serde_json::json!(["Use spaces."])
    );
    assert_eq!((fixture.list_calls().len(), fixture.list_landed_messages().len()), (5, 2));
    fixture
        .run_shipctl(&["reply", "U1", "Or tabs."])
        .assert_exit_code(2)
        .assert_output_contains("already done");
}

#[test]
fn undelivered_reply_starts_fix_round() {
    let (fixture, runner) = start_paused_run(&["U1", "U2 U1"]);
    fixture.run_shipctl(&["reply", "U1", "Mind", "the", "edge."]).assert_exit_code(0);
    fixture.run_shipctl(&["reply", "U2", "--quiet comes first.", "--wait"]).assert_exit_code(0);
    fixture.release_agents();
    runner.wait().assert_exit_code(0);
    assert!(fixture.get_call("U1", "fix", 1).prompt.contains("Mind the edge."));
    assert!(fixture.get_call("U2", "coding", 1).prompt.contains("> --quiet comes first.\n"));
    assert_eq!(fixture.list_calls().len(), 5);
}

#[test]
fn finding_that_needs_user_asks_then_starts_fix_round() {
    let fixture = ProjectFixture::new(&["U1"]);
    let question_script =
        r#"findings='{"severity":"major","message":"May it break the flag?","needs_person":true}'"#;
    fixture.script_agent("U1", "review", &[question_script, ":"]);
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("May it break the flag?");
    fixture.run_shipctl(&["reply", "U1", "Yes."]).assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review", "U1 fix", "U1 review"]);
}

#[test]
fn ambiguous_unit_id_requires_plan_id() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.script_agent("U1", "coding", &["touch one", "touch two"]);
    fixture.run_plan(&["--merge", "person"]).assert_exit_code(3);
    fixture
        .run_shipctl(&["run", "--task", "Greet", "--id", "Other Work"])
        .assert_exit_code(3)
        .assert_output_contains("other-work/U1");
    fixture.run_shipctl(&["merge", "U1"]).assert_exit_code(2).assert_output_contains("widget/U1");
    fixture.run_shipctl(&["merge", "widget/U1"]).assert_exit_code(0);
    assert!(
        fixture.read_file_at("main", "one").is_some()
            && fixture.read_file_at("main", "two").is_none()
    );
}

#[test]
fn unit_continues_after_clean_removes_its_workspace() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.script_agent(
        "U1",
        "coding",
        &[
            r#"touch half; pwd > $script_directory/workspace; extra_fields='"question":"Which?"'"#,
            "touch rest",
        ],
    );
    fixture.run_plan(&[]).assert_exit_code(3);
    let workspace_path =
        std::fs::read_to_string(fixture.script_directory.join("workspace")).unwrap();
    let workspace = std::path::Path::new(workspace_path.trim());
    assert!(workspace.exists());
    fixture.run_shipctl(&["clean"]).assert_exit_code(0);
    assert!(!workspace.exists());
    fixture.run_shipctl(&["reply", "U1", "That one."]).assert_exit_code(0);
    assert!(fixture.read_file_at("main", "half").is_some() && !workspace.exists());
}

#[test]
fn stop_terminates_idle_runner() {
    let fixture = ProjectFixture::new(&["U1"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE, "--wait", "--merge", "person"]);
    wait_until("the unit waits for a manual merge", || {
        runner.read_output().contains("person_merge")
    });
    fixture.run_shipctl(&["stop"]).assert_exit_code(0);
    runner.wait().assert_exit_code(3);
}
