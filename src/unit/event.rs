//! The events of a unit, which the ledger stores for `log`, `report` and `run --json`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::findings::Review;
use super::request::Author;
use super::state::StateView;
use super::status::UnitStatus;
use crate::contract::{Finding, Handoff, OrchestratorResult, ResolvedFinding};
use crate::guard;
use crate::ids::{CommitId, StepKey, UnitId};
use crate::model::{BaselineReport, ChildResult, Diagnosis, GateResult, Usage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum UnitEvent {
    /// The unit entered a state. `reentered` marks a wait that it left only to refresh its
    /// snapshot.
    State {
        state: StateView,
        step: Option<StepKey>,
        round: u32,
        #[serde(rename = "again")]
        reentered: bool,
    },
    ChildEnded {
        step: StepKey,
        #[serde(rename = "how")]
        exit_reason: String,
        elapsed: Duration,
        /// The part of `elapsed` that set-up took.
        #[serde(default, skip_serializing_if = "Duration::is_zero")]
        setup_elapsed: Duration,
        usage: Usage,
    },
    /// What a coding, fix or resolve child reported.
    Work {
        title: String,
        description: String,
        handoff: Handoff,
        #[serde(rename = "settled")]
        resolved_findings: Vec<ResolvedFinding>,
    },
    Gates {
        on_base: bool,
        results: Vec<GateResult>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        diagnoses: Vec<Diagnosis>,
    },
    Baseline(Box<BaselineReport>),
    Guard {
        #[serde(rename = "lines")]
        findings: Vec<guard::GuardFinding>,
    },
    Review(Review),
    /// Findings from the gates, the guard, checks or the user.
    Findings {
        findings: Vec<Finding>,
    },
    Reply {
        #[serde(rename = "by")]
        author: Author,
        text: String,
    },
    Rebased {
        head: CommitId,
        onto: CommitId,
    },
    Pushed {
        head: CommitId,
        pull_request: u64,
        url: String,
    },
    Note {
        text: String,
    },
    Decision(Box<OrchestratorDecision>),
    /// The result of an explore child.
    Report {
        question: String,
        report: String,
    },
}

/// One turn of an orchestrator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrchestratorDecision {
    pub result: OrchestratorResult,
    /// The unit statuses in its prompt.
    #[serde(rename = "saw")]
    pub observed_units: Vec<UnitStatus>,
    /// Why the action was not executed.
    #[serde(rename = "refused")]
    pub rejection_reason: Option<String>,
    /// Dependencies of the unit that it started which were not yet done.
    #[serde(rename = "ahead_of")]
    pub unmet_dependencies: Vec<UnitId>,
    /// In shadow mode: what the graph composer did, if that differs.
    #[serde(rename = "graph_did")]
    pub graph_action: Option<String>,
    /// The decision was recorded but not executed.
    #[serde(rename = "shadow")]
    pub is_shadow: bool,
}

impl UnitEvent {
    pub(crate) fn from_child_result(key: &StepKey, result: &ChildResult) -> Self {
        Self::ChildEnded {
            step: key.clone(),
            exit_reason: result.exit.as_str().into(),
            elapsed: result.elapsed,
            setup_elapsed: result.setup_elapsed,
            usage: result.usage,
        }
    }
}
