//! Merge conflicts between a unit and an updated base.

use crate::support::{CommandOutput, PLAN_FILE, ProjectFixture};

/// The unit and the base both change `list`. If `upstream` is `None`, the base deletes it.
fn run_with_conflict(
    upstream: Option<&str>,
    resolve_script: &[&str],
) -> (ProjectFixture, CommandOutput) {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files("list", &[("list", "Title\n=======\n\nold\n")]);
    fixture.script_agent(
        "U1",
        "coding",
        &["printf 'Title\\n=======\\n\\nunit\\n' > list; touch own; hold"],
    );
    fixture.script_agent("U1", "resolve", resolve_script);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    match upstream {
        Some(line) => fixture.write_file("list", format!("Title\n=======\n\n{line}\n")),
        None => drop(fixture.run_git(&["rm", "-q", "list"])),
    }
    fixture.commit_files("upstream", &[]);
    fixture.release_agents();
    let output = runner.wait();
    (fixture, output)
}

const RESOLVE_SCRIPT: &str = "printf 'Title\\n=======\\n\\nboth\\n' > list";

#[test]
fn conflict_is_resolved_then_reviewed() {
    let (fixture, output) = run_with_conflict(Some("upstream"), &[RESOLVE_SCRIPT]);
    output.assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 resolve", "U1 review"]);
    assert_eq!(fixture.get_call("U1", "resolve", 1).input["conflicts"][0], "list");
    assert!(fixture.read_file("list").ends_with("both\n"));
    assert_eq!(
        fixture.run_git(&["log", "-S<<<<<<<", "-m", "--oneline", &fixture.get_branch("U1")]),
        ""
    );
}

#[test]
fn remaining_markers_keep_head_and_ask_user() {
    let (fixture, output) =
        run_with_conflict(Some("upstream"), &["echo more >> list", RESOLVE_SCRIPT]);
    output.assert_exit_code(3);
    assert_eq!(fixture.get_state("U1"), "question");
    assert!(fixture.read_file_at(&fixture.get_branch("U1"), "list").unwrap().ends_with("\nunit"));
    fixture.run_shipctl(&["reply", "U1", "Keep both."]).assert_exit_code(0);
    assert!(fixture.get_call("U1", "resolve", 2).prompt.contains("Keep both."));
}

#[test]
fn markerless_conflict_requires_a_change() {
    let (fixture, output) = run_with_conflict(None, &[":", "rm list"]);
    output.assert_exit_code(3);
    fixture.run_shipctl(&["reply", "U1", "Let it go."]).assert_exit_code(0);
    assert!(
        fixture.read_file_at("main", "list").is_none()
            && fixture.read_file_at("main", "own").is_some()
    );
}

#[test]
fn user_can_resolve_conflict_on_branch() {
    let (fixture, output) = run_with_conflict(Some("upstream"), &[":"]);
    output.assert_exit_code(3);
    fixture.run_git(&["checkout", "-q", &fixture.get_branch("U1")]);
    fixture.run_git(&["merge", "-q", "--no-edit", "-X", "ours", "main"]);
    fixture.run_git(&["checkout", "-q", "main"]);
    fixture.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 resolve", "U1 review"]);
}

#[test]
fn unresolved_conflict_is_detected_for_each_conflict_kind() {
    for (unit_script, base_script, resolve_script, exit_code) in [
        ("echo unit >a", "echo base >a", "mv a moved", 3),
        (
            "echo unit >a",
            "echo base >a; echo '* conflict-marker-size=3' >.gitattributes",
            "echo >>a",
            3,
        ),
        (r"printf '\0unit' >a", r"printf '\0base' >a", "touch other", 3),
        ("echo unit >a", "mkdir a; touch a/b", "echo more >>$(ls -d a~*)", 3),
        ("echo unit >a", "mkdir a; touch a/b", "mv a~* a/c", 0),
        ("echo unit >'a\nb'", "echo base >'a\nb'", "echo both >'a\nb'", 0),
    ] {
        let fixture = ProjectFixture::new(&["U1"]);
        fixture.script_agent("U1", "coding", &[&format!("{unit_script}; hold")]);
        fixture.script_agent("U1", "resolve", &[resolve_script]);
        let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
        fixture.wait_until_paused("U1", "coding");
        CommandOutput::from_command(fixture.build_command("sh").args(["-c", base_script]))
            .assert_exit_code(0);
        fixture.commit_files("upstream", &[]);
        fixture.release_agents();
        runner.wait().assert_exit_code(exit_code);
        assert_eq!(
            fixture.get_state("U1"),
            if exit_code == 0 { "merged" } else { "question" },
            "{resolve_script}"
        );
    }
}

#[test]
fn resolution_is_accepted_after_child_crash() {
    let (fixture, output) =
        run_with_conflict(Some("upstream"), &[&format!("{RESOLVE_SCRIPT}; exit 1"), ":"]);
    output.assert_exit_code(0);
    assert!(fixture.read_file("list").ends_with("both\n"));
}
