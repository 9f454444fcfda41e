//! The error of a step, classified by how the unit recovers from it.

use jiff::Timestamp;

/// Why a step failed.
#[derive(Clone, Debug, PartialEq)]
pub enum StepError {
    /// The user must fix the cause.
    Blocked(String),
    /// A transient error. The step is retried at `until`, or else with exponential backoff.
    Retryable { until: Option<Timestamp>, cause: String },
    /// A permanent error from the forge.
    Refused(String),
}

impl std::fmt::Display for StepError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Blocked(cause) | Self::Retryable { cause, .. } | Self::Refused(cause)) = self;
        f.write_str(cause)
    }
}

impl std::error::Error for StepError {}
