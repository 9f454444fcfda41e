//! Landing units through pull requests. All policy is here; a [`super::client::ForgeClient`] makes the API calls.

mod access;
mod adoption;
mod base_branch;
mod checks;
mod comments;
mod commit_log;
mod context;
mod conversion;
mod markdown;
mod marker;
mod merge;
mod merge_queue;
mod poll;
mod post;
mod pre_push;
mod publish;
mod rate_limiter;
mod remote_branches;
mod sanitize;
mod status;
mod ttl_cache;

use anyhow::Result;

use self::context::ForgeContext;
use self::poll::StatusPoller;
use super::client::ForgeConnection;
use super::interface::{ExistingPullRequest, Forge, IntegrationBranch, PullRequestForge};
use crate::config::Gate;
use crate::git::Git;
use crate::ids::{BranchName, CommitId};
use crate::model::{ForgeStatus, PullRequest};
use crate::unit::{PendingComment, StepKind, StepResult, Unit};

pub(crate) struct RemoteForge {
    context: ForgeContext,
    poller: StatusPoller,
}

impl RemoteForge {
    /// Fails if the token cannot push to the repository.
    pub(crate) fn open(git: Git, connection: ForgeConnection) -> Result<Self> {
        let context = ForgeContext::new(git, connection)?;
        access::check_push_access(&context)?;
        Ok(Self { context, poller: StatusPoller::new() })
    }
}

impl Forge for RemoteForge {
    fn describe(&self) -> String {
        let settings = &self.context.settings;
        let has_gate = self.context.pre_push_hook.is_some() && settings.runs_pre_push_hook;
        format!(
            "{}; it will push to {} and open pull requests on {}{}",
            settings.forge_name,
            self.context.branches.remote().name,
            settings.repository_path,
            if has_gate { "; the pre-push hook is a gate" } else { "" },
        )
    }

    fn prepare_base(&self, base: &BranchName, create_missing: bool) -> Result<CommitId> {
        base_branch::prepare_base(&self.context, base, create_missing)
    }

    fn fetch_base_head(&self, base: &BranchName) -> Result<CommitId> {
        self.context.fetch_base_head(base)
    }

    fn merge_unit(&self, unit: &Unit, base: &BranchName) -> Result<StepResult> {
        merge::merge_unit(&self.context, unit, base)
    }

    fn as_pull_request_forge(&self) -> Option<&dyn PullRequestForge> {
        Some(self)
    }
}

impl PullRequestForge for RemoteForge {
    fn fetch_status(&self, unit: &Unit, base: &BranchName) -> Result<ForgeStatus> {
        let step = unit.get_state().get_step();
        if let (None, Some(snapshot)) = (step, unit.get_snapshot()) {
            return self.poller.poll_status(&self.context, unit, base, &snapshot.forge);
        }
        let status = status::read_status(&self.context, unit, base)?;
        if step.is_some_and(|step| step.kind == StepKind::Reconcile)
            && let Some(number) = merge_queue::find_outdated_entry(unit, &status)
        {
            merge_queue::dequeue_pull_request(&self.context, unit, number)?;
            return status::read_status(&self.context, unit, base);
        }
        Ok(status)
    }

    fn build_pre_push_gate(&self, branch: &BranchName, base: &BranchName) -> Result<Option<Gate>> {
        let context = &self.context;
        let hook = context.pre_push_hook.as_ref().filter(|_| context.settings.runs_pre_push_hook);
        hook.map(|hook| hook.build_gate(context.branches.remote(), branch, base)).transpose()
    }

    fn push_unit(&self, unit: &Unit, base: &BranchName) -> Result<StepResult> {
        publish::push_unit(&self.context, unit, base)
    }

    fn dequeue_unit(&self, unit: &Unit, base: &BranchName) -> Result<StepResult> {
        merge_queue::dequeue_unit(&self.context, unit, base)
    }

    fn post_comment(&self, unit: &Unit, comment: &PendingComment) -> Result<()> {
        post::post_comment(&self.context, unit, comment)
    }

    fn fetch_pull_request(&self, number: u64) -> Result<ExistingPullRequest> {
        adoption::fetch_existing_pull_request(&self.context, number)
    }

    fn publish_integration(&self, integration: &IntegrationBranch) -> Result<PullRequest> {
        publish::publish_integration(&self.context, integration)
    }
}
