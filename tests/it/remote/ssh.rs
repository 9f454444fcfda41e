//! ssh-specific tests.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::fixture::{ExecutorFixture, ExecutorKind::Ssh};
use crate::support::{CommandOutput, PLAN_FILE, TestRepo, wait_until};

define_remote_tests!(Ssh);

fn contains_text(directory: &Path, text: &str) -> bool {
    CommandOutput::from_command(
        std::process::Command::new("grep").args(["-rqF", text]).arg(directory),
    )
    .exit_code
        == Some(0)
}

#[test]
#[ignore = "needs .ci/remote"]
fn thirty_children_share_one_connection() {
    let units: Vec<_> = (1..=30).map(|number| format!("U{number}")).collect();
    let mut fixture =
        ExecutorFixture::new(Ssh, &units.iter().map(String::as_str).collect::<Vec<_>>());
    fixture.set_executor_option("hosts", json!({"one": 30}));
    // Thirty polling scripts would saturate the CPU, so they block on a pipe.
    nix::unistd::mkfifo(&fixture.script_directory.join("gate"), nix::sys::stat::Mode::S_IRWXU)
        .unwrap();
    let script = "exec 8<>$script_directory/gate; : >$script_directory/$call.held; read line <&8; echo 1 >$SHIPCTL_UNIT";
    units.iter().for_each(|unit| fixture.script_agent(unit, "coding", &[script]));
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE, "--jobs", "30"]);
    units.iter().for_each(|unit| fixture.wait_until_paused(unit, "coding"));
    // The first connection was the preflight check.
    assert_eq!(fixture.proxy().connection_count(), 2);
    fs::write(fixture.script_directory.join("gate"), "\n".repeat(30)).unwrap();
    runner.wait().assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages().len(), 30);
}

#[test]
#[ignore = "needs .ci/remote"]
fn slots_limit_concurrency_and_unreachable_host_is_skipped() {
    let mut fixture = ExecutorFixture::new(Ssh, &["U1", "U2", "U3"]);
    fixture.set_executor_option("hosts", json!({"down": 9, "one": 1, "two": 1}));
    for unit in ["U1", "U2", "U3"] {
        fixture.script_agent(
            unit,
            "coding",
            &["basename ${PWD%%/.local/state/*} >$SHIPCTL_UNIT; hold"],
        );
    }
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    wait_until("two children work", || fixture.list_calls().len() == 2);
    wait_until("all three are admitted", || {
        ["U1", "U2", "U3"].iter().all(|unit| fixture.get_state(unit) == "coding")
    });
    assert_eq!(fixture.list_calls().len(), 2);
    let first_units: Vec<_> =
        fixture.list_calls().iter().map(|call| call[..2].to_owned()).collect();
    fixture.release_agents();
    runner.wait().assert_exit_code(0).assert_output_contains("down (unreachable");
    let mut hosts: Vec<_> =
        first_units.iter().map(|unit| fixture.read_file_at("main", unit).unwrap()).collect();
    hosts.sort();
    assert_eq!(hosts, ["one", "two"]);
}

#[test]
#[ignore = "needs .ci/remote"]
fn history_is_uploaded_once_and_clean_removes_only_own_mirror() {
    let repo = TestRepo::new();
    let mut rng = fastrand::Rng::with_seed(1);
    repo.write_file(
        "big",
        std::iter::repeat_with(|| rng.u8(..)).take(2_000_000).collect::<Vec<_>>(),
    );
    repo.commit_files("old", &[]);
    repo.run_git(&["tag", "-am", "first", "v1"]);
    let fixture = ExecutorFixture::with_repo(Ssh, repo, &["U1", "U2 U1"]);
    fixture.script_agent("U2", "coding", &["git describe --abbrev=0 >version"]);
    fixture.run_plan(&["--unit", "U1"]).assert_exit_code(0);
    fixture.run_plan(&["--unit", "U2"]).assert_exit_code(0);
    assert_eq!(fixture.read_file_at("main", "version").unwrap(), "v1");
    assert!(
        (2_000_000..2_500_000).contains(&fixture.proxy().byte_count()),
        "{}",
        fixture.proxy().byte_count()
    );

    let state = fixture.get_remote_home("one").join(".local/state/shipctl");
    fixture.write_file(state.join("mirrors/another/file"), "someone else's");
    fixture.run_shipctl(&["clean"]).assert_exit_code(0).assert_output_contains("removed one:");
    assert_eq!(fs::read_dir(state.join("mirrors")).unwrap().count(), 1);
    assert_eq!(fixture.read_file(state.join("mirrors/another/file")), "someone else's");
}

#[test]
#[ignore = "needs .ci/remote"]
fn only_configured_variables_are_forwarded_and_never_stored() {
    let mut fixture = ExecutorFixture::new(Ssh, &["U1"]);
    fixture.project.repo.env.insert("MODEL_KEY".into(), "dummy-model-key".into());
    fixture.project.repo.env.insert("OTHER".into(), "stays-here".into());
    fixture.set_executor_option("env", json!(["MODEL_KEY"]));
    let command =
        json!(["sh", fixture.script_directory.join("agent.sh"), fixture.script_directory]);
    fixture
        .project
        .set_config("agents", json!({"scripted": {"command": command, "env": ["MODEL_KEY"]}}));
    fixture.script_agent(
        "U1",
        "coding",
        &["echo $MODEL_KEY; echo ${#MODEL_KEY}$OTHER >seen; hold"],
    );
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    wait_until("the line is logged", || fixture.read_child_logs().contains("[redacted]"));
    assert!(!contains_text(&fixture.root, "dummy-model-key"));
    fixture.release_agents();
    runner.wait().assert_exit_code(0);
    assert_eq!(fixture.read_file_at("main", "seen").unwrap(), "15");
}

#[test]
#[ignore = "needs .ci/remote"]
fn unusable_host_fails_preflight() {
    let mut fixture = ExecutorFixture::new(Ssh, &["U1"]);
    fixture.write_file(
        fixture.root.join("remote shipctl"),
        "#!/bin/sh\necho shipctl serving, version 0.0.1\n",
    );
    fixture
        .run_plan(&[])
        .assert_exit_code(2)
        .assert_output_contains("one has shipctl 0.0.1")
        .assert_output_contains(env!("CARGO_PKG_VERSION"));
    fixture.set_executor_option("program", "/no/such/shipctl");
    fixture.run_plan(&[]).assert_exit_code(2).assert_output_contains("executor.ssh.program");
    fixture.set_executor_option(
        "options",
        json!(["-F", fixture.root.join("ssh"), "-o", "HostKeyAlias=stranger"]),
    );
    fixture
        .run_plan(&[])
        .assert_exit_code(2)
        .assert_output_contains("Host key verification failed")
        .assert_output_contains("check its key");
    fixture.set_executor_option("hosts", json!({"down": 1}));
    fixture.run_plan(&[]).assert_exit_code(2).assert_output_contains("cannot reach down");
    assert!(fixture.list_calls().is_empty());
}

#[test]
#[ignore = "needs .ci/remote"]
fn head_not_descending_from_start_commit_is_rejected() {
    let repo = TestRepo::new();
    let older = repo.commit_files("older", &[]);
    let fixture = ExecutorFixture::with_repo(Ssh, repo, &["U1"]);
    fixture.script_agent("U1", "coding", &["touch a; hold"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    drop(runner);
    fixture.release_agents();
    let find_result_files = || {
        CommandOutput::from_command(
            fixture
                .build_command("find")
                .arg(fixture.get_remote_home("one"))
                .args(["-name", "receipt.json"]),
        )
    };
    wait_until("the child has ended", || !find_result_files().stdout.is_empty());
    let path = find_result_files().stdout.trim().to_owned();
    let mut supervisor_result: serde_json::Value =
        serde_json::from_str(&fixture.read_file(&path)).unwrap();
    supervisor_result["result"]["head"] = older.into();
    fixture.write_file(&path, supervisor_result.to_string());
    fixture.run_shipctl(&["resume"]).assert_exit_code(3).assert_output_contains("does not descend");
    assert!(fixture.list_landed_messages().is_empty());
}
