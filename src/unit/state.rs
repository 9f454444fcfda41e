//! The state of an admitted unit: working, waiting or terminated.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::de::value::{self, StrDeserializer};
use serde::{Deserialize, Serialize};

use super::request::Author;
use crate::config::Gate;
use crate::ids::{Role, StepKey};
use crate::model::{Diagnosis, get_variant_name};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UnitState {
    Working(Step),
    Waiting(WaitState),
    Terminated(Termination),
}

/// A child, or an operation that shipctl runs itself. It is stored in the ledger before it starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub key: StepKey,
    pub kind: StepKind,
    pub started_at: Timestamp,
    pub progress: StepProgress,
}

/// What the executor has reported about a running child. It is empty for other steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepProgress {
    /// The remote host that the child runs on.
    pub host: Option<String>,
    /// The child is running set-up commands.
    pub is_setting_up: bool,
    /// Why its set-up or gates failed. It is reported just before the child's result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diagnoses: Vec<Diagnosis>,
}

/// An update to [`StepProgress`].
#[derive(Clone, Debug, PartialEq)]
pub enum ChildProgress {
    HostSelected(String),
    SettingUp(bool),
    Diagnosed(Vec<Diagnosis>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    /// `reply_count` is the number of the unit's replies in the prompt.
    Agent {
        role: Role,
        lease: Duration,
        reply_count: usize,
    },
    /// With `on_base`, runs on the merge base the gates that failed on the unit.
    Gates {
        gates: Vec<Gate>,
        lease: Duration,
        on_base: bool,
    },
    /// Applies any unapplied commit to the branch, then takes a snapshot of the branch, the base
    /// and the forge.
    Reconcile,
    Rebase,
    Guard,
    Push,
    /// Posts the first comment in the outbox.
    PostComment,
    /// Creates the commit that will land, so that its id is recorded before the base moves.
    Squash,
    Land,
    /// Removes the pull request of a cancelled unit from the merge queue, if it is queued.
    Dequeue,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitState {
    pub reason: WaitReason,
    pub cause: String,
    pub deadline: Timestamp,
    pub(super) retry_target: Option<RetryTarget>,
}

/// What failed, where that affects how the wait ends or what else has to wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RetryTarget {
    /// A child that could not be reached. It may still be running, so it is reattached under the
    /// same key before any other step starts.
    SuspendedStep(Box<Step>),
    /// The role whose agent is rate limited. Other units do not start that agent until the deadline.
    RateLimitedRole(Role),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitReason {
    Question,
    #[serde(rename = "person_merge")]
    UserMerge,
    Checks,
    Queue,
    RateLimit,
    Blocked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Termination {
    pub state: TerminalState,
    pub cause: String,
    /// Who stopped or skipped the unit. `None` for any other state, and for a unit that was skipped
    /// because the plan marks it as done.
    pub requested_by: Option<Author>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TerminalState {
    Merged,
    AlreadyLanded,
    NoChange,
    Skipped,
    Stopped,
    Interrupted,
    #[serde(rename = "budget")]
    BudgetExceeded,
    RoundCap,
    NoVerdict,
    #[serde(rename = "died")]
    Crashed,
    Closed,
    Refused,
}

/// A state as `status` and the event stream show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateView {
    pub kind: StateKind,
    pub name: Option<String>,
    pub cause: Option<String>,
    pub deadline: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateKind {
    Pending,
    Child,
    Step,
    Wait,
    #[serde(rename = "ending")]
    Terminal,
}

impl UnitState {
    pub fn get_step(&self) -> Option<&Step> {
        if let Self::Working(step) = self { Some(step) } else { None }
    }

    pub fn get_wait(&self) -> Option<&WaitState> {
        if let Self::Waiting(wait) = self { Some(wait) } else { None }
    }

    pub fn get_termination(&self) -> Option<&Termination> {
        if let Self::Terminated(termination) = self { Some(termination) } else { None }
    }

    pub fn get_wait_reason(&self) -> Option<WaitReason> {
        self.get_wait().map(|wait| wait.reason)
    }

    pub fn get_terminal_state(&self) -> Option<TerminalState> {
        self.get_termination().map(|termination| termination.state)
    }

    pub fn is_done(&self) -> bool {
        self.get_terminal_state().is_some_and(TerminalState::is_done)
    }

    /// Whether it will change without user input.
    pub fn is_active(&self) -> bool {
        self.get_step().is_some()
            || self.get_wait_reason().is_some_and(|reason| !reason.needs_user())
    }

    pub fn get_name(&self) -> &'static str {
        match self {
            Self::Working(step) => step.kind.get_name(),
            Self::Waiting(waiting) => waiting.reason.as_str(),
            Self::Terminated(termination) => termination.state.as_str(),
        }
    }

    pub fn to_view(&self) -> StateView {
        let (kind, cause, deadline) = match self {
            Self::Working(step) if step.kind.is_child() => (StateKind::Child, None, None),
            Self::Working(_) => (StateKind::Step, None, None),
            Self::Waiting(waiting) => {
                (StateKind::Wait, Some(waiting.cause.clone()), Some(waiting.deadline))
            }
            Self::Terminated(termination) => {
                (StateKind::Terminal, Some(termination.cause.clone()), None)
            }
        };
        StateView { kind, name: Some(self.get_name().to_owned()), cause, deadline }
    }
}

impl StateView {
    pub const PENDING: Self =
        Self { kind: StateKind::Pending, name: None, cause: None, deadline: None };

    pub fn is_done(&self) -> bool {
        self.parse_name().is_some_and(TerminalState::is_done)
    }

    pub fn has_landed(&self) -> bool {
        self.parse_name().is_some_and(TerminalState::has_landed)
    }

    pub fn needs_user(&self) -> bool {
        self.parse_name().is_some_and(WaitReason::needs_user)
    }

    /// Parses `name` as a [`WaitReason`] or a [`TerminalState`].
    fn parse_name<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(StrDeserializer::<value::Error>::new(self.name.as_deref()?)).ok()
    }
}

impl Step {
    pub fn new(key: StepKey, kind: StepKind, started_at: Timestamp) -> Self {
        Self { key, kind, started_at, progress: StepProgress::default() }
    }
}

impl StepProgress {
    pub(crate) fn apply_update(&mut self, update: ChildProgress) {
        match update {
            ChildProgress::HostSelected(host) => self.host = Some(host),
            ChildProgress::SettingUp(is_setting_up) => self.is_setting_up = is_setting_up,
            ChildProgress::Diagnosed(diagnoses) => self.diagnoses = diagnoses,
        }
    }
}

impl WaitState {
    pub fn new(reason: WaitReason, cause: String, deadline: Timestamp) -> Self {
        Self { reason, cause, deadline, retry_target: None }
    }
}

impl Termination {
    /// Creates a termination that no one requested.
    pub fn new(state: TerminalState, cause: String) -> Self {
        Self { state, cause, requested_by: None }
    }
}

impl StepKind {
    pub fn is_child(&self) -> bool {
        matches!(self, Self::Agent { .. } | Self::Gates { .. })
    }

    /// The documented state name, which is also part of step keys and step directory names. Several
    /// kinds share one name, so it is independent of the stored variant name.
    pub fn get_name(&self) -> &'static str {
        match self {
            Self::Agent { role, .. } => role.as_str(),
            Self::Gates { .. } => "gates",
            Self::Reconcile => "adopt",
            Self::Rebase => "rebase",
            Self::Guard => "guard",
            Self::Push | Self::PostComment => "push",
            Self::Squash | Self::Land | Self::Dequeue => "merge",
        }
    }
}

impl WaitReason {
    pub fn needs_user(self) -> bool {
        matches!(self, Self::Question | Self::UserMerge | Self::Blocked)
    }

    pub fn as_str(self) -> &'static str {
        get_variant_name(&self)
    }
}

impl TerminalState {
    pub fn is_done(self) -> bool {
        self.has_landed() || self == Self::Skipped
    }

    /// Whether the base contains all of the unit's changes.
    pub fn has_landed(self) -> bool {
        matches!(self, Self::Merged | Self::AlreadyLanded | Self::NoChange)
    }

    /// Whether a request caused it. Such a termination does not wait for pending comments.
    pub fn is_requested(self) -> bool {
        matches!(self, Self::Skipped | Self::Stopped | Self::Interrupted)
    }

    pub fn as_str(self) -> &'static str {
        get_variant_name(&self)
    }
}
