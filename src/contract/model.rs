//! The contract: the description of the work that all of a unit's children receive.

use serde::{Deserialize, Serialize};

use super::Deviation;
use crate::config::{Gate, GuardConfig};
use crate::git::Git;
use crate::ids::{BranchName, CommitId, PlanId, UnitId};
use crate::plan::{Plan, PlanUnit};

/// The inputs of [`Contract::build`].
pub struct ContractSources<'a> {
    pub git: &'a Git,
    pub base: &'a CommitId,
    pub base_branch: &'a BranchName,
    pub branch: &'a BranchName,
    pub plan: &'a Plan,
    pub unit: &'a PlanUnit,
    pub gates: &'a [Gate],
    pub guard: &'a GuardConfig,
    /// The deviations reported by the units that this one depends on.
    pub deviations: &'a [(UnitId, Deviation)],
}

/// Built once for a unit, and given unchanged to each of its children.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contract {
    pub plan: PlanId,
    pub plan_title: String,
    /// The path of the plan, if it is a file.
    pub plan_file: Option<String>,
    pub unit: UnitId,
    pub title: String,
    pub branch: BranchName,
    pub base_branch: BranchName,
    pub base: CommitId,
    /// The unit's text, preceded by that of `bundled_units`.
    pub text: String,
    /// The units that land in the same commit.
    #[serde(rename = "carries")]
    pub bundled_units: Vec<UnitId>,
    /// The units that it depends on, each as its id and title.
    #[serde(rename = "follows")]
    pub dependencies: Vec<String>,
    /// Prerequisites that are not units, as the plan states them.
    pub conditions: Vec<String>,
    pub context: Vec<Excerpt>,
    /// Related documents, such as the spec and the design.
    pub documents: Vec<DocumentRef>,
    pub spec_rows: Option<Excerpt>,
    pub deviations: Vec<(UnitId, Deviation)>,
    pub rules: Option<Excerpt>,
    /// The agent rules of the directories that the unit names, outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub directory_rules: Vec<Excerpt>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overlaps: Vec<FileOverlap>,
    pub gates: Vec<Gate>,
    /// Whether `Guard-Waiver` trailers are accepted.
    #[serde(rename = "waivers")]
    pub allows_waivers: bool,
    /// The sections that were truncated to stay within the size limit.
    #[serde(rename = "cuts")]
    pub truncations: Vec<Truncation>,
}

/// A unit that can run at the same time as this one, and the files that both name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileOverlap {
    pub unit: UnitId,
    pub title: String,
    pub files: Vec<String>,
}

/// Markdown that is quoted from a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Excerpt {
    #[serde(rename = "part")]
    pub kind: SectionKind,
    /// The path of the file, if the text comes from one.
    pub source: Option<String>,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SectionKind {
    Summary,
    Scope,
    Decisions,
    /// All requirements, for a unit that cites none.
    Requirements,
    Design,
    /// The unit's parent heading and its text.
    Group,
    Cited,
    SpecRows,
    Rules,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DocumentRef {
    pub path: String,
    #[serde(rename = "holds")]
    pub description: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Truncation {
    #[serde(rename = "what")]
    pub section: String,
    /// The location of the untruncated text.
    pub source: Option<String>,
}

impl SectionKind {
    pub fn as_heading(self) -> &'static str {
        match self {
            Self::Summary => "Summary",
            Self::Scope => "Scope",
            Self::Decisions => "Decisions",
            Self::Requirements => "Requirements",
            Self::Design => "Design",
            Self::Group => "Parent section of the unit",
            Self::Cited => "Rows that the unit cites",
            Self::SpecRows => "Spec rows",
            Self::Rules => "Agent rules",
        }
    }
}
