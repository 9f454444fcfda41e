//! The options shared by the commands that run a plan.

use std::num::NonZeroUsize;

use anyhow::Result;

use crate::app::run_request::{RunRequest, parse_plan_id};
use crate::config::MergeActor;
use crate::ids::BranchName;
use crate::scheduler::Composer;

/// Options that control a run. The ledger stores them for `resume`.
#[derive(clap::Args)]
pub(crate) struct RunFlags {
    /// The maximum number of concurrent children [default: 3]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// The agent to use: claude, codex, pi, or one from .shipctl.yml
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// The branch that units land on, created if missing [default: the current branch]
    #[arg(long, value_name = "BRANCH")]
    pub base: Option<String>,
    /// Who merges a unit that has passed review
    #[arg(long, value_name = "WHO", ignore_case = true)]
    pub merge: Option<MergeActor>,
    /// Land units on plan/<plan-id>/all, which you merge once at the end
    #[arg(long)]
    pub integrate: bool,
    /// What selects the next unit [default: graph for a plan]
    #[arg(long, ignore_case = true)]
    pub composer: Option<Composer>,
    /// The plan id, which is used in the ledger and in branch names
    #[arg(long)]
    pub id: Option<String>,
    /// Show what would run, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// Options that control how a run is reported.
#[derive(Clone, Copy, Default, clap::Args)]
pub(crate) struct ReportingFlags {
    /// Keep running when all remaining units wait for your input
    #[arg(long)]
    pub wait: bool,
    /// Print events to stdout as JSON, one per line
    #[arg(long)]
    pub json: bool,
}

impl RunFlags {
    pub(crate) fn to_request(&self) -> Result<RunRequest> {
        Ok(RunRequest {
            id: self.id.as_deref().map(parse_plan_id).transpose()?,
            base: self.base.as_deref().map(|base| BranchName::new(base.trim())),
            jobs: self.jobs,
            agent: self.agent.clone(),
            merge_actor: self.merge,
            integrate: self.integrate,
            composer: self.composer,
        })
    }
}
