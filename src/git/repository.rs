//! The `Git` type. The other files of this module add its operations.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use git2::Repository;

use super::command::GitCommand;
use super::discovery::{RepositoryPaths, discover_paths};
use super::pool::{RepositoryPool, open_git_directory};

/// A repository with a working tree. Clones are cheap and share their libgit2 handles.
#[derive(Clone)]
pub struct Git {
    paths: Arc<RepositoryPaths>,
    pool: Arc<RepositoryPool>,
}

impl Git {
    /// Opens the repository whose working tree contains `directory`.
    pub fn discover(directory: &Path) -> Result<Self> {
        let paths = discover_paths(directory)?;
        Ok(Self { pool: Arc::new(RepositoryPool::new(&paths.common_dir)), paths: Arc::new(paths) })
    }

    /// The root directory of the user's checkout.
    pub fn root(&self) -> &Path {
        &self.paths.root
    }

    /// The git directory that all worktrees of the repository share.
    pub fn common_dir(&self) -> &Path {
        &self.paths.common_dir
    }

    /// The directory that holds the ledger, the lock files and the step directories.
    pub fn state_dir(&self) -> PathBuf {
        self.common_dir().join("shipctl")
    }

    pub fn is_shallow(&self) -> bool {
        self.common_dir().join("shallow").exists()
    }

    /// Builds a git command that runs in the root directory of the checkout.
    pub fn command<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> GitCommand {
        GitCommand::new(self.root()).args(args)
    }

    pub(super) fn is_linked_worktree(&self) -> bool {
        self.paths.git_dir != self.paths.common_dir
    }

    pub(super) fn is_partial_clone(&self) -> bool {
        let packs = fs::read_dir(self.common_dir().join("objects/pack"));
        let mut packs = packs.into_iter().flatten().flatten();
        packs.any(|pack| pack.path().extension() == Some("promisor".as_ref()))
    }

    /// Calls `read` with a handle for objects, history and the refs that all worktrees share.
    pub(super) fn with_repository<T>(
        &self,
        read: impl FnOnce(&Repository) -> Result<T>,
    ) -> Result<T> {
        self.pool.with_handle(read)
    }

    /// Calls `read` with a handle that resolves `HEAD` and other per-worktree refs for this checkout.
    pub(super) fn with_worktree_repository<T>(
        &self,
        read: impl FnOnce(&Repository) -> Result<T>,
    ) -> Result<T> {
        if self.is_linked_worktree() {
            read(&open_git_directory(&self.paths.git_dir)?)
        } else {
            self.with_repository(read)
        }
    }
}

/// Converts libgit2's "not found" error to `None`.
pub(super) fn ignore_not_found<T>(
    result: Result<T, git2::Error>,
) -> Result<Option<T>, git2::Error> {
    match result {
        Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(None),
        result => result.map(Some),
    }
}
