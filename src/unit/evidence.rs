//! Verification results, each with the commit or tree that it applies to.

use serde::{Deserialize, Serialize};

use crate::config::Gate;
use crate::guard;
use crate::ids::{CommitId, TreeId};
use crate::model::{GateResult, GateStatus};

/// Evidence is not cleared when the head moves. It stops applying, because its ids no longer match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub gates: Option<GateEvidence>,
    /// Gates that failed on the unit, stored while they run on the base.
    pub failed_gates: Vec<GateResult>,
    pub passed_on_base: Vec<(CommitId, Gate)>,
    /// The latest flaky pass of each gate, on any head of the unit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flaky_gates: Vec<GateResult>,
    pub guard: Option<GuardEvidence>,
    /// The head that shipctl last pushed.
    pub pushed_head: Option<CommitId>,
    pub approval: Option<Approval>,
    /// Every head and squash commit that shipctl has tried to land, oldest first.
    pub merge_attempts: Vec<MergeAttempt>,
    /// A commit of the base that contains the unit, once it is done.
    pub landed_commit: Option<CommitId>,
    /// The head that went into the forge's merge queue.
    pub queued_head: Option<CommitId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateEvidence {
    pub tree: TreeId,
    pub merge_base: CommitId,
    /// The gates that passed.
    pub results: Vec<GateResult>,
    /// Optional gates that fail on the merge base, and so are left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excluded: Vec<Gate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GuardEvidence {
    pub head: CommitId,
    pub merge_base: CommitId,
    pub findings: Vec<guard::GuardFinding>,
    pub waivers: Vec<String>,
    pub specs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub head: CommitId,
    /// The guard findings whose tests the reviewer assessed as intact.
    pub guard_findings: Vec<guard::GuardFinding>,
    /// The user has requested the merge of this approved change.
    pub is_merge_requested: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergeAttempt {
    pub head: CommitId,
    /// `None` if the forge creates the commit.
    pub squash_commit: Option<CommitId>,
}

impl Evidence {
    pub(super) fn record_flaky_gates(&mut self, results: &[GateResult]) {
        for result in results.iter().filter(|result| result.status == GateStatus::Flaky) {
            self.flaky_gates.retain(|earlier| earlier.gate.name != result.gate.name);
            self.flaky_gates.push(result.clone());
        }
    }
}
