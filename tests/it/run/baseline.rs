//! The baseline in `run` and `doctor`: admission, the cache and the diagnosis.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{PLAN_FILE, ProjectFixture, wait_until};

/// Sets a gate that records each run on the base, and then runs `command`.
fn set_counting_gate(fixture: &mut ProjectFixture, command: &str) {
    let directory = fixture.script_directory.display();
    let gate =
        format!("test $SHIPCTL_UNIT != baseline || echo >> {directory}/base-runs\n{command}");
    fixture.set_config("gates", json!({"check": gate}));
}

fn count_base_runs(fixture: &ProjectFixture) -> usize {
    fs::read(fixture.script_directory.join("base-runs")).unwrap_or_default().len()
}

#[test]
fn missing_program_costs_one_child_and_installing_it_is_noticed() {
    let mut fixture = ProjectFixture::new(&["U1", "U2", "U3"]);
    // PATH is then the same before and after the installation.
    fixture.install_stub("unrelated", "true");
    fixture.set_config("gates", json!({"check": "no-such-runner"}));
    fixture
        .run_plan(&[])
        .assert_exit_code(3)
        .assert_output_contains("the program `no-such-runner` is not on PATH")
        .assert_output_contains("U2, U3 cannot start");
    assert_eq!(fixture.list_calls(), ["U1 coding"]);
    fixture.run_shipctl(&["log", "baseline"]).assert_output_contains("no-such-runner");

    fixture.install_stub("no-such-runner", "true");
    fixture.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages().len(), 3);
}

#[test]
fn unit_that_repairs_the_base_releases_the_others() {
    let mut fixture = ProjectFixture::new(&["U1", "U2"]);
    set_counting_gate(&mut fixture, "test -e U1.txt");
    fixture.run_plan(&[]).assert_exit_code(0).assert_output_contains("no more units start");
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review", "U2 coding", "U2 review"]);
    // The failing baseline and its retry. The landed tree has a cached pass.
    assert_eq!(count_base_runs(&fixture), 2);
}

#[test]
fn run_reuses_the_pass_of_doctor_until_an_input_changes() {
    let mut fixture = ProjectFixture::new(&["U1", "U2", "U3", "U4"]);
    fixture.write_file(".env", "A=1\n");
    fixture.set_config("copy", json!([".env*"]));
    set_counting_gate(&mut fixture, "true");
    fixture.run_shipctl(&["doctor", "--quick"]).assert_exit_code(0);
    assert_eq!(count_base_runs(&fixture), 0);
    fixture.run_shipctl(&["doctor"]).assert_exit_code(0);
    fixture.run_plan(&["--unit", "U1"]).assert_exit_code(0);
    assert_eq!(count_base_runs(&fixture), 1);

    fixture.repo.env.insert("NODE_OPTIONS".into(), "--no-warnings".into());
    fixture.run_plan(&["--unit", "U2"]).assert_exit_code(0);
    assert_eq!(count_base_runs(&fixture), 2);

    fixture.write_file(".env", "A=22\n");
    fixture.run_plan(&["--unit", "U3"]).assert_exit_code(0);
    assert_eq!(count_base_runs(&fixture), 3);

    fixture.run_shipctl(&["clean"]).assert_exit_code(0);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(count_base_runs(&fixture), 4);
}

#[test]
fn baseline_survives_a_killed_runner() {
    let mut fixture = ProjectFixture::new(&["U1", "U2"]);
    let release_path = fixture.script_directory.join("release");
    let command = format!("until test -e {}; do sleep 0.02; done", release_path.display());
    set_counting_gate(&mut fixture, &command);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    wait_until("the baseline runs", || count_base_runs(&fixture) == 1);
    assert_eq!(fixture.get_state("U2"), "pending");
    runner.send_signal(Signal::SIGKILL);
    runner.wait();
    fs::write(release_path, "").unwrap();
    fixture.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_eq!(count_base_runs(&fixture), 1);
}

#[test]
fn project_without_setup_and_gates_has_no_baseline() {
    let fixture = ProjectFixture::new(&["U1"]);
    let output = fixture.run_plan(&["--json"]).assert_exit_code(0);
    assert!(!output.stdout.contains("baseline"), "{}", output.stdout);
}

#[test]
fn suggested_settings_make_doctor_pass() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.repo.env.insert("SHOP_LICENSE_KEY".into(), "dummy-for-tests".into());
    fixture.write_file(".env", "A=1\n");
    let gates = json!({"key": ": \"${SHOP_LICENSE_KEY:?}\"", "file": "cat .env"});
    fixture.set_config("gates", gates);
    fixture
        .run_shipctl(&["doctor"])
        .assert_exit_code(1)
        .assert_output_contains("`sandbox: {env: [SHOP_LICENSE_KEY]}`")
        .assert_output_contains("`copy: [.env]`");
    fixture.set_config("sandbox", json!({"env": ["SHOP_LICENSE_KEY"]}));
    fixture.set_config("copy", json!([".env"]));
    fixture.run_shipctl(&["doctor"]).assert_exit_code(0);
}

#[test]
fn toolchain_that_differs_from_the_pin_is_named() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.install_stub("node", "echo v26.1.0; test \"$1\" = --version");
    fixture.commit_files("pin", &[(".nvmrc", "20\n")]);
    fixture.set_config("gates", json!({"check": "node test.js"}));
    fixture
        .run_shipctl(&["doctor"])
        .assert_exit_code(1)
        .assert_output_contains("`node` is version 26.1.0, but .nvmrc requires 20");
}

#[test]
fn detected_lint_that_fails_on_the_base_is_left_out_but_a_configured_one_is_not() {
    let create_fixture = |gates| {
        let mut fixture = ProjectFixture::new(&["U1", "U2"]);
        let package = json!({"scripts": {"test": "true", "lint": "false"}}).to_string();
        fixture.commit_files("project", &[("package.json", &package)]);
        fixture.install_stub("npm", "case \"$*\" in *lint*) exit 1;; esac");
        fixture.set_config("gates", gates);
        fixture
    };
    let detected = create_fixture(json!(null));
    detected.run_shipctl(&["doctor"]).assert_exit_code(0).assert_output_contains("leave it out");
    detected.run_plan(&[]).assert_exit_code(0);
    detected.run_shipctl(&["status"]).assert_output_contains("is left out");
    assert!(detected.list_calls().iter().all(|call| !call.ends_with("fix")));

    create_fixture(json!({"lint": "npm run lint"})).run_plan(&[]).assert_exit_code(3);
}

#[test]
fn setup_time_and_flaky_passes_are_shown() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    let marker = fixture.script_directory.join("failed-once").display().to_string();
    let gate = format!("test ! -e U1.txt || test -e {marker} || {{ touch {marker}; exit 1; }}");
    fixture.set_config("gates", json!({"check": gate}));
    fixture.set_config("setup", json!(["true"]));
    fixture.run_plan(&[]).assert_exit_code(0).assert_output_contains("`check` was flaky on U1");
    fixture
        .run_shipctl(&["status", "U1"])
        .assert_output_contains("Flaky gates")
        .assert_output_contains("of set-up");
    fixture.run_shipctl(&["report", "--output", "report.html"]).assert_exit_code(0);
    let report = fs::read_to_string(fixture.path.join("report.html")).unwrap();
    assert!(report.contains("was flaky on U1") && report.contains("title=\"set-up, "), "{report}");
}

#[test]
fn lint_that_a_unit_repairs_applies_to_later_units() {
    let mut fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    let package = json!({"scripts": {"test": "true", "lint": "test ! -e bad"}}).to_string();
    fixture.commit_files("project", &[("package.json", &package), ("bad", "")]);
    fixture.install_stub("npm", "case \"$*\" in *lint*) test ! -e bad;; esac");
    fixture.set_config("gates", json!(null));
    fixture.set_config("review", json!({"rounds": 0}));
    fixture.script_agent("U1", "coding", &["rm bad"]);
    fixture.script_agent("U2", "coding", &["touch bad"]);
    fixture.run_plan(&[]).assert_exit_code(1);
    assert_eq!([fixture.get_state("U1"), fixture.get_state("U2")], ["merged", "round_cap"]);
}
