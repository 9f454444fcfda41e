//! Commands from the user to a run, from this terminal or another.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::state::{RunScope, Scheduler};
use crate::ids::UnitId;
use crate::logging::LogError;
use crate::plan::PlanUnitStatus;
use crate::unit::{
    Author, MachineInput, RequestError, StateView, TerminalState, Termination, UnitEvent,
    UnitRequest,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunCommand {
    Unit(UnitId, UnitRequest),
    /// Stops every active unit, and admits no more.
    StopAll,
    /// A message for the orchestrator.
    Message(String),
}

impl Scheduler {
    pub fn handle_command(
        &mut self,
        command: RunCommand,
        now: Timestamp,
    ) -> Result<(), RequestError> {
        tracing::debug!(?command, "handling a command");
        // The user often corrects the environment or the base before such a command.
        let is_retry = matches!(
            &command,
            RunCommand::Message(_)
                | RunCommand::Unit(_, UnitRequest::Reply { .. } | UnitRequest::Reopen { .. })
        );
        if is_retry && self.has_baseline_failed() {
            (self.baseline_session.is_target_stale, self.baseline_session.owns_report) =
                (true, false);
        }
        match command {
            RunCommand::Unit(id, request) if self.units.contains_key(&id) => {
                self.handle_admitted_request(&id, request, now)
            }
            RunCommand::Unit(id, request) => self.handle_pending_request(&id, request, now),
            RunCommand::StopAll => {
                self.is_admission_closed = true;
                let mut active_ids: Vec<_> = self
                    .units
                    .values()
                    .filter(|unit| unit.can_progress_unattended())
                    .map(|unit| unit.name.unit.clone())
                    .collect();
                active_ids.sort();
                for id in active_ids {
                    // The request is rejected if the unit has just landed, which is not an error
                    // here.
                    self.handle_admitted_request(
                        &id,
                        UnitRequest::Stop { author: Author::User },
                        now,
                    )
                    .ok_or_log("stop a unit");
                }
                self.cancel_turn();
                self.cancel_baseline();
                Ok(())
            }
            RunCommand::Message(text) => {
                self.is_admission_closed = false;
                self.send_user_message(text);
                Ok(())
            }
        }
    }

    /// Stops the children and saves their work, so that the runner can exit.
    pub fn interrupt_run(&mut self, now: Timestamp) {
        self.is_interrupted = true;
        for id in self.live_ids.clone() {
            self.apply_input(&id, MachineInput::Request(UnitRequest::Interrupt), now);
        }
        self.cancel_turn();
        self.cancel_baseline();
    }

    fn handle_admitted_request(
        &mut self,
        id: &UnitId,
        request: UnitRequest,
        now: Timestamp,
    ) -> Result<(), RequestError> {
        let unit = &self.units[id];
        let reopens = matches!(request, UnitRequest::Reply { .. } | UnitRequest::Reopen { .. });
        let is_marked_done =
            self.get_summary(id).is_some_and(|summary| summary.status == PlanUnitStatus::Done);
        if reopens && is_marked_done && unit.get_final_state() == Some(TerminalState::Skipped) {
            return Err(RequestError::MarkedDone);
        }
        if reopens
            && !unit.has_started()
            && !unit.get_final_state().is_some_and(TerminalState::has_landed)
        {
            // It was stopped or skipped before it started, so it becomes pending again.
            self.handle_pending_request(id, request, now)?;
            self.units.swap_remove(id);
            self.rebuild_index();
            self.changes.units.insert(id.clone());
            self.record_event(
                id,
                UnitEvent::State {
                    state: StateView::PENDING,
                    step: None,
                    round: 0,
                    reentered: false,
                },
            );
            return Ok(());
        }
        let is_unmonitored = !self.live_ids.contains(id) && unit.get_state().get_step().is_some();
        self.try_apply_input(id, MachineInput::Request(request), now)?;
        if is_unmonitored {
            self.apply_input(id, MachineInput::Resumed, now);
        }
        if reopens {
            self.add_to_scope(id);
        }
        Ok(())
    }

    fn handle_pending_request(
        &mut self,
        id: &UnitId,
        request: UnitRequest,
        now: Timestamp,
    ) -> Result<(), RequestError> {
        let (terminal_state, cause) = match request {
            UnitRequest::Merge => return Err(RequestError::NotApproved),
            UnitRequest::Interrupt | UnitRequest::MarkedDone => return Ok(()),
            UnitRequest::Reopen { .. } => {
                self.baseline_session.requested_ids.insert(id.clone());
                self.add_to_scope(id);
                return Ok(());
            }
            UnitRequest::Reply { author, text } => {
                let early_replies = self.orchestrator.early_replies.entry(id.clone()).or_default();
                if early_replies.last().is_some_and(|last| last.trim() == text.trim()) {
                    return Err(RequestError::DuplicateReply);
                }
                early_replies.push(text.clone());
                self.changes.orchestrator_changed = true;
                self.record_event(id, UnitEvent::Reply { author, text });
                self.add_to_scope(id);
                return Ok(());
            }
            UnitRequest::Stop { .. } => {
                (TerminalState::Stopped, "the user stopped it before it started")
            }
            UnitRequest::Skip => (TerminalState::Skipped, "the user skipped it"),
        };
        let Some(unit) = self.create_unit_record(id, now) else { return Ok(()) };
        let unit = unit.terminate_before_start(Termination {
            state: terminal_state,
            cause: cause.into(),
            requested_by: Some(Author::User),
        });
        self.record_event(
            id,
            UnitEvent::State { state: unit.to_view(), step: None, round: 0, reentered: false },
        );
        self.insert_unit(unit);
        Ok(())
    }

    /// Adds `id` to the run's scope, and reopens admission.
    fn add_to_scope(&mut self, id: &UnitId) {
        self.is_admission_closed = false;
        if let RunScope::Units(units) = &mut self.settings.scope {
            units.insert(id.clone());
        }
        self.rebuild_index();
    }
}
