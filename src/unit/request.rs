//! Requests to a unit from the user or the orchestrator.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UnitRequest {
    /// Answers its question, steers its running child or reopens it.
    Reply {
        author: Author,
        text: String,
    },
    /// Retries a blocked or terminated unit.
    Reopen {
        author: Author,
    },
    /// The user requests the merge of an approved unit.
    Merge,
    Stop {
        author: Author,
    },
    Skip,
    /// The plan now marks the unit as done. Unlike `Skip`, this leaves its pull request in the
    /// merge queue.
    MarkedDone,
    /// The runner is shutting down.
    Interrupt,
}

impl UnitRequest {
    pub fn is_user_reopen(&self) -> bool {
        matches!(self, Self::Reply { author, .. } | Self::Reopen { author } if *author == Author::User)
    }
}

/// The sender of a request. Only a request from the user resets a budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    #[serde(rename = "person")]
    User,
    Orchestrator,
}

/// Why a request was rejected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestError {
    DuplicateReply,
    AlreadyDone,
    MarkedDone,
    NotApproved,
}

impl fmt::Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DuplicateReply => "already has that reply; change the text to send it again",
            Self::AlreadyDone => "is already done",
            Self::MarkedDone => "is marked as done in the plan; remove the mark to reopen it",
            Self::NotApproved => "has not passed review",
        })
    }
}
