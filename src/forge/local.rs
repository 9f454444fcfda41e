//! The forge that merges units into a branch of the user's own repository.

use anyhow::{Result, bail};

use super::interface::{Forge, PullRequestForge};
use crate::error::error_with_hint;
use crate::git::Git;
use crate::ids::{BranchName, CommitId};
use crate::logging::LogError;
use crate::unit::{MergeAttempt, StepResult, Unit};

pub(crate) struct LocalForge {
    git: Git,
}

impl LocalForge {
    pub(crate) fn new(git: Git) -> Self {
        Self { git }
    }
}

impl Forge for LocalForge {
    fn describe(&self) -> String {
        "local; nothing is pushed".into()
    }

    fn prepare_base(&self, base: &BranchName, create_missing: bool) -> Result<CommitId> {
        if let Some(base_head) = self.git.find_branch_head(base)? {
            return Ok(base_head);
        }
        if self.git.find_commit(base.as_str())?.is_some() {
            return Err(error_with_hint(
                format!("`{base}` names a commit, but is not a local branch"),
                "name a local branch to land on, such as `main`; a missing branch is created",
            ));
        }
        let checkout_head = self.git.find_commit("HEAD")?.map(|head| head.id);
        let head = self.git.find_remote_head(base)?.or(checkout_head).ok_or_else(|| {
            error_with_hint(
                "the repository has no commit yet",
                "create one: `git commit --allow-empty -m \"Start\"`",
            )
        })?;
        if create_missing {
            self.git.update_branch(base, None, &head)?;
        }
        Ok(head)
    }

    fn fetch_base_head(&self, base: &BranchName) -> Result<CommitId> {
        self.git.find_branch_head(base)?.ok_or_else(|| {
            error_with_hint(format!("the base branch {base} no longer exists"), "restore it")
        })
    }

    fn merge_unit(&self, unit: &Unit, base: &BranchName) -> Result<StepResult> {
        let (Some(snapshot), Some(MergeAttempt { head, squash_commit: Some(squash) })) =
            (unit.get_snapshot(), unit.evidence.merge_attempts.last())
        else {
            bail!("the unit's last merge attempt has no squash commit");
        };
        let checkout = self.git.find_worktree(base)?;
        if self.fetch_base_head(base)? != snapshot.base_head
            || self.git.find_branch_head(&unit.branch)?.as_ref() != Some(head)
        {
            return Ok(StepResult::RefMoved);
        }
        let is_merged = match checkout {
            None => self.git.update_branch(base, Some(&snapshot.base_head), squash)?,
            Some(checkout) => match self.git.fast_forward(&checkout, base, squash) {
                Err(error) if self.fetch_base_head(base)? == snapshot.base_head => {
                    return Err(error);
                }
                result => {
                    result.ok_or_log("fast-forward the checkout of a base that has moved");
                    self.git.is_ancestor(squash, &self.fetch_base_head(base)?)?
                }
            },
        };
        Ok(if is_merged { StepResult::Merged(squash.clone()) } else { StepResult::RefMoved })
    }

    fn as_pull_request_forge(&self) -> Option<&dyn PullRequestForge> {
        None
    }
}
