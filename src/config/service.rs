//! Settings of one service: a background process that tests need, such as a database.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A process that starts before set-up, gates and agents, in their sandbox, and stops after them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceConfig {
    /// The shell command that starts the service.
    #[serde(rename = "run")]
    pub run_command: String,
    /// A shell command that exits with 0 once the service accepts requests. Default: no wait.
    #[serde(default, rename = "ready")]
    pub ready_command: Option<String>,
    /// How long to wait for `ready` to succeed.
    #[serde(default = "get_default_ready_timeout", rename = "timeout", with = "humantime_serde")]
    #[schemars(with = "String")]
    pub ready_timeout: Duration,
}

fn get_default_ready_timeout() -> Duration {
    Duration::from_mins(1)
}
