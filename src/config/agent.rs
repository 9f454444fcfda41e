//! Settings of one named agent.

use std::num::NonZeroU32;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Either a `command`, or a built-in agent to `use`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    /// Any program, with its arguments.
    pub command: Option<Vec<String>>,
    /// A built-in agent. Default: the built-in agent with this entry's name, if there is one.
    #[serde(rename = "use")]
    pub builtin: Option<BuiltinAgent>,
    /// The model, as the agent names it. For pi, `provider/model`. Default: the agent's own.
    pub model: Option<String>,
    /// The reasoning effort, as the agent names it: low, medium, high and so on.
    pub effort: Option<String>,
    /// The maximum number of model calls for one child.
    pub max_turns: Option<NonZeroU32>,
    /// The maximum number of output tokens for one call that is billed to an API key.
    pub max_tokens: Option<NonZeroU32>,
    /// The model's price, if shipctl does not know it or you pay a different rate.
    pub price: Option<Price>,
    /// Tool calls to deny, in addition to those in the top-level `deny`.
    pub deny: Vec<DenyRule>,
    /// Environment variables that this agent gets and gates do not, such as a `command`'s key.
    pub env: Vec<String>,
    /// Paths that this agent may write and gates may not, such as a `command`'s state.
    pub write: Vec<PathBuf>,
}

/// An agent that shipctl has an adapter for.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum BuiltinAgent {
    Claude,
    Codex,
    Pi,
}

/// Prices in US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// Input that is read from the cache. Default: as `input`.
    pub cache_read: Option<f64>,
    /// Input that is written to the cache. Default: as `input`.
    pub cache_write: Option<f64>,
}

/// A tool call to deny. Set exactly one of `run`, `edit` and `tool`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DenyRule {
    /// A program and its leading arguments, such as `terraform apply`. Each may be a glob.
    #[serde(rename = "run")]
    pub command_pattern: Option<String>,
    /// A glob of workspace paths, such as `migrations/**`.
    #[serde(rename = "edit")]
    pub path_glob: Option<String>,
    /// A glob of tool names, such as `WebFetch`.
    #[serde(rename = "tool")]
    pub tool_glob: Option<String>,
    /// The reason that is reported to the model.
    #[serde(rename = "why")]
    pub reason: Option<String>,
}

impl BuiltinAgent {
    /// In order of preference for the default agent.
    pub const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::Pi];

    /// The agent's name in the config, which is also the name of its executable.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Pi => "pi",
        }
    }

    /// The version that `.ci/agents` tests.
    pub fn tested_version(self) -> &'static str {
        match self {
            Self::Claude => "2.1.358",
            Self::Codex => "0.177.4",
            Self::Pi => "1.11.0",
        }
    }

    /// The npm package that installs it.
    pub fn npm_package(self) -> &'static str {
        match self {
            Self::Claude => "@anthropic-ai/claude-code",
            Self::Codex => "@openai/codex",
            Self::Pi => "@earendil-works/pi-coding-agent",
        }
    }
}
