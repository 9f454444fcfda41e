//! Parses and formats the commit trailer `Guard-Waiver: <path or glob> <reason>`.

use crate::config::PathPatterns;
use crate::logging::LogError;

const WAIVER_TRAILER: &str = "Guard-Waiver";

pub(crate) struct Waiver {
    /// The trailer's value, on one line.
    pub value: String,
    paths: PathPatterns,
}

/// Returns the value of each distinct, well-formed waiver in `messages`, on one line. `messages` is
/// ordered newest first, as git lists commits, and the result oldest first.
pub(crate) fn parse_waiver_values(messages: &[impl AsRef<str>]) -> Vec<String> {
    Waiver::parse_all(messages).into_iter().map(|waiver| waiver.value).collect()
}

/// Formats `value` as a trailer, without a line terminator.
pub(crate) fn format_waiver_trailer(value: &str) -> String {
    format!("{WAIVER_TRAILER}: {value}")
}

/// Formats each of `values` as a trailer, followed by a line terminator.
pub(crate) fn format_waiver_trailers(values: &[String]) -> String {
    values.iter().map(|value| format_waiver_trailer(value) + "\n").collect()
}

impl Waiver {
    /// Parses the waivers that `parse_waiver_values` describes. A trailer counts in any paragraph,
    /// because a forge's squash merge leaves each commit's trailers in the middle of the message.
    pub(crate) fn parse_all(messages: &[impl AsRef<str>]) -> Vec<Self> {
        let mut waivers = Vec::<Self>::new();
        for value in messages.iter().rev().flat_map(|message| unfold_trailers(message.as_ref())) {
            if waivers.iter().any(|waiver| waiver.value == value) {
                continue;
            }
            match Self::parse(&value) {
                Some(waiver) => waivers.push(waiver),
                None => tracing::debug!(value, "ignoring a waiver without a valid path and reason"),
            }
        }
        waivers
    }

    /// Returns the trailer that would waive `path`, with a placeholder for the reason.
    pub(crate) fn format_template(path: &str) -> String {
        let quote = if path.contains(char::is_whitespace) { "\"" } else { "" };
        format_waiver_trailer(&format!("{quote}{path}{quote} <reason>"))
    }

    pub(crate) fn covers_path(&self, path: &str) -> bool {
        self.paths.matches(path)
    }

    fn parse(value: &str) -> Option<Self> {
        let (pattern, reason) = match value.chars().next()? {
            quote @ ('"' | '\'' | '`') => value[1..].split_once(quote)?,
            _ => value.split_once(char::is_whitespace)?,
        };
        let paths = PathPatterns::new(&[pattern.trim_end_matches([':', ','])])
            .ok_or_log("parse a waiver's path pattern")?;
        (reason.contains(char::is_alphanumeric) && reason.trim() != "<reason>")
            .then(|| Self { value: value.to_owned(), paths })
    }
}

/// Returns the value of each `Guard-Waiver` trailer in `message`. As in git, the key is
/// case-insensitive, whitespace may precede the colon, and an indented line continues the value.
fn unfold_trailers(message: &str) -> Vec<String> {
    let mut values = Vec::new();
    let mut lines = message.lines().peekable();
    while let Some(line) = lines.next() {
        if let Some((key, value)) = line.split_once(':')
            && key.trim_end().eq_ignore_ascii_case(WAIVER_TRAILER)
        {
            let mut value = value.trim().to_owned();
            while let Some(continuation) = lines.next_if(|next| next.starts_with([' ', '\t'])) {
                value.extend([" ", continuation.trim()]);
            }
            values.push(value.trim().to_owned());
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_waived(message: &str, path: &str) -> bool {
        Waiver::parse_all(&[message]).iter().any(|waiver| waiver.covers_path(path))
    }

    #[test]
    fn waiver_requires_path_and_reason() {
        assert!(is_waived("x\r\n\r\nguard-waiver:  tests/a.py retired\r\n", "tests/a.py"));
        assert!(is_waived("x\n\nGuard-Waiver: tests/\n  retired\n\n* more", "tests/deep/a.py"));
        assert!(is_waived("x\n\nGuard-Waiver: \"a b/*.py\" retired", "a b/c.py"));
        assert!(!is_waived("x\n\nGuard-Waiver: tests/a.py", "tests/a.py"));
        assert!(!is_waived("x\n\nGuard-Waiver: tests/a.py -", "tests/a.py"));
        assert!(!is_waived("x\n\nGuard-Waiver: tests/a retired", "tests/a.py"));
        assert!(!is_waived(&Waiver::format_template("tests/a.py"), "tests/a.py"));
    }

    #[test]
    fn folded_trailer_and_space_before_colon_survive_a_round_trip() {
        let message = "x\n\nGuard-Waiver: a.py\n  no longer\n\tused\nGuard-Waiver : b.py retired\n";
        let values = parse_waiver_values(&[message]);
        let trailers = format_waiver_trailers(&values);
        assert_eq!(trailers, "Guard-Waiver: a.py no longer used\nGuard-Waiver: b.py retired\n");
        assert_eq!(parse_waiver_values(&[trailers]), values);
    }

    #[test]
    fn values_are_distinct_and_oldest_first() {
        let messages = ["Guard-Waiver: b.py new\nGuard-Waiver: a.py old", "Guard-Waiver: a.py old"];
        assert_eq!(parse_waiver_values(&messages), ["a.py old", "b.py new"]);
    }

    #[test]
    fn value_does_not_continue_into_the_next_message() {
        let messages = ["  indented subject", "Guard-Waiver: a.py", "  indented subject"];
        assert_eq!(parse_waiver_values(&messages), [""; 0]);
    }
}
