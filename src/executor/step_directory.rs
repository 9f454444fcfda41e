//! A step's directory, through which the runner and the supervisor communicate without pids.
//!
//! The supervisor holds `lock` until it exits, so neither a reboot nor a reused pid makes it appear
//! to be running. Two named pipes carry no data and only wake their reader: `bell` after a write to
//! the inbox, and `news` after a write to the log. `news` reaches end of file when the supervisor
//! exits.
//!
//! The file names are shared with supervisors of earlier versions, so they must not change.

use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::{Deserialize, Serialize};

use super::job::{LogLine, StopMode};
use super::{child_log, file_system};
use crate::logging::LogError;
use crate::model::ChildResult;
use crate::wakeup::{PipeMode, WakeupPipe};

/// The supervisor's diagnostic log. It exists only if the runner had logging enabled.
pub(crate) const TRACE_LOG_FILE: &str = "trace.log";

#[derive(Clone, Debug)]
pub(crate) struct StepDirectory {
    pub path: PathBuf,
}

/// The output of a supervisor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SupervisorResult {
    #[serde(alias = "outcome")]
    pub result: ChildResult,
    /// True if the work is in the source repository; false if it is only in the workspace.
    #[serde(alias = "saved")]
    pub is_saved: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum InboxMessage {
    Stop(StopMode),
    Reply { number: u32, text: String },
}

impl StepDirectory {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path }
    }

    pub(crate) fn spec_path(&self) -> PathBuf {
        self.path.join("order.json")
    }

    /// The supervisor creates the log first, so the step has started if and only if it exists.
    pub(crate) fn log_path(&self) -> PathBuf {
        self.path.join("log.jsonl")
    }

    pub(crate) fn result_path(&self) -> PathBuf {
        self.path.join("receipt.json")
    }

    pub(crate) fn trace_log_path(&self) -> PathBuf {
        self.path.join(TRACE_LOG_FILE)
    }

    /// The lock file is also the supervisor's stderr, so it contains any fatal error.
    pub(crate) fn lock_path(&self) -> PathBuf {
        self.path.join("lock")
    }

    pub(crate) fn is_supervisor_running(&self) -> bool {
        is_locked(&self.lock_path())
    }

    /// Blocks until no supervisor is running. None can start while the returned file is open.
    pub(crate) fn acquire_lock(&self) -> Result<File> {
        file_system::create_directory(&self.path)?;
        let lock = file_system::open_for_append(&self.lock_path())?;
        lock.lock().with_context(|| file_system::format_io_error("lock", &self.lock_path()))?;
        Ok(lock)
    }

    /// Returns the supervisor's ends of the inbox and log wakeup pipes.
    pub(crate) fn create_pipes(&self) -> Result<(File, File)> {
        Ok((
            self.inbox_pipe().create_and_open(PipeMode::Blocking)?,
            self.log_pipe().create_and_open(PipeMode::NonBlocking)?,
        ))
    }

    fn inbox_pipe(&self) -> WakeupPipe {
        WakeupPipe::new(self.path.join("bell"))
    }

    fn log_pipe(&self) -> WakeupPipe {
        WakeupPipe::new(self.path.join("news"))
    }

    /// Appends `message` to the inbox and wakes the supervisor, if one is running.
    pub(crate) fn send_message(&self, message: &InboxMessage) -> Result<()> {
        file_system::create_directory(&self.path)?;
        let line = format!("\n{}\n", serde_json::to_string(message)?);
        file_system::open_for_append(&self.path.join("inbox"))?.write_all(line.as_bytes())?;
        self.inbox_pipe().notify();
        Ok(())
    }

    /// Returns all inbox messages, oldest first.
    pub(crate) fn read_messages(&self) -> Vec<InboxMessage> {
        let inbox = file_system::read_or_empty(&self.path.join("inbox"));
        let lines = inbox.split(|&byte| byte == b'\n');
        lines
            .filter(|line| !line.is_empty())
            .filter_map(|line| serde_json::from_slice(line).ok_or_log("parse an inbox message"))
            .collect()
    }

    pub(crate) fn is_stop_requested(&self) -> bool {
        self.read_messages().iter().any(|message| matches!(message, InboxMessage::Stop(_)))
    }

    /// Calls `on_line` for each log line after `offset`, until the supervisor exits.
    pub(crate) fn follow_log(
        &self,
        mut offset: u64,
        on_line: &mut dyn FnMut(LogLine),
    ) -> Result<()> {
        if let Ok(mut log_pipe) = self.log_pipe().open_reader() {
            fcntl(&log_pipe, FcntlArg::F_SETFL(OFlag::empty()))?;
            loop {
                offset = child_log::read_lines(&self.log_path(), offset, on_line)?;
                match log_pipe.read(&mut [0; 4096]) {
                    Ok(0) => break,
                    Err(error) if error.kind() != ErrorKind::Interrupted => {
                        return Err(error.into());
                    }
                    _ => {}
                }
            }
        }
        child_log::read_lines(&self.log_path(), offset, on_line).map(drop)
    }

    /// Blocks until the log is longer than `offset`, or for `timeout`. Returns true if the
    /// supervisor has exited.
    pub(crate) fn wait_for_log(&self, offset: u64, timeout: Duration) -> Result<bool> {
        let Ok(mut log_pipe) = self.log_pipe().open_reader() else {
            return Ok(true);
        };
        let start_time = Instant::now();
        loop {
            let drain_result = std::io::copy(&mut log_pipe, &mut std::io::sink());
            let length = self.log_path().metadata().map_or(0, |metadata| metadata.len());
            let remaining = timeout.saturating_sub(start_time.elapsed());
            if drain_result.is_ok() || length > offset || remaining.is_zero() {
                return Ok(drain_result.is_ok());
            }
            let remaining = PollTimeout::try_from(remaining + Duration::from_millis(1))?;
            poll(&mut [PollFd::new(log_pipe.as_fd(), PollFlags::POLLIN)], remaining)
                .ok_or_log("poll the log pipe");
        }
    }
}

/// True if a process holds an exclusive lock on `path`.
fn is_locked(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
