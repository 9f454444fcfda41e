//! The text that `demo` prints around the output of its runners.

use std::path::Path;

use console::style;

use super::format::quote_shell_word;
use crate::app::demo::{DemoAction, DemoCheck, PLAN_FILE};

const SUGGESTED_COMMANDS: [(&str, &str); 4] = [
    ("git log --stat", "the commits that landed"),
    ("shipctl log U3", "the deleted test, detected and restored"),
    ("shipctl contract demo.md U4", "the input of U4's agent"),
    ("shipctl report", "the whole run as a web page"),
];

pub(crate) fn format_introduction() -> String {
    format!(
        "{} Everything here is real but the agent:\n\
         it is a shell script, and it makes two mistakes on purpose.",
        style("Four units build a blog's index page.").bold()
    )
}

/// Formats `action` as the shell command that a user would type.
pub(crate) fn format_demo_action(action: &DemoAction) -> String {
    let command = match action {
        DemoAction::Run => format!("shipctl run {PLAN_FILE}"),
        DemoAction::Kill { pid } => {
            format!(
                "kill -9 {pid}   {}",
                style("# kills the runner while U4's agent is running").dim()
            )
        }
        DemoAction::Resume => "shipctl resume".into(),
    };
    format!("\n{} {}", style("$").magenta().bold(), style(command).bold())
}

pub(crate) fn format_demo_checks(checks: &[DemoCheck]) -> String {
    let mut text = format!("\n{}", style("Verified from git and the ledger").bold());
    for DemoCheck { topic, evidence } in checks {
        let (symbol, evidence) = match evidence {
            Some(evidence) => (style("✓").green(), evidence.as_str()),
            None => (style("✗").red(), "Git and the ledger hold no evidence of this."),
        };
        let evidence = evidence.replace('\n', &format!("\n{:17}", ""));
        text += &format!("\n  {symbol} {:<12} {evidence}", style(topic).bold());
    }
    text
}

/// Formats the commands that inspect the repository at `root`. `binary_directory` is set if it must
/// be added to PATH first.
pub(crate) fn format_suggestions(root: &Path, binary_directory: Option<&Path>) -> String {
    let quote_path = |path: &Path| quote_shell_word(&path.to_string_lossy());
    let mut text = format!("\n{}\n  cd {}", style("Inspect the result").bold(), quote_path(root));
    if let Some(directory) = binary_directory {
        text += &format!("\n  export PATH={}:\"$PATH\"", quote_path(directory));
    }
    for (command, description) in SUGGESTED_COMMANDS {
        text += &format!("\n  {command:<29} {}", style(format!("# {description}")).dim());
    }
    text + "\n\nIn a repository of your own, start with `shipctl init`."
}
