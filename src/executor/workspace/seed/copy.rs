//! Copies directory trees between a checkout and the seed.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::executor::file_system;

/// Copies each of `paths` from `from` to `to`, or none of them. No destination may exist.
pub(super) fn copy_paths(from: &Path, to: &Path, paths: &[PathBuf]) -> Result<()> {
    let copy_path =
        |path: &PathBuf| copy_tree(&from.join(path), &file_system::prepare_destination(to, path)?);
    let result = paths.iter().try_for_each(copy_path);
    if result.is_err() {
        remove_paths(to, paths)?;
    }
    result
}

pub(super) fn remove_paths(root: &Path, paths: &[PathBuf]) -> Result<()> {
    paths.iter().try_for_each(|path| file_system::prepare_destination(root, path).map(drop))
}

/// True if `root/path` does not exist, and its parent is a directory that no symlink leads to.
pub(super) fn is_vacant(root: &Path, path: &Path) -> bool {
    root.join(path).symlink_metadata().is_err()
        && path.ancestors().skip(1).all(|parent| file_system::is_real_directory(&root.join(parent)))
}

/// Preserves symlinks, and the modes and modification times of files. `fs::copy` clones a file on
/// file systems with copy-on-write, such as APFS, Btrfs and XFS.
fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    let describe_error = || file_system::format_io_error("copy", from);
    let file_type = from.symlink_metadata().with_context(describe_error)?.file_type();
    if file_type.is_dir() {
        fs::create_dir(to).with_context(describe_error)?;
        let entries: Vec<_> =
            fs::read_dir(from).and_then(Iterator::collect).with_context(describe_error)?;
        entries
            .par_iter()
            .try_for_each(|entry| copy_tree(&entry.path(), &to.join(entry.file_name())))
    } else if file_type.is_symlink() {
        symlink(from.read_link()?, to).with_context(describe_error)
    } else if file_type.is_file() {
        file_system::copy_with_mtime(from, to)
    } else {
        Ok(())
    }
}
