//! Selects the run that receives a request to the orchestrator, and saves its units as a plan.

use std::path::Path;

use anyhow::{Context, Result};

use super::run_index::RunIndex;
use super::run_request::RunRequest;
use crate::config::Config;
use crate::error::{HintExt, error_with_hint};
use crate::git::Git;
use crate::ids::PlanId;
use crate::ledger::{Ledger, RunOptions, RunRecord, RunSource};
use crate::plan::{Plan, PlanUnit, PlanUnitStatus};
use crate::runner::{CommandClient, CommandHandler, RunFrontend};
use crate::scheduler::{Composer, RunCommand};

/// Returns the latest run if it uses the orchestrator, otherwise the repository's `ask` run.
pub(crate) fn select_orchestrator_run(git: &Git, request: &RunRequest) -> Result<RunRecord> {
    if request.composer.is_some_and(|composer| composer != Composer::Orchestrator) {
        return Err(error_with_hint(
            "`shipctl ask` supports only `--composer orchestrator`",
            "omit `--composer`",
        ));
    }
    let index = RunIndex::try_open(git.clone())?;
    let runs = index.as_ref().map_or(&[][..], RunIndex::runs);
    let orchestrated_run =
        runs.first().filter(|run| run.options.composer == Composer::Orchestrator);
    let id = request.id.as_ref().or(orchestrated_run.map(|run| &run.id));
    let id = id.cloned().unwrap_or_else(|| PlanId::new("ask"));
    let previous_run = runs.iter().find(|run| run.id == id);
    let source = previous_run.map_or(RunSource::Ask, |run| run.source.clone());
    let mut run = request.build_run(git, &Config::load(git.root())?, id, source)?;
    let previous_options = previous_run.map(|run| run.options.clone()).unwrap_or_default();
    // Merge permission given for one request does not carry over to the next.
    let previous_actor = previous_options.merge_actor.filter(|_| run.source != RunSource::Ask);
    run.options = RunOptions {
        jobs: request.jobs.or(previous_options.jobs),
        agent: request.agent.clone().or(previous_options.agent),
        merge_actor: request.merge_actor.or(previous_actor),
        composer: Composer::Orchestrator,
        ..run.options
    };
    Ok(run)
}

/// Sends `text` to the orchestrator of `run`. If no runner is live, also continues the run.
pub(crate) fn send_request(
    git: &Git,
    run: &RunRecord,
    text: String,
    frontend: &dyn RunFrontend,
) -> Result<CommandHandler> {
    let ledger = Ledger::open_or_create(git)?;
    CommandClient { git, ledger: &ledger, run, frontend }
        .send_and_continue(&RunCommand::Message(text))
}

/// Writes the units that the orchestrator of plan `id` created to `file`. Returns their count.
pub(crate) fn save_created_units(git: &Git, id: &PlanId, file: &Path) -> Result<usize> {
    let ledger = Ledger::open_or_create(git)?;
    let (orchestrator, units) = (ledger.get_orchestrator_state(id)?, ledger.load_units(id)?);
    if orchestrator.created_units.is_empty() {
        return Err(error_with_hint(
            format!("the orchestrator of plan {id} has created no unit to save"),
            "request a change first with `shipctl ask TEXT`",
        ));
    }
    let requests: Vec<_> =
        orchestrator.history.iter().filter_map(|entry| entry.as_user_message()).collect();
    let title = crate::text::truncate_to_line(requests.first().unwrap_or(&"Requests"), 72);
    let mut plan = Plan::new_in_memory(id.clone(), &title, &requests.join("\n\n"));
    for created in &orchestrator.created_units {
        let mut unit = PlanUnit::from_text(
            created.id.clone(),
            &created.title,
            &created.text,
            &created.predecessors,
        );
        if units.get(&created.id).is_some_and(|unit| unit.get_state().is_done()) {
            unit.status = PlanUnitStatus::Done;
        }
        plan.units.push(unit);
    }
    std::fs::write(file, plan.to_markdown())
        .with_context(|| format!("cannot write {}", file.display()))
        .with_hint("check the directory, then run `shipctl ask --save FILE`")?;
    Ok(plan.units.len())
}
