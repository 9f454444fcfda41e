//! Runs the guard on a revision range or on a unit.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use super::compare;
use super::exemptions::{ExemptionSources, WaiverEffect};
use super::finding::{FindingClass, GuardFinding};
use super::range::{RangeDiff, RevisionRange};
use crate::config::{self, GuardConfig, PathPatterns};
use crate::error::error_with_hint;
use crate::git::{FileChange, Git};
use crate::ids::CommitId;
use crate::spec::{self, SpecSet};

/// The guard's result for a revision range.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct GuardReport {
    pub ok: bool,
    /// `None` before a repository's first commit.
    pub base: Option<CommitId>,
    /// A commit's id, `index` or `working tree`.
    pub head: String,
    #[serde(rename = "lines")]
    pub findings: Vec<GuardFinding>,
}

/// The guard's result for one unit of a run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnitGuardReport {
    pub findings: Vec<GuardFinding>,
    /// The values of the well-formed `Guard-Waiver` trailers, for the commit that lands.
    pub waivers: Vec<String>,
    /// The paths of the specs that the change edits, or whose covered paths it touches.
    pub specs: Vec<String>,
}

/// Compares the tests at both ends of `range`. With `strict`, a `check` finding also fails the
/// report.
pub(crate) fn check_range(git: &Git, range: &RevisionRange, strict: bool) -> Result<GuardReport> {
    let _span = tracing::debug_span!("guard", base = %range.base, head = %range.head).entered();
    let diff = range.compute_diff(git)?;
    let config = read_base_config(git, &range.base, &diff.changes)?;
    let mut findings = collect_findings(&diff, &config)?;
    if !findings.is_empty() {
        let exemption_sources = ExemptionSources::load(git, range, &diff.changes, &config)?;
        findings
            .iter_mut()
            .for_each(|finding| exemption_sources.apply_exemption(finding, WaiverEffect::Exempts));
    }
    let (base, head) = (Some(range.base.clone()), range.head.to_string());
    Ok(GuardReport { ok: GuardReport::is_passing(&findings, strict), base, head, findings })
}

/// Checks a unit whose `head` descends from `base`. A waiver only downgrades a `removed` finding to
/// `check`.
pub fn check_unit(git: &Git, base: &CommitId, head: &CommitId) -> Result<UnitGuardReport> {
    let _span = tracing::debug_span!("guard", %base, %head).entered();
    let range = RevisionRange::new(base, head);
    let diff = range.compute_diff(git)?;
    let config = read_base_config(git, base, &diff.changes)?;
    let exemption_sources = ExemptionSources::load(git, &range, &diff.changes, &config)?;
    let mut findings = collect_findings(&diff, &config)?;
    findings.iter_mut().for_each(|finding| {
        exemption_sources.apply_exemption(finding, WaiverEffect::RequiresReview)
    });
    Ok(UnitGuardReport {
        findings,
        specs: list_touched_specs(&exemption_sources.specs, &diff.changes, &config)?
            .into_iter()
            .collect(),
        waivers: exemption_sources
            .waivers
            .into_iter()
            .flatten()
            .map(|waiver| waiver.value)
            .collect(),
    })
}

impl GuardReport {
    /// Counts the findings of `class` that have no exemption.
    pub(crate) fn count_unexempted(&self, class: FindingClass) -> usize {
        self.findings.iter().filter(|finding| finding.is_unexempted(class)).count()
    }

    pub(super) fn is_passing(findings: &[GuardFinding], strict: bool) -> bool {
        !findings.iter().any(|finding| {
            finding.is_unexempted(FindingClass::Removed)
                || strict && finding.is_unexempted(FindingClass::Check)
        })
    }
}

/// Returns the sorted, deduplicated findings of `diff`, with their ids assigned.
fn collect_findings(diff: &RangeDiff, config: &GuardConfig) -> Result<Vec<GuardFinding>> {
    let mut findings = compare::collect_findings(diff, &PathPatterns::new(&config.ignore)?)?;
    findings.sort_by(|left, right| {
        (left.class, &left.file, left.line, left.kind).cmp(&(
            right.class,
            &right.file,
            right.line,
            right.kind,
        ))
    });
    findings.dedup_by(|left, right| {
        (&left.file, left.line, &left.detail) == (&right.file, right.line, &right.detail)
            && (left.test == right.test || left.class == FindingClass::Check)
    });
    for (index, finding) in findings.iter_mut().enumerate() {
        finding.id = format!("G{}", index + 1);
    }
    tracing::debug!(findings = findings.len(), "compared the tests");
    Ok(findings)
}

/// Reads the guard config at `base`. If it is invalid and `changes` edits it, returns the strictest
/// defaults.
pub(super) fn read_base_config(
    git: &Git,
    base: &CommitId,
    changes: &[FileChange],
) -> Result<GuardConfig> {
    let Some(yaml) = git.read_blob(base, config::CONFIG_FILE_NAME)? else {
        return Ok(GuardConfig::default());
    };
    GuardConfig::from_config_yaml(&yaml).or_else(|error| {
        if changes.iter().any(|change| change.path == config::CONFIG_FILE_NAME) {
            tracing::debug!("disabling waivers, because the base's config is invalid: {error:#}");
            return Ok(GuardConfig { waivers: false, ..GuardConfig::default() });
        }
        let cause = format!("{} at the base, {base}: {error:#}", config::CONFIG_FILE_NAME);
        Err(error_with_hint(cause, "correct the file and commit it; docs/guard.md lists the keys"))
    })
}

fn list_touched_specs(
    specs: &SpecSet,
    changes: &[FileChange],
    config: &GuardConfig,
) -> Result<BTreeSet<String>> {
    let globs = PathPatterns::new(&config.specs)?;
    let list_paths = || changes.iter().map(|change| &change.path);
    let covering_specs =
        list_paths().flat_map(|path| specs.find_covering(path)).map(|spec| &spec.path);
    Ok(list_paths()
        .filter(|path| spec::is_spec(path, &globs))
        .chain(covering_specs)
        .cloned()
        .collect())
}
