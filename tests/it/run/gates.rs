//! Gates, set-up and budgets.

use serde_json::json;

use crate::support::{PLAN_FILE, ProjectFixture};

#[test]
fn failing_gate_exhausts_rounds_while_other_units_continue() {
    let mut fixture = ProjectFixture::new(&["U1", "U2"]);
    fixture
        .set_config("gates", json!({"check": "test ! -e bad || { echo BAD-$((6*7)); exit 1; }"}));
    fixture.set_config("review", json!({"rounds": 1}));
    fixture.script_agent("U1", "coding", &["touch bad"]);
    fixture.script_agent("U1", "fix", &[":", "mv bad good"]);
    fixture.run_plan(&[]).assert_exit_code(1);
    assert_eq!(
        (fixture.get_state("U1"), fixture.list_landed_messages()),
        ("round_cap".into(), vec!["feat: build U2".into()])
    );
    assert!(fixture.get_call("U1", "fix", 1).prompt.contains("BAD-42"));

    fixture.run_shipctl(&["resume"]).assert_exit_code(1);
    fixture.run_shipctl(&["resume", "U1"]).assert_exit_code(0);
    assert!(fixture.read_file_at("main", "good").is_some());
}

#[test]
fn units_that_fail_only_in_combination_do_not_both_land() {
    let mut fixture = ProjectFixture::new(&["U1", "U2"]);
    fixture.set_config("gates", json!({"check": "! { test -e U1.txt && test -e U2.txt; }"}));
    fixture.set_config("review", json!({"rounds": 0}));
    fixture.script_agent("U1", "review", &["hold"]);
    fixture.script_agent("U2", "review", &["hold"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "review");
    fixture.wait_until_paused("U2", "review");
    fixture.release_agents();
    runner.wait().assert_exit_code(1);
    assert_eq!(fixture.list_landed_messages().len(), 1);
}

#[test]
fn passing_gates_run_at_most_twice_per_unit() {
    let mut fixture = ProjectFixture::new(&["U1", "U2", "U3", "U4"]);
    fixture.set_config(
        "gates",
        json!({"check": format!("git branch --show-current >> {}/gated", fixture.script_directory.display())}),
    );
    fixture.run_plan(&["--jobs", "4"]).assert_exit_code(0);
    let gate_log = std::fs::read_to_string(fixture.script_directory.join("gated")).unwrap();
    for unit in ["u1", "u2", "u3", "u4"] {
        assert!((1..=2).contains(&gate_log.matches(unit).count()), "{gate_log}");
    }
}

#[test]
fn flaky_gate_does_not_start_fix_round() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    let marker_path = fixture.script_directory.join("ran").display().to_string();
    fixture.set_config(
        "gates",
        json!({"check": format!("test ! -e U1.txt || test -e {marker_path} || {{ touch {marker_path}; exit 1; }}")}),
    );
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review"]);
    fixture.run_shipctl(&["log", "U1"]).assert_output_contains("flaky");
}

#[test]
fn gate_failure_on_base_blocks_until_base_is_fixed_or_user_replies() {
    let create_failing_base_fixture = || {
        let mut fixture = ProjectFixture::new(&["U1"]);
        fixture.set_config("gates", json!({"check": "test ! -e broken"}));
        fixture.commit_files("break", &[("broken", "")]);
        fixture.script_agent("U1", "fix", &["rm broken"]);
        fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("also fails on the base");
        assert_eq!(
            (fixture.get_state("U1"), fixture.list_calls()),
            ("blocked".into(), vec!["U1 coding".into()])
        );
        fixture
    };
    let fixed_base = create_failing_base_fixture();
    fixed_base.run_git(&["revert", "--no-edit", "HEAD"]);
    fixed_base.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_eq!(fixed_base.list_calls(), ["U1 coding", "U1 review"]);

    let replied = create_failing_base_fixture();
    replied.run_shipctl(&["reply", "U1", "Fix it here."]).assert_exit_code(0);
    assert_eq!(replied.list_calls(), ["U1 coding", "U1 fix", "U1 review"]);
}

#[test]
fn detected_gate_applies_when_unit_adds_or_removes_it() {
    let mut fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    fixture.set_config("gates", json!(null));
    fixture.set_config("review", json!({"rounds": 1}));
    // A stub, so that the tests do not require `make`.
    fixture.install_stub("make", "grep -q true Makefile");
    fixture.script_agent("U1", "coding", &["printf 'test:\\n\\tfalse\\n' > Makefile"]);
    fixture.script_agent("U1", "fix", &["printf 'test:\\n\\ttrue\\n' > Makefile"]);
    fixture.script_agent("U2", "coding", &["rm Makefile"]);
    fixture.run_plan(&[]).assert_exit_code(1);
    assert_eq!([fixture.get_state("U1"), fixture.get_state("U2")], ["merged", "round_cap"]);
}

#[test]
fn setup_failure_blocks_and_resume_reloads_config() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.set_config("setup", json!(["echo no mirror; exit 1"]));
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("no mirror");
    assert_eq!((fixture.get_state("U1"), fixture.list_calls().len()), ("blocked".into(), 0));
    fixture.set_config("setup", json!(["true"]));
    fixture.run_shipctl(&["resume"]).assert_exit_code(0);
}

#[test]
fn crashed_child_is_restarted_from_its_work_at_most_twice() {
    let fixture = ProjectFixture::new(&["U1", "U2"]);
    fixture.script_agent("U1", "coding", &["touch half; exit 137", "test -e half && touch rest"]);
    fixture.script_agent("U2", "coding", &["touch part$turn; exit 1"]);
    fixture.run_plan(&[]).assert_exit_code(1);
    assert!(
        fixture.read_file_at("main", "half").is_some()
            && fixture.read_file_at("main", "rest").is_some()
    );
    assert_eq!(fixture.get_call("U1", "coding", 2).input["continued"], true);
    assert_eq!(fixture.get_state("U2"), "died");
    let has_file = |file| fixture.read_file_at(&fixture.get_branch("U2"), file).is_some();
    assert_eq!(["part1", "part3", "part4"].map(has_file), [true, true, false]);
}

#[test]
fn expired_lease_terminates_unit_and_saves_work() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.set_config("budget", json!({"coding": "2s"}));
    fixture.script_agent("U1", "coding", &["touch half; hold"]);
    fixture.run_plan(&[]).assert_exit_code(1);
    assert_eq!(fixture.get_state("U1"), "budget");
    let child_started = fixture.script_directory.join("U1-coding.held").exists();
    assert!(
        fixture.have_agents_exited()
            && (!child_started
                || fixture.read_file_at(&fixture.get_branch("U1"), "half").is_some())
    );
}

#[test]
fn default_test_command_is_detected_per_ecosystem() {
    let with_tests = r#"{"scripts": {"test": "vitest"}}"#;
    let without_tests = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    let with_bom = format!("\u{feff}{with_tests}");
    let projects: [(&[(&str, &str)], &str); 10] = [
        (&[("package.json", &with_bom)], "npm test"),
        (&[("package.json", with_tests), ("pnpm-lock.yaml", "")], "pnpm test"),
        (&[("package.json", without_tests)], "only review"),
        (&[("tests/test_a.py", "")], "python3 -m pytest"),
        (
            &[("pyproject.toml", "[project]"), ("tests/unit/test_a.py", "")],
            ". .venv/bin/activate && python -m pytest",
        ),
        (&[("conftest.py", ""), ("uv.lock", "")], "uv run --frozen python -m pytest"),
        (&[("Cargo.toml", ""), ("tests/it.rs", "")], "cargo test --workspace"),
        (&[("go.mod", "")], "go test ./..."),
        (&[("pom.xml", ""), ("mvnw", "")], "./mvnw --batch-mode test"),
        (&[("Makefile", "all:\ntest: all\n")], "make test"),
    ];
    for (files, expected_gate) in projects {
        let mut fixture = ProjectFixture::new(&["U1"]);
        fixture.set_config("gates", json!(null));
        fixture.commit_files("project", files);
        fixture.run_plan(&["--dry-run"]).assert_exit_code(0).assert_output_contains(expected_gate);
    }
}
