//! Handles requests from the user or the orchestrator.

use super::dialogue::{QuestionKind, Reply};
use super::event::UnitEvent;
use super::machine::{Effect, Machine};
use super::model::BudgetUsage;
use super::request::{Author, RequestError, UnitRequest};
use super::state::{StepKind, TerminalState, Termination, UnitState, WaitReason};

impl Machine<'_> {
    pub(super) fn handle_request(&mut self, request: UnitRequest) -> Result<(), RequestError> {
        let terminal_state = self.unit.get_final_state();
        let undoes_skip =
            terminal_state == Some(TerminalState::Skipped) && request.is_user_reopen();
        match request {
            UnitRequest::Reply { text, .. } if self.unit.is_duplicate_reply(&text) => {
                return Err(RequestError::DuplicateReply);
            }
            UnitRequest::Interrupt if self.unit.get_state().get_step().is_some() => {
                self.set_pending_termination(
                    TerminalState::Interrupted,
                    "the run was interrupted".into(),
                );
                self.stop_current_step();
            }
            UnitRequest::Interrupt => {}
            UnitRequest::Reply { author, text } if undoes_skip => self.handle_reply(author, text),
            UnitRequest::Reopen { author } if undoes_skip => self.handle_reopen(author),
            _ if self.unit.get_state().is_done() => return Err(RequestError::AlreadyDone),
            // A landed unit can only be waiting to post its handoff: `Reopen` retries the post, and
            // `Skip` drops it.
            UnitRequest::Reopen { .. } if terminal_state.is_some_and(TerminalState::is_done) => {
                self.wake_unit()
            }
            UnitRequest::Skip | UnitRequest::MarkedDone
                if terminal_state.is_some_and(TerminalState::is_done)
                    && self.unit.get_state().get_step().is_none() =>
            {
                self.unit.comments.outbox.clear();
                self.wake_unit();
            }
            _ if terminal_state.is_some_and(TerminalState::is_done) => {
                return Err(RequestError::AlreadyDone);
            }
            UnitRequest::Reply { author, text } => self.handle_reply(author, text),
            UnitRequest::Reopen { author } => self.handle_reopen(author),
            UnitRequest::Merge => self.handle_merge_request()?,
            UnitRequest::Stop { .. } if self.is_stopped_by_user() && !self.unit.is_queued() => {}
            UnitRequest::Stop { author } => {
                let requester =
                    if author == Author::User { "the user" } else { "the orchestrator" };
                let cause = format!("{requester} stopped it");
                self.request_termination(TerminalState::Stopped, &cause, Some(author));
            }
            UnitRequest::Skip => {
                self.request_termination(
                    TerminalState::Skipped,
                    "the user skipped it",
                    Some(Author::User),
                );
            }
            UnitRequest::MarkedDone => {
                // A unit that is already being cancelled must still leave the merge queue.
                let author =
                    self.unit.get_pending_termination().and_then(|pending| pending.requested_by);
                self.request_termination(
                    TerminalState::Skipped,
                    "the plan says it is done",
                    author,
                );
            }
        }
        Ok(())
    }

    fn is_stopped_by_user(&self) -> bool {
        self.unit.get_state().get_termination().is_some_and(|termination| {
            termination.state == TerminalState::Stopped
                && termination.requested_by == Some(Author::User)
        })
    }

    fn handle_reply(&mut self, author: Author, text: String) {
        self.add_reply(author, text.clone());
        if let Some(step) = self.unit.get_state().get_step()
            && matches!(step.kind, StepKind::Agent { role, .. } if role.is_writer())
        {
            let (key, reply_number) = (step.key.clone(), self.unit.dialogue.replies.len() as u32);
            self.transition.effects.push(Effect::Steer { key, reply_number, text });
        }
        self.reopen_unit(author);
    }

    pub(super) fn add_reply(&mut self, author: Author, text: String) {
        let question = self.unit.dialogue.question.take();
        if question.as_ref().is_some_and(|question| question.kind == QuestionKind::NoChange) {
            self.unit.work.continue_coding();
        }
        let blocked_wait = self
            .unit
            .lifecycle
            .take_last_wait()
            .filter(|last_wait| last_wait.reason == WaitReason::Blocked);
        let answered_question = question
            .map(|question| question.text)
            .or(blocked_wait.map(|last_wait| last_wait.cause));
        self.emit_event(UnitEvent::Reply { author, text: text.clone() });
        self.unit.dialogue.replies.push(Reply {
            text,
            question: answered_question,
            is_delivered: false,
        });
    }

    fn handle_reopen(&mut self, author: Author) {
        self.unit.dialogue.withdraw_forge_question();
        self.reopen_unit(author);
    }

    fn reopen_unit(&mut self, author: Author) {
        if self.unit.get_state().is_done() {
            // The conversation was deleted with the workspace.
            self.unit.agent.conversation_id = None;
        }
        let was_terminated = self.unit.lifecycle.take_pending_termination().is_some()
            || self.unit.get_state().get_terminal_state().is_some();
        if was_terminated && author == Author::User {
            (self.unit.budget_usage, self.unit.agent.validation_error) =
                (BudgetUsage::default(), None);
        }
        self.wake_unit();
    }

    fn handle_merge_request(&mut self) -> Result<(), RequestError> {
        if !self.is_approved()
            || self.unit.get_pending_agent_run().is_some()
            || self.unit.has_undelivered_reply()
        {
            return Err(RequestError::NotApproved);
        }
        if let Some(approval) = &mut self.unit.evidence.approval {
            approval.is_merge_requested = true;
        }
        self.emit_note("the user requested the merge");
        self.unit.dialogue.withdraw_forge_question();
        self.reopen_unit(Author::User);
        Ok(())
    }

    /// Replaces any pending termination, regardless of its priority.
    fn request_termination(
        &mut self,
        state: TerminalState,
        cause: &str,
        requested_by: Option<Author>,
    ) {
        let termination = Termination { state, cause: cause.into(), requested_by };
        self.unit.lifecycle.set_pending_termination(termination);
        self.stop_current_step();
    }

    /// Stops a running child. Any other step finishes first, because its effect may already have
    /// happened.
    fn stop_current_step(&mut self) {
        match self.unit.get_state() {
            UnitState::Working(step) if step.kind.is_child() => {
                self.transition.effects.push(Effect::Stop(step.key.clone()))
            }
            UnitState::Working(_) => {}
            _ => self.advance_state(),
        }
    }

    fn wake_unit(&mut self) {
        self.unit.snapshot.mark_stale();
        if self.unit.get_state().get_step().is_none() {
            self.advance_state();
        }
    }
}
