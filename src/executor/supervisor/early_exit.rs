//! Ends a step from a nested call, with an exit other than `Blocked`.

use std::fmt;

use crate::model::ChildExit;

/// An error that `run_step` converts to the step's exit.
#[derive(Debug)]
pub(super) struct EarlyExit(pub ChildExit);

impl fmt::Display for EarlyExit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the step ended early: {}", self.0.as_str())
    }
}

impl std::error::Error for EarlyExit {}

/// Returns the cause if `error` is a failure of set-up or of a service.
pub(super) fn get_setup_failure(error: &anyhow::Error) -> Option<&str> {
    match error.downcast_ref() {
        Some(EarlyExit(ChildExit::SetupFailed(cause))) => Some(cause),
        _ => None,
    }
}

pub(super) fn create_setup_error(cause: String) -> anyhow::Error {
    EarlyExit(ChildExit::SetupFailed(cause)).into()
}
