//! Pushes a branch and opens or edits its pull request. The pull request is looked up before it is created, and
//! again if the response is lost.

use std::time::Instant;

use anyhow::{Context, Result};

use super::commit_log::CommitLog;
use super::context::ForgeContext;
use super::conversion::convert_pull_request;
use super::markdown::{DESCRIPTION_SECTION, VALIDATION_SECTION};
use super::{markdown, marker, merge_queue, sanitize};
use crate::error::{HintExt, error_with_hint};
use crate::forge::client::{
    ClientError, ClientResultExt, NewPullRequest, PullRequestDetails, PullRequestEdit,
    RejectionKind,
};
use crate::forge::interface::{IntegrationBranch, retryable_error};
use crate::forge::lock::lock_ignoring_poison;
use crate::ids::{BranchName, CommitId};
use crate::model::{PullRequest, StepError};
use crate::unit::{StepResult, Unit};

/// GitHub's limit, which is the lowest of the common forges.
const MAX_BODY_CHARS: usize = 65_536;

/// The pull request that a branch should have.
struct PullRequestSpec<'a> {
    branch: &'a BranchName,
    base: &'a BranchName,
    title: String,
    /// Whether `title` also replaces the title of an open pull request.
    overwrites_title: bool,
    sections: Vec<DescriptionSection>,
}

struct DescriptionSection {
    name: &'static str,
    text: String,
    /// The section has no information of its own, so it is written only into an empty description.
    is_placeholder: bool,
}

pub(crate) fn push_unit(
    context: &ForgeContext,
    unit: &Unit,
    base: &BranchName,
) -> Result<StepResult> {
    let snapshot = unit.get_snapshot().context("the unit has no snapshot to push")?;
    let (head, lease) = (&snapshot.head, snapshot.forge.head.as_ref());
    let existing = context.find_pull_request(&unit.branch, base)?;
    if existing.as_ref().is_some_and(|pull_request| !pull_request.is_open()) {
        return Ok(StepResult::RefMoved);
    }
    if let Some(pull_request) = existing.as_ref().filter(|_| lease != Some(head)) {
        let approval = unit.evidence.approval.as_ref();
        let is_approved = approval.is_some_and(|approval| approval.head == *head);
        // A user has enqueued it since the snapshot. An approved head only adds the base's commits, so it is not needed.
        if merge_queue::is_enqueued(context, unit, pull_request)? {
            if is_approved {
                return Ok(StepResult::RefMoved);
            }
            merge_queue::dequeue_pull_request(context, unit, pull_request.number)?;
        }
        if !is_approved && pull_request.has_auto_merge {
            disable_auto_merge(context, pull_request)?;
        }
    }
    if !push_branch(context, &unit.branch, lease, head)? {
        return Ok(StepResult::RefMoved);
    }
    let has_own_title = unit.change.title.is_some();
    let description = DescriptionSection {
        name: DESCRIPTION_SECTION,
        text: markdown::render_description(unit),
        is_placeholder: !has_own_title && unit.change.description.is_empty(),
    };
    let validation = DescriptionSection {
        name: VALIDATION_SECTION,
        text: markdown::render_validation(unit),
        is_placeholder: false,
    };
    let spec = PullRequestSpec {
        branch: &unit.branch,
        base,
        title: sanitize::sanitize_title(unit.get_commit_title()),
        overwrites_title: has_own_title && unit.evidence.pushed_head.is_none(),
        sections: vec![description, validation],
    };
    let pull_request = upsert_pull_request(context, existing, &spec)?;
    lock_ignoring_poison(&context.cache.pushed_at).insert(head.clone(), Instant::now());
    Ok(StepResult::Pushed(pull_request))
}

pub(crate) fn publish_integration(
    context: &ForgeContext,
    integration: &IntegrationBranch,
) -> Result<PullRequest> {
    let IntegrationBranch { branch, head, base, title, summary } = *integration;
    let existing = context.find_pull_request(branch, base)?;
    // A user has merged or closed this same head. Only new commits justify a new pull request.
    if let Some(pull_request) = &existing
        && !pull_request.is_open()
        && pull_request.head_commit.as_ref() == Some(head)
    {
        return Ok(convert_pull_request(pull_request));
    }
    let remote_head = context.branches.fetch_head(branch)?;
    let is_fast_forward = match &remote_head {
        Some(remote_head) => context.git.is_ancestor(remote_head, head)?,
        None => true,
    };
    if !is_fast_forward || !push_branch(context, branch, remote_head.as_ref(), head)? {
        let remote = &context.branches.remote().name;
        return Err(error_with_hint(
            format!("{branch} has commits on {remote} that the local branch lacks"),
            format!("merge {remote}/{branch} into {branch}, and run again"),
        ));
    }
    let commit_log = CommitLog::from_range(&context.git, &context.fetch_base_head(base)?, head)?;
    let text = markdown::render_integration_summary(summary, &commit_log.collect_waivers());
    let spec = PullRequestSpec {
        branch,
        base,
        title: sanitize::sanitize_title(title),
        overwrites_title: false,
        sections: vec![DescriptionSection {
            name: DESCRIPTION_SECTION,
            text,
            is_placeholder: false,
        }],
    };
    upsert_pull_request(context, existing.filter(PullRequestDetails::is_open), &spec)
}

/// Returns whether the remote `branch` is now at `head`.
fn push_branch(
    context: &ForgeContext,
    branch: &BranchName,
    lease: Option<&CommitId>,
    head: &CommitId,
) -> Result<bool> {
    if lease == Some(head) {
        return Ok(true);
    }
    if context.pre_push_hook.as_ref().is_some_and(|hook| hook.uploads_lfs_objects()) {
        context.branches.push_lfs_objects(head)?;
    }
    context.branches.push_with_lease(branch, lease, head)
}

/// Auto-merge would land a new head before it has been reviewed.
fn disable_auto_merge(context: &ForgeContext, pull_request: &PullRequestDetails) -> Result<()> {
    let number = pull_request.number;
    (context.client.disable_auto_merge(pull_request).split_rejection()?)
        .with_context(|| format!("auto-merge on #{number} would land unreviewed work"))
        .with_hint("disable auto-merge on the pull request, and resume")
}

fn upsert_pull_request(
    context: &ForgeContext,
    open_pull_request: Option<PullRequestDetails>,
    spec: &PullRequestSpec,
) -> Result<PullRequest> {
    let details = match open_pull_request {
        Some(current) => update_pull_request(context, current, spec)?,
        None => create_pull_request(context, spec)?,
    };
    Ok(convert_pull_request(&details))
}

fn update_pull_request(
    context: &ForgeContext,
    current: PullRequestDetails,
    spec: &PullRequestSpec,
) -> Result<PullRequestDetails> {
    let body = spec.render_body(&current.body);
    let edit = PullRequestEdit {
        title: (spec.overwrites_title && spec.title != current.title).then_some(&spec.title),
        body: (body != current.body && body.chars().count() <= MAX_BODY_CHARS).then_some(&body),
    };
    if edit.title.is_none() && edit.body.is_none() {
        return Ok(current);
    }
    Ok(context.client.update_pull_request(current.number, &edit)?)
}

fn create_pull_request(
    context: &ForgeContext,
    spec: &PullRequestSpec,
) -> Result<PullRequestDetails> {
    let (head, base, body) = (spec.branch, spec.base, &spec.render_body(""));
    let request = NewPullRequest { head, base, title: &spec.title, body };
    let error = match context.client.create_pull_request(&request) {
        Ok(pull_request) => return Ok(pull_request),
        Err(error) => error,
    };
    tracing::debug!(%error, %head, "looking up whether the pull request was created");
    let existing = context.find_pull_request(head, base)?;
    existing.filter(PullRequestDetails::is_open).ok_or_else(|| match error {
        ClientError::Rejected(rejection) if rejection.kind == RejectionKind::AlreadyExists => {
            retryable_error(rejection)
        }
        ClientError::Rejected(rejection) => StepError::Refused(rejection.to_string()).into(),
        error => error.into(),
    })
}

impl PullRequestSpec<'_> {
    fn render_body(&self, current_body: &str) -> String {
        let is_empty = current_body.trim().is_empty();
        let sections = self.sections.iter().filter(|section| is_empty || !section.is_placeholder);
        sections.fold(current_body.into(), |body, section| {
            marker::upsert_section(&body, section.name, &section.text)
        })
    }
}
