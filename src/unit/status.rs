//! A unit as `status` lists it and as the orchestrator's input describes it.

use serde::{Deserialize, Serialize};

use super::state::StateView;
use crate::contract::Handoff;
use crate::ids::{BranchName, CommitId, PlanId, UnitId};
use crate::model::{CheckStatus, Usage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnitStatus {
    pub plan: PlanId,
    pub id: UnitId,
    pub title: String,
    pub branch: BranchName,
    pub head: Option<CommitId>,
    pub pull_request: Option<u64>,
    pub pull_request_url: Option<String>,
    pub checks: Option<CheckStatus>,
    pub handoff: Handoff,
    pub state: StateView,
    pub depends_on: Vec<UnitId>,
    pub round: u32,
    /// The remote host of its running child.
    #[serde(rename = "place")]
    pub host: Option<String>,
    /// The total run time of its children.
    pub seconds: f64,
    pub usage: Usage,
}
