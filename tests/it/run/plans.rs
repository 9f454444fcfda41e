//! Plans that are edited, reused or run in part.

use crate::support::{PLAN_FILE, ProjectFixture, generate_plan};

#[test]
fn plan_edit_applies_only_to_pending_units() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1", "U3 U1"]);
    fixture.script_agent("U1", "coding", &["touch one; hold"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    fixture
        .write_file(PLAN_FILE, generate_plan(&["U1", "U2 U1", "U4 U2"]).replace("Build", "Craft"));
    fixture.release_agents();
    runner
        .wait()
        .assert_exit_code(0)
        .assert_output_contains("the new text is used for U2, U4")
        .assert_output_contains("admitted U1")
        .assert_output_contains("no longer has U3");
    assert!(fixture.get_call("U1", "review", 1).prompt.contains("Build U1."));
    assert!(fixture.get_call("U2", "coding", 1).prompt.contains("Craft U2."));
    assert_eq!(
        fixture.list_landed_messages(),
        ["feat: build U1", "feat: build U2", "feat: build U4"]
    );
}

#[test]
fn invalid_plan_edit_is_ignored() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    fixture.script_agent("U1", "coding", &["touch one; hold"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    fixture.write_file(PLAN_FILE, "");
    fixture.release_agents();
    runner.wait().assert_exit_code(0).assert_output_contains("the plan was not reloaded");
    assert_eq!(fixture.list_landed_messages().len(), 2);
}

#[test]
fn reused_plan_file_requires_new_id() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.script_agent("U1", "coding", &["touch file$turn"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    fixture.write_file(PLAN_FILE, fixture.read_file(PLAN_FILE).replace("Part 1", "Something else"));
    fixture
        .run_plan(&[])
        .assert_exit_code(2)
        .assert_output_contains("U1")
        .assert_output_contains("--id");
    fixture.run_plan(&["--id", "second"]).assert_exit_code(0);
    assert_eq!(fixture.get_branch("U1"), "plan/second/u1-something-else");
}

#[test]
fn plan_files_with_same_name_are_distinct_plans() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    fixture.write_file("docs/widget.md", fixture.read_file(PLAN_FILE));
    fixture
        .run_shipctl(&["run", "docs/widget.md"])
        .assert_exit_code(2)
        .assert_output_contains("--id");
    std::fs::remove_file(fixture.path.join(PLAN_FILE)).unwrap();
    fixture.run_shipctl(&["run", "docs/widget.md"]).assert_exit_code(0);
    assert_eq!(fixture.list_calls().len(), 2);
}

#[test]
fn selected_unit_runs_alone_if_dependencies_are_satisfied() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1", "U3"]);
    fixture.run_plan(&["--unit", "U2"]).assert_exit_code(2).assert_output_contains("--unit U1");
    fixture.run_plan(&["--unit", "1,u2"]).assert_exit_code(0);
    fixture.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages(), ["feat: build U1", "feat: build U2"]);
}

#[test]
fn completed_plan_runs_only_selected_units() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    fixture.write_file(
        PLAN_FILE,
        format!("---\nstatus: completed\n---\n{}", fixture.read_file(PLAN_FILE)),
    );
    fixture
        .run_plan(&[])
        .assert_exit_code(2)
        .assert_output_contains("completed")
        .assert_output_contains("--unit");
    fixture.run_plan(&["--unit", "U2"]).assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages(), ["feat: build U2"]);
}

#[test]
fn deferred_dependency_asks_user() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    fixture.write_file(
        PLAN_FILE,
        fixture.read_file(PLAN_FILE).replace("Build U1.\n", "Build U1.\n- **Status**: deferred\n"),
    );
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("deferred");
    assert!(fixture.list_calls().is_empty());
    fixture.run_shipctl(&["reply", "U2", "Go on."]).assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages(), ["feat: build U2"]);
}

#[test]
fn plan_outside_repository_runs_from_any_directory() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files("src", &[("src/lib", "")]);
    fixture.write_file("../notes.md", generate_plan(&["U7"]));
    let mut command = fixture.build_command(crate::support::BINARY);
    command.current_dir(fixture.path.join("src")).args([
        "run",
        "../../notes.md",
        "--merge",
        "person",
    ]);
    crate::support::CommandOutput::from_command(&mut command).assert_exit_code(3);
    fixture.run_shipctl(&["resume"]).assert_exit_code(3);
    fixture.run_shipctl(&["merge", "U7"]).assert_exit_code(0);
}

#[test]
fn plan_id_with_units_cannot_be_reused() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.run_plan(&["--merge", "person"]).assert_exit_code(3);
    fixture
        .run_shipctl(&["run", "--task", "One", "--id", "widget"])
        .assert_exit_code(2)
        .assert_output_contains(PLAN_FILE);
    fixture.run_shipctl(&["run", "--task", "One", "--id", "task"]).assert_exit_code(3);
    fixture
        .run_shipctl(&["run", "--task", "Two", "--id", "task"])
        .assert_exit_code(2)
        .assert_output_contains("One");
    fixture.run_plan(&["--id", "task"]).assert_exit_code(2).assert_output_contains("--id");
}

#[test]
fn dry_run_supports_json_output() {
    let status = ProjectFixture::new(&["U1"])
        .run_plan(&["--dry-run", "--json"])
        .assert_exit_code(0)
        .parse_json();
    assert_eq!(status["units"][0]["state"]["kind"], "pending");
}
