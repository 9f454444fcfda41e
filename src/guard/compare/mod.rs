//! Computes the guard's findings from the files that a change touches.

mod assertion_diff;
mod block_scanner;
mod changed_files;
mod description;
mod disabled_tests;
mod file_versions;
mod fold;
mod fold_check;
mod removed_tests;
mod rust_modules;
mod similarity;
mod table_cases;
mod test_matching;
mod test_version;
mod unchanged_blocks;
mod weakened_tests;
mod weakening;

use anyhow::Result;
use rayon::prelude::*;

use self::changed_files::{DiffFile, MovedPaths};
use self::disabled_tests::StatusChange;
use self::file_versions::SyntaxTrees;
use self::test_matching::TestMatches;
use super::finding::{FindingKind, GuardFinding};
use super::language::PathClass;
use super::range::RangeDiff;
use super::runner_config;
use crate::config::PathPatterns;

/// Above this much test code, a file that only gains tests is parsed only if a finding depends on
/// it.
const LARGE_CHANGE_BYTES: usize = 200_000;
/// With more removed tests than this, searching for their titles costs more than parsing every
/// file.
const MAX_SEARCHED_TITLES: usize = 100;

/// Returns all findings of `diff`, before exemptions are applied.
pub(crate) fn collect_findings(
    diff: &RangeDiff,
    ignored: &PathPatterns,
) -> Result<Vec<GuardFinding>> {
    let (files, moves) = changed_files::read_changed_files(diff, ignored)?;
    let (test_findings, mut findings) = rayon::join(
        || collect_test_findings(diff, ignored, &files, &moves),
        || {
            runner_config::report_config_changes(
                &files.iter().filter_map(DiffFile::as_config).collect::<Vec<_>>(),
            )
        },
    );
    findings.extend(files.iter().filter_map(|file| check_unsupported_file(file, &files)));
    findings.extend(test_findings?);
    Ok(findings)
}

fn collect_test_findings(
    diff: &RangeDiff,
    ignored: &PathPatterns,
    files: &[DiffFile],
    moves: &MovedPaths,
) -> Result<Vec<GuardFinding>> {
    let readable: Vec<_> =
        files.iter().filter(|file| file.path_class.language().is_some()).collect();
    if readable.iter().all(|file| !file.exists_at_base() && !file.may_focus) {
        return Ok(Vec::new());
    }

    // New tests matter only if they add a focus marker or replace a removed test.
    let is_large =
        readable.iter().map(|file| file.texts[1].len()).sum::<usize>() > LARGE_CHANGE_BYTES;
    let can_defer = |file: &&DiffFile| {
        (!file.exists_at_base() || is_large && file.only_adds_tests())
            && !file.may_focus
            && !file.may_declare_module()
    };
    let (mut deferred, changed): (Vec<_>, Vec<_>) = readable.into_par_iter().partition(can_defer);
    let [mut changed_trees, mut candidate_trees, mut remaining_trees] =
        [(); 3].map(|()| SyntaxTrees::default());
    let mut matches = TestMatches::default();
    let changed = changed_trees.parse_files(&changed);
    matches.add_files(&changed);

    let titles: Vec<_> = matches.removed.iter().map(|test| test.declaration().name).collect();
    let may_contain_removed_test = |file: &mut &DiffFile| {
        titles.len() > MAX_SEARCHED_TITLES
            || titles.iter().any(|title| !is_large || file.texts[1].contains(title))
    };
    let candidates = candidate_trees
        .parse_files(&deferred.extract_if(.., may_contain_removed_test).collect::<Vec<_>>());
    matches.add_files(&candidates);
    let remaining =
        remaining_trees.parse_files(if matches.needs_more_candidates() { &deferred } else { &[] });
    matches.add_files(&remaining);
    let mut findings = matches.match_renamed_tests();

    let TestMatches { matched, removed, .. } = &matches;
    tracing::debug!(
        parsed_files = changed.len() + candidates.len() + remaining.len(),
        matched = matched.len(),
        removed = removed.len(),
        "matched the declarations"
    );
    let changes: Vec<_> =
        matched.iter().map(|pair| StatusChange::from_versions(pair.old, pair.new)).collect();
    let running = matched
        .par_iter()
        .zip(&changes)
        .filter(|(_, change)| !change.makes_assertions_irrelevant());
    findings.par_extend(
        running.flat_map_iter(|(pair, _)| weakened_tests::report_weakened_test(pair.old, pair.new)),
    );
    findings.extend(disabled_tests::report_status_changes(matched, &changes));

    let all_versions: Vec<_> = changed.iter().chain(&candidates).chain(&remaining).collect();
    findings.extend(disabled_tests::report_added_focus_markers(&all_versions));
    findings.extend(
        all_versions.iter().flat_map(|file| disabled_tests::find_shadowed_assertions(file)),
    );
    findings.extend(removed_tests::report_removed_tests(removed, &all_versions, moves));
    findings.extend(rust_modules::report_undeclared_modules(diff, ignored, &all_versions)?);
    findings.extend(all_versions.iter().filter_map(|file| file.read_finding.clone()));
    Ok(findings)
}

/// Reports a test file in an unsupported language as changed or deleted.
fn check_unsupported_file(file: &DiffFile, all_files: &[DiffFile]) -> Option<GuardFinding> {
    if !matches!(file.path_class, PathClass::Unsupported) || file.change.before.is_none() {
        return None;
    }
    let is_move_target = |other: &&DiffFile| {
        other.change.before.is_none()
            && matches!(other.path_class, PathClass::Unsupported)
            && other.file_name() == file.file_name()
    };
    let current_file = if file.change.after.is_some() {
        Some(file)
    } else {
        all_files.iter().find(is_move_target)
    };
    Some(match current_file {
        Some(current_file) => GuardFinding::new(
            FindingKind::NotRead,
            current_file.path(),
            1,
            "changed, and is in a language that the guard does not read",
        ),
        None => {
            GuardFinding::new(FindingKind::FileDeleted, file.path(), 1, "the test file is deleted")
        }
    })
}
