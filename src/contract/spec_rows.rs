//! Quotes the spec items that a unit references, as in "`limits.md` items 2 and 4", with their
//! proofs.

use std::collections::BTreeSet;

use anyhow::Result;
use indexmap::IndexMap;

use super::{ContractSources, Excerpt, SectionKind};
use crate::config::PathPatterns;
use crate::logging::LogError;
use crate::spec::{self, Spec, SpecSet};

pub(crate) fn collect_spec_rows(text: &str, sources: &ContractSources) -> Result<Option<Excerpt>> {
    let references = parse_spec_references(text);
    if references.is_empty() {
        return Ok(None);
    }
    let file_name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let names: BTreeSet<_> = references.keys().map(|name| file_name(name)).collect();
    let mut files = Vec::new();
    for pattern in &sources.guard.specs {
        let pattern_files = sources
            .git
            .list_files_under(sources.base, PathPatterns::get_literal_prefix(pattern))?;
        files
            .extend(pattern_files.into_iter().filter(|(path, _)| names.contains(&file_name(path))));
    }
    let specs = SpecSet::from_files(sources.git, &files, sources.guard)?;
    let plan_directory = sources
        .plan
        .path
        .as_ref()
        .and_then(|path| path.canonicalize().ok_or_log("resolve the plan's path"));
    let plan_directory = plan_directory
        .as_ref()
        .and_then(|path| path.parent()?.strip_prefix(sources.git.root()).ok());
    let mut parts = Vec::new();
    for (name, items) in &references {
        // Many features have a `spec.md`, so the one in the plan's directory takes precedence.
        let sibling_spec = plan_directory
            .and_then(|plan_directory| specs.find_by_name(plan_directory.join(name).to_str()?));
        match sibling_spec.or_else(|| specs.find_by_name(name)) {
            Some(spec) if !items.is_empty() => parts.push(format_spec_items(spec, items)),
            Some(spec) if !spec.covered_paths.is_empty() || !spec.rows.is_empty() => {
                parts.push(format!("`{}` is named without items. Read all of it.", spec.path));
            }
            None if !items.is_empty() => {
                parts
                    .push(format!("`{name}` is no spec on the base, so its items are not quoted."));
            }
            _ => {}
        }
    }
    let text = parts.join("\n\n");
    Ok((!text.is_empty()).then_some(Excerpt { kind: SectionKind::SpecRows, source: None, text }))
}

fn format_spec_items(spec: &Spec, items: &BTreeSet<u32>) -> String {
    let mut text = format!("From `{}`:\n", spec.path);
    for &number in items {
        let Some(item) = spec.find_item(number) else {
            text += &format!("\n- Item {number} is not in the spec yet.");
            continue;
        };
        text += &format!("\n- Item {number}: {}", item.text);
        let proofs: Vec<_> = spec
            .find_rows_for_item(number)
            .map(|row| format!("\n  - Proof of \"{}\": {}", row.criterion, format_proof(row)))
            .collect();
        text += &if proofs.is_empty() {
            "\n  - No proof is recorded.".to_owned()
        } else {
            proofs.concat()
        };
    }
    text
}

/// A cell may inherit its file name from the previous row, so each test is formatted in full.
fn format_proof(row: &spec::ProofRow) -> String {
    let tests: Vec<_> = row.proofs.iter().map(|proof| format!("`{proof}`")).collect();
    if tests.is_empty() { row.proof.clone() } else { tests.join(", ") }
}

/// Returns each markdown file that `text` names, with the item numbers that refer to it on the same
/// line.
fn parse_spec_references(text: &str) -> IndexMap<&str, BTreeSet<u32>> {
    let mut references: IndexMap<_, BTreeSet<_>> = IndexMap::new();
    let is_path_char = |c: char| c.is_alphanumeric() || "/._-".contains(c);
    for line in text.lines().filter(|line| line.contains(".md")) {
        let mut files = Vec::new();
        for (extension_index, _) in line.match_indices(".md") {
            let search_start = files.last().map_or(0, |last: &std::ops::Range<usize>| last.end);
            let start = search_start
                + line[search_start..extension_index].trim_end_matches(is_path_char).len();
            files.push(
                start
                    ..extension_index
                        + 3
                        + usize::from(line[extension_index + 3..].starts_with('x')),
            );
        }
        let mut before = &line[..files[0].start];
        for (index, file) in files.iter().enumerate() {
            let after = &line[file.end..files.get(index + 1).map_or(line.len(), |next| next.start)];
            let trailing_text = &after[..find_leading_reference(after)
                .filter(|_| index + 1 < files.len())
                .unwrap_or(after.len())];
            let leading_text = find_leading_reference(before).map_or("", |start| &before[start..]);
            let numbers =
                [leading_text, trailing_text].into_iter().flat_map(spec::parse_item_numbers);
            references.entry(&line[file.clone()]).or_default().extend(numbers);
            before = after;
        }
    }
    references
}

/// Returns the offset of a trailing "item 2 of" in `text`, which refers to the next file name.
fn find_leading_reference(text: &str) -> Option<usize> {
    let text = text.trim_end_matches(['`', '[', '*', ' ']).to_ascii_lowercase();
    [" of", " in", " from"]
        .iter()
        .any(|preposition| text.ends_with(preposition))
        .then(|| text.rfind("item"))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn item_numbers_are_assigned_to_the_referenced_file() {
        let references = parse_spec_references(
            "R3; `a.md` items 2 and 4, item 1 of docs/b.md.\nItems 5-6 in [c.md](c.md), README.md",
        );
        let references: Vec<_> =
            references.into_iter().map(|(name, items)| (name, Vec::from_iter(items))).collect();
        assert_eq!(
            references,
            [
                ("a.md", vec![2, 4]),
                ("docs/b.md", vec![1]),
                ("c.md", vec![5, 6]),
                ("README.md", vec![])
            ]
        );
    }
}
