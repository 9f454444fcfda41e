//! The state of a unit, and the values whose lifetime depends on that state.

use serde::{Deserialize, Serialize};

use super::state::{
    RetryTarget, Step, TerminalState, Termination, UnitState, WaitReason, WaitState,
};
use crate::ids::Role;

/// Only [`Lifecycle::enter_state`] changes the state, and it maintains these invariants:
///
/// - A terminated unit has no pending termination and no last wait, and does not hold the lock.
/// - A waiting unit holds the merge lock only while it waits for checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Lifecycle {
    state: UnitState,
    /// Takes effect once the current step finishes and its work is applied.
    pending_termination: Option<Termination>,
    /// The most recent wait, so that re-entering it neither extends its deadline nor repeats its
    /// notification.
    last_wait: Option<WaitState>,
    /// The runner holds the merge lock of the base while this is set.
    holds_merge_lock: bool,
}

impl Lifecycle {
    pub(crate) fn new(state: UnitState) -> Self {
        Self { state, pending_termination: None, last_wait: None, holds_merge_lock: false }
    }

    pub(crate) fn state(&self) -> &UnitState {
        &self.state
    }

    pub(crate) fn pending_termination(&self) -> Option<&Termination> {
        self.pending_termination.as_ref()
    }

    pub(crate) fn last_wait(&self) -> Option<&WaitState> {
        self.last_wait.as_ref()
    }

    pub(crate) fn holds_merge_lock(&self) -> bool {
        self.holds_merge_lock
    }

    pub(crate) fn get_suspended_step(&self) -> Option<&Step> {
        match self.state.get_wait()?.retry_target.as_ref()? {
            RetryTarget::SuspendedStep(step) => Some(step),
            RetryTarget::RateLimitedRole(_) => None,
        }
    }

    pub(crate) fn get_rate_limited_role(&self) -> Option<Role> {
        match self.state.get_wait()?.retry_target.as_ref()? {
            RetryTarget::RateLimitedRole(role) => Some(*role),
            RetryTarget::SuspendedStep(_) => None,
        }
    }

    pub(crate) fn get_step_mut(&mut self) -> Option<&mut Step> {
        if let UnitState::Working(step) = &mut self.state { Some(step) } else { None }
    }

    pub(crate) fn enter_state(&mut self, state: UnitState) {
        match &state {
            UnitState::Working(_) => {}
            UnitState::Waiting(wait) => {
                // These checks run on the exact commit that will land, so the lock is kept.
                self.holds_merge_lock &= wait.reason == WaitReason::Checks;
                if wait.reason != WaitReason::RateLimit {
                    self.last_wait = Some(WaitState { retry_target: None, ..wait.clone() });
                }
            }
            UnitState::Terminated(_) => return *self = Self::new(state),
        }
        self.state = state;
    }

    pub(crate) fn acquire_merge_lock(&mut self) {
        self.holds_merge_lock = true;
    }

    pub(crate) fn release_merge_lock(&mut self) {
        self.holds_merge_lock = false;
    }

    pub(crate) fn set_pending_termination(&mut self, termination: Termination) {
        self.pending_termination = Some(termination);
    }

    pub(crate) fn take_pending_termination(&mut self) -> Option<Termination> {
        self.pending_termination.take()
    }

    /// Drops a pending termination that an interrupt of the previous runner requested.
    pub(crate) fn cancel_interrupt(&mut self) {
        self.pending_termination.take_if(|pending| pending.state == TerminalState::Interrupted);
    }

    /// Forgets the last wait, so that the next one has a new deadline and a new notification.
    pub(crate) fn take_last_wait(&mut self) -> Option<WaitState> {
        self.last_wait.take()
    }
}
