//! Git LFS objects. A workspace reads those of the source repository through its alternates.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::file_system;
use super::source_repository::SourceRepository;
use crate::git::WITHOUT_HOOKS;
use crate::ids::CommitId;
use crate::text::encode_hex;

/// Returns the path of LFS object `id` in `source`.
pub(crate) fn get_object_path(source: &SourceRepository, id: &str) -> Result<PathBuf> {
    let is_digest = id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    ensure!(is_digest, "invalid LFS object id {id:?}: expected 64 hexadecimal digits");
    Ok(source.git_dir.join(format!("lfs/objects/{}/{}/{id}", &id[..2], &id[2..4])))
}

/// Lists the ids of the LFS objects that `commit` references. Empty if the repository has never
/// used LFS.
pub(crate) fn list_object_ids(
    source: &SourceRepository,
    commit: &CommitId,
) -> Result<BTreeSet<String>> {
    if !source.git_dir.join("lfs").exists() {
        return Ok(BTreeSet::new());
    }
    let arguments = ["lfs", "ls-files", "--long", commit.as_str()];
    let listing = source
        .build_git_command(WITHOUT_HOOKS)
        .args(arguments)
        .output_if_success()?
        .unwrap_or_default();
    Ok(listing.lines().filter_map(|line| Some(line.split_once(' ')?.0.to_owned())).collect())
}

/// Copies the LFS objects in `git_dir` that `source` lacks.
pub(crate) fn import_objects(source: &SourceRepository, git_dir: &Path) -> Result<()> {
    let root = git_dir.join("lfs/objects");
    if !root.canonicalize().is_ok_and(|canonical_path| canonical_path == root) {
        return Ok(());
    }
    file_system::walk_files(&root, Path::new(""), &mut |name| {
        let (object_path, id) =
            (root.join(name), name.file_name().unwrap_or_default().to_string_lossy());
        if get_object_path(source, &id).is_ok_and(|target| !target.exists())
            && !object_path.is_symlink()
        {
            store_object(source, &id, File::open(object_path)?)?;
        }
        Ok(())
    })
}

/// Stores `content` as LFS object `id`. Discards it if its SHA-256 digest is not `id`.
pub(crate) fn store_object(source: &SourceRepository, id: &str, mut content: File) -> Result<()> {
    let target = get_object_path(source, id)?;
    let directory = target.parent().unwrap_or(&target);
    fs::create_dir_all(directory)
        .with_context(|| file_system::format_io_error("create", directory))?;
    let mut temp_file = tempfile::NamedTempFile::new_in(directory)?;
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 65_536]);
    while let byte_count @ 1.. = content.read(&mut buffer)? {
        hasher.update(&buffer[..byte_count]);
        temp_file
            .write_all(&buffer[..byte_count])
            .with_context(|| file_system::format_io_error("write", &target))?;
    }
    if encode_hex(&hasher.finalize()) == id {
        temp_file
            .persist(&target)
            .with_context(|| file_system::format_io_error("write", &target))?;
    }
    Ok(())
}
