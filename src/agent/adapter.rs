//! The `Adapter` trait, and the agent-independent session state that adapters update.

use serde_json::Value;

use super::billing::meter::UsageMeter;
use super::billing::price::TokenCounts;
use super::provider_error::ProviderError;
use super::session::{Activity, SessionAction};
use crate::model::ChildExit;
use crate::text;

const MAX_DETAIL_LEN: usize = 2_000;

/// One agent's protocol: one JSON value per line, in both directions.
pub(crate) trait Adapter: Send {
    /// Updates `state` from `event`. Fails if the event is not recognized.
    fn handle_event(&mut self, event: &Value, state: &mut SessionState) -> serde_json::Result<()>;

    /// Builds the message that sends `content` to the agent. Returns `None` until the agent can
    /// receive it.
    fn build_user_message(&self, content: &str) -> Option<Value>;

    /// Builds the message that interrupts the current turn.
    fn build_interrupt_message(&self) -> Option<Value>;
}

pub(crate) struct SessionState {
    /// The agent's id for the conversation.
    pub conversation: Option<String>,
    pub result: Option<String>,
    /// The error message with which the agent failed.
    pub failure: Option<String>,
    /// Messages that were sent to the agent and are not yet in its conversation.
    pub undelivered_messages: Vec<String>,
    /// The agent has no work left.
    pub is_finished: bool,
    actions: Vec<SessionAction>,
    meter: UsageMeter,
    /// If true, the proxy records calls and provider errors, so the agent's reports of them are
    /// ignored.
    is_proxied: bool,
}

impl SessionState {
    pub(crate) fn new(meter: UsageMeter, is_proxied: bool) -> Self {
        Self {
            conversation: None,
            result: None,
            failure: None,
            undelivered_messages: Vec::new(),
            is_finished: false,
            actions: Vec::new(),
            meter,
            is_proxied,
        }
    }

    pub(crate) fn take_actions(&mut self) -> Vec<SessionAction> {
        std::mem::take(&mut self.actions)
    }

    pub(crate) fn send_json(&mut self, message: &Value) {
        self.actions.push(SessionAction::WriteStdin(format!("{message}\n")));
    }

    pub(crate) fn log_activity(&mut self, activity: Activity) {
        self.actions.push(SessionAction::Log(activity));
    }

    pub(crate) fn log_note(&mut self, content: &str) {
        self.log_activity(Activity::Note { text: text::truncate_to_line(content, 400) });
    }

    /// Logs that the agent is retrying a model call that failed with `cause`.
    pub(crate) fn log_retry(&mut self, cause: &str) {
        tracing::debug!(cause, "the agent is retrying a model call");
        self.log_note(&format!("retrying a model call: {cause}"));
    }

    pub(crate) fn log_assistant_message(&mut self, content: &str) {
        if !content.trim().is_empty() {
            self.log_activity(Activity::AssistantMessage { text: content.to_owned() });
        }
    }

    pub(crate) fn log_tool_call(&mut self, name: &str, input: &Value) {
        let detail_keys = ["command", "pattern", "file_path", "path", "url", "query"];
        let detail =
            detail_keys.into_iter().find_map(|name| input[name].as_str()).or(input.as_str());
        let detail = text::truncate_to_line(detail.unwrap_or_default(), MAX_DETAIL_LEN);
        self.log_activity(Activity::Tool { name: name.to_owned(), detail });
    }

    /// Returns whether the tool hook has been called, and stops the step if not. Agents skip a
    /// disabled hook silently, so a tool call without a hook call means that the policy is not
    /// enforced.
    pub(crate) fn verify_hook_called(&mut self) -> bool {
        let mut meter_state = self.meter.lock();
        if !meter_state.hook_was_called {
            let cause = "the agent ran a tool without calling shipctl's hook; check that no \
                         managed setting turns hooks off, and run `shipctl doctor`";
            meter_state.stop_with_exit(ChildExit::Blocked(cause.into()));
        }
        meter_state.hook_was_called
    }

    /// Records that the agent added `content` to its conversation.
    pub(crate) fn mark_delivered(&mut self, content: &str) {
        let previous_count = self.undelivered_messages.len();
        self.undelivered_messages.retain(|sent| !content.contains(sent));
        if self.undelivered_messages.len() < previous_count {
            // A result that precedes a message does not take it into account.
            self.result = None;
        }
    }

    pub(crate) fn record_call_start(&mut self) {
        if !self.is_proxied {
            self.meter.lock().admit_call();
        }
    }

    pub(crate) fn record_call_end(&mut self, model: &str, tokens: TokenCounts) {
        if !self.is_proxied {
            let mut meter_state = self.meter.lock();
            meter_state.record_success();
            meter_state.record_usage(model, tokens);
        }
    }

    /// Records a provider error, after which the agent may retry.
    pub(crate) fn record_provider_error(&mut self, provider_error: ProviderError) {
        if !self.is_proxied {
            self.meter.lock().record_provider_error(provider_error);
        }
    }

    /// Records a failure that the agent will not retry. An error already recorded by the proxy or
    /// an earlier event is more precise than `provider_error`, and is kept.
    pub(crate) fn record_failure(&mut self, reason: &str, provider_error: Option<ProviderError>) {
        self.failure = Some(text::truncate_to_line(reason, 600));
        let mut meter_state = self.meter.lock();
        // After shipctl stops the step, the agent's error only describes the interruption.
        if !meter_state.is_stopped() {
            meter_state.last_error = meter_state.last_error.or(provider_error);
            meter_state.log_activity(Activity::Note { text: text::truncate_to_line(reason, 400) });
        }
    }

    /// Ends the turn. Returns true if the agent must continue because messages are still
    /// undelivered.
    pub(crate) fn end_turn(&mut self) -> bool {
        let must_stop = self.failure.is_some() || self.meter.lock().is_stopped();
        self.is_finished |= must_stop || self.undelivered_messages.is_empty();
        !self.is_finished
    }
}
