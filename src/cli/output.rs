//! Writes to stdout and stderr. A closed pipe is not an error, so that the exit code still reports
//! the command's result.

use std::fmt::Display;
use std::io::Write;

use console::style;

use crate::error::get_hint;
use crate::logging::LogError;
use crate::text::strip_control_characters;
use crate::ui::{self, TextLayout};

/// Prints a result, followed by a newline.
pub(crate) fn print_stdout(text: impl Display) {
    let result = writeln!(std::io::stdout().lock(), "{text}");
    result.ok_or_log("write to stdout");
}

/// Prints progress or a warning, followed by a newline. A failure cannot be logged, because the log
/// goes to the same stream.
pub(crate) fn print_stderr(text: impl Display) {
    writeln!(std::io::stderr().lock(), "{text}").ok();
}

pub(crate) fn print_warning(text: &str) {
    print_stderr(ui::format_warning(TextLayout::for_stderr(), text));
}

pub(crate) fn print_error(error: &anyhow::Error) {
    print_stderr(format_args!(
        "{} {}",
        style("error:").for_stderr().red().bold(),
        strip_control_characters(&format!("{error:#}"))
    ));
    if let Some(hint) = get_hint(error) {
        print_stderr(format_args!(
            "{} {}",
            style("hint:").for_stderr().cyan().bold(),
            strip_control_characters(hint)
        ));
    }
}
