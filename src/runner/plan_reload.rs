//! Reconciles an edited or reused plan with the units that are already admitted.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use crate::error::error_with_hint;
use crate::ids::UnitId;
use crate::ledger::{RunRecord, RunSource};
use crate::plan::{Plan, PlanUnitStatus};
use crate::scheduler::{PlanSummary, UnitSummary};
use crate::unit::{Unit, Units};

/// Builds the summary of `plan`, including the admitted units of `previous` that the plan no longer
/// contains.
pub(crate) fn build_plan_summary(
    run: &RunRecord,
    plan: &Plan,
    previous: Option<&PlanSummary>,
    units: &Units,
) -> Result<PlanSummary> {
    plan.ensure_valid()?;
    let mut summary = PlanSummary::from_plan(plan);
    for entry in &mut summary.units {
        if let Some(unit) = units.get(&entry.id).filter(|unit| is_id_reused(entry, unit)) {
            let (id, file) = (&entry.id, plan.display_name());
            return Err(error_with_hint(
                format!(
                    "{id} was done as \"{}\", and {file} now calls it \"{}\"",
                    unit.title, entry.title
                ),
                "if this is new work, give the plan a new name with `--id`; otherwise restore the title",
            ));
        }
        if let RunSource::PullRequest { branch, .. } = &run.source {
            entry.branch = branch.clone();
        }
        if run.options.units.contains(&entry.id) {
            // Selecting a unit with `--unit` overrides its status in the plan.
            if plan.closed_status().is_some() || matches!(entry.status, PlanUnitStatus::Deferred(_))
            {
                entry.status = PlanUnitStatus::Open;
                entry.open_dependencies.retain(|dependency| run.options.units.contains(dependency));
            }
        }
    }
    let current_ids: HashSet<_> = summary.units.iter().map(|entry| entry.id.clone()).collect();
    let removed_entries = previous.iter().flat_map(|previous| &previous.units);
    let removed_entries = removed_entries
        .filter(|entry| units.contains_key(&entry.id) && !current_ids.contains(&entry.id));
    summary.units.extend(removed_entries.cloned());
    Ok(summary)
}

/// Rejects `--unit` for a unit with a dependency that is neither selected nor done.
pub(crate) fn check_selected_units(
    run: &RunRecord,
    summary: &PlanSummary,
    units: &Units,
) -> Result<()> {
    let selected = &run.options.units;
    let is_satisfied = |dependency: &&UnitId| {
        selected.contains(dependency)
            || units.get(*dependency).is_some_and(|unit| unit.get_state().is_done())
    };
    let is_newly_selected =
        |entry: &&UnitSummary| selected.contains(&entry.id) && !units.contains_key(&entry.id);
    for entry in summary.units.iter().filter(is_newly_selected) {
        if let Some(dependency) =
            entry.open_dependencies.iter().find(|dependency| !is_satisfied(dependency))
        {
            return Err(error_with_hint(
                format!("{} needs {dependency}, which is not done", entry.id),
                format!("add `--unit {dependency}`, or mark {dependency} as done in the plan"),
            ));
        }
    }
    Ok(())
}

/// Describes how the change from `previous` to `current` affects the run. Returns `None` if no unit
/// changed.
pub(crate) fn describe_plan_changes(
    previous: &PlanSummary,
    current: &PlanSummary,
    units: &Units,
) -> Option<String> {
    let digests: HashMap<_, _> =
        previous.units.iter().map(|entry| (&entry.id, entry.digest)).collect();
    let ids: HashSet<_> = current.units.iter().map(|entry| &entry.id).collect();
    let edited = current.units.iter().filter(|entry| digests.get(&entry.id) != Some(&entry.digest));
    let (admitted, pending): (Vec<_>, _) = edited.partition(|entry| units.contains_key(&entry.id));
    let removed = previous.units.iter().filter(|entry| !ids.contains(&entry.id)).collect();
    let unfinished =
        admitted.into_iter().filter(|entry| !units[&entry.id].get_state().is_done()).collect();
    let groups: [(Vec<&UnitSummary>, _); 3] = [
        (pending, "the new text is used for"),
        (unfinished, "the contract is unchanged for the admitted"),
        (removed, "it no longer has"),
    ];
    let descriptions: Vec<_> = (groups.iter().filter(|(entries, _)| !entries.is_empty()))
        .map(|(entries, label)| {
            let ids: Vec<_> = entries.iter().map(|entry| entry.id.as_str()).collect();
            format!("{label} {}", crate::text::truncate_to_line(&ids.join(", "), 200))
        })
        .collect();
    (!descriptions.is_empty()).then(|| format!("the plan has changed: {}", descriptions.join("; ")))
}

fn is_id_reused(entry: &UnitSummary, unit: &Unit) -> bool {
    unit.get_state().is_done()
        && entry.status != PlanUnitStatus::Done
        && slug::slugify(&entry.title) != slug::slugify(&unit.title)
}
