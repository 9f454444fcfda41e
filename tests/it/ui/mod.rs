//! Tests of terminal output and user input.

mod demo;
mod generated;
mod hints;
mod init;
mod live;
mod report;
mod status;
pub mod terminal;

use std::path::Path;
use std::process::Command;

use crate::support::{BINARY, TestRepo};

/// Agent output that, unescaped, would clear the screen, set the window title, reverse text or run
/// a script in HTML.
const CONTROL_SEQUENCES: &str =
    r#"<img src=x onerror=alert(1)>\u001b[2J\u001b]0;owned\u0007\u202e"#;

/// Builds a command that runs `command_line` in the checkout, with the binary on PATH.
fn build_shell_command(repo: &TestRepo, command_line: &str) -> Command {
    let binary_directory = Path::new(BINARY).parent().unwrap().to_owned();
    let path = [binary_directory].into_iter().chain(std::env::split_paths(&repo.env["PATH"]));
    let mut command = repo.build_command("sh");
    command.args(["-ec", command_line]).env("PATH", std::env::join_paths(path).unwrap());
    command
}

/// Returns the script line with which the fake agent asks `question`.
fn build_question_script(question: &str) -> String {
    format!(r#"extra_fields='"question":"{question}"'"#)
}
