//! The interface between the runner and an executor.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::file_system;
use crate::agent::{Activity, AgentJob};
use crate::config::{CONFIG_FILE_NAME, Gate, SandboxConfig, ServiceConfig};
use crate::error::error_with_hint;
use crate::ids::{BranchName, CommitId, StepKey, UnitRef};
use crate::model::ChildResult;

/// The input of one child: check out `commit`, run set-up, then run the agent or the gates within
/// `lease`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChildJob {
    pub key: StepKey,
    #[serde(alias = "work")]
    pub kind: JobKind,
    /// The workspace has this commit checked out, on `branch`.
    pub commit: CommitId,
    pub branch: BranchName,
    /// The unit's base commit. The workspace exposes it as `base_branch` and as `SHIPCTL_BASE`.
    pub base: CommitId,
    pub base_branch: BranchName,
    #[serde(alias = "setup")]
    pub setup_commands: Vec<String>,
    /// Started before set-up, and stopped after the agent or the gates.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub services: IndexMap<String, ServiceConfig>,
    /// True if the child runs even when set-up fails, because its task is to fix set-up.
    pub setup_may_fail: bool,
    /// Untracked paths to copy from the user's checkout. They are excluded from every saved commit.
    #[serde(alias = "copy")]
    pub copy_paths: Vec<PathBuf>,
    pub lease: Duration,
    pub sandbox: SandboxConfig,
    pub identity: CommitIdentity,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum JobKind {
    Agent(Box<AgentJob>),
    /// The gates run in order in a clean checkout. If one fails, they run again in another.
    Gates(Vec<Gate>),
    /// Like `Gates`, on a commit of the base. Its dependencies and build caches become the seed of
    /// later checkouts. It uses no unit's workspace.
    Baseline(Vec<Gate>),
}

impl JobKind {
    /// Returns the gates to run, which is none for an agent.
    pub(crate) fn get_gates(&self) -> &[Gate] {
        match self {
            Self::Agent(_) => &[],
            Self::Gates(gates) | Self::Baseline(gates) => gates,
        }
    }
}

/// The author and committer of commits made in a workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CommitIdentity {
    pub name: String,
    pub email: String,
}

/// One line of a child's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LogLine {
    /// The byte offset of the next line.
    pub offset: u64,
    pub activity: Activity,
}

/// The serialized names are those of 0.1.0, whose supervisors may still be reading an inbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum StopMode {
    /// Requests a stop, then sends SIGTERM, then SIGKILL, with a grace period after each stage.
    #[serde(rename = "soft")]
    Graceful,
    /// Sends SIGKILL immediately. The work is still collected.
    #[serde(rename = "hard")]
    Immediate,
}

/// Runs children. Every method blocks, is idempotent, and may be called from any thread or a later
/// process.
pub(crate) trait Executor: Send + Sync {
    /// Starts the child unless `job.key` was already started. Returns the name of its host.
    fn start_child(&self, job: &ChildJob) -> Result<String>;

    /// Calls `on_line` for each log line after `offset`, until the child and its supervisor have
    /// exited.
    fn follow_log(
        &self,
        key: &StepKey,
        offset: u64,
        on_line: &mut dyn FnMut(LogLine),
    ) -> Result<()>;

    /// Sends a reply to the running child. [`ChildResult::delivered_replies`] lists it if it was
    /// delivered.
    fn send_reply(&self, key: &StepKey, reply_number: u32, text: &str) -> Result<()>;

    /// Requests a stop without blocking. If the child starts later, it stops before doing any work.
    fn stop_child(&self, key: &StepKey, mode: StopMode) -> Result<()>;

    /// Returns the result of a child that has exited, with its head stored under `refs/shipctl/`.
    /// If the supervisor died, kills its orphaned processes and saves the workspace.
    fn collect_result(&self, key: &StepKey) -> Result<ChildResult>;

    /// Removes a unit's workspace unless it holds uncollected work. Returns true if it no longer
    /// exists.
    fn release_workspace(&self, unit: &UnitRef) -> Result<bool>;

    /// Releases the workspace of each unit for which `should_keep` is false. Caches and mirrors
    /// remain.
    fn release_workspaces(&self, should_keep: &dyn Fn(&UnitRef) -> bool) -> Result<()>;
}

/// The workspaces that a cleanup removed and retained.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CleanupReport {
    /// The location of each removed workspace.
    pub removed: Vec<String>,
    pub retained: Vec<RetainedWorkspace>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RetainedWorkspace {
    pub location: String,
    pub reason: String,
}

impl CleanupReport {
    pub(crate) fn extend(&mut self, other: Self) {
        self.removed.extend(other.removed);
        self.retained.extend(other.retained);
    }
}

impl ChildJob {
    /// Returns `copy_paths` normalized, or an error if one is outside the checkout.
    pub(super) fn resolve_copy_paths(&self) -> Result<Vec<PathBuf>> {
        let outside_error = |path: &PathBuf| {
            error_with_hint(
                format!(
                    "{CONFIG_FILE_NAME}: `copy` names {}, which is not inside the checkout",
                    path.display()
                ),
                "link to it from the checkout and name the link, or let children read it where it is",
            )
        };
        self.copy_paths
            .iter()
            .map(|path| {
                file_system::normalize_relative_path(path).ok_or_else(|| outside_error(path))
            })
            .collect()
    }

    /// True if the child's changes to its workspace are saved.
    pub(crate) fn is_writing(&self) -> bool {
        matches!(&self.kind, JobKind::Agent(agent_job) if agent_job.role.is_writer())
    }
}
