//! Classifies a provider's error response by its status, error code and headers, never by its
//! message text.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ProviderError {
    /// A rate limit, a usage limit or an outage, with the reset time if it is known.
    RateLimited(Option<Timestamp>),
    /// The API key or login was rejected.
    Unauthorized,
    /// The account has no credit left.
    InsufficientCredit,
    /// The model is not available to this account.
    ModelNotFound,
}

impl ProviderError {
    /// Classifies a failed call. `status` is `None` if the provider was unreachable.
    pub(crate) fn from_failure(status: Option<u64>) -> Option<Self> {
        status.map_or(Some(Self::RateLimited(None)), Self::from_status)
    }

    pub(crate) fn from_status(status: u64) -> Option<Self> {
        match status {
            401 | 403 => Some(Self::Unauthorized),
            402 => Some(Self::InsufficientCredit),
            404 => Some(Self::ModelNotFound),
            // An outage needs the same handling as a rate limit: a delay before the next call.
            429 | 502..=504 | 529 => Some(Self::RateLimited(None)),
            _ => None,
        }
    }

    /// Classifies an error response. `get_header` returns a response header by its lower-case name.
    pub(crate) fn from_response<'a>(
        status: u64,
        get_header: impl Fn(&str) -> Option<&'a str>,
        body: &Value,
        now: Timestamp,
    ) -> Option<Self> {
        let error = &body["error"];
        let has_code = |code: &str| error["type"] == code || error["code"] == code;
        if has_code("insufficient_quota") || has_code("billing_error") {
            return Some(Self::InsufficientCredit);
        }
        let parse_timestamp_header =
            |name| get_header(name)?.trim().parse().ok().and_then(timestamp_from_seconds);
        let find_reset_time = || {
            parse_timestamp_header("anthropic-ratelimit-unified-reset")
                .or_else(|| error["resets_at"].as_i64().and_then(timestamp_from_seconds))
                .or_else(|| parse_retry_after(get_header("retry-after")?.trim(), now))
                .or_else(|| {
                    let get_used_percent =
                        |window: &str| get_header(&format!("x-codex-{window}-used-percent"));
                    let window = ["secondary", "primary"].into_iter().find(|window| {
                        get_used_percent(window).and_then(|percent| percent.parse().ok())
                            >= Some(100.0)
                    })?;
                    get_header(&format!("x-codex-{window}-reset-at"))?
                        .parse()
                        .ok()
                        .and_then(timestamp_from_seconds)
                })
        };
        match Self::from_status(status)? {
            Self::RateLimited(_) => Some(Self::RateLimited(find_reset_time())),
            other => Some(other),
        }
    }
}

pub(crate) fn timestamp_from_seconds(unix_seconds: i64) -> Option<Timestamp> {
    Timestamp::from_second(unix_seconds).ok()
}

/// Parses a `Retry-After` header, whose `value` is either a number of seconds or a date.
fn parse_retry_after(value: &str, now: Timestamp) -> Option<Timestamp> {
    match value.parse() {
        Ok(seconds) => now.checked_add(SignedDuration::try_from_secs_f64(seconds).ok()?).ok(),
        Err(_) => Some(jiff::fmt::rfc2822::parse(value).ok()?.timestamp()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn classify_response(
        status: u64,
        headers: &[(&str, &'static str)],
        error: Value,
    ) -> Option<ProviderError> {
        let get_header = |name: &str| headers.iter().find(|pair| pair.0 == name).map(|pair| pair.1);
        ProviderError::from_response(
            status,
            get_header,
            &json!({"error": error}),
            Timestamp::UNIX_EPOCH,
        )
    }

    #[test]
    fn reset_time_is_read_from_each_header_and_body_field() {
        let expected = Some(ProviderError::RateLimited(timestamp_from_seconds(90)));
        for headers in [
            &[("retry-after", "90")][..],
            &[("retry-after", "Thu, 01 Jan 1970 00:01:30 GMT")],
            &[("retry-after", "1"), ("anthropic-ratelimit-unified-reset", "90")],
            &[("x-codex-primary-used-percent", "100.0"), ("x-codex-primary-reset-at", "90")],
        ] {
            assert_eq!(classify_response(429, headers, Value::Null), expected, "{headers:?}");
        }
        assert_eq!(classify_response(429, &[], json!({"resets_at": 90})), expected);
        assert_eq!(
            classify_response(429, &[("retry-after", "NaN")], Value::Null),
            Some(ProviderError::RateLimited(None))
        );
    }

    #[test]
    fn classification_uses_error_codes_and_ignores_messages() {
        assert_eq!(
            classify_response(429, &[], json!({"code": "insufficient_quota"})),
            Some(ProviderError::InsufficientCredit)
        );
        assert_eq!(
            classify_response(500, &[], json!({"message": "429 rate limit: log in again"})),
            None
        );
    }
}
