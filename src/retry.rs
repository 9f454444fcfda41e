//! Retrying a blocking operation. A retry policy is an iterator of delays.

use std::fmt::Display;
use std::time::Duration;

use backon::BlockingRetryable;

/// Calls `attempt` until it succeeds, fails with an error for which `is_transient` is false, or
/// `delays` is exhausted. Sleeps for the next delay between attempts, and returns the last result.
///
/// `operation` names the attempt in the trace.
pub(crate) fn retry_with_backoff<T, E: Display>(
    operation: &str,
    delays: impl IntoIterator<Item = Duration, IntoIter: Send + Sync + Unpin>,
    is_transient: impl FnMut(&E) -> bool,
    attempt: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    attempt
        .retry(delays.into_iter())
        .when(is_transient)
        .notify(|error, delay| {
            tracing::debug!(operation, ?delay, "retrying after a transient error: {error:#}");
        })
        .call()
}

/// Generates an infinite sequence of delays that starts at `initial_delay` and doubles up to
/// `max_delay`. Bound it with `take`, or with `take_while` and a deadline.
pub(crate) fn generate_backoff_delays(
    initial_delay: Duration,
    max_delay: Duration,
) -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(initial_delay), move |delay| Some((*delay * 2).min(max_delay)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_stop_at_success_permanent_error_or_last_delay() {
        let transient = Err("transient");
        for (results, expected) in [
            ([transient, Ok(1), Ok(2), Ok(3)], Ok(1)),
            ([transient, Err("permanent"), Ok(2), Ok(3)], Err("permanent")),
            ([transient, transient, Ok(2), Ok(3)], Ok(2)),
            ([transient, transient, transient, Ok(3)], transient),
        ] {
            let mut results = results.into_iter();
            let is_transient = |error: &&str| *error == "transient";
            let attempt = || results.next().unwrap();
            let result = retry_with_backoff("test", [Duration::ZERO; 2], is_transient, attempt);
            assert_eq!(result, expected);
        }
    }

    #[test]
    fn delays_double_up_to_maximum() {
        let delays = generate_backoff_delays(Duration::from_secs(1), Duration::from_secs(5));
        assert!(delays.take(5).eq([1, 2, 4, 5, 5].map(Duration::from_secs)));
    }
}
