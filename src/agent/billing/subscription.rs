//! A subscription login that stays in the supervisor. The model proxy adds its access token to each
//! call.
//!
//! The user's own agent program refreshes the tokens, so that it applies its locks and its storage.
//! A refresh token is single-use, so supervisors also take a lock and refresh once between them.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::agent::json::{get_trimmed_string, select_members};
use crate::logging::{self, LogError};

/// Shorter than the five minutes before expiry within which the agents agree to refresh.
const MIN_VALIDITY: SignedDuration = SignedDuration::from_mins(3);
/// pi recognizes a subscription's token by this prefix.
const ANTHROPIC_TOKEN_PREFIX: &str = "sk-ant-oat";
const OPENAI_ACCOUNT_CLAIM: &str = "https://api.openai.com/auth";

/// Does not implement `Debug`, so that the token cannot be logged.
#[derive(Clone)]
pub(crate) struct AccessToken {
    pub value: String,
    pub expiry: Option<Timestamp>,
}

/// The storage of one agent's login.
pub(crate) trait TokenStore: Send + Sync {
    fn read_token(&self) -> Result<AccessToken>;

    /// Runs the agent so that it refreshes the stored tokens.
    fn refresh_tokens(&self) -> Result<()>;
}

pub(crate) struct SubscriptionLogin {
    store: Box<dyn TokenStore>,
    /// The agent's configuration directory, which is locked during a refresh.
    lock_directory: PathBuf,
    cached_token: Mutex<Option<AccessToken>>,
}

impl AccessToken {
    /// `expiry_millis` is a Unix time in milliseconds.
    pub(crate) fn from_json(value: &Value, expiry_millis: &Value) -> Result<Self> {
        Ok(Self {
            value: get_trimmed_string(value).context("the login has no access token")?,
            expiry: expiry_millis
                .as_f64()
                .and_then(|millis| Timestamp::from_millisecond(millis as i64).ok()),
        })
    }
}

impl SubscriptionLogin {
    pub(crate) fn new(store: impl TokenStore + 'static, lock_directory: PathBuf) -> Self {
        Self { store: Box::new(store), lock_directory, cached_token: Mutex::default() }
    }

    /// Returns the access token, and refreshes it first if it is about to expire or equals
    /// `rejected_token`. It blocks. If the refresh fails, the provider judges the old token.
    pub(crate) fn get_token(&self, rejected_token: Option<&str>) -> Result<String> {
        let is_usable = |token: &AccessToken| {
            Some(token.value.as_str()) != rejected_token
                && token.expiry.is_none_or(|expiry| expiry > Timestamp::now() + MIN_VALIDITY)
        };
        let mut cached_token = self.cached_token.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(token) = cached_token.as_ref().filter(|token| is_usable(token)) {
            return Ok(token.value.clone());
        }
        let _lock = self.lock_store().ok_or_log("lock the agent's configuration directory");
        let mut token = self.store.read_token()?;
        if !is_usable(&token) {
            tracing::debug!(expiry = ?token.expiry, "refreshing the login");
            self.store.refresh_tokens().ok_or_log("refresh the login");
            token = self.store.read_token()?;
        }
        logging::register_secret(&token.value);
        Ok(cached_token.insert(token).value.clone())
    }

    fn lock_store(&self) -> std::io::Result<File> {
        let directory = File::open(&self.lock_directory)?;
        directory.lock()?;
        Ok(directory)
    }
}

/// Returns the prefix that gives a child's bearer token the format of `token`. It holds no secret:
/// of a JWT, it keeps only the claim that names the account and its plan.
pub(crate) fn build_bearer_prefix(token: &str) -> String {
    if token.starts_with(ANTHROPIC_TOKEN_PREFIX) {
        return format!("{ANTHROPIC_TOKEN_PREFIX}01-");
    }
    let Some(claims) = parse_jwt_claims(token) else { return String::new() };
    let claims = Value::from(select_members(&claims, &[OPENAI_ACCOUNT_CLAIM]));
    format!("{}.{}.", URL_SAFE_NO_PAD.encode("{}"), URL_SAFE_NO_PAD.encode(claims.to_string()))
}

pub(crate) fn parse_jwt_claims(token: &str) -> Option<Value> {
    let payload = token.split('.').nth(1)?.trim_end_matches('=');
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering};

    use serde_json::json;

    use super::*;

    /// Holds the number of refreshes. Only the token before the first one has expired.
    struct CountingStore(Arc<AtomicU32>);

    impl TokenStore for CountingStore {
        fn read_token(&self) -> Result<AccessToken> {
            let refresh_count = self.0.load(Ordering::SeqCst);
            let expiry = if refresh_count == 0 { Timestamp::now() } else { Timestamp::MAX };
            Ok(AccessToken { value: format!("token-{refresh_count}"), expiry: Some(expiry) })
        }

        fn refresh_tokens(&self) -> Result<()> {
            self.0.fetch_add(1, Ordering::SeqCst);
            Ok(())
        }
    }

    #[test]
    fn parallel_logins_refresh_once_for_each_unusable_token() {
        let directory = tempfile::tempdir().unwrap();
        let refresh_count = Arc::new(AtomicU32::new(0));
        let logins = [(); 8].map(|()| {
            SubscriptionLogin::new(CountingStore(refresh_count.clone()), directory.path().into())
        });
        for (rejected_token, expected) in [(None, "token-1"), (Some("token-1"), "token-2")] {
            std::thread::scope(|scope| {
                for login in &logins {
                    scope.spawn(move || {
                        assert_eq!(login.get_token(rejected_token).unwrap(), expected);
                    });
                }
            });
        }
        assert_eq!(refresh_count.load(Ordering::SeqCst), 2);
    }

    #[test]
    fn bearer_prefix_keeps_only_the_account_claim() {
        let claims = json!({"email": "dev@example.com", OPENAI_ACCOUNT_CLAIM: {"id": "a"}});
        let token = format!("header.{}.signature", URL_SAFE_NO_PAD.encode(claims.to_string()));
        let prefix = build_bearer_prefix(&token);
        assert_eq!(parse_jwt_claims(&prefix), Some(json!({OPENAI_ACCOUNT_CLAIM: {"id": "a"}})));
        assert!(prefix.ends_with('.'));
        assert_eq!(build_bearer_prefix("sk-ant-oat01-dummy"), "sk-ant-oat01-");
        assert_eq!(build_bearer_prefix("dummy"), "");
    }
}
