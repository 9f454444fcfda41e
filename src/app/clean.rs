//! Removes the workspaces that no live run or running step uses.

use std::collections::HashSet;

use anyhow::Result;

use crate::config::Config;
use crate::executor::{self, CleanupReport};
use crate::git::Git;
use crate::ids::UnitRef;
use crate::ledger::{self, Ledger};
use crate::runner;

pub(crate) fn clean_unused_workspaces(git: &Git) -> Result<CleanupReport> {
    let config = Config::load_trusted(git)?;
    let (mut live_plans, mut active_units) = (HashSet::new(), HashSet::new());
    if let Some(ledger) = Ledger::open(git)? {
        for run in ledger.list_runs()? {
            let units = ledger.load_units(&run.id)?.into_values();
            let active = units.filter(|unit| {
                unit.get_state().get_step().is_some() || unit.get_suspended_step().is_some()
            });
            active_units.extend(active.map(|unit| unit.name));
            live_plans.extend(ledger::is_runner_live(git, &run.id).then_some(run.id));
        }
    }
    let should_keep =
        |name: &UnitRef| live_plans.contains(&name.plan) || active_units.contains(name);
    runner::clear_baseline_cache(git)?;
    executor::clean_workspaces(git, &config.executor, &should_keep)
}
