//! The writing that a unit still needs before its head can be verified.

use serde::{Deserialize, Serialize};

use crate::ids::{CommitId, Role};

/// A rebase that needs a resolve child.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conflict {
    pub onto: CommitId,
    /// The merge with conflict markers, or a child's partial resolution of it. It is on no branch.
    pub commit: CommitId,
    pub paths: Vec<String>,
    /// A resolve child has changed `commit`, even if that child then crashed.
    pub is_modified: bool,
}

impl Conflict {
    pub fn new(onto: CommitId, commit: CommitId, paths: Vec<String>) -> Self {
        Self { onto, commit, paths, is_modified: false }
    }
}

/// A writing agent that must run before the head is verified again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PendingAgentRun {
    pub role: Role,
    /// A child has already been started for it, so the next one continues that work.
    pub has_started: bool,
}

/// A commit that is in the repository but not yet on the unit's branch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnappliedCommit<'a> {
    /// The output of a coding or fix child.
    Work(&'a CommitId),
    /// The output of a resolve child.
    Resolution(&'a CommitId),
}

/// A resolve run and a resolution exist only together with their conflict, and never together with
/// unapplied coding work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum WorkState {
    NoConflict {
        scheduled_run: Option<ScheduledRun>,
        unapplied_commit: Option<CommitId>,
    },
    /// A resolve child must run, or is running.
    Resolving {
        conflict: Conflict,
        has_started: bool,
    },
    /// `conflict.commit` is a finished resolution that must be applied to the branch.
    Resolved {
        conflict: Conflict,
        needs_fix: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ScheduledRun {
    Coding { has_started: bool },
    Fix { has_started: bool },
}

impl WorkState {
    /// The state of a new unit.
    pub(crate) const NEEDS_CODING: Self =
        Self::from_run(Some(ScheduledRun::Coding { has_started: false }));

    pub(crate) fn get_pending_run(&self) -> Option<PendingAgentRun> {
        let (role, has_started) = match *self {
            Self::NoConflict { scheduled_run, .. } => match scheduled_run? {
                ScheduledRun::Coding { has_started } => (Role::Coding, has_started),
                ScheduledRun::Fix { has_started } => (Role::Fix, has_started),
            },
            Self::Resolving { has_started, .. } => (Role::Resolve, has_started),
            Self::Resolved { needs_fix, .. } => needs_fix.then_some((Role::Fix, false))?,
        };
        Some(PendingAgentRun { role, has_started })
    }

    pub(crate) fn get_unapplied_commit(&self) -> Option<UnappliedCommit<'_>> {
        match self {
            Self::NoConflict { unapplied_commit, .. } => {
                unapplied_commit.as_ref().map(UnappliedCommit::Work)
            }
            Self::Resolving { .. } => None,
            Self::Resolved { conflict, .. } => Some(UnappliedCommit::Resolution(&conflict.commit)),
        }
    }

    pub(crate) fn get_conflict(&self) -> Option<&Conflict> {
        match self {
            Self::NoConflict { .. } => None,
            Self::Resolving { conflict, .. } | Self::Resolved { conflict, .. } => Some(conflict),
        }
    }

    /// Schedules a fix, unless another run is pending.
    pub(crate) fn schedule_fix(&mut self) {
        match self {
            Self::NoConflict { scheduled_run, .. } => {
                scheduled_run.get_or_insert(ScheduledRun::Fix { has_started: false });
            }
            Self::Resolving { .. } => {}
            Self::Resolved { needs_fix, .. } => *needs_fix = true,
        }
    }

    /// Schedules a continuation of the coding run, which changed nothing.
    pub(crate) fn continue_coding(&mut self) {
        if let Self::NoConflict { scheduled_run, .. } = self {
            *scheduled_run = Some(ScheduledRun::Coding { has_started: true });
        }
    }

    /// A rebase runs only while no run is pending and no commit is unapplied, so this loses neither.
    pub(crate) fn schedule_resolution(&mut self, conflict: Conflict) {
        *self = Self::Resolving { conflict, has_started: false };
    }

    pub(crate) fn mark_run_started(&mut self) {
        if let Self::Resolving { has_started, .. }
        | Self::NoConflict {
            scheduled_run:
                Some(ScheduledRun::Coding { has_started } | ScheduledRun::Fix { has_started }),
            ..
        } = self
        {
            *has_started = true;
        }
    }

    /// Records the `commit` of the pending run's child, however that child exited.
    pub(crate) fn record_commit(&mut self, commit: CommitId) {
        match self {
            Self::NoConflict { unapplied_commit, .. } => *unapplied_commit = Some(commit),
            Self::Resolving { conflict, .. } | Self::Resolved { conflict, .. } => {
                (conflict.commit, conflict.is_modified) = (commit, true);
            }
        }
    }

    /// Completes the pending run, whose child returned a valid result.
    pub(crate) fn finish_run(&mut self) {
        match self {
            Self::NoConflict { scheduled_run, .. } => *scheduled_run = None,
            Self::Resolving { conflict, .. } | Self::Resolved { conflict, .. } => {
                *self = Self::Resolved { conflict: conflict.clone(), needs_fix: false };
            }
        }
    }

    /// Drops the pending run and any conflict, because the head that they applied to was replaced.
    /// There must be no unapplied commit.
    pub(crate) fn cancel_run(&mut self) {
        *self = Self::from_run(None);
    }

    /// Records that the unapplied commit, if there was one, is now on the branch.
    pub(crate) fn mark_commit_applied(&mut self) {
        match self {
            Self::NoConflict { unapplied_commit, .. } => *unapplied_commit = None,
            Self::Resolving { .. } => {}
            Self::Resolved { needs_fix, .. } => {
                *self =
                    Self::from_run(needs_fix.then_some(ScheduledRun::Fix { has_started: false }));
            }
        }
    }

    /// Continues the resolve run, because its resolution still has conflict markers.
    pub(crate) fn reject_resolution(&mut self) {
        if let Self::Resolved { conflict, .. } = self {
            *self = Self::Resolving { conflict: conflict.clone(), has_started: true };
        }
    }

    const fn from_run(scheduled_run: Option<ScheduledRun>) -> Self {
        Self::NoConflict { scheduled_run, unapplied_commit: None }
    }
}
