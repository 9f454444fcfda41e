//! The graph composer, and unit admission.

use jiff::Timestamp;

use super::plan_summary::UnitSummary;
use super::state::Scheduler;
use crate::ids::UnitId;
use crate::plan::PlanUnitStatus;
use crate::unit::{MachineInput, Question, QuestionKind, Unit, UnitEvent, WaitReason};

impl Scheduler {
    /// Starts ready units up to the `jobs` limit, longest critical path first, and returns their
    /// ids.
    pub(super) fn start_ready_units(&mut self, now: Timestamp) -> Vec<UnitId> {
        let ready_ids = self.find_ready_units();
        for id in &ready_ids {
            self.admit_unit(id, now);
        }
        ready_ids
    }

    pub(super) fn find_ready_units(&self) -> Vec<UnitId> {
        // A rate-limited unit keeps its job slot. Otherwise every unit would be started only to
        // wait.
        let busy_units = self.iter_live_units().filter(|unit| {
            unit.get_state().get_step().is_some()
                || unit.get_state().get_wait_reason() == Some(WaitReason::RateLimit)
        });
        let free_job_count = self.settings.jobs.saturating_sub(busy_units.count());
        let max_count =
            if self.has_baseline_passed() { free_job_count } else { free_job_count.min(1) };
        self.iter_ready_units()
            .filter(|id| self.is_admitted_by_baseline(Some(id)))
            .take(max_count)
            .cloned()
            .collect()
    }

    /// Iterates over the pending units whose dependencies are done.
    pub(super) fn iter_ready_units(&self) -> impl Iterator<Item = &UnitId> {
        let summaries = self.pending_indexes.iter().map(|&index| &self.plan.units[index]);
        summaries
            .filter(|summary| self.iter_unmet_dependencies(summary).next().is_none())
            .map(|summary| &summary.id)
    }

    pub(super) fn iter_unmet_dependencies<'a>(
        &'a self,
        summary: &'a UnitSummary,
    ) -> impl Iterator<Item = &'a UnitId> {
        summary.open_dependencies.iter().filter(|dependency| !self.is_done(dependency))
    }

    pub(super) fn admit_unit(&mut self, id: &UnitId, now: Timestamp) {
        let Some(unit) = self.create_unit_record(id, now) else { return };
        let early_replies = self.orchestrator.early_replies.remove(id).unwrap_or_default();
        self.changes.orchestrator_changed |= !early_replies.is_empty();
        let unit = unit.with_dialogue(early_replies, self.build_deferred_dependency_question(id));
        let step = unit.get_state().get_step().map(|step| step.key.clone());
        self.record_event(
            id,
            UnitEvent::State { state: unit.to_view(), step, round: 0, reentered: false },
        );
        self.insert_unit(unit);
        self.baseline_session.has_first_unit = true;
        self.apply_input(id, MachineInput::Resumed, now);
    }

    pub(super) fn create_unit_record(&self, id: &UnitId, now: Timestamp) -> Option<Unit> {
        let summary = self.get_summary(id)?;
        Some(Unit::new(
            self.build_unit_ref(id),
            summary.title.clone(),
            summary.branch.clone(),
            summary.issue,
            now,
        ))
    }

    pub(super) fn insert_unit(&mut self, unit: Unit) {
        let id = unit.name.unit.clone();
        let index = self.unit_indexes.get(&id).copied();
        self.pending_indexes.retain(|&queued| Some(queued) != index);
        self.changes.units.insert(id.clone());
        self.units.insert(id, unit);
    }

    fn is_done(&self, id: &UnitId) -> bool {
        self.units.get(id).is_some_and(|unit| unit.get_state().is_done())
    }

    fn build_deferred_dependency_question(&self, id: &UnitId) -> Option<Question> {
        let unmet_dependencies =
            self.get_summary(id)?.depends_on.iter().filter(|dependency| !self.is_done(dependency));
        let text = unmet_dependencies
            .filter_map(|dependency| self.get_summary(dependency))
            .find_map(|summary| match &summary.status {
                PlanUnitStatus::Deferred(label) => Some(format!(
                    "{id} needs {}, which the plan says is {label}. Go on without it?",
                    summary.id
                )),
                _ => None,
            })?;
        Some(Question { text, kind: QuestionKind::UserDecision })
    }
}
