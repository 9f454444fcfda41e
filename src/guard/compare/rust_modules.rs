//! Findings for Rust test files that no `mod` declaration includes any more.

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::description::quote_code;
use super::file_versions::FileVersions;
use crate::config::PathPatterns;
use crate::guard::finding::{FindingKind, GuardFinding};
use crate::guard::language::FilePath;
use crate::guard::range::RangeDiff;
use crate::guard::suite::{DeclarationKind, MarkerEffect, TestSuite};
use crate::guard::syntax::is_word_in_list;

pub(crate) fn report_undeclared_modules(
    diff: &RangeDiff,
    ignored: &PathPatterns,
    files: &[&FileVersions],
) -> Result<Vec<GuardFinding>> {
    let files: Vec<_> = files.iter().copied().filter(|file| file.path.ends_with(".rs")).collect();
    let mut findings = Vec::new();
    let mut added_modules = FxHashSet::default();
    for file in &files {
        let old_modules: FxHashSet<_> =
            file.before.iter().flat_map(list_mod_declarations).map(|(name, _)| name).collect();
        added_modules.extend(
            file.after
                .iter()
                .flat_map(list_mod_declarations)
                .map(|(name, _)| get_module_name(name))
                .filter(|name| !old_modules.contains(name)),
        );
    }
    for file in &files {
        match (&file.before, &file.after) {
            (Some(before), Some(after)) => {
                findings.extend(report_removed_declarations(diff, before, after, &added_modules)?)
            }
            (None, Some(after)) if !added_modules.contains(get_module_name(after.path)) => {
                findings.extend(report_undeclared_file(diff, after, &files)?)
            }
            _ => {}
        }
    }
    findings.retain(|finding| !ignored.matches(&finding.file));
    Ok(findings)
}

/// Reports existing files whose `mod` declaration was removed or gained a condition.
fn report_removed_declarations(
    diff: &RangeDiff,
    before: &TestSuite,
    after: &TestSuite,
    added_modules: &FxHashSet<&str>,
) -> Result<Vec<GuardFinding>> {
    let mut findings = Vec::new();
    for (name, old_index) in list_mod_declarations(before).filter(|(name, index)| {
        before.is_enabled(*index) && !added_modules.contains(get_module_name(name))
    }) {
        let declarations: Vec<_> = list_mod_declarations(after)
            .filter(|&(other, index)| other == name && after.is_enabled(index))
            .collect();
        let is_new = |key| before.effective_markers(old_index).all(|marker| marker.key != key);
        let condition = declarations.first().and_then(|(_, index)| {
            after
                .effective_markers(*index)
                .find(|marker| marker.effect == MarkerEffect::ConditionalSkip && is_new(marker.key))
        });
        let (kind, detail) = match (declarations.len(), condition) {
            (0, _) if !after.source.text.contains("automod") => (
                FindingKind::FileLeftSuite,
                format!("its tests no longer run, as {} does not declare it", after.path),
            ),
            (1, Some(marker)) => (
                FindingKind::ConditionalSkip,
                format!(
                    "its tests may now be skipped, by {} in {}",
                    quote_code(marker.text),
                    after.path
                ),
            ),
            _ => continue,
        };
        let FilePath { directory, stem, .. } = FilePath::new(after.path);
        for file in [
            format!("{stem}/{name}.rs"),
            format!("{stem}/{name}/mod.rs"),
            format!("{name}.rs"),
            format!("{name}/mod.rs"),
        ] {
            let path = format!("{directory}/{file}").trim_start_matches('/').to_owned();
            if let Some(text) = diff.read_head_text(&path)? {
                if has_tests(&text)
                    && !is_crate_root(&path)
                    && (is_crate_root(after.path) || stem == "mod" || file.starts_with(stem))
                {
                    let advice = format!("restore `mod {name};` in {}", after.path);
                    findings.push(GuardFinding {
                        advice,
                        ..GuardFinding::new(kind, &path, 1, &detail)
                    });
                }
                break;
            }
        }
    }
    Ok(findings)
}

/// Reports tests that moved to a new file that no `mod` declaration includes.
fn report_undeclared_file(
    diff: &RangeDiff,
    new: &TestSuite,
    files: &[&FileVersions],
) -> Result<Option<GuardFinding>> {
    if is_crate_root(new.path) || new.test_indices().next().is_none() {
        return Ok(None);
    }
    let (name, FilePath { directory, stem, .. }) =
        (get_module_name(new.path), FilePath::new(new.path));
    let parent_directory =
        if stem == "mod" { FilePath::new(directory).directory } else { directory };
    for parent in ["/main.rs", "/lib.rs", "/mod.rs", ".rs"] {
        if diff
            .read_head_text(&format!("{parent_directory}{parent}"))?
            .is_some_and(|text| text.contains(name) || text.contains("automod"))
        {
            return Ok(None);
        }
    }
    let references_module = |file: &&FileVersions| {
        file.path != new.path
            && file.after.as_ref().is_some_and(|suite| {
                suite.source.text.contains(&format!("{name}.rs"))
                    || suite.source.text.contains(&format!("mod {name};"))
            })
    };
    let names: FxHashSet<_> =
        new.test_indices().map(|index| new.declarations[index].name).collect();
    let is_move_source = |file: &&&FileVersions| {
        let has_moved_test = |suite: &Option<TestSuite>| {
            suite.iter().any(|suite| {
                suite.test_indices().any(|index| names.contains(suite.declarations[index].name))
            })
        };
        has_moved_test(&file.before)
            && !has_moved_test(&file.after)
            && (is_crate_root(file.path) || get_module_name(file.path) != name)
    };
    let detail = format!("its tests moved to {}, which no `mod` line declares", new.path);
    let may_be_cargo_target = diff.changes.iter().any(|change| change.path.ends_with("Cargo.toml"));
    Ok(files
        .iter()
        .find(is_move_source)
        .filter(|_| !may_be_cargo_target && !files.iter().any(references_module))
        .map(|old| GuardFinding::new(FindingKind::FileLeftSuite, old.path, 1, detail)))
}

fn list_mod_declarations<'a>(suite: &TestSuite<'a>) -> impl Iterator<Item = (&'a str, usize)> {
    suite
        .declarations
        .iter()
        .enumerate()
        .filter(|(_, declaration)| declaration.kind == DeclarationKind::Include)
        .map(|(index, declaration)| (declaration.name, index))
}

/// Returns the name that a `mod` declaration uses for `path`.
fn get_module_name(path: &str) -> &str {
    FilePath::new(path.strip_suffix("/mod.rs").unwrap_or(path)).stem
}

/// Whether Cargo finds a file without a `mod` line.
fn is_crate_root(path: &str) -> bool {
    let FilePath { directory, stem, .. } = FilePath::new(path);
    let is_target = is_word_in_list(FilePath::new(directory).stem, "tests benches examples bin")
        && !directory.ends_with("src/tests");
    is_word_in_list(stem, "main lib build") || is_target && stem != "mod"
}

fn has_tests(text: &str) -> bool {
    text.lines().map(str::trim).any(|line| {
        line.starts_with("#[") && (line.ends_with("test]") || line.contains("test("))
            || line.contains("test!(")
    })
}
