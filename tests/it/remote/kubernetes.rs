//! Kubernetes-specific tests. shipctl has only the permissions in deploy/role.yaml.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::fixture::{ExecutorFixture, ExecutorKind::Kubernetes, run_kubectl};
use crate::support::{BackgroundProcess, PLAN_FILE, wait_until};

define_remote_tests!(Kubernetes);

/// Starts a run, and returns the pod in which its first child has written a file and paused.
fn start_paused_child(fixture: &ExecutorFixture) -> (BackgroundProcess, String) {
    fixture.script_agent("U1", "coding", &["echo half >half.txt; hold", "echo rest >rest.txt"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    (runner, fixture.list_resources("pods")[0].replace("pod/", ""))
}

fn evict_pod(fixture: &ExecutorFixture, pod: &str) {
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    let file = fixture.root.join("eviction");
    fixture.write_file(&file, eviction.to_string());
    let address = format!("/api/v1/namespaces/default/pods/{pod}/eviction");
    run_kubectl(&["create", "--raw", &address, "-f", file.to_str().unwrap()]);
}

#[track_caller]
fn assert_work_merged_and_cause_logged(fixture: &ExecutorFixture, cause: &str) {
    assert!(
        fixture.read_file_at("main", "half.txt").is_some()
            && fixture.read_file_at("main", "rest.txt").is_some()
    );
    fixture.run_shipctl(&["log", "U1"]).assert_output_contains(cause);
    wait_until("no pod is left", || fixture.list_resources("pods").is_empty());
}

#[test]
#[ignore = "needs .ci/remote"]
fn pod_has_configured_settings_and_secret_but_no_token() {
    run_kubectl(&[
        "create",
        "secret",
        "generic",
        "model",
        "--from-literal=MODEL_KEY=dummy-model-key",
    ]);
    run_kubectl(&["create", "serviceaccount", "children"]);
    let mut fixture = ExecutorFixture::new(Kubernetes, &["U1"]);
    fixture.set_executor_option("secret", "model");
    fixture.set_executor_option("service_account", "children");
    fixture.set_executor_option(
        "resources",
        json!({"requests": {"cpu": "10m"}, "limits": {"memory": "1Gi"}}),
    );
    let command =
        json!(["sh", fixture.script_directory.join("agent.sh"), fixture.script_directory]);
    fixture
        .project
        .set_config("agents", json!({"scripted": {"command": command, "env": ["MODEL_KEY"]}}));
    fixture.project.set_config("gates", json!({"keyless": "test -z \"$MODEL_KEY\""}));
    fixture.script_agent("U1", "coding", &["echo ${#MODEL_KEY} >seen; hold"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    let pod = run_kubectl(&["get", &fixture.list_resources("pods")[0], "-o", "json"]);
    assert!(!pod.contains("serviceaccount\"") && !pod.contains("dummy-model-key"), "{pod}");
    let spec = serde_json::from_str::<Value>(&pod).unwrap()["spec"].take();
    assert_eq!(spec["serviceAccountName"], "children");
    assert_eq!(spec["containers"][0]["resources"]["limits"]["memory"], "1Gi");
    let deadline =
        ["get", &fixture.list_resources("jobs")[0], "-o", "jsonpath={.spec.activeDeadlineSeconds}"];
    assert_eq!(run_kubectl(&deadline), ((90 + 10 + 24 * 60) * 60).to_string());
    fixture.release_agents();
    runner.wait().assert_exit_code(0);
    assert_eq!(fixture.read_file_at("main", "seen").unwrap(), "15");
    fixture.run_shipctl(&["doctor"]).assert_output_contains("confined by Landlock");
}

#[test]
#[ignore = "needs .ci/remote"]
fn pod_start_failure_is_reported_and_job_deleted() {
    let cases = [
        ("image", json!("localhost/absent:1"), "its image cannot be pulled"),
        ("image", json!("localhost/bare:1"), "shipctl does not start in its image"),
        ("resources", json!({"requests": {"cpu": 900}}), "cannot be scheduled: 0/1 nodes"),
        ("secret", json!("absent"), "secret \"absent\" not found"),
        ("service_account", json!("absent"), "serviceaccount \"absent\" not found"),
    ];
    std::thread::scope(|scope| {
        for (key, value, cause) in cases {
            scope.spawn(move || {
                let mut fixture = ExecutorFixture::new(Kubernetes, &["U1"]);
                fixture.set_executor_option("patience", "30s");
                fixture.set_executor_option(key, value);
                fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains(cause);
                wait_until("no Job is left", || fixture.list_resources("jobs").is_empty());
            });
        }
    });
}

#[test]
#[ignore = "needs .ci/remote"]
fn namespace_without_role_fails_preflight() {
    let mut fixture = ExecutorFixture::new(Kubernetes, &["U1"]);
    fixture.set_executor_option("namespace", "kube-public");
    fixture.run_plan(&[]).assert_exit_code(2).assert_output_contains("deploy/role.yaml");
}

#[test]
#[ignore = "needs .ci/remote"]
fn work_of_evicted_pod_is_saved() {
    let fixture = ExecutorFixture::new(Kubernetes, &["U1"]);
    let (runner, pod) = start_paused_child(&fixture);
    evict_pod(&fixture, &pod);
    runner.wait().assert_exit_code(0);
    assert_work_merged_and_cause_logged(&fixture, "its pod was evicted");
}

#[test]
#[ignore = "needs .ci/remote"]
fn job_deletion_stops_pod_and_saves_work() {
    let fixture = ExecutorFixture::new(Kubernetes, &["U1"]);
    let (runner, _) = start_paused_child(&fixture);
    run_kubectl(&["delete", "--wait=false", &fixture.list_resources("jobs")[0]]);
    runner.wait().assert_exit_code(0);
    assert_work_merged_and_cause_logged(&fixture, "its pod was deleted");
}

/// Simulates an OOM kill, which also uses SIGKILL.
#[test]
#[ignore = "needs .ci/remote"]
fn work_of_killed_container_is_saved() {
    let fixture = ExecutorFixture::new(Kubernetes, &["U1"]);
    let (runner, _) = start_paused_child(&fixture);
    let name = fixture.path.join(".git/shipctl/name").read_link().unwrap();
    let is_pod_init = |entry: &std::fs::DirEntry| {
        let command_line =
            std::fs::read_to_string(entry.path().join("cmdline")).unwrap_or_default();
        command_line.starts_with("shipctl\0hold\0") && command_line.contains(name.to_str().unwrap())
    };
    let init_process = std::fs::read_dir("/proc").unwrap().flatten().find(is_pod_init).unwrap();
    kill(
        Pid::from_raw(init_process.file_name().to_str().unwrap().parse().unwrap()),
        Signal::SIGKILL,
    )
    .unwrap();
    runner.wait().assert_exit_code(0);
    assert_work_merged_and_cause_logged(&fixture, "its container ended with exit code 137");
}

#[test]
#[ignore = "needs .ci/remote"]
fn volume_preserves_work_after_eviction_without_runner_and_is_cleaned() {
    let mut fixture = ExecutorFixture::new(Kubernetes, &["U1"]);
    let (volume_directory, file) = (fixture.root.join("volume"), fixture.root.join("volume.json"));
    let size = json!({"storage": "1Gi"});
    let objects = json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "state"}, "spec":
            {"capacity": size, "accessModes": ["ReadWriteMany"], "hostPath": {"path": volume_directory}}},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "state"}, "spec":
            {"resources": {"requests": size}, "accessModes": ["ReadWriteMany"]}},
    ]});
    fixture.write_file(&file, objects.to_string());
    run_kubectl(&["create", "-f", file.to_str().unwrap()]);
    fixture.set_executor_option("volume", "state");
    let (runner, pod) = start_paused_child(&fixture);
    drop(runner);
    evict_pod(&fixture, &pod);
    run_kubectl(&["delete", "pod", &pod, "--grace-period=2"]);
    fixture.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_work_merged_and_cause_logged(&fixture, "its pod was evicted");
    fixture.run_shipctl(&["clean"]).assert_exit_code(0).assert_output_contains("removed state:");
    assert_eq!(std::fs::read_dir(volume_directory.join("shipctl/mirrors")).unwrap().count(), 0);
}
