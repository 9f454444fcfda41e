//! The agents' configuration directories, files and environment variables on this machine.

use std::env;
use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::fcntl::OFlag;
use serde_json::Value;
use url::Url;

use crate::config::{AgentConfig, BuiltinAgent};
use crate::error::HintExt;
use crate::home::{expand_tilde, get_home_directory};
use crate::logging::LogError;
use crate::text;

pub(super) const MAX_SETTINGS_BYTES: u64 = 100_000_000;
const MAX_CHILD_FILE_BYTES: u64 = 1_000_000;

/// Lists the files and directories that hold agents' logins, whether or not they exist. No child
/// can read them unless its [`super::LaunchSpec`] lists them.
pub(crate) fn list_login_paths() -> Vec<PathBuf> {
    let default_paths =
        [".claude", ".claude.json", ".codex", ".pi", ".gemini", ".local/share/opencode"];
    let mut paths: Vec<_> =
        default_paths.iter().map(|name| get_home_directory().join(name)).collect();
    paths.extend(BuiltinAgent::ALL.into_iter().filter_map(get_config_directory_override));
    paths
}

/// Returns the directory in which `agent` stores the user's login and settings.
pub(super) fn get_config_directory(agent: BuiltinAgent) -> PathBuf {
    get_config_directory_override(agent).unwrap_or_else(|| match agent {
        BuiltinAgent::Claude => get_home_directory().join(".claude"),
        BuiltinAgent::Codex => get_home_directory().join(".codex"),
        BuiltinAgent::Pi => get_home_directory().join(".pi/agent"),
    })
}

/// Returns the configuration directory of `agent` if an environment variable overrides the default.
pub(super) fn get_config_directory_override(agent: BuiltinAgent) -> Option<PathBuf> {
    let name = match agent {
        BuiltinAgent::Claude => "CLAUDE_CONFIG_DIR",
        BuiltinAgent::Codex => "CODEX_HOME",
        BuiltinAgent::Pi => "PI_CODING_AGENT_DIR",
    };
    get_variable(name).map(|path| expand_tilde(Path::new(&path)))
}

/// Reads one of the user's JSON files. Returns `Value::Null` if it is missing or empty.
pub(super) fn read_json_file(path: &Path) -> Result<Value> {
    let text =
        if path.exists() { text::read_utf8_file(path, MAX_SETTINGS_BYTES)? } else { String::new() };
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    let parsed = serde_json::from_str(&text);
    parsed
        .with_context(|| format!("{} is not JSON", path.display()))
        .with_hint("correct the syntax error")
}

/// Reads a file that a child wrote. The supervisor is not sandboxed, so this neither follows a
/// symlink nor blocks on a FIFO.
pub(super) fn read_child_file(path: &Path) -> Result<Option<String>> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata => ensure!(metadata?.is_file(), "not a regular file"),
    }
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
    let file = OpenOptions::new().read(true).custom_flags(flags.bits()).open(path)?;
    let mut bytes = Vec::new();
    file.take(MAX_CHILD_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_CHILD_FILE_BYTES,
        "the file exceeds the limit of {MAX_CHILD_FILE_BYTES} bytes"
    );
    let text = text::normalize_text(&String::from_utf8_lossy(&bytes)).into_owned();
    Ok(Some(text).filter(|text| !text.trim().is_empty()))
}

/// Builds the `NO_PROXY` variables that make calls to the model proxy bypass the user's web proxy.
pub(super) fn build_no_proxy_variables() -> [(OsString, OsString); 2] {
    let names = ["NO_PROXY", "no_proxy"];
    let hosts = match names.into_iter().find_map(get_variable) {
        Some(wildcard) if wildcard == "*" => wildcard,
        Some(hosts) => format!("{hosts},127.0.0.1"),
        None => "127.0.0.1".into(),
    };
    names.map(|name| (name.into(), hosts.as_str().into()))
}

/// Returns the variables in `config.env` that are set.
pub(super) fn collect_granted_variables(config: &AgentConfig) -> Vec<(OsString, OsString)> {
    config.env.iter().filter_map(|name| Some((name.into(), env::var_os(name)?))).collect()
}

/// Finds the http and https URLs in the values of `variables`, which may be JSON documents.
pub(super) fn find_urls_in_variables(variables: &[(OsString, OsString)]) -> Vec<Url> {
    let values = variables.iter().filter_map(|(_, value)| value.to_str());
    let words = values.flat_map(|value| value.split(['"', '\'', ',', ' ', '\n']));
    let urls = words.filter_map(|word| Url::parse(word).ok());
    urls.filter(|url| matches!(url.scheme(), "http" | "https")).collect()
}

/// Returns the paths in `config.write`. The sandbox can only grant existing paths, so each missing
/// one is created as a directory.
pub(super) fn create_granted_paths(config: &AgentConfig) -> Vec<PathBuf> {
    let paths = config.write.iter().map(|path| expand_tilde(path));
    paths
        .inspect(|path| {
            fs::create_dir_all(path).ok_or_log(format_args!("create {}", path.display()));
        })
        .collect()
}

/// Returns the trimmed value of the variable `name`, or `None` if it is unset or empty.
pub(super) fn get_variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
