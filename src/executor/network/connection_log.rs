//! The destinations that this supervisor's step requested, in all of its sandboxes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use super::rules::{Destination, RefusalReason};

/// Bounds the size of a step's result.
const MAX_RECORDED_HOSTS: usize = 200;

static CONNECTION_LOG: LazyLock<Mutex<ConnectionLog>> = LazyLock::new(Mutex::default);

#[derive(Default)]
pub(super) struct ConnectionLog {
    pub contacted: BTreeSet<String>,
    pub refused: BTreeMap<Destination, RefusalReason>,
    /// True while a baseline's set-up runs. The allow-list does not apply to it.
    pub is_recording_setup: bool,
    pub setup_hosts: BTreeSet<String>,
    /// The ports that are forwarded to this machine. `None` if the step has no network namespace.
    pub forwarded_ports: Option<BTreeSet<u16>>,
}

pub(super) fn lock_connection_log() -> MutexGuard<'static, ConnectionLog> {
    CONNECTION_LOG.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ConnectionLog {
    pub(super) fn record_contact(&mut self, destination: &Destination) {
        tracing::debug!(%destination, "allowed a connection");
        if self.contacted.len() < MAX_RECORDED_HOSTS {
            self.contacted.insert(destination.host.to_string());
            self.setup_hosts.extend(self.is_recording_setup.then(|| destination.host.to_string()));
        }
    }

    pub(super) fn record_refusal(&mut self, destination: &Destination, reason: RefusalReason) {
        tracing::debug!(%destination, ?reason, "refused a connection");
        if self.refused.len() < MAX_RECORDED_HOSTS {
            self.refused.insert(destination.clone(), reason);
        }
    }
}
