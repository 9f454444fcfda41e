//! The ignored files in a work tree.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::sandboxed_git::SandboxedGit;
use crate::executor::file_system;

/// Lists the ignored paths. A fully ignored directory is one entry.
pub(crate) fn list_ignored_paths(git: &SandboxedGit) -> Result<Vec<PathBuf>> {
    let arguments =
        ["ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard"];
    git.read_paths(git.create_command(arguments))
}

/// Lists the untracked paths, ignored or not. A directory without tracked files is one entry.
pub(crate) fn list_untracked_paths(git: &SandboxedGit) -> Result<Vec<PathBuf>> {
    let paths =
        git.read_paths(git.create_command(["ls-files", "-z", "--others", "--directory"]))?;
    Ok(paths.iter().map(|path| path.components().collect()).collect())
}

/// Moves back the ignored files that shipctl 0.1.0 moved to `quarantine_directory` to run gates.
pub(crate) fn restore_ignored_files(work_tree: &Path, quarantine_directory: &Path) -> Result<()> {
    let mut directories = vec![PathBuf::new()];
    while let Some(directory) = directories.pop() {
        for entry in file_system::list_directory(&quarantine_directory.join(&directory)) {
            let path = directory.join(entry.file_name().unwrap_or_default());
            if file_system::is_real_directory(&entry)
                && file_system::is_real_directory(&work_tree.join(&path))
            {
                directories.push(path);
            } else {
                move_path(quarantine_directory, &path, work_tree)?;
            }
        }
    }
    file_system::remove_path(quarantine_directory)
}

fn move_path(from: &Path, path: &Path, to: &Path) -> Result<()> {
    let (source, target) = (from.join(path), file_system::prepare_destination(to, path)?);
    let result = fs::rename(&source, &target).or_else(|_| {
        file_system::restore_permissions(source.parent().unwrap_or(from));
        fs::rename(&source, &target)
    });
    result.with_context(|| file_system::format_io_error("move", &source))
}
