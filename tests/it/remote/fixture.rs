//! A project fixture whose children run on one of the executors.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::tcp_proxy::TcpProxy;
use crate::support::{BINARY, CommandOutput, ProjectFixture, TestRepo};

#[derive(Clone, Copy, PartialEq)]
pub enum ExecutorKind {
    Local,
    Ssh,
    Kubernetes,
}

pub struct ExecutorFixture {
    pub project: ProjectFixture,
    pub kind: ExecutorKind,
    proxy: Option<TcpProxy>,
    settings: Value,
}

impl ExecutorFixture {
    pub fn new(kind: ExecutorKind, units: &[&str]) -> Self {
        Self::with_repo(kind, TestRepo::new(), units)
    }

    pub fn with_repo(kind: ExecutorKind, repo: TestRepo, units: &[&str]) -> Self {
        let project = ProjectFixture::from_repo(repo, units);
        let mut fixture = Self { project, kind, proxy: None, settings: Value::Null };
        match kind {
            ExecutorKind::Local => {}
            ExecutorKind::Ssh => fixture.configure_ssh(),
            ExecutorKind::Kubernetes => fixture.configure_kubernetes(),
        }
        fixture
    }

    pub fn set_executor_option(&mut self, key: &str, value: impl Into<Value>) {
        self.settings[key] = value.into();
        let name = if self.kind == ExecutorKind::Ssh { "ssh" } else { "kubernetes" };
        self.project.set_config("executor", json!({name: self.settings}));
    }

    pub fn proxy(&self) -> &TcpProxy {
        self.proxy.as_ref().unwrap()
    }

    /// Returns this test's home directory on ssh host `host`.
    pub fn get_remote_home(&self, host: &str) -> PathBuf {
        self.root.join(host)
    }

    /// Lists the names of this test's Jobs or pods.
    pub fn list_resources(&self, kind: &str) -> Vec<String> {
        let name = self.path.join(".git/shipctl/name").read_link().unwrap();
        let selector = format!("shipctl/repository={}", name.display());
        run_kubectl(&["get", kind, "-o", "name", "-l", &selector]).lines().map(Into::into).collect()
    }

    fn configure_ssh(&mut self) {
        let proxy = self.proxy.insert(TcpProxy::start(2222));
        let (config, program) =
            (self.project.root.join("ssh"), self.project.root.join("remote shipctl"));
        let common_config = fs::read_to_string(get_service_directory().join("config")).unwrap();
        let hosts = "Host one\nSetEnv HOST_NAME=one\nHost two\nSetEnv HOST_NAME=two\nHost down\nPort 1\nHost *";
        fs::write(&config, format!("{hosts}\nPort {}\n{common_config}", proxy.port)).unwrap();
        let (root, path) = (self.root.display(), std::env::var("PATH").unwrap());
        let script = format!(
            "#!/bin/sh\necho Output of a login script.\nmkdir -p {root}/$HOST_NAME\n\
             exec env -i HOME={root}/$HOST_NAME PATH='{path}' GIT_CONFIG_NOSYSTEM=1 {BINARY} \"$@\"\n"
        );
        fs::write(&program, script).unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        self.settings = json!({"options": ["-F", config], "program": program});
        self.set_executor_option("hosts", json!({"one": 4}));
    }

    fn configure_kubernetes(&mut self) {
        let proxy = self.proxy.insert(TcpProxy::start(6443));
        let config = fs::read_to_string(get_service_directory().join("user")).unwrap();
        self.project.write_file(
            "../home/.kube/config",
            config.replace(":6443", &format!(":{}", proxy.port)),
        );
        let directory = &self.project.script_directory;
        let pod = json!({
            "hostNetwork": true,
            "volumes": [{"name": "scripts", "hostPath": {"path": directory}}],
            "containers": [{"name": "child", "volumeMounts": [{"name": "scripts", "mountPath": directory}]}],
        });
        self.settings = json!({"pod": pod, "pull_policy": "Never"});
        self.set_executor_option("image", "localhost/child:1");
    }
}

impl std::ops::Deref for ExecutorFixture {
    type Target = ProjectFixture;

    fn deref(&self) -> &ProjectFixture {
        &self.project
    }
}

/// Runs kubectl as the administrator of the test cluster.
#[track_caller]
pub fn run_kubectl(args: &[&str]) -> String {
    let mut command = Command::new("kubectl");
    command
        .env("HOME", get_service_directory())
        .env("KUBECONFIG", get_service_directory().join("admin"))
        .args(args);
    CommandOutput::from_command(&mut command).assert_exit_code(0).stdout
}

fn get_service_directory() -> PathBuf {
    std::env::var_os("SHIPCTL_TEST_SERVICE").expect("run this through .ci/remote").into()
}
