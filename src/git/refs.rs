//! Branches, worktrees and the user's identity.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::command::{GitCommand, WITHOUT_HOOKS};
use super::pool::initialize_libgit2;
use super::repository::Git;
use crate::crash_points;
use crate::error::error_with_hint;
use crate::ids::{BranchName, CommitId};
use crate::logging::LogError;

/// The version that introduced `git merge-tree --write-tree`.
const MIN_GIT_VERSION: (u32, u32) = (2, 38);

impl Git {
    /// Returns git's version, or fails if it is older than `MIN_GIT_VERSION`.
    pub fn check_version(&self) -> Result<String> {
        let stdout = self.command(["version"]).output_text()?;
        let version = stdout.split_whitespace().nth(2).unwrap_or_default();
        let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
        if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < MIN_GIT_VERSION {
            return Err(error_with_hint(
                format!("git {version} is too old"),
                "install git 2.38 or later",
            ));
        }
        Ok(version.to_owned())
    }

    /// Returns the configured committer name and email. An identity that git derives from the host
    /// name is rejected.
    pub fn read_identity(&self) -> Result<(String, String)> {
        let ident = self
            .command(["-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"])
            .output_text()
            .ok_or_log("read the committer identity");
        let parts = ident.as_deref().and_then(|ident| ident.split_once('>')?.0.split_once(" <"));
        parts.map(|(name, email)| (name.to_owned(), email.to_owned())).ok_or_else(|| {
            error_with_hint(
                "git has no identity to commit with",
                "set `git config user.name` and `git config user.email`",
            )
        })
    }

    /// Returns the branch that is checked out, even if it has no commit, or `None` if HEAD is detached.
    pub fn read_current_branch(&self) -> Result<Option<BranchName>> {
        self.with_worktree_repository(|repository| {
            let head = repository.find_reference("HEAD")?;
            let name =
                head.symbolic_target_bytes().and_then(|name| name.strip_prefix(b"refs/heads/"));
            Ok(name.map(|name| BranchName::new(String::from_utf8_lossy(name))))
        })
    }

    pub fn find_branch_head(&self, branch: &BranchName) -> Result<Option<CommitId>> {
        Ok(self.resolve_commit(&branch.to_full_ref())?.map(|id| CommitId::new(id.to_string())))
    }

    pub fn check_branch_name(&self, branch: &BranchName) -> Result<()> {
        initialize_libgit2();
        // Unlike git, libgit2 accepts the DEL character.
        let is_valid = !branch.as_str().contains(|character: char| character.is_ascii_control())
            && git2::Reference::is_valid_name(&branch.to_full_ref());
        if !is_valid || branch.as_str().starts_with('-') || branch.as_str() == "HEAD" {
            return Err(error_with_hint(
                format!("`{branch}` is not a valid branch name"),
                "name a branch such as `main`",
            ));
        }
        Ok(())
    }

    /// Returns the head of the remote-tracking branch named `branch`, preferring `origin`.
    pub fn find_remote_head(&self, branch: &BranchName) -> Result<Option<CommitId>> {
        let entries = self.read_config()?;
        let names =
            entries.iter().filter_map(|entry| entry.key.strip_prefix("remote.")?.rsplit_once('.'));
        let mut remotes: Vec<_> = names.map(|(name, _)| name).collect();
        remotes.sort_by_key(|&remote| (remote != "origin", remote));
        remotes.dedup();
        for remote in remotes {
            if let Some(head) = self.find_commit(&format!("refs/remotes/{remote}/{branch}"))? {
                return Ok(Some(head.id));
            }
        }
        Ok(None)
    }

    /// Sets `branch` to `new_head` if it is at `expected_head` (`None`: it must not exist). Returns
    /// whether it was updated.
    pub fn update_branch(
        &self,
        branch: &BranchName,
        expected_head: Option<&CommitId>,
        new_head: &CommitId,
    ) -> Result<bool> {
        let old = expected_head.map_or("", CommitId::as_str);
        let update = ["update-ref", "-m", "shipctl", &branch.to_full_ref(), new_head.as_str(), old];
        match crash_points::with_crash_points(|| self.command(WITHOUT_HOOKS).args(update).run()) {
            Ok(()) => Ok(true),
            Err(_) if self.find_branch_head(branch)?.as_ref() != expected_head => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Creates `refs/shipctl/<name>`, so that `commit` is not garbage-collected.
    pub fn pin_commit(&self, name: &str, commit: &CommitId) -> Result<()> {
        let update = ["update-ref", &format!("refs/shipctl/{name}"), commit.as_str()];
        crash_points::with_crash_points(|| self.command(WITHOUT_HOOKS).args(update).run())
    }

    /// Returns the worktree in which `branch` is checked out. Fails if a worktree is rebasing it.
    pub fn find_worktree(&self, branch: &BranchName) -> Result<Option<PathBuf>> {
        let current_branch = self.read_current_branch()?;
        if current_branch.as_ref() == Some(branch) {
            return Ok(Some(self.root().to_owned()));
        }
        if current_branch.is_some() && !self.common_dir().join("worktrees").exists() {
            return Ok(None);
        }
        let listing = self.command(["worktree", "list", "--porcelain", "-z"]).output_bytes()?;
        let expected_field = format!("branch {}", branch.to_full_ref());
        let mut directory = Path::new("");
        for field in listing.split(|&byte| byte == 0) {
            if let Some(path) = field.strip_prefix(b"worktree ") {
                directory = Path::new(OsStr::from_bytes(path));
            } else if field == expected_field.as_bytes()
                // For a repository created with `--separate-git-dir`, git lists the git directory.
                && (is_checkout(directory) || directory == self.common_dir())
            {
                return Ok(Some(directory.to_owned()));
            } else if field == b"detached"
                && is_checkout(directory)
                && is_rebasing(directory, branch)?
            {
                let cause = format!("{branch} is being rebased in {}", directory.display());
                return Err(error_with_hint(cause, "finish or abort the rebase"));
            }
        }
        Ok(None)
    }
}

/// git still lists a worktree whose directory was deleted manually.
fn is_checkout(directory: &Path) -> bool {
    directory.join(".git").exists()
}

/// A worktree that is rebasing `branch` has a detached HEAD, and updates the branch when the rebase
/// ends.
fn is_rebasing(checkout: &Path, branch: &BranchName) -> Result<bool> {
    let git_dir = PathBuf::from(
        GitCommand::new(checkout).args(["rev-parse", "--absolute-git-dir"]).output_text()?,
    );
    let read_head_name =
        |directory| std::fs::read_to_string(git_dir.join(directory).join("head-name"));
    Ok(["rebase-merge", "rebase-apply"]
        .into_iter()
        .flat_map(read_head_name)
        .any(|name| name.trim() == branch.to_full_ref()))
}
