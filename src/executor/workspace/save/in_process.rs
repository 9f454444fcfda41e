//! Commits a few ordinary files directly to the source repository, which saves four git processes.
//!
//! No object or setting is read from the workspace's git directories. The index only selects files:
//! their content comes from the work tree and must hash to the indexed id, and the trees and the
//! commit are built here. Anything that `git fsck` would have to examine is an error, after which
//! the caller uses the git program.

use anyhow::{Context, Result, ensure};
use git2::{Index, IndexEntry, IndexTime, Oid, Signature};

use crate::executor::workspace::index_file::{EXECUTABLE_MODE, REGULAR_MODE, read_blob};
use crate::executor::workspace::sandboxed_git::SandboxedGit;
use crate::git::open_git_directory;
use crate::ids::CommitId;

/// From this number of files, git stores a pack instead of loose objects.
const MAX_CHANGED_FILES: usize = 100;

/// Commits the staged files on top of `parent`, which must be in the source repository, and points
/// `ref_name` at the commit. Returns `None`, and writes no ref, if they equal those of `parent`.
pub(crate) fn commit_staged_files(
    git: &SandboxedGit,
    parent: &CommitId,
    message: &str,
    ref_name: &str,
) -> Result<Option<CommitId>> {
    ensure!(!git.spec.settings.requires_git_program, "a setting controls how objects are written");
    check_identity_variables()?;
    let repository = open_git_directory(&git.spec.source.git_dir)?;
    let format = repository.object_format();
    let parent = repository.find_commit(Oid::from_str_ext(parent.as_str(), format)?)?;
    let mut index = Index::new_ext(format)?;
    index.read_tree(&parent.tree()?)?;

    let mut staged_entries = git.read_index()?.entries;
    let mut removed_paths = Vec::new();
    for entry in index.iter() {
        match staged_entries.get(&entry.path) {
            None => removed_paths.push(entry.path),
            Some(staged) if (staged.mode, staged.id) == (entry.mode, entry.id) => {
                staged_entries.remove(&entry.path);
            }
            Some(_) => {}
        }
    }
    let change_count = staged_entries.len() + removed_paths.len();
    if change_count == 0 {
        return Ok(None);
    }
    ensure!(change_count < MAX_CHANGED_FILES, "{change_count} files changed");

    for path in removed_paths {
        index.remove_path(str::from_utf8(&path)?.as_ref())?;
    }
    for (path, staged) in staged_entries {
        let name = path.escape_ascii();
        ensure!(is_ordinary_path(&path), "the path {name} needs git's checks");
        ensure!(matches!(staged.mode, REGULAR_MODE | EXECUTABLE_MODE), "{name} is not a file");
        let content = read_blob(&git.work_tree, &path, staged.id)
            .with_context(|| format!("{name} is large or was converted by a filter"))?;
        index.add(&create_entry(path, staged.mode, repository.blob(&content)?))?;
    }

    let tree = repository.find_tree(index.write_tree_to(&repository)?)?;
    let signature = Signature::now(&git.spec.job.identity.name, &git.spec.job.identity.email)?;
    let message = git2::message_prettify(message, None)?;
    let commit = repository.commit(None, &signature, &signature, &message, &tree, &[&parent])?;
    repository.reference(ref_name, commit, true, "shipctl")?;
    tracing::debug!(%commit, ref_name, change_count, "committed in-process");
    Ok(Some(CommitId::new(commit.to_string())))
}

/// Fails if a variable overrides the author or committer, which only `git commit` applies.
fn check_identity_variables() -> Result<()> {
    for (name, _) in std::env::vars_os() {
        let name = name.to_string_lossy();
        let sets_identity = name.starts_with("GIT_AUTHOR_") || name.starts_with("GIT_COMMITTER_");
        ensure!(!sets_identity, "{name} is set");
    }
    Ok(())
}

/// True if no file system can read a component of `path` as `..`, `.git` or a file whose content git
/// validates, such as `.gitmodules`. Their HFS+ and NTFS aliases need a character not allowed here.
fn is_ordinary_path(path: &[u8]) -> bool {
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b" +,-.=@_()[]".contains(byte);
    path.split(|&byte| byte == b'/').all(|component| {
        !matches!(component, b"" | b"." | b"..")
            && component.iter().all(is_allowed)
            && !component.to_ascii_lowercase().starts_with(b".git")
    })
}

fn create_entry(path: Vec<u8>, mode: u32, id: Oid) -> IndexEntry {
    let time = IndexTime::new(0, 0);
    IndexEntry {
        ctime: time,
        mtime: time,
        dev: 0,
        ino: 0,
        mode,
        uid: 0,
        gid: 0,
        file_size: 0,
        id,
        flags: 0,
        flags_extended: 0,
        path,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_that_git_must_check_are_not_ordinary() {
        for path in ["a", "src/main.rs", "app/[id]/(group)/page 1.tsx", ".env.example"] {
            assert!(is_ordinary_path(path.as_bytes()), "{path}");
        }
        let special_paths = [
            "",
            "/a",
            "a//b",
            "a/../b",
            "a/.GIT/b",
            ".gitmodules",
            "git~1/a",
            "a\\b",
            ".g\u{200c}it",
        ];
        for path in special_paths {
            assert!(!is_ordinary_path(path.as_bytes()), "{path}");
        }
    }
}
