//! A project's gates and set-up commands: from the config, otherwise detected from its files.

mod ci;
mod directory;
mod dotnet;
mod go;
mod javascript;
mod jvm;
mod make;
mod omissions;
mod php;
mod pins;
mod projects;
mod python;
mod ruby;
mod rust;
mod shell;
mod toolchain;

use anyhow::Result;

use self::ci::CiConfig;
use self::directory::Directory;
pub(crate) use self::omissions::{OmittedStep, list_omitted_steps};
pub(crate) use self::pins::list_toolchain_pins;
use self::toolchain::Toolchain;
use super::{Config, Gate};
use crate::git::Git;
use crate::ids::CommitId;

/// Returns the configured gates, or those detected in the tree of `commit`.
pub(crate) fn resolve_gates(git: &Git, config: &Config, commit: &CommitId) -> Result<Vec<Gate>> {
    Ok(match &config.gates {
        Some(gates) => gates.iter().map(|(name, command)| Gate::new(name, command)).collect(),
        None => load_toolchains(git, commit)?.iter().flat_map(Toolchain::list_gates).collect(),
    })
}

/// Returns the configured set-up commands, or those detected in the tree of `commit`.
pub(crate) fn resolve_setup_commands(
    git: &Git,
    config: &Config,
    commit: &CommitId,
) -> Result<Vec<String>> {
    Ok(match &config.setup {
        Some(commands) => commands.clone(),
        None => {
            load_toolchains(git, commit)?.iter().filter_map(Toolchain::get_setup_command).collect()
        }
    })
}

fn load_toolchains(git: &Git, commit: &CommitId) -> Result<Vec<Toolchain>> {
    let root = Directory::open_root(git, commit)?;
    projects::detect_toolchains(&root, &CiConfig::load(&root)?)
}
