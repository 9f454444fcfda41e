//! What a prompt says about the child's environment and the rest of the repository.

use serde_json::json;

use crate::support::{PLAN_FILE, ProjectFixture};

#[test]
fn prompt_states_time_limit_setup_and_sandbox() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.set_config("setup", json!(["echo installing"]));
    fixture.set_config("budget", json!({"coding": "7m", "review": "3m"}));
    fixture.run_plan(&[]).assert_exit_code(0);
    let writable_path = format!("write `{}`", fixture.script_directory.display());
    for (role, time_limit) in [("coding", "Time limit: 7m"), ("review", "Time limit: 3m")] {
        let prompt = fixture.get_call("U1", role, 1).prompt;
        for expected in [time_limit, "`echo installing`", &writable_path] {
            assert!(prompt.contains(expected), "{expected:?} is missing from:\n{prompt}");
        }
    }
}

#[test]
fn contract_has_directory_rules_and_parallel_units_with_the_same_files() {
    let fixture = ProjectFixture::new(&["U1"]);
    let units = [
        ("U1", "None", "api/a.rs"),
        ("U2", "U1", "api/a.rs"),
        ("U3", "U2", "api/a.rs"),
        ("U4", "None", "api/a.rs"),
        ("U5", "None", "web/api/a.rs"),
    ];
    let sections = units.map(|(id, dependencies, file)| {
        format!("\n### {id}. Part\n\n- **Files**: `{file}`\n- **Dependencies**: {dependencies}\n")
    });
    let plan = format!("# Widget\n{}", sections.concat());
    let files = [
        (PLAN_FILE, &*plan),
        ("api/AGENTS.md", "Use API style."),
        ("web/AGENTS.md", "Use web style."),
    ];
    fixture.commit_files("rules", &files);
    let contract = fixture.run_shipctl(&["contract", PLAN_FILE, "U2"]).assert_exit_code(0).stdout;
    assert!(contract.contains("Use API style.") && !contract.contains("Use web style."));
    let overlaps: Vec<_> = contract.lines().filter(|line| line.contains("(Part): `")).collect();
    assert_eq!(overlaps, ["- U4 (Part): `api/a.rs`"]);
}
