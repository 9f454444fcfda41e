//! Errors and warnings about a plan, with their line numbers.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnostic {
    /// A fatal diagnostic stops a run before any child starts.
    #[serde(rename = "fatal")]
    pub is_fatal: bool,
    pub line: usize,
    pub cause: String,
    #[serde(rename = "fix")]
    pub hint: String,
}

/// A diagnostic with the name of its file.
pub struct LocatedDiagnostic<'a> {
    pub file: String,
    pub diagnostic: &'a Diagnostic,
}

impl Diagnostic {
    pub fn fatal(line: usize, cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { is_fatal: true, line, cause: cause.into(), hint: hint.into() }
    }

    pub fn warning(line: usize, cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { is_fatal: false, ..Self::fatal(line, cause, hint) }
    }
}

impl fmt::Display for LocatedDiagnostic<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Diagnostic { line, cause, hint, .. } = self.diagnostic;
        f.write_str(&crate::text::strip_control_characters(&format!(
            "{}:{line}: {cause}; {hint}",
            self.file
        )))
    }
}
