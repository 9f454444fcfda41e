//! The input that the runner writes to a step's directory for its supervisor.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::job::ChildJob;
use super::repository_settings::RepositorySettings;
use super::source_repository::SourceRepository;

/// The complete input of a supervisor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SupervisorSpec {
    pub job: ChildJob,
    #[serde(alias = "ledger")]
    pub ledger_id: String,
    #[serde(alias = "origin")]
    pub source: SourceRepository,
    #[serde(alias = "traits")]
    pub settings: RepositorySettings,
    /// The directory that `job.copy_paths` is relative to.
    pub copy_from: PathBuf,
    /// A random id that identifies the supervisor and every process of the child.
    #[serde(alias = "mark")]
    pub marker: String,
}

impl SupervisorSpec {
    /// The child's `TMPDIR`. It is short, because a Unix socket path is limited to 104 bytes.
    pub(crate) fn temp_directory(&self) -> PathBuf {
        // On macOS the user's own `TMPDIR` already has about 49 bytes.
        let parent =
            if cfg!(target_os = "macos") { "/private/tmp".into() } else { std::env::temp_dir() };
        parent.join(format!("shipctl-{}", &self.marker[..12]))
    }
}
