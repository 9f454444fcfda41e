//! The runs in a repository's ledger, and the lookup of plans and units that the user names.

use anyhow::Result;

use crate::error::error_with_hint;
use crate::git::Git;
use crate::ids::{PlanId, UnitId, UnitRef};
use crate::ledger::{Ledger, RunRecord};
use crate::runner::{CommandClient, PlanOverview, RunFrontend};
use crate::scheduler::{BASELINE, Composer, ORCHESTRATOR, PlanSummary, RunCommand};
use crate::text;
use crate::unit::{Author, UnitRequest};

pub(crate) struct RunIndex {
    pub git: Git,
    pub ledger: Ledger,
    /// Latest first. Never empty.
    runs: Vec<RunRecord>,
}

/// A unit of a plan in the ledger, or the plan's orchestrator.
pub(crate) struct UnitTarget<'a> {
    pub run: &'a RunRecord,
    pub unit: UnitId,
}

impl RunIndex {
    /// Fails if no plan has been run in the repository.
    pub(crate) fn open(git: Git) -> Result<Self> {
        let cause = format!("no plan has been run in {}", git.root().display());
        Self::try_open(git)?
            .ok_or_else(|| error_with_hint(cause, "start one with `shipctl run plan.md`"))
    }

    /// Returns `None` if no plan has been run in the repository.
    pub(crate) fn try_open(git: Git) -> Result<Option<Self>> {
        let Some(ledger) = Ledger::open(&git)? else { return Ok(None) };
        let runs = ledger.list_runs()?;
        Ok((!runs.is_empty()).then_some(Self { git, ledger, runs }))
    }

    /// Latest first.
    pub(crate) fn runs(&self) -> &[RunRecord] {
        &self.runs
    }

    pub(crate) fn get_latest_run(&self) -> &RunRecord {
        &self.runs[0]
    }

    pub(crate) fn find_run(&self, plan_id: &str) -> Result<&RunRecord> {
        self.runs.iter().find(|run| is_run_of(run, plan_id.trim())).ok_or_else(|| {
            let known_ids: Vec<_> = self.runs.iter().map(|run| run.id.as_str()).collect();
            error_with_hint(
                format!("no plan with the id {plan_id} has been run in this repository"),
                format!("name one of {}", text::truncate_to_line(&known_ids.join(", "), 200)),
            )
        })
    }

    /// Resolves `unit_name`: `U3` is that unit of the latest plan that has one, and `<plan-id>/U3` is
    /// exact.
    pub(crate) fn find_target(&self, unit_name: &str) -> Result<UnitTarget<'_>> {
        let (plan, unit) = match unit_name.trim().rsplit_once('/') {
            Some((plan, unit)) => (Some(plan), unit),
            None => (None, unit_name.trim()),
        };
        let mut hint = None;
        for run in self.runs.iter().filter(|run| plan.is_none_or(|plan| is_run_of(run, plan))) {
            let Some(plan_summary) = self.ledger.get_plan_summary(&run.id)? else { continue };
            if let Some(unit) = find_unit_id(&plan_summary, unit) {
                return Ok(UnitTarget { run, unit });
            }
            let ids: Vec<_> =
                plan_summary.units.iter().map(|summary| summary.id.as_str()).collect();
            let ids = text::truncate_to_line(&ids.join(", "), 200);
            hint.get_or_insert(format!("{} has {ids}", run.id));
        }
        Err(error_with_hint(
            format!("there is no unit {unit_name}"),
            hint.unwrap_or_else(|| "`shipctl status --all` lists the plans and their units".into()),
        ))
    }

    /// Like [`Self::find_target`], but fails if another plan has an unfinished unit with the same id.
    pub(crate) fn find_unambiguous_target(&self, unit_name: &str) -> Result<UnitTarget<'_>> {
        let target = self.find_target(unit_name)?;
        let id = &target.unit;
        for run in
            self.runs.iter().filter(|run| run.id != target.run.id && !unit_name.contains('/'))
        {
            let other_name = UnitRef { plan: run.id.clone(), unit: id.clone() };
            let other_unit = self.ledger.get_unit(&other_name)?;
            if other_unit.is_some_and(|unit| unit.get_state().get_terminal_state().is_none()) {
                return Err(error_with_hint(
                    format!("more than one plan has a unit {id}"),
                    format!("write {}/{id} or {other_name}", target.run.id),
                ));
            }
        }
        Ok(target)
    }

    /// Returns the latest plan's unit ids and, if there are several plans, each `<plan-id>/<id>`.
    pub(crate) fn list_unit_names(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (index, run) in self.runs.iter().enumerate() {
            let plan_summary = self.ledger.get_plan_summary(&run.id)?;
            for summary in plan_summary.into_iter().flat_map(|plan_summary| plan_summary.units) {
                names.extend((index == 0).then(|| summary.id.to_string()));
                names.extend((self.runs.len() > 1).then(|| format!("{}/{}", run.id, summary.id)));
            }
        }
        Ok(names)
    }

    pub(crate) fn load_overview(&self, run: &RunRecord) -> Result<PlanOverview> {
        PlanOverview::load(&self.git, &self.ledger, &self.runs, run)
    }

    pub(crate) fn create_client<'a>(
        &'a self,
        run: &'a RunRecord,
        frontend: &'a dyn RunFrontend,
    ) -> CommandClient<'a> {
        CommandClient { git: &self.git, ledger: &self.ledger, run, frontend }
    }
}

impl UnitTarget<'_> {
    pub(crate) fn is_orchestrator(&self) -> bool {
        self.unit.as_str() == ORCHESTRATOR
    }

    /// False for the orchestrator and the baseline, which only have a log.
    pub(crate) fn is_unit(&self) -> bool {
        !self.is_orchestrator() && self.unit.as_str() != BASELINE
    }

    /// Builds the command that sends `request` to the unit. Fails unless it is a unit.
    pub(crate) fn build_command(&self, request: UnitRequest) -> Result<RunCommand> {
        if !self.is_unit() {
            return Err(error_with_hint(
                format!("the {} is not a unit", self.unit),
                "`shipctl stop` stops the whole run",
            ));
        }
        Ok(RunCommand::Unit(self.unit.clone(), request))
    }

    /// Builds the command that sends the user's `text` to the unit or the orchestrator.
    pub(crate) fn build_reply(&self, text: String) -> Result<RunCommand> {
        if !self.is_orchestrator() {
            self.build_command(UnitRequest::Reply { author: Author::User, text })
        } else if self.run.options.composer == Composer::Orchestrator {
            Ok(RunCommand::Message(text))
        } else {
            Err(error_with_hint(
                format!("plan {} was not run with the orchestrator", self.run.id),
                "use `shipctl ask`, or `--composer orchestrator`",
            ))
        }
    }
}

/// Returns the latest run of plan `id`, if it has admitted a unit.
pub(crate) fn find_started_run(git: &Git, id: &PlanId) -> Result<Option<RunRecord>> {
    let Some(ledger) = Ledger::open(git)? else { return Ok(None) };
    Ok(if ledger.has_units(id)? { ledger.get_run(id)? } else { None })
}

fn is_run_of(run: &RunRecord, plan_id: &str) -> bool {
    run.id.as_str().eq_ignore_ascii_case(plan_id)
}

fn find_unit_id(plan_summary: &PlanSummary, unit_name: &str) -> Option<UnitId> {
    if unit_name.eq_ignore_ascii_case(ORCHESTRATOR) {
        return Some(UnitId::new(ORCHESTRATOR));
    }
    let unit_id = plan_summary.find_unit(unit_name).map(|summary| summary.id.clone());
    unit_id.or_else(|| unit_name.eq_ignore_ascii_case(BASELINE).then(|| UnitId::new(BASELINE)))
}
