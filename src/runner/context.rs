//! The immutable context of a run, validated before any child starts.

use std::sync::Arc;

use anyhow::Result;

use super::PlanSource;
use crate::agent::AgentRegistry;
use crate::branch::CommitRules;
use crate::config::{Config, Gate, detection, trust};
use crate::error::error_with_hint;
use crate::executor::{self, CommitIdentity};
use crate::forge::{self, Forge, LocalForge};
use crate::git::Git;
use crate::ids::{BranchName, CommitId, Role};
use crate::ledger::{RunRecord, RunSource};
use crate::process::join_scoped;
use crate::scheduler::{RunScope, SchedulerSettings};
use crate::unit::{MachineConfig, MergePermission, MergePolicy};

const DEFAULT_JOB_COUNT: usize = 3;

/// Shared with steps on other threads, so it is never mutated: reloading the config creates a new
/// context.
#[derive(Clone)]
pub(crate) struct RunContext {
    pub git: Git,
    pub run: RunRecord,
    pub config: Config,
    pub plan: Arc<PlanSource>,
    pub(super) agent_registry: AgentRegistry,
    /// The forge that hosts the base branch.
    pub(super) base_forge: Arc<dyn Forge>,
    pub(super) identity: CommitIdentity,
    pub(super) signs_commits: bool,
    pub(super) commit_rules: CommitRules,
    pub(super) content_filters: Vec<String>,
    /// The head of the base when the run began.
    pub(super) initial_base_head: CommitId,
    local_forge: Arc<dyn Forge>,
}

/// The settings that a run reports before it starts.
pub(crate) struct RunPreflight {
    pub base: BranchName,
    /// The integration branch, if units land there.
    pub integration: Option<BranchName>,
    pub forge: String,
    pub agents: String,
    pub executor: String,
    pub job_limit: usize,
    pub gates: Vec<Gate>,
    pub gates_detected: bool,
    pub merge_permission: MergePermission,
}

impl RunContext {
    /// Has no side effects, so a dry run can call it.
    pub(crate) fn new(git: Git, run: RunRecord, config: Config, plan: PlanSource) -> Result<Self> {
        let (validated, (identity, content_filters, signs_commits)) = join_scoped(
            || {
                git.check_version()?;
                check_branches(&git, &run)?;
                let agent_registry =
                    AgentRegistry::from_config(&config, run.options.agent.as_deref(), git.root());
                anyhow::Ok((agent_registry, forge::open(&git, &config)))
            },
            || (git.read_identity(), git.list_content_filters(), git.is_signing_enabled()),
        );
        let ((agent_registry, base_forge), (name, email)) = (validated?, identity?);
        let (agent_registry, base_forge) = (agent_registry?, base_forge?);
        Ok(Self {
            initial_base_head: base_forge.prepare_base(&run.base, false)?,
            content_filters: content_filters?,
            signs_commits: signs_commits?,
            commit_rules: CommitRules::from_repository(&git)?,
            local_forge: Arc::new(LocalForge::new(git.clone())),
            identity: CommitIdentity { name, email },
            plan: Arc::new(plan),
            git,
            run,
            config,
            agent_registry,
            base_forge,
        })
    }

    /// Checks that the agents and the executor are usable, and describes the run.
    pub(crate) fn run_preflight(&self) -> Result<RunPreflight> {
        let Self { git, config, run, .. } = self;
        Ok(RunPreflight {
            base: run.base.clone(),
            integration: run.options.integrate.then(|| run.get_target_branch()),
            forge: self.base_forge.describe(),
            agents: self.agent_registry.describe_agents()?,
            executor: executor::check_executor(git, &config.executor, &config.sandbox)?,
            job_limit: self.get_job_limit(),
            gates: detection::resolve_gates(git, config, &self.initial_base_head)?,
            gates_detected: config.gates.is_none(),
            merge_permission: self.build_merge_policy().resolve_permission(),
        })
    }

    /// Returns a copy with the current config of the user's checkout. The forge and the executor do
    /// not change.
    pub(super) fn reload_config(&self) -> Result<Self> {
        let config =
            Config { executor: self.config.executor.clone(), ..Config::load_trusted(&self.git)? };
        trust::remember_trusted_settings(&self.git, &config);
        let agent_registry = AgentRegistry::from_config(
            &config,
            self.run.options.agent.as_deref(),
            self.git.root(),
        )?;
        Ok(Self { config, agent_registry, ..self.clone() })
    }

    /// Returns the forge on which units land. An integration branch stays local until the plan is
    /// complete.
    pub(super) fn get_landing_forge(&self) -> &dyn Forge {
        if self.run.options.integrate { &*self.local_forge } else { &*self.base_forge }
    }

    /// Fetches the head of the branch on which units land: the base, or the integration branch.
    pub(super) fn fetch_target_head(&self) -> Result<CommitId> {
        self.get_landing_forge().fetch_base_head(&self.run.get_target_branch())
    }

    pub(super) fn build_scheduler_settings(&self, scope: RunScope) -> SchedulerSettings {
        let Config { review, budget, orchestrator, .. } = self.config.clone();
        let has_pull_requests = self.get_landing_forge().as_pull_request_forge().is_some();
        SchedulerSettings {
            machine: MachineConfig {
                review,
                budget,
                has_pull_requests,
                ..MachineConfig::default()
            },
            orchestrator,
            composer: self.run.options.composer,
            jobs: self.get_job_limit(),
            scope,
            agents: Role::ALL
                .map(|role| (role, self.agent_registry.get_for_role(role).name.clone()))
                .into(),
        }
    }

    /// Builds the part of the merge policy that is the same for every unit.
    pub(super) fn build_merge_policy(&self) -> MergePolicy<'static> {
        MergePolicy {
            config_actor: self.config.merge,
            plan_actor: self.plan.get_current().merge,
            flag_actor: self.run.options.merge_actor,
            from_file: matches!(self.run.source, RunSource::File(_)),
            integrate: self.run.options.integrate,
            ..MergePolicy::default()
        }
    }

    /// Returns the plan's path in a workspace, if the plan is inside the repository.
    pub(super) fn get_plan_file(&self) -> Option<&str> {
        match &self.run.source {
            RunSource::File(path) if path.is_relative() => path.to_str(),
            _ => None,
        }
    }

    fn get_job_limit(&self) -> usize {
        self.run.options.jobs.or(self.config.jobs).map_or(DEFAULT_JOB_COUNT, usize::from)
    }
}

/// Checks that the base is a valid branch name and that no branch conflicts with the names of the
/// unit branches.
fn check_branches(git: &Git, run: &RunRecord) -> Result<()> {
    git.check_branch_name(&run.base)?;
    let (plan_prefix, base) = (format!("plan/{}/", run.id), format!("{}/", run.base));
    let is_unused_integration_branch =
        base == format!("{plan_prefix}all/") && !run.options.integrate;
    if (plan_prefix.starts_with(&base) || base.starts_with(&plan_prefix))
        && !is_unused_integration_branch
    {
        return Err(error_with_hint(
            format!("{} cannot be the base: the plan's branches are under {plan_prefix}", run.base),
            "switch to the branch to land on, or name it with `--base`",
        ));
    }
    for name in ["plan".to_owned(), format!("plan/{}", run.id)] {
        if git.find_branch_head(&BranchName::new(&name))?.is_some() {
            return Err(error_with_hint(
                format!("git cannot create branches under {name}/ while {name} is a branch"),
                format!("rename it: `git branch -m {name} {}`", name.replace('/', "-") + "-old"),
            ));
        }
    }
    Ok(())
}
