//! The privileged values that this clone has accepted.

use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, Result};

use super::setting::PrivilegedSetting;
use crate::error::HintExt;
use crate::git::Git;
use crate::text;

/// A directory in `.git`, which no child can write and no clone copies. It has one empty file per
/// value, named by its SHA-256 digest, so concurrent writers need no lock and no value is stored.
pub(crate) struct TrustStore {
    directory: PathBuf,
}

impl TrustStore {
    pub(crate) fn new(git: &Git) -> Self {
        Self { directory: git.state_dir().join("trust") }
    }

    pub(crate) fn insert(&self, settings: &[PrivilegedSetting]) -> Result<()> {
        for setting in settings.iter().filter(|setting| !self.contains(setting)) {
            fs::create_dir_all(&self.directory)
                .and_then(|()| fs::write(self.get_entry_path(setting), ""))
                .with_context(|| format!("cannot write to {}", self.directory.display()))
                .with_hint("check the directory's permissions and the free disk space")?;
        }
        Ok(())
    }

    pub(crate) fn clear(&self) -> Result<()> {
        match fs::remove_dir_all(&self.directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result
                .with_context(|| format!("cannot remove {}", self.directory.display()))
                .with_hint("check the directory's permissions"),
        }
    }

    pub(super) fn contains(&self, setting: &PrivilegedSetting) -> bool {
        self.get_entry_path(setting).is_file()
    }

    fn get_entry_path(&self, setting: &PrivilegedSetting) -> PathBuf {
        let identity = serde_json::json!([setting.key, setting.value]).to_string();
        self.directory.join(text::compute_digest(identity, 64))
    }
}
