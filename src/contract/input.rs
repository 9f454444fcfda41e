//! The input of a child, in addition to the contract.

use serde::{Deserialize, Serialize};

use super::{AgentEnvironment, Contract, FindingAction};
use crate::config::Severity;
use crate::guard;
use crate::ids::{CommitId, Role};

/// The complete input of one child. A `command` agent receives it as JSON, and every agent receives
/// it as a prompt.
#[derive(Clone, Debug, Serialize)]
pub struct AgentInput<'a> {
    pub role: Role,
    pub contract: &'a Contract,
    /// The commit that the unit's change is compared with.
    pub base: &'a CommitId,
    /// The findings that this child must give a disposition for.
    pub findings: &'a [Finding],
    /// The guard findings that a reviewer must give a disposition for.
    #[serde(rename = "guard")]
    pub guard_findings: Vec<guard::GuardFinding>,
    pub conflicts: &'a [String],
    /// The user's replies for this unit, oldest first.
    pub replies: Vec<&'a str>,
    /// For each reply, the question that it answers, if any.
    pub questions: Vec<Option<&'a str>>,
    /// Earlier findings with their dispositions.
    pub dispositions: &'a [ResolvedFinding],
    /// The specs that the change touches.
    pub specs: &'a [String],
    pub environment: AgentEnvironment,
    /// A description of each change that the last writing child made and that will not land. A
    /// reviewer gets these among `guard_findings` instead.
    pub omitted_files: Vec<String>,
    /// The gates that failed and then passed on the same tree. Set for a reviewer only.
    pub flaky_gates: Vec<FlakyGate<'a>>,
    /// The author's description of the change. Set for a reviewer only.
    #[serde(rename = "claim")]
    pub change_summary: Option<ChangeSummary<'a>>,
    /// Whether an earlier child began this work.
    #[serde(rename = "continued")]
    pub is_continuation: bool,
    /// The reason that the previous result was rejected.
    #[serde(rename = "complaint")]
    pub validation_error: Option<&'a str>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FlakyGate<'a> {
    pub name: &'a str,
    /// The tail of the failed attempt's output.
    pub output: &'a str,
}

#[derive(Clone, Debug, Serialize)]
pub struct ChangeSummary<'a> {
    pub title: &'a str,
    pub description: &'a str,
    pub handoff: &'a super::Handoff,
    #[serde(rename = "unchanged")]
    pub no_change_reason: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// `F1`, `F2` and so on. Unique within a unit.
    pub id: String,
    pub source: FindingSource,
    pub severity: Severity,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingSource {
    Gate,
    Guard,
    Review,
    Check,
    #[serde(rename = "person")]
    User,
}

/// A finding with the disposition that a fix child gave it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResolvedFinding {
    pub finding: Finding,
    pub action: FindingAction,
    #[serde(rename = "why")]
    pub reason: String,
}

impl Finding {
    /// Formats `file:line`, or `file` if the line is unknown.
    pub fn format_location(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(self.line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")))
    }
}

impl FindingSource {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Gate => "gate",
            Self::Guard => "guard",
            Self::Review => "review",
            Self::Check => "check",
            Self::User => "person",
        }
    }
}
