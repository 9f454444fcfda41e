//! The result of a child: an agent run or a gate run.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::network_report::NetworkReport;
use super::omitted_file::OmittedFile;
use super::usage::Usage;
use super::variant_name::get_variant_name;
use crate::config::Gate;
use crate::ids::CommitId;

/// The aliases read the `receipt.json` of a step that shipctl 0.1.0 started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChildResult {
    #[serde(alias = "end")]
    pub exit: ChildExit,
    /// A commit with every change that a writing role made, however it exited. `None` if it changed
    /// nothing.
    pub head: Option<CommitId>,
    /// The changes in a writing role's workspace that `head` lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted_files: Vec<OmittedFile>,
    /// The part of its lease that it used.
    pub elapsed: Duration,
    /// The part of `elapsed` that set-up commands and the start of services took.
    #[serde(default, skip_serializing_if = "Duration::is_zero")]
    pub setup_elapsed: Duration,
    pub usage: Usage,
    /// The agent's id for its conversation, if a later child can continue it.
    #[serde(alias = "conversation")]
    pub conversation_id: Option<String>,
    /// The 1-based numbers of the replies that were delivered while it ran.
    #[serde(alias = "heard")]
    pub delivered_replies: Vec<u32>,
    #[serde(default, skip_serializing_if = "NetworkReport::is_empty")]
    pub network: NetworkReport,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChildExit {
    /// The agent returned this text as its result. It has not been validated.
    Answered(String),
    /// The agent exited normally without a result.
    #[serde(rename = "silent")]
    NoResult,
    /// The agent exited normally, but its result is unusable for this reason.
    #[serde(rename = "rejected")]
    InvalidResult(String),
    /// Every gate ran.
    #[serde(rename = "gated")]
    GatesFinished(Vec<GateResult>),
    /// It was stopped on request.
    Stopped,
    /// Its lease expired.
    #[serde(rename = "lease_over")]
    TimedOut,
    /// It reached its limit on turns or cost.
    #[serde(rename = "spent")]
    BudgetExceeded(String),
    /// It crashed or was killed, or its supervisor or host was lost.
    #[serde(rename = "died")]
    Crashed(String),
    /// A set-up command failed. The cause contains the command and the tail of its output.
    SetupFailed(String),
    /// It cannot start until the user fixes the cause.
    Blocked(String),
    /// The provider is rate limiting or unreachable. `until` is the reset time, if known.
    RateLimited { until: Option<Timestamp> },
    /// The provider returned a permanent error, such as invalid credentials. The cause says how to
    /// fix it.
    Refused(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateResult {
    pub gate: Gate,
    #[serde(rename = "color")]
    pub status: GateStatus,
    /// The tail of a failed run's output.
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GateStatus {
    #[serde(rename = "green")]
    Passed,
    /// It failed, then passed on the same tree.
    Flaky,
    /// It failed twice.
    #[serde(rename = "red")]
    Failed,
}

impl ChildExit {
    /// The `how` value of a `child_ended` event.
    pub fn as_str(&self) -> &'static str {
        get_variant_name(self)
    }
}
