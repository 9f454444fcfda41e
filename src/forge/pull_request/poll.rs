//! Polls the status of waiting and terminated units, within a share of the forge's rate limits.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::context::ForgeContext;
use super::rate_limiter::PollRateLimiter;
use super::status::read_status;
use super::ttl_cache::TtlCache;
use crate::forge::client::RequestCounts;
use crate::forge::lock::lock_ignoring_poison;
use crate::ids::BranchName;
use crate::model::ForgeStatus;
use crate::unit::Unit;

pub(crate) struct StatusPoller {
    rate_limiter: PollRateLimiter,
    /// The `updated_at` of the most recently updated pull requests, by number. All units share one request a minute.
    recent_updates: TtlCache<(), HashMap<u64, Option<Timestamp>>>,
}

impl StatusPoller {
    pub(crate) fn new() -> Self {
        Self {
            rate_limiter: PollRateLimiter::new(Instant::now()),
            recent_updates: TtlCache::new(Duration::from_mins(1)),
        }
    }

    /// Reads the unit's status, or returns `previous` if the rate limiter does not allow the requests.
    pub(crate) fn poll_status(
        &self,
        context: &ForgeContext,
        unit: &Unit,
        base: &BranchName,
        previous: &ForgeStatus,
    ) -> Result<ForgeStatus> {
        let (now, is_idle) = (Instant::now(), !unit.get_state().is_active());
        let is_allowed = self.rate_limiter.allows_burst(now)
            && (!is_idle
                || self.rate_limiter.allows_idle_poll(now)
                || self.is_updated(context, previous)?);
        if !is_allowed {
            tracing::debug!(unit = %unit.name, is_idle, "forge poll skipped by the rate limiter");
            return Ok(previous.clone());
        }
        let counts = Arc::new(RequestCounts::default());
        let status = read_status(&context.with_request_counts(counts.clone()), unit, base);
        self.rate_limiter.record_requests(&counts, is_idle);
        tracing::debug!(
            unit = %unit.name,
            is_idle,
            requests = counts.sent.load(Ordering::Relaxed),
            charged_requests = counts.charged.load(Ordering::Relaxed),
            is_changed = status.as_ref().ok().map(|status| status != previous),
            "polled the forge"
        );
        status
    }

    /// Whether the shared listing shows an update to the pull request since its status was last read.
    fn is_updated(&self, context: &ForgeContext, previous: &ForgeStatus) -> Result<bool> {
        let Some(pull_request) = &previous.pull_request else { return Ok(false) };
        let recent_updates = self.recent_updates.get_or_fetch((), || {
            let recent = context.client.list_recent_pull_requests()?;
            anyhow::Ok(recent.iter().map(|details| (details.number, details.updated_at)).collect())
        })?;
        let Some(updated_at) = recent_updates.get(&pull_request.number) else { return Ok(false) };
        let last_read_updates = lock_ignoring_poison(&context.cache.last_read_updates);
        Ok(last_read_updates.get(&pull_request.number).is_none_or(|read| read < updated_at))
    }
}
