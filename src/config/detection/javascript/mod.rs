//! npm, pnpm, Yarn and Bun packages and workspaces.

mod manifest;
mod package_manager;

use std::collections::BTreeSet;

use anyhow::Result;

use self::manifest::PackageManifest;
use self::package_manager::PackageManager;
use super::ci::{CiConfig, runs_in};
use super::directory::Directory;
use super::shell::ShellCommand;
use super::toolchain::Toolchain;

/// In order of preference.
const TEST_SCRIPTS: [&str; 5] = ["test", "test:ci", "test:unit", "tests", "unit"];
/// Scripts that are checks even if no CI file names them.
const CHECK_SCRIPTS: [&str; 9] = [
    "lint",
    "typecheck",
    "type-check",
    "check-types",
    "check:types",
    "test:types",
    "types",
    "format:check",
    "check",
];
/// A script that CI runs is a check if its name contains one of these.
const CHECK_KEYWORDS: [&str; 8] =
    ["lint", "type", "tsc", "check", "format", "fmt", "prettier", "knip"];

struct Package {
    manager: PackageManager,
    manifest: PackageManifest,
    members: Vec<PackageManifest>,
}

pub(super) fn detect_toolchain(directory: &Directory, ci: &CiConfig) -> Result<Option<Toolchain>> {
    if !directory.contains("package.json") {
        return Ok(None);
    }
    let manifest = PackageManifest::load(directory)?;
    let manager = PackageManager::select(directory, manifest.package_manager.as_deref());
    let package = Package { manager, members: manifest.load_members(directory)?, manifest };
    let ci_commands = ci.list_commands(directory);
    let ci_scripts: Vec<_> =
        ci_commands.iter().filter_map(|command| command.get_script_name()).collect();

    let mut called_scripts = BTreeSet::new();
    let test_script = package.select_test_script(&ci_scripts);
    let mut test_command = match test_script {
        Some(script) => package.add_script(script, &mut called_scripts),
        None => find_builtin_test_runner(&ci_commands),
    };
    if let Some(test) = &mut test_command
        && package.needs_build(directory, ci, test_script.unwrap_or("test"))
        && let Some(build) = package.add_script("build", &mut called_scripts)
    {
        *test = format!("{build} && {test}");
    }

    let is_check = |name: &&str| CHECK_KEYWORDS.iter().any(|keyword| name.contains(keyword));
    // Without tests, the build is the only evidence that the code works.
    let build = (test_command.is_none() || ci_scripts.contains(&"build")).then_some("build");
    let candidates =
        build.into_iter().chain(ci_scripts.iter().copied().filter(is_check)).chain(CHECK_SCRIPTS);
    let mut checks = Vec::new();
    for name in candidates {
        if (name == "build" || package.is_read_only(name))
            && let Some(command) = package.add_script(name, &mut called_scripts)
        {
            checks.push((name.to_owned(), command));
        }
    }

    let commands = called_scripts.iter().flat_map(|name| package.manifest.list_commands(name));
    let mut implied_tasks: Vec<_> = commands.map(|command| command.get_task()).collect();
    implied_tasks.extend(called_scripts);
    let is_workspace = !package.members.is_empty();
    let needs_install = is_workspace || package.manifest.has_dependencies();
    Ok(Some(Toolchain {
        name: manager.get_program(),
        setup_command: needs_install.then(|| manager.get_install_command(directory).into()),
        test_command,
        checks,
        implied_tasks,
        is_workspace,
        ..Toolchain::default()
    }))
}

impl Package {
    /// Returns the command for the script `name`, and adds what it runs to `called_scripts`.
    /// Returns `None` if no package has the script, or `called_scripts` already has it.
    fn add_script(&self, name: &str, called_scripts: &mut BTreeSet<String>) -> Option<String> {
        if !self.has_script(name) || !called_scripts.insert(name.into()) {
            return None;
        }
        if self.manifest.get_script(name).is_none() {
            return Some(self.manager.format_workspace_command(name));
        }
        called_scripts.extend(self.manifest.list_called_scripts(name));
        Some(self.manager.format_run_command(name))
    }

    fn list_manifests(&self) -> impl Iterator<Item = &PackageManifest> {
        std::iter::once(&self.manifest).chain(&self.members)
    }

    fn has_script(&self, name: &str) -> bool {
        self.list_manifests().any(|manifest| manifest.get_script(name).is_some())
    }

    /// Returns whether the script `name` exits without rewriting source files.
    fn is_read_only(&self, name: &str) -> bool {
        let mut commands = self.list_manifests().flat_map(|manifest| manifest.list_commands(name));
        !commands.any(|command| command.modifies_or_watches())
    }

    fn select_test_script<'a>(&self, ci_scripts: &[&'a str]) -> Option<&'a str> {
        let ci_tests = ci_scripts.iter().copied().filter(|name| name.starts_with("test"));
        let candidates = TEST_SCRIPTS.into_iter().chain(ci_tests);
        let scripts: Vec<_> = candidates.filter(|name| self.has_script(name)).collect();
        let exits = |name: &&str| {
            let commands = self.manifest.list_commands(name);
            !commands
                .iter()
                .any(|command| command.has_word("--watch") || command.has_word("--watchAll"))
        };
        scripts.iter().copied().find(exits).or(scripts.first().copied())
    }

    /// Returns whether the `build` script must run before `test_script`.
    fn needs_build(&self, directory: &Directory, ci: &CiConfig, test_script: &str) -> bool {
        let mut has_ci_tests = false;
        for file in &ci.files {
            let commands = file.commands.iter().filter(|command| runs_in(command, &directory.path));
            let scripts: Vec<_> = commands.filter_map(ShellCommand::get_script_name).collect();
            if let Some(index) = scripts.iter().position(|name| *name == test_script) {
                has_ci_tests = true;
                if scripts[..index].contains(&"build") {
                    return true;
                }
            }
        }
        let script = self.manifest.get_script(test_script).unwrap_or_default();
        // These task runners build a member's dependencies themselves.
        let has_task_runner = directory.contains_any(&["turbo.json", "nx.json"]);
        let reads_output = ["dist", "build", "out"]
            .iter()
            .any(|output| script.contains(&format!("{output}/")) && !directory.contains(output));
        !has_ci_tests && (reads_output || (!self.members.is_empty() && !has_task_runner))
    }
}

/// Returns the command with which CI starts the test runner of Node.js or Bun without a script.
fn find_builtin_test_runner(ci_commands: &[&ShellCommand]) -> Option<String> {
    let mut runs = ci_commands.iter().filter(|command| {
        matches!(command.strip_launchers()[..], ["bun", "test", ..] | ["node", "--test", ..])
    });
    runs.find_map(|command| command.to_portable_text())
}
