//! Locates an agent's executable, and runs it or a key helper to query it.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use super::environment::{get_config_directory, list_login_paths};
use crate::config::BuiltinAgent;
use crate::error::error_with_hint;
use crate::logging::LogError;
use crate::{process, text};

/// A command that exceeds this timeout is assumed to be blocked on an interactive prompt.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// An agent's installed version and the version that shipctl is tested with.
pub(crate) struct AgentVersion {
    pub installed: String,
    pub tested: &'static str,
    pub is_older: bool,
}

pub(crate) fn query_version(agent: BuiltinAgent) -> Result<AgentVersion> {
    let command_output = run_user_command(Command::new(find_executable(agent)?).arg("--version"))?;
    let parse_components = |token: &str| {
        token.split('.').map_while(|component| component.parse().ok()).collect::<Vec<u32>>()
    };
    let stdout = String::from_utf8_lossy(&command_output.stdout);
    let installed = stdout.split_whitespace().find(|token| parse_components(token).len() > 1);
    let installed = installed.ok_or_else(|| {
        let stderr = text::truncate_to_line(&String::from_utf8_lossy(&command_output.stderr), 200);
        let hint = format!("install it again with `npm install -g {}`", agent.npm_package());
        error_with_hint(
            format!("`{} --version` printed no version: {stderr}", agent.as_str()),
            hint,
        )
    })?;
    let tested = agent.tested_version();
    Ok(AgentVersion {
        installed: installed.into(),
        tested,
        is_older: parse_components(installed) < parse_components(tested),
    })
}

/// Finds the executable of `agent` on `PATH`.
pub(super) fn find_executable(agent: BuiltinAgent) -> Result<PathBuf> {
    let name = agent.as_str();
    which::which(name).map_err(|_| {
        error_with_hint(
            format!("the agent `{name}` is not on PATH"),
            format!("install it with `npm install -g {}`, or choose another", agent.npm_package()),
        )
    })
}

/// Returns the path that a child must be able to read to run `program`. Some installers put it
/// inside the login directory, which the sandbox hides.
pub(super) fn find_installation_root(program: &Path) -> PathBuf {
    let canonical_path = program.canonicalize().unwrap_or_else(|_| program.to_owned());
    let login_paths = list_login_paths();
    let is_login_path_child =
        |path: &&Path| login_paths.iter().any(|directory| path.parent() == Some(directory));
    let ancestor = canonical_path
        .ancestors()
        .find(is_login_path_child)
        .filter(|ancestor| *ancestor != get_config_directory(BuiltinAgent::Pi));
    ancestor.unwrap_or(&canonical_path).to_owned()
}

/// Runs one of the user's own programs, unsandboxed and in `/`, so that no repository's settings
/// apply.
pub(super) fn run_user_command(command: &mut Command) -> Result<Output> {
    // The arguments are not logged, because a key helper's may contain the key.
    tracing::debug!(program = %command.get_program().display(), "running a user command");
    command.current_dir("/").stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(process::run_command(command, None, Some(COMMAND_TIMEOUT))?)
}

/// Like [`run_user_command`], but usable while a child runs, when the supervisor reaps every process
/// and the exit status is lost. Writes `input`, and returns stdout up to its end or to the line
/// that satisfies `is_last_line`.
pub(super) fn query_user_command(
    command: &mut Command,
    input: Option<&str>,
    is_last_line: fn(&str) -> bool,
) -> Result<String> {
    tracing::debug!(program = %command.get_program().display(), "querying a user command");
    let stdin = if input.is_some() { Stdio::piped() } else { Stdio::null() };
    command.current_dir("/").stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn()?;
    if let (Some(stdin), Some(input)) = (&mut child.stdin, input) {
        stdin.write_all(input.as_bytes()).ok_or_log("write to a user command");
    }
    let stdout = BufReader::new(child.stdout.take().context("the command has no stdout")?);
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut text = String::new();
        for line in stdout.lines().map_while(Result::ok) {
            text += &line;
            if is_last_line(&line) {
                break;
            }
        }
        sender.send(text).ok();
    });
    let output = receiver.recv_timeout(COMMAND_TIMEOUT);
    if output.is_err() {
        child.kill().ok_or_log("kill a user command");
    }
    // `wait` closes stdin, at which a server exits.
    thread::spawn(move || child.wait().ok_or_log("wait for a user command"));
    output.with_context(|| format!("{} did not respond", command.get_program().display()))
}

/// Runs `command`, which the agent's `setting` configures, and returns the API key that it prints.
pub(super) fn run_key_helper(command: &mut Command, setting: &str) -> Result<String> {
    let command_output = run_user_command(command)?;
    let key = String::from_utf8_lossy(&command_output.stdout).trim().to_owned();
    if key.is_empty() || !command_output.status.success() {
        let cause = format!("the agent's {setting} printed no API key ({})", command_output.status);
        return Err(error_with_hint(cause, "run that command yourself to see why"));
    }
    Ok(key)
}
