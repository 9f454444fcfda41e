//! The paths that a unit's text names, and the parallel units that name them too.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::FileOverlap;
use crate::plan::{Plan, PlanUnit, PlanUnitStatus};
use crate::text::truncate_to_line;

const MAX_PATHS: usize = 100;
const MAX_OVERLAPS: usize = 10;
const MAX_SHARED_FILES: usize = 8;

/// Returns the words of `text` that can be paths relative to the repository root: those with a `/`,
/// and those in a code span.
pub(super) fn find_named_paths(text: &str) -> IndexSet<&str> {
    let is_path_char = |c: char| c.is_alphanumeric() || "/._-@+".contains(c);
    let spans = text.lines().flat_map(|line| line.split('`').enumerate());
    let words = spans.flat_map(|(index, span)| {
        let is_code = index % 2 == 1 && !span.contains([' ', '(']);
        span.split(move |c| !is_path_char(c)).filter(move |word| is_code || word.contains('/'))
    });
    let is_relative = |path: &&str| path.split('/').all(|name| !matches!(name, "" | "." | ".."));
    let paths = words.map(|word| word.trim_start_matches("./").trim_end_matches(['.', '/']));
    let mut paths: IndexSet<_> = paths.filter(is_relative).collect();
    paths.truncate(MAX_PATHS);
    paths
}

/// Returns the open units of `plan` that can run at the same time as `unit` and name one of `files`.
pub(super) fn find_overlaps(plan: &Plan, unit: &PlanUnit, files: &[&str]) -> Vec<FileOverlap> {
    if files.is_empty() {
        return Vec::new();
    }
    let ordered_ids = collect_ordered_units(plan, unit);
    let parallel_units = (plan.units.iter()).filter(|other| {
        other.status == PlanUnitStatus::Open && !ordered_ids.contains(other.id.as_str())
    });
    let overlaps = parallel_units.filter_map(|other| {
        let mut shared_files: Vec<_> =
            files.iter().filter(|file| other.text.contains(**file)).collect();
        if !shared_files.is_empty() {
            let other_paths = find_named_paths(&other.text);
            shared_files.retain(|file| other_paths.contains(**file));
        }
        (!shared_files.is_empty()).then(|| FileOverlap {
            unit: other.id.clone(),
            title: truncate_to_line(&other.title, 80),
            files: shared_files
                .iter()
                .take(MAX_SHARED_FILES)
                .map(|file| truncate_to_line(file, 120))
                .collect(),
        })
    });
    overlaps.take(MAX_OVERLAPS).collect()
}

/// Returns the ids of `unit`, its transitive dependencies and its transitive dependents.
fn collect_ordered_units<'a>(plan: &'a Plan, unit: &'a PlanUnit) -> HashSet<&'a str> {
    let mut ids = HashSet::from([unit.id.as_str()]);
    let mut previous_count = 0;
    while std::mem::replace(&mut previous_count, ids.len()) != ids.len() {
        for other in &plan.units {
            if other.depends_on.iter().any(|dependency| ids.contains(dependency.unit.as_str())) {
                ids.insert(other.id.as_str());
            }
        }
    }
    let mut pending = vec![unit];
    while let Some(current) = pending.pop() {
        for dependency in &current.depends_on {
            if ids.insert(dependency.unit.as_str()) {
                pending.extend(plan.get_unit(&dependency.unit));
            }
        }
    }
    ids
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_in_prose_and_code_spans() {
        let text = "Edit `Cargo.toml`, ./web/src/ and api/a.rs:12. See https://x.test/y, `../up` and `f(x)`.";
        assert_eq!(Vec::from_iter(find_named_paths(text)), ["Cargo.toml", "web/src", "api/a.rs"]);
    }
}
