//! Sandbox settings: what children may access in addition to the defaults.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Permissions that children get in addition to the defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    /// Whether children run in the sandbox.
    pub enabled: bool,
    /// Additional writable paths.
    pub write: Vec<PathBuf>,
    /// Additional readable paths.
    pub read: Vec<PathBuf>,
    /// Additional environment variables to pass to children.
    pub env: Vec<String>,
    /// TCP ports on the host's loopback interface that children may connect to.
    #[schemars(inner(range(min = 1)))]
    pub ports: Vec<u16>,
    /// Which hosts children may connect to.
    pub network: NetworkMode,
    /// Hosts to add to the allow-list, such as `api.example.com` or `*.example.com`.
    pub hosts: Vec<String>,
}

impl Default for SandboxConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            write: Vec::new(),
            read: Vec::new(),
            env: Vec::new(),
            ports: Vec::new(),
            network: NetworkMode::default(),
            hosts: Vec::new(),
        }
    }
}

/// Which hosts children may connect to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NetworkMode {
    /// Every host, except the loopback and link-local addresses of this machine.
    #[default]
    Public,
    /// Only the agent's provider, the hosts that set-up contacted on the base, and `hosts`.
    Allowlist,
    /// Every address, without a proxy.
    Open,
}

impl NetworkMode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Public => "public",
            Self::Allowlist => "allowlist",
            Self::Open => "open",
        }
    }
}
