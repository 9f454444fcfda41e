//! The interface between the supervisor, which owns the agent's process, and a session, which
//! implements its protocol.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::task::Waker;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::config::AgentConfig;
use crate::ids::{Role, StepKey};
use crate::model::{ChildExit, Usage};
use crate::text;

/// An agent's name and its resolved configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Agent {
    pub name: String,
    pub config: AgentConfig,
}

/// One job for an agent. It contains no secret, because it is stored and sent to remote hosts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct AgentJob {
    pub agent: Agent,
    pub role: Role,
    /// Self-contained, so it is usable whether or not `conversation` can be resumed.
    pub prompt: String,
    /// The JSON that a `command` agent finds in `SHIPCTL_INPUT`.
    pub input: String,
    /// The JSON Schema of the result.
    pub schema: schemars::Schema,
    /// The id of an earlier child's conversation, to resume if the agent supports that.
    pub conversation: Option<String>,
    /// The amount that may still be billed to an API key.
    #[serde(alias = "usd_left")]
    pub remaining_usd: f64,
    /// The plan's path in the workspace, which no child may edit.
    pub plan_file: Option<String>,
}

/// The directories of a session, on the supervisor's machine.
#[derive(Clone, Debug)]
pub(crate) struct SessionPaths {
    pub key: StepKey,
    pub workspace: PathBuf,
    /// Per step, read-only for the child: holds its input, settings and hooks.
    pub readable: PathBuf,
    /// Per step, writable by the child: holds its result.
    pub writable: PathBuf,
    /// Shared by all steps of the unit, writable by the child: holds the agent's conversations.
    pub state: PathBuf,
    /// Makes the supervisor call [`Session::poll_actions`]. It may be used from any thread.
    pub waker: Waker,
}

/// The process to start, sandboxed and in the workspace.
#[derive(Clone, Debug, Default)]
pub(crate) struct LaunchSpec {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Added to the sanitized environment that every child receives.
    pub env: Vec<(OsString, OsString)>,
    /// A variable to set to the child's `TMPDIR`.
    pub temp_directory_variable: Option<&'static str>,
    /// Paths that this agent needs in addition to the sandbox's defaults.
    pub readable_paths: Vec<PathBuf>,
    pub writable_paths: Vec<PathBuf>,
    /// The servers in this agent's settings, which it calls without the model proxy.
    pub provider_urls: Vec<url::Url>,
    /// Further hosts of its provider, for the allow-list. `*` matches any text.
    pub provider_hosts: &'static [&'static str],
    /// The actions to perform as soon as the process starts.
    pub initial_actions: Vec<SessionAction>,
}

/// An action that a session requests from the supervisor.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SessionAction {
    WriteStdin(String),
    CloseStdin,
    Log(Activity),
    /// The session has ended. Terminate the process gracefully unless it exits soon. The result is
    /// still that of [`Session::build_report`].
    Stop,
}

/// An entry in a child's log, in a format common to all agents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Activity {
    /// A set-up command started.
    Setup {
        command: String,
    },
    /// Set-up finished and the agent started.
    Started,
    /// A gate started.
    Gate {
        name: String,
    },
    /// A line that a program printed.
    Output {
        text: String,
    },
    /// Text that the model wrote.
    #[serde(rename = "said")]
    AssistantMessage {
        text: String,
    },
    Tool {
        name: String,
        detail: String,
    },
    /// A tool call that the policy denied.
    #[serde(rename = "refused")]
    ToolDenied {
        tool: String,
        #[serde(rename = "why")]
        reason: String,
    },
    /// This step's usage so far.
    Usage(Usage),
    /// Any other diagnostic, such as a retry or an event that the adapter does not recognize.
    Note {
        text: String,
    },
}

/// The result of a session whose process has exited.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SessionReport {
    pub exit: ChildExit,
    pub usage: Usage,
    pub conversation: Option<String>,
}

/// One run of one agent. Dropping it revokes the child's temporary credentials.
pub(crate) trait Session: Send {
    fn prepare_launch(&mut self) -> anyhow::Result<LaunchSpec>;

    /// Handles one `line` of the agent's stdout.
    fn handle_stdout_line(&mut self, line: &str) -> Vec<SessionAction>;

    /// Returns pending actions that do not originate from stdout, such as logging a denied tool
    /// call.
    fn poll_actions(&mut self) -> Vec<SessionAction> {
        Vec::new()
    }

    /// Sends `text` to the running agent. Returns `None` if the agent cannot receive messages now.
    fn send_message(&mut self, text: &str) -> Option<Vec<SessionAction>>;

    /// Asks the agent to stop. Returns `None` if only a signal can stop it.
    fn request_stop(&mut self) -> Option<Vec<SessionAction>>;

    /// Builds the report after the process has exited. `stderr` is the tail of its standard error.
    fn build_report(&mut self, status: ExitStatus, stderr: &str) -> SessionReport;
}

impl SessionPaths {
    /// Writes `text` to the file `name` in `readable`, and returns its path.
    pub(super) fn write_readable_file(&self, name: &str, text: &str) -> anyhow::Result<PathBuf> {
        let path = self.readable.join(name);
        std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

/// Describes a process that failed without a more specific cause.
pub(super) fn describe_crash(status: ExitStatus, stderr: &str) -> ChildExit {
    match text::truncate_to_line(text::take_tail(stderr, 600), 600).as_str() {
        "" => ChildExit::Crashed(format!("the agent ended with {status}")),
        stderr_tail => ChildExit::Crashed(format!("the agent ended with {status}: {stderr_tail}")),
    }
}
