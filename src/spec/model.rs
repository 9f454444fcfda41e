//! The parts of one spec.

use crate::config::PathPatterns;
use crate::logging::LogError;

#[derive(Clone, Debug)]
pub(crate) struct Spec {
    pub path: String,
    /// The paths on its `Code` and `Tests` lines.
    pub covered_paths: Vec<CoveredPath>,
    /// Its numbered behaviours.
    pub items: Vec<SpecItem>,
    /// The rows of its `| Criterion | Proof |` tables.
    pub rows: Vec<ProofRow>,
}

/// A path or glob that a spec covers, with everything beneath it.
#[derive(Clone, Debug)]
pub(crate) struct CoveredPath {
    pub path: String,
    pub line: usize,
    glob: Option<PathPatterns>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SpecItem {
    pub number: u32,
    /// Its markdown, without the number.
    pub text: String,
    pub line: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProofRow {
    /// The first cell, as written.
    pub criterion: String,
    /// The second cell, as written.
    pub proof: String,
    /// The items that the criterion names.
    pub items: Vec<u32>,
    /// The tests that the proof names.
    pub proofs: Vec<Proof>,
    pub line: usize,
}

/// `file::group::title`
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Proof {
    pub file: String,
    /// Groups, then the title. `*` stands for any text. Empty for a whole file.
    pub names: Vec<String>,
}

impl Spec {
    pub(crate) fn find_item(&self, number: u32) -> Option<&SpecItem> {
        self.items.iter().find(|item| item.number == number)
    }

    /// The proof rows bound to an item.
    pub(crate) fn find_rows_for_item(&self, number: u32) -> impl Iterator<Item = &ProofRow> {
        self.rows.iter().filter(move |row| row.items.contains(&number))
    }
}

impl CoveredPath {
    pub(super) fn new(path: &str, line: usize) -> Self {
        Self {
            path: path.to_owned(),
            line,
            glob: PathPatterns::new(&[path])
                .ok_or_log(format_args!("parse the spec path `{path}` as a glob")),
        }
    }

    pub(crate) fn contains_path(&self, path: &str) -> bool {
        self.path == path || self.glob.as_ref().is_some_and(|glob| glob.matches(path))
    }
}

impl std::fmt::Display for Proof {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.file)?;
        self.names.iter().try_for_each(|name| write!(f, "::{name}"))
    }
}
