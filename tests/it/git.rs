//! Git access that depends on the environment. `src/git/tests.rs` covers the kinds of repository.

use crate::support::{ProjectFixture, TestRepo};

/// Creates a repository whose last commit deletes a test, so that the guard exits with 1.
fn create_repo_with_deleted_test() -> TestRepo {
    let repo = TestRepo::new();
    repo.commit_files("Add", &[("test_sum.py", "def test_sum():\n    assert add(1, 2) == 3\n")]);
    repo.commit_files("Delete", &[("test_sum.py", "")]);
    repo
}

#[test]
fn inherited_repository_variables_are_ignored() {
    let (mut repo, other_repo) = (create_repo_with_deleted_test(), TestRepo::new());
    for (variable, path) in [
        ("GIT_DIR", ".git"),
        ("GIT_COMMON_DIR", ".git"),
        ("GIT_WORK_TREE", ""),
        ("GIT_OBJECT_DIRECTORY", ".git/objects"),
    ] {
        repo.env.insert(variable.into(), other_repo.path.join(path).into());
    }
    repo.run_shipctl(&["guard", "HEAD~1..HEAD"])
        .assert_exit_code(1)
        .assert_output_contains("test_sum");
}

#[test]
fn repository_of_another_user_requires_safe_directory() {
    let mut repo = create_repo_with_deleted_test();
    if std::os::unix::fs::chown(&repo.path, Some(54_321), None).is_err() {
        return eprintln!("skipped: changing the owner requires root");
    }
    let args = ["guard", "HEAD~1..HEAD"];
    repo.run_shipctl(&args).assert_exit_code(2).assert_output_contains("safe.directory");
    repo.env.insert("GIT_CONFIG_COUNT".into(), "1".into());
    repo.env.insert("GIT_CONFIG_KEY_0".into(), "safe.directory".into());
    repo.env.insert("GIT_CONFIG_VALUE_0".into(), repo.path.clone().into());
    repo.run_shipctl(&args).assert_exit_code(1).assert_output_contains("test_sum");
}

#[test]
fn signing_is_enabled_by_a_config_file_from_the_environment() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.write_file(".git/global", "[commit]\ngpgSign\n[gpg]\nprogram = false\n");
    let path = fixture.path.join(".git/global");
    fixture.repo.env.insert("GIT_CONFIG_GLOBAL".into(), path.into());
    fixture.run_plan(&[]).assert_output_contains("cannot sign the commit");
}

#[test]
fn git_command_is_logged_with_arguments_status_and_duration() {
    let mut repo = create_repo_with_deleted_test();
    repo.env.insert("SHIPCTL_LOG".into(), "shipctl::git=debug".into());
    let output = repo.run_shipctl(&["guard", "--staged"]).assert_exit_code(0);
    let line = output.stderr.lines().find(|line| line.contains("`git diff-index --cached"));
    let is_complete = |line: &str| line.contains("exit status: 0") && line.contains("duration=");
    assert!(line.is_some_and(is_complete), "{}", output.stderr);
}

#[test]
fn guard_on_a_commit_range_starts_no_git_process() {
    let mut repo = create_repo_with_deleted_test();
    repo.commit_files("Document", &[("README.md", "Adds numbers.\n")]);
    repo.commit_files("Rename", &[("README.md", "Sums numbers.\n")]);
    repo.env.insert("PATH".into(), repo.root.join("no-programs").into());
    repo.run_shipctl(&["guard", "HEAD~3..HEAD"])
        .assert_exit_code(1)
        .assert_output_contains("test_sum");
}
