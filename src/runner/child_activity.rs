//! A running child's latest action and usage, accumulated from its log.

use crate::agent::Activity;
use crate::model::Usage;
use crate::text::truncate_to_line;

#[derive(Default)]
pub(crate) struct ChildActivity {
    /// The child's latest action, truncated to one line.
    pub last_action: String,
    /// The child's usage so far. The ledger records it only when the child exits.
    pub usage: Usage,
}

impl ChildActivity {
    pub(crate) fn record_activity(&mut self, activity: &Activity) {
        if let Activity::Usage(usage) = activity {
            self.usage = *usage;
        } else if let Some(action) =
            describe_activity(activity).filter(|action| action.contains(char::is_alphanumeric))
        {
            self.last_action = truncate_to_line(&action[..action.floor_char_boundary(400)], 200);
        }
    }
}

/// Returns `None` for activity that is not displayed: the start marker and usage updates.
pub(crate) fn describe_activity(activity: &Activity) -> Option<String> {
    Some(match activity {
        Activity::Started | Activity::Usage(_) => return None,
        Activity::Setup { command } => format!("$ {command}"),
        Activity::Gate { name } => format!("gate: {name}"),
        Activity::Output { text }
        | Activity::AssistantMessage { text }
        | Activity::Note { text } => text.clone(),
        Activity::Tool { name, detail } => format!("{name} {detail}"),
        Activity::ToolDenied { tool, reason } => format!("refused {tool}: {reason}"),
    })
}
