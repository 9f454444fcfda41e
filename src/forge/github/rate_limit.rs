//! Recognizes GitHub's rate limit responses.

use http::{HeaderMap, StatusCode};
use jiff::{SignedDuration, Timestamp};

/// The delay that GitHub's documentation prescribes if a response names no time.
pub(crate) const DEFAULT_RATE_LIMIT_DELAY: SignedDuration = SignedDuration::from_secs(60);
const MAX_DELAY_SECONDS: i64 = 24 * 3600;

/// Returns how long to wait, or `None` if the response is not a rate limit. A plain 403 is a permission error.
pub(crate) fn parse_rate_limit_delay(
    status: StatusCode,
    headers: &HeaderMap,
    message: &str,
    now: Timestamp,
) -> Option<SignedDuration> {
    // The limit on creating content is reported as a validation error.
    let is_content_limit = message.contains("submitted too quickly");
    if !is_content_limit && !matches!(status, StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS)
    {
        return None;
    }
    let get_header = |name| headers.get(name)?.to_str().ok();
    let parse_header = |name| get_header(name)?.trim().parse::<i64>().ok();
    // The reset time is on the server's clock, which may differ from `now`.
    let server_date = get_header("date").and_then(|date| jiff::fmt::rfc2822::parse(date).ok());
    let server_now = server_date.map_or(now, |date| date.timestamp()).as_second();
    let is_exhausted = parse_header("x-ratelimit-remaining") == Some(0);
    let reset_time = parse_header("x-ratelimit-reset").filter(|_| is_exhausted);
    let is_rate_limit = is_exhausted
        || is_content_limit
        || status == StatusCode::TOO_MANY_REQUESTS
        || mentions_rate_limit(message);
    let seconds = parse_header("retry-after")
        .or(reset_time.map(|reset_time| reset_time.saturating_sub(server_now)))
        .or(is_rate_limit.then_some(DEFAULT_RATE_LIMIT_DELAY.as_secs()))?;
    Some(SignedDuration::from_secs(seconds.clamp(1, MAX_DELAY_SECONDS)))
}

pub(crate) fn mentions_rate_limit(message: &str) -> bool {
    message.to_lowercase().contains("rate limit")
}

#[cfg(test)]
mod tests {
    use http::HeaderName;

    use super::*;

    fn parse_delay(status: u16, headers: &[(&'static str, &str)], message: &str) -> Option<i64> {
        let headers = headers
            .iter()
            .map(|&(name, value)| (HeaderName::from_static(name), value.parse().unwrap()));
        let (status, now) = (StatusCode::from_u16(status).unwrap(), Timestamp::from_second(1000));
        Some(parse_rate_limit_delay(status, &headers.collect(), message, now.unwrap())?.as_secs())
    }

    #[test]
    fn rate_limit_delay_follows_github_documentation() {
        let exhausted = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1300")];
        let available = [("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "1300")];
        let with_header = |header| [exhausted[0], exhausted[1], header];
        assert_eq!(parse_delay(403, &with_header(("retry-after", "7")), ""), Some(7));
        assert_eq!(parse_delay(403, &exhausted, ""), Some(300));
        let server_date = ("date", "Thu, 01 Jan 1970 00:20:00 GMT");
        assert_eq!(parse_delay(429, &with_header(server_date), ""), Some(100));
        assert_eq!(parse_delay(403, &available, "Exceeded a secondary rate limit"), Some(60));
        assert_eq!(parse_delay(429, &[], ""), Some(60));
        assert_eq!(parse_delay(403, &available, "Resource not accessible by integration"), None);
        assert_eq!(parse_delay(404, &exhausted, ""), None);
        assert_eq!(parse_delay(422, &available, "Failed: was submitted too quickly"), Some(60));
        assert_eq!(parse_delay(422, &exhausted, "Validation Failed"), None);
    }
}
