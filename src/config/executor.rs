//! Executor settings: where children run.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where children run.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExecutorConfig {
    #[default]
    Local,
    Ssh(SshConfig),
    Kubernetes(Box<KubernetesConfig>),
}

/// Runs children on remote hosts, through your `ssh` program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SshConfig {
    /// Each host, as you would pass it to `ssh`, with its maximum number of concurrent children.
    pub hosts: IndexMap<String, NonZeroUsize>,
    /// The path of shipctl on the hosts.
    pub program: String,
    /// Additional arguments for `ssh`.
    pub options: Vec<String>,
    /// Environment variables to send from this machine, such as an API key. Neither side stores
    /// them.
    pub env: Vec<String>,
    /// The interval at which a running child's files are copied back.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[serde(rename = "checkpoint")]
    pub checkpoint_interval: Duration,
    /// The timeout for connecting to an unreachable host.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[serde(rename = "patience")]
    pub connect_timeout: Duration,
}

/// Runs children as Jobs in the cluster that your kubeconfig names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KubernetesConfig {
    /// An image with this version of shipctl, git, the agent and what the gates need.
    pub image: String,
    /// `Always`, `IfNotPresent` or `Never`. Default: the cluster's.
    pub pull_policy: Option<String>,
    /// Default: the kubeconfig's current context.
    pub context: Option<String>,
    /// Default: the context's namespace.
    pub namespace: Option<String>,
    /// The pods' service account. Its token is not mounted.
    pub service_account: Option<String>,
    /// A Secret whose keys become the supervisor's variables, such as `ANTHROPIC_API_KEY`.
    pub secret: Option<String>,
    pub resources: PodResources,
    /// A PersistentVolumeClaim that stores the code, workspaces and caches between steps.
    pub volume: Option<String>,
    /// Additional fields of the pod spec, such as `nodeSelector`, `tolerations` or
    /// `imagePullSecrets`.
    pub pod: serde_json::Map<String, serde_json::Value>,
    /// How long a child's work and log are retained after its lease expires.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[serde(rename = "keep")]
    pub retention: Duration,
    /// The interval at which a running child's files are copied back.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[serde(rename = "checkpoint")]
    pub checkpoint_interval: Duration,
    /// The timeout for starting a pod, or for connecting to an unreachable cluster.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[serde(rename = "patience")]
    pub connect_timeout: Duration,
}

/// Resource requests and limits for each pod, such as `{cpu: 2, memory: 4Gi}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PodResources {
    pub requests: BTreeMap<String, String>,
    pub limits: BTreeMap<String, String>,
}

const DEFAULT_CHECKPOINT_INTERVAL: Duration = Duration::from_mins(1);
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_mins(10);

impl Default for SshConfig {
    fn default() -> Self {
        Self {
            hosts: IndexMap::new(),
            program: "shipctl".into(),
            options: Vec::new(),
            env: Vec::new(),
            checkpoint_interval: DEFAULT_CHECKPOINT_INTERVAL,
            connect_timeout: DEFAULT_CONNECT_TIMEOUT,
        }
    }
}

impl Default for KubernetesConfig {
    fn default() -> Self {
        Self {
            image: String::new(),
            pull_policy: None,
            context: None,
            namespace: None,
            service_account: None,
            secret: None,
            resources: PodResources::default(),
            volume: None,
            pod: serde_json::Map::new(),
            retention: Duration::from_hours(24),
            checkpoint_interval: DEFAULT_CHECKPOINT_INTERVAL,
            connect_timeout: DEFAULT_CONNECT_TIMEOUT,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn parse_executor(yaml: &str) -> anyhow::Result<ExecutorConfig> {
        Config::parse(yaml).map(|config| config.executor)
    }

    #[test]
    fn parses_each_executor_kind() {
        assert_eq!(parse_executor("executor: local").unwrap(), ExecutorConfig::Local);
        let ssh = parse_executor("executor:\n  ssh:\n    hosts: {me@one: 8, two: 2}\n").unwrap();
        assert!(matches!(ssh, ExecutorConfig::Ssh(ssh) if ssh.hosts["me@one"].get() == 8));
        let yaml = "executor: {kubernetes: {image: a, resources: {limits: {cpu: 2, memory: 4Gi}}}}";
        let ExecutorConfig::Kubernetes(cluster) = parse_executor(yaml).unwrap() else { panic!() };
        assert_eq!(cluster.resources.limits["cpu"], "2");
    }

    #[test]
    fn misspelled_key_gets_suggestion() {
        let error = parse_executor("executor: {ssh: {host: {one: 1}}}").unwrap_err();
        assert!(crate::error::format_with_hint(&error).contains("did you mean `hosts`"), "{error}");
    }
}
