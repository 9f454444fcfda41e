//! A workspace's directory, and the lock that gives one step exclusive use of it.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::sandboxed_git::SandboxedGit;
use super::save::{self, PendingSave};
use super::untracked_files::UntrackedFiles;
use crate::executor::confinement::Confinement;
use crate::executor::source_repository::{SourceRepository, format_unit_path};
use crate::executor::supervisor_spec::SupervisorSpec;
use crate::executor::{file_system, process_tree};
use crate::ids::UnitRef;
use crate::logging::LogError;

pub(crate) const STATE_FILE: &str = "state.json";
pub(crate) const UNSAVED_FILE: &str = "unsaved";

/// An exclusively locked workspace.
pub(crate) struct Workspace {
    pub directory: PathBuf,
    /// Contains the [`WorkspaceOwner`]. Its modification time is when a step last released the
    /// workspace.
    lock: File,
    pub release_time: SystemTime,
}

/// The step that last acquired the workspace.
#[derive(Serialize, Deserialize)]
pub(crate) struct WorkspaceOwner {
    pub unit: UnitRef,
    #[serde(alias = "ledger")]
    ledger_id: String,
    #[serde(alias = "mark")]
    marker: String,
}

impl Workspace {
    /// Locks the unit's workspace, blocking if necessary. First terminates a supervisor from
    /// another ledger that holds it.
    pub(crate) fn acquire(spec: &SupervisorSpec) -> Result<Self> {
        let unit = &spec.job.key.owner;
        let directory = get_workspace_directory(&spec.source, unit);
        let path = directory.join("lock");
        loop {
            file_system::create_directory(&directory)?;
            let lock = (File::options().write(true).create(true).truncate(false).open(&path))
                .with_context(|| file_system::format_io_error("write", &path))?;
            if lock.try_lock().is_err() {
                tracing::debug!(directory = %directory.display(), "waiting for the workspace lock");
                if let Some(owner) =
                    read_owner(&directory).filter(|owner| owner.ledger_id != spec.ledger_id)
                {
                    process_tree::terminate_supervisor(&owner.marker);
                }
                lock.lock().with_context(|| file_system::format_io_error("lock", &path))?;
            }
            // The previous owner may have removed the workspace, including this lock file.
            let metadata = lock.metadata()?;
            if metadata.nlink() > 0 {
                let (ledger_id, marker) = (spec.ledger_id.clone(), spec.marker.clone());
                let owner =
                    serde_json::to_vec(&WorkspaceOwner { unit: unit.clone(), ledger_id, marker })?;
                lock.write_all_at(&owner, 0)
                    .with_context(|| file_system::format_io_error("write", &path))?;
                lock.set_len(owner.len() as u64)?;
                return Ok(Self { directory, lock, release_time: metadata.modified()? });
            }
        }
    }

    pub(crate) fn work_tree(&self) -> PathBuf {
        self.directory.join("work")
    }

    /// Saves the work of any earlier step whose supervisor did not save it.
    pub(crate) fn save_pending_work(
        &self,
        spec: &SupervisorSpec,
        add_note: &mut dyn FnMut(String),
    ) -> Result<()> {
        let Some(pending_save) = file_system::read_json::<PendingSave>(&self.pending_save_path())?
        else {
            return Ok(());
        };
        process_tree::kill_orphans(&pending_save.marker);
        if !self.is_deleted() {
            let git = self.create_git(spec, &Confinement::new(spec, &self.work_tree())?)?;
            if save::save_work(&git, &pending_save, &self.load_untracked_files()?, add_note)?
                .head
                .is_some()
            {
                add_note(format!(
                    "saved the work of an earlier child as {}",
                    pending_save.ref_name
                ));
            }
        }
        file_system::remove_path(&self.pending_save_path())
    }

    /// True if the work tree is missing or empty. That must not be saved as a commit that deletes
    /// every file.
    pub(crate) fn is_deleted(&self) -> bool {
        fs::read_dir(self.work_tree()).map_or(true, |mut entries| entries.next().is_none())
    }

    pub(crate) fn create_git(
        &self,
        spec: &SupervisorSpec,
        confinement: &Confinement,
    ) -> Result<SandboxedGit> {
        SandboxedGit::new(spec, confinement, self.directory.join("git"))
    }

    pub(crate) fn load_untracked_files(&self) -> Result<UntrackedFiles> {
        Ok(file_system::read_json(&self.state_path())?.unwrap_or_default())
    }

    pub(crate) fn state_path(&self) -> PathBuf {
        self.directory.join(STATE_FILE)
    }

    pub(crate) fn pending_save_path(&self) -> PathBuf {
        self.directory.join(UNSAVED_FILE)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.lock.set_modified(SystemTime::now()).ok_or_log("record the workspace's release time");
    }
}

pub(crate) fn get_workspace_directory(source: &SourceRepository, unit: &UnitRef) -> PathBuf {
    source.state_directory.join("units").join(format_unit_path(unit))
}

pub(crate) fn read_owner(directory: &Path) -> Option<WorkspaceOwner> {
    file_system::read_json(&directory.join("lock")).ok_or_log("read the workspace's owner")?
}
