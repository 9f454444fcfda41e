//! The findings that the guard reports.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::truncate_to_line;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GuardFinding {
    /// `G1`, `G2` and so on, within one report.
    pub id: String,
    pub class: FindingClass,
    pub kind: FindingKind,
    pub file: String,
    /// The 1-based line number. For removed code, its line at the base.
    pub line: usize,
    /// Groups and title, joined by `::`.
    pub test: Option<String>,
    pub detail: String,
    /// How to resolve the finding.
    pub advice: String,
    #[serde(rename = "allowed_by")]
    pub exemption: Option<Exemption>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingClass {
    /// Certain: a test that ran no longer does, or a file cannot land.
    Removed,
    /// Heuristic: a test may be weaker.
    Check,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    FileDeleted,
    FileLeftSuite,
    TestGone,
    TestShadowed,
    TestDisabled,
    FocusAdded,
    TestRenamed,
    AssertionsDropped,
    AssertionLoosened,
    AssertionSwallowed,
    AssertionChanged,
    RowsDropped,
    ConditionalSkip,
    RunnerConfig,
    ParseError,
    NotRead,
    // The remaining kinds are about a unit's files. Only a run reports them.
    FileOmitted,
    SubmoduleEdited,
    DanglingSubmodule,
    LargeFile,
    OversizedFile,
    ManyFiles,
    PossibleSecret,
}

/// The reason that a finding does not fail the guard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exemption {
    /// The path of a spec that covered the file, and whose words changed.
    Spec(String),
    /// The value of a `Guard-Waiver` trailer.
    Waiver(String),
}

impl GuardFinding {
    /// Creates a finding with the default class and advice of `kind`. The report assigns `id`.
    pub fn new(kind: FindingKind, file: &str, line: usize, detail: impl Into<String>) -> Self {
        Self {
            id: String::new(),
            class: kind.default_class(),
            kind,
            file: file.to_owned(),
            line,
            test: None,
            detail: detail.into(),
            advice: kind.default_advice().to_owned(),
            exemption: None,
        }
    }

    /// Whether the finding has this `class` and no exemption.
    pub fn is_unexempted(&self, class: FindingClass) -> bool {
        self.class == class && self.exemption.is_none()
    }

    /// Returns `file:line`, sanitized for display.
    pub fn format_location(&self) -> String {
        format!("{}:{}", truncate_to_line(&self.file, 1000), self.line)
    }

    /// Returns the test name and `detail`, sanitized for display.
    pub fn format_description(&self) -> String {
        let detail = truncate_to_line(&self.detail, 600);
        match &self.test {
            Some(test) => format!("`{}` {detail}", truncate_to_line(test, 200)),
            None => detail,
        }
    }

    /// Returns the exemption if there is one, or else `advice`, sanitized for display.
    pub fn format_resolution(&self) -> String {
        let text = match &self.exemption {
            Some(Exemption::Spec(path)) => format!("allowed by the change to {path}"),
            Some(Exemption::Waiver(waiver)) => format!("allowed by Guard-Waiver: {waiver}"),
            None => self.advice.clone(),
        };
        truncate_to_line(&text, 1200)
    }
}

impl fmt::Display for GuardFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, class, .. } = self;
        if !self.kind.is_about_tests() {
            let (file, resolution) = (truncate_to_line(&self.file, 1000), self.format_resolution());
            return write!(f, "{id} {file} {}; {resolution}", self.format_description());
        }
        write!(
            f,
            "{id} {class} {}: {}; {}",
            self.format_location(),
            self.format_description(),
            self.format_resolution()
        )
    }
}

impl fmt::Display for FindingClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Removed => "removed",
            Self::Check => "check",
        })
    }
}

impl FindingKind {
    /// False for the kinds that are about the files that a unit adds or omits.
    pub fn is_about_tests(self) -> bool {
        self < Self::FileOmitted
    }

    pub fn default_class(self) -> FindingClass {
        match self {
            Self::SubmoduleEdited | Self::DanglingSubmodule | Self::OversizedFile => {
                FindingClass::Removed
            }
            Self::FileOmitted | Self::LargeFile | Self::ManyFiles | Self::PossibleSecret => {
                FindingClass::Check
            }
            Self::FileDeleted
            | Self::FileLeftSuite
            | Self::TestGone
            | Self::TestShadowed
            | Self::TestDisabled
            | Self::FocusAdded => FindingClass::Removed,
            Self::TestRenamed
            | Self::AssertionsDropped
            | Self::AssertionLoosened
            | Self::AssertionSwallowed
            | Self::AssertionChanged
            | Self::RowsDropped
            | Self::ConditionalSkip
            | Self::RunnerConfig
            | Self::ParseError
            | Self::NotRead => FindingClass::Check,
        }
    }

    pub fn default_advice(self) -> &'static str {
        match self {
            Self::FileDeleted => "restore the file",
            Self::FileLeftSuite => "give the file a path that the runner collects",
            Self::TestGone => "restore the test",
            Self::TestShadowed => "give each test a name of its own",
            Self::TestDisabled => "let the test run again",
            Self::FocusAdded => "remove the focus marker",
            Self::TestRenamed => "confirm that the new test proves what the old one did",
            Self::AssertionsDropped => "restore the assertion unless another proves the same",
            Self::AssertionLoosened => "assert the exact result again",
            Self::AssertionSwallowed => "let the assertion fail the test",
            Self::AssertionChanged => "confirm that the behaviour was meant to change",
            Self::RowsDropped => "restore the case unless it no longer applies",
            Self::ConditionalSkip => "confirm that the test still runs somewhere",
            Self::RunnerConfig => "confirm that every test still runs and can fail the build",
            Self::ParseError => "correct the syntax, or read the file's diff yourself",
            Self::NotRead => "read the file's diff yourself, or list it in `guard.ignore`",
            Self::FileOmitted => "confirm that the unit works without it",
            Self::SubmoduleEdited => {
                "the edit is reverted, so do without it, or ask the user to change the submodule"
            }
            Self::DanglingSubmodule => {
                "restore the base's pointer, or ask the user to fetch that commit into their clone"
            }
            Self::LargeFile => "confirm that it belongs in the repository's history",
            Self::OversizedFile => "remove it, or track it with Git LFS",
            Self::ManyFiles => "confirm that they are not build output or installed dependencies",
            Self::PossibleSecret => "confirm that the file contains no credential",
        }
    }
}
