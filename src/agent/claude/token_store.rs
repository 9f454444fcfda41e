//! Claude Code's subscription login: in the keychain on macOS, and otherwise in a file.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::agent::billing::subscription::{AccessToken, TokenStore};
use crate::agent::{environment, executable};
use crate::config::BuiltinAgent;
use crate::local_server::LocalServer;
use crate::logging::LogError;

const ENTRY_KEY: &str = "claudeAiOauth";

pub(super) struct ClaudeTokenStore {
    pub program: PathBuf,
}

impl ClaudeTokenStore {
    /// Returns `Value::Null` if there is no login. Like Claude Code, it prefers the keychain,
    /// because the file may be left over from an earlier login.
    pub(super) fn read_entry(&self) -> Result<Value> {
        let keychain_item = read_keychain_item("-credentials").and_then(|text| {
            serde_json::from_str::<Value>(&text).ok_or_log("parse Claude Code's keychain item")
        });
        let config_directory = environment::get_config_directory(BuiltinAgent::Claude);
        let credentials = match keychain_item {
            Some(item) if item[ENTRY_KEY].is_object() => item,
            _ => environment::read_json_file(&config_directory.join(".credentials.json"))?,
        };
        Ok(credentials[ENTRY_KEY].clone())
    }
}

impl TokenStore for ClaudeTokenStore {
    fn read_token(&self) -> Result<AccessToken> {
        let entry = self.read_entry()?;
        AccessToken::from_json(&entry["accessToken"], &entry["expiresAt"])
    }

    /// Claude Code has no command for this, but refreshes before a model call. That call goes to a
    /// local port that closes each connection, so no model runs.
    fn refresh_tokens(&self) -> Result<()> {
        let server = LocalServer::default();
        let port = server.bind_port(|_stream| async {})?;
        let flags = "--print --no-session-persistence --setting-sources= --strict-mcp-config \
                     --disable-slash-commands --tools= refresh";
        let mut command = Command::new(&self.program);
        command
            .args(flags.split(' '))
            .env("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{port}"))
            .env("CLAUDE_CODE_MAX_RETRIES", "0")
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
            .envs(environment::build_no_proxy_variables())
            .env_remove("ANTHROPIC_API_KEY")
            .env_remove("ANTHROPIC_AUTH_TOKEN");
        executable::query_user_command(&mut command, None, |_| false).map(drop)
    }
}

/// Returns the API key of a Console login, if it is in the keychain.
pub(super) fn read_keychain_api_key() -> Option<String> {
    read_keychain_item("")
}

/// Claude Code writes the item with `security`, so reading it with `security` shows no prompt.
fn read_keychain_item(name_suffix: &str) -> Option<String> {
    if !cfg!(target_os = "macos") {
        return None;
    }
    let directory_override = environment::get_config_directory_override(BuiltinAgent::Claude);
    let mut command = Command::new("/usr/bin/security");
    command.args(["find-generic-password", "-w", "-s"]);
    command.arg(format_keychain_service(name_suffix, directory_override.as_deref()));
    let text = executable::query_user_command(&mut command, None, |_| false);
    text.ok_or_log("read the keychain").filter(|text| !text.is_empty())
}

fn format_keychain_service(name_suffix: &str, directory_override: Option<&Path>) -> String {
    let suffix = directory_override.map(|directory| {
        let digest = Sha256::digest(directory.as_os_str().as_encoded_bytes());
        format!("-{:08x}", u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]))
    });
    format!("Claude Code{name_suffix}{}", suffix.unwrap_or_default())
}
