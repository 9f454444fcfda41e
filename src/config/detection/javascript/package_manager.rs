//! The package manager of a JavaScript project, and its commands.

use crate::config::detection::directory::Directory;
use crate::config::detection::shell::quote_word;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PackageManager {
    Npm,
    Pnpm,
    YarnClassic,
    /// Yarn 2 and later.
    YarnBerry,
    Bun,
}

impl PackageManager {
    /// Selects by `pin`, which is the `packageManager` field, and otherwise by the lockfile.
    pub(super) fn select(directory: &Directory, pin: Option<&str>) -> Self {
        let has_lockfile = |manager: Self| directory.contains_any(manager.list_lockfiles());
        match pin.and_then(|pin| pin.split_once('@')) {
            Some(("npm", _)) => Self::Npm,
            Some(("pnpm", _)) => Self::Pnpm,
            Some(("yarn", version)) if version.starts_with("1.") => Self::YarnClassic,
            Some(("yarn", _)) => Self::YarnBerry,
            Some(("bun", _)) => Self::Bun,
            _ if directory.contains_any(&["pnpm-lock.yaml", "pnpm-workspace.yaml"]) => Self::Pnpm,
            _ if directory.contains(".yarnrc.yml") => Self::YarnBerry,
            _ if has_lockfile(Self::YarnClassic) => Self::YarnClassic,
            _ if has_lockfile(Self::Bun) => Self::Bun,
            _ => Self::Npm,
        }
    }

    pub(super) fn get_program(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::YarnClassic | Self::YarnBerry => "yarn",
            Self::Bun => "bun",
        }
    }

    /// Returns a command that installs exactly the lockfile, if `directory` has one.
    pub(super) fn get_install_command(self, directory: &Directory) -> &'static str {
        match (self, directory.contains_any(self.list_lockfiles())) {
            (Self::Npm, true) => "npm ci",
            (Self::Npm, false) => "npm install --no-package-lock",
            (Self::Pnpm, true) => "pnpm install --frozen-lockfile",
            (Self::Pnpm, false) => "pnpm install --no-frozen-lockfile",
            (Self::YarnClassic, true) => "yarn install --frozen-lockfile",
            (Self::YarnClassic, false) => "yarn install --no-lockfile",
            (Self::YarnBerry, true) => "yarn install --immutable",
            (Self::YarnBerry, false) => "yarn install --no-immutable",
            (Self::Bun, true) => "bun install --frozen-lockfile",
            (Self::Bun, false) => "bun install --no-save",
        }
    }

    pub(super) fn format_run_command(self, script: &str) -> String {
        match script {
            // `bun test` starts Bun's own runner, not the script.
            "test" if self != Self::Bun => format!("{} test", self.get_program()),
            _ => format!("{} run {}", self.get_program(), quote_word(script)),
        }
    }

    /// Formats a command that runs `script` in each workspace member that has it.
    pub(super) fn format_workspace_command(self, script: &str) -> String {
        let script = quote_word(script);
        match self {
            // `yarn workspaces run` fails on a member that lacks the script.
            Self::Npm | Self::YarnClassic => format!("npm run {script} --workspaces --if-present"),
            Self::Pnpm => format!("pnpm --recursive run {script}"),
            Self::YarnBerry => {
                format!("yarn workspaces foreach --all --topological-dev run {script}")
            }
            Self::Bun => format!("bun run --filter '*' {script}"),
        }
    }

    fn list_lockfiles(self) -> &'static [&'static str] {
        match self {
            Self::Npm => &["package-lock.json", "npm-shrinkwrap.json"],
            Self::Pnpm => &["pnpm-lock.yaml"],
            Self::YarnClassic | Self::YarnBerry => &["yarn.lock"],
            Self::Bun => &["bun.lock", "bun.lockb"],
        }
    }
}
