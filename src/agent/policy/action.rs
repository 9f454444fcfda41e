//! The agent-independent form of a tool call, on which the rules operate.

use crate::text;

/// One action that a tool call would perform.
#[derive(Debug, PartialEq)]
pub(crate) enum ToolAction {
    Tool(String),
    /// A program's file name, without its directory, followed by its arguments.
    Run(Vec<String>),
    /// A change to this path in the workspace.
    Edit(String),
}

impl ToolAction {
    pub(crate) fn has_command_prefix(&self, command_line: &str) -> bool {
        let Self::Run(argv) = self else { return false };
        command_line
            .split(' ')
            .enumerate()
            .all(|(index, word)| argv.get(index).is_some_and(|actual| actual == word))
    }

    pub(crate) fn describe_action(&self) -> String {
        match self {
            Self::Tool(name) => format!("the tool {name}"),
            Self::Run(argv) => format!("`{}`", text::truncate_to_line(&argv.join(" "), 80)),
            Self::Edit(path) => format!("changing {}", text::truncate_to_line(path, 200)),
        }
    }
}
