//! Reads the index of shipctl's git directory without running git.
//!
//! The supervisor is not sandboxed, and a child may have influenced the sandboxed git that wrote the
//! index. So it is parsed by this bounds-checked reader and not by libgit2, and its entries are
//! only claims to be checked against the work tree. Only the plain version 2 format is accepted.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use git2::{ObjectType, Oid};

use crate::executor::file_system;

pub(crate) const REGULAR_MODE: u32 = 0o100_644;
pub(crate) const EXECUTABLE_MODE: u32 = 0o100_755;

const MAX_INDEX_BYTES: u64 = 64_000_000;
/// The bits of an entry's flags that hold the length of its path. Any other bit marks a conflict or
/// a special entry.
const PATH_LENGTH_MASK: usize = 0xfff;

pub(crate) struct IndexFile {
    /// The keys are paths as git stores them.
    pub entries: HashMap<Vec<u8>, IndexFileEntry>,
    /// Seconds and nanoseconds.
    mtime: [u32; 2],
}

pub(crate) struct IndexFileEntry {
    pub mode: u32,
    pub id: Oid,
    stat: FileStat,
}

/// The metadata that git compares to detect a change, truncated to 32 bits as in the index.
#[derive(PartialEq)]
struct FileStat {
    ctime: [u32; 2],
    mtime: [u32; 2],
    inode: u32,
    size: u32,
}

impl IndexFile {
    /// `id_length` is the size of an object id in bytes.
    pub(crate) fn open(path: &Path, id_length: usize) -> Result<Self> {
        let bytes = file_system::read_regular_file_up_to(path, MAX_INDEX_BYTES)
            .context("the index is missing, too large or not a regular file")?;
        let entries = parse_entries(&bytes, id_length)
            .context("the index is malformed or not in the plain version 2 format")?;
        Ok(Self { entries, mtime: FileStat::from(&path.symlink_metadata()?).mtime })
    }

    /// Succeeds if `work_tree` has exactly the indexed files, unmodified. An error names the first
    /// path that git must examine, which may be an ignored or unmodified file.
    pub(crate) fn check_work_tree(&self, work_tree: &Path) -> Result<()> {
        let (mut directories, mut file_count) = (vec![PathBuf::new()], 0);
        while let Some(directory) = directories.pop() {
            let mut is_empty = true;
            for child in fs::read_dir(work_tree.join(&directory))? {
                let child = child?;
                let (path, metadata) = (directory.join(child.file_name()), child.metadata()?);
                is_empty = false;
                if path == Path::new(".git") {
                    continue;
                } else if metadata.is_dir() {
                    directories.push(path);
                } else {
                    let is_unmodified = self.is_unmodified(work_tree, &path, &metadata);
                    ensure!(is_unmodified, "{} does not match the index", path.display());
                    file_count += 1;
                }
            }
            ensure!(!is_empty, "{} is an empty directory", directory.display());
        }
        let entry_count = self.entries.len();
        ensure!(file_count == entry_count, "found {file_count} of {entry_count} indexed files");
        Ok(())
    }

    fn is_unmodified(&self, work_tree: &Path, path: &Path, metadata: &Metadata) -> bool {
        let Some(entry) = self.entries.get(path.as_os_str().as_bytes()) else { return false };
        let is_executable = metadata.is_file() && metadata.mode() & 0o100 != 0;
        // A file that is not older than the index can change again without a new timestamp.
        let is_racy = entry.stat.mtime >= self.mtime;
        entry.stat == FileStat::from(metadata)
            && is_executable == (entry.mode == EXECUTABLE_MODE)
            && (!is_racy || read_blob(work_tree, path.as_os_str().as_bytes(), entry.id).is_some())
    }
}

impl From<&Metadata> for FileStat {
    fn from(metadata: &Metadata) -> Self {
        Self {
            ctime: [metadata.ctime() as u32, metadata.ctime_nsec() as u32],
            mtime: [metadata.mtime() as u32, metadata.mtime_nsec() as u32],
            inode: metadata.ino() as u32,
            size: metadata.size() as u32,
        }
    }
}

/// Returns the content of the small regular file `path` in `work_tree`, if it hashes to `id`. The
/// comparison also keeps a forged entry from disclosing a file behind a symlinked directory.
pub(crate) fn read_blob(work_tree: &Path, path: &[u8], id: Oid) -> Option<Vec<u8>> {
    let content = file_system::read_regular_file(&work_tree.join(OsStr::from_bytes(path)))?;
    (Oid::hash_object_ext(ObjectType::Blob, &content, id.object_format()).ok()? == id)
        .then_some(content)
}

/// Parses the format that gitformat-index(5) describes.
fn parse_entries(bytes: &[u8], id_length: usize) -> Option<HashMap<Vec<u8>, IndexFileEntry>> {
    let mut input = bytes.strip_prefix(b"DIRC\0\0\0\x02")?;
    let mut entries = HashMap::new();
    let [entry_count] = take_integers(&mut input)?;
    for _ in 0..entry_count {
        let remaining_before = input.len();
        let (ctime, mtime) = (take_integers(&mut input)?, take_integers(&mut input)?);
        let [_device, inode, mode, _uid, _gid, size] = take_integers(&mut input)?;
        let id = Oid::from_bytes(input.split_off(..id_length)?).ok()?;
        let flags = usize::from(u16::from_be_bytes(input.split_off(..2)?.try_into().ok()?));
        if flags >= PATH_LENGTH_MASK {
            return None;
        }
        let path = input.split_off(..flags)?.to_vec();
        let padding = 8 - (remaining_before - input.len()) % 8;
        input.split_off(..padding)?;
        let stat = FileStat { ctime, mtime, inode, size };
        entries.insert(path, IndexFileEntry { mode, id, stat });
    }
    // An extension with a lowercase signature, such as a split index, changes the entries' meaning.
    while input.len() > id_length {
        let [signature, size] = take_integers(&mut input)?;
        input.split_off(..size as usize)?;
        if !signature.to_be_bytes()[0].is_ascii_uppercase() {
            return None;
        }
    }
    (input.len() == id_length).then_some(entries)
}

fn take_integers<const COUNT: usize>(input: &mut &[u8]) -> Option<[u32; COUNT]> {
    let (chunks, _) = input.split_off(..4 * COUNT)?.as_chunks();
    Some(std::array::from_fn(|index| u32::from_be_bytes(chunks[index])))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::git::GitCommand;

    fn run_git(work_tree: &Path, args: &[&str]) {
        let command = GitCommand::new(work_tree).env("GIT_CONFIG_GLOBAL", "/dev/null");
        command.args(args).run().unwrap();
    }

    fn create_repository() -> tempfile::TempDir {
        let work_tree = tempfile::tempdir().unwrap();
        for name in ["a", "ab", "src/eight.rs"] {
            file_system::write_file(&work_tree.path().join(name), "old").unwrap();
        }
        run_git(work_tree.path(), &["init", "-q", "--object-format=sha1"]);
        run_git(work_tree.path(), &["add", "--all"]);
        run_git(work_tree.path(), &["write-tree"]);
        work_tree
    }

    #[test]
    fn every_kind_of_change_fails_the_work_tree_check() {
        let changes: [fn(&Path) -> std::io::Result<()>; 5] = [
            |root| fs::write(root.join("a"), "new"),
            |root| fs::write(root.join("src/untracked"), ""),
            |root| fs::remove_file(root.join("ab")),
            |root| fs::create_dir(root.join("empty")),
            |root| fs::set_permissions(root.join("a"), fs::Permissions::from_mode(0o755)),
        ];
        for (position, change) in changes.into_iter().enumerate() {
            let work_tree = create_repository();
            let index = IndexFile::open(&work_tree.path().join(".git/index"), 20).unwrap();
            index.check_work_tree(work_tree.path()).unwrap();
            change(work_tree.path()).unwrap();
            assert!(index.check_work_tree(work_tree.path()).is_err(), "change {position}");
        }
    }

    #[test]
    fn split_index_and_version_4_are_rejected() {
        for option in ["--split-index", "--index-version=4"] {
            let work_tree = create_repository();
            run_git(work_tree.path(), &["update-index", option]);
            assert!(IndexFile::open(&work_tree.path().join(".git/index"), 20).is_err(), "{option}");
        }
    }

    #[test]
    fn truncated_index_never_yields_a_subset_of_its_entries() {
        let bytes = fs::read(create_repository().path().join(".git/index")).unwrap();
        for length in 0..bytes.len() {
            assert!(parse_entries(&bytes[..length], 20).is_none_or(|entries| entries.len() == 3));
        }
    }
}
