//! The runner-side state of a step that runs on a remote host.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::executor::file_system;
use crate::executor::job::ChildJob;
use crate::executor::step_directory::StepDirectory;
use crate::logging::LogError;

/// Written before anything is sent, so a step is never assigned to two hosts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RemoteStep {
    pub job: ChildJob,
    #[serde(alias = "place")]
    pub host: String,
    pub phase: RemotePhase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RemotePhase {
    /// No child can have started.
    #[serde(alias = "placed")]
    Assigned,
    /// The start request was sent, so a child may have started.
    #[serde(alias = "sent")]
    StartRequested,
    Started,
    /// The result is stored locally, and the remote state is deleted.
    #[serde(alias = "discarded")]
    Deleted,
}

impl RemoteStep {
    pub(crate) fn load(step_directory: &StepDirectory) -> Result<Option<Self>> {
        file_system::read_json(&get_state_path(step_directory))
    }

    pub(crate) fn save(&self, step_directory: &StepDirectory) -> Result<()> {
        file_system::write_json(&get_state_path(step_directory), self)
    }

    pub(crate) fn set_phase(
        &mut self,
        phase: RemotePhase,
        step_directory: &StepDirectory,
    ) -> Result<()> {
        tracing::debug!(step = %self.job.key, host = self.host, ?phase, "entered a remote phase");
        self.phase = phase;
        self.save(step_directory)
    }

    /// Loads the remote steps in one unit's `directory` that match `filter`, oldest first.
    pub(crate) fn load_all(directory: &Path, filter: impl Fn(&StepDirectory) -> bool) -> Vec<Self> {
        let step_directories = file_system::list_directory(directory)
            .into_iter()
            .map(StepDirectory::new)
            .filter(filter);
        let mut steps: Vec<_> = step_directories
            .filter_map(|step_directory| {
                Self::load(&step_directory).ok_or_log("read a remote step")?
            })
            .collect();
        steps.sort_by_key(|step| step.job.key.sequence_number);
        steps
    }
}

fn get_state_path(step_directory: &StepDirectory) -> PathBuf {
    step_directory.path.join("remote.json")
}
