//! A forge's API token. It is never stored, logged or passed to a child, so neither type here implements `Debug`.

#[derive(Clone)]
pub(crate) struct ApiToken {
    secret: String,
    /// The variable or command that supplied the token, for error messages.
    pub source: &'static str,
}

/// A login for git's HTTP transport.
pub(crate) struct GitCredentials {
    /// The only origin to which git may send the token.
    pub origin: String,
    pub username: &'static str,
    pub token: ApiToken,
}

impl ApiToken {
    /// Returns `None` if `text` is blank.
    pub(crate) fn new(text: &str, source: &'static str) -> Option<Self> {
        let secret = text.trim();
        if secret.is_empty() {
            return None;
        }
        crate::logging::register_secret(secret);
        Some(Self { secret: secret.into(), source })
    }

    pub(crate) fn expose_secret(&self) -> &str {
        &self.secret
    }

    pub(crate) fn redact_secret(&self, text: &str) -> String {
        // A test server's token may be a short word. That is no secret, and replacing it would corrupt the text.
        if self.secret.len() < 8 { text.into() } else { text.replace(&self.secret, "[redacted]") }
    }
}
