//! The integration branch of `--integrate`: creates it, and publishes it for the user to merge.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::RunContext;
use crate::branch;
use crate::forge::IntegrationBranch;
use crate::git::Git;
use crate::ids::BranchName;
use crate::ledger::RunRecord;
use crate::logging::LogError;
use crate::model::PullRequest;
use crate::scheduler::Scheduler;
use crate::text;
use crate::unit::TerminalState;

/// A complete plan on its integration branch, which only the user can merge.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PendingIntegration {
    pub branch: BranchName,
    pub base: BranchName,
    #[serde(rename = "pull")]
    pub pull_request: Option<PullRequest>,
    /// A markdown file that lists the changes and the specs that they affect.
    #[serde(rename = "summary")]
    pub summary_path: PathBuf,
}

impl PendingIntegration {
    /// Loads the record that the plan's last run wrote, if the base does not contain the branch
    /// yet.
    pub(crate) fn load_if_unmerged(git: &Git, run: &RunRecord) -> Result<Option<Self>> {
        let Some(integration) = Self::read_record(git, run) else { return Ok(None) };
        let heads = git
            .find_branch_head(&integration.base)?
            .zip(git.find_branch_head(&integration.branch)?);
        let Some((base_head, head)) = heads else { return Ok(None) };
        Ok((!branch::contains_changes(git, &base_head, &head)?).then_some(integration))
    }

    fn read_record(git: &Git, run: &RunRecord) -> Option<Self> {
        let path = Some(Self::get_record_path(git, run)).filter(|path| path.exists())?;
        let json = std::fs::read(path).ok_or_log("read the integration record")?;
        serde_json::from_slice(&json).ok_or_log("parse the integration record")
    }

    fn get_record_path(git: &Git, run: &RunRecord) -> PathBuf {
        git.state_dir().join(format!("{}.integrated.json", run.id))
    }
}

/// Creates the integration branch at the base head, or resets it there if the base already contains
/// it.
pub(crate) fn create_integration_branch(context: &RunContext) -> Result<()> {
    let (git, branch, base_head) =
        (&context.git, context.run.get_target_branch(), &context.initial_base_head);
    let record_path = PendingIntegration::get_record_path(git, &context.run);
    if record_path.exists() {
        std::fs::remove_file(record_path).ok_or_log("remove the previous integration record");
    }
    match git.find_branch_head(&branch)? {
        Some(head) if head == *base_head || !git.is_ancestor(&head, base_head)? => Ok(()),
        Some(_) if git.find_worktree(&branch)?.is_some() => Ok(()),
        head => git.update_branch(&branch, head.as_ref(), base_head).map(drop),
    }
}

/// Writes the summary and opens a pull request if the forge has them. Returns `None` if the base
/// already contains the branch.
pub(crate) fn publish_integration_branch(
    context: &RunContext,
    scheduler: &Scheduler,
) -> Result<Option<PendingIntegration>> {
    let (branch, base) = (context.run.get_target_branch(), context.run.base.clone());
    let head = context.fetch_target_head()?;
    if branch::contains_changes(&context.git, &context.base_forge.fetch_base_head(&base)?, &head)? {
        return Ok(None);
    }
    let (title, summary) = (&scheduler.plan().title, render_summary(scheduler));
    let path = context.git.state_dir().join(format!("{}.summary.md", context.run.id));
    std::fs::write(&path, text::strip_control_characters(&format!("# {title}\n\n{summary}")))
        .with_context(|| format!("cannot write {}", path.display()))?;
    let integration_branch =
        IntegrationBranch { branch: &branch, head: &head, base: &base, title, summary: &summary };
    let pull_request = context
        .base_forge
        .as_pull_request_forge()
        .map(|forge| forge.publish_integration(&integration_branch))
        .transpose()?;
    let (integration, record_path) = (
        PendingIntegration { branch, base, pull_request, summary_path: path },
        PendingIntegration::get_record_path(&context.git, &context.run),
    );
    std::fs::write(&record_path, serde_json::to_string(&integration)?)
        .with_context(|| format!("cannot write {}", record_path.display()))?;
    Ok(Some(integration))
}

fn render_summary(scheduler: &Scheduler) -> String {
    let units = scheduler.plan().units.iter().filter_map(|entry| scheduler.units().get(&entry.id));
    let (mut lines, mut specs) = (vec!["## Units\n".to_owned()], BTreeMap::<_, BTreeSet<_>>::new());
    for unit in units {
        let id = unit.name.unit.as_str();
        let state_suffix = match unit.get_state().get_terminal_state() {
            Some(TerminalState::Merged) => String::new(),
            _ => format!(" ({})", unit.get_state().get_name()),
        };
        lines.push(format!(
            "- **{id}**: {}{state_suffix}",
            text::truncate_to_line(unit.get_commit_title(), 200)
        ));
        let guard_evidence = unit.evidence.guard.iter();
        let guard_notes = guard_evidence
            .clone()
            .flat_map(|evidence| &evidence.findings)
            .map(|finding| format!("Guard: {finding}"));
        let notes = unit.change.handoff.format_lines().into_iter().chain(guard_notes);
        lines.extend(notes.map(|note| format!("  - {}", text::truncate_to_line(&note, 600))));
        for spec in guard_evidence.flat_map(|evidence| &evidence.specs) {
            specs.entry(spec).or_default().insert(id);
        }
    }
    lines.push("\n## Specs\n".into());
    if specs.is_empty() {
        lines.push("No unit touched a spec or the code that one covers.".into());
    }
    for (spec, ids) in specs {
        lines.push(format!("- `{spec}`: {}", Vec::from_iter(ids).join(", ")));
    }
    lines.join("\n") + "\n"
}
