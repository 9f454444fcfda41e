//! The state of the baseline: the child that runs set-up and gates on the base.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Gate;
use crate::ids::{CommitId, UnitId};
use crate::model::BaselineReport;
use crate::unit::Step;

/// The pseudo unit id of the baseline in step keys, events and `log`.
pub const BASELINE: &str = "baseline";

/// What a baseline has to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaselineTarget {
    pub commit: CommitId,
    /// A digest of the tree, and of the settings and environment that can change the result.
    pub fingerprint: String,
    /// The gates that have no cached pass. It is empty if the project has only set-up.
    pub gates: Vec<Gate>,
    /// No unit's child runs beside it, because its set-up defines the network allow-list.
    pub is_exclusive: bool,
}

/// The part that the ledger stores.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BaselineState {
    /// The child whose result has not been collected.
    pub child: Option<BaselineChild>,
    pub step_count: u32,
    /// The latest result, for display and for its excluded gates. A runner never takes it as the
    /// result of its own baseline.
    pub report: Option<BaselineReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaselineChild {
    pub step: Step,
    pub target: BaselineTarget,
    /// The child has been told to stop, and its result will not be used.
    pub is_cancelled: bool,
}

/// The part that lasts as long as one runner, so that no failure outlives a fix of the environment.
#[derive(Debug, Default)]
pub(super) struct BaselineSession {
    pub status: BaselineStatus,
    pub attachment: Attachment,
    /// This runner started the child. The failure of an earlier runner's child is not trusted.
    pub owns_child: bool,
    /// This runner produced [`BaselineState::report`].
    pub owns_report: bool,
    /// The base or the environment may have changed since the target was set.
    pub is_target_stale: bool,
    /// Consecutive crashes and errors of the child.
    pub error_count: u32,
    /// A unit has already started without a passing baseline.
    pub has_first_unit: bool,
    /// The orchestrator may have been refused a unit, and must be told when it can start one.
    pub has_refused_orchestrator: bool,
    /// Pending units that the user named, which start whatever the result.
    pub requested_ids: BTreeSet<UnitId>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) enum BaselineStatus {
    /// It passed, or there is nothing to run.
    #[default]
    Passed,
    Pending(BaselineTarget),
    Failed,
}

/// Whether this runner will receive the result of [`BaselineState::child`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Attachment {
    #[default]
    Detached,
    Attached,
    /// The child could not be reached, and is reattached at this time.
    RetryAt(Timestamp),
    /// The child could not be reached, and is reattached when the target is next set.
    Unreachable,
}

impl BaselineState {
    pub(crate) fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    /// Returns the latest report if it is a failure.
    pub fn get_failure(&self) -> Option<&BaselineReport> {
        self.report.as_ref().filter(|report| !report.has_passed())
    }
}
