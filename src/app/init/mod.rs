//! Detects a repository's settings, and writes its configuration and a starter plan.

mod ports;
mod settings;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub(crate) use self::settings::DetectedSettings;
use crate::config::{BuiltinAgent, CONFIG_FILE_NAME, Config, detection};
use crate::error::HintExt;
use crate::forge::RepositoryEndpoint;
use crate::git::Git;

pub(crate) const STARTER_PLAN_FILE: &str = "plan.md";

/// Returns whether the repository has a configuration file. Fails if that file is invalid.
pub(crate) fn check_existing_config(git: &Git) -> Result<bool> {
    let exists = git.root().join(CONFIG_FILE_NAME).symlink_metadata().is_ok();
    if exists {
        Config::load(git.root())?;
    }
    Ok(exists)
}

/// `agent` replaces the first built-in agent on PATH.
pub(crate) fn detect_settings(git: &Git, agent: Option<BuiltinAgent>) -> Result<DetectedSettings> {
    let defaults = Config::default();
    let is_installed = |agent: &BuiltinAgent| which::which(agent.as_str()).is_ok();
    let (setup, gates, omitted_steps) = match git.find_commit("HEAD")? {
        Some(head) => (
            detection::resolve_setup_commands(git, &defaults, &head.id)?,
            detection::resolve_gates(git, &defaults, &head.id)?,
            detection::list_omitted_steps(git, &head.id)?,
        ),
        None => Default::default(),
    };
    let endpoint = RepositoryEndpoint::detect(git, defaults.forge, &defaults.github);
    Ok(DetectedSettings {
        agent: agent.or_else(|| BuiltinAgent::ALL.into_iter().find(is_installed)),
        setup,
        gates,
        omitted_steps,
        ports: ports::detect_ports(git.root()),
        forge_repository: endpoint
            .map(|endpoint| endpoint.map(|endpoint| endpoint.repo.to_string())),
        runner_merges: false,
    })
}

pub(crate) fn write_config(git: &Git, settings: &DetectedSettings) -> Result<()> {
    create_new_file(&git.root().join(CONFIG_FILE_NAME), &settings.to_yaml())
}

pub(crate) fn get_starter_plan_path(git: &Git) -> PathBuf {
    git.root().join(STARTER_PLAN_FILE)
}

/// Writes the starter plan unless `path` exists. Returns whether it was written.
pub(crate) fn write_starter_plan(path: &Path) -> Result<bool> {
    if path.symlink_metadata().is_ok() {
        return Ok(false);
    }
    create_new_file(path, include_str!("plan.md")).map(|()| true)
}

fn create_new_file(path: &Path, text: &str) -> Result<()> {
    std::fs::File::create_new(path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
        .with_hint("check the directory's permissions, then run `shipctl init` again")
}
