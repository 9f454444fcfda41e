//! Checks what a unit adds to the repository, before it is pushed or merged: secrets, large files,
//! many files and submodule pointers. A fact fails, and a guess goes to the reviewer.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::head::require_snapshot;
use super::secret_scan::SecretScanner;
use super::submodule_pointers::find_dangling_pointers;
use crate::error::error_with_hint;
use crate::git::{BlobContent, BlobLocation, FileChange, Git};
use crate::guard::{FindingKind, GuardFinding};
use crate::model::{OmissionReason, OmittedFile};
use crate::secrets::{SecretCertainty, Secrets};
use crate::text::truncate_to_line;
use crate::unit::{BranchSnapshot, Unit};

const LARGE_FILE_BYTES: usize = 5_000_000;
/// GitHub refuses a push that contains a larger file.
const MAX_PUSHED_FILE_BYTES: usize = 100 * 1024 * 1024;
const MANY_FILES_COUNT: usize = 1_000;
/// The reviewer must give a disposition for each finding, so the rest of a kind are summarized.
const MAX_FINDINGS_PER_KIND: usize = 10;

pub(crate) enum ContentReport {
    /// The findings have no ids yet.
    Findings(Vec<GuardFinding>),
    /// The head is acceptable, but an earlier commit has a file that the forge refuses.
    RequiresSquash,
}

/// Fails if the unit adds one of `secrets`. If `is_pushed`, each commit of the branch is checked;
/// otherwise only its tree lands.
pub(crate) fn check_content(
    git: &Git,
    unit: &Unit,
    secrets: &Secrets,
    is_pushed: bool,
) -> Result<ContentReport> {
    let snapshot = require_snapshot(unit)?;
    let BranchSnapshot { head, merge_base, .. } = snapshot;
    let mut scanner = SecretScanner::new(git, merge_base, secrets);
    let changes = git.diff_commits(merge_base, head)?;
    let (mut findings, mut secret_paths) = (Vec::new(), BTreeSet::new());
    for change in &changes {
        let Some(blob) = &change.after else { continue };
        let content = read_content(git, blob, MAX_PUSHED_FILE_BYTES)?;
        match scanner.find_new_secret(content.as_deref().unwrap_or_default())? {
            Some(SecretCertainty::Certain) => drop(secret_paths.insert(change.path.clone())),
            Some(SecretCertainty::Possible) => {
                let detail = "contains the value of a variable whose name suggests a secret";
                findings.push(GuardFinding::new(
                    FindingKind::PossibleSecret,
                    &change.path,
                    1,
                    detail,
                ));
            }
            None => {}
        }
        findings.extend(check_file_size(git, change, content.as_ref().map(Vec::len), is_pushed)?);
    }
    let branch = &unit.branch;
    if !secret_paths.is_empty() {
        let hint = format!("reply to have it removed, or remove it on {branch} yourself");
        return Err(build_secret_error(secret_paths, secrets, hint));
    }
    if is_pushed {
        let history = scan_history(git, snapshot, &mut scanner)?;
        if !history.secret_locations.is_empty() {
            let hint = format!(
                "make {branch} one commit, with `git reset --soft {} && git commit` there",
                merge_base.as_short_str()
            );
            return Err(build_secret_error(history.secret_locations, secrets, hint));
        }
        let is_oversized = |finding: &GuardFinding| finding.kind == FindingKind::OversizedFile;
        if history.has_oversized_file && !findings.iter().any(is_oversized) {
            return Ok(ContentReport::RequiresSquash);
        }
    }
    findings.extend(check_file_count(&changes));
    findings.extend(find_dangling_pointers(git, merge_base, head)?);
    findings.extend(unit.change.omitted_files.iter().map(convert_omitted_file));
    Ok(ContentReport::Findings(summarize_excess_findings(findings)))
}

#[derive(Default)]
struct HistoryScan {
    secret_locations: BTreeSet<String>,
    has_oversized_file: bool,
}

/// Scans the commits that the forge does not have yet.
fn scan_history(
    git: &Git,
    snapshot: &BranchSnapshot,
    scanner: &mut SecretScanner,
) -> Result<HistoryScan> {
    let mut scan = HistoryScan::default();
    for commit in git.list_commits(&snapshot.merge_base, &snapshot.head)? {
        if let Some(pushed_head) = &snapshot.forge.head
            && git.is_ancestor(&commit.id, pushed_head)?
        {
            continue;
        }
        let short_id = commit.id.as_short_str();
        if scanner.find_new_secret(commit.message.as_bytes())? == Some(SecretCertainty::Certain) {
            scan.secret_locations.insert(format!("the message of commit {short_id}"));
        }
        // A merge adds only the files that differ from all of its parents. A root commit's files
        // are compared with the base.
        let first_parent = commit.parents.first().unwrap_or(&snapshot.merge_base);
        let mut changes = git.diff_commits(first_parent, &commit.id)?;
        for parent in commit.parents.iter().skip(1) {
            let other_changes = git.diff_commits(parent, &commit.id)?;
            let paths: BTreeSet<_> = other_changes.iter().map(|change| &change.path).collect();
            changes.retain(|change| paths.contains(&change.path));
        }
        for change in &changes {
            let Some(blob) = &change.after else { continue };
            let Some(content) = read_content(git, blob, MAX_PUSHED_FILE_BYTES)? else {
                scan.has_oversized_file = true;
                continue;
            };
            if scanner.find_new_secret(&content)? == Some(SecretCertainty::Certain) {
                scan.secret_locations.insert(format!("{} in commit {short_id}", change.path));
            }
        }
    }
    Ok(scan)
}

fn build_secret_error(
    locations: BTreeSet<String>,
    secrets: &Secrets,
    hint: String,
) -> anyhow::Error {
    let mut locations = Vec::from_iter(locations).join(", ");
    secrets.redact(&mut locations);
    let locations = truncate_to_line(&locations, 400);
    error_with_hint(
        format!("a secret from your environment or a `copy` file is in {locations}"),
        hint,
    )
}

/// `size` is `None` if it exceeds `MAX_PUSHED_FILE_BYTES`. A file that was large on the base has
/// been accepted.
fn check_file_size(
    git: &Git,
    change: &FileChange,
    size: Option<usize>,
    is_pushed: bool,
) -> Result<Option<GuardFinding>> {
    let (kind, detail) = match size {
        Some(size) if size <= LARGE_FILE_BYTES => return Ok(None),
        Some(size) => (FindingKind::LargeFile, format!("has {} MB", size / 1_000_000)),
        None if is_pushed => {
            (FindingKind::OversizedFile, "is over 100 MB, so it cannot be pushed".into())
        }
        None => (FindingKind::LargeFile, "is over 100 MB".into()),
    };
    let was_large = match &change.before {
        Some(blob) => read_content(git, blob, LARGE_FILE_BYTES)?.is_none(),
        None => false,
    };
    let is_accepted = was_large && kind == FindingKind::LargeFile;
    Ok((!is_accepted).then(|| GuardFinding::new(kind, &change.path, 1, detail)))
}

/// The finding names the top-level directory with the most new files.
fn check_file_count(changes: &[FileChange]) -> Option<GuardFinding> {
    let mut counts = BTreeMap::<_, usize>::new();
    for change in changes.iter().filter(|change| change.before.is_none()) {
        let directory = change.path.split_once('/').map_or(".", |(directory, _)| directory);
        *counts.entry(directory).or_default() += 1;
    }
    let total_count: usize = counts.values().sum();
    let (directory, count) = counts.into_iter().max_by_key(|&(_, count)| count)?;
    let detail = format!("has {count} of the {total_count} files that the unit adds");
    (total_count >= MANY_FILES_COUNT)
        .then(|| GuardFinding::new(FindingKind::ManyFiles, directory, 1, detail))
}

fn convert_omitted_file(file: &OmittedFile) -> GuardFinding {
    let kind = match file.reason {
        OmissionReason::Submodule => FindingKind::SubmoduleEdited,
        OmissionReason::Ignored | OmissionReason::Copied => FindingKind::FileOmitted,
    };
    GuardFinding::new(kind, &file.path, 1, file.format_detail())
}

/// Keeps `MAX_FINDINGS_PER_KIND` findings of each kind. The last one names the files of the rest.
fn summarize_excess_findings(mut findings: Vec<GuardFinding>) -> Vec<GuardFinding> {
    findings.sort_by_key(|finding| finding.kind);
    let mut summarized = Vec::new();
    for group in findings.chunk_by(|left, right| left.kind == right.kind) {
        let (kept, excess) = group.split_at(group.len().min(MAX_FINDINGS_PER_KIND));
        summarized.extend_from_slice(kept);
        if let Some(last) = summarized.last_mut().filter(|_| !excess.is_empty()) {
            let paths: Vec<_> = excess.iter().map(|finding| finding.file.as_str()).collect();
            let paths = truncate_to_line(&paths.join(", "), 300);
            last.detail += &format!(" (likewise {} more: {paths})", excess.len());
        }
    }
    summarized
}

/// Returns `None` if `blob` is larger than `max_bytes`.
fn read_content(git: &Git, blob: &BlobLocation, max_bytes: usize) -> Result<Option<Vec<u8>>> {
    Ok(match git.read_contents(&[blob], max_bytes)?.pop() {
        Some(BlobContent::Bytes(bytes)) => Some(bytes),
        _ => None,
    })
}
