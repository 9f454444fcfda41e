//! Limits the share of the forge's rate limits that polling may use.
//!
//! Conditional requests exempt most polls from the hourly limit. But a pull request's ETag changes
//! with every push to its repository, so in a busy repository these token buckets bound the cost
//! for any number of waiting units.

use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::forge::client::RequestCounts;
use crate::forge::lock::lock_ignoring_poison;

pub(crate) struct PollRateLimiter {
    /// Requests that count against the hourly limit (5,000 on GitHub).
    hourly: Mutex<TokenBucket>,
    /// All requests, which count against the per-minute limit (900 on GitHub).
    burst: Mutex<TokenBucket>,
}

struct TokenBucket {
    tokens: f64,
    capacity: f64,
    refill_per_second: f64,
    refilled_at: Instant,
}

impl PollRateLimiter {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            hourly: Mutex::new(TokenBucket::new(100.0, 200.0, Duration::from_hours(1), now)),
            burst: Mutex::new(TokenBucket::new(300.0, 300.0, Duration::from_mins(1), now)),
        }
    }

    pub(crate) fn allows_burst(&self, now: Instant) -> bool {
        lock_ignoring_poison(&self.burst).has_tokens(now)
    }

    /// Whether a unit that waits for a user may be polled without evidence that its pull request
    /// changed.
    pub(crate) fn allows_idle_poll(&self, now: Instant) -> bool {
        lock_ignoring_poison(&self.hourly).has_tokens(now)
    }

    pub(crate) fn record_requests(&self, counts: &RequestCounts, is_idle: bool) {
        lock_ignoring_poison(&self.burst).tokens -= f64::from(counts.sent.load(Ordering::Relaxed));
        if is_idle {
            lock_ignoring_poison(&self.hourly).tokens -=
                f64::from(counts.charged.load(Ordering::Relaxed));
        }
    }
}

impl TokenBucket {
    fn new(capacity: f64, refill: f64, period: Duration, now: Instant) -> Self {
        Self {
            tokens: capacity,
            capacity,
            refill_per_second: refill / period.as_secs_f64(),
            refilled_at: now,
        }
    }

    fn has_tokens(&mut self, now: Instant) -> bool {
        let refill =
            now.saturating_duration_since(self.refilled_at).as_secs_f64() * self.refill_per_second;
        (self.tokens, self.refilled_at) =
            ((self.tokens + refill).min(self.capacity), now.max(self.refilled_at));
        self.tokens > 0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn twenty_idle_units_use_under_a_tenth_of_the_hourly_limit_without_etags() {
        let start = Instant::now();
        let limiter = PollRateLimiter::new(start);
        // The most expensive poll: the pull request, three lists of comments, and both kinds of
        // checks.
        let poll = RequestCounts { sent: 6.into(), charged: 6.into() };
        let (mut elapsed, mut charged) = (Duration::ZERO, 0);
        while elapsed < Duration::from_hours(1) {
            let now = start + elapsed;
            let allowed =
                (0..20).filter(|_| limiter.allows_burst(now) && limiter.allows_idle_poll(now));
            for _ in 0..allowed.count() {
                limiter.record_requests(&poll, true);
                charged += 6;
            }
            elapsed += (elapsed / 4).clamp(Duration::from_millis(250), Duration::from_mins(1));
        }
        let shared_listings = 60;
        assert!((200..500).contains(&(charged + shared_listings)), "{charged}");
    }
}
