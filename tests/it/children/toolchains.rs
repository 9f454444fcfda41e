//! Runs real toolchains in the sandbox. `.ci/confined` runs these tests as root and as an
//! unprivileged user.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::list_files;
use crate::support::{CommandOutput, ProjectFixture};

/// The gate must fail after the first child and pass after the fix, which proves that it ran the
/// tests.
fn assert_gate_fails_then_passes(
    mut fixture: ProjectFixture,
    file: &str,
    line: &str,
    setup: &[&str],
    gate: &str,
) {
    // Registries and certificates are configured in the user's own home and variables.
    fixture
        .repo
        .env
        .extend(std::env::vars_os().map(|(name, value)| (name.into_string().unwrap(), value)));
    fixture.repo.env.insert("XDG_STATE_HOME".into(), fixture.root.join("state").into());
    fixture.set_config("setup", json!(setup));
    fixture.set_config("gates", json!({"test": gate}));
    let format_write_command = |number| format!("echo '{}' >{file}", line.replace('N', number));
    fixture.script_agent("U1", "coding", &[&format_write_command("1")]);
    fixture.script_agent("U1", "fix", &[&format_write_command("2 + 2")]);
    let initial_files = list_files(&fixture, "main");
    fixture.run_plan(&[]).assert_exit_code(0).assert_output_contains("confined by");
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 fix", "U1 review"]);
    assert!(fixture.get_call("U1", "fix", 1).prompt.contains("is_four"));
    assert_eq!(list_files(&fixture, "main"), initial_files);
}

#[test]
#[ignore = "needs .ci/confined"]
fn cargo_test_passes() {
    let fixture = ProjectFixture::new(&["U1"]);
    let manifest =
        "[package]\nname = \"widget\"\nedition = \"2021\"\n[dependencies]\nitoa = \"1\"\n";
    let library = "/// ```\n/// widget::value();\n/// ```\npub fn value() -> u8 { include!(\"value\") }\n\
                   #[test] fn is_four() -> Result<(), ()> {\n\
                   if itoa::Buffer::new().format(value()) == \"4\" { Ok(()) } else { Err(()) } }\n";
    let ignored = (".gitignore", "target\nCargo.lock\n");
    fixture.commit_files(
        "crate",
        &[("Cargo.toml", manifest), ("src/lib.rs", library), ("src/value", "4"), ignored],
    );
    assert_gate_fails_then_passes(fixture, "src/value", "N", &[], "cargo test");
}

#[test]
#[ignore = "needs .ci/confined"]
fn npm_ci_and_npm_test_pass() {
    let fixture = ProjectFixture::new(&["U1"]);
    let package = json!({"scripts": {"test": "mocha"}, "devDependencies": {"mocha": "10.8.2"}});
    fixture.write_file("package.json", package.to_string());
    CommandOutput::from_command(
        Command::new("npm").args(["install", "--package-lock-only"]).current_dir(&fixture.path),
    )
    .assert_exit_code(0);
    let test = "it('is_four', () => require('assert').equal(require('../value'), 4));\n";
    fixture.commit_files("package", &[("test/value.js", test), ("value.js", "module.exports = 4")]);
    assert_gate_fails_then_passes(
        fixture,
        "value.js",
        "module.exports = N",
        &["npm ci"],
        "npm ci && npm test",
    );
}

#[test]
#[ignore = "needs .ci/confined"]
fn pytest_passes() {
    let fixture = ProjectFixture::new(&["U1"]);
    let test = "import multiprocessing, value\n\ndef test_is_four(tmp_path):\n    \
                (tmp_path / 'file').write_text('')\n    with multiprocessing.Pool(2) as pool:\n        \
                assert pool.apply(abs, [value.it]) == 4\n";
    fixture.commit_files(
        "module",
        &[("test_value.py", test), ("value.py", "it = 4"), (".gitignore", "__pycache__\n")],
    );
    let setup = ["python3 -m venv .venv", ".venv/bin/pip install -q pytest==8.3.5"];
    assert_gate_fails_then_passes(fixture, "value.py", "it = N", &setup, ".venv/bin/pytest");
}

#[test]
#[ignore = "needs .ci/confined"]
fn lfs_objects_work_in_sandbox() {
    crate::remote::run_lfs_case_locally();
}

#[test]
#[ignore = "needs .ci/confined"]
fn full_disk_is_reported_and_loses_no_work() {
    let disk = PathBuf::from(std::env::var_os("SHIPCTL_TEST_SMALL_DISK").unwrap());
    let disk = tempfile::tempdir_in(disk).unwrap();
    let mut fixture = ProjectFixture::new(&["U1"]);
    let filler = disk.path().join("filler/file");
    fixture.write_file(&filler, "");
    fixture.repo.env.insert("XDG_STATE_HOME".into(), disk.path().join("state").into());
    fixture.set_config("sandbox", json!({"write": [fixture.script_directory, filler]}));
    let script = format!("echo half >half.txt; cat /dev/zero >{}", filler.display());
    fixture.script_agent("U1", "coding", &[&script, "echo rest >rest.txt"]);
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("No space left on device");
    fixture.run_shipctl(&["clean"]).assert_exit_code(0);
    // Truncate the file: deleting it frees no space while a Landlock rule references it.
    fixture.write_file(&filler, "");
    fixture.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_eq!(fixture.read_file_at("main", "half.txt").unwrap(), "half");
}
