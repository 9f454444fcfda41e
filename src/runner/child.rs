//! Builds a child's job and runs it through the executor.

use std::time::Duration;

use anyhow::{Result, bail};
use indexmap::IndexMap;

use super::baseline_cache::CacheEntry;
use super::{RunContext, diagnosis};
use crate::agent::{Activity, AgentJob};
use crate::branch::require_snapshot;
use crate::config::{ExecutorConfig, detection};
use crate::contract::{AgentEnvironment, AgentInput, ChangeSummary, Contract, FlakyGate, prompt};
use crate::crash_points;
use crate::executor::{ChildJob, Executor, JobKind};
use crate::ids::{BranchName, CommitId, Role, StepKey};
use crate::logging::LogError;
use crate::model::OmittedFile;
use crate::unit::{ChildProgress, Step, StepKind, StepResult, Unit};

/// The number of omitted files that an agent is told about.
const MAX_OMITTED_FILES: usize = 50;

/// An update from a running child.
pub(crate) enum ChildUpdate {
    Progress(ChildProgress),
    Activity(Activity),
}

/// Starts the child unless it is already started, streams its log to `send_update`, and collects
/// its result.
pub(crate) fn run_child(
    context: &RunContext,
    executor: &dyn Executor,
    job: &ChildJob,
    send_update: &dyn Fn(ChildUpdate),
) -> Result<StepResult> {
    let host = crash_points::with_crash_points(|| executor.start_child(job))?;
    if context.config.executor != ExecutorConfig::Local {
        send_update(ChildUpdate::Progress(ChildProgress::HostSelected(host)));
    }
    let mut was_setting_up = false;
    executor.follow_log(&job.key, 0, &mut |log_entry| {
        let is_setting_up = match log_entry.activity {
            Activity::Setup { .. } => true,
            Activity::Started | Activity::Gate { .. } => false,
            _ => was_setting_up,
        };
        if std::mem::replace(&mut was_setting_up, is_setting_up) != is_setting_up {
            send_update(ChildUpdate::Progress(ChildProgress::SettingUp(is_setting_up)));
        }
        send_update(ChildUpdate::Activity(log_entry.activity));
    })?;
    let result = crash_points::with_crash_points(|| executor.collect_result(&job.key))?;
    if !matches!(job.kind, JobKind::Agent(_)) {
        CacheEntry::locate(context, &job.commit)
            .and_then(|entry| entry.record_exit(&job.kind, &result.exit))
            .ok_or_log("cache the gate results");
    }
    let diagnoses = diagnosis::diagnose_exit(context, job, &result.exit);
    if !diagnoses.is_empty() {
        send_update(ChildUpdate::Progress(ChildProgress::Diagnosed(diagnoses)));
    }
    Ok(StepResult::Child(result))
}

/// Builds the job for a unit's agent or gates step.
pub(crate) fn build_unit_job(
    context: &RunContext,
    unit: &Unit,
    step: &Step,
    contract: &Contract,
) -> Result<ChildJob> {
    let snapshot = require_snapshot(unit)?;
    let (commit, base) = match (&step.kind, unit.get_conflict()) {
        (StepKind::Agent { role: Role::Resolve, .. }, Some(conflict)) => {
            (&conflict.commit, &conflict.onto)
        }
        (StepKind::Gates { on_base: true, .. }, _) => (&snapshot.merge_base, &snapshot.merge_base),
        _ => (&snapshot.head, &snapshot.merge_base),
    };
    let (job_kind, lease, is_writer) = match step.kind {
        StepKind::Gates { ref gates, lease, .. } => (JobKind::Gates(gates.clone()), lease, false),
        StepKind::Agent { role, lease, reply_count } => {
            let environment = describe_environment(context, unit, lease, commit)?;
            let input = build_agent_input(unit, role, reply_count, contract, base, environment);
            let continues_conversation = matches!(role, Role::Coding | Role::Fix);
            let agent_job = AgentJob {
                conversation: unit
                    .get_conversation_id()
                    .map(str::to_owned)
                    .filter(|_| continues_conversation),
                remaining_usd: context.config.budget.max_usd - unit.budget_usage.usd,
                ..build_agent_job(
                    context,
                    role,
                    input.render_prompt(),
                    serde_json::to_string(&input)?,
                )
            };
            (JobKind::Agent(Box::new(agent_job)), lease, role.is_writer())
        }
        _ => bail!("{} is not a child", step.key),
    };
    // If set-up fails on the unit's own changes, the agent must still run to fix it. The gates then
    // require set-up to pass.
    let is_fixing_setup =
        unit.has_setup_failed() && unit.get_replies().iter().any(|reply| !reply.is_delivered);
    let mut sandbox = context.config.sandbox.clone();
    if matches!(step.kind, StepKind::Gates { .. }) {
        sandbox.read.extend(context.commit_rules.readable_paths.iter().cloned());
    }
    Ok(ChildJob {
        sandbox,
        base: base.clone(),
        setup_may_fail: is_writer && (is_fixing_setup || !snapshot.is_empty),
        ..build_project_job(context, &step.key, job_kind, lease, &unit.branch, commit)?
    })
}

/// Builds a job on `commit` of the base, with all that the project needs in order to run there.
pub(super) fn build_project_job(
    context: &RunContext,
    key: &StepKey,
    job_kind: JobKind,
    lease: Duration,
    branch: &BranchName,
    commit: &CommitId,
) -> Result<ChildJob> {
    Ok(ChildJob {
        setup_commands: detection::resolve_setup_commands(&context.git, &context.config, commit)?,
        services: context.config.services.clone(),
        copy_paths: context.config.copy.clone(),
        ..build_job(context, key, job_kind, lease, branch, commit)
    })
}

/// Builds a job on `commit` of the base, without set-up commands.
pub(crate) fn build_job(
    context: &RunContext,
    key: &StepKey,
    job_kind: JobKind,
    lease: Duration,
    branch: &BranchName,
    commit: &CommitId,
) -> ChildJob {
    ChildJob {
        key: key.clone(),
        kind: job_kind,
        commit: commit.clone(),
        branch: branch.clone(),
        base: commit.clone(),
        base_branch: context.run.get_target_branch(),
        setup_commands: Vec::new(),
        services: IndexMap::new(),
        setup_may_fail: false,
        copy_paths: Vec::new(),
        lease,
        sandbox: context.config.sandbox.clone(),
        identity: context.identity.clone(),
    }
}

/// Builds an agent job with no conversation to continue and a budget of zero.
pub(crate) fn build_agent_job(
    context: &RunContext,
    role: Role,
    prompt: String,
    input: String,
) -> AgentJob {
    AgentJob {
        agent: context.agent_registry.get_for_role(role).clone(),
        role,
        prompt,
        input,
        schema: prompt::generate_result_schema(role),
        conversation: None,
        remaining_usd: 0.0,
        plan_file: context.get_plan_file().map(str::to_owned),
    }
}

fn describe_environment(
    context: &RunContext,
    unit: &Unit,
    lease: Duration,
    commit: &CommitId,
) -> Result<AgentEnvironment> {
    let RunContext { config, commit_rules, .. } = context;
    Ok(AgentEnvironment {
        time_limit: lease,
        setup_commands: detection::resolve_setup_commands(&context.git, config, commit)?,
        has_setup_failed: unit.has_setup_failed(),
        services: config.services.keys().cloned().collect(),
        sandbox: config.sandbox.clone(),
        hooks: if config.commit_hooks { commit_rules.list_hooks() } else { Vec::new() },
        requires_sign_off: commit_rules.sign_off.is_some(),
    })
}

fn build_agent_input<'a>(
    unit: &'a Unit,
    role: Role,
    reply_count: usize,
    contract: &'a Contract,
    base: &'a CommitId,
    environment: AgentEnvironment,
) -> AgentInput<'a> {
    let is_review = role == Role::Review;
    let conflict = unit.get_conflict().filter(|_| role == Role::Resolve);
    let guard_evidence = unit.evidence.guard.as_ref().filter(|_| is_review);
    let replies = unit.get_replies().iter().take(reply_count);
    let has_work = unit.get_snapshot().is_some_and(|snapshot| !snapshot.is_empty);
    let is_retry = unit.budget_usage.crash_count > 0 || unit.get_validation_error().is_some();
    let change_description = &unit.change;
    let omitted_files =
        change_description.omitted_files.iter().filter(|_| !is_review).take(MAX_OMITTED_FILES);
    let flaky_results = unit.get_flaky_gates().iter().filter(|_| is_review);
    AgentInput {
        role,
        contract,
        base,
        findings: if is_review || conflict.is_some() { &[] } else { unit.get_open_findings() },
        guard_findings: if is_review { unit.collect_check_findings() } else { Vec::new() },
        conflicts: conflict.map_or(&[], |conflict| &conflict.paths),
        replies: replies.clone().map(|reply| reply.text.as_str()).collect(),
        questions: replies.map(|reply| reply.question.as_deref()).collect(),
        dispositions: unit.get_resolved_findings(),
        specs: guard_evidence.map_or(&[], |guard_evidence| &guard_evidence.specs),
        environment,
        omitted_files: omitted_files.map(OmittedFile::format_description).collect(),
        flaky_gates: flaky_results
            .map(|result| FlakyGate { name: &result.gate.name, output: &result.output })
            .collect(),
        change_summary: is_review.then(|| ChangeSummary {
            title: unit.get_commit_title(),
            description: &change_description.description,
            handoff: &change_description.handoff,
            no_change_reason: change_description.no_change_reason.as_deref(),
        }),
        is_continuation: role.is_writer() && has_work && (is_retry || role == Role::Coding),
        validation_error: unit.get_validation_error(),
    }
}
