//! Tests of gate checkouts, warm starts and services.

mod checkouts;
mod services;
mod warm_starts;

use serde_json::json;

use crate::support::ProjectFixture;

/// Creates a project of one unit, in which a failed gate ends the unit without a fix round.
fn create_fixture(files: &[(&str, &str)], gate: &str) -> ProjectFixture {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files("project", &[files, &[("README", "")]].concat());
    fixture.set_config("review", json!({"rounds": 0}));
    fixture.set_config("gates", json!({"check": expand_stage(&fixture, gate)}));
    fixture
}

/// Replaces `$script_directory` with the script directory, as in the scripts of agents.
fn expand_stage(fixture: &ProjectFixture, command_line: &str) -> String {
    command_line.replace("$script_directory", &fixture.script_directory.display().to_string())
}

#[track_caller]
fn assert_gate_rejects_unit(fixture: &ProjectFixture) {
    fixture.run_plan(&[]).assert_exit_code(1);
    assert_eq!(fixture.get_state("U1"), "round_cap");
}
