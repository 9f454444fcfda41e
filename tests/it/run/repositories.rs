//! Unusual repository layouts and git settings.

use crate::support::{CommandOutput, PLAN_FILE, ProjectFixture, TestRepo};

fn run_shell(repo: &TestRepo, script: &str) {
    CommandOutput::from_command(repo.build_command("sh").args(["-ec", script])).assert_exit_code(0);
}

#[test]
fn landed_commit_is_independent_of_git_config() {
    for setup_script in [
        "git config branch.main.mergeOptions '-s ours --no-ff'; git config pull.twohead ours",
        "git config i18n.commitEncoding ISO-8859-1; git config core.autocrlf true",
        "git init -q --separate-git-dir ../elsewhere",
        "git worktree add -q --detach ../stale; rm ../stale/.git",
        "git tag main; git sparse-checkout set --cone --sparse-index none",
    ] {
        let fixture = ProjectFixture::new(&["U1"]);
        run_shell(&fixture, setup_script);
        fixture.script_agent("U1", "coding", &["touch new; title='feat: café'"]);
        fixture.run_plan(&[]).assert_exit_code(0);
        let log =
            fixture.run_git(&["log", "--encoding=UTF-8", "--format=%s", "start..refs/heads/main"]);
        assert_eq!(log, "feat: café", "{setup_script}");
        assert!(fixture.path.join("new").exists(), "{setup_script}");
        assert_eq!(fixture.run_git(&["status", "--porcelain"]), "", "{setup_script}");
    }
}

#[test]
fn locked_base_ref_leaves_checkout_unchanged() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.write_file(".git/refs/heads/main.lock", "");
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("main.lock");
    assert_eq!(fixture.run_git(&["status", "--porcelain"]), "");
    run_shell(&fixture, "rm .git/refs/heads/main.lock");
    fixture.run_shipctl(&["resume"]).assert_exit_code(0);
}

#[test]
fn remote_only_base_is_created_from_tracking_branch() {
    let fixture = ProjectFixture::new(&["U1"]);
    let remote_commit = fixture.commit_files("theirs", &[("theirs", "")]);
    fixture.run_git(&["reset", "-q", "--hard", "start"]);
    fixture.run_git(&["remote", "add", "origin", "../nowhere"]);
    fixture.run_git(&["update-ref", "refs/remotes/origin/dev", &remote_commit]);
    for base in ["origin/dev", "refs/heads/main", "start", "plan", "plan/widget/u1-part-1"] {
        fixture
            .run_plan(&["--base", base])
            .assert_exit_code(2)
            .assert_output_contains(base)
            .assert_output_contains("hint:");
    }
    fixture.run_plan(&["--base", "dev"]).assert_exit_code(0);
    assert_eq!(fixture.run_git(&["rev-parse", "dev~"]), remote_commit);
}

#[test]
fn run_fails_if_base_is_reset_during_run() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    fixture.script_agent("U2", "coding", &["touch two; hold"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U2", "coding");
    fixture.run_git(&["reset", "-q", "--hard", "start"]);
    fixture.release_agents();
    runner.wait().assert_exit_code(1);
    assert_eq!(fixture.get_state("U1"), "stopped");
}

#[test]
fn unnormalized_line_endings_are_not_part_of_unit_change() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files("scripts", &[("run.bat", "one\r\n"), ("notes", "")]);
    fixture.write_file(".gitattributes", "*.bat text eol=crlf\n");
    run_shell(&fixture, "git add .gitattributes; git commit -qm rules");
    fixture.script_agent("U1", "coding", &["touch run.bat; echo more >notes"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.run_git(&["diff", "--name-only", "main~", "main"]), "notes");
}
