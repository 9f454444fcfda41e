//! One way in which a test verifies less than before.

use crate::guard::finding::FindingKind;

/// The weakenings of one test that have the same `kind` are merged into one finding.
pub(crate) struct Weakening {
    pub kind: FindingKind,
    pub line: usize,
    pub detail: String,
}
