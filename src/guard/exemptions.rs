//! Exempts the findings that a change declares through a spec edit or a waiver.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;

use super::finding::{Exemption, FindingClass, GuardFinding};
use super::range::RevisionRange;
use super::waiver::Waiver;
use crate::config::{GuardConfig, PathPatterns};
use crate::git::{BlobContent, BlobLocation, FileChange, Git};
use crate::spec::{self, SpecSet};

/// The specs and waivers that can exempt a finding.
pub(crate) struct ExemptionSources {
    /// The specs of the base.
    pub specs: SpecSet,
    /// The paths of the specs whose words changed.
    reworded_specs: BTreeSet<String>,
    /// `None` if `guard.waivers` is false.
    pub waivers: Option<Vec<Waiver>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WaiverEffect {
    Exempts,
    /// An agent cannot exempt its own change: its waiver only downgrades the finding to `check`.
    RequiresReview,
}

impl ExemptionSources {
    pub(crate) fn load(
        git: &Git,
        range: &RevisionRange,
        changes: &[FileChange],
        config: &GuardConfig,
    ) -> Result<Self> {
        let messages = config.waivers.then(|| range.read_messages(git)).transpose()?;
        let sources = Self {
            specs: SpecSet::from_commit(git, &range.base, config)?,
            reworded_specs: find_reworded_specs(git, changes, config)?,
            waivers: messages.map(|messages| Waiver::parse_all(&messages)),
        };
        tracing::debug!(
            specs = sources.specs.iter().count(),
            reworded_specs = ?sources.reworded_specs,
            waivers = sources.waivers.as_ref().map(Vec::len),
            "loaded the exemptions"
        );
        Ok(sources)
    }

    /// Sets the exemption of `finding`, or appends to its advice how to obtain one.
    pub(crate) fn apply_exemption(&self, finding: &mut GuardFinding, waiver_effect: WaiverEffect) {
        let covering_specs: Vec<_> =
            self.specs.find_covering(&finding.file).map(|spec| spec.path.clone()).collect();
        let waiver = self.waivers.iter().flatten().find(|waiver| waiver.covers_path(&finding.file));
        if let Some(spec) = covering_specs.iter().find(|path| self.reworded_specs.contains(*path)) {
            finding.exemption = Some(Exemption::Spec(spec.clone()));
        } else if let Some(waiver) = waiver.filter(|_| covering_specs.is_empty()) {
            if waiver_effect == WaiverEffect::Exempts {
                finding.exemption = Some(Exemption::Waiver(waiver.value.clone()));
            } else if finding.class == FindingClass::Removed {
                finding.class = FindingClass::Check;
                finding.advice = format!("confirm that this waiver holds: {}", waiver.value);
            }
        } else if finding.class == FindingClass::Removed && !covering_specs.is_empty() {
            finding.advice +=
                &format!(", or change {} to say what is new", covering_specs.join(" or "));
        } else if finding.class == FindingClass::Removed && self.waivers.is_some() {
            finding.advice +=
                &format!(", or commit with `{}`", Waiver::format_template(&finding.file));
        }
    }
}

/// Returns the specs that `changes` rewords or deletes. A move or a whitespace edit does not count.
fn find_reworded_specs(
    git: &Git,
    changes: &[FileChange],
    config: &GuardConfig,
) -> Result<BTreeSet<String>> {
    let globs = PathPatterns::new(&config.specs)?;
    let list_spec_changes = || changes.iter().filter(|change| spec::is_spec(&change.path, &globs));
    let mut new_word_lists = HashSet::new();
    for blob in list_spec_changes().filter_map(|change| change.after.as_ref()) {
        new_word_lists.insert(read_spec_words(git, blob)?);
    }
    let mut paths = BTreeSet::new();
    for change in list_spec_changes() {
        if let Some(blob) = &change.before
            && !new_word_lists.contains(&read_spec_words(git, blob)?)
        {
            paths.insert(change.path.clone());
        }
    }
    Ok(paths)
}

fn read_spec_words(git: &Git, blob: &BlobLocation) -> Result<Option<Vec<String>>> {
    let Some(BlobContent::Bytes(bytes)) = git.read_contents(&[blob], spec::MAX_SPEC_BYTES)?.pop()
    else {
        return Ok(None);
    };
    let text = String::from_utf8_lossy(&bytes);
    let words = text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '<' | '>' | '='));
    Ok(Some(words.filter(|word| !word.is_empty()).map(str::to_owned).collect()))
}
