//! Human-readable formats for times, counts, costs and shell arguments.

use std::path::Path;
use std::sync::LazyLock;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::model::Usage;
pub(crate) use crate::text::pluralize;

static LOCAL_TIME_ZONE: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);

/// Formats `timestamp` in the local time zone with the `strftime` pattern `format`.
pub(crate) fn format_local_time(timestamp: Timestamp, format: &str) -> String {
    to_local_time(timestamp).strftime(format).to_string()
}

pub(crate) fn to_local_time(timestamp: Timestamp) -> ZonedDateTime {
    timestamp.to_zoned_datetime(LOCAL_TIME_ZONE.clone())
}

pub(crate) fn format_duration(seconds: f64) -> String {
    match seconds as u64 {
        0 => "<1s".into(),
        total @ ..60 => format!("{total}s"),
        total @ ..3600 => format!("{}m{:02}s", total / 60, total % 60),
        total => format!("{}h{:02}m", total / 3600, total / 60 % 60),
    }
}

/// Formats a total of `seconds`, with the part that `setup_time` took listed separately.
pub(crate) fn format_time_with_setup(seconds: f64, setup_time: std::time::Duration) -> String {
    if setup_time.is_zero() {
        return format_duration(seconds);
    }
    let setup_seconds = setup_time.as_secs_f64();
    let remainder = format_duration((seconds - setup_seconds).max(0.0));
    format!("{remainder} plus {} of set-up", format_duration(setup_seconds))
}

/// Joins the first `MAX_ITEMS` items, followed by the count of the rest.
pub(crate) fn format_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    const MAX_ITEMS: usize = 8;
    let mut items = items.into_iter();
    let listed: Vec<_> = items.by_ref().take(MAX_ITEMS).map(|item| item.to_string()).collect();
    match items.count() {
        0 => listed.join(", "),
        remaining_count => format!("{} and {remaining_count} more", listed.join(", ")),
    }
}

pub(crate) fn format_number(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        1000..999_500 => format!("{:.0}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

/// Returns `None` if the agent reported no tokens.
pub(crate) fn format_tokens(usage: &Usage) -> Option<String> {
    let total = usage.input_tokens + usage.cached_tokens + usage.output_tokens;
    (total > 0).then(|| format_number(total))
}

/// Formats the cost for a table column. Returns `None` if the agent reported no usage.
pub(crate) fn format_cost(usage: &Usage) -> Option<String> {
    match (usage.unpriced, usage.usd > 0.0) {
        (true, false) => Some("unknown".into()),
        (true, true) => Some(format!("{}+?", format_dollars(usage.usd))),
        (false, _) => (*usage != Usage::default()).then(|| format_dollars(usage.usd)),
    }
}

/// Formats the cost, noting unpriced calls and the amount billed to an API key.
pub(crate) fn format_billing(usage: &Usage) -> Option<String> {
    let Usage { usd, billed_usd, unpriced, .. } = *usage;
    let cost = match (unpriced, usd > 0.0) {
        (true, false) => return Some("cost unknown".into()),
        (true, true) => format!("{} and calls of unknown price", format_dollars(usd)),
        (false, _) => format_cost(usage)?,
    };
    Some(match billed_usd {
        billed if billed >= usd - 0.005 => cost,
        0.0 => format!("{cost} (not billed to an API key)"),
        billed => format!("{cost} ({} billed to an API key)", format_dollars(billed)),
    })
}

/// Formats time, tokens and cost, omitting those that are unknown.
pub(crate) fn format_usage(seconds: f64, usage: &Usage) -> Vec<String> {
    let time = (seconds > 0.0).then(|| format!("{} of work", format_duration(seconds)));
    let tokens = format_tokens(usage).map(|tokens| format!("{tokens} tokens"));
    [time, tokens, format_billing(usage)].into_iter().flatten().collect()
}

/// Quotes `word` as a single shell argument.
pub(crate) fn quote_shell_word(word: &str) -> String {
    let word = crate::text::strip_control_characters(word).replace('\n', " ");
    shlex::try_quote(&word).unwrap_or_default().into_owned()
}

/// Quotes the absolute `path` as a shell argument, relative to the current directory if it is under
/// it.
pub(crate) fn format_shell_path(path: &Path) -> String {
    let current_directory = std::env::current_dir().unwrap_or_default();
    quote_shell_word(&path.strip_prefix(current_directory).unwrap_or(path).to_string_lossy())
}

fn format_dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.005 { "<$0.01".into() } else { format!("${usd:.2}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_price_is_not_formatted_as_zero() {
        let base_usage = Usage { input_tokens: 999_700, ..Usage::default() };
        let format_both =
            |usage| [format_cost(&usage), format_billing(&usage)].map(Option::unwrap_or_default);
        assert_eq!(format_both(Usage::default()), ["", ""]);
        assert_eq!(
            format_both(Usage { unpriced: true, ..base_usage }),
            ["unknown", "cost unknown"]
        );
        assert_eq!(
            format_both(Usage { unpriced: true, usd: 1.5, billed_usd: 1.5, ..base_usage }),
            ["$1.50+?", "$1.50 and calls of unknown price"]
        );
        assert_eq!(
            format_both(Usage { usd: 0.001, billed_usd: 0.001, ..base_usage }),
            ["<$0.01", "<$0.01"]
        );
        assert_eq!(
            format_both(Usage { usd: 2.0, ..base_usage })[1],
            "$2.00 (not billed to an API key)"
        );
        assert_eq!(format_tokens(&base_usage).unwrap(), "1.0M");
    }

    #[test]
    fn durations_have_at_most_two_units() {
        assert_eq!(
            [0.4, 59.9, 61.0, 7380.0].map(format_duration),
            ["<1s", "59s", "1m01s", "2h03m"]
        );
    }
}
