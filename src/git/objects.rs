//! Reads commits, trees and blobs.

use anyhow::{Context, Result};
use git2::{Oid, Repository};

use super::repository::{Git, ignore_not_found};
use crate::error::error_with_hint;
use crate::ids::{CommitId, TreeId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub id: CommitId,
    pub tree: TreeId,
    /// Empty for a root commit, and at the boundary of a shallow clone.
    pub parents: Vec<CommitId>,
    /// The committer time, in seconds since the epoch.
    pub time: i64,
    pub message: String,
}

/// One entry of a tree object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeEntry {
    pub name: String,
    pub kind: TreeEntryKind,
    pub id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TreeEntryKind {
    File,
    Tree,
    Symlink,
    Submodule,
}

impl Git {
    /// Resolves `revision` to a commit, or `None` if it names no commit.
    pub fn find_commit(&self, revision: &str) -> Result<Option<Commit>> {
        let Some(id) = self.resolve_commit(revision)? else { return Ok(None) };
        self.with_repository(|repository| self.load_commit(repository, id)).map(Some)
    }

    pub fn read_commit(&self, id: &CommitId) -> Result<Commit> {
        let id = self.require_commit(id)?;
        self.with_repository(|repository| self.load_commit(repository, id))
    }

    /// Returns the content of `path` in `commit`, or `None` if it is not a blob.
    pub fn read_blob(&self, commit: &CommitId, path: &str) -> Result<Option<Vec<u8>>> {
        let Some(id) = self.find_blob_id(commit, path)? else { return Ok(None) };
        self.with_repository(|repository| {
            Ok(Some(self.load_or_fetch(id, || repository.find_blob(id))?.content().to_vec()))
        })
    }

    /// Returns the first of `paths` whose blob differs between `commits`, or exists in only one of them.
    pub fn find_first_changed_path<'a>(
        &self,
        [first, second]: [&CommitId; 2],
        paths: &[&'a str],
    ) -> Result<Option<&'a str>> {
        if first == second {
            return Ok(None);
        }
        for path in paths {
            if self.find_blob_id(first, path)? != self.find_blob_id(second, path)? {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// Lists the entries of directory `path` in `commit`. The root is `""`; a missing directory has no entries.
    pub fn list_tree(&self, commit: &CommitId, path: &str) -> Result<Vec<TreeEntry>> {
        let Some((TreeEntryKind::Tree, id)) = self.find_entry(commit, path)? else {
            return Ok(Vec::new());
        };
        self.with_repository(|repository| {
            let tree = self.load_or_fetch(id, || repository.find_tree(id))?;
            let entries = tree.iter().map(|entry| TreeEntry {
                name: String::from_utf8_lossy(entry.name_bytes()).into_owned(),
                kind: TreeEntryKind::from_mode(entry.filemode()),
                id: entry.id().to_string(),
            });
            Ok(entries.collect())
        })
    }

    /// Resolves `revision` to the id of a commit that exists in the repository.
    pub(super) fn resolve_commit(&self, revision: &str) -> Result<Option<Oid>> {
        // libgit2 implements only a part of the reflog, upstream and search syntax, and does not
        // stop at the shallow boundary in a linked worktree.
        let needs_git = revision.contains([':', '{'])
            || (revision.contains(['~', '^']) && self.is_linked_worktree() && self.is_shallow());
        if !needs_git {
            let is_full_id = parse_object_id(revision).is_some();
            let resolve_in_process = |repository: &Repository| {
                let object = repository.revparse_single(revision);
                Ok(ignore_not_found(object.and_then(|object| Ok(object.peel_to_commit()?.id()))))
            };
            let result = if is_full_id || revision.starts_with("refs/heads/") {
                self.with_repository(resolve_in_process)?
            } else {
                self.with_worktree_repository(resolve_in_process)?
            };
            match result {
                // git fetches a missing commit from the promisor remote.
                Ok(None) if is_full_id && self.is_partial_clone() => {}
                Ok(id) => return Ok(id),
                Err(error) => tracing::debug!(revision, %error, "resolving the revision with git"),
            }
        }
        // The suffix would become a part of the pattern in `:/text`, which always names a commit.
        let suffix = if revision.starts_with(":/") { "" } else { "^{commit}" };
        let command = self.command(["rev-parse", "--verify", "--quiet", "--end-of-options"]);
        let stdout = command.arg(format!("{revision}{suffix}")).output_if_success()?;
        Ok(stdout.as_deref().and_then(parse_object_id))
    }

    pub(super) fn require_commit(&self, id: &CommitId) -> Result<Oid> {
        self.resolve_commit(id.as_str())?
            .with_context(|| format!("commit {id} is not in the repository"))
    }

    pub(super) fn load_commit(&self, repository: &Repository, id: Oid) -> Result<Commit> {
        let commit = self.load_or_fetch(id, || repository.find_commit(id))?;
        let message = match commit.message_encoding() {
            Ok(None) => String::from_utf8_lossy(commit.message_raw_bytes()).into_owned(),
            // libgit2 does not convert a message from the encoding that its commit declares.
            _ => {
                let format = ["--no-commit-header", "--encoding=UTF-8", "--format=%B"];
                self.command(["rev-list", "-1", &id.to_string()]).args(format).output_text()? + "\n"
            }
        };
        Ok(Commit {
            id: CommitId::new(id.to_string()),
            tree: TreeId::new(commit.tree_id().to_string()),
            parents: commit.parent_ids().map(|id| CommitId::new(id.to_string())).collect(),
            time: commit.time().seconds(),
            message,
        })
    }

    /// Returns the kind and id of `path` in `commit`, or `None` if either does not exist.
    pub(super) fn find_entry(
        &self,
        commit: &CommitId,
        path: &str,
    ) -> Result<Option<(TreeEntryKind, Oid)>> {
        let commit = self.resolve_commit(commit.as_str())?;
        let Some(commit) = commit.filter(|_| !path.starts_with('/')) else { return Ok(None) };
        self.with_repository(|repository| {
            let (mut kind, mut id) =
                (TreeEntryKind::Tree, repository.find_commit(commit)?.tree_id());
            // `Tree::get_path` cannot distinguish a missing path from a tree that a partial clone lacks.
            for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
                if kind != TreeEntryKind::Tree {
                    return Ok(None);
                }
                let tree = self.load_or_fetch(id, || repository.find_tree(id))?;
                let Some(entry) = tree.get_name_bytes(name.as_bytes()) else { return Ok(None) };
                (kind, id) = (TreeEntryKind::from_mode(entry.filemode()), entry.id());
            }
            Ok(Some((kind, id)))
        })
    }

    /// Calls `load`. If object `id` is missing, lets git fetch it from the promisor remote and retries.
    pub(super) fn load_or_fetch<T>(
        &self,
        id: Oid,
        load: impl Fn() -> Result<T, git2::Error>,
    ) -> Result<T> {
        let try_load =
            || ignore_not_found(load()).with_context(|| format!("cannot read object {id}"));
        if let Some(object) = try_load()? {
            return Ok(object);
        }
        // The exit status is not needed, because the retry shows whether the object was fetched.
        self.command(["cat-file", "-e", &id.to_string()]).output()?;
        try_load()?.ok_or_else(|| {
            error_with_hint(
                format!("object {id} is not in the repository"),
                "in a partial clone, check that the remote can be reached; otherwise run `git fsck`",
            )
        })
    }

    fn find_blob_id(&self, commit: &CommitId, path: &str) -> Result<Option<Oid>> {
        Ok(self.find_entry(commit, path)?.filter(|(kind, _)| kind.is_blob()).map(|(_, id)| id))
    }
}

impl TreeEntry {
    pub(crate) fn is_directory(&self) -> bool {
        self.kind == TreeEntryKind::Tree
    }
}

impl TreeEntryKind {
    pub(super) fn from_mode(mode: i32) -> Self {
        match mode {
            0o040_000 => Self::Tree,
            0o120_000 => Self::Symlink,
            0o160_000 => Self::Submodule,
            _ => Self::File,
        }
    }

    pub(super) fn is_blob(self) -> bool {
        matches!(self, Self::File | Self::Symlink)
    }
}

/// Parses a full SHA-1 or SHA-256 object id.
pub(super) fn parse_object_id(hex: &str) -> Option<Oid> {
    let format = match hex.len() {
        40 => git2::ObjectFormat::Sha1,
        64 => git2::ObjectFormat::Sha256,
        _ => return None,
    };
    Oid::from_str_ext(hex, format).ok()
}
