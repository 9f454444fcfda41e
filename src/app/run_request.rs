//! Converts the arguments of `run` to the run record that the ledger stores.

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result};

use super::run_index::find_started_run;
use crate::config::{Config, MergeActor};
use crate::error::error_with_hint;
use crate::git::Git;
use crate::ids::{BranchName, PlanId};
use crate::ledger::{Ledger, RunOptions, RunRecord, RunSource};
use crate::plan::PlanUnitStatus;
use crate::runner::{PlanSource, RunContext, RunPreflight};
use crate::scheduler::{Composer, RunCommand};
use crate::unit::{Author, MergePermission, UnitRequest, UnitStatus};
use crate::{forge, text};

const MAX_ID_BYTES: usize = 96;
const TASK_ID_WORD_COUNT: usize = 5;

/// The options of a run as the user gave them. `None` selects the default.
pub(crate) struct RunRequest {
    pub id: Option<PlanId>,
    pub base: Option<BranchName>,
    pub jobs: Option<NonZeroUsize>,
    pub agent: Option<String>,
    pub merge_actor: Option<MergeActor>,
    pub integrate: bool,
    pub composer: Option<Composer>,
}

/// The work that a run performs.
pub(crate) enum RunInput<'a> {
    File { path: &'a Path, unit_names: &'a [String] },
    Task(&'a str),
    PullRequest(u64),
}

impl RunRequest {
    /// Loads the configuration and the plan for a run of `input`. Changes nothing.
    pub(crate) fn create_context(&self, git: Git, input: RunInput) -> Result<RunContext> {
        let config = Config::load_trusted(&git)?;
        let load_plan = |run| PlanSource::load(&git, &run).map(|plan| (run, plan));
        let (run, plan) = match input {
            RunInput::File { path, unit_names } => {
                self.build_file_run(&git, &config, path, unit_names)?
            }
            RunInput::Task(task) => load_plan(self.build_task_run(&git, &config, task)?)?,
            RunInput::PullRequest(number) => {
                load_plan(self.build_pull_request_run(&git, &config, number)?)?
            }
        };
        check_plan_id_conflict(&git, &run)?;
        RunContext::new(git, run, config, plan)
    }

    /// Builds a run of the plan at `path`. An empty `unit_names` selects all units.
    fn build_file_run(
        &self,
        git: &Git,
        config: &Config,
        path: &Path,
        unit_names: &[String],
    ) -> Result<(RunRecord, PlanSource)> {
        let plan_source = PlanSource::open_file(path)?;
        let plan = plan_source.get_current();
        plan.ensure_valid()?;
        if let Some(status) = plan.closed_status().filter(|_| unit_names.is_empty()) {
            return Err(error_with_hint(
                format!("{} says that it is {status}", plan.display_name()),
                "select units with `--unit`, or change the plan's status",
            ));
        }
        let units = unit_names.iter().map(|unit_name| Ok(plan.find_unit(unit_name)?.id.clone()));
        let units = units.collect::<Result<_>>()?;
        let absolute_path =
            path.canonicalize().with_context(|| format!("cannot resolve {}", path.display()))?;
        let file = absolute_path.strip_prefix(git.root()).unwrap_or(&absolute_path);
        let id = self.id.as_ref().unwrap_or(&plan.id).clone();
        let mut run = self.build_run(git, config, id, RunSource::File(file.into()))?;
        run.options.units = units;
        drop(plan);
        let plan_source = plan_source.with_id(&run.id);
        Ok((run, plan_source))
    }

    /// The plan id is derived from `task`, so running the same text again continues the run.
    fn build_task_run(&self, git: &Git, config: &Config, task: &str) -> Result<RunRecord> {
        let task = task.trim();
        if task.is_empty() {
            return Err(error_with_hint(
                "the task is empty",
                "describe the change: `--task \"Add a --quiet flag\"`",
            ));
        }
        let slug = slug::slugify(text::truncate_to_line(task, 40));
        let words = slug.split_terminator('-').take(TASK_ID_WORD_COUNT);
        let hash = text::compute_digest(task, 6);
        let id_parts: Vec<_> = ["task"].into_iter().chain(words).chain([hash.as_str()]).collect();
        let id = self.id.clone().unwrap_or_else(|| PlanId::new(id_parts.join("-")));
        self.build_run(git, config, id, RunSource::Task(task.into()))
    }

    fn build_pull_request_run(&self, git: &Git, config: &Config, number: u64) -> Result<RunRecord> {
        let forge = forge::open(git, config)?;
        let pull_requests = forge.as_pull_request_forge().ok_or_else(|| {
            error_with_hint(
                format!("cannot adopt pull request #{number}: this repository's forge has no pull requests"),
                "`--pr` needs a GitHub remote",
            )
        })?;
        let forge::ExistingPullRequest { title, body, branch, base } =
            pull_requests.fetch_pull_request(number)?;
        let id = self.id.clone().unwrap_or_else(|| PlanId::new(format!("pr-{number}")));
        // The unit keeps the title and body that it was admitted with, even if the pull request was
        // edited since.
        let source = match find_started_run(git, &id)?.map(|run| run.source) {
            Some(source @ RunSource::PullRequest { number: previous_number, .. })
                if previous_number == number =>
            {
                source
            }
            _ => RunSource::PullRequest { number, title, body, branch },
        };
        Ok(self.build_record(id, source, self.base.clone().unwrap_or(base)))
    }

    /// If an earlier run of plan `id` has admitted units, its base branch and `--integrate` are kept,
    /// even if the checkout has switched branches since.
    pub(super) fn build_run(
        &self,
        git: &Git,
        config: &Config,
        id: PlanId,
        source: RunSource,
    ) -> Result<RunRecord> {
        let started_run = find_started_run(git, &id)?;
        let started_base = started_run.as_ref().map(|run| &run.base);
        let base = match self.base.as_ref().or(started_base).or(config.base.as_ref()) {
            Some(base) => base.clone(),
            None => git.read_current_branch()?.ok_or_else(|| {
                error_with_hint(
                    "HEAD is detached, so the base branch is unknown",
                    "name the branch to land on with `--base`",
                )
            })?,
        };
        let mut run = self.build_record(id, source, base);
        run.options.integrate |= started_run
            .is_some_and(|started| started.options.integrate && started.base == run.base);
        Ok(run)
    }

    fn build_record(&self, id: PlanId, source: RunSource, base: BranchName) -> RunRecord {
        let options = RunOptions {
            units: Vec::new(),
            jobs: self.jobs,
            agent: self.agent.clone(),
            merge_actor: self.merge_actor,
            integrate: self.integrate,
            composer: self.composer.unwrap_or_default(),
        };
        RunRecord { id, source, options, base }
    }
}

/// Converts the value of `--id` to a plan id.
pub(crate) fn parse_plan_id(requested_id: &str) -> Result<PlanId> {
    match slug::slugify(requested_id) {
        slug if (1..=MAX_ID_BYTES).contains(&slug.len()) => Ok(PlanId::new(slug)),
        _ => Err(error_with_hint(
            format!("`--id {requested_id}` is not a valid plan id"),
            format!("use 1 to {MAX_ID_BYTES} letters, digits and hyphens"),
        )),
    }
}

/// Returns a command that reopens each unit named by `--unit`.
pub(crate) fn list_reopen_commands(run: &RunRecord) -> Vec<RunCommand> {
    let reopen = UnitRequest::Reopen { author: Author::User };
    run.options.units.iter().map(|id| RunCommand::Unit(id.clone(), reopen.clone())).collect()
}

/// Returns the status of each unit that the run would include. Changes nothing.
pub(crate) fn preview_run(context: &RunContext) -> Result<Vec<UnitStatus>> {
    let (previous_summary, units) = match Ledger::open(&context.git)? {
        Some(ledger) => {
            (ledger.get_plan_summary(&context.run.id)?, ledger.load_units(&context.run.id)?)
        }
        None => Default::default(),
    };
    let mut statuses =
        context.build_plan_summary(previous_summary.as_ref(), &units)?.list_statuses(&units);
    let requested_units = &context.run.options.units;
    statuses.retain(|status| requested_units.is_empty() || requested_units.contains(&status.id));
    Ok(statuses)
}

/// Whether this is the first run of a whole plan that would wait for the user after each unit.
pub(crate) fn should_offer_integration(
    context: &RunContext,
    preflight: &RunPreflight,
) -> Result<bool> {
    let RunRecord { id, source, options, .. } = &context.run;
    let open_unit_count = context
        .plan
        .get_current()
        .units
        .iter()
        .filter(|unit| unit.status == PlanUnitStatus::Open)
        .count();
    Ok(preflight.merge_permission != MergePermission::Runner
        && matches!(source, RunSource::File(_))
        && options.merge_actor.is_none()
        && options.units.is_empty()
        && open_unit_count > 1
        && find_started_run(&context.git, id)?.is_none())
}

/// Fails if `run.id` belongs to a run with a different source, whose units `run` would otherwise
/// take over.
fn check_plan_id_conflict(git: &Git, run: &RunRecord) -> Result<()> {
    let Some(started_run) = find_started_run(git, &run.id)? else { return Ok(()) };
    let canonicalize = |file| git.root().join(file).canonicalize().ok();
    let other = match (&started_run.source, &run.source) {
        (previous, current) if previous == current => return Ok(()),
        // The units created by `ask` can be saved as a plan file.
        (RunSource::Ask, RunSource::File(_)) => return Ok(()),
        // A moved plan file is the same plan. If the previous file still exists, it is a different
        // plan.
        (RunSource::File(previous), RunSource::File(current))
            if canonicalize(previous).is_none()
                || canonicalize(previous) == canonicalize(current) =>
        {
            return Ok(());
        }
        (RunSource::File(file), _) => file.display().to_string(),
        (RunSource::Task(task), _) => format!("the task \"{}\"", text::truncate_to_line(task, 60)),
        (RunSource::PullRequest { number, .. }, _) => format!("pull request #{number}"),
        (RunSource::Ask, _) => "the requests to `shipctl ask`".into(),
    };
    Err(error_with_hint(
        format!("the plan id {} is already used by {other}", run.id),
        "choose another id with `--id`",
    ))
}
