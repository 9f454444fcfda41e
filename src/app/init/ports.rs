//! Finds the ports of local services in a project's Compose and `.env` files.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use yaml_serde::Value;

use crate::logging::LogError;
use crate::text::read_utf8_file;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Reads the files in `checkout`, not in a commit, because `.env` is usually untracked.
pub(super) fn detect_ports(checkout: &Path) -> BTreeSet<u16> {
    let mut ports = BTreeSet::new();
    let entries = std::fs::read_dir(checkout).ok_or_log("list the checkout");
    for entry in entries.into_iter().flatten().flatten().filter(|entry| entry.path().is_file()) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_compose_file = name.trim_start_matches("docker-").starts_with("compose.")
            && (name.ends_with(".yml") || name.ends_with(".yaml"));
        let is_env_file = name == ".env" || (name.starts_with(".env.") && !name.contains("prod"));
        if (is_compose_file || is_env_file)
            && let Some(text) =
                read_utf8_file(&entry.path(), MAX_FILE_BYTES).ok_or_log("read ports")
        {
            ports.extend(if is_env_file {
                parse_env_ports(&text)
            } else {
                parse_compose_ports(&text)
            });
        }
    }
    ports.remove(&0);
    ports
}

/// Returns the published TCP ports. A service with `build` is the project itself, not a dependency.
fn parse_compose_ports(text: &str) -> Vec<u16> {
    static PUBLISHED_PORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:^|:|:-|\w-)([0-9]+)\}?:[0-9]+(?:/tcp)?$").expect("the pattern is valid")
    });
    let document: Value =
        yaml_serde::from_str(text).ok_or_log("parse a Compose file").unwrap_or_default();
    let services =
        document["services"].as_mapping().into_iter().flat_map(|services| services.values());
    let mappings = services
        .filter(|service| service["build"].is_null())
        .filter_map(|service| service["ports"].as_sequence())
        .flatten();
    let parse_mapping = |mapping: &Value| match (mapping.as_str(), &mapping["published"]) {
        (Some(text), _) => PUBLISHED_PORT.captures(text)?[1].parse().ok(),
        (None, Value::String(port)) => port.parse().ok(),
        (None, port) => port.as_u64()?.try_into().ok(),
    };
    mappings.filter_map(parse_mapping).collect()
}

/// Returns the ports of loopback addresses and of `*_PORT` variables. `PORT` is the project's own.
fn parse_env_ports(text: &str) -> Vec<u16> {
    static PORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?:\blocalhost:|\b127\.0\.0\.1:|\[::1\]:|(?:_|\bPG)PORT\s*=\s*["']?)([0-9]+)"#,
        )
        .expect("the pattern is valid")
    });
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines
        .flat_map(|line| PORT.captures_iter(line))
        .filter_map(|captures| captures[1].parse().ok())
        .collect()
}
