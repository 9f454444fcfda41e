//! Diagnostic logging, enabled by `-v`, `-vv` or `SHIPCTL_LOG`.
//!
//! Every line is redacted and stripped of control characters before it reaches its sink. Events of
//! libraries are never logged, because HTTP clients trace their headers.

use std::fmt::Display;
use std::io::{self, Write};
use std::panic::Location;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use anyhow::Result;
use regex::Regex;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

use crate::error::error_with_hint;
use crate::secrets::{REDACTED, Secrets};
use crate::text::strip_control_characters;

pub(crate) const FILTER_VARIABLE: &str = "SHIPCTL_LOG";

/// Receives each log line, without a line terminator.
pub(crate) type LogSink = Arc<dyn Fn(&str) + Send + Sync>;

/// `None` writes to stderr.
static SINK: RwLock<Option<LogSink>> = RwLock::new(None);
static SECRETS: LazyLock<RwLock<Secrets>> = LazyLock::new(|| {
    let mut secrets = Secrets::default();
    std::env::vars_os().for_each(|(name, value)| secrets.add_from_variable(&name, &value, false));
    RwLock::new(secrets)
});
static URL_CREDENTIAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"://[^/\s]+@").expect("the pattern is valid"));

/// Returns the filter that `verbosity` (the number of `-v` flags) selects, or else `SHIPCTL_LOG`.
pub(crate) fn select_filter(verbosity: u8) -> Option<String> {
    match verbosity {
        0 => std::env::var(FILTER_VARIABLE).ok().filter(|filter| !filter.trim().is_empty()),
        1 => Some(LevelFilter::DEBUG.to_string()),
        _ => Some(LevelFilter::TRACE.to_string()),
    }
}

/// Enables logging for the rest of the process. `filter` is a level, or a comma-separated list of
/// `module=level`.
pub(crate) fn enable_logging(filter: &str) -> Result<()> {
    let targets = parse_filter(filter).ok_or_else(|| {
        error_with_hint(
            format!("{FILTER_VARIABLE} has the invalid value `{filter}`"),
            "use a level such as `debug` or `trace`, or a list such as `info,shipctl::git=debug`",
        )
    })?;
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(|| RedactingWriter)
        .with_ansi(false)
        .with_filter(filter_fn(|metadata| is_own_target(metadata.target())))
        .with_filter(targets);
    Ok(tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))?)
}

/// Sends later log lines to `sink`, or to stderr if it is `None`.
pub(crate) fn set_sink(sink: Option<LogSink>) {
    *SINK.write().unwrap_or_else(PoisonError::into_inner) = sink;
}

/// Redacts `secret` from later log lines. Secrets in the environment are redacted without this call.
pub(crate) fn register_secret(secret: &str) {
    SECRETS.write().unwrap_or_else(PoisonError::into_inner).add_secret(secret);
}

pub(crate) fn register_secrets(secrets: &Secrets) {
    SECRETS.write().unwrap_or_else(PoisonError::into_inner).add_all(secrets);
}

/// For errors that the caller can continue after.
pub(crate) trait LogError<T> {
    /// Like `Result::ok`, but logs the error at debug level as "cannot {action}".
    #[track_caller]
    fn ok_or_log(self, action: impl Display) -> Option<T>;
}

impl<T, E: Display> LogError<T> for Result<T, E> {
    fn ok_or_log(self, action: impl Display) -> Option<T> {
        let location = Location::caller();
        self.inspect_err(|error| tracing::debug!(%location, "cannot {action}: {error:#}")).ok()
    }
}

/// `Targets` reads any unknown word as a module name, so a misspelt level would log nothing.
fn parse_filter(filter: &str) -> Option<Targets> {
    let targets: Targets = filter.replace(' ', "").parse().ok()?;
    let is_valid = targets.iter().all(|(target, _)| is_own_target(target));
    is_valid.then_some(targets)
}

fn is_own_target(target: &str) -> bool {
    target.split("::").next() == Some(env!("CARGO_CRATE_NAME"))
}

/// The formatting layer writes each event in a single call, so no secret is split between two.
struct RedactingWriter;

impl Write for RedactingWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let mut text = String::from_utf8_lossy(event).into_owned();
        SECRETS.read().unwrap_or_else(PoisonError::into_inner).redact(&mut text);
        let text = URL_CREDENTIAL.replace_all(text.trim_end(), format!("://{REDACTED}@"));
        let line = strip_control_characters(&text.replace('\n', "\\n"));
        let sink = SINK.read().unwrap_or_else(PoisonError::into_inner).clone();
        match sink {
            Some(sink) => sink(&line),
            None => io::stderr().write_all(format!("{line}\n").as_bytes())?,
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filter_accepts_levels_and_own_modules_only() {
        for filter in ["debug", "TRACE", " info, shipctl::git=debug", "shipctl=trace"] {
            assert!(parse_filter(filter).is_some(), "{filter}");
        }
        for filter in ["debgu", "hyper=trace", "shipctl::git=loud"] {
            assert!(parse_filter(filter).is_none(), "{filter}");
        }
    }
}
