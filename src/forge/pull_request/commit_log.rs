//! The commits that a branch adds to its base, read once for all checks of their messages.

use anyhow::Result;

use super::sanitize;
use crate::git::{Commit, Git};
use crate::guard::parse_waiver_values;
use crate::ids::CommitId;

pub(crate) struct CommitLog {
    /// Newest first.
    commits: Vec<Commit>,
}

impl CommitLog {
    pub(crate) fn from_range(git: &Git, base_head: &CommitId, head: &CommitId) -> Result<Self> {
        Ok(Self { commits: git.list_commits(base_head, head)? })
    }

    pub(crate) fn has_closing_keyword(&self) -> bool {
        self.commits.iter().any(|commit| sanitize::has_closing_keyword(&commit.message))
    }

    /// Returns the subject of the oldest commit that has one and is not a merge.
    pub(crate) fn find_first_subject(&self) -> Option<String> {
        let mut commits = self.commits.iter().rev().filter(|commit| commit.parents.len() < 2);
        commits.find_map(|commit| commit.message.trim().lines().next()).map(Into::into)
    }

    pub(crate) fn collect_waivers(&self) -> Vec<String> {
        parse_waivers(&self.commits)
    }

    /// Whether some waiver is only on merges and empty commits, both of which a forge's rebase drops.
    pub(crate) fn rebase_drops_waiver(&self, git: &Git) -> Result<bool> {
        let mut retained = Vec::new();
        for commit in &self.commits {
            if let [parent] = &commit.parents[..]
                && git.read_commit(parent)?.tree != commit.tree
            {
                retained.push(commit);
            }
        }
        Ok(parse_waivers(retained).len() < self.collect_waivers().len())
    }
}

/// Returns each distinct waiver's value.
fn parse_waivers<'a>(commits: impl IntoIterator<Item = &'a Commit>) -> Vec<String> {
    let messages: Vec<_> = commits.into_iter().map(|commit| &commit.message).collect();
    parse_waiver_values(&messages)
}
