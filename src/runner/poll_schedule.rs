//! Schedules polls of waiting units, whose branches the user or the forge can change at any time.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::ids::UnitId;
use crate::scheduler::Scheduler;
use crate::unit::WaitReason;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(60);
const MAX_CONCURRENT_POLLS: usize = 4;

#[derive(Default)]
pub(crate) struct PollSchedule {
    units: HashMap<UnitId, PollTimer>,
    active_poll_count: usize,
}

struct PollTimer {
    wait_started_at: Instant,
    /// `None` while a poll is running.
    next_poll_at: Option<Instant>,
}

impl PollSchedule {
    /// Call when unit `id` starts a new wait. A change is most likely early in a wait.
    pub(crate) fn reset_timer(&mut self, id: &UnitId, now: Instant) {
        self.units.insert(
            id.clone(),
            PollTimer { wait_started_at: now, next_poll_at: Some(now + MIN_POLL_INTERVAL) },
        );
    }

    pub(crate) fn take_due_units(&mut self, scheduler: &Scheduler, now: Instant) -> Vec<UnitId> {
        let mut due_units = Vec::new();
        for id in iter_waiting_units(scheduler) {
            if !self.units.contains_key(id) {
                self.reset_timer(id, now);
            }
            if self.active_poll_count < MAX_CONCURRENT_POLLS
                && let Some(timer) = self.units.get_mut(id)
                && timer.next_poll_at.take_if(|poll_time| *poll_time <= now).is_some()
            {
                self.active_poll_count += 1;
                due_units.push(id.clone());
            }
        }
        due_units
    }

    /// Schedules the next poll after a quarter of the time waited so far, and at least `min_delay`.
    pub(crate) fn record_poll_finished(&mut self, id: &UnitId, now: Instant, min_delay: Duration) {
        self.active_poll_count -= 1;
        if let Some(timer) = self.units.get_mut(id) {
            let interval =
                ((now - timer.wait_started_at) / 4).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
            let delay = interval.max(min_delay);
            tracing::debug!(unit = %id, ?delay, "scheduled the next poll");
            timer.next_poll_at = Some(now + delay);
        }
    }

    pub(crate) fn get_next_poll_time(&self, scheduler: &Scheduler) -> Option<Instant> {
        let earliest =
            iter_waiting_units(scheduler).filter_map(|id| self.units.get(id)?.next_poll_at).min();
        earliest.filter(|_| self.active_poll_count < MAX_CONCURRENT_POLLS)
    }
}

fn iter_waiting_units(scheduler: &Scheduler) -> impl Iterator<Item = &UnitId> {
    let units = scheduler.iter_live_units();
    let units = units.filter(|unit| {
        unit.get_state().get_wait_reason().is_some_and(|wait| wait != WaitReason::RateLimit)
    });
    units.map(|unit| &unit.name.unit)
}
