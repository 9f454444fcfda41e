//! The findings raised against a unit.

use serde::{Deserialize, Serialize};

use crate::contract::{Finding, ResolvedFinding, ReviewVerdict};
use crate::ids::CommitId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct FindingLog {
    /// The findings that the next fix must address.
    pub open: Vec<Finding>,
    pub resolved: Vec<ResolvedFinding>,
    /// The number of ids allocated, including those of findings that are in neither list.
    id_count: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub head: CommitId,
    pub verdict: ReviewVerdict,
    pub summary: String,
    /// All findings, including those below the severity that starts a fix round.
    pub findings: Vec<Finding>,
}

impl FindingLog {
    /// Returns `F1`, `F2` and so on. An id is never reused.
    pub(super) fn allocate_id(&mut self) -> String {
        self.id_count += 1;
        format!("F{}", self.id_count)
    }
}
