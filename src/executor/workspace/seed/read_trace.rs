//! Finds the files that a process read and the directories that it listed, from access times.
//!
//! Under `relatime` and on APFS, a read updates an access time that is older than the modification
//! time. So the trace resets every access time first.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;

/// In seconds since the epoch.
const RESET_ACCESS_TIME: i64 = 1;

pub(super) struct ReadTrace {
    root: PathBuf,
    /// Relative to `root`. The empty path is `root` itself.
    paths: BTreeSet<PathBuf>,
}

impl ReadTrace {
    /// Traces `files` and their ancestors. Fails if the file system does not record reads.
    pub(super) fn start<'a>(root: &Path, files: impl Iterator<Item = &'a Path>) -> Result<Self> {
        // `nodiratime` disables only the access times of directories, and `noatime` implies it.
        reset_access_time(root)?;
        fs::read_dir(root)?.next();
        ensure!(was_accessed(root), "the file system does not record access times");
        let paths: BTreeSet<_> = files.flat_map(Path::ancestors).map(Path::to_owned).collect();
        paths.iter().try_for_each(|path| reset_access_time(&root.join(path)))?;
        Ok(Self { root: root.to_owned(), paths })
    }

    /// Returns the paths that were read, listed, linked or removed since the start.
    pub(super) fn list_accessed_paths(self) -> BTreeSet<PathBuf> {
        self.paths.into_iter().filter(|path| was_accessed(&self.root.join(path))).collect()
    }
}

fn reset_access_time(path: &Path) -> Result<()> {
    let access_time = TimeSpec::new(RESET_ACCESS_TIME, 0);
    Ok(utimensat(
        AT_FDCWD,
        path,
        &access_time,
        &TimeSpec::UTIME_OMIT,
        UtimensatFlags::NoFollowSymlink,
    )?)
}

fn was_accessed(path: &Path) -> bool {
    path.symlink_metadata().map_or(true, |metadata| {
        metadata.atime() != RESET_ACCESS_TIME || (metadata.is_file() && metadata.nlink() > 1)
    })
}
