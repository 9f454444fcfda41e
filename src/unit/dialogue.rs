//! Questions from a unit, and replies to it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Dialogue {
    /// The unanswered question. No agent starts while there is one.
    pub question: Option<Question>,
    /// Append-only, because running children refer to replies by their 1-based number.
    pub replies: Vec<Reply>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    pub kind: QuestionKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QuestionKind {
    /// An agent asks for a decision, which the orchestrator may also make.
    Decision,
    /// A reviewer or the plan requires a decision that only the user may make.
    UserDecision,
    Conflict,
    NoChange,
    /// Checks or a merge queue that did not finish.
    Forge,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    /// The question that was pending when the reply arrived.
    pub question: Option<String>,
    /// A writing child has received the reply and returned a valid result.
    pub is_delivered: bool,
}

impl Dialogue {
    /// Withdraws a question about checks or the merge queue, which needs no answer once the forge's
    /// state changes or the user retries.
    pub(super) fn withdraw_forge_question(&mut self) {
        self.question.take_if(|question| question.kind == QuestionKind::Forge);
    }

    /// Marks the first `prompt_reply_count` replies as delivered, and those whose 1-based number is
    /// in `delivered_numbers`.
    pub(super) fn mark_delivered(&mut self, prompt_reply_count: usize, delivered_numbers: &[u32]) {
        for (reply_number, reply) in (1..).zip(&mut self.replies) {
            reply.is_delivered |= reply_number as usize <= prompt_reply_count
                || delivered_numbers.contains(&reply_number);
        }
    }
}
