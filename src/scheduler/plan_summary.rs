//! A plan without its text: enough to order its units and to show their status.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::ids::{BranchName, PlanId, UnitId};
use crate::plan::{Plan, PlanUnit, PlanUnitStatus, matches_unit_id};
use crate::unit::{StateView, TerminalState, Termination, Unit, UnitState, UnitStatus, Units};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanSummary {
    pub id: PlanId,
    pub title: String,
    /// In the plan's order.
    pub units: Vec<UnitSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnitSummary {
    pub id: UnitId,
    pub title: String,
    pub branch: BranchName,
    pub issue: Option<u64>,
    pub status: PlanUnitStatus,
    pub depends_on: Vec<UnitId>,
    /// The open units that must be done first, including those reached through units that do not
    /// run.
    pub open_dependencies: Vec<UnitId>,
    /// The length of the longest chain of units that depend on it.
    pub critical_path_length: usize,
    /// A hash of the unit's text, to detect edits.
    pub digest: u64,
}

impl PlanSummary {
    pub fn from_plan(plan: &Plan) -> Self {
        let path_lengths = plan.compute_critical_path_lengths();
        let summarize_unit = |unit: &PlanUnit| UnitSummary {
            id: unit.id.clone(),
            title: unit.title.clone(),
            branch: plan.format_branch_name(unit),
            issue: unit.issue,
            status: unit.status.clone(),
            depends_on: unit.depends_on.iter().map(|dependency| dependency.unit.clone()).collect(),
            open_dependencies: if unit.status == PlanUnitStatus::Open {
                find_open_dependencies(plan, unit)
            } else {
                Vec::new()
            },
            critical_path_length: path_lengths.get(&unit.id).copied().unwrap_or(0),
            digest: Sha256::digest(unit.text.trim())
                .iter()
                .take(6)
                .fold(0, |digest, &byte| digest << 8 | u64::from(byte)),
        };
        Self {
            id: plan.id.clone(),
            title: plan.title.clone(),
            units: plan.units.iter().map(summarize_unit).collect(),
        }
    }

    /// Finds the unit that `input` names, as `U3`, `u3`, `U03` or `3`.
    pub fn find_unit(&self, input: &str) -> Option<&UnitSummary> {
        self.units.iter().find(|summary| matches_unit_id(&summary.id, input))
    }

    pub fn list_statuses(&self, units: &Units) -> Vec<UnitStatus> {
        self.units.iter().map(|summary| self.build_status(summary, units)).collect()
    }

    pub fn build_status(&self, summary: &UnitSummary, units: &Units) -> UnitStatus {
        let unit = units.get(&summary.id);
        let forge = unit.and_then(|unit| unit.get_snapshot()).map(|snapshot| &snapshot.forge);
        let pull_request = forge.and_then(|forge| forge.pull_request.as_ref());
        UnitStatus {
            plan: self.id.clone(),
            id: summary.id.clone(),
            title: unit.map_or(&summary.title, |unit| &unit.title).clone(),
            branch: unit.map_or(&summary.branch, |unit| &unit.branch).clone(),
            head: unit.and_then(Unit::get_head).cloned(),
            pull_request: pull_request.map(|pull_request| pull_request.number),
            pull_request_url: pull_request.map(|pull_request| pull_request.url.clone()),
            checks: pull_request.and(forge).map(|forge| forge.checks.clone()),
            handoff: unit.map(|unit| unit.change.handoff.clone()).unwrap_or_default(),
            state: unit.map_or_else(|| summary.build_unadmitted_view(units), Unit::to_view),
            depends_on: summary.depends_on.clone(),
            round: unit.map_or(0, |unit| unit.round),
            host: unit.and_then(Unit::get_host).map(str::to_owned),
            seconds: unit.map_or(0.0, |unit| unit.total_time.as_secs_f64()),
            usage: unit.map(|unit| unit.usage).unwrap_or_default(),
        }
    }
}

impl UnitSummary {
    fn build_unadmitted_view(&self, units: &Units) -> StateView {
        let terminated_view = |terminal_state, cause: String| {
            UnitState::Terminated(Termination::new(terminal_state, cause)).to_view()
        };
        let pending_view = |cause| StateView { cause: Some(cause), ..StateView::PENDING };
        match &self.status {
            PlanUnitStatus::Open => StateView::PENDING,
            PlanUnitStatus::Done => {
                terminated_view(TerminalState::Skipped, "the plan says it is done".into())
            }
            PlanUnitStatus::Empty => {
                terminated_view(TerminalState::Skipped, "the plan lists no work for it".into())
            }
            PlanUnitStatus::Deferred(label) => pending_view(format!("the plan says it is {label}")),
            PlanUnitStatus::LandsWith(other)
                if units.get(other).is_some_and(|unit| unit.get_state().is_done()) =>
            {
                terminated_view(TerminalState::AlreadyLanded, format!("with {other}"))
            }
            PlanUnitStatus::LandsWith(other) => pending_view(format!("it lands with {other}")),
        }
    }
}

fn find_open_dependencies(plan: &Plan, unit: &PlanUnit) -> Vec<UnitId> {
    let mut stack: Vec<_> =
        unit.depends_on.iter().rev().map(|dependency| &dependency.unit).collect();
    let (mut visited, mut open_dependencies) = (HashSet::from([&unit.id]), Vec::new());
    while let Some(id) = stack.pop() {
        let Some(other) = plan.get_unit(id).filter(|_| visited.insert(id)) else { continue };
        match &other.status {
            PlanUnitStatus::Open => open_dependencies.push(id.clone()),
            PlanUnitStatus::LandsWith(merge_target) => stack.push(merge_target),
            _ => stack.extend(other.depends_on.iter().map(|dependency| &dependency.unit)),
        }
    }
    open_dependencies
}
