//! Runs set-up commands, and retries a failed set-up with backoff.

use std::time::Duration;

use anyhow::Result;

use super::early_exit::{create_setup_error, get_setup_failure};
use super::process_monitor::{ProcessMonitor, ProcessResult};
use super::shell::Shell;
use crate::agent::Activity;

/// Every failure gets the first retry. Only a network error gets the others.
const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(3), Duration::from_secs(9)];

/// In lowercase.
const NETWORK_ERROR_PATTERNS: [&str; 14] = [
    "econnreset",
    "etimedout",
    "eai_again",
    "socket hang up",
    "connection reset",
    "timed out",
    "temporary failure",
    "spurious network error",
    "unexpected eof",
    "too many requests",
    "internal server error",
    "bad gateway",
    "service unavailable",
    "gateway timeout",
];

pub(super) fn run_setup_commands(
    command_lines: &[String],
    shell: &Shell,
    monitor: &mut ProcessMonitor,
) -> Result<()> {
    for command_line in command_lines {
        monitor.check_stop_request()?;
        monitor.log.add_activity(&Activity::Setup { command: command_line.clone() });
        let ProcessResult { status, tail, .. } =
            monitor.run_process(shell.create_command(command_line), None)?;
        monitor.check_stop_request()?;
        if !status.success() {
            return Err(create_setup_error(format!("`{command_line}` failed ({status}):\n{tail}")));
        }
    }
    Ok(())
}

/// Calls `attempt` again after each failure of set-up or of a service, while retries remain.
pub(super) fn retry_failed_setup<T>(
    monitor: &mut ProcessMonitor,
    mut attempt: impl FnMut(&mut ProcessMonitor) -> Result<T>,
) -> Result<T> {
    for (retry_index, delay) in RETRY_DELAYS.into_iter().enumerate() {
        let result = attempt(monitor);
        let cause = result.as_ref().err().and_then(get_setup_failure);
        let is_retryable = cause.is_some_and(|cause| retry_index == 0 || is_network_error(cause));
        if !is_retryable || monitor.get_remaining_lease() < 2 * delay {
            return result;
        }
        monitor
            .log
            .add_note(format!("set-up failed; retrying in {}", humantime::format_duration(delay)));
        monitor.sleep(delay)?;
    }
    attempt(monitor)
}

fn is_network_error(output: &str) -> bool {
    let output = output.to_lowercase();
    NETWORK_ERROR_PATTERNS.iter().any(|pattern| output.contains(pattern))
}
