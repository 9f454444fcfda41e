//! Provides the current version of a run's plan, whose file may be edited at any time.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use crate::git::Git;
use crate::ids::{PlanId, UnitId};
use crate::ledger::{RunRecord, RunSource};
use crate::logging::LogError;
use crate::plan::{Plan, PlanUnit};
use crate::text;

const MAX_TITLE_CHARS: usize = 72;

pub(crate) struct PlanSource {
    file: Option<PathBuf>,
    cache: Mutex<(Option<FileStamp>, Arc<Plan>)>,
}

#[derive(Clone, Copy, PartialEq)]
struct FileStamp {
    inode: u64,
    size: u64,
    ctime: (i64, i64),
}

impl PlanSource {
    pub(crate) fn load(git: &Git, run: &RunRecord) -> Result<Self> {
        let single_unit_plan = |title: &str, body: &str| {
            let mut plan = Plan::new_in_memory(run.id.clone(), title, "");
            plan.units.push(PlanUnit::from_text(UnitId::new("U1"), title, body, &[]));
            Self::from_plan(plan)
        };
        Ok(match &run.source {
            RunSource::File(path) => {
                let file = git.root().join(path);
                let cache = Mutex::new((FileStamp::from_path(&file), read_plan(&file, &run.id)?));
                Self { file: Some(file), cache }
            }
            RunSource::Task(task) => {
                let first_line = task.trim().lines().next().unwrap_or_default();
                single_unit_plan(&text::truncate_to_line(first_line, MAX_TITLE_CHARS), task)
            }
            RunSource::PullRequest { title, body, .. } => single_unit_plan(title, body),
            RunSource::Ask => Self::empty(&run.id),
        })
    }

    /// Reads the plan at `path` before its run exists. Call [`Self::with_id`] once the run's id is
    /// known.
    pub(crate) fn open_file(path: &Path) -> Result<Self> {
        let cache = Mutex::new((FileStamp::from_path(path), Arc::new(Plan::load(path)?)));
        Ok(Self { file: Some(path.canonicalize()?), cache })
    }

    /// Replaces the id derived from the file with the run's `id`.
    pub(crate) fn with_id(mut self, id: &PlanId) -> Self {
        let (stamp, plan) = self.cache.get_mut().unwrap_or_else(PoisonError::into_inner);
        if plan.id != *id {
            Arc::make_mut(plan).id = id.clone();
        }
        // A run finds related documents next to the target of a link, so that is read again.
        if plan.path.as_deref().is_some_and(Path::is_symlink) {
            *stamp = None;
        }
        self
    }

    /// Creates a plan without units.
    pub(crate) fn empty(id: &PlanId) -> Self {
        Self::from_plan(Plan::new_in_memory(id.clone(), "Requests", ""))
    }

    /// Rereads the file if it changed. Returns the same `Arc` while the file is unchanged or
    /// unreadable.
    pub(crate) fn get_current(&self) -> Arc<Plan> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = &self.file
            && let stamp = FileStamp::from_path(file)
            && stamp != cache.0
            && let Some(plan) = read_plan(file, &cache.1.id).ok_or_log("reread the plan")
        {
            *cache = (stamp, plan);
        }
        cache.1.clone()
    }

    fn from_plan(plan: Plan) -> Self {
        Self { file: None, cache: Mutex::new((None, Arc::new(plan))) }
    }
}

/// Overrides the id derived from `file` with the run's `id`, which `--id` or an earlier title
/// determined.
fn read_plan(file: &Path, id: &PlanId) -> Result<Arc<Plan>> {
    let mut plan = Plan::load(file)?;
    plan.id = id.clone();
    Ok(Arc::new(plan))
}

impl FileStamp {
    fn from_path(file: &Path) -> Option<Self> {
        let metadata = file.metadata().ok()?;
        let ctime = (metadata.ctime(), metadata.ctime_nsec());
        Some(Self { inode: metadata.ino(), size: metadata.len(), ctime })
    }
}
