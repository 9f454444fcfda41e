//! Errors that carry a hint: the action that the user should take next.

use std::fmt;

/// Creates an error with the message `cause` and the next action `hint`.
pub(crate) fn error_with_hint(cause: impl fmt::Display, hint: impl Into<String>) -> anyhow::Error {
    HintedError { cause: cause.to_string(), hint: hint.into() }.into()
}

/// Returns the hint attached to `error`, if any.
pub(crate) fn get_hint(error: &anyhow::Error) -> Option<&str> {
    error.downcast_ref::<HintedError>().map(|hinted| hinted.hint.as_str())
}

/// Formats the cause chain of `error` and its hint as a single string.
pub(crate) fn format_with_hint(error: &anyhow::Error) -> String {
    match get_hint(error) {
        Some(hint) => format!("{error:#}; {hint}"),
        None => format!("{error:#}"),
    }
}

/// Attaches a hint to the error of a `Result`.
pub(crate) trait HintExt<T> {
    /// Attaches `hint` unless the error already has one: a hint closer to the cause is more
    /// specific.
    fn with_hint(self, hint: impl Into<String>) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> HintExt<T> for Result<T, E> {
    fn with_hint(self, hint: impl Into<String>) -> anyhow::Result<T> {
        self.map_err(Into::into).map_err(|error| {
            if get_hint(&error).is_some() {
                error
            } else {
                error_with_hint(format!("{error:#}"), hint)
            }
        })
    }
}

#[derive(Debug)]
struct HintedError {
    cause: String,
    hint: String,
}

impl fmt::Display for HintedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for HintedError {}
