//! The pre-push hook, through real pushes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{ONE_TEST, TEST_PATH, TWO_TESTS};
use crate::support::{CommandOutput, TestRepo};

fn create_repo_with_remote() -> TestRepo {
    let repo = TestRepo::new();
    repo.commit_files("add", &[(TEST_PATH, TWO_TESTS)]);
    repo.run_git(&["init", "-q", "--bare", "-b", "main", "../origin.git"]);
    repo.run_git(&["remote", "add", "origin", "../origin.git"]);
    repo
}

fn write_executable(repo: &TestRepo, path: &str, text: &str) {
    repo.write_file(path, text);
    fs::set_permissions(repo.path.join(path), fs::Permissions::from_mode(0o755)).unwrap();
}

fn run_git_push(repo: &TestRepo, args: &[&str]) -> CommandOutput {
    CommandOutput::from_command(repo.build_command("git").arg("push").args(args))
}

/// Installs twice over a hook that records its input, pushes, and uninstalls.
fn assert_existing_hook_is_preserved(repo: &TestRepo, path: &str, existing: &str) {
    for _ in 0..2 {
        repo.run_shipctl(&["hook", "install"]).assert_exit_code(0).assert_output_contains(path);
    }
    run_git_push(repo, &["origin", "main"]).assert_exit_code(0);
    assert!(repo.read_file("../seen").starts_with("refs/heads/main "));
    repo.commit_files("drop", &[(TEST_PATH, ONE_TEST)]);
    run_git_push(repo, &["origin", "main:topic"])
        .assert_exit_code(1)
        .assert_output_contains("test_sub");
    repo.run_shipctl(&["hook", "uninstall"]).assert_exit_code(0);
    assert_eq!(repo.read_file(path), existing);
    run_git_push(repo, &["origin", "main:topic"]).assert_exit_code(0);
}

#[test]
fn existing_shell_hook_still_runs() {
    let (repo, script) = (create_repo_with_remote(), "#!/bin/sh\ncat > ../seen\n");
    repo.run_git(&["config", "core.hooksPath", "our hooks"]);
    write_executable(&repo, "our hooks/pre-push", script);
    assert_existing_hook_is_preserved(&repo, "our hooks/pre-push", script);
}

#[test]
fn symlinked_hook_still_runs_and_target_is_unchanged() {
    let (repo, script) = (create_repo_with_remote(), "#!/bin/sh\ncat > ../seen\n");
    write_executable(&repo, ".git/hooks/shared", script);
    std::os::unix::fs::symlink("shared", repo.path.join(".git/hooks/pre-push")).unwrap();
    assert_existing_hook_is_preserved(&repo, ".git/hooks/pre-push", script);
    assert!(repo.path.join(".git/hooks/pre-push").is_symlink());
}

#[test]
fn guard_is_installed_in_husky_hook_file() {
    let (repo, script) = (create_repo_with_remote(), "cat > ../seen\n");
    repo.run_git(&["config", "core.hooksPath", ".husky/_"]);
    write_executable(&repo, ".husky/_/pre-push", "#!/bin/sh\nsh -e .husky/pre-push \"$@\"\n");
    repo.write_file(".husky/pre-push", script);
    assert_existing_hook_is_preserved(&repo, ".husky/pre-push", script);
}

#[test]
fn push_without_comparable_range_passes() {
    let repo = create_repo_with_remote();
    repo.run_shipctl(&["hook", "install"]).assert_exit_code(0);
    run_git_push(&repo, &["origin", "main", "main:old"]).assert_exit_code(0);
    run_git_push(&repo, &["origin", ":old"]).assert_exit_code(0);
    run_git_push(&repo, &["origin", "main"]).assert_exit_code(0);
    repo.commit_files("drop", &[(TEST_PATH, ONE_TEST)]);
    run_git_push(&repo, &["../origin.git", "main:by-path"])
        .assert_exit_code(1)
        .assert_output_contains("test_sub");
    repo.run_git(&["checkout", "-q", "--orphan", "pages"]);
    repo.commit_files("start", &[]);
    run_git_push(&repo, &["origin", "pages"]).assert_exit_code(0);
    repo.run_shipctl(&["hook", "uninstall"]).assert_exit_code(0);
    assert!(!repo.path.join(".git/hooks/pre-push").exists());
}
