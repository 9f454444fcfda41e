//! Validates and records the orchestrator's decision, and executes it unless the composer is
//! `shadow`.

use jiff::Timestamp;

use super::allowed_actions::{AllowedAction, get_allowed_actions};
use super::state::{CreatedUnit, HistoryEntry, ORCHESTRATOR, OrchestratorTurn};
use crate::contract::{ExploreResult, OrchestratorAction, OrchestratorResult, parse_json};
use crate::ids::{Role, UnitId};
use crate::plan::{Plan, PlanUnit};
use crate::scheduler::plan_summary::PlanSummary;
use crate::scheduler::state::{RunScope, Scheduler};
use crate::text;
use crate::unit::{
    Author, MachineInput, OrchestratorDecision, RequestError, UnitEvent, UnitRequest, WaitReason,
};

const MAX_REPORT_BYTES: usize = 20_000;

impl Scheduler {
    /// Returns every action that would currently be accepted.
    pub fn list_allowed_actions(&self) -> Vec<AllowedAction> {
        let unit_actions = self.plan.units.iter().flat_map(|summary| {
            self.get_unit_actions(&summary.id)
                .iter()
                .map(|&action| AllowedAction { action, unit: Some(summary.id.clone()) })
        });
        unit_actions
            .chain(
                [
                    OrchestratorAction::Create,
                    OrchestratorAction::Explore,
                    OrchestratorAction::Ask,
                    OrchestratorAction::Done,
                ]
                .into_iter()
                .filter(|&action| {
                    action != OrchestratorAction::Create || self.is_admitted_by_baseline(None)
                })
                .map(|action| AllowedAction { action, unit: None }),
            )
            .collect()
    }

    /// Handles the `answer` to `turn`. The error text goes into the prompt of the retry.
    pub(in crate::scheduler) fn handle_answer(
        &mut self,
        turn: &OrchestratorTurn,
        answer: &str,
        now: Timestamp,
    ) -> Result<(), String> {
        let orchestrator_id = UnitId::new(ORCHESTRATOR);
        if let Some(question) = turn.explore_question.clone() {
            let ExploreResult { mut report } = parse_json(answer)
                .map_err(|reason| format!("the explore child failed: {reason}"))?;
            self.record_event(
                &orchestrator_id,
                UnitEvent::Report { question, report: report.clone() },
            );
            report.truncate(report.floor_char_boundary(MAX_REPORT_BYTES));
            self.orchestrator.history.push(HistoryEntry::Report(report));
            self.wake_orchestrator("the explore child reported".into());
            return Ok(());
        }
        let result: OrchestratorResult = parse_json(answer)?;
        let target = result
            .unit
            .as_deref()
            .and_then(|input| self.plan.find_unit(input))
            .map(|summary| summary.id.clone());
        let started_unit = target
            .as_ref()
            .filter(|_| result.action == OrchestratorAction::Start)
            .and_then(|id| self.get_summary(id));
        let mut decision = OrchestratorDecision {
            rejection_reason: self.validate_action(&result, target.as_ref()).err(),
            unmet_dependencies: started_unit
                .map(|summary| self.iter_unmet_dependencies(summary).cloned().collect())
                .unwrap_or_default(),
            graph_action: None,
            is_shadow: turn.graph_started.is_some(),
            observed_units: turn.observed_units.clone(),
            result: result.clone(),
        };
        let subject_id = match result.action {
            OrchestratorAction::Create
                if decision.rejection_reason.is_none() && !decision.is_shadow =>
            {
                self.allocate_unit_id()
            }
            _ => target.clone().unwrap_or(orchestrator_id),
        };
        if let Some(started) = &turn.graph_started {
            (decision.rejection_reason, decision.graph_action) =
                (None, describe_graph_difference(&result, target.as_ref(), started));
            self.record_event(&subject_id, UnitEvent::Decision(Box::new(decision)));
            self.orchestrator.validation_error = None;
            return Ok(());
        }
        let rejection_reason = decision.rejection_reason.clone();
        self.record_event(&subject_id, UnitEvent::Decision(Box::new(decision)));
        self.orchestrator.history.push(HistoryEntry::Action {
            result: result.clone(),
            rejection_reason: rejection_reason.clone(),
        });
        let get_state_view = |id: &UnitId| {
            self.get_summary(id).map(|summary| self.plan.build_status(summary, &self.units).state)
        };
        let is_outdated = target.is_some_and(|id| {
            turn.observed_units.iter().any(|observed| {
                observed.id == id && Some(&observed.state) != get_state_view(&id).as_ref()
            })
        });
        match rejection_reason {
            // The unit changed state during the turn, so this does not count as an invalid result.
            Some(_) if is_outdated => {
                self.wake_orchestrator(format!("{subject_id} changed state during your turn"))
            }
            Some(reason) => return Err(reason),
            None => self.execute_action(result, &subject_id, now)?,
        }
        self.orchestrator.validation_error = None;
        Ok(())
    }

    fn validate_action(
        &self,
        result: &OrchestratorResult,
        target: Option<&UnitId>,
    ) -> Result<(), String> {
        let is_present =
            |field: &Option<String>| field.as_ref().is_some_and(|text| !text.trim().is_empty());
        let action = result.action.as_str();
        match (result.action, target) {
            _ if result.reason.trim().is_empty() => Err("`why` is empty".into()),
            (OrchestratorAction::Create | OrchestratorAction::Start, _)
                if !self.is_admitted_by_baseline(target) =>
            {
                Err(format!("`{action}` is not allowed until set-up and gates pass on the base"))
            }
            (OrchestratorAction::Create, _) if !is_present(&result.title) => {
                Err("`create` needs a `title`".into())
            }
            (
                OrchestratorAction::Create | OrchestratorAction::Explore | OrchestratorAction::Ask,
                _,
            ) if !is_present(&result.text) => Err(format!("`{action}` needs a `text`")),
            (
                OrchestratorAction::Create
                | OrchestratorAction::Explore
                | OrchestratorAction::Ask
                | OrchestratorAction::Done,
                _,
            ) => Ok(()),
            (_, None) => Err(format!("`{action}` needs the id of a unit in `unit`")),
            (_, Some(id)) if !self.get_unit_actions(id).contains(&result.action) => {
                Err(format!("`{action}` is not allowed for {id} in its current state"))
            }
            (OrchestratorAction::Resume, Some(id))
                if self.units[id].get_question().is_some() && !is_present(&result.text) =>
            {
                Err(format!("{id} has a question, so `resume` needs the answer in `text`"))
            }
            _ => Ok(()),
        }
    }

    fn get_unit_actions(&self, id: &UnitId) -> &'static [OrchestratorAction] {
        let unit = self.units.get(id);
        let is_queued =
            || self.unit_indexes.get(id).is_some_and(|index| self.pending_indexes.contains(index));
        let can_start = || is_queued() && self.is_admitted_by_baseline(Some(id));
        if self.is_in_scope(id) && (unit.is_some() || can_start()) {
            get_allowed_actions(unit)
        } else {
            &[]
        }
    }

    fn execute_action(
        &mut self,
        result: OrchestratorResult,
        id: &UnitId,
        now: Timestamp,
    ) -> Result<(), String> {
        let message = result.text.filter(|text| !text.trim().is_empty());
        let outcome = match result.action {
            OrchestratorAction::Start => {
                self.admit_unit(id, now);
                // A hint must not be taken as the answer to a question that only the user may
                // answer.
                let has_question = self.units[id].get_question().is_some();
                message
                    .filter(|_| !has_question)
                    .map_or(Ok(()), |hint| self.send_reply_or_reopen(id, Some(hint), now))
            }
            OrchestratorAction::Create => {
                self.create_unit(
                    id,
                    &result.title.unwrap_or_default(),
                    message.unwrap_or_default(),
                    now,
                );
                Ok(())
            }
            OrchestratorAction::Resume => self.send_reply_or_reopen(id, message, now),
            OrchestratorAction::Merge => self.send_reply_or_reopen(id, None, now),
            OrchestratorAction::Stop => self.try_apply_input(
                id,
                MachineInput::Request(UnitRequest::Stop { author: Author::Orchestrator }),
                now,
            ),
            OrchestratorAction::Explore if self.check_usage_limits() => Ok(()),
            OrchestratorAction::Explore => {
                let wake_reasons = vec!["the explore child gave no report".into()];
                self.start_child(
                    Role::Explore,
                    OrchestratorTurn {
                        explore_question: message,
                        wake_reasons,
                        ..OrchestratorTurn::default()
                    },
                    now,
                );
                Ok(())
            }
            OrchestratorAction::Ask => {
                self.enter_wait(WaitReason::Question, message.unwrap_or_default(), Timestamp::MAX);
                Ok(())
            }
            OrchestratorAction::Done => return Ok(()),
        };
        outcome.map_err(|error| format!("{id} {error}"))?;
        if result.has_more == Some(true) {
            self.wake_orchestrator("you asked for another turn".into());
        }
        Ok(())
    }

    fn send_reply_or_reopen(
        &mut self,
        id: &UnitId,
        text: Option<String>,
        now: Timestamp,
    ) -> Result<(), RequestError> {
        let author = Author::Orchestrator;
        self.try_apply_input(
            id,
            MachineInput::Request(text.map_or(UnitRequest::Reopen { author }, |text| {
                UnitRequest::Reply { author, text }
            })),
            now,
        )
    }

    fn create_unit(&mut self, id: &UnitId, title: &str, text: String, now: Timestamp) {
        let is_done =
            |id: &&UnitId| self.units.get(*id).is_some_and(|unit| unit.get_state().is_done());
        let done_predecessors = self
            .orchestrator
            .created_units
            .iter()
            .map(|created| &created.id)
            .filter(is_done)
            .cloned()
            .collect();
        let created = CreatedUnit {
            id: id.clone(),
            title: text::truncate_to_line(title, 120),
            text,
            predecessors: done_predecessors,
        };
        let mut single_unit_plan = Plan::new_in_memory(self.plan.id.clone(), "", "");
        single_unit_plan.units.push(PlanUnit::from_text(
            id.clone(),
            &created.title,
            &created.text,
            &[],
        ));
        self.plan.units.extend(PlanSummary::from_plan(&single_unit_plan).units);
        self.orchestrator.created_units.push(created);
        if let RunScope::Units(units) = &mut self.settings.scope {
            units.insert(id.clone());
        }
        self.rebuild_index();
        self.admit_unit(id, now);
        self.units.entry(id.clone()).and_modify(|unit| unit.is_created_by_orchestrator = true);
    }

    fn allocate_unit_id(&self) -> UnitId {
        let parse_number = |id: &UnitId| {
            id.as_str()
                .split(|c: char| !c.is_ascii_digit())
                .find_map(|digits| digits.parse::<u64>().ok())
        };
        let ids = self.plan.units.iter().map(|summary| &summary.id).chain(self.units.keys());
        UnitId::new(format!(
            "U{}",
            ids.filter_map(parse_number).max().unwrap_or(0).saturating_add(1)
        ))
    }
}

/// Describes what the graph composer did, if the shadow decision `result` differs from it.
fn describe_graph_difference(
    result: &OrchestratorResult,
    target: Option<&UnitId>,
    started: &[UnitId],
) -> Option<String> {
    let matches_graph_decision = match result.action {
        OrchestratorAction::Start => target.is_some_and(|id| started.contains(id)),
        OrchestratorAction::Done => started.is_empty(),
        _ => false,
    };
    let names: Vec<_> = started.iter().map(UnitId::as_str).collect();
    (!matches_graph_decision).then(|| {
        if names.is_empty() {
            "started nothing".into()
        } else {
            format!("started {}", names.join(", "))
        }
    })
}
