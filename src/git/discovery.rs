//! Finds the repository that contains a directory.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use git2::{Repository, RepositoryOpenFlags};

use super::command::GitCommand;
use super::pool::initialize_libgit2;
use crate::error::{HintExt, error_with_hint};

/// Canonical absolute paths.
#[derive(Debug, PartialEq)]
pub(super) struct RepositoryPaths {
    /// The root of the working tree.
    pub root: PathBuf,
    /// Holds `HEAD`. It differs from `common_dir` only in a linked worktree.
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
}

/// `GIT_DIR` and related variables are ignored, so a hook finds the repository of its directory.
pub(super) fn discover_paths(directory: &Path) -> Result<RepositoryPaths> {
    discover_in_process(directory).or_else(|error| {
        tracing::debug!("discovering the repository with git: {error:#}");
        discover_with_git(directory)
    })
}

/// Succeeds only for a conventional checkout that the current user owns. For any other, git decides:
/// it evaluates `safe.directory` and `core.worktree`, and words the error.
pub(super) fn discover_in_process(directory: &Path) -> Result<RepositoryPaths> {
    initialize_libgit2();
    let directory = directory.canonicalize()?;
    let root = (directory.ancestors().find(|ancestor| ancestor.join(".git").exists()))
        .context("no parent directory contains .git")?;
    ensure_owned(root)?;
    ensure_owned(&root.join(".git"))?;
    let ceilings = std::env::var_os("GIT_CEILING_DIRECTORIES").unwrap_or_default();
    let ceilings = std::env::split_paths(&ceilings);
    let repository = Repository::open_ext(&directory, RepositoryOpenFlags::empty(), ceilings)?;
    let paths = RepositoryPaths {
        root: repository.workdir().context("the repository is bare")?.canonicalize()?,
        git_dir: repository.path().canonicalize()?,
        common_dir: repository.commondir().canonicalize()?,
    };
    ensure_owned(&paths.git_dir)?;
    ensure!(paths.root == root, "the working tree is recorded as {}", paths.root.display());
    ensure!(!directory.starts_with(&paths.common_dir), "the directory is in the git directory");
    let has_line_break = |path: &Path| path.as_os_str().as_encoded_bytes().contains(&b'\n');
    ensure!(!has_line_break(root) && !has_line_break(&paths.git_dir), "a path has a line break");
    Ok(paths)
}

fn ensure_owned(path: &Path) -> Result<()> {
    let owner = path.symlink_metadata()?.uid();
    ensure!(owner == nix::unistd::geteuid().as_raw(), "user {owner} owns {}", path.display());
    Ok(())
}

pub(super) fn discover_with_git(directory: &Path) -> Result<RepositoryPaths> {
    let stdout = GitCommand::new(directory)
        .args(["rev-parse", "--path-format=absolute"])
        .args(["--show-toplevel", "--git-dir", "--git-common-dir"])
        .output_text()
        .map_err(|error| {
            if error.to_string().contains("not a git repository (or any") {
                anyhow!("{} is not in a git repository", directory.display())
            } else {
                error
            }
        })
        .with_hint("run shipctl inside a git checkout, or start one with `git init`")?;
    let [root, git_dir, common_dir] = stdout.split('\n').collect::<Vec<_>>()[..] else {
        let cause = "the repository path contains a line break, which git does not support";
        return Err(error_with_hint(cause, "rename the directory"));
    };
    Ok(RepositoryPaths {
        root: root.into(),
        git_dir: git_dir.into(),
        common_dir: common_dir.into(),
    })
}
