//! `shipctl plan`.

use std::path::Path;

use serde_json::json;

use crate::support::{PLAN_FILE, ProjectFixture, TestRepo, generate_plan};

pub fn get_example_path(name: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("plans-examples").join(name).display().to_string()
}

#[test]
fn every_example_parses_without_diagnostics() {
    let repo = TestRepo::new();
    for (name, id, expected) in [
        ("native.md", "native", "U1 | U2 | U3<U1,U2 | U4<U2"),
        ("ce-plan.md", "ce-plan", "U1 done | U2 | U3<U1,U2"),
        ("superpowers.md", "superpowers", "U1 | U2<U1"),
        ("ralphex.md", "ralphex", "U1 done | U2<U1 | U3<U2"),
        ("checklist.md", "checklist", "U1 done | U2<U1 | U3<U2"),
        (
            "spec-kit/tasks.md",
            "tasks-saved-searches",
            "U1 empty | U2<U1 lands with U3 | U3<U1 | U4<U3",
        ),
        ("kiro/tasks.md", "kiro", "U1 | U2<U1 | U3<U2"),
        ("openspec/tasks.md", "openspec", "U1 | U2<U1"),
    ] {
        let plan = repo
            .run_shipctl(&["plan", "show", &get_example_path(name), "--json"])
            .assert_exit_code(0)
            .parse_json();
        let units = plan["units"].as_array().unwrap().iter().map(|unit| {
            let formatted = format!("{}<{} {}", unit["id"], unit["depends_on"], unit["standing"]);
            formatted.replace("<[]", "").replace(['"', '[', ']'], "").replace(" open", "")
        });
        assert_eq!(units.collect::<Vec<_>>().join(" | "), expected, "{name}");
        assert_eq!(plan["id"], id);
        repo.run_shipctl(&["plan", "check", &get_example_path(name)])
            .assert_exit_code(0)
            .assert_output_contains("no problems");
    }
}

#[test]
fn show_prints_edge_sources_for_an_invalid_plan() {
    let repo = TestRepo::new();
    repo.write_file(
        "p.md",
        "# P\n### U1. A \x1b[2Jb\n### U2. B\n### U3. C\nDependencies: U2 (U1 for the flag), U9\n",
    );
    let output = repo
        .run_shipctl(&["plan", "show", "p.md"])
        .assert_exit_code(0)
        .assert_output_contains("1 error, 1 warning; run `shipctl plan check p.md`");
    let expected = "P (p)\n\nU1  A b\nU2  B\n      needs U1  by document order\nU3  C\n      \
                  needs U1  guessed from \"U1 for the flag\"\n      needs U2  from \"U2\"\n";
    assert_eq!(output.stdout, expected);
    let unit = &repo.run_shipctl(&["plan", "show", "p.md", "--json"]).parse_json()["units"][2];
    assert_eq!(unit["edges"][1], json!({"unit": "U2", "origin": "stated", "from": "U2"}));
    repo.run_shipctl(&["plan", "check", "p.md"])
        .assert_exit_code(2)
        .assert_output_contains("p.md:5: U3 needs unknown unit U9")
        .assert_output_contains("its units are U1, U2, U3");
}

#[test]
fn unreadable_plan_error_includes_file_name() {
    let repo = TestRepo::new();
    repo.write_file("latin.md", b"### U1. Caf\xe9\n");
    repo.write_file("huge.md", "a".repeat(10_000_001));
    for (name, cause) in [
        ("latin.md", "latin.md is not UTF-8"),
        ("huge.md", "huge.md is over the limit of 10 MB"),
        ("gone.md", "cannot read gone.md"),
    ] {
        repo.run_shipctl(&["plan", "show", name]).assert_exit_code(2).assert_output_contains(cause);
    }
}

#[test]
fn check_validates_the_status_and_the_successor() {
    let repo = TestRepo::new();
    repo.write_file("docs/new.md", "### U1. A\n");
    let check = |front_matter: &str| {
        repo.write_file("docs/old.md", format!("---\n{front_matter}\n---\n### U1. A\n"));
        repo.run_shipctl(&["plan", "check", "docs/old.md"])
    };
    check("status: acepted")
        .assert_exit_code(2)
        .assert_output_contains("docs/old.md:2: unknown status")
        .assert_output_contains("did you mean `accepted`?");
    check("status: superseded")
        .assert_exit_code(2)
        .assert_output_contains("has no `superseded_by`");
    check("status: superseded\nsuperseded_by: gone.md")
        .assert_exit_code(2)
        .assert_output_contains("does not exist");
    check("status: superseded\nsuperseded_by: old.md")
        .assert_exit_code(2)
        .assert_output_contains("this plan itself");
    check("status: superseded\nsuperseded_by: docs/new.md").assert_exit_code(0);
    check("status: active\nsuperseded_by: new")
        .assert_exit_code(0)
        .assert_output_contains("still open");
}

#[test]
fn check_rejects_changes_to_an_accepted_plan() {
    let repo = TestRepo::new();
    let plan =
        |status: &str, body: &str| format!("---\nstatus: {status}\n---\n### Task 1: A\n{body}\n");
    repo.commit_files(
        "plans",
        &[
            ("accepted.md", &plan("accepted", "- [ ] one")),
            ("draft.md", &plan("draft", "- [ ] one")),
        ],
    );
    let check = |name: &str, text: String| {
        repo.write_file(name, text);
        repo.run_shipctl(&["plan", "check", name, "--base", "main"])
    };
    check("accepted.md", plan("accepted", "- [ ] two"))
        .assert_exit_code(2)
        .assert_output_contains("accepted.md:5: the plan was accepted at main");
    check("accepted.md", plan("draft", "- [ ] two")).assert_exit_code(2);
    check("accepted.md", plan("completed", "- [x] one").replace('\n', "\r\n")).assert_exit_code(0);
    check("draft.md", plan("accepted", "- [ ] two")).assert_exit_code(0);
    check("new.md", plan("accepted", "- [ ] two")).assert_exit_code(0);
    repo.run_shipctl(&["plan", "check", "draft.md", "--base", "nowhere"])
        .assert_exit_code(2)
        .assert_output_contains("`nowhere` names no commit");
}

#[test]
fn graph_marks_the_critical_path() {
    let repo = TestRepo::new();
    let expected = "\
Rate limiting

○   * U1  Count requests                  pending
│
│ ○   U2  Read limits from settings       pending
│ │
○─┤ * U3  Refuse requests over the limit  pending  after U1, U2
  │
  ○   U4  Document the limits             pending  after U2

* Critical path, 2 long: U1 → U3
";
    assert_eq!(
        repo.run_shipctl(&["plan", "graph", &get_example_path("native.md")])
            .assert_exit_code(0)
            .stdout,
        expected
    );

    repo.write_file("p.md", "- [x] Say \"hi\" <b>\n- [ ] B\n- [ ] C\n");
    repo.run_shipctl(&["plan", "graph", "p.md", "--format", "mermaid"])
        .assert_exit_code(0)
        .assert_output_contains("n0[\"U1: Say #34;hi#34; #60;b#62;<br>done\"]:::landed")
        .assert_output_contains("  n0 --> n1\n  n1 ==> n2\n");
}

#[test]
fn every_example_runs_to_completion() {
    for (name, expected_units) in [
        ("native.md", "U1 U2 U3 U4"),
        ("ce-plan.md", "U2 U3"),
        ("superpowers.md", "U1 U2"),
        ("ralphex.md", "U2 U3"),
        ("checklist.md", "U2 U3"),
        ("spec-kit/tasks.md", "U3 U4"),
        ("kiro/tasks.md", "U1 U2 U3"),
        ("openspec/tasks.md", "U1 U2"),
    ] {
        let fixture = ProjectFixture::new(&[]);
        fixture.run_shipctl(&["run", &get_example_path(name)]).assert_exit_code(0);
        let mut landed: Vec<_> = fixture
            .list_landed_messages()
            .iter()
            .map(|title| title.replace("feat: build ", ""))
            .collect();
        landed.sort();
        assert_eq!(landed.join(" "), expected_units, "{name}");
        fixture
            .run_shipctl(&["plan", "graph", &get_example_path(name)])
            .assert_exit_code(0)
            .assert_output_contains("merged")
            .assert_output_contains("Nothing is left to run.");
    }
}

#[test]
fn edit_during_run_applies_only_to_unadmitted_units() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    fixture.script_agent("U1", "coding", &["hold; echo one >U1.txt"]);
    let run = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    fixture
        .run_shipctl(&["plan", "graph", PLAN_FILE])
        .assert_exit_code(0)
        .assert_output_contains("◐ * U1  Part 1  coding");
    let edited = generate_plan(&["U1", "U2 U1", "U3 U2"]).replace("Build", "Rethink");
    fixture.write_file(".git/edited", edited);
    std::fs::rename(fixture.path.join(".git/edited"), fixture.path.join(PLAN_FILE)).unwrap();
    fixture
        .run_shipctl(&["contract", PLAN_FILE, "U1"])
        .assert_exit_code(0)
        .assert_output_contains("Build U1.");
    fixture.release_agents();
    run.wait()
        .assert_exit_code(0)
        .assert_output_contains("the plan has changed")
        .assert_output_contains("U2, U3");
    assert!(fixture.get_call("U1", "review", 1).prompt.contains("Build U1."));
    assert!(fixture.get_call("U2", "coding", 1).prompt.contains("Rethink U2."));
    assert_eq!(fixture.list_landed_messages().len(), 3);
}

#[test]
fn edit_between_runs_keeps_admitted_contract_and_warns() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    fixture.script_agent(
        "U1",
        "coding",
        &[r#"extra_fields='"question":"Which?"'"#, "echo one >U1.txt"],
    );
    fixture.run_plan(&[]).assert_exit_code(3);
    fixture.write_file(PLAN_FILE, generate_plan(&["U1", "U2 U1"]).replace("Build", "Rethink"));
    fixture
        .run_shipctl(&["reply", "U1", "This one."])
        .assert_exit_code(0)
        .assert_output_contains("the contract is unchanged for the admitted U1");
    assert!(fixture.get_call("U1", "coding", 2).prompt.contains("Build U1."));
    assert!(fixture.get_call("U2", "coding", 1).prompt.contains("Rethink U2."));
}

#[test]
fn closed_plan_runs_only_an_explicitly_selected_unit() {
    let fixture = ProjectFixture::new(&[]);
    fixture.write_file(
        PLAN_FILE,
        format!("---\nstatus: completed\n---\n{}", generate_plan(&["U1", "U2 U1"])),
    );
    fixture
        .run_plan(&[])
        .assert_exit_code(2)
        .assert_output_contains("says that it is completed")
        .assert_output_contains("--unit");
    fixture.run_plan(&["--unit", "U2"]).assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages(), ["feat: build U2"]);
}

#[test]
fn dependent_of_deferred_unit_waits_for_user_reply() {
    let fixture = ProjectFixture::new(&[]);
    fixture.write_file(
        PLAN_FILE,
        generate_plan(&["U1", "U2 U1"]).replace("Part 1", "Part 1 (deferred)"),
    );
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("deferred");
    assert_eq!(fixture.list_calls(), [""; 0]);
    fixture.run_shipctl(&["reply", "U2", "Go on without it."]).assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages(), ["feat: build U2"]);
}
