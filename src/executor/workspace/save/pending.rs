//! The marker of a step whose work has not been saved yet.

use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::executor::repository_settings::RepositorySettings;
use crate::executor::source_repository::format_head_ref;
use crate::executor::workspace::sandboxed_git::SandboxedGit;
use crate::ids::CommitId;
use crate::logging::LogError;

/// One tick of a kernel that runs at 100 Hz.
const MAX_TIMESTAMP_GRANULARITY: Duration = Duration::from_millis(10);

/// A step whose work is only in the workspace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PendingSave {
    /// The ref that will point to the saved head.
    #[serde(alias = "name")]
    pub ref_name: String,
    #[serde(alias = "mark")]
    pub marker: String,
    pub message: String,
    #[serde(alias = "start")]
    pub start_commit: CommitId,
    pub base: CommitId,
    /// The modification time of the child's index before the child started.
    #[serde(alias = "index_time")]
    pub index_mtime: Option<SystemTime>,
    /// The file system's time when the child started. Later changes to ignored files are its work.
    #[serde(default)]
    pub start_time: Option<SystemTime>,
}

impl PendingSave {
    /// Describes the user's manual edits to a workspace that was left at `start_commit`.
    pub(crate) fn for_manual_edits(git: &SandboxedGit, start_commit: CommitId) -> Self {
        let step = Self::for_step(git);
        let (ref_name, message) =
            (format!("{}-by-hand", step.ref_name), "Save manual edits".into());
        Self { ref_name, message, start_commit, index_mtime: None, start_time: None, ..step }
    }

    pub(crate) fn for_step(git: &SandboxedGit) -> Self {
        let (spec, job) = (&git.spec, &git.spec.job);
        let mut message = format!("Save the work of {}", job.key);
        // A forge's sign-off check examines every commit of a pull request.
        if is_sign_off_enabled(&spec.settings) {
            message +=
                &format!("\n\nSigned-off-by: {} <{}>", job.identity.name, job.identity.email);
        }
        Self {
            ref_name: format_head_ref(&spec.ledger_id, &job.key),
            marker: spec.marker.clone(),
            message,
            start_commit: job.commit.clone(),
            base: job.base.clone(),
            index_mtime: read_index_mtime(&git.work_tree),
            start_time: read_start_time(git).ok_or_log("read the file system's time"),
        }
    }
}

/// File timestamps come from a coarse clock, so the system time cannot be compared with them.
fn read_start_time(git: &SandboxedGit) -> std::io::Result<SystemTime> {
    let job = &git.spec.job;
    // Files from set-up and `copy` must have an earlier timestamp than the child's.
    if !job.setup_commands.is_empty() || !job.copy_paths.is_empty() {
        std::thread::sleep(MAX_TIMESTAMP_GRANULARITY);
    }
    tempfile::tempfile_in(&git.git_dir)?.metadata()?.modified()
}

fn is_sign_off_enabled(settings: &RepositorySettings) -> bool {
    let entry = settings.git_config.iter().rfind(|(key, _)| key == "format.signoff");
    entry.is_some_and(|(_, value)| git2::Config::parse_bool(value).unwrap_or_default())
}

pub(crate) fn read_index_mtime(work_tree: &Path) -> Option<SystemTime> {
    work_tree.join(".git/index").symlink_metadata().ok()?.modified().ok()
}
