//! Cargo projects.

use anyhow::Result;

use super::ci::CiConfig;
use super::directory::Directory;
use super::toolchain::{Toolchain, find_portable_command};

pub(super) fn detect_toolchain(directory: &Directory, ci: &CiConfig) -> Result<Option<Toolchain>> {
    if !directory.contains("Cargo.toml") {
        return Ok(None);
    }
    let commands = ci.list_commands(directory);
    let test_runs: Vec<_> = commands
        .iter()
        .filter(|command| matches!(command.get_task().as_str(), "cargo test" | "cargo nextest"))
        .collect();
    // If only some runs enable all features, those may need a nightly compiler or a system library.
    let has_all_features =
        !test_runs.is_empty() && test_runs.iter().all(|command| command.has_word("--all-features"));
    let features = if has_all_features { " --all-features" } else { "" };
    let format_check = find_portable_command(&commands, "cargo fmt");
    let toolchain = Toolchain::new("cargo", format!("cargo test --workspace{features}"))
        .with_check("clippy", find_portable_command(&commands, "cargo clippy"))
        .with_check("fmt", format_check);
    let implied_tasks = ["cargo build", "cargo nextest"].map(String::from).into();
    Ok(Some(Toolchain { implied_tasks, ..toolchain }))
}
