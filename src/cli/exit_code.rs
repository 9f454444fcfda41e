//! The process exit codes, which are a documented interface.

use crate::scheduler::RunResult;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    /// The guard failed, or a unit ended without being done.
    Failed = 1,
    /// Bad input, or the command could not run.
    Error = 2,
    /// Nothing failed, and a unit waits for user input.
    NeedsUser = 3,
    Interrupted = 130,
}

impl From<RunResult> for Exit {
    fn from(run_result: RunResult) -> Self {
        match run_result {
            RunResult::Done => Self::Success,
            RunResult::Failed => Self::Failed,
            RunResult::NeedsUser => Self::NeedsUser,
            RunResult::Interrupted => Self::Interrupted,
        }
    }
}

impl Exit {
    pub(crate) fn from_passed(passed: bool) -> Self {
        if passed { Self::Success } else { Self::Failed }
    }
}
