//! Steps that are stored in the ledger and wait for a job slot or for the merge lock.

use std::collections::{HashMap, VecDeque};

use anyhow::Result;

use crate::git::Git;
use crate::ids::{BranchName, StepKey, UnitId};
use crate::ledger::MergeLock;
use crate::scheduler::Scheduler;
use crate::unit::Step;

/// Limits concurrent non-child steps, so that resuming hundreds of units does not start hundreds of
/// git processes.
const MAX_INTERNAL_STEPS: usize = 8;

#[derive(Default)]
pub(crate) struct StepQueue {
    waiting: VecDeque<Step>,
    running: HashMap<StepKey, Step>,
    merge_lock: MergeLockState,
}

#[derive(Default)]
enum MergeLockState {
    #[default]
    Unlocked,
    /// Another runner holds the lock, and this one is waiting for it.
    Requested,
    Held(MergeLock, Option<UnitId>),
}

/// The steps that can start now.
#[derive(Default)]
pub(crate) struct ReadySteps {
    pub steps: Vec<Step>,
    /// True if another process holds the merge lock. The caller must acquire it on a blocking
    /// thread and pass it to [`StepQueue::set_merge_lock`].
    pub must_wait_for_lock: bool,
}

impl StepQueue {
    /// Ignores a `step` whose key is already waiting or running.
    pub(crate) fn push(&mut self, step: Step) {
        if !self.running.contains_key(&step.key)
            && self.waiting.iter().all(|queued| queued.key != step.key)
        {
            self.waiting.push_back(step);
        }
    }

    pub(crate) fn remove_running(&mut self, key: &StepKey) {
        self.running.remove(key);
    }

    pub(crate) fn set_merge_lock(&mut self, lock: MergeLock) {
        self.merge_lock = MergeLockState::Held(lock, None);
    }

    pub(crate) fn iter_running_children(&self) -> impl Iterator<Item = &StepKey> {
        self.running.values().filter(|step| step.kind.is_child()).map(|step| &step.key)
    }

    pub(crate) fn take_ready_steps(
        &mut self,
        scheduler: &Scheduler,
        job_limit: usize,
        git: &Git,
        base_branch: &BranchName,
    ) -> Result<ReadySteps> {
        let units = scheduler.units();
        if let MergeLockState::Held(_, Some(holder)) = &self.merge_lock
            && !units.get(holder).is_some_and(|unit| unit.holds_merge_lock())
            && self.running.keys().all(|key| key.owner.unit != *holder)
        {
            tracing::debug!(unit = %holder, "releasing the merge lock");
            self.merge_lock = MergeLockState::Unlocked;
        }
        let unit_steps =
            self.running.values().filter(|step| units.contains_key(&step.key.owner.unit));
        let child_count = unit_steps.clone().filter(|step| step.kind.is_child()).count();
        let mut free_internal_slots =
            MAX_INTERNAL_STEPS.saturating_sub(unit_steps.count() - child_count);
        let mut free_child_slots = job_limit.saturating_sub(child_count);
        let mut ready = ReadySteps::default();
        for step in std::mem::take(&mut self.waiting) {
            let id = &step.key.owner.unit;
            // Steps of the orchestrator and of a terminating unit start without a slot.
            if let Some(unit) =
                units.get(id).filter(|unit| unit.get_pending_termination().is_none())
            {
                let free_slots = if step.kind.is_child() {
                    &mut free_child_slots
                } else {
                    &mut free_internal_slots
                };
                if *free_slots == 0
                    || scheduler.must_wait_for_baseline(&step.kind)
                    || unit.holds_merge_lock()
                        && !self.try_acquire_merge_lock(id, git, base_branch, &mut ready)?
                {
                    self.waiting.push_back(step);
                    continue;
                }
                *free_slots -= 1;
            }
            self.running.insert(step.key.clone(), step.clone());
            ready.steps.push(step);
        }
        if matches!(self.merge_lock, MergeLockState::Held(_, None)) {
            self.merge_lock = MergeLockState::Unlocked;
        }
        Ok(ready)
    }

    /// Returns whether unit `id` holds the merge lock of `base_branch`, acquiring it if it is free.
    fn try_acquire_merge_lock(
        &mut self,
        id: &UnitId,
        git: &Git,
        base_branch: &BranchName,
        ready: &mut ReadySteps,
    ) -> Result<bool> {
        if matches!(self.merge_lock, MergeLockState::Unlocked) {
            let lock = MergeLock::try_acquire(git, base_branch)?;
            ready.must_wait_for_lock = lock.is_none();
            self.merge_lock =
                lock.map_or(MergeLockState::Requested, |lock| MergeLockState::Held(lock, None));
        }
        Ok(match &mut self.merge_lock {
            MergeLockState::Held(_lock, holder) => {
                let holder = holder.get_or_insert_with(|| {
                    tracing::debug!(unit = %id, "acquired the merge lock");
                    id.clone()
                });
                holder == id
            }
            MergeLockState::Unlocked | MergeLockState::Requested => false,
        })
    }
}
