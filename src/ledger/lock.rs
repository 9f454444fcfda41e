//! File locks on plans and base branches. The kernel releases them however their holder exits.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::git::Git;
use crate::ids::{BranchName, PlanId};
use crate::wakeup::{PipeMode, WakeupPipe};

/// The exclusive right to run a plan.
pub struct RunLock {
    _file: File,
    plan: PlanId,
    pub(super) epoch: i64,
}

/// The exclusive right to merge into a base branch, among all runners of a repository.
pub(crate) struct MergeLock {
    _file: File,
}

impl RunLock {
    /// Returns `None` if another runner holds the lock of `plan`.
    pub fn try_acquire(git: &Git, plan: &PlanId) -> Result<Option<Self>> {
        Ok(try_lock(build_lock_path(git, "run", plan.as_str()))?.map(|file| Self {
            _file: file,
            plan: plan.clone(),
            epoch: 0,
        }))
    }

    pub fn plan(&self) -> &PlanId {
        &self.plan
    }

    /// Opens the FIFO that [`wake_runner`] writes to. It is also opened for writing, so that reads
    /// never return EOF.
    pub fn open_wakeup_pipe(&self, git: &Git) -> Result<File> {
        locate_wakeup_pipe(git, &self.plan).create_and_open(PipeMode::NonBlocking)
    }
}

/// Notifies the runner of `plan`, if there is one, that a command is queued.
pub(crate) fn wake_runner(git: &Git, plan: &PlanId) {
    locate_wakeup_pipe(git, plan).notify();
}

pub(crate) fn is_runner_live(git: &Git, plan: &PlanId) -> bool {
    locate_wakeup_pipe(git, plan).has_reader()
}

fn locate_wakeup_pipe(git: &Git, plan: &PlanId) -> WakeupPipe {
    WakeupPipe::new(build_lock_path(git, "wake", plan.as_str()))
}

impl MergeLock {
    /// Returns `None` if another runner holds the lock of `base`.
    pub(crate) fn try_acquire(git: &Git, base: &BranchName) -> Result<Option<Self>> {
        Ok(try_lock(build_lock_path(git, "door", base.as_str()))?.map(|file| Self { _file: file }))
    }

    pub(crate) fn acquire_blocking(git: &Git, base: &BranchName) -> Result<Self> {
        let file = open_lock_file(build_lock_path(git, "door", base.as_str()))?;
        file.lock()?;
        Ok(Self { _file: file })
    }
}

/// Every version of shipctl must use the same names (`run-`, `wake-`, and `door-` for the merge
/// lock), or two versions could run a plan or merge at the same time.
fn build_lock_path(git: &Git, kind: &str, name: &str) -> PathBuf {
    git.state_dir().join("locks").join(format!("{kind}-{}", name.replace('/', "%")))
}

fn try_lock(path: PathBuf) -> Result<Option<File>> {
    let file = open_lock_file(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

fn open_lock_file(path: PathBuf) -> Result<File> {
    let directory_result = path.parent().map_or(Ok(()), fs::create_dir_all);
    directory_result
        .and_then(|()| File::create(&path))
        .with_context(|| format!("cannot create the lock {}", path.display()))
}
