//! The top-level keys of `.shipctl.yml`. Doc comments become descriptions in the JSON Schema.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agent::{AgentConfig, DenyRule};
use super::budget::{Budget, OrchestratorConfig, ReviewConfig};
use super::executor::ExecutorConfig;
use super::github::GithubConfig;
use super::guard::GuardConfig;
use super::sandbox::SandboxConfig;
use super::service::ServiceConfig;
use crate::ids::{BranchName, Role};

/// Settings for shipctl. Every key is optional.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The agent for every role. Default: the first of claude, codex and pi on PATH.
    pub agent: Option<String>,
    /// Overrides the agent for a role.
    pub roles: BTreeMap<Role, String>,
    /// Named agents.
    pub agents: BTreeMap<String, AgentConfig>,
    /// Tool calls that are denied to every built-in agent.
    pub deny: Vec<DenyRule>,
    pub forge: ForgeChoice,
    pub github: GithubConfig,
    /// The branch that units land on. Default: the current branch.
    pub base: Option<BranchName>,
    /// Who merges. Default: the user, unless the run has `--merge runner`.
    pub merge: Option<MergeActor>,
    /// The maximum number of concurrent children. Default: 3.
    pub jobs: Option<NonZeroUsize>,
    /// Untracked files that a workspace needs, as paths or globs. They are never committed.
    pub copy: Vec<PathBuf>,
    /// Shell commands run in each new workspace, and again when a lockfile changes. Default:
    /// detected.
    pub setup: Option<Vec<String>>,
    /// Shell commands that must pass on the tree that lands. Default: detected; `{}` means none.
    pub gates: Option<IndexMap<String, String>>,
    /// Processes that start before set-up, gates and agents, in this order, and stop after them.
    pub services: IndexMap<String, ServiceConfig>,
    /// Whether the repository's pre-commit and commit-msg hooks run as gates.
    pub commit_hooks: bool,
    pub review: ReviewConfig,
    pub budget: Budget,
    pub orchestrator: OrchestratorConfig,
    pub sandbox: SandboxConfig,
    #[serde(deserialize_with = "yaml_serde::with::singleton_map::deserialize")]
    pub executor: ExecutorConfig,
    /// A shell command that receives each question and terminal state as JSON on stdin.
    pub notify: Option<String>,
    pub guard: GuardConfig,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            agent: None,
            roles: BTreeMap::new(),
            agents: BTreeMap::new(),
            deny: Vec::new(),
            forge: ForgeChoice::default(),
            github: GithubConfig::default(),
            base: None,
            merge: None,
            jobs: None,
            copy: Vec::new(),
            setup: None,
            gates: None,
            services: IndexMap::new(),
            commit_hooks: true,
            review: ReviewConfig::default(),
            budget: Budget::default(),
            orchestrator: OrchestratorConfig::default(),
            sandbox: SandboxConfig::default(),
            executor: ExecutorConfig::default(),
            notify: None,
            guard: GuardConfig::default(),
        }
    }
}

/// Where units are merged. `auto` selects GitHub if the remote is on GitHub, otherwise local.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ForgeChoice {
    #[default]
    Auto,
    Local,
    Github,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum MergeActor {
    #[serde(rename = "person")]
    #[value(name = "person")]
    User,
    Runner,
}

/// A shell command that must pass on the tree that lands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gate {
    pub name: String,
    pub command: String,
    /// Whether this is a detected lint or type check, which is left out if it fails on the base.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_optional: bool,
}

impl Gate {
    /// Creates a gate that is never left out.
    pub fn new(name: impl Into<String>, command: impl Into<String>) -> Self {
        Self { name: name.into(), command: command.into(), is_optional: false }
    }
}
