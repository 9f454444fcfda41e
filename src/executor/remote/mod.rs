//! Runs children on remote hosts. The server runs the local executor on a mirror of the repository.
//!
//! A [`HostProvider`] assigns each step a host and a connection. All other logic is shared by ssh
//! and Kubernetes.

mod checkout_files;
mod connection;
mod download;
mod error;
mod executor;
mod kubernetes;
mod log_replica;
mod mirror_state;
mod mutex;
mod protocol;
mod provider;
mod server;
mod ssh;
mod step;
mod upload;

use anyhow::Result;

pub(crate) use self::executor::RemoteExecutor;
use self::protocol::RequestScope;
use self::provider::HostProvider;
pub(crate) use self::server::{run_pod_init, run_server};
use super::source_repository::SourceRepository;
use crate::config::ExecutorConfig;

/// Creates the provider that `config` selects. Returns `None` for the local executor.
pub(crate) fn create_host_provider(
    source: &SourceRepository,
    config: &ExecutorConfig,
    ledger_id: &str,
) -> Result<Option<Box<dyn HostProvider>>> {
    let create_scope = || {
        anyhow::Ok(RequestScope {
            repository_id: source.remote_repository_id()?,
            ledger_id: ledger_id.into(),
        })
    };
    Ok(match config {
        ExecutorConfig::Local => None,
        ExecutorConfig::Ssh(config) => {
            Some(Box::new(ssh::SshProvider::new(config, source, create_scope()?)?))
        }
        ExecutorConfig::Kubernetes(config) => {
            Some(Box::new(kubernetes::KubernetesProvider::new(config, source, create_scope()?)?))
        }
    })
}
