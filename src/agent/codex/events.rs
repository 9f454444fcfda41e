//! Codex's app-server protocol: JSON-RPC, with one thread and usually one turn.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::agent::adapter::{Adapter, SessionState};
use crate::agent::billing::price::TokenCounts;
use crate::agent::provider_error::{ProviderError, timestamp_from_seconds};

/// Notifications that duplicate others or that only serve a user interface.
const IGNORED_METHOD_PREFIXES: [&str; 12] = [
    "account/updated",
    "hook/",
    "item/",
    "remoteControl/",
    "serverRequest/",
    "skills/",
    "thread/goal/",
    "thread/settings/",
    "thread/started",
    "thread/status/",
    "turn/diff/",
    "turn/plan/",
];
/// Warnings caused by shipctl's configuration: its hook, and its own sandbox instead of Codex's.
const EXPECTED_WARNINGS: [&str; 2] = ["bypass-hook-trust", "bubblewrap"];

pub(crate) struct CodexAdapter {
    thread_settings: Value,
    resume_id: Option<Uuid>,
    turn_settings: Value,
    prompt: String,
    model: String,
    thread_id: String,
    turn_id: Option<String>,
    /// The thread's cumulative usage. Codex may resend it unchanged.
    total_tokens: Option<CodexTokenCounts>,
    rate_limit_reset: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
enum CodexNotification {
    #[serde(rename = "turn/started")]
    TurnStarted { turn: CodexTurn },
    #[serde(rename = "turn/completed")]
    TurnCompleted { turn: CodexTurn },
    #[serde(rename = "item/started")]
    ItemStarted { item: ThreadItem },
    #[serde(rename = "item/completed")]
    ItemCompleted { item: ThreadItem },
    #[serde(rename = "thread/tokenUsage/updated")]
    TokenUsageUpdated { turn_id: String, token_usage: ThreadTokenUsage },
    #[serde(rename = "account/rateLimits/updated")]
    RateLimitsUpdated { rate_limits: RateLimitWindows },
    #[serde(rename = "error")]
    Error { error: CodexError, will_retry: bool },
    #[serde(rename = "warning", alias = "configWarning", alias = "deprecationNotice")]
    Warning {
        #[serde(alias = "summary")]
        message: String,
    },
}

#[derive(Deserialize)]
struct CodexTurn {
    id: String,
    error: Option<CodexError>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum ThreadItem {
    UserMessage {
        content: Vec<Value>,
    },
    AgentMessage {
        text: String,
        phase: Option<String>,
    },
    CommandExecution {
        command: String,
    },
    FileChange {
        changes: Vec<FileChangeEntry>,
    },
    WebSearch {
        query: String,
    },
    ContextCompaction,
    #[serde(alias = "plan", alias = "sleep", alias = "imageView")]
    Reasoning,
}

#[derive(Deserialize)]
struct FileChangeEntry {
    path: String,
}

#[derive(Deserialize)]
struct ThreadTokenUsage {
    last: CodexTokenCounts,
    total: CodexTokenCounts,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CodexTokenCounts {
    input_tokens: u64,
    cached_input_tokens: u64,
    cache_write_input_tokens: u64,
    output_tokens: u64,
}

#[derive(Deserialize)]
struct RateLimitWindows {
    primary: Option<RateLimitWindow>,
    secondary: Option<RateLimitWindow>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RateLimitWindow {
    used_percent: f64,
    resets_at: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CodexError {
    message: String,
    /// A code, or an object with one member that holds the HTTP status.
    #[serde(default)]
    codex_error_info: Value,
    additional_details: Option<String>,
}

pub(crate) fn build_initialize_request() -> Value {
    let client = json!({"name": "shipctl", "version": env!("CARGO_PKG_VERSION")});
    build_request("initialize", &json!({"clientInfo": client}))
}

/// Uses `method` as the request id, because handling a response only requires its method.
fn build_request(method: &str, params: &Value) -> Value {
    json!({"id": method, "method": method, "params": params})
}

fn build_text_input(content: &str) -> Value {
    json!([{"type": "text", "text": content}])
}

impl Adapter for CodexAdapter {
    fn handle_event(&mut self, event: &Value, state: &mut SessionState) -> serde_json::Result<()> {
        match (event.get("id"), event["method"].as_str()) {
            (Some(id), None) => self.handle_response(id.as_str().unwrap_or_default(), event, state),
            (Some(id), Some(method)) => {
                state.log_note(&format!("declined Codex's request {method}"));
                let error =
                    json!({"code": -32601, "message": "shipctl does not support this request"});
                state.send_json(&json!({"id": id, "error": error}));
            }
            (None, method) => match CodexNotification::deserialize(event) {
                Ok(notification) => self.handle_notification(notification, state),
                Err(_) if method.is_some_and(is_ignored_method) => {}
                Err(error) => return Err(error),
            },
        }
        Ok(())
    }

    fn build_user_message(&self, content: &str) -> Option<Value> {
        let (thread, turn) = (&self.thread_id, self.turn_id.as_ref()?);
        let params =
            json!({"threadId": thread, "expectedTurnId": turn, "input": build_text_input(content)});
        Some(json!({"id": Uuid::new_v4().to_string(), "method": "turn/steer", "params": params}))
    }

    fn build_interrupt_message(&self) -> Option<Value> {
        let params = json!({"threadId": self.thread_id, "turnId": self.turn_id.as_ref()?});
        Some(build_request("turn/interrupt", &params))
    }
}

fn is_ignored_method(method: &str) -> bool {
    method != "item/started"
        && IGNORED_METHOD_PREFIXES.iter().any(|prefix| method.starts_with(prefix))
}

impl CodexAdapter {
    pub(crate) fn new(
        thread_settings: Value,
        resume_id: Option<Uuid>,
        turn_settings: Value,
        prompt: String,
    ) -> Self {
        Self {
            thread_settings,
            resume_id,
            turn_settings,
            prompt,
            model: String::new(),
            thread_id: String::new(),
            turn_id: None,
            total_tokens: None,
            rate_limit_reset: None,
        }
    }

    fn handle_response(&mut self, method: &str, response: &Value, state: &mut SessionState) {
        match (method, response["error"]["message"].as_str()) {
            ("initialize", None) => {
                state.send_json(&json!({"method": "initialized"}));
                self.open_thread(state);
            }
            ("thread/start" | "thread/resume", None) => {
                let to_string = |value: &Value| value.as_str().unwrap_or_default().to_owned();
                self.model = to_string(&response["result"]["model"]);
                self.thread_id = to_string(&response["result"]["thread"]["id"]);
                state.conversation = Some(self.thread_id.clone());
                self.start_turn(&self.prompt, state);
            }
            ("thread/resume", Some(reason)) => {
                state.log_note(&format!(
                    "cannot resume the conversation, so starting from the contract: {reason}"
                ));
                self.open_thread(state);
            }
            ("initialize" | "thread/start" | "turn/start", Some(reason)) => {
                state.record_failure(reason, None);
                state.end_turn();
            }
            // Messages that arrived too late for a turn are resent when it completes.
            _ => {}
        }
    }

    fn open_thread(&mut self, state: &mut SessionState) {
        let mut params = self.thread_settings.clone();
        let Some(id) = self.resume_id.take() else {
            return state.send_json(&build_request("thread/start", &params));
        };
        params["threadId"] = id.to_string().into();
        params["excludeTurns"] = true.into();
        state.send_json(&build_request("thread/resume", &params));
    }

    fn start_turn(&self, content: &str, state: &mut SessionState) {
        let mut params = self.turn_settings.clone();
        params["threadId"] = self.thread_id.as_str().into();
        params["input"] = build_text_input(content);
        state.send_json(&build_request("turn/start", &params));
    }

    fn handle_notification(&mut self, notification: CodexNotification, state: &mut SessionState) {
        match notification {
            CodexNotification::TurnStarted { turn } => self.turn_id = Some(turn.id),
            CodexNotification::TurnCompleted { turn } => {
                self.turn_id = None;
                if let Some(error) = turn.error {
                    state.record_failure(
                        &error.message,
                        self.classify_error(&error.codex_error_info),
                    );
                }
                if state.end_turn() {
                    self.start_turn(&state.undelivered_messages.join("\n\n"), state);
                }
            }
            CodexNotification::ItemStarted { item } => handle_item_started(item, state),
            CodexNotification::ItemCompleted { item: ThreadItem::AgentMessage { text, phase } } => {
                match extract_result_json(&text).filter(|_| phase.as_deref() != Some("commentary"))
                {
                    Some(result) => state.result = Some(result.to_owned()),
                    None => state.log_assistant_message(&text),
                }
            }
            CodexNotification::ItemCompleted { .. } => {}
            CodexNotification::TokenUsageUpdated {
                turn_id,
                token_usage: ThreadTokenUsage { last, total },
            } => {
                if self.total_tokens.replace(total) != Some(total) && self.turn_id == Some(turn_id)
                {
                    state.record_call_start();
                    state.record_call_end(&self.model, last.to_token_counts());
                }
            }
            CodexNotification::RateLimitsUpdated {
                rate_limits: RateLimitWindows { primary, secondary },
            } => {
                let exhausted = [primary, secondary].into_iter().flatten();
                let exhausted = exhausted.filter(|window| window.used_percent >= 100.0);
                self.rate_limit_reset =
                    exhausted.filter_map(|window| timestamp_from_seconds(window.resets_at?)).max();
            }
            CodexNotification::Error { error, will_retry: true } => {
                let reason = error.additional_details.unwrap_or(error.message);
                state.log_retry(&reason);
            }
            CodexNotification::Error { .. } => {}
            CodexNotification::Warning { message } => {
                if !EXPECTED_WARNINGS.iter().any(|fragment| message.contains(fragment)) {
                    state.log_note(&message);
                }
            }
        }
    }

    fn classify_error(&self, info: &Value) -> Option<ProviderError> {
        let Some(code) = info.as_str() else {
            let status = info.as_object()?.values().next()?.get("httpStatusCode")?;
            return ProviderError::from_failure(status.as_u64());
        };
        match code {
            "usageLimitExceeded" | "rateLimitExceeded" => {
                Some(ProviderError::RateLimited(self.rate_limit_reset))
            }
            "serverOverloaded" => Some(ProviderError::RateLimited(None)),
            "unauthorized" => Some(ProviderError::Unauthorized),
            "modelNotFound" => Some(ProviderError::ModelNotFound),
            _ => code.ends_with("SpendLimitExceeded").then_some(ProviderError::InsufficientCredit),
        }
    }
}

fn handle_item_started(item: ThreadItem, state: &mut SessionState) {
    let (name, detail) = match item {
        ThreadItem::CommandExecution { command } => match shlex::split(&command).as_deref() {
            Some([_shell, flag, line]) if flag == "-c" => ("Bash", line.clone()),
            _ => ("Bash", command),
        },
        ThreadItem::FileChange { changes } => {
            let paths: Vec<_> = changes.into_iter().map(|change| change.path).collect();
            ("apply_patch", paths.join(" "))
        }
        // The provider runs this tool, so the hook is not called.
        ThreadItem::WebSearch { query } => return state.log_tool_call("web_search", &query.into()),
        ThreadItem::UserMessage { content } => {
            return content
                .iter()
                .filter_map(|part| part["text"].as_str())
                .for_each(|content| state.mark_delivered(content));
        }
        ThreadItem::ContextCompaction => {
            return state.log_note("the conversation is being compacted");
        }
        ThreadItem::AgentMessage { .. } | ThreadItem::Reasoning => return,
    };
    // A result that is followed by a tool call is not final.
    state.result = None;
    state.log_tool_call(name, &detail.into());
    state.verify_hook_called();
}

/// Not every provider enforces the schema, so the JSON may be inside a code fence.
fn extract_result_json(message: &str) -> Option<&str> {
    let message = message.trim();
    let fenced = message.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let unfenced = fenced.map_or(message, |inner| inner.trim_start_matches("json").trim());
    unfenced.starts_with('{').then_some(unfenced)
}

impl CodexTokenCounts {
    fn to_token_counts(self) -> TokenCounts {
        let (read, written) = (self.cached_input_tokens, self.cache_write_input_tokens);
        TokenCounts::from_inclusive_input(self.input_tokens, read, written, self.output_tokens)
    }
}
