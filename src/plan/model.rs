//! The model that every dialect is parsed into.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::context::related_documents::{RelatedDocument, load_related_documents};
use super::context::sections::PlanContext;
use super::diagnostic::{Diagnostic, LocatedDiagnostic};
use super::unit_id::matches_unit_id;
use crate::config::MergeActor;
use crate::error::error_with_hint;
use crate::ids::{BranchName, PlanId, UnitId};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub id: PlanId,
    pub title: String,
    /// None for a plan made from a task, a pull request or a request.
    pub path: Option<PathBuf>,
    /// The front matter's `merge`. Only `person` has an effect: a plan cannot give permission to
    /// merge.
    pub merge: Option<MergeActor>,
    pub units: Vec<PlanUnit>,
    /// The plan's own status, in lower case.
    pub status: Option<String>,
    pub superseded_by: Option<String>,
    /// The plan's text outside its units.
    pub context: PlanContext,
    /// Errors and warnings, sorted by line.
    pub diagnostics: Vec<Diagnostic>,
    /// The front matter's `origin`: the document that the plan was made from.
    pub origin: Option<String>,
    pub(super) related_documents: OnceLock<Vec<RelatedDocument>>,
    pub(super) unit_indices: HashMap<UnitId, usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlanUnit {
    pub id: UnitId,
    pub title: String,
    /// The unit as written.
    pub text: String,
    pub depends_on: Vec<Dependency>,
    pub status: PlanUnitStatus,
    /// The forge issue that gets its handoff.
    pub issue: Option<u64>,
    /// The one-based line where it starts, or 0 if it does not come from a file.
    pub line: usize,
    /// The heading that groups it with adjacent units, and the text under that heading.
    pub group: Option<Arc<str>>,
    /// Prerequisites that are not units, as written in the plan.
    pub conditions: Vec<String>,
    /// The units that are merged as part of this one, in document order.
    pub included_units: Vec<UnitId>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Dependency {
    pub unit: UnitId,
    #[serde(flatten)]
    pub origin: DependencyOrigin,
}

/// Why a dependency edge exists.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "origin", content = "from", rename_all = "snake_case")]
pub enum DependencyOrigin {
    /// The quoted text states it.
    Stated(String),
    /// The quoted text may imply it. An extra edge only reduces parallelism.
    Guessed(String),
    /// The unit states no dependencies, so it depends on the preceding units.
    #[serde(rename = "order")]
    DocumentOrder,
    /// Inherited from the named unit, which is merged as part of another.
    #[serde(rename = "carried")]
    Inherited(UnitId),
}

/// Whether a unit is to be run, according to the plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanUnitStatus {
    Open,
    Done,
    /// Superseded, abandoned or deferred, with the plan's keyword. A dependent unit asks the user
    /// before it starts.
    Deferred(String),
    /// It has no work, so it is skipped.
    Empty,
    /// It cannot be merged alone, so its work is part of the named unit's contract. That unit
    /// inherits its dependencies, and both are done together.
    LandsWith(UnitId),
}

const MAX_SLUG_BYTES: usize = 48;

impl Plan {
    /// A plan with no units yet, for a task, a pull request or a request.
    pub fn new_in_memory(id: PlanId, title: &str, summary: &str) -> Self {
        Self {
            id,
            title: title.to_owned(),
            path: None,
            merge: None,
            units: Vec::new(),
            status: None,
            superseded_by: None,
            context: PlanContext::from_summary(summary),
            diagnostics: Vec::new(),
            origin: None,
            related_documents: OnceLock::new(),
            unit_indices: HashMap::new(),
        }
    }

    pub fn get_unit(&self, id: &UnitId) -> Option<&PlanUnit> {
        // Callers may add units, so a miss in `unit_indices` falls back to a linear search.
        let indexed = self.unit_indices.get(id).and_then(|&index| self.units.get(index));
        indexed
            .filter(|unit| unit.id == *id)
            .or_else(|| self.units.iter().find(|unit| unit.id == *id))
    }

    /// Finds the unit for user `input` such as `U3`, `u3`, `3` or `<plan-id>/U3`.
    pub fn find_unit(&self, input: &str) -> Result<&PlanUnit> {
        let id_text = input.trim();
        let id_text = id_text.strip_prefix(&format!("{}/", self.id)).unwrap_or(id_text);
        let unit = self.units.iter().find(|unit| matches_unit_id(&unit.id, id_text));
        unit.ok_or_else(|| {
            error_with_hint(
                format!("{} has no unit {input}", self.display_name()),
                self.describe_unit_ids(),
            )
        })
    }

    /// Returns the branch name of `unit`: a valid ref of bounded length for any title.
    pub fn format_branch_name(&self, unit: &PlanUnit) -> BranchName {
        let plan = slugify_truncated(self.id.as_str(), 2 * MAX_SLUG_BYTES);
        let id = unit.id.as_str().split('.').map(slug::slugify).collect::<Vec<_>>().join(".");
        let title = slugify_truncated(&unit.title, MAX_SLUG_BYTES);
        let plan = if plan.is_empty() { "plan" } else { &plan };
        BranchName::new(format!("plan/{plan}/{id}-{title}").trim_end_matches('-'))
    }

    /// The plan's name in messages: its path, otherwise its id.
    pub fn display_name(&self) -> String {
        self.path.as_ref().map_or_else(|| self.id.to_string(), |path| path.display().to_string())
    }

    /// Fails with the first fatal diagnostic.
    pub fn ensure_valid(&self) -> Result<()> {
        let mut fatal = self.diagnostics.iter().filter(|diagnostic| diagnostic.is_fatal);
        let Some(Diagnostic { line, cause, hint, .. }) = fatal.next() else { return Ok(()) };
        let remainder_note = match fatal.count() {
            0 => String::new(),
            count => format!("; `shipctl plan check` lists {count} more"),
        };
        Err(error_with_hint(
            format!("{}:{line}: {cause}", self.display_name()),
            format!("{hint}{remainder_note}"),
        ))
    }

    pub fn collect_warnings(&self) -> Vec<LocatedDiagnostic<'_>> {
        let warnings = self.diagnostics.iter().filter(|diagnostic| !diagnostic.is_fatal);
        warnings
            .map(|diagnostic| LocatedDiagnostic { file: self.display_name(), diagnostic })
            .collect()
    }

    /// Reads the documents on the first call and caches them.
    pub fn load_related_documents(&self) -> &[RelatedDocument] {
        self.related_documents.get_or_init(|| match &self.path {
            Some(path) => load_related_documents(path, self.origin.as_deref()),
            None => Vec::new(),
        })
    }

    pub(super) fn describe_unit_ids(&self) -> String {
        let list_ids = || self.units.iter().map(|unit| unit.id.as_str());
        match &self.units[..] {
            [] => "it has no units".to_owned(),
            [first, .., last] if self.units.len() > 16 => {
                format!("its units run from {} to {}", first.id, last.id)
            }
            _ => format!("its units are {}", list_ids().collect::<Vec<_>>().join(", ")),
        }
    }
}

impl fmt::Display for PlanUnitStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Open => f.write_str("open"),
            Self::Done => f.write_str("done"),
            Self::Deferred(reason) => f.write_str(reason),
            Self::Empty => f.write_str("empty"),
            Self::LandsWith(other) => write!(f, "lands with {other}"),
        }
    }
}

/// Returns a slug of at most `max_len` bytes, truncated at a word boundary if there is one.
pub(super) fn slugify_truncated(text: &str, max_len: usize) -> String {
    let mut slug = slug::slugify(&text[..text.floor_char_boundary(max_len * 8)]);
    if slug.len() > max_len {
        slug.truncate(slug[..=max_len].rfind('-').unwrap_or(max_len));
    }
    slug
}
