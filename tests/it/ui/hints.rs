//! The commands that shipctl suggests work when they are pasted into a shell.

use serde_json::{Value, json};

use super::{build_question_script, build_shell_command};
use crate::support::{BINARY, CommandOutput, PLAN_FILE, ProjectFixture, generate_plan};

/// Runs the commands of the first action under "Needs you" until no action remains. Returns the
/// executed commands.
#[track_caller]
fn run_suggested_commands(fixture: &ProjectFixture) -> Vec<String> {
    let (mut executed, directory) = (Vec::new(), fixture.path.join("a directory"));
    std::fs::create_dir_all(&directory).unwrap();
    loop {
        let status = CommandOutput::from_command(
            fixture.build_command(BINARY).args(["status", "--all"]).current_dir(&directory),
        );
        let Some((_, actions)) = status.stdout.split_once("Needs you\n") else { return executed };
        let first_action = actions.lines().take_while(|line| !line.is_empty());
        for command in first_action.filter_map(|line| line.strip_prefix("    ")) {
            if !command.starts_with('│') {
                let output = CommandOutput::from_command(
                    build_shell_command(fixture, command).current_dir(&directory),
                );
                assert!(matches!(output.exit_code, Some(0 | 1 | 3)), "{command}: {output:?}");
                executed.push(command.to_owned());
            }
        }
        assert!(executed.len() < 12, "{executed:#?}");
    }
}

#[test]
fn hints_resolve_question_merges_and_dependent_unit() {
    let mut fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    fixture.set_config("merge", Value::Null);
    fixture.script_agent("U1", "coding", &[&build_question_script("Which?"), "touch one"]);
    fixture.run_plan(&[]).assert_exit_code(3);
    assert_eq!(
        run_suggested_commands(&fixture),
        [
            r#"shipctl reply U1 "your answer""#,
            "git diff main...plan/widget/u1-part-1",
            "shipctl merge U1",
            "shipctl resume",
            "git diff main...plan/widget/u2-part-2",
            "shipctl merge U2",
        ]
    );
    assert_eq!(fixture.list_landed_messages().len(), 2);
}

#[test]
fn hints_reopen_ended_units_of_earlier_plan() {
    let mut fixture = ProjectFixture::new(&["U1", "U2"]);
    fixture.set_config("review", json!({"rounds": 0}));
    fixture.script_agent("U1", "review", &["verdict=request_changes", ":"]);
    fixture.script_agent("U1", "fix", &["touch fixed"]);
    fixture.script_agent("U2", "coding", &["exit 1", "exit 1", "exit 1", "touch two"]);
    fixture
        .run_plan(&[])
        .assert_exit_code(1)
        .assert_output_contains("shipctl reply U1")
        .assert_output_contains("shipctl resume U2");
    fixture.repo.write_file("other.md", generate_plan(&["U3"]));
    fixture.run_shipctl(&["run", "other.md"]).assert_exit_code(0);
    assert_eq!(run_suggested_commands(&fixture)[0], "shipctl log widget/U1");
    assert_eq!(fixture.list_landed_messages().len(), 3);
}

#[test]
fn hints_qualify_only_ambiguous_unit_ids() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.script_agent(
        "U1",
        "coding",
        &[&build_question_script("Which?"), &build_question_script("Which?"), "touch $turn"],
    );
    fixture.script_agent("U2", "coding", &[&build_question_script("Which?"), "touch two"]);
    fixture.run_plan(&[]).assert_exit_code(3);
    fixture.repo.write_file("other.md", generate_plan(&["U1", "U2"]));
    fixture
        .run_shipctl(&["run", "other.md"])
        .assert_exit_code(3)
        .assert_output_contains("reply other/U1")
        .assert_output_contains("reply U2");
    assert_eq!(run_suggested_commands(&fixture).len(), 3);
    assert_eq!(fixture.list_landed_messages().len(), 3);
}

#[test]
fn hint_runs_remaining_units_after_unit_flag() {
    let mut fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    fixture.set_config("merge", Value::Null);
    fixture
        .run_plan(&["--unit", "U1", "--merge", "runner", "--id", "mine"])
        .assert_exit_code(0)
        .assert_output_contains("not named");
    assert_eq!(run_suggested_commands(&fixture).len(), 1);
    assert_eq!(fixture.list_landed_messages().len(), 2);
}

#[test]
fn integration_hint_switches_branch_and_quotes_title() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    let title = "It's $(touch owned) \"done\"!";
    fixture.commit_files(
        "title",
        &[(PLAN_FILE, &generate_plan(&["U1", "U2 U1"]).replacen("Widget", title, 1))],
    );
    fixture
        .run_plan(&["--integrate"])
        .assert_exit_code(3)
        .assert_output_contains("widget.summary.md");
    fixture.run_git(&["switch", "-qc", "elsewhere"]);
    assert_eq!(run_suggested_commands(&fixture).len(), 2);
    assert_eq!(fixture.list_landed_messages(), ["title", title]);
    assert!(fixture.read_file_at("main", "U2.txt").is_some());
}

#[test]
fn hint_answers_orchestrator_question() {
    let fixture = ProjectFixture::new(&["U1"]);
    let ask_script = r#"result='{"act":"ask","text":"Which flag?","why":"It is unclear."}'"#;
    fixture.script_agent("orchestrator", "orchestrate", &[ask_script, ":"]);
    fixture
        .run_shipctl(&["ask", "Add a flag"])
        .assert_exit_code(3)
        .assert_output_contains("Which flag?");
    assert_eq!(run_suggested_commands(&fixture), [r#"shipctl reply orchestrator "your answer""#]);
}
