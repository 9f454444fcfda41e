use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{get_workspace_path, list_files, read_fixture_file};
use crate::support::{BackgroundProcess, CommandOutput, PLAN_FILE, ProcessProbe, ProjectFixture};

/// Starts a run whose first child writes a file, runs `extra_script` and pauses.
fn start_paused_child(
    fixture: &ProjectFixture,
    extra_script: &str,
) -> (BackgroundProcess, ProcessProbe) {
    let record_commands = "echo $PPID >$script_directory/supervisor; pwd >$script_directory/where";
    let first_script = format!(
        "{}; {record_commands}; echo half >half.txt\n{extra_script}\nhold",
        ProcessProbe::OPEN_SCRIPT
    );
    fixture.script_agent("U1", "coding", &[&first_script, "echo rest >rest.txt"]);
    let (probe, runner) = (ProcessProbe::new(fixture), fixture.spawn_shipctl(&["run", PLAN_FILE]));
    fixture.wait_until_paused("U1", "coding");
    (runner, probe)
}

fn signal_supervisor(fixture: &ProjectFixture, signal: Signal) {
    kill(Pid::from_raw(read_fixture_file(fixture, "supervisor").parse().unwrap()), signal).unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn background_processes_are_killed_when_child_exits() {
    let fixture = ProjectFixture::new(&["U1"]);
    let sigterm_ignoring_process =
        "(env -i setsid /bin/sh -c \"trap '' TERM; : >$script_directory/set; sleep 600\" &)";
    let (runner, probe) = start_paused_child(&fixture, sigterm_ignoring_process);
    crate::support::wait_until("the process ignores SIGTERM", || {
        fixture.script_directory.join("set").exists()
    });
    fixture.release_agents();
    runner.wait().assert_exit_code(0);
    assert!(!probe.is_alive());
}

#[test]
fn supervisor_killed_during_save_loses_no_work() {
    let cases = [
        (true, "", "add"),
        (false, "", "add commit pack-objects unpack-objects update-ref"),
        (false, "commit; echo 2 >b", "write-tree read-tree log add commit update-ref"),
    ];
    for (commits_in_process, extra_script, commands) in cases {
        for (command, before_kill) in
            commands.split(' ').flat_map(|command| [(command, ":"), (command, "git \"$@\"")])
        {
            let mut fixture = ProjectFixture::new(&["U1"]);
            if !commits_in_process {
                fixture.run_git(&["config", "core.fsync", "committed"]);
            }
            // A sandboxed git process cannot signal its supervisor.
            fixture.set_config("sandbox", json!({"enabled": false}));
            let trigger_directory = fixture.script_directory.join("armed");
            let kill_script = format!(
                "rmdir {} 2>/dev/null && {{ {before_kill}; kill -9 $PPID; exit 1; }}",
                trigger_directory.display()
            );
            fixture.install_stub(
                "git",
                &format!(
                    "case \" $* \" in *' {command} '*) {kill_script} ;; esac\nexec git \"$@\""
                ),
            );
            fixture.script_agent(
                "U1",
                "coding",
                &[&format!("echo 1 >a\n{extra_script}\nmkdir $script_directory/armed"), ""],
            );
            fixture.run_plan(&[]).assert_exit_code(0);
            assert_eq!(fixture.list_calls(), ["U1 coding", "U1 coding", "U1 review"], "{command}");
            assert_eq!(
                list_files(&fixture, "main"),
                &["a", "b"][..=usize::from(!extra_script.is_empty())],
                "{command}"
            );
        }
    }
}

#[test]
fn dead_supervisor_has_orphans_killed_and_work_saved() {
    let fixture = ProjectFixture::new(&["U1"]);
    let (runner, probe) =
        start_paused_child(&fixture, "trap '' TERM; commit; echo 1 >loose.txt; sleep 600 &");
    drop(runner);
    signal_supervisor(&fixture, Signal::SIGKILL);
    fixture.run_shipctl(&["clean"]).assert_exit_code(0);
    assert!(probe.is_alive() && get_workspace_path(&fixture).join("loose.txt").exists());
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(!probe.is_alive());
    assert_eq!(list_files(&fixture, "main"), ["half.txt", "loose.txt", "rest.txt"]);
    fixture.run_shipctl(&["log", "U1"]).assert_output_contains("its supervisor was killed");
}

#[test]
fn sigterm_to_supervisor_saves_work() {
    let fixture = ProjectFixture::new(&["U1"]);
    let (runner, _) = start_paused_child(&fixture, "");
    signal_supervisor(&fixture, Signal::SIGTERM);
    runner.wait().assert_exit_code(0);
    assert_eq!(list_files(&fixture, "main"), ["half.txt", "rest.txt"]);
}

#[test]
fn child_of_deleted_ledger_is_stopped_and_work_saved() {
    let fixture = ProjectFixture::new(&["U1"]);
    let (runner, probe) = start_paused_child(&fixture, "");
    drop(runner);
    fs::remove_dir_all(fixture.path.join(".git/shipctl")).unwrap();
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(!probe.is_alive());
    assert_ne!(fixture.run_git(&["log", "--oneline", "--glob=refs/shipctl", "--", "half.txt"]), "");
}

#[test]
fn deleted_workspace_is_not_saved_as_file_deletions() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files("more", &[("keep.txt", "1")]);
    let (runner, _) = start_paused_child(&fixture, "");
    fs::remove_dir_all(fixture.root.join("home/.local")).unwrap();
    fixture.release_agents();
    runner.wait().assert_exit_code(0);
    assert_eq!(list_files(&fixture, "main"), ["keep.txt", "rest.txt"]);
    fixture.run_shipctl(&["log", "U1"]).assert_output_contains("its workspace was deleted");
}

#[test]
fn save_failure_blocks_unit_and_retains_workspace() {
    let fixture = ProjectFixture::new(&["U1"]);
    let (runner, _) = start_paused_child(&fixture, "");
    fixture.write_file(".git/refs/shipctl", "in the way");
    fixture.release_agents();
    runner.wait().assert_exit_code(3).assert_output_contains("cannot save the work");
    fixture.run_shipctl(&["clean"]).assert_exit_code(0);
    fs::remove_file(fixture.path.join(".git/refs/shipctl")).unwrap();
    fixture.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_eq!(list_files(&fixture, "main"), ["half.txt"]);
}

#[test]
#[cfg(target_os = "linux")]
fn large_output_uses_bounded_memory_and_disk_and_keeps_tail() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    let output_command =
        format!("set +o pipefail; yes {} | head -c 1000000000; echo", "x".repeat(4000));
    let record_peak_memory =
        format!("grep VmHWM /proc/$PPID/status >>{}/peak", fixture.script_directory.display());
    fixture.set_config(
        "gates",
        json!({"loud": format!("{record_peak_memory}; {output_command}; {record_peak_memory}; echo the-$((6*7))nd")}),
    );
    fixture.run_plan(&[]).assert_exit_code(0);
    let parse_first_number =
        |text: &str| text.split_whitespace().find_map(|word| word.parse::<u32>().ok()).unwrap();
    // Each gate run records the supervisor's peak size in KiB, before and after the output.
    let peaks = Vec::from_iter(read_fixture_file(&fixture, "peak").lines().map(parse_first_number));
    assert!(
        !peaks.is_empty() && peaks.chunks(2).all(|pair| pair[1] < pair[0] + 20_000),
        "{peaks:?}"
    );
    assert!(
        parse_first_number(
            &CommandOutput::from_command(fixture.build_command("du").args(["-sk", ".git"])).stdout
        ) < 20_000
    );
    assert!(fixture.read_child_logs().contains("the-42nd"));
}

#[test]
fn secrets_are_redacted_from_logs_ledger_and_prompts() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.repo.env.insert("DEPLOY_TOKEN".into(), "dummy-from-variable".into());
    fixture.write_file(".env", "PASSWORD=dummy-from-file\n");
    fixture.set_config("copy", json!([".env"]));
    fixture.set_config(
        "sandbox",
        json!({"write": [fixture.script_directory], "env": ["DEPLOY_TOKEN"]}),
    );
    fixture.set_config("gates", json!({"loud": "cat .env; echo $DEPLOY_TOKEN; test ! -e bad"}));
    fixture.script_agent(
        "U1",
        "coding",
        &["touch bad a; cat .env >&2; title=\"feat: $DEPLOY_TOKEN\""],
    );
    fixture.script_agent("U1", "fix", &["rm bad"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages(), ["feat: [redacted]"]);
    assert!(fixture.get_call("U1", "fix", 1).prompt.contains("PASSWORD=[redacted]"));
    let grep_output = CommandOutput::from_command(
        fixture
            .build_command("grep")
            .args(["-rl", "dummy-from", ".git"])
            .arg(&fixture.script_directory),
    );
    assert_eq!(grep_output.stdout, "");
}
