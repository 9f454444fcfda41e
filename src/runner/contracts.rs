//! Builds a unit's contract from the plan and the handoffs of earlier units.

use std::collections::HashSet;

use anyhow::Result;

use super::RunContext;
use crate::branch;
use crate::config::{Config, detection};
use crate::contract::{Contract, ContractSources, Deviation};
use crate::error::error_with_hint;
use crate::forge::{Forge, LocalForge};
use crate::git::Git;
use crate::ids::{BranchName, UnitId, UnitRef};
use crate::ledger::{Ledger, RunSource};
use crate::plan::{Plan, PlanUnit};
use crate::scheduler::{HistoryEntry, Scheduler};
use crate::unit::{Unit, Units};

/// The number of recent user requests in the contract of a unit that the orchestrator created.
const MAX_RECENT_REQUESTS: usize = 3;

/// Builds the contract of an admitted `unit`, which must have a snapshot.
pub(crate) fn build_contract(
    context: &RunContext,
    scheduler: &Scheduler,
    plan: &Plan,
    unit: &Unit,
) -> Result<Contract> {
    let (id, snapshot, orchestrator) =
        (&unit.name.unit, branch::require_snapshot(unit)?, scheduler.orchestrator());
    let requests = (context.run.source == RunSource::Ask).then(|| {
        let messages: Vec<_> =
            orchestrator.history.iter().filter_map(HistoryEntry::as_user_message).collect();
        let recent_messages =
            messages[messages.len().saturating_sub(MAX_RECENT_REQUESTS)..].join("\n\n");
        Plan::new_in_memory(plan.id.clone(), &plan.title, &recent_messages)
    });
    let plan = requests.as_ref().unwrap_or(plan);
    let created = orchestrator.created_units.iter().find(|created| created.id == *id);
    let created = created.map(|created| {
        PlanUnit::from_text(id.clone(), &created.title, &created.text, &created.predecessors)
    });
    let plan_unit = created.as_ref().or_else(|| plan.get_unit(id)).ok_or_else(|| {
        error_with_hint(
            format!("{} no longer contains {id}", plan.display_name()),
            "restore it in the plan, or skip the unit",
        )
    })?;
    Contract::build(&ContractSources {
        git: &context.git,
        base: &snapshot.merge_base,
        base_branch: &context.run.get_target_branch(),
        branch: &unit.branch,
        plan,
        unit: plan_unit,
        gates: &snapshot.gates,
        guard: &context.config.guard,
        deviations: &collect_deviations(plan, plan_unit, scheduler.units()),
    })
}

/// Returns the stored contract of `unit`, or else the one that a run would build now.
pub(crate) fn preview_contract(git: &Git, plan: &Plan, unit: &PlanUnit) -> Result<Contract> {
    let config = Config::load(git.root())?;
    let (mut run, mut units) = (None, Units::new());
    if let Some(ledger) = Ledger::open(git)? {
        (run, units) = (ledger.get_run(&plan.id)?, ledger.load_units(&plan.id)?);
        let unit_ref = UnitRef { plan: plan.id.clone(), unit: unit.id.clone() };
        if units.get(&unit.id).is_some_and(|admitted| admitted.title == unit.title)
            && let Some(contract) = ledger.get_contract(&unit_ref)?
        {
            return Ok(contract);
        }
    }
    let branch = match run.map(|run| run.get_target_branch()).or(config.base.clone()) {
        Some(branch) => branch,
        None => git.read_current_branch()?.unwrap_or_else(|| BranchName::new("HEAD")),
    };
    let base = LocalForge::new(git.clone()).prepare_base(&branch, false)?;
    Contract::build(&ContractSources {
        git,
        base: &base,
        base_branch: &branch,
        branch: &plan.format_branch_name(unit),
        plan,
        unit,
        gates: &detection::resolve_gates(git, &config, &base)?,
        guard: &config.guard,
        deviations: &collect_deviations(plan, unit, &units),
    })
}

/// Collects the deviations of all transitive dependencies of `unit`, earliest first.
fn collect_deviations(plan: &Plan, unit: &PlanUnit, units: &Units) -> Vec<(UnitId, Deviation)> {
    let mut pending_ids: Vec<_> =
        unit.depends_on.iter().map(|dependency| &dependency.unit).collect();
    let (mut visited, mut deviations) = (HashSet::new(), Vec::new());
    while let Some(id) = pending_ids.pop() {
        if visited.insert(id) {
            let unit_deviations =
                units.get(id).into_iter().flat_map(|unit| &unit.change.handoff.deviations);
            deviations
                .extend(unit_deviations.rev().map(|deviation| (id.clone(), deviation.clone())));
            let dependencies = plan.get_unit(id).into_iter().flat_map(|unit| &unit.depends_on);
            pending_ids.extend(dependencies.map(|dependency| &dependency.unit));
        }
    }
    deviations.reverse();
    deviations
}
