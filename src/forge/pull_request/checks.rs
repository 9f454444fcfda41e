//! Decides whether a head's checks have passed. A missing or unreadable check never counts as passed.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::context::ForgeContext;
use crate::forge::client::{
    CheckExpectation, CheckState, ClientResultExt, CommitCheck, CommitChecks,
};
use crate::forge::lock::lock_ignoring_poison;
use crate::ids::{BranchName, CommitId};
use crate::model::{CheckStatus, FailedCheck};
use crate::text;

/// What a unit waits for while no check has been reported.
pub(crate) const AWAITING_FIRST_CHECK: &str = "checks to start";
/// Multiplies `check_start_timeout` if there is evidence that the repository has checks.
const LIKELY_CHECKS_TIMEOUT_FACTOR: u32 = 10;
const MAX_OUTPUT_BYTES: usize = 6_000;
const MAX_ANNOTATIONS: usize = 20;

pub(crate) struct CheckQuery<'a> {
    pub head: &'a CommitId,
    pub base: &'a BranchName,
    /// The base's head in the unit's last snapshot, if it has one.
    pub base_head: Option<&'a CommitId>,
    pub required_checks: &'a BTreeSet<String>,
    /// The checks of `head` had passed in the unit's last snapshot.
    pub has_passed_before: bool,
    /// A user has run `shipctl merge`.
    pub is_merge_requested: bool,
}

pub(crate) fn read_check_status(context: &ForgeContext, query: &CheckQuery) -> Result<CheckStatus> {
    let required = query.required_checks;
    let mut reported = context.client.list_checks(query.head)?;
    reported.checks.retain(|check| {
        required.contains(&check.name) || !context.settings.ignored_checks.contains(&check.name)
    });
    reported.checks.sort_by(|left, right| left.name.cmp(&right.name));
    let filter_by_state = |state| reported.checks.iter().filter(move |check| check.state == state);

    let failed = filter_by_state(CheckState::Failed).map(|check| describe_failure(context, check));
    let failed = failed.collect::<Result<Vec<_>>>()?;
    if !failed.is_empty() {
        return Ok(CheckStatus::Failed(failed));
    }
    let running = filter_by_state(CheckState::Running).map(|check| &check.name);
    let running = running.filter(|name| required.is_empty() || required.contains(*name));
    let missing =
        required.iter().filter(|name| reported.checks.iter().all(|check| check.name != **name));
    let pending_names: Vec<_> = running.chain(missing).map(String::as_str).collect();
    let pending_reason = if !pending_names.is_empty() {
        Some(format!("the checks {}", text::truncate_to_line(&pending_names.join(", "), 300)))
    } else if required.is_empty() {
        find_unreported_checks(context, query, &reported)?.map(String::from)
    } else {
        None
    };
    Ok(pending_reason.map_or(CheckStatus::Passed, CheckStatus::Pending))
}

/// For a base with no required checks, where all `reported` ones have passed: describes those that may still start.
fn find_unreported_checks(
    context: &ForgeContext,
    query: &CheckQuery,
    reported: &CommitChecks,
) -> Result<Option<&'static str>> {
    let has_checks = !reported.checks.is_empty();
    if reported.is_forbidden || (reported.is_incomplete && !has_checks) {
        return Ok(Some("checks that the token cannot read; let it read checks and statuses"));
    }
    let find_unfinished_workflow = || {
        let is_unfinished =
            context.client.has_unfinished_workflow(query.head).ignore_rejection()?;
        anyhow::Ok((is_unfinished == Some(true)).then_some("a workflow to finish"))
    };
    if reported.checks.iter().any(|check| check.is_workflow_job) {
        return find_unfinished_workflow();
    }
    if query.has_passed_before {
        return Ok(None);
    }
    let expectation =
        context.client.read_check_expectation(&context.git, query.head, query.base)?;
    // Another app's check may pass long before a queued workflow has any job.
    if expectation != CheckExpectation::None
        && has_checks
        && let Some(reason) = find_unfinished_workflow()?
    {
        return Ok(Some(reason));
    }
    let start_timeout = context.settings.check_start_timeout;
    let timeout = match (expectation, has_checks) {
        (CheckExpectation::None, true) => Duration::ZERO,
        (_, true) => start_timeout,
        _ if query.is_merge_requested => start_timeout,
        (CheckExpectation::Certain, false) => Duration::MAX,
        (CheckExpectation::None, false) if !base_has_checks(context, query)? => start_timeout,
        (_, false) => start_timeout.saturating_mul(LIKELY_CHECKS_TIMEOUT_FACTOR),
    };
    let mut pushed_at = lock_ignoring_poison(&context.cache.pushed_at);
    let elapsed = pushed_at.entry(query.head.clone()).or_insert_with(Instant::now).elapsed();
    Ok((elapsed < timeout).then_some(AWAITING_FIRST_CHECK))
}

fn base_has_checks(context: &ForgeContext, query: &CheckQuery) -> Result<bool> {
    let Some(base_head) = query.base_head else { return Ok(true) };
    context.cache.base_has_checks.get_or_fetch(base_head.clone(), || {
        Ok(!context.client.list_checks(base_head)?.checks.is_empty())
    })
}

fn describe_failure(context: &ForgeContext, check: &CommitCheck) -> Result<FailedCheck> {
    let outputs = &context.cache.failed_check_outputs;
    let output = outputs.get_or_fetch(check.clone(), || fetch_check_output(context, check))?;
    Ok(FailedCheck { name: text::truncate_to_line(&check.name, 200), output })
}

/// Returns the text for a fix round: the check's summary, its annotations, and the end of its log.
fn fetch_check_output(context: &ForgeContext, check: &CommitCheck) -> Result<String> {
    let mut parts = vec![text::take_tail(&check.summary, MAX_OUTPUT_BYTES).to_owned()];
    let annotations = context.client.list_check_annotations(check).ignore_rejection()?;
    parts.extend(annotations.iter().flatten().take(MAX_ANNOTATIONS).map(|annotation| {
        let message = text::truncate_to_line(&annotation.message, 500);
        format!("{}:{}: {message}", annotation.path, annotation.line)
    }));
    // The log may be on another host, and the finding is valid without it.
    match context.client.get_check_log(check) {
        Ok(log) => parts.extend(log.map(|log| text::take_tail(&log, MAX_OUTPUT_BYTES).to_owned())),
        Err(error) => tracing::debug!(%error, check = ?check.name, "cannot read the check's log"),
    }
    Ok(text::strip_control_characters(&parts.join("\n")))
}
