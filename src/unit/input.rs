//! The inputs of the state machine.

use super::evidence::GuardEvidence;
use super::request::UnitRequest;
use super::snapshot::BranchSnapshot;
use super::state::ChildProgress;
use super::work::Conflict;
use crate::ids::{CommitId, StepKey};
use crate::model::{ChildResult, PullRequest, StepError};

#[derive(Clone, Debug, PartialEq)]
pub enum MachineInput {
    /// A new runner has loaded the unit. No step that an earlier runner started is being monitored.
    Resumed,
    /// A step finished. It is ignored unless the key is that of the unit's current step.
    StepFinished(StepKey, Box<StepResult>),
    /// An update from a running child.
    Progress(StepKey, ChildProgress),
    /// A read-only snapshot of a waiting or terminated unit.
    Polled(Box<BranchSnapshot>),
    /// The commit that made this unit done is no longer on the base.
    MergeLost,
    /// A deadline may have passed.
    DeadlineCheck,
    Request(UnitRequest),
}

#[derive(Clone, Debug, PartialEq)]
pub enum StepResult {
    Child(ChildResult),
    Snapshot(Box<BranchSnapshot>),
    Rebased(CommitId),
    Conflicted(Conflict),
    GuardFinished(GuardEvidence),
    Pushed(PullRequest),
    Posted,
    Squashed(CommitId),
    Merged(CommitId),
    Queued,
    Dequeued,
    /// The forge requires an action from the user before it merges.
    MergeBlocked(String),
    /// The branch or the base was not at the expected commit, so the step changed nothing.
    RefMoved,
    Failed(StepError),
}
