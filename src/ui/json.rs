//! The documented JSON output of `status` and `plan show`.

use serde::Serialize;

use super::next_actions::{NextAction, list_next_actions};
use crate::ids::{BranchName, PlanId, UnitId};
use crate::model::Usage;
use crate::plan::{Dependency, Diagnostic, Plan, PlanUnitStatus};
use crate::runner::PlanOverview;
use crate::unit::UnitStatus;

#[derive(Serialize)]
pub(crate) struct StatusListing<'a> {
    units: Vec<&'a UnitStatus>,
    plans: Vec<PlanListing<'a>>,
}

#[derive(Serialize)]
struct PlanListing<'a> {
    id: &'a PlanId,
    title: &'a str,
    base: &'a BranchName,
    runner_live: bool,
    seconds: f64,
    usage: Usage,
    #[serde(rename = "next")]
    next_actions: Vec<NextAction>,
}

/// `unit_filter` limits the listed units to the one with that id.
pub(crate) fn build_status_listing<'a>(
    overviews: &'a [PlanOverview],
    unit_filter: Option<&UnitId>,
) -> StatusListing<'a> {
    let units = overviews.iter().flat_map(|overview| &overview.statuses);
    let list_plan = |overview: &'a PlanOverview| PlanListing {
        id: &overview.run.id,
        title: &overview.plan_summary.title,
        base: &overview.run.base,
        runner_live: overview.is_live,
        seconds: overview.sum_seconds(),
        usage: overview.sum_usage(),
        next_actions: list_next_actions(overview),
    };
    StatusListing {
        units: units.filter(|status| unit_filter.is_none_or(|id| status.id == *id)).collect(),
        plans: overviews.iter().map(list_plan).collect(),
    }
}

#[derive(Serialize)]
pub(crate) struct PlanView<'a> {
    id: &'a PlanId,
    title: &'a str,
    status: Option<&'a str>,
    units: Vec<UnitView<'a>>,
    #[serde(rename = "problems")]
    diagnostics: &'a [Diagnostic],
}

#[derive(Serialize)]
struct UnitView<'a> {
    id: &'a UnitId,
    title: &'a str,
    depends_on: Vec<&'a UnitId>,
    done: bool,
    #[serde(rename = "standing")]
    status: String,
    line: usize,
    branch: BranchName,
    issue: Option<u64>,
    edges: &'a [Dependency],
    conditions: &'a [String],
}

impl<'a> PlanView<'a> {
    pub(crate) fn from_plan(plan: &'a Plan) -> Self {
        let units = plan.units.iter().map(|unit| UnitView {
            id: &unit.id,
            title: &unit.title,
            depends_on: unit.depends_on.iter().map(|dependency| &dependency.unit).collect(),
            done: unit.status == PlanUnitStatus::Done,
            status: unit.status.to_string(),
            line: unit.line,
            branch: plan.format_branch_name(unit),
            issue: unit.issue,
            edges: &unit.depends_on,
            conditions: &unit.conditions,
        });
        Self {
            id: &plan.id,
            title: &plan.title,
            status: plan.status.as_deref(),
            units: units.collect(),
            diagnostics: &plan.diagnostics,
        }
    }
}
