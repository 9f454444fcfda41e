//! The state machine of one unit. It does no I/O, and the current time is an argument.
//!
//! A unit does not store a position in a pipeline. It stores evidence, each piece keyed by the
//! commit or tree that it applies to, and after every input it runs the earliest step whose
//! evidence is missing. A new head therefore invalidates the approval of the old one, and recovery
//! uses the same code as normal progress.
//!
//! `model` defines [`Unit`], and `dispatch` is the entry point. Each handler module adds methods to
//! the private `Machine`, and `next_step` selects what runs next.

// The record of a unit.
mod comments;
mod dialogue;
mod evidence;
mod findings;
mod lifecycle;
mod model;
mod snapshot;
mod state;
mod work;

// Inputs and outputs.
mod event;
mod input;
mod merge_policy;
mod request;
mod status;

// Transitions.
mod child_exit;
mod dispatch;
mod gate_results;
mod machine;
mod merge;
mod next_step;
mod reconcile;
mod request_handling;
mod verification;

#[cfg(test)]
pub(crate) mod tests;

pub use self::comments::{CommentBody, PendingComment};
pub use self::dialogue::{Question, QuestionKind, Reply};
pub use self::dispatch::apply_input;
pub(crate) use self::event::OrchestratorDecision;
pub use self::event::UnitEvent;
pub use self::evidence::GuardEvidence;
pub(crate) use self::evidence::MergeAttempt;
pub use self::findings::Review;
pub use self::input::{MachineInput, StepResult};
pub use self::machine::Effect;
pub(crate) use self::machine::{MachineConfig, Transition};
pub use self::merge_policy::MergePermission;
pub(crate) use self::merge_policy::MergePolicy;
pub(crate) use self::model::COMMIT_MESSAGE_GATE;
pub use self::model::{BudgetUsage, Unit, Units};
pub use self::request::{Author, RequestError, UnitRequest};
pub use self::snapshot::{BranchSnapshot, MergeEvidence};
pub use self::state::{ChildProgress, Step, StepKind, TerminalState, UnitState, WaitReason};
pub(crate) use self::state::{StateKind, StateView, Termination, WaitState};
pub(crate) use self::status::UnitStatus;
pub use self::work::{Conflict, UnappliedCommit};
