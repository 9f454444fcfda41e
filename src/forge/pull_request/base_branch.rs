//! Checking, and if necessary creating, the remote branch that pull requests target.

use anyhow::Result;

use super::context::ForgeContext;
use crate::error::error_with_hint;
use crate::ids::{BranchName, CommitId};

pub(crate) fn prepare_base(
    context: &ForgeContext,
    base: &BranchName,
    create_missing: bool,
) -> Result<CommitId> {
    let remote = &context.branches.remote().name;
    let local_head = context.git.find_branch_head(base)?;
    let cause = match (context.branches.fetch_head(base)?, local_head) {
        (Some(remote_head), Some(local_head))
            if !context.git.is_ancestor(&local_head, &remote_head)? =>
        {
            format!("{base} is ahead of {remote}: it has commits that pull requests would lack")
        }
        (Some(remote_head), _) => return Ok(remote_head),
        (None, Some(_)) => format!("{remote} has no branch {base}"),
        (None, None) => return prepare_new_base(context, base, create_missing),
    };
    let hint = format!("push it first (`git push {remote} {base}`), or set `forge: local`");
    Err(error_with_hint(cause, hint))
}

/// A new base starts at HEAD. That commit must be on the remote already, since shipctl pushes only verified commits.
fn prepare_new_base(
    context: &ForgeContext,
    base: &BranchName,
    create_missing: bool,
) -> Result<CommitId> {
    let (git, remote) = (&context.git, &context.branches.remote().name);
    let list_unpushed = ["rev-list", "-1", "HEAD", "--not", &format!("--remotes={remote}"), "--"];
    let head = match git.find_commit("HEAD")? {
        Some(head) if git.command(list_unpushed).output_text()?.is_empty() => head.id,
        _ => {
            let cause = format!("the new base {base} would start at a commit that {remote} lacks");
            return Err(error_with_hint(cause, "commit and push first"));
        }
    };
    if create_missing && !context.branches.push_with_lease(base, None, &head)? {
        return context.fetch_base_head(base);
    }
    Ok(head)
}
