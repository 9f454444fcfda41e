//! Runs children under a detached supervisor, on this machine or on a remote host.
//!
//! Step directories and workspaces outlive an upgrade. Each `serde(alias)` in this module is a name
//! that 0.1.0 wrote to one of them.

mod child_log;
#[cfg(test)]
mod compatibility_tests;
mod confinement;
mod copy_patterns;
mod file_system;
mod job;
mod known_secrets;
mod lfs;
mod local;
mod network;
mod pack;
mod process_tree;
mod remote;
mod repository_settings;
pub(crate) mod sandbox;
mod source_repository;
mod step_directory;
mod supervisor;
mod supervisor_spec;
mod trace_log;
mod workspace;

use std::sync::Arc;

use anyhow::Result;

pub(crate) use self::copy_patterns::expand_copy_patterns;
pub(crate) use self::job::*;
pub(crate) use self::known_secrets::collect_known_secrets;
use self::local::LocalExecutor;
use self::remote::RemoteExecutor;
pub(crate) use self::remote::{run_pod_init, run_server};
use self::source_repository::SourceRepository;
pub(crate) use self::source_repository::get_state_home;
pub(crate) use self::supervisor::run_supervisor;
use crate::config::{ExecutorConfig, SandboxConfig};
use crate::git::Git;
use crate::ids::{StepKey, UnitRef};

/// Creates the executor that `config` selects. Step keys are unique only within a ledger, so step
/// directories are grouped by `ledger_id`.
pub(crate) fn open_executor(
    git: &Git,
    config: &ExecutorConfig,
    ledger_id: &str,
) -> Result<Arc<dyn Executor>> {
    let local = LocalExecutor::new(SourceRepository::from_git(git), ledger_id);
    let source = local.source.clone();
    let executor: Arc<dyn Executor> =
        match remote::create_host_provider(&source, config, ledger_id)? {
            Some(provider) => Arc::new(RemoteExecutor::new(local, provider)),
            None => Arc::new(local),
        };
    Ok(Arc::new(network::AllowlistExecutor::new(executor, &source)))
}

/// Returns a one-line description of where and how children run, or an error if none can run.
pub(crate) fn check_executor(
    git: &Git,
    config: &ExecutorConfig,
    sandbox: &SandboxConfig,
) -> Result<String> {
    let source = SourceRepository::from_git(git);
    match remote::create_host_provider(&source, config, "")? {
        Some(provider) => provider.check_hosts(sandbox),
        None => {
            Ok(format!("on this machine, {}", confinement::check_confinement(&source, sandbox)?))
        }
    }
}

/// Like [`check_executor`], but also starts a pod on Kubernetes, which validates the image.
pub(crate) fn probe_executor(
    git: &Git,
    config: &ExecutorConfig,
    sandbox: &SandboxConfig,
) -> Result<String> {
    let description = check_executor(git, config, sandbox)?;
    let provider = remote::create_host_provider(&SourceRepository::from_git(git), config, "")?;
    let probe_result = provider.map_or(Ok(None), |provider| provider.probe_host(sandbox))?;
    Ok(probe_result
        .map(|probe_result| format!("{description}, {probe_result}"))
        .unwrap_or(description))
}

/// Returns the current size of a child's log in bytes. [`read_log`] accepts any offset, and skips a
/// partial line.
pub(crate) fn get_log_size(git: &Git, ledger_id: &str, key: &StepKey) -> u64 {
    SourceRepository::from_git(git)
        .get_step_directory(ledger_id, key)
        .log_path()
        .metadata()
        .map_or(0, |metadata| metadata.len())
}

/// Calls `on_line` for each log line after `offset` without blocking. Returns the next offset.
pub(crate) fn read_log(
    git: &Git,
    ledger_id: &str,
    key: &StepKey,
    offset: u64,
    on_line: &mut dyn FnMut(LogLine),
) -> Result<u64> {
    child_log::read_lines(
        &SourceRepository::from_git(git).get_step_directory(ledger_id, key).log_path(),
        offset,
        on_line,
    )
}

/// Removes the workspace of each unit for which `should_keep` is false, except those that are in
/// use or hold the only copy of some work.
pub(crate) fn clean_workspaces(
    git: &Git,
    config: &ExecutorConfig,
    should_keep: &dyn Fn(&UnitRef) -> bool,
) -> Result<CleanupReport> {
    let source = SourceRepository::from_git(git);
    let mut cleaned = workspace::clean_workspaces(&source, should_keep)?;
    if let Some(provider) = remote::create_host_provider(&source, config, "")? {
        cleaned.extend(provider.clean_hosts(should_keep)?);
    }
    Ok(cleaned)
}
