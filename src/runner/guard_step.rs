//! The guard step: every check of a unit's commits that needs no child. It precedes each push and
//! each merge.

use anyhow::Result;

use super::context::RunContext;
use crate::branch::{self, ContentReport, require_snapshot};
use crate::error::error_with_hint;
use crate::executor::collect_known_secrets;
use crate::guard::{self, GuardFinding, UnitGuardReport};
use crate::ids::CommitId;
use crate::unit::{BranchSnapshot, GuardEvidence, StepResult, Unit};

pub(super) fn run_guard_step(context: &RunContext, unit: &Unit) -> Result<StepResult> {
    let git = &context.git;
    let BranchSnapshot { head, merge_base, .. } = require_snapshot(unit)?.clone();
    reject_unfiltered_files(context, unit, &merge_base, &head)?;
    let UnitGuardReport { mut findings, waivers, specs } =
        guard::check_unit(git, &merge_base, &head)?;
    let secrets = collect_known_secrets(git.root(), &context.config.copy)?;
    let is_pushed = context.get_landing_forge().as_pull_request_forge().is_some();
    let ContentReport::Findings(content_findings) =
        branch::check_content(git, unit, &secrets, is_pushed)?
    else {
        let message = context.commit_rules.build_message(unit.get_commit_title(), &waivers);
        branch::squash_branch(git, unit, &message)?;
        return Ok(StepResult::RefMoved);
    };
    for finding in content_findings {
        findings.push(GuardFinding { id: format!("G{}", findings.len() + 1), ..finding });
    }
    Ok(StepResult::GuardFinished(GuardEvidence { head, merge_base, findings, waivers, specs }))
}

/// A file that the user's git filter encrypts must not be pushed or merged as plain text.
fn reject_unfiltered_files(
    context: &RunContext,
    unit: &Unit,
    base: &CommitId,
    head: &CommitId,
) -> Result<()> {
    let files = context.git.find_unfiltered_files(&context.content_filters, base, head)?.join(", ");
    if files.is_empty() {
        return Ok(());
    }
    Err(error_with_hint(
        format!("{files} did not go through your git filter, which children cannot run"),
        format!("make {} one commit, after `git add --renormalize .` there", unit.branch),
    ))
}
