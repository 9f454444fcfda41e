//! Result types of the orchestrator and its explorers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OrchestratorResult {
    #[serde(rename = "act")]
    pub action: OrchestratorAction,
    /// For start, resume, merge and stop: the unit's id.
    #[serde(default)]
    pub unit: Option<String>,
    /// For create: the new unit's title.
    #[serde(default)]
    pub title: Option<String>,
    /// For create, the unit's text. For explore and ask, the question. For start and resume, an optional hint.
    #[serde(default)]
    pub text: Option<String>,
    /// The reason for this action, for the user who reads the log.
    #[serde(rename = "why")]
    pub reason: String,
    /// True to be asked for another action immediately.
    #[serde(default)]
    #[serde(rename = "more")]
    pub has_more: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OrchestratorAction {
    Start,
    Create,
    Resume,
    Merge,
    Stop,
    Explore,
    Ask,
    Done,
}

/// The answer to a question about the repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExploreResult {
    pub report: String,
}

impl OrchestratorResult {
    /// Formats the action and its subject, such as `start U2`.
    pub fn format_headline(&self) -> String {
        let subject = match self.action {
            OrchestratorAction::Start
            | OrchestratorAction::Resume
            | OrchestratorAction::Merge
            | OrchestratorAction::Stop => self.unit.as_deref(),
            OrchestratorAction::Create => self.title.as_deref(),
            OrchestratorAction::Explore | OrchestratorAction::Ask | OrchestratorAction::Done => {
                None
            }
        };
        format!("{} {}", self.action.as_str(), subject.unwrap_or_default()).trim_end().to_owned()
    }
}

impl OrchestratorAction {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Create => "create",
            Self::Resume => "resume",
            Self::Merge => "merge",
            Self::Stop => "stop",
            Self::Explore => "explore",
            Self::Ask => "ask",
            Self::Done => "done",
        }
    }
}
