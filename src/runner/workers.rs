//! The runner's worker threads, and the channels on which they report to the event loop.

use anyhow::Result;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, JoinSet};
use tracing::Span;

use super::child::ChildUpdate;
use crate::git::Git;
use crate::ids::{BranchName, StepKey, UnitId};
use crate::ledger::MergeLock;
use crate::runtime;
use crate::unit::{BranchSnapshot, StepResult};

/// Log entries buffered for the reporter. When the channel is full, entries wait in the child's log
/// file.
const UPDATE_CHANNEL_CAPACITY: usize = 64;

pub(crate) struct Workers {
    tasks: JoinSet<TaskResult>,
    /// Not in `tasks`, because the runner may exit while another process still holds the lock.
    merge_lock_task: Option<JoinHandle<Result<MergeLock>>>,
    update_sender: mpsc::Sender<(StepKey, ChildUpdate)>,
    update_receiver: mpsc::Receiver<(StepKey, ChildUpdate)>,
}

/// The result of a task that ran on a worker thread.
pub(crate) enum TaskResult {
    Step(StepKey, Box<StepResult>),
    Poll(UnitId, Result<Box<BranchSnapshot>>),
    /// A task that no unit waits for. An error is reported as a warning.
    Background(Result<()>),
}

pub(crate) enum WorkerEvent {
    MergeLockAcquired(MergeLock),
    TaskFinished(TaskResult),
    ChildUpdated(StepKey, ChildUpdate),
}

impl Workers {
    pub(crate) fn new() -> Self {
        let (update_sender, update_receiver) = mpsc::channel(UPDATE_CHANNEL_CAPACITY);
        Self { tasks: JoinSet::new(), merge_lock_task: None, update_sender, update_receiver }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Runs `task` on a worker thread, inside `span`.
    pub(crate) fn spawn_task(
        &mut self,
        span: Span,
        task: impl FnOnce() -> TaskResult + Send + 'static,
    ) {
        self.tasks.spawn_blocking_on(move || span.in_scope(task), runtime::get_handle());
    }

    /// Starts waiting for the merge lock of `base_branch`, which another process holds.
    pub(crate) fn request_merge_lock(&mut self, git: Git, base_branch: BranchName) {
        let acquire_lock = move || MergeLock::acquire_blocking(&git, &base_branch);
        self.merge_lock_task = Some(runtime::get_handle().spawn_blocking(acquire_lock));
    }

    /// Returns the function with which a worker thread reports updates of the child `key`.
    pub(crate) fn create_update_sender(&self, key: StepKey) -> impl Fn(ChildUpdate) + Send + use<> {
        let sender = self.update_sender.clone();
        // Sending fails only after the runner has exited, and the child's log keeps every entry.
        move |update| drop(sender.blocking_send((key.clone(), update)))
    }

    pub(crate) fn try_receive_update(&mut self) -> Option<(StepKey, ChildUpdate)> {
        self.update_receiver.try_recv().ok()
    }

    /// Cancel-safe. Updates have the lowest priority, so that a child that logs continuously cannot
    /// delay the results of other tasks.
    pub(crate) async fn receive_event(&mut self) -> Result<WorkerEvent> {
        let merge_lock = async { Some(self.merge_lock_task.as_mut()?.await) };
        Ok(tokio::select! {
            biased;
            Some(lock) = merge_lock => {
                self.merge_lock_task = None;
                WorkerEvent::MergeLockAcquired(lock??)
            }
            Some(result) = self.tasks.join_next() => WorkerEvent::TaskFinished(result?),
            // The channel never closes, because `self` holds a sender.
            Some((key, update)) = self.update_receiver.recv() => WorkerEvent::ChildUpdated(key, update),
        })
    }
}
