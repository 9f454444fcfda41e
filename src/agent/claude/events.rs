//! Parses Claude Code's event stream.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::adapter::{Adapter, SessionState};
use crate::agent::billing::token_usage::UsageAccumulator;
use crate::agent::provider_error::{ProviderError, timestamp_from_seconds};

#[derive(Default)]
pub(crate) struct ClaudeAdapter {
    has_started: bool,
    /// The model and usage of the call that is currently streaming.
    current_call: Option<(String, UsageAccumulator)>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ClaudeEvent {
    System(SystemEvent),
    Assistant {
        message: ClaudeMessage,
        /// If set, Claude Code generated the message, not the model.
        error: Option<String>,
    },
    User {
        message: ClaudeMessage,
    },
    #[serde(rename = "stream_event")]
    Stream {
        event: Value,
    },
    #[serde(rename = "rate_limit_event")]
    RateLimit {
        rate_limit_info: RateLimitInfo,
    },
    ControlRequest {
        request_id: String,
        request: Value,
    },
    Result(ResultEvent),
    #[serde(alias = "control_response", alias = "control_cancel_request")]
    #[serde(alias = "command_lifecycle", alias = "keep_alive")]
    ToolProgress,
}

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
enum SystemEvent {
    Init {
        session_id: String,
    },
    ApiRetry {
        attempt: u32,
        error: String,
        error_status: Option<u64>,
    },
    CompactBoundary,
    #[serde(alias = "thinking_tokens", alias = "task_started", alias = "task_progress")]
    #[serde(alias = "task_updated", alias = "task_notification")]
    Status,
}

#[derive(Deserialize)]
struct ClaudeMessage {
    content: MessageContent,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum MessageContent {
    Text(String),
    Blocks(Vec<ContentBlock>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ContentBlock {
    Text {
        text: String,
    },
    ToolUse {
        name: String,
        input: Value,
    },
    ToolResult {
        is_error: Option<bool>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RateLimitInfo {
    status: String,
    resets_at: Option<i64>,
    #[serde(default)]
    is_using_overage: bool,
}

/// `subtype` is `success` even after an API error.
#[derive(Deserialize)]
struct ResultEvent {
    subtype: String,
    is_error: bool,
    structured_output: Option<Value>,
    api_error_status: Option<u64>,
    result: Option<String>,
    #[serde(default)]
    errors: Vec<String>,
}

pub(crate) fn build_user_message(content: &str) -> Value {
    let id = uuid::Uuid::new_v4().to_string();
    json!({"type": "user", "uuid": id, "message": {"role": "user", "content": content}})
}

impl Adapter for ClaudeAdapter {
    fn handle_event(&mut self, event: &Value, state: &mut SessionState) -> serde_json::Result<()> {
        match ClaudeEvent::deserialize(event)? {
            ClaudeEvent::System(system_event) => self.handle_system_event(system_event, state),
            ClaudeEvent::Assistant { error: Some(code), .. } => {
                classify_error_code(&code)
                    .into_iter()
                    .for_each(|provider_error| state.record_provider_error(provider_error));
            }
            ClaudeEvent::Assistant { message, .. } => {
                for block in message.into_blocks() {
                    match block {
                        ContentBlock::Text { text } => state.log_assistant_message(&text),
                        ContentBlock::ToolUse { name, input } => state.log_tool_call(&name, &input),
                        ContentBlock::ToolResult { .. } | ContentBlock::Other => {}
                    }
                }
            }
            ClaudeEvent::User { message } => {
                for block in message.into_blocks() {
                    match block {
                        ContentBlock::Text { text } => state.mark_delivered(&text),
                        ContentBlock::ToolResult { is_error: None | Some(false) } => {
                            _ = state.verify_hook_called()
                        }
                        _ => {}
                    }
                }
            }
            ClaudeEvent::Stream { event } => self.handle_stream_event(&event, state),
            ClaudeEvent::RateLimit { rate_limit_info: limit } => {
                if limit.status == "rejected" && !limit.is_using_overage {
                    state.record_provider_error(ProviderError::RateLimited(
                        limit.resets_at.and_then(timestamp_from_seconds),
                    ));
                }
            }
            ClaudeEvent::ControlRequest { request_id, request } => {
                handle_control_request(&request_id, &request, state)
            }
            ClaudeEvent::Result(result_event) => {
                self.end_call(state);
                handle_result_event(result_event, state);
            }
            ClaudeEvent::ToolProgress => {}
        }
        Ok(())
    }

    fn build_user_message(&self, content: &str) -> Option<Value> {
        self.has_started.then(|| build_user_message(content))
    }

    fn build_interrupt_message(&self) -> Option<Value> {
        let request = json!({"subtype": "interrupt"});
        let message = json!({"type": "control_request", "request_id": "stop", "request": request});
        self.has_started.then_some(message)
    }
}

impl ClaudeAdapter {
    fn handle_system_event(&mut self, event: SystemEvent, state: &mut SessionState) {
        match event {
            SystemEvent::Init { session_id } => {
                (self.has_started, state.conversation) = (true, Some(session_id));
            }
            SystemEvent::ApiRetry { attempt, error, error_status } => {
                state.log_retry(&error);
                // The first retry after an authentication error uses a refreshed token.
                let provider_error = classify_error_code(&error)
                    .or_else(|| ProviderError::from_failure(error_status));
                if let Some(provider_error) = provider_error.filter(|&provider_error| {
                    provider_error != ProviderError::Unauthorized || attempt > 1
                }) {
                    state.record_provider_error(provider_error);
                }
            }
            SystemEvent::CompactBoundary => state.log_note("the conversation was compacted"),
            SystemEvent::Status => {}
        }
    }

    /// Only the raw stream has the usage of each call: a message's usage is provisional, and a
    /// result's cost includes earlier steps.
    fn handle_stream_event(&mut self, event: &Value, state: &mut SessionState) {
        if event["type"] == "message_start" {
            self.end_call(state);
            state.record_call_start();
            let model = event["message"]["model"].as_str().unwrap_or_default();
            self.current_call = Some((model.to_owned(), UsageAccumulator::default()));
        }
        if let Some((_, usage)) = &mut self.current_call {
            usage.merge_event(event);
        }
        if event["type"] == "message_stop" {
            self.end_call(state);
        }
    }

    fn end_call(&mut self, state: &mut SessionState) {
        if let Some((model, usage)) = self.current_call.take() {
            state.record_call_end(&model, usage.into_token_counts());
        }
    }
}

impl ClaudeMessage {
    fn into_blocks(self) -> Vec<ContentBlock> {
        match self.content {
            MessageContent::Text(text) => vec![ContentBlock::Text { text }],
            MessageContent::Blocks(blocks) => blocks,
        }
    }
}

/// Claude Code requests permission only after the hook has allowed the call.
fn handle_control_request(id: &str, request: &Value, state: &mut SessionState) {
    let response = if request["subtype"] == "can_use_tool" && state.verify_hook_called() {
        let allow = json!({"behavior": "allow", "updatedInput": request["input"]});
        json!({"subtype": "success", "request_id": id, "response": allow})
    } else {
        state.log_note(&format!("declined Claude Code's request {}", request["subtype"]));
        json!({"subtype": "error", "request_id": id, "error": "shipctl declines this request"})
    };
    state.send_json(&json!({"type": "control_response", "response": response}));
}

fn handle_result_event(result_event: ResultEvent, state: &mut SessionState) {
    state.result = result_event.structured_output.map(|result| result.to_string());
    if result_event.is_error && result_event.subtype != "error_max_structured_output_retries" {
        let reason = result_event
            .result
            .into_iter()
            .chain(result_event.errors)
            .next()
            .unwrap_or(result_event.subtype);
        state.record_failure(
            &reason,
            result_event.api_error_status.and_then(ProviderError::from_status),
        );
    }
    state.end_turn();
}

fn classify_error_code(code: &str) -> Option<ProviderError> {
    match code {
        "rate_limit" => Some(ProviderError::RateLimited(None)),
        "authentication_failed" | "oauth_org_not_allowed" => Some(ProviderError::Unauthorized),
        "billing_error" => Some(ProviderError::InsufficientCredit),
        "model_not_found" => Some(ProviderError::ModelNotFound),
        _ => None,
    }
}
