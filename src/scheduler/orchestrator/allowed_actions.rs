//! The actions that the orchestrator may apply to a unit in each state.
//!
//! No match arm is a wildcard over wait reasons or terminal states, so adding one requires a
//! decision here.

use serde::Serialize;

use crate::contract::OrchestratorAction;
use crate::ids::UnitId;
use crate::unit::{Author, QuestionKind, TerminalState, Unit, UnitState, WaitReason};

/// An action that would currently be accepted.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AllowedAction {
    #[serde(rename = "act")]
    pub action: OrchestratorAction,
    pub unit: Option<UnitId>,
}

/// Returns the allowed actions for `unit`, which is `None` if it has not started.
pub(crate) fn get_allowed_actions(unit: Option<&Unit>) -> &'static [OrchestratorAction] {
    use OrchestratorAction::{Merge, Resume, Start, Stop};
    let Some(unit) = unit else { return &[Start] };
    if unit.get_pending_termination().is_some() {
        return &[];
    }
    // Only the user may answer such a question, even if the unit was stopped while it was pending.
    let needs_user_decision =
        unit.get_question().is_some_and(|question| question.kind == QuestionKind::UserDecision);
    match unit.get_state() {
        UnitState::Working(_) => &[Stop],
        UnitState::Waiting(_) if needs_user_decision => &[Stop],
        UnitState::Waiting(waiting) => match waiting.reason {
            WaitReason::Question | WaitReason::Blocked => &[Resume, Stop],
            WaitReason::UserMerge => &[Merge, Resume, Stop],
            WaitReason::Checks | WaitReason::Queue | WaitReason::RateLimit => &[Stop],
        },
        UnitState::Terminated(_) if needs_user_decision => &[],
        UnitState::Terminated(termination) => match termination.state {
            TerminalState::Merged
            | TerminalState::AlreadyLanded
            | TerminalState::NoChange
            | TerminalState::Skipped => &[],
            TerminalState::Stopped if termination.requested_by == Some(Author::Orchestrator) => {
                &[Resume]
            }
            TerminalState::Stopped
            | TerminalState::BudgetExceeded
            | TerminalState::Closed
            | TerminalState::Refused => &[],
            TerminalState::Interrupted
            | TerminalState::RoundCap
            | TerminalState::NoVerdict
            | TerminalState::Crashed => &[Resume],
        },
    }
}
