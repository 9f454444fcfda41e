//! Installs the pre-push hook, and computes the ranges that it checks.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::range::{RevisionRange, find_remote_default_commit};
use crate::error::{HintExt, error_with_hint};
use crate::git::{Commit, Git};
use crate::logging::LogError;
use crate::process::get_executable_path;

const BEGIN_MARKER: &str = "# >>> shipctl guard\n";
const END_MARKER: &str = "# <<< shipctl guard\n";
const SHEBANG: &str = "#!/bin/sh\n";
/// Runs the previous hook, which `install` renamed to `backup_path`.
const RUN_BACKUP_HOOK: &str =
    "[ ! -x \"$0.before-shipctl\" ] || exec \"$0.before-shipctl\" \"$@\"\n";

pub(crate) struct GuardHook {
    pub path: PathBuf,
    /// husky runs its files through `sh`, so they need no shebang and no executable bit.
    is_husky: bool,
    /// True if the file may be committed, and so must not contain a machine-specific path.
    is_shared: bool,
}

impl GuardHook {
    pub(crate) fn locate(git: &Git) -> Result<Self> {
        let hooks_directory = PathBuf::from(
            git.command(["rev-parse", "--path-format=absolute", "--git-path", "hooks"])
                .output_text()?,
        );
        let is_husky = hooks_directory.ends_with(".husky/_");
        let path = hooks_directory
            .parent()
            .filter(|_| is_husky)
            .unwrap_or(&hooks_directory)
            .join("pre-push");
        Ok(Self {
            is_shared: path.starts_with(git.root()) && !path.starts_with(git.common_dir()),
            path,
            is_husky,
        })
    }

    /// Prepends the guard block to a shell script. Any other hook is renamed and run after the
    /// guard.
    pub(crate) fn install(&self) -> Result<()> {
        let metadata = self.path.symlink_metadata().ok();
        let is_executable = metadata.as_ref().is_some_and(|metadata| {
            metadata.is_file() && (self.is_husky || metadata.permissions().mode() & 0o100 != 0)
        });
        let script = self.read_script().filter(|text| is_executable && is_shell_script(text));
        let script = match script {
            Some(script) => strip_guard_block(&script),
            None if metadata.is_none() => SHEBANG.to_owned(),
            None if self.backup_path().symlink_metadata().is_ok() => {
                return Err(error_with_hint(
                    format!(
                        "cannot back up the existing hook: {} already exists",
                        self.backup_path().display()
                    ),
                    "delete it, or merge it into the hook",
                ));
            }
            None => {
                fs::rename(&self.path, self.backup_path())
                    .with_context(|| self.format_write_error())?;
                format!("{SHEBANG}{RUN_BACKUP_HOOK}")
            }
        };
        let shebang_len = if script.starts_with("#!") {
            script.find('\n').map_or(script.len(), |end| end + 1)
        } else {
            0
        };
        let (shebang, rest) = script.split_at(shebang_len);
        let separator = if shebang.is_empty() || shebang.ends_with('\n') { "" } else { "\n" };
        self.write_script(&format!("{shebang}{separator}{}{rest}", self.render_guard_block()?))?;
        let mode = metadata
            .filter(|_| is_executable)
            .map_or(0o755, |metadata| metadata.permissions().mode());
        fs::set_permissions(&self.path, fs::Permissions::from_mode(mode))
            .with_context(|| self.format_write_error())
    }

    /// Restores the previous hook. Returns false if the guard block was not installed.
    pub(crate) fn uninstall(&self) -> Result<bool> {
        let Some(script) = self.read_script().filter(|script| script.contains(BEGIN_MARKER)) else {
            return Ok(false);
        };
        let rest = strip_guard_block(&script);
        match rest.strip_prefix(SHEBANG) {
            Some(RUN_BACKUP_HOOK) if self.backup_path().symlink_metadata().is_ok() => {
                fs::rename(self.backup_path(), &self.path)
                    .with_context(|| self.format_write_error())?
            }
            Some("" | RUN_BACKUP_HOOK) => {
                fs::remove_file(&self.path).with_context(|| self.format_write_error())?
            }
            _ => self.write_script(&rest)?,
        }
        Ok(true)
    }

    /// Git writes the refs to stdin once, so the block saves them and replays them to the rest of
    /// the hook.
    fn render_guard_block(&self) -> Result<String> {
        let executable_path = get_executable_path()?;
        let program = match self.is_shared && which::which("shipctl").is_ok() {
            true => "shipctl".to_owned(),
            false => format!(
                "{}\n[ -x \"$shipctl\" ] || shipctl=shipctl",
                shlex::try_quote(&executable_path.to_string_lossy())?
            ),
        };
        Ok(format!(
            "{BEGIN_MARKER}shipctl={program}\n\
             shipctl_refs=$(cat)\n\
             printf '%s\\n' \"$shipctl_refs\" | \"$shipctl\" hook pre-push -- \"$1\" || exit\n\
             [ -z \"$shipctl_refs\" ] || exec <<SHIPCTL_REFS\n$shipctl_refs\nSHIPCTL_REFS\n{END_MARKER}"
        ))
    }

    /// Returns `None` if the hook is missing, unreadable or not UTF-8.
    fn read_script(&self) -> Option<String> {
        fs::read_to_string(&self.path).ok_or_log(format_args!("read {}", self.path.display()))
    }

    fn write_script(&self, script: &str) -> Result<()> {
        let result = fs::create_dir_all(self.path.parent().unwrap_or(Path::new(".")))
            .and_then(|()| fs::write(&self.path, script));
        result
            .with_context(|| self.format_write_error())
            .with_hint("check `git config core.hooksPath`")
    }

    fn backup_path(&self) -> PathBuf {
        self.path.with_extension("before-shipctl")
    }

    fn format_write_error(&self) -> String {
        format!("cannot change {}", self.path.display())
    }
}

/// Parses the hook's stdin, `refs`. Returns each pushed ref with its range from the default branch
/// of `remote`.
pub(crate) fn parse_pushed_ranges(
    git: &Git,
    remote: &str,
    refs: &str,
) -> Result<Vec<(String, RevisionRange)>> {
    let mut ranges = Vec::new();
    let mut default_head = None;
    for line in refs.lines() {
        let [.., local, name, remote_id] = line.split(' ').collect::<Vec<_>>()[..] else {
            continue;
        };
        let Some(head) = git.find_commit(local)? else {
            tracing::debug!(name, "skipping a pushed ref that is deleted or is not a commit");
            continue;
        };
        if default_head.is_none() {
            default_head = Some(find_remote_default_head(git, remote)?);
        }
        let Some(base) = default_head.clone().flatten().or(git.find_commit(remote_id)?) else {
            tracing::debug!(name, remote, "skipping a pushed ref, because the remote has no base");
            continue;
        };
        ranges.extend(
            RevisionRange::try_from_merge_base(git, &base, &head)?
                .map(|range| (name.to_owned(), range)),
        );
    }
    Ok(ranges)
}

/// Returns `None` if `remote` is empty.
fn find_remote_default_head(git: &Git, remote: &str) -> Result<Option<Commit>> {
    if let Some(commit) = find_remote_default_commit(git, remote)? {
        return Ok(Some(commit));
    }
    let ls_remote_result = git
        .command(["ls-remote", "--", remote, "HEAD"])
        .with_timeout(Duration::from_secs(30))
        .output_text();
    let fetch_hint = "run `git fetch`, so that the guard can see the remote's default branch";
    let listing = ls_remote_result.with_hint(fetch_hint)?;
    let Some(id) = listing.split_whitespace().next() else { return Ok(None) };
    git.find_commit(id)?.map(Some).ok_or_else(|| {
        error_with_hint(
            "the remote's default branch has commits that are missing from this clone",
            fetch_hint,
        )
    })
}

fn is_shell_script(script: &str) -> bool {
    let Some(interpreter) = script.lines().next().and_then(|line| line.strip_prefix("#!")) else {
        return !script.contains('\0');
    };
    interpreter.split([' ', '/']).any(|word| matches!(word, "sh" | "bash" | "dash" | "zsh"))
}

fn strip_guard_block(script: &str) -> String {
    let surrounding_text = script
        .split_once(BEGIN_MARKER)
        .and_then(|(before, rest)| Some((before, rest.split_once(END_MARKER)?.1)));
    surrounding_text.map_or_else(|| script.to_owned(), |(before, after)| format!("{before}{after}"))
}
