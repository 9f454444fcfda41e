//! The comments that a unit posts to the forge and reads from it.

use serde::{Deserialize, Serialize};

use super::findings::Review;
use crate::contract::ResolvedFinding;
use crate::ids::StepKey;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ForgeComments {
    /// Comments still to be posted, in order.
    pub outbox: Vec<PendingComment>,
    /// Ids of the users' comments that have become findings or replies, or were ignored.
    pub processed_ids: Vec<String>,
}

/// A comment to post on the forge exactly once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingComment {
    /// The idempotency key: the same for every attempt, and unique to this comment.
    pub key: StepKey,
    pub body: CommentBody,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommentBody {
    Review(Review),
    Dispositions(Vec<ResolvedFinding>),
    Question(String),
    Handoff,
}
