//! A supervisor's diagnostic log. It has the runner's level, and is a file in the step's directory.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use tracing::level_filters::LevelFilter;

use super::file_system;
use super::step_directory::StepDirectory;
use crate::logging;

/// Lines are discarded once the file has this size.
pub(crate) const MAX_TRACE_LOG_BYTES: u64 = 8_000_000;

/// Returns the environment variable that gives a supervisor this process's log level, or `None` if
/// logging is disabled.
pub(crate) fn get_level_variable() -> Option<(String, String)> {
    let level = LevelFilter::current();
    (level != LevelFilter::OFF).then(|| (logging::FILTER_VARIABLE.into(), level.to_string()))
}

/// Sends this process's log lines to the step's directory, if logging is enabled. They must not go
/// to stderr, whose content is reported as the supervisor's fatal error.
pub(crate) fn redirect_logging(step_directory: &StepDirectory) -> Result<()> {
    if LevelFilter::current() != LevelFilter::OFF {
        let file = file_system::open_for_append(&step_directory.trace_log_path())?;
        logging::set_sink(Some(Arc::new(move |line| append_line(&file, line))));
    }
    Ok(())
}

fn append_line(mut file: &File, line: &str) {
    if file.metadata().is_ok_and(|metadata| metadata.len() < MAX_TRACE_LOG_BYTES) {
        // A failure to write the log cannot be logged.
        file.write_all(format!("{line}\n").as_bytes()).ok();
    }
}
