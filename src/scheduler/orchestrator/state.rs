//! The orchestrator's persistent state, and other per-plan state that belongs to no unit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::contract::OrchestratorResult;
use crate::ids::UnitId;
use crate::model::Usage;
use crate::scheduler::baseline_state::BaselineState;
use crate::unit::{UnitState, UnitStatus};

/// The pseudo unit id of the orchestrator in step keys, events and `log`.
pub const ORCHESTRATOR: &str = "orchestrator";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OrchestratorState {
    /// `None` while it is idle.
    pub state: Option<UnitState>,
    /// The turn of its running child.
    pub turn: Option<OrchestratorTurn>,
    pub step_count: u32,
    /// The reasons for its next turn. No turn starts while this is empty.
    pub wake_reasons: Vec<String>,
    pub history: Vec<HistoryEntry>,
    pub created_units: Vec<CreatedUnit>,
    /// Why its last answer was not accepted.
    pub validation_error: Option<String>,
    pub conversation_id: Option<String>,
    /// Turns and cost since the last user message, which `orchestrator.turns` and
    /// `orchestrator.usd` limit.
    pub turn_count: u32,
    pub billed_usd: f64,
    pub usage: Usage,
    /// Replies to units that have not started yet.
    pub early_replies: BTreeMap<UnitId, Vec<String>>,
    #[serde(default, skip_serializing_if = "BaselineState::is_unused")]
    pub baseline: BaselineState,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OrchestratorTurn {
    /// The question, if the child has the explore role.
    pub explore_question: Option<String>,
    pub wake_reasons: Vec<String>,
    pub observed_units: Vec<UnitStatus>,
    /// In shadow mode: the units that the graph composer started at the same time.
    pub graph_started: Option<Vec<UnitId>>,
    /// The child has been told to stop, and its answer will not be used.
    pub is_cancelled: bool,
}

/// An element of `thread` in the orchestrator's input file, so its JSON names are fixed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HistoryEntry {
    #[serde(rename = "person")]
    UserMessage(String),
    #[serde(rename = "act")]
    Action {
        result: OrchestratorResult,
        #[serde(rename = "refused")]
        rejection_reason: Option<String>,
    },
    Report(String),
}

/// A unit that the orchestrator created.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CreatedUnit {
    pub id: UnitId,
    pub title: String,
    pub text: String,
    /// The created units that were already done. Their deviations go into this unit's contract.
    pub predecessors: Vec<UnitId>,
}

impl HistoryEntry {
    pub fn as_user_message(&self) -> Option<&str> {
        if let Self::UserMessage(text) = self { Some(text) } else { None }
    }
}
