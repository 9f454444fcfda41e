//! A full disk, and a ledger or workspace that was damaged or deleted.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rusqlite::Connection;

use super::scenario::{FinalState, Scenario, list_workspaces, select_recovery_command};
use crate::support::{BINARY, CommandOutput, PLAN_FILE, ProjectFixture, wait_until};

fn get_ledger_path(project: &ProjectFixture) -> PathBuf {
    project.path.join(".git/shipctl/ledger.db")
}

fn delete_ledger(project: &ProjectFixture) {
    for extension in ["db", "db-wal", "db-shm"] {
        fs::remove_file(get_ledger_path(project).with_extension(extension)).ok();
    }
}

/// U1 and U2 have landed, both on the same line. U3 has asked a question, with its work on its branch.
fn create_waiting_project() -> ProjectFixture {
    let project = ProjectFixture::new(&["U1", "U2 U1", "U3 U2"]);
    project.script_agent("U1", "coding", &["echo one >shared.txt"]);
    project.script_agent("U2", "coding", &["echo two >shared.txt"]);
    project.script_agent(
        "U3",
        "coding",
        &[r#"echo work >U3.txt; extra_fields='"question":"Which?"'"#, ":"],
    );
    project.run_plan(&[]).assert_exit_code(3);
    project
}

/// Runs shipctl with a file size limit of `max_blocks`.
fn run_with_file_size_limit(
    project: &ProjectFixture,
    max_blocks: u32,
    args: &[&str],
) -> CommandOutput {
    let shell_script = format!(r#"trap '' XFSZ; ulimit -f {max_blocks}; exec "$0" "$@""#);
    CommandOutput::from_command(
        project.build_command("sh").args(["-c", &shell_script, BINARY]).args(args),
    )
}

/// U1 waits for the user to merge it. It changes `old.txt`, and adds `a.txt` and the 7 MB
/// `big.txt`.
fn create_large_merge_project() -> ProjectFixture {
    let mut project = ProjectFixture::new(&["U1"]);
    project.set_config("merge", "person");
    project.commit_files("old", &[("old.txt", "old\n")]);
    project.script_agent(
        "U1",
        "coding",
        &["echo a >a.txt; seq 1000000 >big.txt; echo new >>old.txt"],
    );
    project.run_plan(&[]).assert_exit_code(3);
    project
}

#[track_caller]
fn assert_nothing_was_lost_or_redone(project: &ProjectFixture) {
    assert_eq!(project.list_landed_messages().len(), 3);
    assert_eq!(project.read_file_at("main", "shared.txt").unwrap(), "two");
    assert_eq!(project.read_file_at("main", "U3.txt").unwrap(), "work");
    let earlier_calls = project.list_calls().into_iter().filter(|call| !call.starts_with("U3"));
    assert_eq!(
        earlier_calls.collect::<Vec<_>>(),
        ["U1 coding", "U1 review", "U2 coding", "U2 review"]
    );
}

#[test]
fn ledger_write_failure_stops_run_without_data_loss() {
    let expected = Scenario::Sequential.run_without_faults();
    for max_blocks in [4, 200, 900] {
        let project = Scenario::Sequential.create_project();
        run_with_file_size_limit(&project, max_blocks, &["run", PLAN_FILE])
            .assert_exit_code(2)
            .assert_output_contains("full disk");
        project.run_shipctl(select_recovery_command(&project)).assert_exit_code(0);
        assert_eq!(FinalState::collect_from(&project), expected, "with {max_blocks} blocks");
    }
}

#[test]
fn merge_on_full_disk_leaves_checkout_unchanged() {
    let project = create_large_merge_project();
    run_with_file_size_limit(&project, 4000, &["merge", "U1"])
        .assert_exit_code(3)
        .assert_output_contains("cannot update the checkout");
    assert_eq!(project.run_git(&["status", "--porcelain"]), "");
    project.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_eq!(project.read_file("old.txt"), "old\nnew\n");
}

#[test]
fn interrupted_merge_files_are_distinguished_from_user_edits() {
    let mut project = create_large_merge_project();
    let git = which::which("git").unwrap();
    let interrupting_script = format!(
        "#!/bin/sh\ncase \"$*\" in *--ff-only*)\n\
         echo a >a.txt; seq 9 >big.txt; : >old.txt; kill -9 $PPID; exit ;;\n\
         esac\nexec '{}' \"$@\"\n",
        git.display()
    );
    let wrapper = project.script_directory.join("git");
    fs::write(&wrapper, interrupting_script).unwrap();
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", project.script_directory.display(), project.env["PATH"].display());
    let path = project.repo.env.insert("PATH".into(), path.into()).unwrap();
    assert_eq!(project.run_shipctl(&["merge", "U1"]).exit_code, None);

    project.repo.env.insert("PATH".into(), path);
    project.write_file("a.txt", "mine\n");
    project
        .run_shipctl(&["resume"])
        .assert_exit_code(3)
        .assert_output_contains("would overwrite your uncommitted changes to a.txt");
    assert_eq!(project.run_git(&["status", "--porcelain"]), "?? a.txt");
    assert_eq!(project.read_file("a.txt"), "mine\n");
}

#[test]
#[ignore = "needs a small file system of its own; run .ci/crash-sweep"]
fn full_disk_at_any_point_loses_no_data() {
    let disk = nix::sys::statvfs::statvfs(&std::env::temp_dir()).unwrap();
    assert!(disk.blocks() as u64 * disk.fragment_size() <= 64 << 20, "TMPDIR is too large to fill");
    let expected = Scenario::Sequential.run_without_faults().without_agent_calls();
    for free_bytes in (0..).step_by(12 << 10) {
        let project = Scenario::Sequential.create_project();
        let path = project.root.join("ballast");
        let mut filler_file = fs::File::create(&path).unwrap();
        while filler_file.write_all(&[0; 4096]).is_ok() {}
        filler_file.set_len(filler_file.metadata().unwrap().len() - free_bytes).unwrap();
        let output = project.run_plan(&[]);
        filler_file.set_len(0).unwrap();
        eprintln!("with {free_bytes} bytes free: exit {:?}", output.exit_code);
        if output.exit_code != Some(0) {
            // The agent's own writes also fail, which can terminate its unit through no error of
            // the runner.
            for unit in ["U1", "U2", "U3"].into_iter().filter(|_| output.exit_code == Some(1)) {
                project.run_shipctl(&["resume", unit]);
            }
            project.run_shipctl(select_recovery_command(&project)).assert_exit_code(0);
        }
        assert_eq!(
            FinalState::collect_from(&project).without_agent_calls(),
            expected,
            "with {free_bytes} bytes free: {output:?}"
        );
        if output.exit_code == Some(0) {
            return assert!(free_bytes > 0, "the disk was never full");
        }
    }
}

#[test]
fn locked_ledger_is_reported_and_child_is_collected_on_resume() {
    let project = ProjectFixture::new(&["U1"]);
    project.script_agent("U1", "coding", &["echo work >U1.txt; hold"]);
    let run = project.spawn_shipctl(&["run", PLAN_FILE]);
    project.wait_until_paused("U1", "coding");
    let other_connection = Connection::open(get_ledger_path(&project)).unwrap();
    other_connection.execute_batch("BEGIN IMMEDIATE").unwrap();
    project.release_agents();
    run.wait()
        .assert_exit_code(2)
        .assert_output_contains("is locked by another program")
        .assert_output_contains("shipctl resume");

    drop(other_connection);
    project.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_eq!(project.list_calls(), ["U1 coding", "U1 review"]);
}

#[test]
fn damaged_ledger_is_reported_with_working_hint() {
    let project = create_waiting_project();
    let intact = fs::read(get_ledger_path(&project)).unwrap();
    let corrupted = [&intact[..4096], &vec![0xa5; intact.len() - 4096]].concat();
    for damaged in
        [b"this is no database".repeat(99), intact[..intact.len() / 2].to_vec(), corrupted]
    {
        fs::write(get_ledger_path(&project), &damaged).unwrap();
        for command in [&["status"][..], &["resume"], &["run", PLAN_FILE]] {
            project
                .run_shipctl(command)
                .assert_exit_code(2)
                .assert_output_contains("ledger.db is damaged")
                .assert_output_contains("move it aside");
        }
        assert!(fs::read(get_ledger_path(&project)).unwrap() == damaged, "it was written to");
    }
    fs::rename(get_ledger_path(&project), project.root.join("aside.db")).unwrap();
    project.run_plan(&[]).assert_exit_code(0);
    assert_nothing_was_lost_or_redone(&project);
}

#[test]
fn newer_ledger_format_is_not_modified() {
    let project = create_waiting_project();
    Connection::open(get_ledger_path(&project))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let before = fs::read(get_ledger_path(&project)).unwrap();
    for command in [&["status"][..], &["run", PLAN_FILE], &["reply", "U3", "this"], &["clean"]] {
        project.run_shipctl(command).assert_exit_code(2).assert_output_contains("newer shipctl");
    }
    assert!(fs::read(get_ledger_path(&project)).unwrap() == before, "it was written to");
}

#[test]
fn run_without_ledger_continues_from_branches() {
    let project = create_waiting_project();
    fs::remove_dir_all(project.path.join(".git/shipctl")).unwrap();
    project.run_plan(&[]).assert_exit_code(0);
    assert_eq!(
        ["U1", "U2", "U3"].map(|id| project.get_state(id)),
        ["already_landed", "already_landed", "merged"]
    );
    assert_nothing_was_lost_or_redone(&project);
}

#[test]
fn child_of_deleted_ledger_is_stopped_and_its_work_is_saved() {
    let project = ProjectFixture::new(&["U1"]);
    project.script_agent("U1", "coding", &["echo early >early.txt; hold", "echo late >U1.txt"]);
    let run = project.spawn_shipctl(&["run", PLAN_FILE]);
    project.wait_until_paused("U1", "coding");
    drop(run);
    delete_ledger(&project);
    project.run_plan(&[]).assert_exit_code(0);
    wait_until("the first child has ended", || project.have_agents_exited());
    let saved_commits = project.run_git(&["log", "--all", "--format=%H", "--", "early.txt"]);
    assert_ne!(saved_commits, "", "the first child's work is on no ref");
}

#[test]
fn ledger_deleted_during_run_causes_no_duplicate_merge() {
    let project = ProjectFixture::new(&["U1", "U2 U1"]);
    project.script_agent("U2", "coding", &["echo work >U2.txt; hold"]);
    let run = project.spawn_shipctl(&["run", PLAN_FILE]);
    project.wait_until_paused("U2", "coding");
    delete_ledger(&project);
    project.release_agents();
    run.wait();
    project.run_plan(&[]).assert_exit_code(0);
    assert_eq!(project.list_landed_messages(), ["feat: build U1", "feat: build U2"]);
}

#[test]
fn deleted_workspace_is_recreated_from_branch() {
    let project = create_waiting_project();
    fs::remove_dir_all(list_workspaces(&project).first().unwrap()).unwrap();
    project.run_shipctl(&["reply", "U3", "this one"]).assert_exit_code(0);
    assert!(project.get_call("U3", "coding", 2).workspace_entries.contains(&"U3.txt".into()));
    assert_nothing_was_lost_or_redone(&project);
}

#[test]
fn workspace_deleted_during_child_is_not_committed_as_deletion() {
    let project = ProjectFixture::new(&["U1"]);
    project.commit_files("a file to keep", &[("kept.txt", "kept")]);
    project.script_agent("U1", "coding", &["hold", "echo work >U1.txt"]);
    let run = project.spawn_shipctl(&["run", PLAN_FILE]);
    project.wait_until_paused("U1", "coding");
    fs::remove_dir_all(list_workspaces(&project).first().unwrap()).unwrap();
    project.release_agents();
    run.wait().assert_exit_code(0).assert_output_contains("workspace was deleted");
    assert_eq!(
        project.run_git(&["ls-tree", "--name-only", "main"]),
        format!("U1.txt\nkept.txt\n{PLAN_FILE}")
    );
}
