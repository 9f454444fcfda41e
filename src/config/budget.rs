//! Limits on the time, cost and review rounds of a unit.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Review settings.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewConfig {
    /// The maximum number of fix rounds for review findings. Gate, guard and check findings share a
    /// second limit of the same size.
    #[serde(rename = "rounds")]
    pub max_rounds: u32,
    /// The minimum severity of a finding that starts a fix round.
    #[serde(rename = "severity")]
    pub min_severity: Severity,
}

impl Default for ReviewConfig {
    fn default() -> Self {
        Self { max_rounds: 3, min_severity: Severity::Minor }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Nit,
    Minor,
    Major,
    Blocking,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Nit => "nit",
            Self::Minor => "minor",
            Self::Major => "major",
            Self::Blocking => "blocking",
        }
    }
}

/// Limits for each unit. Durations are written like `90m` or `1h 30m`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// The total time of all of a unit's children.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[serde(rename = "unit")]
    pub unit_timeout: Duration,
    /// The timeout for one coding, fix or resolve child.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[serde(rename = "coding")]
    pub coding_timeout: Duration,
    /// The timeout for one review.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[serde(rename = "review")]
    pub review_timeout: Duration,
    /// The timeout for one run of the gates.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[serde(rename = "gates")]
    pub gates_timeout: Duration,
    /// How long to wait for a forge's checks or merge queue before asking the user.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[serde(rename = "checks")]
    pub checks_timeout: Duration,
    /// The maximum cost in US dollars billed to an API key. Subscriptions are not counted.
    #[serde(rename = "usd")]
    pub max_usd: f64,
    /// The maximum number of new leases for a child that timed out but made progress.
    #[serde(rename = "renewals")]
    pub max_renewals: u32,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            unit_timeout: Duration::from_hours(4),
            coding_timeout: Duration::from_mins(90),
            review_timeout: Duration::from_mins(25),
            gates_timeout: Duration::from_mins(30),
            checks_timeout: Duration::from_hours(1),
            max_usd: 20.0,
            max_renewals: 0,
        }
    }
}

/// Combined limits for the orchestrator and its explorers. A message from the user resets them.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OrchestratorConfig {
    /// The maximum number of decisions and explorations.
    #[serde(rename = "turns")]
    pub max_turns: u32,
    /// The maximum cost in US dollars billed to an API key.
    #[serde(rename = "usd")]
    pub max_usd: f64,
}

impl Default for OrchestratorConfig {
    fn default() -> Self {
        Self { max_turns: 100, max_usd: 10.0 }
    }
}
