//! The source and options of a plan's last run, which `resume` reuses.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::MergeActor;
use crate::ids::{BranchName, PlanId, UnitId};
use crate::scheduler::Composer;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRecord {
    pub id: PlanId,
    pub source: RunSource,
    pub options: RunOptions,
    /// The branch that the work is finally merged into.
    pub base: BranchName,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunSource {
    /// Relative to the root of the checkout, if it is inside it.
    File(PathBuf),
    Task(String),
    PullRequest {
        number: u64,
        title: String,
        body: String,
        branch: BranchName,
    },
    /// There is no plan text: the orchestrator creates every unit.
    Ask,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunOptions {
    /// Empty for the whole plan.
    pub units: Vec<UnitId>,
    pub jobs: Option<NonZeroUsize>,
    pub agent: Option<String>,
    pub merge_actor: Option<MergeActor>,
    pub integrate: bool,
    pub composer: Composer,
}

impl RunRecord {
    /// The branch that units land on.
    pub fn get_target_branch(&self) -> BranchName {
        if self.options.integrate {
            BranchName::new(format!("plan/{}/all", self.id))
        } else {
            self.base.clone()
        }
    }
}
