//! File system helpers: atomic writes, and safe access to directories that a child can write.
//!
//! The supervisor is not sandboxed, so it never follows a symlink that a child could have created.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::logging::LogError;

/// Serializes `value` as JSON and atomically replaces `path` with it.
pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_atomically(path, &serde_json::to_vec(value)?)
}

pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let temp_path = path.with_extension(format!("{}.new", uuid::Uuid::new_v4().simple()));
    write_file(&temp_path, bytes).inspect_err(|_| drop(fs::remove_file(&temp_path)))?;
    fs::rename(&temp_path, path).with_context(|| format_io_error("write", path))
}

/// Reads a JSON file. Returns `None` if it is missing, or empty as after a power failure.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Ok(bytes) if bytes.is_empty() => Ok(None),
        read_result => (read_result.map_err(anyhow::Error::from))
            .and_then(|bytes| Ok(Some(serde_json::from_slice(&bytes)?)))
            .with_context(|| format_io_error("read", path)),
    }
}

/// Reads an optional file. Returns no bytes if it is missing or unreadable.
pub(crate) fn read_or_empty(path: &Path) -> Vec<u8> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        result => result.ok_or_log(format_args!("read {}", path.display())).unwrap_or_default(),
    }
}

/// Writes `bytes` to `path`, creating the parent directory if it is missing.
pub(crate) fn write_file(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    if fs::write(path, &bytes).is_ok() {
        return Ok(());
    }
    create_directory(path.parent().unwrap_or(path))?;
    fs::write(path, bytes).with_context(|| format_io_error("write", path))
}

/// Opens `path` for appending or locking, creating it if it is missing.
pub(crate) fn open_for_append(path: &Path) -> Result<File> {
    OpenOptions::new()
        .append(true)
        .create(true)
        .open(path)
        .with_context(|| format_io_error("write", path))
}

#[derive(Clone, Copy)]
pub(crate) enum LockMode {
    Shared,
    Exclusive,
}

/// Locks `file` without blocking. Returns false if another holder prevents that.
pub(crate) fn try_lock(file: &File, mode: LockMode) -> Result<bool> {
    let result = match mode {
        LockMode::Shared => file.try_lock_shared(),
        LockMode::Exclusive => file.try_lock(),
    };
    match result {
        Ok(()) => Ok(true),
        Err(fs::TryLockError::WouldBlock) => Ok(false),
        Err(fs::TryLockError::Error(error)) => Err(error).context("cannot lock a file"),
    }
}

/// Creates a directory and its ancestors with mode 0700.
pub(crate) fn create_directory(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format_io_error("create", path))
}

/// Removes a file, symlink or directory tree, including read-only directories.
pub(crate) fn remove_path(path: &Path) -> Result<()> {
    let result = match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            restore_permissions(path);
            fs::remove_dir_all(path)
        }),
        Ok(_) => fs::remove_file(path),
    };
    result.with_context(|| format_io_error("remove", path))
}

/// Recursively grants the owner read access to files and full access to directories.
pub(crate) fn restore_permissions(path: &Path) {
    let Ok(metadata) = path.symlink_metadata() else { return };
    let (mode, required_mode) =
        (metadata.permissions().mode(), if metadata.is_dir() { 0o700 } else { 0o400 });
    if !metadata.is_symlink() && mode & required_mode != required_mode {
        fs::set_permissions(path, fs::Permissions::from_mode(mode | required_mode))
            .ok_or_log(format_args!("restore the permissions of {}", path.display()));
    }
    if metadata.is_dir() {
        list_directory(path).iter().for_each(|entry| restore_permissions(entry));
    }
}

/// Returns the sorted paths in `directory`, or none if it cannot be read.
pub(crate) fn list_directory(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub(crate) fn is_real_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// Reads a regular file of at most 1 MB. Returns `None` for a symlink, a pipe or a larger file.
pub(crate) fn read_regular_file(path: &Path) -> Option<Vec<u8>> {
    read_regular_file_up_to(path, 1_000_000)
}

pub(crate) fn read_regular_file_up_to(path: &Path, max_bytes: u64) -> Option<Vec<u8>> {
    let metadata = path.symlink_metadata().ok()?;
    (metadata.is_file() && metadata.len() <= max_bytes)
        .then(|| fs::read(path).ok_or_log(format_args!("read {}", path.display())))?
}

/// Removes `.` components. Returns `None` if `path` is empty or absolute, or contains `..` or
/// `.git`.
pub(crate) fn normalize_relative_path(path: &Path) -> Option<PathBuf> {
    let normalized: PathBuf =
        path.components().filter(|component| *component != Component::CurDir).collect();
    let is_allowed = |component| matches!(component, Component::Normal(name) if name != ".git");
    (normalized.components().all(is_allowed) && normalized != Path::new("")).then_some(normalized)
}

/// Prepares `root/relative` for writing: removes it, and makes each ancestor a real directory, not
/// a symlink.
pub(crate) fn prepare_destination(root: &Path, relative: &Path) -> Result<PathBuf> {
    let is_normalized =
        relative.components().all(|component| matches!(component, Component::Normal(_)));
    ensure!(is_normalized, "{} is not a path inside the repository", relative.display());
    let mut path = root.to_owned();
    for component in relative.components() {
        if !is_real_directory(&path) {
            remove_path(&path)?;
            create_directory(&path)?;
        }
        path.push(component);
    }
    remove_path(&path)?;
    Ok(path)
}

/// Calls `visit` with each file and symlink under `root/relative`, relative to `root`. Only a
/// top-level symlink is followed, because users link `.env` to a shared file.
pub(crate) fn walk_files(
    root: &Path,
    relative: &Path,
    visit: &mut dyn FnMut(&Path) -> Result<()>,
) -> Result<()> {
    let path = root.join(relative);
    if !path.is_dir() {
        return if path.is_file() { visit(relative) } else { Ok(()) };
    }
    for entry in list_directory(&path) {
        let child_path = relative.join(entry.file_name().unwrap_or_default());
        if entry.is_symlink() { visit(&child_path)? } else { walk_files(root, &child_path, visit)? }
    }
    Ok(())
}

/// Copies a file and its modification time, which git compares with the timestamps in an index.
pub(crate) fn copy_with_mtime(from: &Path, to: &Path) -> Result<()> {
    let copy = || -> io::Result<()> {
        fs::copy(from, to)?;
        File::open(to)?.set_modified(from.metadata()?.modified()?)
    };
    copy().with_context(|| format_io_error("copy", from))
}

pub(crate) fn format_io_error(operation: &str, path: &Path) -> String {
    format!("cannot {operation} {}", path.display())
}

/// Finds a file under `path` that was modified after `time`. Skips the index, which read-only git
/// commands rewrite.
pub(crate) fn find_modified_file(path: &Path, time: SystemTime) -> Option<PathBuf> {
    let metadata = path.symlink_metadata().ok()?;
    if metadata.is_dir() {
        return fs::read_dir(path)
            .ok()?
            .flatten()
            .find_map(|entry| find_modified_file(&entry.path(), time));
    }
    let mtime = metadata.modified().ok()?;
    // Ignore future timestamps, which come from extracted archives.
    let is_recent = time < mtime && mtime <= SystemTime::now();
    (is_recent && !path.ends_with(".git/index")).then(|| path.to_owned())
}
