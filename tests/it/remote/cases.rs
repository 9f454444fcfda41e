//! Behaviour that every executor must have.

use nix::sys::signal::Signal;
use serde_json::json;

use super::fixture::{ExecutorFixture, ExecutorKind};
use crate::support::{CommandOutput, PLAN_FILE, ProcessProbe, TestRepo, wait_until};

/// Scripts a child that writes a file, starts a process in a new session if it can, and pauses.
fn script_paused_child(fixture: &ExecutorFixture) -> ProcessProbe {
    let detached_process = "$(command -v setsid) sleep 600 >/dev/null 2>&1 &";
    let first_script = format!(
        "{}\necho half >half.txt\necho early\n{detached_process}\nhold\necho late",
        ProcessProbe::OPEN_SCRIPT
    );
    fixture.script_agent(
        "U1",
        "coding",
        &[&first_script, "test -e half.txt && echo rest >rest.txt"],
    );
    ProcessProbe::new(fixture)
}

pub fn plan_is_merged(kind: ExecutorKind) {
    let mut fixture = ExecutorFixture::new(kind, &["U1", "U2 U1"]);
    fixture.project.set_config("gates", json!({"check": "test -e U1.txt && test -e ready"}));
    fixture.project.set_config("setup", json!(["touch ready"]));
    fixture.script_agent("U2", "coding", &["cp U1.txt U2.txt; commit; echo more >more.txt"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages(), ["feat: build U1", "feat: build U2"]);
    assert_eq!(
        fixture.run_git(&["ls-tree", "--name-only", "main"]),
        "U1.txt\nU2.txt\nmore.txt\nwidget.md"
    );
    fixture.run_git(&["fsck", "--strict"]);
}

pub fn killed_runner_reattaches_without_starting_second_child(kind: ExecutorKind) {
    let fixture = ExecutorFixture::new(kind, &["U1"]);
    let probe = script_paused_child(&fixture);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    runner.send_signal(Signal::SIGKILL);
    runner.wait();
    assert!(probe.is_alive());
    let resumed_runner = fixture.spawn_shipctl(&["resume"]);
    fixture.release_agents();
    resumed_runner.wait().assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review"]);
    assert_eq!(fixture.read_file_at("main", "half.txt").unwrap(), "half");
    assert!(!probe.is_alive());
}

pub fn lease_expires_without_runner_and_work_is_saved(kind: ExecutorKind) {
    let mut fixture = ExecutorFixture::new(kind, &["U1"]);
    fixture.project.set_config("budget", json!({"coding": "4s"}));
    let probe = script_paused_child(&fixture);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    drop(runner);
    wait_until("the lease has expired and every process has exited", || !probe.is_alive());
    fixture.run_plan(&[]).assert_exit_code(1);
    assert_eq!(fixture.get_state("U1"), "budget");
    assert_eq!(fixture.read_file_at(&fixture.get_branch("U1"), "half.txt").unwrap(), "half");
}

pub fn stop_kills_all_processes_and_saves_work(kind: ExecutorKind) {
    let fixture = ExecutorFixture::new(kind, &["U1"]);
    let probe = script_paused_child(&fixture);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    runner.send_signal(Signal::SIGINT);
    runner.wait().assert_exit_code(130);
    assert!(!probe.is_alive());
    assert_eq!(fixture.read_file_at(&fixture.get_branch("U1"), "half.txt").unwrap(), "half");
    if kind == ExecutorKind::Kubernetes {
        wait_until("its pod is gone", || {
            fixture.list_resources("pods").is_empty() && fixture.list_resources("jobs").is_empty()
        });
    }
}

pub fn copied_files_and_agent_script_are_read_from_checkout(kind: ExecutorKind) {
    let mut fixture = ExecutorFixture::new(kind, &["U1"]);
    fixture.write_file(".env", "API_TOKEN=only-in-the-checkout\n");
    fixture.write_file("certs/deep/ca.pem", "certificate\n");
    fixture.write_file("agent.sh", ". \"$1/agent.sh\"\n");
    fixture.project.set_config("copy", json!([".env", "./certs", "missing"]));
    fixture.project.set_config(
        "agents",
        json!({"scripted": {"command": ["sh", "agent.sh", fixture.script_directory]}}),
    );
    let script =
        "cat .env; cp certs/deep/ca.pem seen.txt; echo 'exit 1' >agent.sh; git add -f .env; commit";
    fixture.script_agent("U1", "coding", &[script]);
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("it changes agent.sh");
    assert_eq!(fixture.read_file_at(&fixture.get_branch("U1"), "seen.txt").unwrap(), "certificate");
    assert_eq!(fixture.run_git(&["log", "--all", "--oneline", "--", ".env", "certs"]), "");
    assert!(fixture.read_child_logs().contains("API_TOKEN=[redacted]"));
}

pub fn hook_gate_is_read_from_checkout(kind: ExecutorKind) {
    let mut fixture = ExecutorFixture::new(kind, &["U1"]);
    fixture.write_file(".git/hooks/pre-push", ". \"$(dirname \"$0\")/beside\"\n");
    fixture.write_file(".git/hooks/beside", "test -e U1.txt && echo \"run as $0\"\n");
    let hook = fixture.path.join(".git/hooks/pre-push");
    fixture.project.set_config("gates", json!({"pre-push": format!("sh {}", hook.display())}));
    fixture.write_file(".git/hooks/commit-msg", "#!/bin/sh\necho \"checked $(cat \"$1\")\"\n");
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(fixture.path.join(".git/hooks/commit-msg"), permissions).unwrap();
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(fixture.read_child_logs().contains("checked feat: build U1"));
    assert_eq!(
        fixture.read_child_logs().contains(&format!("run as {}", hook.display())),
        kind == ExecutorKind::Local
    );
}

pub fn supervisor_trace_log_is_written_and_redacted(kind: ExecutorKind) {
    let mut fixture = ExecutorFixture::new(kind, &["U1", "U2"]);
    fixture.write_file(".env", "PASSWORD=dummy-from-file\n");
    fixture.project.set_config("copy", json!([".env"]));
    // The supervisor logs the name of each branch that a child leaves.
    let script = "git checkout -qb dummy-from-file; touch b; commit; git checkout -q -; touch a";
    fixture.script_agent("U2", "coding", &[script]);
    let read_trace_logs = || {
        let args = ["-c", "cat .git/shipctl/steps/*/*/*/*/trace.log"];
        CommandOutput::from_command(fixture.build_command("sh").args(args)).stdout
    };
    fixture.run_plan(&["--unit", "U1"]).assert_exit_code(0);
    assert_eq!(read_trace_logs(), "");

    let output = fixture.run_plan(&["--unit", "U2", "-v"]).assert_exit_code(0);
    assert_eq!(output.stderr.contains("start_child"), kind != ExecutorKind::Local);
    let log = read_trace_logs();
    assert_eq!(log.matches("finished the step").count(), 2, "{log}");
    assert!(log.contains("refs/heads/[redacted]") && !log.contains("dummy-from-file"), "{log}");
    assert!(!log.contains("TRACE"), "{log}");
}

pub fn sha256_repository_is_supported(kind: ExecutorKind) {
    let fixture =
        ExecutorFixture::with_repo(kind, TestRepo::init(&["--object-format=sha256"]), &["U1"]);
    fixture.script_agent("U1", "coding", &["echo 1 >a; commit; echo 2 >b"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.read_file_at("main", "b").unwrap(), "2");
}

/// Returns a repository with three versions of a file, and a clone of it fetched with `flag`.
fn create_clone(flag: &str) -> (TestRepo, TestRepo) {
    let (upstream, clone) = (TestRepo::new(), TestRepo::new());
    upstream.run_git(&["config", "uploadpack.allowFilter", "true"]);
    for version in ["1", "2", "3"] {
        upstream.commit_files(version, &[("old.txt", version)]);
    }
    clone.run_git(&["remote", "add", "origin", &format!("file://{}", upstream.path.display())]);
    clone.run_git(&["fetch", "-q", flag, "origin"]);
    clone.run_git(&["reset", "-q", "--hard", "origin/main"]);
    (upstream, clone)
}

pub fn shallow_clone_is_supported(kind: ExecutorKind) {
    let (_upstream, clone) = create_clone("--depth=1");
    let fixture = ExecutorFixture::with_repo(kind, clone, &["U1", "U2 U1"]);
    fixture.script_agent("U1", "coding", &["git log --format=%s >log.txt; commit"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.read_file_at("main", "log.txt").unwrap(), "start\n3");
}

pub fn partial_clone_is_supported(kind: ExecutorKind) {
    let (upstream, clone) = create_clone("--filter=blob:none");
    let fixture = ExecutorFixture::with_repo(kind, clone, &["U1", "U2 U1"]);
    upstream.commit_files("4", &[("unfetched.txt", "4")]);
    fixture.run_git(&["fetch", "-q", "origin", "main:newer"]);
    fixture.script_agent("U1", "coding", &["cp unfetched.txt copy.txt"]);
    fixture.run_plan(&["--base", "newer"]).assert_exit_code(0);
    assert_eq!(fixture.read_file_at("newer", "copy.txt").unwrap(), "4");
}

pub fn submodules_are_checked_out_and_edits_saved_as_patches(kind: ExecutorKind) {
    let add_submodule = |parent: &TestRepo, child: &TestRepo, path| {
        let submodule_arguments = ["-c", "protocol.file.allow=always", "submodule", "-q"];
        parent.run_git(
            &[&submodule_arguments[..], &["add", child.path.to_str().unwrap(), path]].concat(),
        );
        parent.run_git(&[&submodule_arguments[..], &["update", "--init", "--recursive"]].concat());
        parent.commit_files("add", &[]);
    };
    let (inner, outer, top) = (TestRepo::new(), TestRepo::new(), TestRepo::new());
    inner.commit_files("inner", &[("deep.txt", "deep")]);
    outer.commit_files("outer", &[("lib.txt", "library")]);
    add_submodule(&outer, &inner, "inner");
    add_submodule(&top, &outer, "vendor/outer");
    let mut fixture = ExecutorFixture::with_repo(kind, top, &["U1"]);
    fixture.project.set_config("gates", json!({"check": "grep -qx library vendor/outer/lib.txt"}));
    let script = "cp vendor/outer/inner/deep.txt .; echo edited >vendor/outer/lib.txt";
    fixture.script_agent("U1", "coding", &[script]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.run_git(&["diff", "--name-only", "start", "main"]), "deep.txt");
    let patches =
        fixture.run_git(&["log", "-p", "--glob=refs/shipctl", "--", "vendor/outer.patch"]);
    assert!(patches.contains("+edited"), "{patches}");
}

pub fn lfs_objects_are_uploaded_and_downloaded(kind: ExecutorKind) {
    let repo = TestRepo::new();
    repo.run_git(&["lfs", "install"]);
    repo.run_git(&["lfs", "track", "*.bin"]);
    repo.write_file("old.bin", "large and old");
    let mut fixture = ExecutorFixture::with_repo(kind, repo, &["U1"]);
    fixture.project.set_config("gates", json!({"check": "grep -q 'large and' new.bin"}));
    fixture.script_agent(
        "U1",
        "coding",
        &["sed s/old/new/ old.bin >new.bin; commit; echo last >last.bin"],
    );
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(fixture.read_file_at("main", "new.bin").unwrap().contains("oid sha256:"));
    assert_eq!(
        (fixture.read_file("new.bin"), fixture.read_file("last.bin")),
        ("large and new".into(), "last\n".into())
    );
}

pub fn dropped_connection_is_retried(kind: ExecutorKind) {
    let fixture = ExecutorFixture::new(kind, &["U1"]);
    let probe = script_paused_child(&fixture);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    let expected_host =
        if kind == ExecutorKind::Ssh { "\"one\"" } else { "job default/shipctl-u1-coding-" };
    wait_until("status shows the host", || {
        fixture.get_unit_status("U1").to_string().contains(expected_host)
    });
    fixture.proxy().disconnect();
    wait_until("the log reports the disconnection", || {
        fixture.read_child_logs().contains("was closed")
    });
    fixture.release_agents();
    wait_until("the child has exited while disconnected", || !probe.is_alive());
    fixture.proxy().reconnect();
    runner.wait().assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review"]);
    let log = fixture.read_child_logs();
    assert_eq!((log.matches("early").count(), log.matches("\"late").count()), (1, 1), "{log}");
}

pub fn long_outage_blocks_unit_and_resume_reattaches(kind: ExecutorKind) {
    let mut fixture = ExecutorFixture::new(kind, &["U1"]);
    fixture.set_executor_option("patience", if kind == ExecutorKind::Ssh { "1s" } else { "30s" });
    let probe = script_paused_child(&fixture);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    fixture.proxy().disconnect();
    runner.wait().assert_exit_code(3).assert_output_contains("cannot reach");
    assert!(fixture.get_state("U1") == "blocked" && probe.is_alive());
    fixture.proxy().reconnect();
    fixture.run_shipctl(&["clean"]).assert_exit_code(0);
    fixture.release_agents();
    fixture.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review"]);
}

pub fn removed_host_resumes_from_last_checkpoint(kind: ExecutorKind) {
    let mut fixture = ExecutorFixture::new(kind, &["U1"]);
    fixture.set_executor_option("checkpoint", "1s");
    script_paused_child(&fixture);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    let list_checkpoints =
        || fixture.run_git(&["log", "--oneline", "--glob=refs/shipctl", "--", "half.txt"]);
    wait_until("a checkpoint has been downloaded", || !list_checkpoints().is_empty());
    drop(runner);
    fixture.proxy().disconnect();
    fixture.project.set_config("executor", "local");
    fixture.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_eq!(fixture.read_file_at("main", "rest.txt").unwrap(), "rest");
}
