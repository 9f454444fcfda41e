//! File locks between the steps of one repository. Waiting does not consume the lease.

use std::fs::File;

use anyhow::Result;

use super::process_monitor::ProcessMonitor;
use crate::executor::file_system::{self, LockMode};
use crate::executor::supervisor_spec::SupervisorSpec;
use crate::executor::workspace::get_slots_directory;

/// Every gate attempt holds this lock. A retry holds it exclusively, so that it runs alone.
pub(super) fn acquire_attempt_lock(
    spec: &SupervisorSpec,
    mode: LockMode,
    monitor: &mut ProcessMonitor,
) -> Result<File> {
    let note = match mode {
        LockMode::Shared => "waiting for another gate run's retry, which runs alone",
        LockMode::Exclusive => "waiting for other gate runs to finish",
    };
    // Holding the queue lock keeps new attempts from starving a retry.
    let _queue_lock = acquire_lock(spec, "queue.lock", LockMode::Exclusive, None, monitor)?;
    acquire_lock(spec, "attempt.lock", mode, Some(note), monitor)
}

/// Steps that share the host's loopback hold this lock while services with fixed ports run.
pub(super) fn acquire_services_lock(
    spec: &SupervisorSpec,
    monitor: &mut ProcessMonitor,
) -> Result<File> {
    let note = "waiting for another step's services to stop; \
                to run steps in parallel, make each service listen on $SHIPCTL_PORT_<NAME>";
    acquire_lock(spec, "services.lock", LockMode::Exclusive, Some(note), monitor)
}

fn acquire_lock(
    spec: &SupervisorSpec,
    file_name: &str,
    mode: LockMode,
    mut waiting_note: Option<&str>,
    monitor: &mut ProcessMonitor,
) -> Result<File> {
    let directory = get_slots_directory(&spec.source);
    file_system::create_directory(&directory)?;
    let lock = file_system::open_for_append(&directory.join(file_name))?;
    while !file_system::try_lock(&lock, mode)? {
        if let Some(note) = waiting_note.take() {
            monitor.log.add_note(note);
        }
        monitor.sleep_outside_lease()?;
    }
    Ok(lock)
}
