//! pi's RPC protocol.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::adapter::{Adapter, SessionState};
use crate::agent::billing::price::TokenCounts;
use crate::agent::provider_error::ProviderError;

/// The tool that `extension.js` registers, with which the model submits its result.
pub(crate) const RESULT_TOOL: &str = "submit_result";

#[derive(Default)]
pub(crate) struct PiAdapter {
    has_started: bool,
    /// The error of the latest call. A successful retry clears it.
    last_error: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum PiEvent {
    Response {
        command: String,
        error: Option<String>,
        data: Option<Value>,
    },
    AgentStart,
    MessageEnd {
        message: PiMessage,
    },
    ToolExecutionStart {
        tool_name: String,
        args: Value,
    },
    ToolExecutionEnd {
        tool_name: String,
        is_error: bool,
        result: Value,
    },
    AutoRetryStart {
        error_message: String,
    },
    CompactionEnd {
        result: Option<CompactionResult>,
    },
    ExtensionUiRequest {
        message: String,
    },
    ExtensionError {
        error: String,
    },
    /// Sent once, whereas `agent_end` is repeated for each retry.
    AgentSettled,
    #[serde(alias = "turn_start", alias = "turn_end", alias = "agent_end")]
    #[serde(alias = "message_start", alias = "tool_execution_update", alias = "queue_update")]
    #[serde(alias = "entry_appended", alias = "auto_retry_end", alias = "compaction_start")]
    MessageUpdate,
}

#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum PiMessage {
    Assistant {
        content: Value,
        model: String,
        usage: PiTokenCounts,
        stop_reason: String,
        error_message: Option<String>,
    },
    User {
        content: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct CompactionResult {
    usage: Option<PiTokenCounts>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PiTokenCounts {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
}

/// A provider's error response, as reported by `extension.js`.
#[derive(Deserialize)]
struct HttpErrorReport {
    status: u64,
    headers: HashMap<String, String>,
}

/// Builds a message that steers the current run, or starts one if none is in progress.
pub(crate) fn build_prompt_message(content: &str) -> Value {
    json!({"type": "prompt", "message": content, "streamingBehavior": "steer"})
}

impl PiAdapter {
    fn handle_message(&mut self, message: PiMessage, state: &mut SessionState) {
        match message {
            PiMessage::Assistant { content, model, usage, stop_reason, error_message } => {
                state.log_assistant_message(&extract_text(&content));
                self.last_error = error_message.filter(|_| stop_reason == "error");
                if usage.to_token_counts() != TokenCounts::default()
                    || matches!(&*stop_reason, "stop" | "toolUse")
                {
                    state.record_call_start();
                    state.record_call_end(&model, usage.to_token_counts());
                }
            }
            PiMessage::User { content } => state.mark_delivered(&extract_text(&content)),
            PiMessage::Other => {}
        }
    }
}

impl Adapter for PiAdapter {
    fn handle_event(&mut self, event: &Value, state: &mut SessionState) -> serde_json::Result<()> {
        match PiEvent::deserialize(event)? {
            PiEvent::Response { command, error: Some(reason), .. } if command == "prompt" => {
                state.record_failure(&reason, None);
                state.end_turn();
            }
            PiEvent::Response { command, data: Some(rpc_state), .. } if command == "get_state" => {
                state.conversation = rpc_state["sessionId"].as_str().map(str::to_owned);
            }
            PiEvent::AgentStart => {
                self.has_started = true;
                state.send_json(&json!({"type": "get_state"}));
            }
            PiEvent::MessageEnd { message } => self.handle_message(message, state),
            PiEvent::ToolExecutionStart { tool_name, args } => {
                state.log_tool_call(&tool_name, &args)
            }
            PiEvent::ToolExecutionEnd { tool_name, is_error: false, result } => {
                if state.verify_hook_called() && tool_name == RESULT_TOOL {
                    state.result = Some(result["details"].to_string());
                }
            }
            PiEvent::AutoRetryStart { error_message } => {
                state.log_retry(&error_message);
            }
            PiEvent::CompactionEnd { result: Some(CompactionResult { usage }) } => {
                state.log_note("the conversation was compacted");
                state.record_call_end("", usage.unwrap_or_default().to_token_counts());
            }
            PiEvent::ExtensionUiRequest { message } => {
                let HttpErrorReport { status, headers } = serde_json::from_str(&message)?;
                let get_header = |name: &str| headers.get(name).map(String::as_str);
                let provider_error = ProviderError::from_response(
                    status,
                    get_header,
                    &Value::Null,
                    Timestamp::now(),
                );
                provider_error
                    .into_iter()
                    .for_each(|provider_error| state.record_provider_error(provider_error));
            }
            PiEvent::ExtensionError { error } => {
                state.log_note(&format!("pi's extension failed: {error}"))
            }
            PiEvent::AgentSettled => {
                if let Some(reason) = self.last_error.take() {
                    state.record_failure(&reason, None);
                }
                state.end_turn();
            }
            PiEvent::Response { .. }
            | PiEvent::ToolExecutionEnd { .. }
            | PiEvent::CompactionEnd { .. }
            | PiEvent::MessageUpdate => {}
        }
        Ok(())
    }

    fn build_user_message(&self, content: &str) -> Option<Value> {
        self.has_started.then(|| build_prompt_message(content))
    }

    fn build_interrupt_message(&self) -> Option<Value> {
        self.has_started.then(|| json!({"type": "abort"}))
    }
}

/// Returns the text of `content`, which is a string or a list of blocks.
fn extract_text(content: &Value) -> String {
    let blocks =
        content.as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
}

impl PiTokenCounts {
    fn to_token_counts(&self) -> TokenCounts {
        let Self { input, output, cache_read, cache_write } = *self;
        TokenCounts { input, output, cache_read, cache_write, cache_write_hour: 0 }
    }
}
