//! Copies the log of a remote step to its local step directory.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};

use anyhow::{Context, Result};

use crate::agent::Activity;
use crate::executor::job::LogLine;
use crate::executor::step_directory::StepDirectory;
use crate::executor::{child_log, file_system};
use crate::logging::LogError;

/// The local copy of the step's log. Lines added locally begin with a space.
pub(crate) struct LogReplica<'a> {
    pub step_directory: StepDirectory,
    /// The number of bytes copied from the remote log.
    pub copied_bytes: u64,
    file: File,
    /// The offset up to which lines have been passed to `on_line`.
    offset: u64,
    on_line: &'a mut dyn FnMut(LogLine),
    last_note: String,
}

impl<'a> LogReplica<'a> {
    /// Opens the replica, and calls `on_line` for the existing lines after `offset`.
    pub(crate) fn open(
        step_directory: StepDirectory,
        offset: u64,
        on_line: &'a mut dyn FnMut(LogLine),
    ) -> Result<Self> {
        let file = file_system::open_for_append(&step_directory.log_path())?;
        let mut lines = BufReader::new(File::open(step_directory.log_path())?);
        let (mut line, mut complete_bytes, mut copied_bytes) = (Vec::new(), 0, 0);
        while lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            complete_bytes += line.len() as u64;
            copied_bytes += if line.starts_with(b" ") { 0 } else { line.len() as u64 };
            line.clear();
        }
        file.set_len(complete_bytes)?;
        let offset = child_log::read_lines(&step_directory.log_path(), offset, on_line)?;
        Ok(Self { step_directory, copied_bytes, file, offset, on_line, last_note: String::new() })
    }

    pub(crate) fn append_remote_lines(&mut self, lines: File) -> Result<()> {
        let remaining_bytes = (2 * child_log::MAX_LOG_BYTES).saturating_sub(self.copied_bytes);
        self.copied_bytes += lines.metadata()?.len();
        std::io::copy(&mut lines.take(remaining_bytes), &mut self.file).with_context(|| {
            file_system::format_io_error("write", &self.step_directory.log_path())
        })?;
        self.emit_new_lines()
    }

    /// Appends a note, unless it repeats the previous note.
    pub(crate) fn add_note(&mut self, text: String) {
        if std::mem::replace(&mut self.last_note, text.clone()) != text {
            let note = serde_json::to_string(&Activity::Note { text }).unwrap_or_default();
            self.file
                .write_all(format!(" {note}\n").as_bytes())
                .ok_or_log("write a note to the log");
            self.emit_new_lines().ok_or_log("read the log");
        }
    }

    fn emit_new_lines(&mut self) -> Result<()> {
        self.offset =
            child_log::read_lines(&self.step_directory.log_path(), self.offset, self.on_line)?;
        Ok(())
    }
}
