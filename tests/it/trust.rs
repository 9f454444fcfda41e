//! Trust in privileged settings: which values need approval, and which commands enforce it.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{CommandOutput, PLAN_FILE, ProjectFixture, TestRepo};
use crate::ui::terminal::PtySession;

const CONFIG_FILE: &str = ".shipctl.yml";
const READ_GRANT: &str = "sandbox: {read: [/foreign]}\n";

/// Moves `main` to a commit of the whole checkout with the reflog entry of a pull. The commit has the
/// user as its author.
fn simulate_pull(repo: &TestRepo) {
    repo.run_git(&["add", "--all", "--force"]);
    let tree = repo.run_git(&["write-tree"]);
    let commit = repo.run_git(&["commit-tree", &tree, "-p", "HEAD", "-m", "commit: upstream"]);
    repo.run_git(&["update-ref", "-m", "pull: Fast-forward", "HEAD", &commit]);
}

fn create_upstream(files: &[(&str, &str)]) -> TestRepo {
    let repo = TestRepo::new();
    repo.commit_files("start", &[("README.md", "")]);
    repo.commit_files("configure", files);
    repo
}

/// Points `repo` at a new clone of itself, whose remote `origin` is the previous checkout.
fn switch_to_clone(mut repo: TestRepo, clone_args: &[&str]) -> TestRepo {
    let url = format!("file://{}", repo.path.display());
    let identity = ["-c", "user.name=Dev", "-c", "user.email=dev@example.com"];
    repo.run_git(&[&["clone", "-q", &url, "../clone"], &identity[..], clone_args].concat());
    repo.path = repo.root.join("clone");
    repo
}

fn create_clone(files: &[(&str, &str)]) -> TestRepo {
    switch_to_clone(create_upstream(files), &[])
}

fn commit_upstream(repo: &TestRepo, name: &str, content: &str) {
    repo.write_file(format!("../repo/{name}"), content);
    repo.run_git(&["-C", "../repo", "add", "--all"]);
    repo.run_git(&["-C", "../repo", "commit", "-qm", "upstream"]);
}

/// Asserts that `trust --check` lists exactly the settings that start with `expected` as untrusted.
#[track_caller]
fn assert_untrusted(repo: &TestRepo, expected: &[&str]) {
    let output = repo.run_shipctl(&["trust", "--check"]);
    let section = output.stdout.split_once("Not trusted").map_or("", |(_, section)| section);
    let lines = section.lines().filter_map(|line| line.strip_prefix("  "));
    let settings: Vec<_> = lines.filter(|line| !line.starts_with(' ')).collect();
    let matches = settings.len() == expected.len()
        && settings.iter().zip(expected).all(|(setting, prefix)| setting.starts_with(prefix));
    assert!(matches, "expected {expected:?} in {output:?}");
    output.assert_exit_code(i32::from(!expected.is_empty()));
}

/// Returns a fixture whose own settings are trusted, and whose pulled `notify` creates `notified`.
fn create_fixture_with_pulled_notify() -> ProjectFixture {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.run_shipctl(&["trust"]).assert_exit_code(0);
    fixture.set_config("notify", "touch ../notified");
    simulate_pull(&fixture);
    fixture
}

#[test]
fn cloned_values_need_trust_until_accepted_and_after_revocation() {
    let repo = create_clone(&[(CONFIG_FILE, READ_GRANT)]);
    assert_untrusted(&repo, &["sandbox.read: /foreign"]);
    repo.run_shipctl(&["trust"]).assert_exit_code(0).assert_output_contains("/foreign");
    assert_untrusted(&repo, &[]);

    commit_upstream(&repo, CONFIG_FILE, "# Comment\njobs: 2\nsandbox:\n  read:\n  - /foreign\n");
    repo.run_git(&["pull", "-q"]);
    assert_untrusted(&repo, &[]);
    commit_upstream(&repo, CONFIG_FILE, "sandbox: {read: [/foreign, /new], write: [/foreign]}");
    repo.run_git(&["pull", "-q"]);
    assert_untrusted(&repo, &["sandbox.write: /foreign", "sandbox.read: /new"]);

    repo.run_git(&["reset", "-q", "--hard", "HEAD~"]);
    repo.run_shipctl(&["trust", "--revoke"]).assert_exit_code(0);
    assert_untrusted(&repo, &["sandbox.read: /foreign"]);
}

#[test]
fn agent_command_needs_trust_only_for_files_in_home_directory() {
    let config = "agents:\n  a: {command: [/bin/sh, ./agent.sh]}\n  \
                  b: {command: [sh, -c, 'sh $HOME/code/a.sh']}\n  c: {command: [../home/code/a.sh]}";
    let repo = create_clone(&[(CONFIG_FILE, config), ("agent.sh", "")]);
    repo.write_file("../home/code/a.sh", "");
    assert_untrusted(&repo, &["agents.b.command: $HOME/code/a.sh", "agents.c.command: ../home"]);
}

#[test]
fn shallow_clone_needs_trust() {
    let repo = switch_to_clone(create_upstream(&[(CONFIG_FILE, READ_GRANT)]), &["--depth=1"]);
    repo.commit_files("local", &[("file", "")]);
    assert_untrusted(&repo, &["sandbox.read: /foreign"]);
}

#[test]
fn local_values_are_trusted_in_every_repository_format() {
    for args in [&[][..], &["--object-format=sha256"]] {
        let repo = TestRepo::init(args);
        repo.write_file(CONFIG_FILE, "notify: say done\n");
        assert_untrusted(&repo, &[]);
        repo.commit_files("initial", &[]);
        repo.commit_files("grant", &[(CONFIG_FILE, "notify: say done\ncopy: [.env]\n")]);
        repo.commit_files("unrelated", &[("file", "")]);
        assert_untrusted(&repo, &[]);
    }
}

#[test]
fn local_values_stay_trusted_after_rebase_and_in_linked_worktree() {
    let mut repo = create_clone(&[("file", "")]);
    repo.commit_files("grant", &[(CONFIG_FILE, "copy: [.env]\n")]);
    commit_upstream(&repo, "file", "changed");
    repo.run_git(&["pull", "-q", "--rebase"]);
    assert_untrusted(&repo, &[]);
    repo.run_git(&["worktree", "add", "-q", "--detach", "../linked"]);
    repo.path = repo.root.join("linked");
    assert_untrusted(&repo, &[]);
}

#[test]
fn local_value_stays_trusted_after_upstream_squashes_its_deleted_branch() {
    let repo = create_clone(&[("file", "")]);
    repo.run_git(&["switch", "-qc", "feature"]);
    repo.commit_files("grant", &[(CONFIG_FILE, "copy: [.env]\n")]);
    repo.run_git(&["switch", "-q", "main"]);
    repo.run_git(&["branch", "-qD", "feature"]);
    commit_upstream(&repo, CONFIG_FILE, "copy: [.env]\n");
    repo.run_git(&["pull", "-q"]);
    assert_untrusted(&repo, &[]);
}

#[test]
fn editing_committing_or_amending_does_not_trust_existing_values() {
    for commit_args in
        [&["commit", "-qam", "edit"][..], &["commit", "-qa", "--amend", "-m", "edit"]]
    {
        let repo = create_clone(&[(CONFIG_FILE, READ_GRANT)]);
        repo.write_file(CONFIG_FILE, "sandbox: {read: [/foreign, /local]}\n");
        assert_untrusted(&repo, &["sandbox.read: /foreign"]);
        repo.run_git(commit_args);
        assert_untrusted(&repo, &["sandbox.read: /foreign"]);
    }
}

#[test]
fn merging_or_cherry_picking_does_not_trust_incoming_values() {
    for operation in ["merge", "cherry-pick"] {
        let repo = create_clone(&[(CONFIG_FILE, "jobs: 1\n")]);
        repo.commit_files("local", &[(CONFIG_FILE, "jobs: 2\n")]);
        commit_upstream(&repo, CONFIG_FILE, READ_GRANT);
        repo.run_git(&["fetch", "-q"]);
        CommandOutput::from_command(repo.build_command("git").args([operation, "origin/main"]))
            .assert_output_contains("CONFLICT");
        repo.write_file(CONFIG_FILE, format!("jobs: 2\n{READ_GRANT}"));
        assert_untrusted(&repo, &["sandbox.read: /foreign"]);
        repo.commit_files("resolve", &[]);
        assert_untrusted(&repo, &["sandbox.read: /foreign"]);
    }
}

#[test]
fn correcting_invalid_config_does_not_trust_its_values() {
    let repo = create_clone(&[(CONFIG_FILE, &format!("jbos: 2\n{READ_GRANT}"))]);
    repo.write_file(CONFIG_FILE, READ_GRANT);
    assert_untrusted(&repo, &["sandbox.read: /foreign"]);
    repo.commit_files("correct", &[]);
    assert_untrusted(&repo, &["sandbox.read: /foreign"]);
}

#[test]
fn value_changed_by_checkout_attribute_is_not_local() {
    let repo =
        create_clone(&[(CONFIG_FILE, "notify: 'echo $Id$'\n"), (".gitattributes", "* ident\n")]);
    assert_untrusted(&repo, &["notify: echo $Id: "]);
}

#[test]
fn symlinked_config_has_origin_of_link_and_target() {
    let upstream = create_upstream(&[("config/shipctl.yml", READ_GRANT)]);
    symlink("config/shipctl.yml", upstream.path.join(CONFIG_FILE)).unwrap();
    upstream.commit_files("link", &[]);
    assert_untrusted(&upstream, &[]);
    upstream.write_file("config/shipctl.yml", "copy: [.env]\n");
    simulate_pull(&upstream);
    assert_untrusted(&upstream, &["copy: .env"]);
    assert_untrusted(&switch_to_clone(upstream, &[]), &["copy: .env"]);
}

#[test]
fn run_remembers_local_values_after_reflog_expires() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.run_git(&["add", "--force", CONFIG_FILE]);
    fixture.commit_files("configure", &[]);
    fixture.run_plan(&[]).assert_exit_code(0);
    fixture.run_git(&["reflog", "expire", "--expire=now", "--all"]);
    assert_untrusted(&fixture, &[]);
    fixture.run_shipctl(&["trust", "--revoke"]).assert_exit_code(0);
    assert_untrusted(&fixture, &["sandbox.write: "]);
}

#[test]
fn commands_that_use_settings_exit_2_until_trusted() {
    let fixture = create_fixture_with_pulled_notify();
    for args in [
        &["run", PLAN_FILE][..],
        &["run", PLAN_FILE, "--dry-run"],
        &["run", "--task", "Add a flag"],
        &["ask", "Why?"],
        &["doctor"],
        &["clean"],
    ] {
        let output = fixture.run_shipctl(args).assert_exit_code(2);
        output.assert_output_contains("notify: touch").assert_output_contains("`shipctl trust`");
    }
    fixture.run_shipctl(&["contract", PLAN_FILE, "U1"]).assert_exit_code(0);
    assert!(fixture.list_calls().is_empty() && !fixture.root.join("notified").exists());
    fixture.run_shipctl(&["trust"]).assert_exit_code(0);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(fixture.root.join("notified").exists());
}

#[test]
fn commands_that_become_runner_exit_2_after_pull() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.run_plan(&["--merge", "person"]).assert_exit_code(3);
    fixture.set_config("notify", "touch ../notified");
    simulate_pull(&fixture);
    for args in [
        &["resume"][..],
        &["merge", "U1"],
        &["reply", "U1", "text"],
        &["skip", "U1"],
        &["stop", "U1"],
    ] {
        fixture.run_shipctl(args).assert_exit_code(2).assert_output_contains("`shipctl trust`");
    }
    assert_eq!(fixture.get_state("U1"), "person_merge");
    assert!(!fixture.root.join("notified").exists());
}

#[test]
fn live_runner_does_not_load_pulled_values_and_can_be_stopped() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.script_agent("U1", "coding", &["hold"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    fixture.set_config("notify", "touch ../notified");
    simulate_pull(&fixture);
    fixture.run_shipctl(&["reply", "U1", "text"]).assert_exit_code(2);
    fixture.run_shipctl(&["stop", "U1"]).assert_exit_code(0);
    runner.wait().assert_exit_code(1);
    assert!(!fixture.root.join("notified").exists());
}

#[test]
fn notify_script_replaced_by_pull_does_not_run() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.write_file("notify.sh", "true\n");
    fixture.run_shipctl(&["trust"]).assert_exit_code(0);
    simulate_pull(&fixture);
    fixture.set_config("notify", "sh ./notify.sh");
    fixture.script_agent("U1", "coding", &["hold; echo 1 >U1.txt"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    fixture.write_file("notify.sh", "touch ../notified\n");
    simulate_pull(&fixture);
    fixture.release_agents();
    runner.wait().assert_exit_code(0).assert_output_contains("notify script: notify.sh");
    assert!(!fixture.root.join("notified").exists());
    assert_untrusted(&fixture, &["notify script: notify.sh"]);
    fixture.commit_files("edit", &[("notify.sh", "echo local\n")]);
    assert_untrusted(&fixture, &[]);
}

#[test]
fn terminal_prompt_defaults_to_no_and_remembers_yes() {
    let fixture = create_fixture_with_pulled_notify();
    for (keys, exit_code) in [("\r", 2), ("\x03", 130), ("y", 0)] {
        assert_untrusted(&fixture, &["notify: touch"]);
        let mut session = PtySession::start(&fixture, &["run", PLAN_FILE]);
        session.wait_for_text("notify: touch ../notified").wait_for_text("Trust these settings?");
        session.press_keys(keys);
        session.assert_exit_code(exit_code);
        assert_eq!(fixture.root.join("notified").exists(), exit_code == 0);
    }
    assert_untrusted(&fixture, &[]);
    let entries = fs::read_dir(fixture.path.join(".git/shipctl/trust")).unwrap();
    assert_eq!(entries.count(), 2);
}
