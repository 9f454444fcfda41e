//! Reading the pull request that `run --pr` adopts as a unit.

use anyhow::{Context, Result};

use super::access;
use super::commit_log::CommitLog;
use super::context::ForgeContext;
use crate::error::{HintExt, error_with_hint};
use crate::forge::client::{ClientResultExt, PullRequestDetails};
use crate::forge::interface::ExistingPullRequest;
use crate::text;

const MAX_TITLE_CHARS: usize = 256;

pub(crate) fn fetch_existing_pull_request(
    context: &ForgeContext,
    number: u64,
) -> Result<ExistingPullRequest> {
    let path = &context.settings.repository_path;
    let pull_request = (context.client.get_pull_request(number).split_rejection()?)
        .with_context(|| format!("cannot read pull request #{number} of {path}"))
        .with_hint("check the number")?;
    check_adoptable(context, &pull_request)?;
    // Anyone with read access can open a pull request between two existing branches, but cannot push a commit.
    let (title, body) = if access::has_write_access(context, &pull_request.author)? {
        (pull_request.title, pull_request.body)
    } else {
        let subject = read_first_commit_subject(context, &pull_request)?;
        (subject.unwrap_or_else(|| format!("Pull request #{number}")), String::new())
    };
    Ok(ExistingPullRequest {
        title: text::truncate_to_line(&title, MAX_TITLE_CHARS),
        body: text::strip_control_characters(&text::normalize_text(&body)),
        branch: pull_request.head_branch,
        base: pull_request.base_branch,
    })
}

fn check_adoptable(context: &ForgeContext, pull_request: &PullRequestDetails) -> Result<()> {
    let branch = &pull_request.head_branch;
    let (reason, hint) = if pull_request.is_from_fork {
        ("comes from a fork", "push its commits to a branch here, and open one from that")
    } else if context.get_repository()?.default_branch.as_ref() == Some(branch) {
        ("is from the default branch, which a rebase would rewrite", "merge it yourself")
    } else if pull_request.is_closed() {
        ("is closed", "reopen it first")
    } else {
        return context.git.check_branch_name(branch);
    };
    Err(error_with_hint(format!("pull request #{} {reason}", pull_request.number), hint))
}

fn read_first_commit_subject(
    context: &ForgeContext,
    pull_request: &PullRequestDetails,
) -> Result<Option<String>> {
    let Some(head) = context.branches.fetch_head(&pull_request.head_branch)? else {
        return Ok(None);
    };
    let base_head = context.fetch_base_head(&pull_request.base_branch)?;
    Ok(CommitLog::from_range(&context.git, &base_head, &head)?.find_first_subject())
}
