//! Builds and runs every git subprocess.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::error::HintExt;
use crate::process::{ProcessError, run_command};

/// Variables that git sets for a hook, which would point a command at the wrong repository.
pub(crate) const REPOSITORY_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];

/// Hooks may be tracked files, which a unit can edit, and they would run unconfined.
pub(crate) const WITHOUT_HOOKS: [&str; 2] = ["-c", "core.hooksPath=/dev/null"];

pub struct GitCommand {
    command: Command,
    stdin: Option<Vec<u8>>,
    timeout: Option<Duration>,
}

impl GitCommand {
    /// Creates a command that runs in `directory`.
    pub fn new(directory: &Path) -> Self {
        let mut command = Command::new("git");
        command.current_dir(directory);
        Self::from_command(command)
    }

    /// Wraps a `command` whose program is git, such as a sandboxed one.
    pub fn from_command(mut command: Command) -> Self {
        command.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        command.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_NO_REPLACE_OBJECTS", "1");
        for variable in REPOSITORY_VARIABLES {
            command.env_remove(variable);
        }
        Self { command, stdin: None, timeout: None }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = Some(bytes.into());
        self
    }

    /// Runs the command without a controlling terminal, so that it cannot prompt for a passphrase,
    /// and kills it after `timeout`.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Returns the underlying `Command`, for a caller that streams its input or output.
    pub fn into_command(mut self) -> Command {
        tracing::debug!("starting `{}`", self.format_command_line());
        self.set_process_group();
        self.command
    }

    /// Runs the command and discards its output.
    pub fn run(self) -> Result<()> {
        self.output_bytes().map(drop)
    }

    /// Runs the command and returns its stdout without trailing newlines.
    pub fn output_text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.output_bytes()?).trim_end_matches('\n').to_owned())
    }

    pub fn output_bytes(self) -> Result<Vec<u8>> {
        Ok(self.output_with_exit_codes(&[0])?.stdout)
    }

    /// Returns stdout on exit code 0 and `None` on exit code 1, which git's predicates use for
    /// "false".
    pub fn output_if_success(self) -> Result<Option<String>> {
        let output = self.output_with_exit_codes(&[0, 1])?;
        Ok(output
            .status
            .success()
            .then(|| String::from_utf8_lossy(&output.stdout).trim_end().to_owned()))
    }

    /// Runs the command. An exit code outside `exit_codes` is an error that includes the arguments
    /// and stderr.
    pub fn output_with_exit_codes(mut self, exit_codes: &[i32]) -> Result<Output> {
        let output = self.output()?;
        if !output.status.code().is_some_and(|code| exit_codes.contains(&code)) {
            let stderr = String::from_utf8_lossy(&output.stderr);
            bail!("`{}` failed ({}): {}", self.format_command_line(), output.status, stderr.trim());
        }
        Ok(output)
    }

    /// Runs the command and returns its output, whatever its exit status.
    pub fn output(&mut self) -> Result<Output> {
        let started_at = Instant::now();
        let result = self.spawn_and_wait();
        // The environment, stdin and output are never logged, because they can hold credentials.
        tracing::debug!(
            duration = ?started_at.elapsed(),
            "`{}`: {}",
            self.format_command_line(),
            result.as_ref().map_or_else(|error| format!("{error:#}"), |output| output.status.to_string())
        );
        result
    }

    fn spawn_and_wait(&mut self) -> Result<Output> {
        self.set_process_group();
        self.command.stdout(Stdio::piped()).stderr(Stdio::piped());
        match run_command(&mut self.command, self.stdin.take(), self.timeout) {
            result @ Err(ProcessError::Spawn { .. }) => {
                result.with_hint("install git 2.38 or later and put it on PATH")
            }
            result => Ok(result?),
        }
    }

    fn format_command_line(&self) -> String {
        let args: Vec<_> = self.command.get_args().map(OsStr::to_string_lossy).collect();
        format!("git {}", args.join(" "))
    }

    /// Puts the process in its own process group, so that Ctrl-C cannot interrupt a write.
    fn set_process_group(&mut self) {
        if self.timeout.is_some() {
            // SAFETY: setsid is async-signal-safe.
            unsafe { self.command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        } else {
            self.command.process_group(0);
        }
    }
}
