//! Makes this process the runner of a plan, for a new run or to process a queued command.

use anyhow::Result;

use super::context::{RunContext, RunPreflight};
use super::lifecycle::RunSummary;
use super::plan_source::PlanSource;
use super::reporter::Reporter;
use super::state::Runner;
use crate::config::{Config, trust};
use crate::crash_points;
use crate::error::error_with_hint;
use crate::git::Git;
use crate::ids::UnitId;
use crate::ledger::{Ledger, RunLock, RunRecord};
use crate::logging::LogError;
use crate::scheduler::{RunCommand, RunScope};
use crate::unit::RequestError;

/// The output of a command that may start a runner.
pub(crate) trait RunFrontend {
    /// Called once this process holds the run lock. The reporter is dropped when the run ends.
    fn create_reporter(&self, git: &Git, run: &RunRecord) -> Box<dyn Reporter>;

    /// Called before the first step, unless the runner only processes commands.
    fn report_start(&self, run: &RunRecord, preflight: &RunPreflight);

    /// Called for a command that requests a state which `unit` already has.
    fn report_redundant_command(&self, unit: &UnitId, reason: &RequestError);
}

/// Applies `commands` and runs the plan until no unit can progress. Fails if it has a live runner.
pub(crate) fn start_run(
    context: RunContext,
    preflight: &RunPreflight,
    commands: &[RunCommand],
    frontend: &dyn RunFrontend,
) -> Result<RunSummary> {
    let lock = RunLock::try_acquire(&context.git, &context.run.id)?.ok_or_else(|| {
        error_with_hint(
            format!("plan {} is already being run by another process", context.run.id),
            "follow it with `shipctl status`, or stop it with `shipctl stop`",
        )
    })?;
    crash_points::init_from_env();
    let (ledger, scope) = (Ledger::open_or_create(&context.git)?, get_run_scope(&context.run));
    run_with_lock(context, &ledger, lock, scope, Some(preflight), frontend, |runner| {
        commands.iter().for_each(|command| runner.apply_command(command.clone()));
        Ok(())
    })
}

/// Creates the runner, passes it to `prepare` and runs it. If `prepare` fails, no unit is changed.
pub(super) fn run_with_lock(
    context: RunContext,
    ledger: &Ledger,
    lock: RunLock,
    scope: RunScope,
    preflight: Option<&RunPreflight>,
    frontend: &dyn RunFrontend,
    prepare: impl FnOnce(&mut Runner) -> Result<()>,
) -> Result<RunSummary> {
    trust::remember_trusted_settings(&context.git, &context.config);
    let run = context.run.clone();
    let mut reporter = frontend.create_reporter(&context.git, &run);
    let mut runner = Runner::new(context, ledger, lock, scope, &mut *reporter)?;
    prepare(&mut runner)?;
    if let Some(preflight) = preflight {
        frontend.report_start(&run, preflight);
    }
    runner.run()
}

/// Loads the configuration and plan of `run`. With `RunScope::CommandsOnly` no unit is admitted, so
/// an unreadable plan is replaced by an empty one.
pub(crate) fn load_run_context(git: &Git, run: &RunRecord, scope: &RunScope) -> Result<RunContext> {
    let plan = PlanSource::load(git, run);
    let plan = if *scope == RunScope::CommandsOnly {
        plan.ok_or_log("load the plan").unwrap_or_else(|| PlanSource::empty(&run.id))
    } else {
        plan?
    };
    RunContext::new(git.clone(), run.clone(), Config::load_trusted(git)?, plan)
}

pub(crate) fn get_run_scope(run: &RunRecord) -> RunScope {
    match &run.options.units[..] {
        [] => RunScope::All,
        requested_units => RunScope::Units(requested_units.iter().cloned().collect()),
    }
}
