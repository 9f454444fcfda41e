//! A child's log: one JSON activity per line, redacted and bounded in size.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;

use super::file_system;
use super::job::LogLine;
use crate::agent::Activity;
use crate::logging::LogError;
use crate::secrets::Secrets;

/// Above this log size, only the tail of each process's output is logged.
const MAX_OUTPUT_BYTES: u64 = 8_000_000;
/// Above this log size, nothing is logged.
pub(crate) const MAX_LOG_BYTES: u64 = 16_000_000;
const MAX_TEXT_BYTES: usize = 16_000;

/// Calls `on_line` for each complete line after `offset`. Returns the offset after the last one.
pub(crate) fn read_lines(
    path: &Path,
    mut offset: u64,
    on_line: &mut dyn FnMut(LogLine),
) -> Result<u64> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(offset),
        open_result => {
            BufReader::new(open_result.with_context(|| file_system::format_io_error("read", path))?)
        }
    };
    file.seek(SeekFrom::Start(offset))?;
    let mut line = Vec::new();
    while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        offset += line.len() as u64;
        // Skip invalid lines: a full disk can leave a partial line joined to the next one.
        if let Some(activity) = serde_json::from_slice(&line).ok_or_log("parse a log line") {
            on_line(LogLine { offset, activity });
        }
        line.clear();
    }
    Ok(offset)
}

pub(crate) struct ChildLog {
    file: File,
    /// Notifies the process that follows the log.
    wakeup_pipe: File,
    buffer: Vec<u8>,
    size: u64,
    /// True if output was dropped since the last call to [`ChildLog::finish_output`].
    is_truncating: bool,
    /// When the current set-up phase began. It lasts until the agent or a gate starts.
    setup_started_at: Option<Instant>,
    finished_setup_time: Duration,
    pub secrets: Secrets,
}

impl ChildLog {
    pub(crate) fn new(file: File, wakeup_pipe: File) -> Self {
        Self {
            file,
            wakeup_pipe,
            buffer: Vec::new(),
            size: 0,
            is_truncating: false,
            setup_started_at: None,
            finished_setup_time: Duration::ZERO,
            secrets: Secrets::default(),
        }
    }

    pub(crate) fn accepts_output(&mut self) -> bool {
        if self.size >= MAX_OUTPUT_BYTES && !self.is_truncating {
            self.is_truncating = true;
            self.add_note(
                "the log reached its size limit: only the tail of further output is kept",
            );
        }
        !self.is_truncating
    }

    /// Returns the total duration of the set-up phases so far.
    pub(crate) fn get_setup_time(&self) -> Duration {
        self.finished_setup_time
            + self.setup_started_at.map_or(Duration::ZERO, |start| start.elapsed())
    }

    pub(crate) fn add_activity(&mut self, activity: &Activity) {
        match activity {
            Activity::Setup { .. } => _ = self.setup_started_at.get_or_insert_with(Instant::now),
            Activity::Started | Activity::Gate { .. } => {
                (self.finished_setup_time, self.setup_started_at) = (self.get_setup_time(), None);
            }
            _ => {}
        }
        if !matches!(activity, Activity::Output { .. }) || self.accepts_output() {
            self.buffer_activity(activity);
        }
    }

    pub(crate) fn add_note(&mut self, text: impl Into<String>) {
        let text = text.into();
        tracing::debug!("{text}");
        self.buffer_activity(&Activity::Note { text });
    }

    /// Logs `tail` if part of the process's output was dropped.
    pub(crate) fn finish_output(&mut self, tail: &str) {
        if std::mem::take(&mut self.is_truncating) {
            tail.lines()
                .for_each(|line| self.buffer_activity(&Activity::Output { text: line.into() }));
        }
    }

    /// Writes the buffered lines. A write error is not fatal, so that the child can finish its
    /// work.
    pub(crate) fn flush(&mut self) {
        if !self.buffer.is_empty() {
            self.file.write_all(&self.buffer).ok_or_log("write the child log");
            self.wakeup_pipe.write_all(b".").ok();
            self.buffer.clear();
        }
    }

    fn buffer_activity(&mut self, activity: &Activity) {
        if self.size >= MAX_LOG_BYTES {
            return;
        }
        let Ok(Value::Object(mut fields)) = serde_json::to_value(activity) else { return };
        for (name, value) in &mut fields {
            if let (Value::String(text), false) = (value, name == "type") {
                self.secrets.redact(text);
                if text.len() > MAX_TEXT_BYTES {
                    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
                    text.push('…');
                }
            }
        }
        let line = format!("{}\n", Value::Object(fields));
        self.size += line.len() as u64;
        self.buffer.extend(line.as_bytes());
    }
}
