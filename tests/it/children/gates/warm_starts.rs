use serde_json::json;

use super::{assert_gate_rejects_unit, create_fixture, expand_stage};
use crate::support::{PLAN_FILE, ProjectFixture, generate_plan};

const REUSE_NOTE: &str = "reused the baseline's dependencies";

/// The stub installer generates code from `db/schema`, as a dependency's install script can, and
/// records the checkout's absolute path, as an editable installation does.
fn create_installer_fixture(package_json: &str) -> ProjectFixture {
    let files = [
        (".gitignore", "node_modules\n"),
        ("package.json", package_json),
        ("db/schema", "name\n"),
        ("src/app", "name\n"),
    ];
    let gate = "test ! -e node_modules/dirty; touch node_modules/dirty; git diff-index --quiet HEAD; \
                grep -qxf \"$(cat node_modules/root)/src/app\" node_modules/fields";
    let mut fixture = create_fixture(&files, gate);
    fixture.install_stub(
        "npm",
        "test -e node_modules && exit; test -e .npmrc && exit; cat package.json; mkdir node_modules; \
         cp db/schema node_modules/fields; pwd >node_modules/root",
    );
    fixture.set_config("setup", json!(["npm install"]));
    fixture
}

/// False on a `noatime` mount, where dependencies are never reused.
fn has_access_times(fixture: &ProjectFixture) -> bool {
    let path = fixture.root.join("probe");
    fixture.write_file(&path, "1");
    let times = std::fs::FileTimes::new().set_accessed(std::time::UNIX_EPOCH);
    std::fs::File::open(&path).unwrap().set_times(times).unwrap();
    fixture.read_file(&path);
    path.metadata().unwrap().accessed().unwrap() != std::time::UNIX_EPOCH
}

#[test]
fn dependencies_are_reused_if_no_input_changed() {
    let fixture = create_installer_fixture("{}");
    fixture.script_agent("U1", "coding", &["echo title >>src/app; touch src/new"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    let logs = fixture.read_child_logs();
    assert_eq!(logs.contains(REUSE_NOTE), has_access_times(&fixture), "{logs}");
    assert!(!logs.contains("retrying"), "{logs}");
}

#[test]
fn dependencies_are_installed_again_if_input_may_have_changed() {
    for (package_json, change) in [
        ("{}", "echo title >db/schema"),
        ("{}", "touch .npmrc"),
        (r#"{"scripts": {"postinstall": "generate"}}"#, "echo title >src/app"),
    ] {
        let fixture = create_installer_fixture(package_json);
        fixture.script_agent("U1", "coding", &[change]);
        assert_gate_rejects_unit(&fixture);
        assert!(!fixture.read_child_logs().contains(REUSE_NOTE), "{change}");
    }
}

#[test]
fn seeded_workspace_refers_to_its_own_path() {
    let mut fixture = create_installer_fixture("{}");
    fixture.commit_files("plan", &[(PLAN_FILE, &generate_plan(&["U1", "U2 U1"]))]);
    fixture.set_config("gates", json!({"check": "true"}));
    fixture.script_agent("U1", "coding", &["touch src/one"]);
    fixture.script_agent(
        "U2",
        "coding",
        &["test $(cat node_modules/root) = $PWD && touch src/two"],
    );
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(fixture.read_file_at("main", "src/two").is_some());
}

#[test]
fn cargo_cache_is_restored_without_outputs_of_own_packages() {
    let build_script = r#"fn main() {
        println!("cargo::rerun-if-changed=build.rs");
        if let Ok(text) = std::fs::read("value.in") {
            std::fs::write(std::env::var("OUT_DIR").unwrap() + "/value.rs", text).unwrap();
        }
    }"#;
    let files = [
        (".gitignore", "/target\nCargo.lock\n"),
        ("Cargo.toml", "[package]\nname = \"app\"\nedition = \"2024\"\n"),
        ("build.rs", build_script),
        ("value.in", "const VALUE: u8 = 1;"),
        (
            "src/main.rs",
            r#"include!(concat!(env!("OUT_DIR"), "/value.rs")); fn main() { dbg!(VALUE); }"#,
        ),
    ];
    let mut fixture = create_fixture(&files, "");
    let gate = "test ! -e target/debug/app; test ! -d target/debug/incremental || touch $script_directory/warm; unset CARGO_INCREMENTAL; cargo build";
    fixture.set_config("gates", json!({"check": expand_stage(&fixture, gate)}));
    let toolchain_directory = std::path::Path::new(env!("CARGO")).parent().unwrap().display();
    let path = format!("{toolchain_directory}:{}", std::env::var("PATH").unwrap());
    fixture.repo.env.insert("PATH".into(), path.into());
    fixture.script_agent("U1", "coding", &["rm value.in"]);
    assert_gate_rejects_unit(&fixture);
    assert!(fixture.script_directory.join("warm").exists());
    assert!(fixture.read_child_logs().contains("value.rs"));
}

#[test]
fn workspace_setup_that_fails_on_seed_is_retried_without_it() {
    let mut fixture = create_installer_fixture("{}");
    fixture.commit_files("plan", &[(PLAN_FILE, &generate_plan(&["U1", "U2 U1"]))]);
    fixture.install_stub("npm", "cat package.json; mkdir node_modules && touch node_modules/a");
    fixture.set_config("gates", json!({"check": "test -e node_modules/a"}));
    fixture.script_agent("U1", "coding", &["touch src/one"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.read_child_logs().contains("set-up failed"), has_access_times(&fixture));
}

#[test]
fn installation_that_links_to_home_directory_is_not_reused() {
    let mut fixture = create_installer_fixture("{}");
    fixture.install_stub(
        "npm",
        "mkdir -p node_modules; touch ~/tool; ln -sf ~/tool node_modules/tool",
    );
    fixture.set_config("gates", json!({"check": "test -e node_modules/tool"}));
    fixture.script_agent("U1", "coding", &["touch src/one"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(!fixture.read_child_logs().contains("gate check failed"));
}
