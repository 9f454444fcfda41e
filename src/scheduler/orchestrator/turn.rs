//! The orchestrator's turns: when one starts, and how a failed one is handled.

use std::time::Duration;

use jiff::Timestamp;

use super::state::{HistoryEntry, ORCHESTRATOR, OrchestratorTurn};
use crate::ids::{Role, StepKey, UnitId};
use crate::model::{ChildExit, ChildResult};
use crate::scheduler::state::{Composer, RunScope, Scheduler};
use crate::unit::{
    Author, Effect, StateKind, Step, StepKind, StepResult, UnitEvent, UnitState, WaitReason,
    WaitState,
};

const RATE_LIMIT_BACKOFF: Duration = Duration::from_mins(5);

impl Scheduler {
    pub(in crate::scheduler) fn resume_orchestrator(&mut self, now: Timestamp) {
        if self.settings.scope == RunScope::CommandsOnly {
            return;
        }
        match self.orchestrator.state.clone() {
            Some(UnitState::Working(step)) => {
                let was_shadow = self
                    .orchestrator
                    .turn
                    .as_ref()
                    .is_some_and(|turn| turn.graph_started.is_some());
                let is_cancelled =
                    self.orchestrator.turn.as_ref().is_some_and(|turn| turn.is_cancelled);
                // A decision is valid only under the composer that requested it.
                if is_cancelled || was_shadow || self.settings.composer != Composer::Orchestrator {
                    self.orchestrator.turn.iter_mut().for_each(|turn| turn.is_cancelled = false);
                    self.cancel_turn();
                }
                self.changes.effects.push(Effect::Perform(step));
            }
            Some(UnitState::Waiting(waiting))
                if waiting.reason == WaitReason::Question
                    || waiting.deadline > now && waiting.reason == WaitReason::RateLimit => {}
            _ => self.orchestrator.state = None,
        }
        let has_unfinished_units = !self.pending_indexes.is_empty()
            || self.units.values().any(|unit| !unit.get_state().is_done());
        if has_unfinished_units && self.orchestrator.state.is_none() {
            self.wake_orchestrator("the run started".into());
        }
    }

    pub(in crate::scheduler) fn wake_for_event(&mut self, id: &UnitId, event: &UnitEvent) {
        match event {
            _ if id.as_str() == ORCHESTRATOR => {}
            UnitEvent::State { state, reentered: false, .. }
                if matches!(state.kind, StateKind::Wait | StateKind::Terminal) =>
            {
                self.wake_orchestrator(format!(
                    "{id}: {}",
                    state.name.as_deref().unwrap_or_default()
                ));
            }
            UnitEvent::Reply { author: Author::User, text }
                if self.settings.composer != Composer::Graph =>
            {
                self.record_user_message(format!("To {id}: {text}"));
            }
            _ => {}
        }
    }

    pub(in crate::scheduler) fn send_user_message(&mut self, text: String) {
        self.record_event(
            &UnitId::new(ORCHESTRATOR),
            UnitEvent::Reply { author: Author::User, text: text.clone() },
        );
        self.record_user_message(text);
    }

    pub(in crate::scheduler) fn schedule_with_shadow(&mut self, now: Timestamp) {
        let ready_ids = self.find_ready_units();
        let has_active_units = !ready_ids.is_empty()
            || self.iter_live_units().any(|unit| unit.get_state().is_active());
        if has_active_units {
            self.begin_turn(Some(ready_ids), now);
        } else {
            // A shadow decision has no effect, so the run does not wait for it.
            self.cancel_turn();
        }
        self.start_ready_units(now);
    }

    pub(in crate::scheduler) fn cancel_turn(&mut self) {
        if let (Some(UnitState::Working(step)), Some(turn)) =
            (&self.orchestrator.state, &mut self.orchestrator.turn)
            && !turn.is_cancelled
            && self.settings.scope != RunScope::CommandsOnly
        {
            (turn.is_cancelled, self.changes.orchestrator_changed) = (true, true);
            self.changes.effects.push(Effect::Stop(step.key.clone()));
        }
    }

    pub(in crate::scheduler) fn handle_turn_result(
        &mut self,
        key: &StepKey,
        result: StepResult,
        now: Timestamp,
    ) {
        if self
            .orchestrator
            .state
            .as_ref()
            .and_then(UnitState::get_step)
            .is_none_or(|step| step.key != *key)
        {
            return;
        }
        let turn = self.orchestrator.turn.take().unwrap_or_default();
        (self.orchestrator.state, self.changes.orchestrator_changed) = (None, true);
        let exit = match result {
            StepResult::Child(child_result) => self.record_turn_usage(key, &turn, child_result),
            StepResult::Failed(error) => ChildExit::Blocked(error.to_string()),
            _ => return,
        };
        let failure = match exit {
            // A shadow decision is only recorded, so it is kept even if it arrives after the
            // cancellation.
            _ if turn.is_cancelled
                && !(turn.graph_started.is_some() && matches!(exit, ChildExit::Answered(_))) =>
            {
                None
            }
            ChildExit::Answered(answer) => match self.handle_answer(&turn, &answer, now) {
                Ok(()) => return,
                Err(reason) => Some((WaitReason::Question, reason)),
            },
            ChildExit::NoResult | ChildExit::GatesFinished(_) => {
                Some((WaitReason::Question, "no result was given".into()))
            }
            ChildExit::InvalidResult(reason) => Some((WaitReason::Question, reason)),
            ChildExit::RateLimited { until } => {
                let until = until.filter(|&until| until > now).unwrap_or(now + RATE_LIMIT_BACKOFF);
                self.enter_wait(
                    WaitReason::RateLimit,
                    "the orchestrator's agent is rate limited, or cannot reach its provider".into(),
                    until,
                );
                None
            }
            ChildExit::Stopped | ChildExit::TimedOut => {
                Some((WaitReason::Blocked, "its turn timed out".into()))
            }
            ChildExit::Crashed(cause)
            | ChildExit::BudgetExceeded(cause)
            | ChildExit::SetupFailed(cause) => Some((WaitReason::Blocked, cause)),
            ChildExit::Blocked(cause) | ChildExit::Refused(cause) => {
                self.enter_wait(WaitReason::Blocked, cause, Timestamp::MAX);
                None
            }
        };
        self.orchestrator.wake_reasons.splice(..0, turn.wake_reasons);
        let Some((wait_reason, reason)) = failure else { return };
        if self.orchestrator.validation_error.take().is_some() {
            self.enter_wait(
                wait_reason,
                format!("The orchestrator failed twice: {reason}"),
                Timestamp::MAX,
            );
        } else {
            self.orchestrator.validation_error = Some(reason);
        }
    }

    fn record_user_message(&mut self, text: String) {
        self.orchestrator.history.push(HistoryEntry::UserMessage(text));
        self.orchestrator
            .state
            .take_if(|state| state.get_wait_reason().is_some_and(WaitReason::needs_user));
        (
            self.orchestrator.turn_count,
            self.orchestrator.billed_usd,
            self.changes.orchestrator_changed,
        ) = (0, 0.0, true);
        self.orchestrator.wake_reasons.push("the user sent a message".into());
    }

    pub(in crate::scheduler) fn wake_orchestrator(&mut self, reason: String) {
        if self.settings.composer != Composer::Graph
            && !self.orchestrator.wake_reasons.contains(&reason)
        {
            self.orchestrator.wake_reasons.push(reason);
            self.changes.orchestrator_changed = true;
        }
    }

    pub(in crate::scheduler) fn begin_turn(
        &mut self,
        graph_started: Option<Vec<UnitId>>,
        now: Timestamp,
    ) {
        self.orchestrator.state.take_if(
            |state| matches!(state, UnitState::Waiting(waiting) if waiting.deadline <= now),
        );
        if self.orchestrator.state.is_some()
            || self.orchestrator.wake_reasons.is_empty()
            || self.check_usage_limits()
        {
            return;
        }
        let (wake_reasons, observed_units) = (
            std::mem::take(&mut self.orchestrator.wake_reasons),
            self.plan.list_statuses(&self.units),
        );
        self.start_child(
            Role::Orchestrate,
            OrchestratorTurn {
                wake_reasons,
                observed_units,
                graph_started,
                ..OrchestratorTurn::default()
            },
            now,
        );
    }

    pub(in crate::scheduler) fn check_usage_limits(&mut self) -> bool {
        let (limits, orchestrator) = (&self.settings.orchestrator, &self.orchestrator);
        let exceeded_limit = if orchestrator.turn_count >= limits.max_turns {
            format!("{} turns (orchestrator.turns)", limits.max_turns)
        } else if orchestrator.billed_usd > 0.0 && orchestrator.billed_usd >= limits.max_usd {
            format!("${} (orchestrator.usd)", limits.max_usd)
        } else {
            return false;
        };
        self.enter_wait(
            WaitReason::Question,
            format!("The orchestrator has used its {exceeded_limit}. Should it continue?"),
            Timestamp::MAX,
        );
        true
    }

    pub(in crate::scheduler) fn start_child(
        &mut self,
        role: Role,
        turn: OrchestratorTurn,
        now: Timestamp,
    ) {
        (self.orchestrator.step_count, self.orchestrator.turn_count) =
            (self.orchestrator.step_count + 1, self.orchestrator.turn_count + 1);
        let owner = self.build_unit_ref(&UnitId::new(ORCHESTRATOR));
        let key = StepKey {
            owner,
            round: 0,
            kind: role.as_str().into(),
            sequence_number: self.orchestrator.step_count,
        };
        let kind = StepKind::Agent {
            role,
            lease: self.settings.machine.budget.review_timeout,
            reply_count: 0,
        };
        let step = Step::new(key, kind, now);
        self.changes.effects.push(Effect::Perform(step.clone()));
        self.orchestrator.turn = Some(turn);
        self.set_orchestrator_state(UnitState::Working(step));
    }

    pub(in crate::scheduler) fn enter_wait(
        &mut self,
        reason: WaitReason,
        cause: String,
        deadline: Timestamp,
    ) {
        // A shadow orchestrator cannot ask the user, so it is blocked until the next run instead.
        let wait_reason =
            if reason == WaitReason::Question && self.settings.composer == Composer::Shadow {
                WaitReason::Blocked
            } else {
                reason
            };
        self.set_orchestrator_state(UnitState::Waiting(WaitState::new(
            wait_reason,
            cause,
            deadline,
        )));
    }

    fn set_orchestrator_state(&mut self, state: UnitState) {
        let step = state.get_step().map(|step| step.key.clone());
        self.record_event(
            &UnitId::new(ORCHESTRATOR),
            UnitEvent::State { state: state.to_view(), step, round: 0, reentered: false },
        );
        (self.orchestrator.state, self.changes.orchestrator_changed) = (Some(state), true);
    }

    fn record_turn_usage(
        &mut self,
        key: &StepKey,
        turn: &OrchestratorTurn,
        child_result: ChildResult,
    ) -> ChildExit {
        self.record_event(&key.owner.unit, UnitEvent::from_child_result(key, &child_result));
        let ChildResult { exit, usage, conversation_id, .. } = child_result;
        self.orchestrator.usage += usage;
        self.orchestrator.billed_usd += usage.billed_usd;
        if turn.explore_question.is_none() && conversation_id.is_some() {
            self.orchestrator.conversation_id = conversation_id;
        }
        exit
    }
}
