//! The init process of a pod. It starts no child, so a restarted or replaced pod never runs a step
//! twice. It keeps the pod running until the step has been collected.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

use crate::executor::step_directory::StepDirectory;
use crate::executor::supervisor_spec::SupervisorSpec;
use crate::executor::{file_system, process_tree};

/// Returns after SIGTERM, once the step in `step_path` has been collected.
pub(crate) fn run_pod_init(step_path: &Path) -> Result<()> {
    let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGCHLD]);
    signals.thread_block()?;
    while signals.wait()? == Signal::SIGCHLD {
        let reap_child = || waitpid(None, Some(WaitPidFlag::WNOHANG));
        while reap_child().is_ok_and(|status| status != WaitStatus::StillAlive) {}
    }
    // The pod is being evicted or deleted. The runner must download the work within the grace
    // period.
    let step_directory = StepDirectory::new(step_path.to_owned());
    if let Some(spec) = file_system::read_json::<SupervisorSpec>(&step_directory.spec_path())? {
        process_tree::terminate_supervisor(&spec.marker);
    }
    while step_directory.spec_path().exists() {
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}
