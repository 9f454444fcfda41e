//! The errors of a forge client, classified so that the caller needs no forge-specific status or message.

use std::fmt;

use jiff::Timestamp;

use crate::model::StepError;

pub(crate) type ClientResult<T> = Result<T, ClientError>;

/// `?` converts this to an [`anyhow::Error`] that contains a [`StepError::Retryable`] where a retry can succeed.
/// That conversion is why it does not implement `std::error::Error`.
#[derive(Debug)]
pub enum ClientError {
    /// The forge processed the request and rejected it.
    Rejected(Rejection),
    RateLimited {
        until: Timestamp,
        cause: String,
    },
    /// No response arrived. A write may have taken effect.
    Unreachable(String),
    /// The forge failed or did not finish in time. A write may have taken effect.
    Unavailable(String),
    /// An error that a user must fix, such as an expired token.
    Permanent(anyhow::Error),
}

#[derive(Debug)]
pub struct Rejection {
    pub kind: RejectionKind,
    /// The forge's own explanation, on one line.
    pub message: String,
    /// The forge, the request and the status, such as `GitHub refused GET /user (403)`.
    pub context: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RejectionKind {
    NotFound,
    Forbidden,
    /// The request's content failed validation.
    Invalid,
    AlreadyExists,
    MergeMethodNotAllowed,
    MergeQueueRequired,
    /// The pull request's state is changing, so the same merge may succeed later.
    NotYetMergeable,
    Other,
}

impl ClientError {
    /// Whether it is unknown if the request took effect.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Unavailable(_))
    }

    /// Sets the kind of a rejection whose message contains any of the lowercase `phrases`.
    pub fn classify_by_message(mut self, phrases: &[&str], kind: RejectionKind) -> Self {
        if let Self::Rejected(rejection) = &mut self
            && rejection.mentions_any(phrases)
        {
            rejection.kind = kind;
        }
        self
    }
}

impl Rejection {
    /// Whether the message contains any of the lowercase `phrases`. For clients only: messages differ between forges.
    pub fn mentions_any(&self, phrases: &[&str]) -> bool {
        let message = self.message.to_lowercase();
        phrases.iter().any(|phrase| message.contains(phrase))
    }
}

pub(crate) trait ClientResultExt<T> {
    /// Converts a rejection to `None`, for a call that the server may lack or the token may not be allowed to make.
    fn ignore_rejection(self) -> ClientResult<Option<T>>;

    /// Moves a rejection to the inner result, so that `?` propagates only the other errors.
    fn split_rejection(self) -> ClientResult<Result<T, Rejection>>;
}

impl<T> ClientResultExt<T> for ClientResult<T> {
    fn ignore_rejection(self) -> ClientResult<Option<T>> {
        let result = self.split_rejection()?;
        Ok(result.inspect_err(|error| tracing::debug!(%error, "optional request rejected")).ok())
    }

    fn split_rejection(self) -> ClientResult<Result<T, Rejection>> {
        match self {
            Ok(value) => Ok(Ok(value)),
            Err(ClientError::Rejected(rejection)) => Ok(Err(rejection)),
            Err(error) => Err(error),
        }
    }
}

impl From<anyhow::Error> for ClientError {
    fn from(error: anyhow::Error) -> Self {
        Self::Permanent(error)
    }
}

impl From<ClientError> for anyhow::Error {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Rejected(rejection) => rejection.into(),
            ClientError::RateLimited { until, cause } => {
                StepError::Retryable { until: Some(until), cause }.into()
            }
            ClientError::Unreachable(cause) | ClientError::Unavailable(cause) => {
                StepError::Retryable { until: None, cause }.into()
            }
            ClientError::Permanent(error) => error,
        }
    }
}

impl fmt::Display for ClientError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(rejection) => rejection.fmt(f),
            Self::RateLimited { cause, .. }
            | Self::Unreachable(cause)
            | Self::Unavailable(cause) => f.write_str(cause),
            Self::Permanent(error) => write!(f, "{error:#}"),
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.context, self.message)
    }
}

impl std::error::Error for Rejection {}
