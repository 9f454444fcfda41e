//! Errors that end a run before any child starts.

use crate::support::{BINARY, CommandOutput, PLAN_FILE, ProjectFixture, generate_plan};

#[test]
fn each_preflight_error_has_cause_and_hint() {
    type InjectError = fn(&mut ProjectFixture);
    let cases: [(InjectError, &[&str], &str); 11] = [
        (|fixture| std::fs::remove_file(fixture.path.join(PLAN_FILE)).unwrap(), &[], PLAN_FILE),
        (|fixture| fixture.write_file(PLAN_FILE, generate_plan(&["U1 U2", "U2 U1"])), &[], "cycle"),
        (|fixture| fixture.write_file(PLAN_FILE, generate_plan(&["U1 U9"])), &[], "U9"),
        (|fixture| fixture.write_file(PLAN_FILE, "# Nothing\n"), &[], "no units"),
        (|fixture| fixture.set_config("gaets", 1), &[], "`gates`"),
        (|_| {}, &["--agent", "scriptde"], "`scripted`"),
        (|_| {}, &["--base", "a..b"], "not a valid branch name"),
        (|_| {}, &["--unit", "U5"], "U1"),
        (|fixture| drop(fixture.run_git(&["config", "--unset", "user.email"])), &[], "user.email"),
        (|fixture| drop(fixture.run_git(&["checkout", "-q", "--detach"])), &[], "--base"),
        (|fixture| drop(fixture.run_git(&["branch", "plan"])), &[], "git branch -m plan"),
    ];
    for (inject_error, flags, expected) in cases {
        let mut fixture = ProjectFixture::new(&["U1"]);
        inject_error(&mut fixture);
        fixture
            .run_plan(flags)
            .assert_exit_code(2)
            .assert_output_contains(expected)
            .assert_output_contains("hint:");
        assert!(
            fixture.list_calls().is_empty()
                && !fixture.path.join(".git/shipctl/ledger.db").exists()
        );
    }
}

#[test]
fn commands_without_repository_or_run_print_hint() {
    let fixture = ProjectFixture::new(&["U1"]);
    for command in [&["resume"][..], &["reply", "U1", "Yes"], &["merge", "U1"], &["skip", "U1"]] {
        fixture.run_shipctl(command).assert_exit_code(2).assert_output_contains("shipctl run");
    }
    let mut outside_command = fixture.build_command(BINARY);
    outside_command
        .current_dir(&fixture.script_directory)
        .env("GIT_CEILING_DIRECTORIES", &fixture.root)
        .args(["run", PLAN_FILE]);
    CommandOutput::from_command(&mut outside_command)
        .assert_exit_code(2)
        .assert_output_contains("git init");
}

#[test]
fn failed_command_is_removed_from_queue() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.run_plan(&["--merge", "person"]).assert_exit_code(3);
    fixture.set_config("agent", "nobody");
    fixture.run_shipctl(&["merge", "U1"]).assert_exit_code(2);
    fixture.set_config("agent", "scripted");
    fixture.run_shipctl(&["resume"]).assert_exit_code(3);
    assert!(fixture.list_landed_messages().is_empty());
}
