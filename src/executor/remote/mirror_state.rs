//! The runner's cache of the contents of a host's mirror.

use crate::ids::CommitId;

/// Only the newest heads are used as common commits, so the cost of a step does not grow during a
/// run.
const MAX_HEADS: usize = 32;

/// What the host's mirror is known to contain.
#[derive(Default)]
pub(crate) struct MirrorState {
    /// Newest last. `None` until the host has been queried.
    pub heads: Option<Vec<CommitId>>,
    pub has_tags: bool,
}

impl MirrorState {
    pub(crate) fn add_head(&mut self, commit: &CommitId) {
        if let Some(heads) = self.heads.as_mut().filter(|heads| !heads.contains(commit)) {
            heads.push(commit.clone());
            heads.drain(..heads.len().saturating_sub(MAX_HEADS));
        }
    }
}
