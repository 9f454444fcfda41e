//! Opens libgit2 repository handles and reuses them across calls and threads.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, PoisonError};

use anyhow::{Context, Result};
use git2::{ConfigLevel, Repository, RepositoryOpenFlags, opts};

/// Files that libgit2 reads only once per handle, relative to the common directory.
const FILES_READ_ON_OPEN: [&str; 2] = ["shallow", "objects/info/alternates"];
const MAX_OBJECT_CACHE_BYTES: isize = 16 << 20;

/// The inode, size and modification time of each of `FILES_READ_ON_OPEN` that exists.
type FileVersions = [Option<(u64, u64, i64, i64)>; FILES_READ_ON_OPEN.len()];

/// Idle handles of one repository. A `git2::Repository` is not `Sync`, so each caller borrows its own.
///
/// Handles are opened on the common directory, because libgit2 ignores the `shallow` file when it
/// opens a linked worktree.
pub(super) struct RepositoryPool {
    common_dir: PathBuf,
    idle_handles: Mutex<Vec<(Repository, FileVersions)>>,
}

impl RepositoryPool {
    pub(crate) fn new(common_dir: &Path) -> Self {
        Self { common_dir: common_dir.to_owned(), idle_handles: Mutex::default() }
    }

    /// Calls `read` with an idle handle, or with a new one if none is idle and up to date.
    pub(crate) fn with_handle<T>(&self, read: impl FnOnce(&Repository) -> Result<T>) -> Result<T> {
        let lock_handles = || self.idle_handles.lock().unwrap_or_else(PoisonError::into_inner);
        let versions = self.read_file_versions();
        let idle_handle = lock_handles().pop();
        let repository = match idle_handle {
            Some((repository, versions_at_open)) if versions_at_open == versions => repository,
            _ => open_git_directory(&self.common_dir)?,
        };
        let result = read(&repository);
        lock_handles().push((repository, versions));
        result
    }

    fn read_file_versions(&self) -> FileVersions {
        FILES_READ_ON_OPEN.map(|name| {
            let metadata = self.common_dir.join(name).metadata().ok()?;
            Some((metadata.ino(), metadata.size(), metadata.mtime(), metadata.mtime_nsec()))
        })
    }
}

/// Opens exactly `git_dir`, without its working tree and regardless of `GIT_DIR` and related variables.
pub(crate) fn open_git_directory(git_dir: &Path) -> Result<Repository> {
    initialize_libgit2();
    let flags =
        RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::BARE;
    Repository::open_ext(git_dir, flags, std::iter::empty::<&Path>())
        .with_context(|| format!("cannot open the git directory {}", git_dir.display()))
}

/// Sets libgit2's global options. Must be called before any other use of git2.
pub(super) fn initialize_libgit2() {
    static INITIALIZED: Once = Once::new();
    INITIALIZED.call_once(|| {
        // SAFETY: every use of git2 waits for this `Once`, so no other thread accesses these options.
        let result = unsafe {
            // Like `git cat-file`, do not hash each object that is read.
            opts::strict_hash_verification(false);
            // libgit2 ignores `GIT_CONFIG_GLOBAL` and related variables, so `config` selects the files.
            [ConfigLevel::System, ConfigLevel::XDG, ConfigLevel::Global]
                .into_iter()
                .try_for_each(|level| opts::set_search_path(level, ""))
                // `discovery` lets git evaluate `safe.directory`.
                .and_then(|()| opts::set_verify_owner_validation(false))
                .and_then(|()| opts::set_extensions(&["partialclone"]))
                .and_then(|()| opts::set_cache_max_size(MAX_OBJECT_CACHE_BYTES))
        };
        if let Err(error) = result {
            tracing::warn!(%error, "cannot set libgit2's options");
        }
    });
}
