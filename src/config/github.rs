//! GitHub settings.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

/// The GitHub repository, and how its checks are read.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GithubConfig {
    /// `owner/name`. Default: from the remote.
    pub repo: Option<String>,
    /// The base URL of the REST API. Default: from the remote.
    #[serde(rename = "api")]
    pub api_url: Option<String>,
    /// Names of checks that are neither waited for nor fixed, unless the base requires them.
    pub ignore_checks: Vec<String>,
    /// How long to wait for a first check on a pushed commit before assuming that the repository
    /// has none.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[serde(rename = "settle")]
    pub check_start_timeout: Duration,
    /// The timeout for one request.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[serde(rename = "timeout")]
    pub request_timeout: Duration,
    /// Whether the repository's pre-push hook runs, as a gate.
    pub pre_push: bool,
}

impl Default for GithubConfig {
    fn default() -> Self {
        Self {
            repo: None,
            api_url: None,
            ignore_checks: Vec::new(),
            check_start_timeout: Duration::from_secs(30),
            request_timeout: Duration::from_secs(30),
            pre_push: true,
        }
    }
}
