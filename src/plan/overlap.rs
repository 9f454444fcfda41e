//! Finds units that may run in parallel and list the same files.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::diagnostic::Diagnostic;
use super::graph::DependencyGraph;
use super::markdown::document::MarkdownDocument;
use super::markdown::field::{Field, FieldName};
use super::model::{Plan, PlanUnit, PlanUnitStatus};

impl Plan {
    /// Warns about each pair of open units that share a file and have no dependency path between
    /// them.
    pub fn check_file_overlaps(&self) -> Vec<Diagnostic> {
        let graph = self.build_graph();
        let order = graph.sort_topologically();
        // If each unit that lists a file depends on the previous one that does, all of them are
        // ordered.
        let mut last_unit_by_file = std::collections::HashMap::new();
        let mut shared_files: BTreeMap<(usize, usize), Vec<String>> = BTreeMap::new();
        for &unit in order.iter().filter(|&&unit| self.units[unit].status == PlanUnitStatus::Open) {
            for file in self.units[unit].extract_file_paths() {
                if let Some(earlier) = last_unit_by_file.insert(file.clone(), unit) {
                    shared_files.entry((earlier, unit)).or_default().push(file);
                }
            }
        }
        let pairs: Vec<_> = shared_files
            .keys()
            .copied()
            .filter(|(earlier, unit)| !graph.dependencies[*unit].contains(earlier))
            .collect();
        let unordered_pairs = pairs
            .chunks(u128::BITS as usize)
            .flat_map(|pairs| find_unordered_pairs(&graph, &order, pairs));
        let build_warning = |pair: (usize, usize)| {
            let (first, second) = (&self.units[pair.0], &self.units[pair.1]);
            let files = crate::text::truncate_to_line(&shared_files[&pair].join(", "), 200);
            Diagnostic::warning(
                second.line,
                format!(
                    "{} and {} may run in parallel, and both name {files}",
                    first.id, second.id
                ),
                format!(
                    "add {} to {}'s dependencies to avoid a merge conflict",
                    first.id, second.id
                ),
            )
        };
        unordered_pairs.map(build_warning).collect()
    }
}

impl PlanUnit {
    /// Returns the paths in the Files field, or in the checkboxes if there is no such field.
    fn extract_file_paths(&self) -> IndexSet<String> {
        let document = MarkdownDocument::new(&self.text, 0);
        let mut listed = String::new();
        for (index, line) in document.lines.iter().enumerate() {
            for field in Field::parse_all(line).filter(|field| field.name == FieldName::Files) {
                listed.extend([&field.read_value(&document, index, document.lines.len()), "\n"]);
            }
        }
        if listed.is_empty() {
            listed.extend(
                document
                    .lines
                    .iter()
                    .filter(|line| line.checkbox().is_some())
                    .flat_map(|line| [line.text, "\n"]),
            );
        }
        let changed = listed
            .lines()
            .filter(|line| !["Read", "Reference"].iter().any(|verb| line.starts_with(verb)));
        changed
            .flat_map(|line| line.split([' ', ',', ';', '(', ')']))
            .filter_map(parse_file_path)
            .collect()
    }
}

fn parse_file_path(word: &str) -> Option<String> {
    let is_quoted = word.starts_with('`');
    let path =
        word.trim_end_matches('.').trim_matches('`').split(':').next()?.trim_start_matches("./");
    let (stem, extension) = path.rsplit_once('.')?;
    let is_extension = (1..=6).contains(&extension.len())
        && extension.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
        && extension.starts_with(char::is_alphabetic);
    (is_extension && (is_quoted || stem.len() > 2)).then(|| path.to_owned())
}

/// Returns the `pairs` whose second unit does not depend on the first. One pass propagates a bit
/// per pair.
fn find_unordered_pairs(
    graph: &DependencyGraph,
    order: &[usize],
    pairs: &[(usize, usize)],
) -> Vec<(usize, usize)> {
    let mut reachable_bits = vec![0_u128; graph.dependencies.len()];
    pairs.iter().enumerate().for_each(|(bit, &(first, _))| reachable_bits[first] |= 1 << bit);
    for &unit in order {
        reachable_bits[unit] = graph.dependencies[unit]
            .iter()
            .fold(reachable_bits[unit], |bits, &dependency| bits | reachable_bits[dependency]);
    }
    let pairs = pairs.iter().enumerate();
    pairs
        .filter(|&(bit, &(_, second))| reachable_bits[second] & (1 << bit) == 0)
        .map(|(_, &pair)| pair)
        .collect()
}
