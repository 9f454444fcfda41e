//! Stores each part of the seed as `seed/<name>/{manifest.json,files/}` in the state directory.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::executor::file_system;
use crate::executor::source_repository::SourceRepository;
use crate::executor::workspace::sandboxed_git::SandboxedGit;

const MANIFEST_FILE: &str = "manifest.json";
const FILES_DIRECTORY: &str = "files";

/// A part of the seed. It is not replaced while this value exists.
pub(super) struct SeedPart<Manifest> {
    pub manifest: Manifest,
    pub files_directory: PathBuf,
    _lock: File,
}

impl<Manifest: Serialize + DeserializeOwned> SeedPart<Manifest> {
    pub(super) fn open(source: &SourceRepository, name: &str) -> Result<Option<Self>> {
        let directory = get_seed_directory(source).join(name);
        if !directory.exists() {
            return Ok(None);
        }
        let lock = open_lock(source)?;
        lock.lock_shared()?;
        let manifest = file_system::read_json(&directory.join(MANIFEST_FILE))?;
        let files_directory = directory.join(FILES_DIRECTORY);
        Ok(manifest.map(|manifest| Self { manifest, files_directory, _lock: lock }))
    }

    /// Atomically replaces the part `name`. `write_files` fills the directory that it is given.
    pub(super) fn replace(
        git: &SandboxedGit,
        name: &str,
        write_files: impl FnOnce(&Path) -> Result<Manifest>,
    ) -> Result<()> {
        // Both are in the checkout's slot, so they are removed with it.
        let staging = git.git_dir.with_file_name(format!("new-{name}"));
        let replaced = git.git_dir.with_file_name(format!("old-{name}"));
        file_system::create_directory(&staging.join(FILES_DIRECTORY))?;
        let manifest = write_files(&staging.join(FILES_DIRECTORY))?;
        file_system::write_json(&staging.join(MANIFEST_FILE), &manifest)?;

        let lock = open_lock(&git.spec.source)?;
        lock.lock()?;
        let directory = get_seed_directory(&git.spec.source).join(name);
        file_system::create_directory(&get_seed_directory(&git.spec.source))?;
        if directory.exists() {
            fs::rename(&directory, replaced)?;
        }
        fs::rename(staging, &directory)
            .with_context(|| file_system::format_io_error("write", &directory))
    }
}

pub(crate) fn remove_seed(source: &SourceRepository) -> Result<()> {
    let directory = get_seed_directory(source);
    if !directory.exists() {
        return Ok(());
    }
    let lock = open_lock(source)?;
    lock.lock()?;
    // Without its manifest, a partly removed part is never used.
    for part in file_system::list_directory(&directory) {
        file_system::remove_path(&part.join(MANIFEST_FILE))?;
    }
    file_system::remove_path(&directory)
}

fn get_seed_directory(source: &SourceRepository) -> PathBuf {
    source.state_directory.join("seed")
}

fn open_lock(source: &SourceRepository) -> Result<File> {
    file_system::open_for_append(&source.state_directory.join("seed.lock"))
}
