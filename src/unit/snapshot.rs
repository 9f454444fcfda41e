//! What a unit last read from git and the forge, and how recent that is.

use serde::{Deserialize, Serialize};

use super::merge_policy::MergePermission;
use crate::config::Gate;
use crate::ids::{CommitId, TreeId};
use crate::model::ForgeStatus;

/// The branch, the base and the forge at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BranchSnapshot {
    /// The head of the base branch.
    pub base_head: CommitId,
    pub has_branch: bool,
    /// The head of the unit's branch, or `base_head` if the branch does not exist.
    pub head: CommitId,
    pub tree: TreeId,
    /// The merge base of `head` and `base_head`.
    pub merge_base: CommitId,
    /// `head` has no changes relative to `merge_base`.
    pub is_empty: bool,
    pub merge_evidence: Option<MergeEvidence>,
    /// Paths in which the resolution that was to be applied still has conflict markers.
    pub unresolved_paths: Vec<String>,
    pub gates: Vec<Gate>,
    /// The subset of `gates` that was detected only on the unit's tree.
    pub new_gates: Vec<Gate>,
    pub merge_permission: MergePermission,
    pub forge: ForgeStatus,
}

/// How git shows that the unit is on the base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeEvidence {
    /// The base contains this commit: shipctl's squash commit, or the pull request's merge commit.
    Commit(CommitId),
    /// The branch has changes, and the base already contains all of them.
    EquivalentChanges,
}

/// The last snapshot. It is empty, and so stale, until the first reconcile step finishes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SnapshotCache(Option<CachedSnapshot>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct CachedSnapshot {
    value: BranchSnapshot,
    freshness: SnapshotFreshness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SnapshotFreshness {
    /// A new snapshot is required before any decision.
    Stale,
    /// Recent enough to continue verifying the head, but not to merge it.
    Usable,
    /// No step has started since the snapshot was taken.
    Fresh,
}

impl SnapshotCache {
    pub(crate) fn get(&self) -> Option<&BranchSnapshot> {
        self.0.as_ref().map(|cached| &cached.value)
    }

    pub(crate) fn get_mut(&mut self) -> Option<&mut BranchSnapshot> {
        self.0.as_mut().map(|cached| &mut cached.value)
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.0.as_ref().is_none_or(|cached| cached.freshness == SnapshotFreshness::Stale)
    }

    pub(crate) fn is_fresh(&self) -> bool {
        self.0.as_ref().is_some_and(|cached| cached.freshness == SnapshotFreshness::Fresh)
    }

    pub(crate) fn store_snapshot(&mut self, value: BranchSnapshot) {
        self.0 = Some(CachedSnapshot { value, freshness: SnapshotFreshness::Fresh });
    }

    pub(crate) fn mark_stale(&mut self) {
        if let Some(cached) = &mut self.0 {
            cached.freshness = SnapshotFreshness::Stale;
        }
    }

    /// Records that a step started, during which git and the forge can change.
    pub(crate) fn mark_step_started(&mut self) {
        if let Some(cached) = &mut self.0
            && cached.freshness == SnapshotFreshness::Fresh
        {
            cached.freshness = SnapshotFreshness::Usable;
        }
    }
}
