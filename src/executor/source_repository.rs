//! The repository that supplies objects to workspaces and receives their commits: the user's
//! repository, or its mirror on a remote host.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::ErrorCode;
use serde::{Deserialize, Serialize};

use super::step_directory::StepDirectory;
use super::{file_system, sandbox};
use crate::git::{Git, GitCommand, WITHOUT_HOOKS, open_git_directory};
use crate::home::{expand_tilde, get_home_directory, resolve_user_directory};
use crate::ids::{CommitId, StepKey, UnitRef};
use crate::logging::LogError;
use crate::text::compute_digest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SourceRepository {
    pub git_dir: PathBuf,
    /// The user's checkout. `None` for a mirror.
    pub checkout: Option<PathBuf>,
    /// Holds this repository's workspaces and its children's caches.
    #[serde(alias = "home")]
    pub state_directory: PathBuf,
}

/// Returns the directory for state that is stored outside every repository.
pub(crate) fn get_state_home() -> PathBuf {
    resolve_user_directory("XDG_STATE_HOME", ".local/state").join("shipctl")
}

impl SourceRepository {
    pub(crate) fn from_git(git: &Git) -> Self {
        // All worktrees of a repository share one ledger, so the name derives from the common
        // directory.
        let git_dir = git.common_dir();
        let named_directory =
            if git_dir.ends_with(".git") { git_dir.parent() } else { Some(git_dir) };
        let name = named_directory.and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let name: String = slug::slugify(name).chars().take(24).collect();
        let id = compute_digest(git_dir.as_os_str().as_encoded_bytes(), 8);
        Self {
            git_dir: git_dir.to_owned(),
            checkout: Some(git.root().to_owned()),
            state_directory: sandbox::canonicalize_lenient(&get_state_home())
                .join(format!("{name}-{id}")),
        }
    }

    /// Returns the mirror of repository `name` on a host whose state directory is `root`.
    pub(crate) fn for_mirror(root: &Path, name: &str) -> Self {
        let state_directory = root.join("mirrors").join(sanitize_name(name));
        Self { git_dir: state_directory.join("mirror.git"), checkout: None, state_directory }
    }

    /// Returns the id of this clone on remote hosts. It is random, because two users' paths can be
    /// equal.
    pub(crate) fn remote_repository_id(&self) -> Result<String> {
        let path = self.git_dir.join("shipctl/name");
        if !path.is_symlink() {
            let local_name = self.state_directory.file_name().unwrap_or_default().to_string_lossy();
            let name = format!("{local_name}-{}", &uuid::Uuid::new_v4().simple().to_string()[..8]);
            file_system::create_directory(&self.git_dir.join("shipctl"))?;
            // Creating a symlink is atomic, and fails if another process created it first.
            std::os::unix::fs::symlink(name.trim_start_matches('-'), &path)
                .ok_or_log("create the repository id");
        }
        let name =
            path.read_link().with_context(|| file_system::format_io_error("write", &path))?;
        Ok(name.to_string_lossy().into_owned())
    }

    pub(crate) fn build_git_command<'a>(
        &self,
        args: impl IntoIterator<Item = &'a str>,
    ) -> GitCommand {
        let directory = self.checkout.as_ref().filter(|checkout| checkout.is_dir());
        GitCommand::new(directory.unwrap_or(&self.git_dir)).env("GIT_DIR", &self.git_dir).args(args)
    }

    pub(crate) fn objects_directory(&self) -> PathBuf {
        self.git_dir.join("objects")
    }

    /// Contains all step directories, grouped by ledger, plan and unit.
    pub(crate) fn steps_directory(&self) -> PathBuf {
        self.git_dir.join("shipctl/steps")
    }

    pub(crate) fn get_step_directory(&self, ledger_id: &str, key: &StepKey) -> StepDirectory {
        let StepKey { owner, round, kind, sequence_number } = key;
        let name = sanitize_name(&format!("{sequence_number}-{kind}-{round}"));
        StepDirectory::new(self.unit_steps_directory(ledger_id, owner).join(name))
    }

    pub(crate) fn unit_steps_directory(&self, ledger_id: &str, unit: &UnitRef) -> PathBuf {
        self.steps_directory().join(sanitize_name(ledger_id)).join(format_unit_path(unit))
    }

    /// The repository's tags in `packed-refs` format, for builds that run `git describe`.
    pub(crate) fn tags_file(&self) -> PathBuf {
        self.state_directory.join("tags")
    }

    /// Resolves a configured path: `~` is the home directory, and a relative path starts at the
    /// checkout.
    pub(crate) fn resolve_path(&self, path: &Path) -> PathBuf {
        self.checkout.clone().unwrap_or_else(get_home_directory).join(expand_tilde(path))
    }

    /// Fetches the objects of `commits` that a partial clone lacks. A workspace has no credentials
    /// to fetch them itself.
    pub(crate) fn fetch_missing_objects(
        &self,
        promisor_remote: &str,
        commits: [&CommitId; 2],
    ) -> Result<()> {
        let listing =
            self.build_git_command(["rev-list", "--objects", "--no-walk", "--missing=print"]);
        let listing = listing.args(commits.map(CommitId::as_str)).output_text()?;
        let missing: Vec<_> = listing.lines().filter_map(|line| line.strip_prefix('?')).collect();
        if missing.is_empty() {
            return Ok(());
        }
        self.build_git_command([
            "-c",
            "fetch.negotiationAlgorithm=noop",
            "fetch",
            "--no-tags",
            "--stdin",
        ])
        .args(["--no-write-fetch-head", "--no-auto-gc", "--recurse-submodules=no"])
        .args(["--filter=blob:none", "--", promisor_remote])
        .stdin(missing.join("\n") + "\n")
        .run()
        .context("cannot fetch the files that this partial clone lacks")
    }

    /// Lists the commits whose parents a shallow repository lacks.
    pub(crate) fn list_shallow_commits(&self) -> Vec<CommitId> {
        let listing = file_system::read_or_empty(&self.git_dir.join("shallow"));
        String::from_utf8_lossy(&listing).lines().map(CommitId::new).collect()
    }

    /// Returns the commit that ref `name` points to, if the ref exists.
    pub(crate) fn read_ref(&self, name: &str) -> Result<Option<CommitId>> {
        match open_git_directory(&self.git_dir)?.refname_to_id(name) {
            Ok(id) => Ok(Some(CommitId::new(id.to_string()))),
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read the ref {name}")),
        }
    }

    /// Points ref `name` at `commit`, which protects the commit from pruning.
    pub(crate) fn update_ref(&self, name: &str, commit: &CommitId) -> Result<()> {
        self.build_git_command(WITHOUT_HOOKS).args(["update-ref", name, commit.as_str()]).run()
    }

    /// Creates ref `name` unless it exists. Returns true if it was created.
    pub(crate) fn create_ref(&self, name: &str, commit: &CommitId) -> bool {
        self.build_git_command(WITHOUT_HOOKS)
            .args(["update-ref", name, commit.as_str(), ""])
            .run()
            .ok_or_log(format_args!("create {name}"))
            .is_some()
    }
}

/// Returns the name of the ref that stores a step's head.
pub(crate) fn format_head_ref(ledger_id: &str, key: &StepKey) -> String {
    format!(
        "refs/shipctl/{}/{}/{}",
        sanitize_name(ledger_id),
        format_unit_path(&key.owner),
        key.sequence_number
    )
}

/// Returns `<plan>/<unit>`, for use in a path or a ref name.
pub(crate) fn format_unit_path(unit: &UnitRef) -> String {
    format!("{}/{}", sanitize_name(unit.plan.as_str()), sanitize_name(unit.unit.as_str()))
}

/// Makes `name` safe for paths and refs. Distinct names remain distinct.
fn sanitize_name(name: &str) -> String {
    let is_safe = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    let safe_name: String = name.chars().filter(is_safe).take(100).collect();
    if safe_name == name && !name.is_empty() {
        safe_name
    } else {
        format!("{safe_name}_{}", compute_digest(name, 8))
    }
}
