//! The interface that each built-in agent implements to find its account and prepare its launch.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use uuid::Uuid;

use super::adapter::Adapter;
use super::billing::account::Account;
use super::policy::hook::AGENT_HOOK_TIMEOUT;
use super::proxy::ProxyCredentials;
use super::session::{AgentJob, SessionPaths};
use crate::config::AgentConfig;

/// The entry points of one built-in agent's module.
pub(crate) struct AgentIntegration {
    /// Tells the user how to log in.
    pub login_hint: &'static str,
    /// Given the agent's executable, finds the account that it would use in the user's terminal.
    /// Returns `None` if the agent is not logged in.
    pub find_account: fn(&Path, &AgentConfig) -> Result<Option<Account>>,
    /// Lists the variables from which the user's custom providers read their API keys.
    pub list_key_variables: fn() -> Vec<String>,
    /// The variable that the agent reads instead of `TMPDIR`.
    pub temp_directory_variable: Option<&'static str>,
    pub prepare_launch: fn(&LaunchContext) -> Result<AdapterLaunch>,
}

/// The inputs from which an adapter prepares its agent's launch.
///
/// The agent's configuration directory is `paths.writable`, which is new for each step, so the
/// agent loads neither the user's plugins nor files left by an earlier child.
pub(crate) struct LaunchContext<'a> {
    pub job: &'a AgentJob,
    pub paths: &'a SessionPaths,
    pub account: &'a Account,
    /// The shell command to run before each tool call.
    pub hook_command: String,
    pub proxy: Option<ProxyCredentials>,
    /// The directory that preserves conversations between steps.
    pub conversation_directory: PathBuf,
    /// The id of the conversation to resume.
    pub resume_id: Option<Uuid>,
}

/// The agent-specific part of a launch.
pub(crate) struct AdapterLaunch {
    pub args: Vec<OsString>,
    pub env: Vec<(&'static str, OsString)>,
    /// Paths outside the step's directories that the agent must be able to write.
    pub writable_paths: Vec<PathBuf>,
    pub first_message: Value,
    pub adapter: Box<dyn Adapter>,
}

impl LaunchContext<'_> {
    /// Symlinks `subdirectory` of the agent's configuration directory, where it stores
    /// conversations, to `conversation_directory`.
    pub(crate) fn link_conversation_directory(&self, subdirectory: &str) -> Result<()> {
        let link = self.paths.writable.join(subdirectory);
        std::os::unix::fs::symlink(&self.conversation_directory, &link)
            .with_context(|| format!("cannot create {}", link.display()))
    }

    /// Returns the job's prompt followed by `result_instructions`.
    pub(crate) fn build_prompt(&self, result_instructions: &str) -> String {
        format!(
            "{}\n\n## How to give your result\n\n{result_instructions}\n",
            self.job.prompt.trim_end()
        )
    }

    /// Builds the hook entry that Claude Code's and Codex's settings have in common.
    pub(crate) fn build_hook_setting(&self) -> Value {
        let timeout = AGENT_HOOK_TIMEOUT.as_secs();
        json!({"type": "command", "command": self.hook_command, "timeout": timeout})
    }
}
