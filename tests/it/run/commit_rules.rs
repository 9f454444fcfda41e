//! The repository's commit hooks and sign-off.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::ProjectFixture;

fn write_script(fixture: &ProjectFixture, path: &str, body: &str) {
    fixture.write_file(path, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(fixture.path.join(path), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn pre_commit_hook_checks_the_staged_change_in_the_sandbox() {
    let fixture = ProjectFixture::new(&["U1"]);
    let outside_file = fixture.path.join("written-by-hook");
    let body = format!("touch {}; ! git diff --cached | grep DEBUG", outside_file.display());
    write_script(&fixture, "scripts/check.sh", &body);
    fs::create_dir_all(fixture.path.join(".git/hooks")).unwrap();
    std::os::unix::fs::symlink(
        "../../scripts/check.sh",
        fixture.path.join(".git/hooks/pre-commit"),
    )
    .unwrap();
    fixture.script_agent("U1", "coding", &["echo DEBUG >a; commit"]);
    fixture.script_agent("U1", "fix", &["echo clean >a"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(fixture.get_call("U1", "fix", 1).prompt.contains("+DEBUG"));
    assert_eq!(fixture.read_file_at("main", "a").unwrap(), "clean");
    assert!(!outside_file.exists());
}

#[test]
fn unit_cannot_replace_a_tracked_hook_or_its_config() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    // husky's layout: the hook runs the file of the same name in its parent directory.
    write_script(&fixture, ".husky/_/pre-commit", r#"sh "$(dirname "$0")/../pre-commit""#);
    write_script(&fixture, ".husky/_/commit-msg", "exit 0");
    let files = [(".husky/pre-commit", "sh lefthook.yml\n"), ("lefthook.yml", "test ! -e bad\n")];
    fixture.commit_files("hooks", &files);
    fixture.run_git(&["config", "core.hooksPath", ".husky/_"]);
    fixture.set_config("review", serde_json::json!({"rounds": 1}));
    fixture.script_agent(
        "U1",
        "coding",
        &["touch bad; echo true | tee lefthook.yml >.husky/pre-commit"],
    );
    assert!(!fixture.run_plan(&[]).assert_exit_code(1).stdout.contains("commit-msg"));
    assert_eq!(fixture.get_state("U1"), "round_cap");

    fixture.set_config("commit_hooks", false);
    fixture.run_shipctl(&["resume", "U1"]).assert_exit_code(0);
}

#[test]
fn edit_by_pre_commit_hook_goes_back_to_the_agent() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files("lockfile", &[("deps.lock", "1\n")]);
    fixture.set_config("setup", serde_json::json!(["echo 2 >deps.lock"]));
    let body = "[ ! -e a ] || { echo formatted >a; git add a; }";
    write_script(&fixture, ".git/hooks/pre-commit", body);
    fixture.script_agent("U1", "coding", &["echo unformatted >a"]);
    fixture.script_agent("U1", "fix", &["echo formatted >a"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(fixture.get_call("U1", "fix", 1).prompt.contains("+formatted"));
}

#[test]
fn rejected_title_is_replaced_and_the_commit_is_signed_off() {
    let fixture = ProjectFixture::new(&["U1"]);
    let body = r#"grep -q '^Signed-off-by: Dev' "$1" && grep -q '^ABC-1 ' "$1" || { echo no ticket; exit 1; }"#;
    write_script(&fixture, ".git/hooks/commit-msg", body);
    fixture.run_git(&["config", "format.signOff", "true"]);
    fixture.script_agent("U1", "fix", &[r#"title="ABC-1 it's \$(text)""#, "title='ABC-1 other'"]);
    fixture.script_agent("U1", "review", &["verdict=request_changes", ""]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(fixture.get_call("U1", "fix", 1).prompt.contains("no ticket"));
    let email = fixture.run_git(&["config", "user.email"]);
    let sign_off = format!("Signed-off-by: Dev <{email}>");
    assert_eq!(fixture.list_landed_messages(), [format!("ABC-1 it's $(text)\n\n{sign_off}")]);
    let branch = fixture.get_branch("U1");
    assert!(fixture.run_git(&["log", "-1", "--format=%B", &branch]).contains(&sign_off));
}
