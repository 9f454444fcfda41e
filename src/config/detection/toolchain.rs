//! The output of an ecosystem's detector.

use super::directory::join_path;
use super::shell::{ShellCommand, quote_word};
use crate::config::Gate;

/// The commands of one project. They run in its directory.
#[derive(Default)]
pub(super) struct Toolchain {
    /// The name of the gate that runs `test_command`, and the prefix of the other gates' names.
    pub name: &'static str,
    pub directory: String,
    pub setup_command: Option<String>,
    pub test_command: Option<String>,
    /// The name and the command of each lint or type check.
    pub checks: Vec<(String, String)>,
    /// Tasks that the commands run indirectly, or replace. See [`ShellCommand::get_task`].
    pub implied_tasks: Vec<String>,
    /// Whether the commands also apply to the projects in subdirectories.
    pub is_workspace: bool,
}

impl Toolchain {
    /// Creates a toolchain that needs no set-up.
    pub(super) fn new(name: &'static str, test_command: impl Into<String>) -> Self {
        Self { name, test_command: Some(test_command.into()), ..Self::default() }
    }

    pub(super) fn with_setup(self, setup_command: impl Into<String>) -> Self {
        Self { setup_command: Some(setup_command.into()), ..self }
    }

    /// Adds the check `name`, if there is a `command`.
    pub(super) fn with_check(mut self, name: &str, command: Option<impl Into<String>>) -> Self {
        self.checks.extend(command.map(|command| (name.into(), command.into())));
        self
    }

    pub(super) fn get_setup_command(&self) -> Option<String> {
        self.setup_command.as_deref().map(|command| self.prefix_command(command))
    }

    /// Lists the test gate first, because a check may need the build that precedes the tests.
    pub(super) fn list_gates(&self) -> Vec<Gate> {
        let name = join_path(&self.directory, self.name);
        let test = self.test_command.iter().map(|test| Gate::new(&name, self.prefix_command(test)));
        let checks = self.checks.iter().map(|(check, command)| Gate {
            is_optional: true,
            ..Gate::new(format!("{name}-{check}"), self.prefix_command(command))
        });
        test.chain(checks).collect()
    }

    fn prefix_command(&self, command: &str) -> String {
        match self.directory.as_str() {
            "" => command.into(),
            path if path.starts_with('-') => format!("cd ./{} && {command}", quote_word(path)),
            path => format!("cd {} && {command}", quote_word(path)),
        }
    }
}

/// Returns the first of `commands` that runs `task` and can be used as a gate.
pub(super) fn find_portable_command(commands: &[&ShellCommand], task: &str) -> Option<String> {
    let mut matches = commands.iter().filter(|command| command.get_task() == task);
    matches.find_map(|command| command.to_portable_text())
}
