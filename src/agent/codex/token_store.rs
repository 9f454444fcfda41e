//! Codex's ChatGPT login, in its `auth.json`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::events;
use crate::agent::billing::subscription::{self, AccessToken, TokenStore};
use crate::agent::provider_error::timestamp_from_seconds;
use crate::agent::{environment, executable};
use crate::config::BuiltinAgent;

/// The age at which Codex refreshes a token that states no expiry.
const MAX_TOKEN_AGE: SignedDuration = SignedDuration::from_hours(8 * 24);
const REFRESH_REQUEST_ID: &str = "refresh";

pub(super) struct CodexTokenStore {
    pub program: PathBuf,
}

impl TokenStore for CodexTokenStore {
    fn read_token(&self) -> Result<AccessToken> {
        let login = read_login()?;
        let token = AccessToken::from_json(&login["tokens"]["access_token"], &Value::Null)?;
        let stated_expiry = subscription::parse_jwt_claims(&token.value)
            .and_then(|claims| timestamp_from_seconds(claims["exp"].as_i64()?));
        let expiry = stated_expiry.or_else(|| {
            let refresh_time: Timestamp = login["last_refresh"].as_str()?.parse().ok()?;
            refresh_time.checked_add(MAX_TOKEN_AGE).ok()
        });
        Ok(AccessToken { expiry, ..token })
    }

    fn refresh_tokens(&self) -> Result<()> {
        let request = json!({"id": REFRESH_REQUEST_ID, "method": "account/read", "params": {"refreshToken": true}});
        let initialized = json!({"method": "initialized"});
        let input = format!("{}\n{initialized}\n{request}\n", events::build_initialize_request());
        let is_response = |line: &str| {
            serde_json::from_str::<Value>(line).is_ok_and(|event| event["id"] == REFRESH_REQUEST_ID)
        };
        let mut command = Command::new(&self.program);
        executable::query_user_command(command.arg("app-server"), Some(&input), is_response)
            .map(drop)
    }
}

pub(super) fn read_login() -> Result<Value> {
    let config_directory = environment::get_config_directory(BuiltinAgent::Codex);
    environment::read_json_file(&config_directory.join("auth.json"))
}

/// Builds a child's `auth.json`. It names the user's account, but its only token is `bearer`.
pub(super) fn build_child_login(bearer: &str) -> Result<Value> {
    let tokens = &read_login()?["tokens"];
    let id_prefix = subscription::build_bearer_prefix(tokens["id_token"].as_str().unwrap_or(""));
    Ok(json!({
        "auth_mode": "chatgpt",
        "last_refresh": Timestamp::now(),
        "tokens": {
            "access_token": bearer,
            "refresh_token": "none",
            "id_token": format!("{id_prefix}none"),
            "account_id": tokens["account_id"],
        },
    }))
}
