//! Determines what a baseline must run, and runs one outside a plan for `doctor`.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::{Result, bail};
use tokio::signal::unix::{SignalKind, signal};

use super::baseline_cache::CacheEntry;
use super::child::{self, ChildUpdate};
use super::context::RunContext;
use super::plan_source::PlanSource;
use crate::config::{Config, Gate, NetworkMode, detection};
use crate::executor::{self, ChildJob, Executor, JobKind, StopMode};
use crate::git::Git;
use crate::ids::{BranchName, CommitId, PlanId, StepKey, UnitId, UnitRef};
use crate::ledger::{RunOptions, RunRecord, RunSource};
use crate::logging::LogError;
use crate::model::BaselineReport;
use crate::runtime;
use crate::scheduler::{BASELINE, BaselineTarget};
use crate::unit::{ChildProgress, StepResult};

/// The plan id and the ledger id of a baseline that belongs to no plan.
const STANDALONE_ID: &str = "shipctl-doctor";

/// Returns `None` if `commit` has no set-up and no gate, or if all of them have a cached pass.
pub(super) fn resolve_target(
    context: &RunContext,
    commit: &CommitId,
) -> Result<Option<BaselineTarget>> {
    let RunContext { git, config, .. } = context;
    let mut gates = detection::resolve_gates(git, config, commit)?;
    let has_setup = !detection::resolve_setup_commands(git, config, commit)?.is_empty();
    if gates.is_empty() && !has_setup {
        return Ok(None);
    }
    let entry = CacheEntry::locate(context, commit)?;
    let is_exclusive = has_setup && config.sandbox.network == NetworkMode::Allowlist;
    if let Some(passed_gates) = entry.find_passed_gates().filter(|_| !is_exclusive) {
        gates.retain(|gate| !passed_gates.contains(gate));
        if gates.is_empty() {
            tracing::debug!(%commit, "the baseline has a cached pass");
            return Ok(None);
        }
    }
    Ok(Some(BaselineTarget {
        commit: commit.clone(),
        fingerprint: entry.fingerprint,
        gates,
        is_exclusive,
    }))
}

pub(super) fn build_baseline_job(
    context: &RunContext,
    key: &StepKey,
    commit: &CommitId,
    gates: Vec<Gate>,
) -> Result<ChildJob> {
    let branch = BranchName::new(format!("plan/{}/{BASELINE}", context.run.id));
    // A unit's change to set-up must not extend the allow-list during the run.
    let keeps_allowlist = context.config.sandbox.network == NetworkMode::Allowlist
        && *commit != context.initial_base_head
        && key.sequence_number > 1;
    // A subset of the gates would replace the seed with one that lacks the others' builds.
    let is_partial = gates != detection::resolve_gates(&context.git, &context.config, commit)?;
    let kind = if keeps_allowlist || is_partial {
        JobKind::Gates(gates)
    } else {
        JobKind::Baseline(gates)
    };
    let lease = context.config.budget.gates_timeout;
    child::build_project_job(context, key, kind, lease, &branch, commit)
}

/// Runs set-up and all gates on the head of `base`, whatever is cached, and updates the cache.
/// It uses no ledger. SIGINT and SIGTERM stop the child.
pub(crate) fn run_standalone_baseline(
    git: &Git,
    config: &Config,
    base: &BranchName,
    agent: Option<&str>,
) -> Result<BaselineReport> {
    let id = PlanId::new(STANDALONE_ID);
    let options = RunOptions { agent: agent.map(str::to_owned), ..RunOptions::default() };
    let run = RunRecord { id: id.clone(), source: RunSource::Ask, options, base: base.clone() };
    let context = RunContext::new(git.clone(), run, config.clone(), PlanSource::empty(&id))?;
    let key = StepKey {
        owner: UnitRef { plan: id, unit: UnitId::new(BASELINE) },
        round: 0,
        kind: "gates".into(),
        // No ledger allocates it, and a key that was used before would return the old result.
        sequence_number: uuid::Uuid::new_v4().as_fields().0,
    };
    let commit = &context.initial_base_head;
    let gates = detection::resolve_gates(git, config, commit)?;
    let job = build_baseline_job(&context, &key, commit, gates)?;
    let executor = executor::open_executor(git, &config.executor, STANDALONE_ID)?;
    stop_child_on_signal(executor.clone(), key.clone())?;
    let diagnoses = RefCell::new(Vec::new());
    let result = child::run_child(&context, &*executor, &job, &|update| {
        if let ChildUpdate::Progress(ChildProgress::Diagnosed(found)) = update {
            diagnoses.replace(found);
        }
    });
    executor.release_workspace(&key.owner).ok_or_log("remove the baseline's workspace");
    let StepResult::Child(result) = result? else { bail!("{key} returned no child result") };
    let diagnoses = diagnoses.into_inner();
    Ok(BaselineReport::from_exit(job.commit, result.exit, diagnoses))
}

/// The supervisor is detached, so it would otherwise outlive an interrupted command.
fn stop_child_on_signal(executor: Arc<dyn Executor>, key: StepKey) -> Result<()> {
    let _runtime_guard = runtime::get_handle().enter();
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    std::thread::spawn(move || {
        runtime::block_on(async {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        });
        executor.stop_child(&key, StopMode::Immediate).ok_or_log("stop the baseline");
    });
    Ok(())
}
