//! The usage and errors of one step, shared by the session, the policy server and the proxy.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use jiff::{SignedDuration, Timestamp};

use super::price::{PriceTiers, TokenCounts};
use crate::agent::provider_error::ProviderError;
use crate::agent::session::Activity;
use crate::model::{ChildExit, Usage};

/// The agent may wait for a rate limit that resets within this delay. A longer one ends the child,
/// which frees its slot and lease.
const MAX_AGENT_RETRY_DELAY: SignedDuration = SignedDuration::from_secs(60);
/// After this many consecutive errors the child ends and shipctl waits instead, which also delays
/// the other units.
const MAX_CONSECUTIVE_ERRORS: u32 = 3;

/// The limits of one step, and the price of its calls.
pub(crate) struct UsageLimits {
    pub max_turns: Option<u32>,
    /// `None` under a subscription.
    pub remaining_usd: Option<f64>,
    /// Overrides the list price for every call.
    pub rates: Option<PriceTiers>,
}

#[derive(Clone)]
pub(crate) struct UsageMeter(Arc<Mutex<MeterState>>);

pub(crate) struct MeterState {
    pub usage: Usage,
    /// The number of model calls that succeeded or are in progress.
    pub call_count: u32,
    pub had_successful_call: bool,
    pub hook_was_called: bool,
    /// The provider's latest error. A successful call clears it.
    pub last_error: Option<ProviderError>,
    /// Set once the child must stop.
    pub stop_reason: Option<SessionStopReason>,
    consecutive_error_count: u32,
    limits: UsageLimits,
    pending_activities: Vec<Activity>,
    waker: Waker,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SessionStopReason {
    Provider(ProviderError),
    Exit(ChildExit),
}

impl UsageMeter {
    pub(crate) fn new(limits: UsageLimits, waker: Waker) -> Self {
        Self(Arc::new(Mutex::new(MeterState {
            usage: Usage::default(),
            call_count: 0,
            had_successful_call: false,
            hook_was_called: false,
            last_error: None,
            stop_reason: None,
            consecutive_error_count: 0,
            limits,
            pending_activities: Vec::new(),
            waker,
        })))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, MeterState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl MeterState {
    /// Counts a model call and returns true, unless `max_turns` or `remaining_usd` is exhausted,
    /// which stops the step.
    pub(crate) fn admit_call(&mut self) -> bool {
        if let Some(max_turns) =
            self.limits.max_turns.filter(|&max_turns| self.call_count >= max_turns)
        {
            self.stop_with_exit(ChildExit::BudgetExceeded(format!(
                "the agent reached the limit of {max_turns} turns (`max_turns`)"
            )));
        }
        if self
            .limits
            .remaining_usd
            .is_some_and(|remaining_usd| self.usage.billed_usd >= remaining_usd)
        {
            let mut cause = "the agent reached the unit's cost limit (`budget.usd`)".to_owned();
            if self.usage.unpriced {
                cause += " at an assumed rate; set the agent's `price` to count exactly";
            }
            self.stop_with_exit(ChildExit::BudgetExceeded(cause));
        }
        self.call_count += u32::from(!self.is_stopped());
        !self.is_stopped()
    }

    /// Adds the `tokens` of a successful call to `usage`.
    pub(crate) fn record_usage(&mut self, model: &str, tokens: TokenCounts) {
        let rates = self.limits.rates.clone().or_else(|| PriceTiers::find_list_price(model));
        // Every call uses tokens, so a count of zero means that the provider reported no usage.
        let cost = rates
            .filter(|_| tokens != TokenCounts::default())
            .and_then(|rates| rates.compute_cost(tokens));
        tracing::debug!(model, ?tokens, cost, "recorded a model call");
        self.usage += tokens.to_usage(cost, self.limits.remaining_usd.is_some());
        self.log_activity(Activity::Usage(self.usage));
    }

    /// Records that the provider accepted a call.
    pub(crate) fn record_success(&mut self) {
        (self.had_successful_call, self.last_error, self.consecutive_error_count) = (true, None, 0);
    }

    /// Records `provider_error`, and stops the step unless an immediate retry may succeed.
    pub(crate) fn record_provider_error(&mut self, provider_error: ProviderError) {
        let provider_error = match (provider_error, self.last_error) {
            (ProviderError::RateLimited(None), Some(previous @ ProviderError::RateLimited(_))) => {
                previous
            }
            _ => provider_error,
        };
        (self.last_error, self.consecutive_error_count) =
            (Some(provider_error), self.consecutive_error_count + 1);
        tracing::debug!(
            ?provider_error,
            consecutive_error_count = self.consecutive_error_count,
            "a model call failed"
        );
        let exceeds_retry_delay = |reset_time: Timestamp| {
            reset_time.duration_since(Timestamp::now()) > MAX_AGENT_RETRY_DELAY
        };
        match provider_error {
            ProviderError::RateLimited(reset_time)
                if !reset_time.is_some_and(exceeds_retry_delay)
                    && self.consecutive_error_count < MAX_CONSECUTIVE_ERRORS => {}
            // An agent may request a smaller model for auxiliary calls, and continue without it.
            ProviderError::ModelNotFound => {}
            _ => self.set_stop_reason(SessionStopReason::Provider(provider_error)),
        }
    }

    pub(crate) fn stop_with_exit(&mut self, exit: ChildExit) {
        self.set_stop_reason(SessionStopReason::Exit(exit));
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop_reason.is_some()
    }

    pub(crate) fn log_activity(&mut self, activity: Activity) {
        self.pending_activities.push(activity);
        self.waker.wake_by_ref();
    }

    pub(crate) fn take_activities(&mut self) -> Vec<Activity> {
        std::mem::take(&mut self.pending_activities)
    }

    /// Keeps the first `stop_reason` if called more than once.
    fn set_stop_reason(&mut self, stop_reason: SessionStopReason) {
        if self.stop_reason.is_none() {
            tracing::debug!(?stop_reason, "stopping the session");
            self.stop_reason = Some(stop_reason);
        }
        self.waker.wake_by_ref();
    }
}
