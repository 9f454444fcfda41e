//! The interface that ssh and Kubernetes implement.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::connection::Connection;
use super::error::RemoteError;
use super::protocol::RequestBody;
use super::step::RemoteStep;
use crate::config::SandboxConfig;
use crate::executor::job::{ChildJob, CleanupReport};
use crate::ids::{StepKey, UnitRef};

/// Provides the hosts that children run on.
pub(crate) trait HostProvider: Send + Sync {
    fn get_options(&self) -> RemoteOptions;

    /// Returns a one-line description of the hosts, or an error if no child can run.
    fn check_hosts(&self, sandbox: &SandboxConfig) -> Result<String>;

    /// Starts a host and describes it, for providers whose [`HostProvider::check_hosts`] starts
    /// none.
    fn probe_host(&self, _sandbox: &SandboxConfig) -> Result<Option<String>> {
        Ok(None)
    }

    /// Blocks until a host has a free slot, and returns its name. Returns `None` once
    /// `is_still_needed` is false.
    fn select_host(&self, job: &ChildJob, is_still_needed: &dyn Fn() -> bool) -> Option<String>;

    fn connect_to_host(&self, step: &RemoteStep) -> Result<Arc<Connection>, RemoteError>;

    /// Wakes every blocked [`HostProvider::select_host`] call. Returns the step's open connection,
    /// if any.
    fn notify_step(&self, key: &StepKey) -> Option<Arc<Connection>>;

    /// Returns the host failure that killed the step's child, if there was one.
    fn diagnose_host_failure(&self, _step: &RemoteStep) -> Option<String> {
        None
    }

    /// Deletes the remote state of a step whose result has been fetched.
    fn delete_step(&self, step: &RemoteStep) -> Result<(), RemoteError>;

    /// Frees the step's slot on its host.
    fn release_slot(&self, key: &StepKey);

    /// Removes the unit's workspaces on the hosts of `steps`. Returns true if none remains.
    fn release_workspace(&self, unit: &UnitRef, steps: &[RemoteStep]) -> Result<bool>;

    /// Removes the workspaces and Jobs that a killed runner left, without opening a connection or
    /// starting a pod.
    fn release_workspaces(&self, should_keep: &dyn Fn(&UnitRef) -> bool)
    -> Result<(), RemoteError>;

    fn clean_hosts(&self, should_keep: &dyn Fn(&UnitRef) -> bool) -> Result<CleanupReport>;
}

pub(crate) struct RemoteOptions {
    pub checkpoint_interval: Duration,
    pub connect_timeout: Duration,
    /// The number of commits of history to send. `None` sends all.
    pub history_depth: Option<u32>,
    /// The names of environment variables to send from this machine.
    pub forwarded_variables: Vec<String>,
}

/// Cleans the host behind `connection`, and prefixes each reported location with `host`.
pub(crate) fn clean_remote_host(
    connection: &Connection,
    host: &str,
    should_keep: &dyn Fn(&UnitRef) -> bool,
) -> Result<CleanupReport, RemoteError> {
    let mut units: Vec<UnitRef> = connection.send_request(RequestBody::ListUnits)?;
    units.retain(should_keep);
    let mut report: CleanupReport =
        connection.send_request(RequestBody::CleanMirror { retained_units: units })?;
    for path in report
        .removed
        .iter_mut()
        .chain(report.retained.iter_mut().map(|retained| &mut retained.location))
    {
        *path = format!("{host}:{path}");
    }
    Ok(report)
}
