//! The files that differ between two states of the repository, and their contents.
//!
//! Only regular files are compared. A file that becomes a symlink or a submodule is reported as
//! deleted.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use git2::{Oid, Repository};

use super::command::GitCommand;
use super::objects::{TreeEntryKind, parse_object_id};
use super::repository::Git;
use crate::error::error_with_hint;
use crate::ids::CommitId;

/// A path whose file was added, changed or deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    pub path: String,
    pub before: Option<BlobLocation>,
    pub after: Option<BlobLocation>,
}

/// The location of one version of a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum BlobLocation {
    /// In the object store, under this id.
    Stored(String),
    OnDisk(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BlobContent {
    Bytes(Vec<u8>),
    TooLarge,
}

impl Git {
    /// Returns the changes from `base` to `head`, sorted by path. Subtrees with equal ids are not
    /// read.
    pub fn diff_commits(&self, base: &CommitId, head: &CommitId) -> Result<Vec<FileChange>> {
        let (base, head) = (self.require_commit(base)?, self.require_commit(head)?);
        self.with_repository(|repository| {
            let find_tree_id = |id| repository.find_commit(id).map(|commit| Some(commit.tree_id()));
            self.diff_trees(repository, String::new(), [find_tree_id(base)?, find_tree_id(head)?])
        })
    }

    /// Lists every file at or under `path` in `commit`. The root is `""`.
    pub fn list_files_under(
        &self,
        commit: &CommitId,
        path: &str,
    ) -> Result<Vec<(String, BlobLocation)>> {
        let tree_id = match self.find_entry(commit, path)? {
            Some((TreeEntryKind::Tree, id)) => id,
            Some((kind, id)) if kind.is_blob() => {
                return Ok(vec![(path.to_owned(), BlobLocation::Stored(id.to_string()))]);
            }
            _ => return Ok(Vec::new()),
        };
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        let added = self.with_repository(|repository| {
            self.diff_trees(repository, prefix, [None, Some(tree_id)])
        })?;
        Ok(added.into_iter().filter_map(|change| Some((change.path, change.after?))).collect())
    }

    /// Returns the changes from `base` to the index.
    pub fn diff_index(&self, base: &CommitId) -> Result<Vec<FileChange>> {
        let mut command = self.command(["diff-index", "--cached"]);
        // `git commit -a` and `git commit PATH` pass a temporary index to their hooks.
        if let Some(index) = std::env::var_os("GIT_INDEX_FILE") {
            command = command.env("GIT_INDEX_FILE", std::path::absolute(index)?);
        }
        self.run_diff_index(command, base)
    }

    /// Returns the changes from `base` to the working tree, including untracked files that are not
    /// ignored.
    pub fn diff_working_tree(&self, base: &CommitId) -> Result<Vec<FileChange>> {
        let tracked = self.run_diff_index(self.command(["diff-index"]), base)?;
        let mut changes: BTreeMap<_, _> =
            tracked.into_iter().map(|change| (change.path.clone(), change)).collect();
        for (path, blob) in self.run_ls_files(&[])? {
            let added = FileChange { path: path.clone(), before: None, after: None };
            changes.entry(path).or_insert(added).after = Some(blob);
        }
        Ok(changes.into_values().collect())
    }

    /// Lists the files in the working tree that are tracked, or untracked and not ignored.
    pub fn list_working_files(&self) -> Result<Vec<(String, BlobLocation)>> {
        self.run_ls_files(&["--cached", "--deduplicate"])
    }

    /// Reads `blobs` in order. A blob over `max_bytes` is `TooLarge`; an unreadable one is an
    /// error.
    pub fn read_contents(
        &self,
        blobs: &[&BlobLocation],
        max_bytes: usize,
    ) -> Result<Vec<BlobContent>> {
        let read_content = |blob: &&BlobLocation| match blob {
            BlobLocation::Stored(id) => self.read_stored_content(id, max_bytes),
            BlobLocation::OnDisk(path) => {
                let error_context = || format!("cannot read {}", path.display());
                if path.metadata().with_context(error_context)?.len() > max_bytes as u64 {
                    return Ok(BlobContent::TooLarge);
                }
                fs::read(path).map(BlobContent::Bytes).with_context(error_context)
            }
        };
        blobs.iter().map(read_content).collect()
    }

    /// In a partial clone, fetches the changed blobs in one request instead of one request per
    /// read.
    pub fn fetch_changed_blobs(&self, base: &CommitId, head: &CommitId) -> Result<()> {
        if self.is_partial_clone() {
            // A blob that this fails to fetch is reported when it is read.
            self.command(["diff-tree", "-r", "--shortstat", base.as_str(), head.as_str()])
                .output()?;
        }
        Ok(())
    }

    fn read_stored_content(&self, id: &str, max_bytes: usize) -> Result<BlobContent> {
        let id = parse_object_id(id).with_context(|| format!("`{id}` is not an object id"))?;
        self.with_repository(|repository| {
            let objects = repository.odb()?;
            let (size, _) = self.load_or_fetch(id, || objects.read_header(id))?;
            if size > max_bytes {
                return Ok(BlobContent::TooLarge);
            }
            Ok(BlobContent::Bytes(self.load_or_fetch(id, || objects.read(id))?.data().to_vec()))
        })
    }

    /// Compares two trees, either of which may be absent. Each path starts with `prefix`.
    ///
    /// libgit2's own diff reads every subtree, including those that did not change and that a
    /// partial clone may lack.
    fn diff_trees(
        &self,
        repository: &Repository,
        prefix: String,
        tree_ids: [Option<Oid>; 2],
    ) -> Result<Vec<FileChange>> {
        let (mut changes, mut pending) = (Vec::new(), vec![(prefix, tree_ids)]);
        while let Some((prefix, tree_ids)) = pending.pop() {
            let mut entries = BTreeMap::<_, [Option<(TreeEntryKind, Oid)>; 2]>::new();
            for (side, id) in tree_ids.into_iter().enumerate() {
                let Some(id) = id else { continue };
                for entry in &self.load_or_fetch(id, || repository.find_tree(id))? {
                    entries.entry(entry.name_bytes().to_vec()).or_default()[side] =
                        Some((TreeEntryKind::from_mode(entry.filemode()), entry.id()));
                }
            }
            for (name, sides) in entries.into_iter().filter(|(_, [before, after])| before != after)
            {
                let path = format!("{prefix}{}", String::from_utf8_lossy(&name));
                let select_ids = |selected_kind| {
                    sides.map(|side| {
                        side.filter(|(kind, _)| *kind == selected_kind).map(|(_, id)| id)
                    })
                };
                let subtree_ids = select_ids(TreeEntryKind::Tree);
                if subtree_ids[0] != subtree_ids[1] {
                    pending.push((format!("{path}/"), subtree_ids));
                }
                let [before, after] = select_ids(TreeEntryKind::File)
                    .map(|id| id.map(|id| BlobLocation::Stored(id.to_string())));
                if before != after {
                    changes.push(FileChange { path, before, after });
                }
            }
        }
        changes.sort_by(|left, right| left.path.cmp(&right.path));
        Ok(changes)
    }

    fn run_diff_index(&self, command: GitCommand, base: &CommitId) -> Result<Vec<FileChange>> {
        let options = ["--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules"];
        let raw = command.args(options).args([base.as_str(), "--"]).output_bytes()?;
        let mut fields = raw.split(|&byte| byte == 0);
        let mut changes = Vec::new();
        while let Some((header, name)) = fields.next().zip(fields.next()) {
            let (header, path) = (String::from_utf8_lossy(header), String::from_utf8_lossy(name));
            let columns: Vec<_> = header.trim_start_matches(':').split(' ').collect();
            let [old_mode, new_mode, old_id, new_id, status] = columns[..] else { continue };
            if status == "U" {
                let cause = format!("{path} has an unresolved conflict");
                return Err(error_with_hint(cause, "resolve it and `git add` it"));
            }
            let locate_blob = |mode: &str, id: &str| {
                if !mode.starts_with("100") {
                    None
                } else if id.bytes().all(|digit| digit == b'0') {
                    self.find_working_file(name)
                } else {
                    Some(BlobLocation::Stored(id.to_owned()))
                }
            };
            let (before, after) = (locate_blob(old_mode, old_id), locate_blob(new_mode, new_id));
            if before != after {
                changes.push(FileChange { path: path.into_owned(), before, after });
            }
        }
        Ok(changes)
    }

    fn run_ls_files(&self, extra_args: &[&str]) -> Result<Vec<(String, BlobLocation)>> {
        let list = self.command(["ls-files", "-z", "--others", "--exclude-standard"]);
        let names = list.args(extra_args).output_bytes()?;
        let locate_file = |name| {
            Some((String::from_utf8_lossy(name).into_owned(), self.find_working_file(name)?))
        };
        Ok(names.split(|&byte| byte == 0).filter_map(locate_file).collect())
    }

    fn find_working_file(&self, name: &[u8]) -> Option<BlobLocation> {
        let path = self.root().join(OsStr::from_bytes(name));
        path.symlink_metadata()
            .is_ok_and(|metadata| metadata.is_file())
            .then_some(BlobLocation::OnDisk(path))
    }
}
