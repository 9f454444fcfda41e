//! Changes that a child made in its workspace and that are not part of its commit.

use serde::{Deserialize, Serialize};

use crate::ids::CommitId;
use crate::text::truncate_to_line;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OmittedFile {
    /// Ends with `/` if it stands for many files in one directory.
    pub path: String,
    pub reason: OmissionReason,
    /// The commit, under `refs/shipctl/`, that contains the file or the submodule's patch.
    pub commit: Option<CommitId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OmissionReason {
    /// An ignore rule matches the file, or set-up created it.
    Ignored,
    /// The `copy` setting supplied the file, so it may contain secrets and is never committed.
    Copied,
    /// The path is a submodule with edits.
    Submodule,
}

impl OmittedFile {
    /// Returns why the change does not land and where it is kept, as a predicate of `path`.
    pub fn format_detail(&self) -> String {
        let cause = match self.reason {
            OmissionReason::Ignored => "was written, but git ignores it or set-up created it",
            OmissionReason::Copied => "was edited, but it comes from the `copy` setting",
            OmissionReason::Submodule => "was edited, but it is a submodule",
        };
        let location = match (&self.commit, self.reason) {
            (Some(commit), OmissionReason::Submodule) => {
                format!("a patch is kept in commit {}", commit.as_short_str())
            }
            (Some(commit), _) => format!("it is kept in commit {}", commit.as_short_str()),
            (None, _) => "it is only in the workspace".into(),
        };
        format!("{cause}, so the change will not land; {location}")
    }

    pub fn format_description(&self) -> String {
        format!("{} {}", truncate_to_line(&self.path, 300), self.format_detail())
    }
}
