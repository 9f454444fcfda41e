//! Reading a setting from one of the user's own programs, such as `gh` or `ssh`.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, bail};

use crate::process::{ProcessError, run_command};

/// Returns the program's stdout, or `None` if it is missing or fails. The output may be a token, so it is not logged.
pub(crate) fn query_program(
    program: &str,
    args: &[&str],
    timeout: Duration,
) -> Result<Option<String>> {
    let command_line = format!("{program} {}", args.join(" "));
    let mut command = Command::new(program);
    command.args(args).process_group(0).stdout(Stdio::piped()).stderr(Stdio::null());
    match run_command(&mut command, None, Some(timeout)) {
        Ok(output) => {
            tracing::debug!(command_line, status = %output.status, "ran a program");
            Ok(output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into()))
        }
        Err(ProcessError::Spawn { source, .. }) => {
            tracing::debug!(command_line, error = %source, "cannot start the program");
            Ok(None)
        }
        Err(ProcessError::TimedOut { .. }) => {
            bail!("`{command_line}` timed out after {}", humantime::format_duration(timeout))
        }
        Err(error) => Err(error.into()),
    }
}
