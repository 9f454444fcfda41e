//! Inspects a plan file without running it.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

use super::repository::discover_repository;
use crate::error::error_with_hint;
use crate::ids::PlanId;
use crate::ledger::Ledger;
use crate::logging::LogError;
use crate::plan::{self, Diagnostic, Plan};
use crate::text;
use crate::unit::Units;

#[derive(Serialize)]
pub(crate) struct PlanCheckResult {
    pub file: String,
    /// False if any diagnostic is fatal.
    pub ok: bool,
    #[serde(rename = "units")]
    pub unit_count: usize,
    #[serde(rename = "problems")]
    pub diagnostics: Vec<Diagnostic>,
}

/// Collects the diagnostics of the plan at `path`, sorted by line. With `base`, also reports edits
/// to a plan that was accepted at that revision.
pub(crate) fn check_plan_file(path: &Path, base: Option<&str>) -> Result<PlanCheckResult> {
    let text = text::read_utf8_file(path, plan::MAX_PLAN_BYTES)?;
    let plan = Plan::parse(path, &text);
    let mut diagnostics =
        [plan.diagnostics.clone(), plan::check_status(path, &text), plan.check_file_overlaps()]
            .concat();
    if let Some(revision) = base {
        diagnostics.extend(
            read_text_at_revision(path, revision)?
                .and_then(|old_text| plan::check_frozen(&old_text, &text, revision)),
        );
    }
    diagnostics.sort_by_key(|diagnostic| diagnostic.line);
    let ok = !diagnostics.iter().any(|diagnostic| diagnostic.is_fatal);
    Ok(PlanCheckResult { file: plan.display_name(), ok, unit_count: plan.units.len(), diagnostics })
}

/// Returns the admitted units of plan `id`. There are none outside a repository.
pub(crate) fn load_admitted_units(id: &PlanId) -> Result<Units> {
    let git = discover_repository().ok_or_log("find a repository");
    match git.map(|git| Ledger::open(&git)).transpose()?.flatten() {
        Some(ledger) => ledger.load_units(id),
        None => Ok(Units::default()),
    }
}

/// Returns the contents of `path` at `revision`, or `None` if the file did not exist there.
fn read_text_at_revision(path: &Path, revision: &str) -> Result<Option<String>> {
    let git = discover_repository()?;
    let commit = git.find_commit(revision)?.ok_or_else(|| {
        error_with_hint(
            format!("`{revision}` names no commit"),
            "give a branch or commit that this clone has; a shallow clone may need `git fetch`",
        )
    })?;
    let absolute_path =
        path.canonicalize().with_context(|| format!("cannot resolve {}", path.display()))?;
    let relative_path = absolute_path.strip_prefix(git.root()).map_err(|_| {
        error_with_hint(
            format!("{} is outside the repository {}", path.display(), git.root().display()),
            "run the check in the plan's repository, or omit `--base`",
        )
    })?;
    let bytes = git.read_blob(&commit.id, &relative_path.to_string_lossy())?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}
