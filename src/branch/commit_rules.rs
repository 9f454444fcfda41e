//! The repository's rules for a commit: its pre-commit and commit-msg hooks, and sign-off.
//!
//! shipctl commits without hooks, because they would run unconfined. Each hook runs as a gate
//! instead, in the state in which `git commit` would run it: `HEAD` is the base, and the unit's
//! change is staged.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};

use crate::config::Gate;
use crate::git::Git;
use crate::guard::format_waiver_trailers;
use crate::home::{expand_tilde, get_home_directory};
use crate::ids::CommitId;
use crate::unit::{COMMIT_MESSAGE_GATE, Unit};

const PRE_COMMIT_GATE: &str = "pre-commit";

/// Hook managers read their commands from these files of the work tree, so a gate gets the base's
/// version of each.
const HOOK_CONFIG_FILES: [&str; 9] = [
    ".pre-commit-config.yaml",
    "prek.toml",
    "lefthook.yml",
    "lefthook.yaml",
    "lefthook.toml",
    "lefthook.json",
    ".lefthook.yml",
    ".lefthook.yaml",
    ".overcommit.yml",
];

/// A hook manager is usually one of the project's dependencies, which set-up installs.
const HOOK_PATH: &str = r#"PATH="$PWD/node_modules/.bin:$PWD/.venv/bin:$PATH""#;

#[derive(Clone, Debug)]
pub(crate) struct CommitRules {
    /// The hooks are paths in the user's repository, so that a unit cannot replace them.
    pre_commit_hook: Option<PathBuf>,
    commit_message_hook: Option<PathBuf>,
    /// What a gate must be able to read in order to run these hooks, or the pre-push hook.
    pub readable_paths: BTreeSet<PathBuf>,
    /// The `Signed-off-by` trailer, if `format.signOff` is set.
    pub sign_off: Option<String>,
}

impl CommitRules {
    pub(crate) fn from_repository(git: &Git) -> Result<Self> {
        let config = git.read_config()?;
        let get_value =
            |key| config.iter().rfind(|entry| entry.key == key).map(|entry| &entry.value);
        let hooks_directory = match get_value("core.hookspath") {
            Some(path) => git.root().join(expand_tilde(Path::new(path))),
            None => git.common_dir().join("hooks"),
        };
        // The sandbox has only the target of a symlink.
        let hooks_directory = hooks_directory.canonicalize().unwrap_or(hooks_directory);
        // husky installs a wrapper for every hook, which does nothing without the project's script.
        let is_husky = hooks_directory.ends_with(".husky/_");
        let find_hook = |name: &str| {
            let has_script = !is_husky || hooks_directory.with_file_name(name).is_file();
            has_script
                .then(|| hooks_directory.join(name))
                .filter(|path| path.is_file() && access(path, AccessFlags::X_OK).is_ok())
        };
        let signs_off = get_value("format.signoff").map(git2::Config::parse_bool).transpose();
        let identity = match signs_off.context("git's format.signOff is not a boolean")? {
            Some(true) => Some(git.read_identity()?),
            _ => None,
        };
        let hooks = [PRE_COMMIT_GATE, COMMIT_MESSAGE_GATE, "pre-push"].map(find_hook);
        let hook_paths = hooks.iter().flatten().flat_map(|hook| list_hook_paths(git, hook));
        Ok(Self {
            readable_paths: hook_paths.collect(),
            pre_commit_hook: find_hook(PRE_COMMIT_GATE),
            commit_message_hook: find_hook(COMMIT_MESSAGE_GATE),
            sign_off: identity.map(|(name, email)| format!("Signed-off-by: {name} <{email}>")),
        })
    }

    /// Lists the names of the installed hooks.
    pub(crate) fn list_hooks(&self) -> Vec<&'static str> {
        let pre_commit = self.pre_commit_hook.as_ref().map(|_| PRE_COMMIT_GATE);
        let commit_message = self.commit_message_hook.as_ref().map(|_| COMMIT_MESSAGE_GATE);
        pre_commit.into_iter().chain(commit_message).collect()
    }

    /// Builds the message of the commit that lands a unit.
    pub(crate) fn build_message(&self, title: &str, waivers: &[String]) -> String {
        let waiver_trailers = format_waiver_trailers(waivers);
        let trailers: Vec<_> = waiver_trailers.lines().chain(self.sign_off.as_deref()).collect();
        format!("{title}\n\n{}", trailers.join("\n")).trim_end().to_owned() + "\n"
    }

    /// Builds a gate for each hook, to check the change of `unit` from `base` to `head`.
    pub(super) fn build_hook_gates(
        &self,
        git: &Git,
        unit: &Unit,
        base: &CommitId,
        head: &CommitId,
    ) -> Result<Vec<Gate>> {
        let mut gates = Vec::new();
        if self.list_hooks().is_empty() {
            return Ok(gates);
        }
        let mut stage = r#"git reset -q --soft "$SHIPCTL_BASE""#.to_owned();
        for file in HOOK_CONFIG_FILES {
            if git.find_first_changed_path([base, head], &[file])?.is_some()
                && git.read_blob(base, file)?.is_some()
            {
                stage += &format!(" && git checkout -q HEAD -- {file}");
            }
        }
        let format_call = |hook: &Path| -> Result<String> {
            Ok(format!("{HOOK_PATH} {}", shlex::try_quote(&hook.to_string_lossy())?))
        };
        if let Some(hook) = &self.pre_commit_hook {
            // A formatter may restage its edits and succeed. Those edits would not land. The stash
            // commit records the files before the hook, including any edits by set-up.
            let command = format!(
                "{stage} && before=$(git stash create) && {} && {{ git --no-pager diff --exit-code \"${{before:-HEAD}}\" \
                 || {{ echo 'The hook changed the files as shown. Make that change.'; exit 1; }}; }}",
                format_call(hook)?
            );
            gates.push(Gate::new(PRE_COMMIT_GATE, command));
        }
        if let Some(hook) = &self.commit_message_hook {
            let message = self.build_message(unit.get_commit_title(), unit.get_waivers());
            let command = format!(
                "{stage} && file=$(git rev-parse --git-path COMMIT_EDITMSG) && printf '%s\\n' {} >\"$file\" \
                 && {{ {} \"$file\" || {{ echo 'The hook rejects the commit message. Give a new title in your result.'; exit 1; }}; }}",
                shlex::try_join(message.lines())?,
                format_call(hook)?
            );
            gates.push(Gate::new(COMMIT_MESSAGE_GATE, command));
        }
        Ok(gates)
    }
}

/// Returns the file that `hook` resolves to, and the directory of the files that it may run. husky's
/// hooks, in `.husky/_`, run those in the parent directory.
fn list_hook_paths(git: &Git, hook: &Path) -> impl Iterator<Item = PathBuf> {
    let directory = hook.ancestors().skip(1).find(|directory| !directory.ends_with("_"));
    let is_dedicated = |directory: &&Path| {
        [git.root(), git.common_dir(), &get_home_directory()]
            .iter()
            .all(|private_directory| !private_directory.starts_with(directory))
    };
    directory.filter(is_dedicated).map(Path::to_owned).into_iter().chain(hook.canonicalize())
}
