//! Classifies remote failures by whether a retry can succeed.

use std::fmt;

use anyhow::anyhow;

/// An error in an operation on a remote host.
#[derive(Debug)]
pub(crate) enum RemoteError {
    /// A retry may succeed, as after a dropped connection.
    Transient(anyhow::Error),
    /// The user must fix the cause.
    Permanent(anyhow::Error),
    /// The step's host no longer exists. Contains the cause.
    HostLost(String),
}

impl RemoteError {
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Transient(_))
    }

    pub(crate) fn into_error(self) -> anyhow::Error {
        match self {
            Self::Transient(error) | Self::Permanent(error) => error,
            Self::HostLost(cause) => anyhow!(cause),
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for RemoteError {
    fn from(error: E) -> Self {
        Self::Permanent(error.into())
    }
}

impl fmt::Display for RemoteError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Transient(error) | Self::Permanent(error) => write!(formatter, "{error:#}"),
            Self::HostLost(cause) => formatter.write_str(cause),
        }
    }
}
