//! Children that leave their workspace in an unexpected state.

use serde_json::json;

use crate::support::ProjectFixture;

const FINDING_SCRIPT: &str = r#"findings='{"severity":"major","message":"More."}'"#;

#[test]
fn child_exiting_on_another_branch_loses_no_commits() {
    for (coding_script, fix_script) in [
        ("touch a; commit; git checkout -q main; touch b", ":"),
        ("touch a b; commit; git checkout -q main", ":"),
        ("touch a", "git checkout -q main; touch b"),
        ("touch a", "git checkout -qb anew main; touch b; commit"),
        (
            "git checkout -qb side; echo side >a; commit; git checkout -q -
             echo mine >a; commit; : >a; touch b; commit; git rebase side",
            ":",
        ),
    ] {
        let fixture = ProjectFixture::new(&["U1"]);
        fixture.script_agent("U1", "coding", &[coding_script]);
        fixture.script_agent("U1", "review", &[FINDING_SCRIPT, ":"]);
        fixture.script_agent("U1", "fix", &[fix_script]);
        fixture.run_plan(&[]).assert_exit_code(0);
        assert_eq!(
            [fixture.read_file("a"), fixture.read_file("b")],
            ["", ""],
            "{coding_script}; {fix_script}"
        );
        assert!(fixture.get_call("U1", "review", 2).workspace_entries.contains(&"a".into()));
    }
}

#[test]
fn nested_worktree_is_saved_and_does_not_land() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.script_agent(
        "U1",
        "coding",
        &["git worktree add -q trees/x; echo 1 >trees/x/tried; touch a"],
    );
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.run_git(&["diff", "--name-only", "start", "main"]), "a");
    let saved_ref =
        fixture.run_git(&["for-each-ref", "--format=%(refname)", "refs/shipctl/**/*-worktree-*"]);
    assert_eq!(fixture.read_file_at(&saved_ref, "tried").as_deref(), Some("1"));
}

#[test]
fn gate_cannot_depend_on_ignored_file() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files("ignore", &[(".gitignore", "lib/\ntools/\n"), ("src/old", "")]);
    fixture.set_config("setup", json!(["mkdir tools; touch tools/cc"]));
    fixture.set_config(
        "gates",
        json!({"t": "test -e tools/cc && { test ! -e a || test -e src/lib/b; }"}),
    );
    fixture.script_agent("U1", "coding", &["mkdir src/lib; touch a src/lib/b"]);
    fixture.script_agent("U1", "fix", &["git add -f src/lib/b"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(fixture.get_call("U1", "fix", 1).prompt.contains("ran without them: src/lib/"));
    assert!(fixture.read_file_at("main", "src/lib/b").is_some());
}

#[test]
fn invalid_result_file_is_retried_once() {
    for result in [
        r#"mkfifo "$SHIPCTL_RESULT"; exit"#,
        r#"ln -s /dev/zero "$SHIPCTL_RESULT"; exit"#,
        r#"head -c 2000000 /dev/zero >"$SHIPCTL_RESULT"; exit"#,
        r#"result='["approve","Fine.",[]]'"#,
    ] {
        let fixture = ProjectFixture::new(&["U1"]);
        fixture.script_agent("U1", "review", &[result]);
        fixture.run_plan(&[]).assert_exit_code(1);
        assert_eq!(
            (fixture.get_state("U1").as_str(), fixture.list_calls().len()),
            ("no_verdict", 3)
        );
    }
}

#[test]
fn result_with_only_a_question_is_accepted() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.script_agent("U1", "coding", &[r#"result='{"question":"Which one?"}'"#]);
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("Which one?");
}

#[test]
fn unfinished_merge_in_workspace_retries_child() {
    let fixture = ProjectFixture::new(&["U1"]);
    let merge_script = "git checkout -qb side; echo side >a; commit; git checkout -q -
                 echo mine >a; commit; git merge side";
    fixture.script_agent("U1", "coding", &[merge_script, "echo both >a"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(fixture.get_call("U1", "coding", 2).prompt.contains("conflict markers in a"));
    assert_eq!(fixture.read_file("a"), "both\n");
}
