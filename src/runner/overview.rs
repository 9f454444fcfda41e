//! A snapshot of one plan from the ledger, for `status`, `report` and the summary of a run.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::child_activity::ChildActivity;
use super::integration_branch::PendingIntegration;
use crate::executor;
use crate::git::Git;
use crate::ids::{BranchName, UnitId, UnitRef};
use crate::ledger::{self, Ledger, RunRecord};
use crate::logging::LogError;
use crate::model::Usage;
use crate::plan::PlanUnitStatus;
use crate::scheduler::{OrchestratorState, PlanSummary, UnitSummary};
use crate::unit::{Unit, UnitStatus, Units};

/// How much of a running child's log is read to find its latest action and usage.
const LOG_TAIL_BYTES: u64 = 128_000;

pub(crate) struct PlanOverview {
    pub repository_root: PathBuf,
    pub run: RunRecord,
    pub plan_summary: PlanSummary,
    pub units: Units,
    /// One per unit of `plan_summary`, in the same order. Time and usage include those of a running
    /// child.
    pub statuses: Vec<UnitStatus>,
    pub orchestrator: OrchestratorState,
    /// The latest action of each running child.
    pub last_actions: HashMap<UnitId, String>,
    pub is_live: bool,
    /// True if `shipctl resume` without arguments continues this plan.
    pub is_latest: bool,
    /// Ids that also name an unfinished unit of another plan.
    ambiguous_ids: HashSet<UnitId>,
    pub integration: Option<PendingIntegration>,
    /// The branch of the user's checkout. Read only if there is an `integration`.
    pub current_branch: Option<BranchName>,
}

impl PlanOverview {
    /// `runs` is every run of the ledger, the latest first.
    pub(crate) fn load(
        git: &Git,
        ledger: &Ledger,
        runs: &[RunRecord],
        run: &RunRecord,
    ) -> Result<Self> {
        let plan_summary = ledger
            .get_plan_summary(&run.id)?
            .with_context(|| format!("the ledger has no summary of plan {}", run.id))?;
        let (units, is_live) = (ledger.load_units(&run.id)?, ledger::is_runner_live(git, &run.id));
        let (mut statuses, mut last_actions) = (plan_summary.list_statuses(&units), HashMap::new());
        for status in &mut statuses {
            let step = units.get(&status.id).and_then(|unit| unit.get_state().get_step());
            let Some(step) = step.filter(|step| step.kind.is_child()) else { continue };
            let mut child = ChildActivity::default();
            let ledger_id = ledger.read_id()?;
            let offset =
                executor::get_log_size(git, &ledger_id, &step.key).saturating_sub(LOG_TAIL_BYTES);
            executor::read_log(git, &ledger_id, &step.key, offset, &mut |entry| {
                child.record_activity(&entry.activity)
            })?;
            status.usage += child.usage;
            // Without a live runner, it is unknown whether the child has exited since.
            if is_live {
                status.seconds += Timestamp::now().duration_since(step.started_at).as_secs_f64();
            }
            last_actions.insert(status.id.clone(), child.last_action);
        }
        let mut ambiguous_ids = HashSet::new();
        for (id, _) in units.iter().filter(|(_, unit)| !unit.get_state().is_done()) {
            for other in runs.iter().filter(|other| other.id != run.id) {
                let other_unit =
                    ledger.get_unit(&UnitRef { plan: other.id.clone(), unit: id.clone() })?;
                ambiguous_ids.extend(
                    other_unit
                        .filter(|unit| unit.get_state().get_terminal_state().is_none())
                        .map(|unit| unit.name.unit),
                );
            }
        }
        let integration = PendingIntegration::load_if_unmerged(git, run)?.filter(|_| !is_live);
        let current_branch = integration
            .as_ref()
            .and_then(|_| git.read_current_branch().ok_or_log("read the current branch").flatten());
        Ok(Self {
            orchestrator: ledger.get_orchestrator_state(&run.id)?,
            is_latest: runs.first().is_some_and(|latest| latest.id == run.id),
            ambiguous_ids,
            integration,
            current_branch,
            repository_root: git.root().to_owned(),
            run: run.clone(),
            plan_summary,
            units,
            statuses,
            last_actions,
            is_live,
        })
    }

    pub(crate) fn iter_units(&self) -> impl Iterator<Item = (&UnitSummary, &UnitStatus)> {
        self.plan_summary.units.iter().zip(&self.statuses)
    }

    /// Returns the total usage of all children, including the orchestrator's.
    pub(crate) fn sum_usage(&self) -> Usage {
        let mut usage = self.orchestrator.usage;
        self.statuses.iter().for_each(|status| usage += status.usage);
        usage
    }

    pub(crate) fn sum_seconds(&self) -> f64 {
        self.statuses.iter().fold(0.0, |sum, status| sum + status.seconds)
    }

    pub(crate) fn is_unstarted(&self, summary: &UnitSummary) -> bool {
        summary.status == PlanUnitStatus::Open && !self.units.contains_key(&summary.id)
    }

    pub(crate) fn is_in_run(&self, summary: &UnitSummary) -> bool {
        let requested_units = &self.run.options.units;
        requested_units.is_empty() || requested_units.contains(&summary.id)
    }

    pub(crate) fn list_unmet_dependencies<'a>(&self, summary: &'a UnitSummary) -> Vec<&'a UnitId> {
        let is_done = |id| self.units.get(id).is_some_and(|unit: &Unit| unit.get_state().is_done());
        summary.open_dependencies.iter().filter(|&dependency| !is_done(dependency)).collect()
    }

    /// Whether a command must name unit `id` as `<plan-id>/<id>`.
    pub(crate) fn needs_plan_prefix(&self, id: &UnitId) -> bool {
        !self.is_latest || self.ambiguous_ids.contains(id)
    }
}
