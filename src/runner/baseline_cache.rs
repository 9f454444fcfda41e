//! The gates that have passed on a tree, shared by all plans of a repository and by `doctor`.
//!
//! Only passes are stored, so a failure is always checked again. An entry exists only if set-up
//! passed. It decides whether a baseline runs, and is never evidence for a merge.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};

use super::context::RunContext;
use crate::config::{Gate, detection};
use crate::executor::{self, JobKind};
use crate::git::Git;
use crate::ids::CommitId;
use crate::logging::LogError;
use crate::model::{ChildExit, GateStatus};
use crate::text::compute_digest;

const MAX_ENTRIES: usize = 100;
/// Its modification time is when a full baseline last ran.
const TIMESTAMP_FILE: &str = "last-baseline";
/// A baseline also leaves the seed of warm starts, whose dependencies expire after this time.
const MAX_BASELINE_AGE: Duration = Duration::from_hours(24);
/// Prefixes of variables that differ between terminals and logins, and that no build depends on.
const SESSION_VARIABLE_PREFIXES: [&str; 19] = [
    "COLORTERM",
    "COLUMNS",
    "DBUS_",
    "GPG_TTY",
    "ITERM_",
    "KITTY_",
    "LINES",
    "OLDPWD",
    "PWD",
    "SHIPCTL_",
    "SHLVL",
    "SSH_",
    "TERM",
    "TMUX",
    "VSCODE_",
    "WEZTERM_",
    "WINDOWID",
    "XDG_SESSION_",
    "_",
];

/// The cached passes of one tree, under the current settings and environment.
pub(super) struct CacheEntry {
    pub fingerprint: String,
    directory: PathBuf,
}

impl CacheEntry {
    pub(super) fn locate(context: &RunContext, commit: &CommitId) -> Result<Self> {
        let RunContext { git, config, .. } = context;
        let variables: BTreeMap<_, _> = env::vars_os()
            .filter(|(name, _)| {
                let name = name.to_string_lossy();
                !SESSION_VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            })
            .collect();
        let copied_files: Vec<_> = executor::expand_copy_patterns(git.root(), &config.copy)?
            .into_iter()
            .map(|path| {
                let metadata = git.root().join(&path).metadata().ok();
                (path, metadata.map(|metadata| (metadata.len(), metadata.modified().ok())))
            })
            .collect();
        let inputs = (
            env!("CARGO_PKG_VERSION"),
            git.read_commit(commit)?.tree,
            detection::resolve_setup_commands(git, config, commit)?,
            (copied_files, &config.sandbox, &config.executor, &config.services),
            variables,
        );
        Ok(Self {
            fingerprint: compute_digest(format!("{inputs:?}"), 32),
            directory: get_cache_directory(git),
        })
    }

    /// Returns `None` unless set-up has passed and a baseline has run within [`MAX_BASELINE_AGE`].
    pub(super) fn find_passed_gates(&self) -> Option<Vec<Gate>> {
        let metadata = self.directory.join(TIMESTAMP_FILE).metadata().ok()?;
        let age = metadata.modified().ok()?.elapsed().unwrap_or_default();
        self.read_passed_gates().filter(|_| age < MAX_BASELINE_AGE)
    }

    /// A damaged entry counts as missing.
    fn read_passed_gates(&self) -> Option<Vec<Gate>> {
        let path = Some(self.directory.join(&self.fingerprint)).filter(|path| path.exists())?;
        let bytes = fs::read(path).ok_or_log("read a cached baseline")?;
        serde_json::from_slice(&bytes).ok_or_log("parse a cached baseline")
    }

    /// Adds the gates that passed in `exit`, and removes whatever it contradicts.
    pub(super) fn record_exit(&self, kind: &JobKind, exit: &ChildExit) -> Result<()> {
        let path = self.directory.join(&self.fingerprint);
        match exit {
            ChildExit::GatesFinished(results) => {
                let mut gates = self.read_passed_gates().unwrap_or_default();
                gates.retain(|gate| results.iter().all(|result| result.gate != *gate));
                let passed = results.iter().filter(|result| result.status != GateStatus::Failed);
                gates.extend(passed.map(|result| result.gate.clone()));
                fs::create_dir_all(&self.directory)?;
                let file = tempfile::NamedTempFile::new_in(&self.directory)?;
                fs::write(file.path(), serde_json::to_vec(&gates)?)?;
                file.persist(path)?;
                if matches!(kind, JobKind::Baseline(_)) {
                    fs::write(self.directory.join(TIMESTAMP_FILE), &self.fingerprint)?;
                }
                self.remove_oldest_entries()
            }
            ChildExit::SetupFailed(_) | ChildExit::TimedOut if path.exists() => {
                Ok(fs::remove_file(path)?)
            }
            _ => Ok(()),
        }
    }

    fn remove_oldest_entries(&self) -> Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.directory)? {
            let entry = entry?;
            entries.push((entry.metadata()?.modified()?, entry.path()));
        }
        entries.sort();
        let excess_count = entries.len().saturating_sub(MAX_ENTRIES);
        entries[..excess_count].iter().try_for_each(|(_, path)| Ok(fs::remove_file(path)?))
    }
}

/// Removes every entry, so that the next run has a baseline and so leaves a new seed.
pub(crate) fn clear_baseline_cache(git: &Git) -> Result<()> {
    let directory = get_cache_directory(git);
    if directory.exists() {
        fs::remove_dir_all(&directory)
            .with_context(|| format!("cannot remove {}", directory.display()))?;
    }
    Ok(())
}

fn get_cache_directory(git: &Git) -> PathBuf {
    git.state_dir().join("baselines")
}
