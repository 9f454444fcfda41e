//! Runs the gates. Each attempt has a new checkout, with its own services and set-up.

use anyhow::Result;

use super::early_exit::EarlyExit;
use super::locks::acquire_attempt_lock;
use super::process_monitor::ProcessMonitor;
use super::services::Services;
use super::setup::{retry_failed_setup, run_setup_commands};
use super::shell::Shell;
use crate::agent::Activity;
use crate::config::Gate;
use crate::executor::file_system::LockMode;
use crate::executor::job::JobKind;
use crate::executor::network;
use crate::executor::supervisor_spec::SupervisorSpec;
use crate::executor::workspace::seed::{self, DependencyRecorder};
use crate::executor::workspace::{CheckoutSlot, GateCheckout};
use crate::logging::LogError;
use crate::model::{ChildExit, GateResult, GateStatus};
use crate::process::get_executable_path;

/// For each gate that ran, the tail of its output if it failed.
type Failures = Vec<Option<String>>;

struct Attempt<'a> {
    spec: &'a SupervisorSpec,
    /// For a retry, the failures of the first attempt.
    previous_failures: Option<&'a Failures>,
}

pub(super) fn run_gates(spec: &SupervisorSpec, monitor: &mut ProcessMonitor) -> Result<ChildExit> {
    let gates = spec.job.kind.get_gates();
    let first_failures = Attempt { spec, previous_failures: None }.run(monitor)?;
    let mut retry_failures = Failures::new();
    for (gate, _) in gates.iter().zip(&first_failures).filter(|(_, failure)| failure.is_some()) {
        monitor.log.add_note(format!(
            "gate {} failed; retrying once, alone and in a new checkout",
            gate.name
        ));
    }
    if first_failures.iter().any(Option::is_some) {
        retry_failures = Attempt { spec, previous_failures: Some(&first_failures) }.run(monitor)?;
    }
    Ok(ChildExit::GatesFinished(combine_attempts(gates, first_failures, retry_failures)))
}

impl Attempt<'_> {
    fn run(&self, monitor: &mut ProcessMonitor) -> Result<Failures> {
        let mode =
            if self.previous_failures.is_some() { LockMode::Exclusive } else { LockMode::Shared };
        let _lock = acquire_attempt_lock(self.spec, mode, monitor)?;
        let mut slot = CheckoutSlot::acquire(self.spec)?;
        retry_failed_setup(monitor, |monitor| {
            let mut checkout = slot.create_checkout(self.spec, &mut monitor.log)?;
            let mut services = Services::default();
            let result = self.run_in_checkout(&mut checkout, &mut services, monitor);
            services.stop(monitor);
            if result.is_ok() && self.is_baseline() {
                seed::save_build_caches(&checkout.git).ok_or_log("save the build caches");
            }
            result
        })
    }

    fn run_in_checkout(
        &self,
        checkout: &mut GateCheckout,
        services: &mut Services,
        monitor: &mut ProcessMonitor,
    ) -> Result<Failures> {
        let (spec, gates) = (self.spec, self.spec.job.kind.get_gates());
        seed::restore_build_caches(&checkout.git).ok_or_log("restore the build caches");
        // The repository's hooks can be gates, and the one from `hook install` runs this executable.
        let readable_paths = [spec.source.git_dir.join("hooks"), get_executable_path()?];
        let mut shell =
            Shell::new(&checkout.confinement, &readable_paths, &uuid::Uuid::new_v4().to_string())?;
        services.start(spec, &checkout.confinement, &mut shell, monitor)?;
        network::record_setup_hosts(self.is_baseline(), || {
            let remaining_commands = self.install_dependencies(checkout, &shell, monitor)?;
            run_setup_commands(remaining_commands, &shell, monitor)
        })?;
        if gates.len() > 1 && !spec.job.setup_commands.is_empty() {
            checkout.record_tracked_files()?;
        }

        let mut failures = Failures::new();
        for gate in gates {
            if self.is_decided(&failures) {
                break;
            } else if !failures.is_empty() {
                checkout.revert_gate_changes()?;
            }
            failures.push(run_gate(gate, &shell, services, monitor)?);
        }
        if self.previous_failures.is_some()
            && let Some(output) = failures.iter_mut().flatten().next()
        {
            let note =
                checkout.describe_missing_ignored_paths().ok_or_log("compare with the workspace");
            output.extend(note.flatten().map(|note| format!("\n{note}")));
        }
        Ok(failures)
    }

    /// Runs the leading install commands of set-up, or restores their outputs from the seed.
    /// Returns the remaining commands.
    fn install_dependencies(
        &self,
        checkout: &GateCheckout,
        shell: &Shell,
        monitor: &mut ProcessMonitor,
    ) -> Result<&[String]> {
        let commands = &self.spec.job.setup_commands;
        let (install_commands, remaining_commands) =
            commands.split_at(seed::count_install_commands(commands));
        let GateCheckout { git, untracked_files, .. } = checkout;
        if install_commands.is_empty() {
            return Ok(commands);
        }
        if self.is_baseline() {
            let recorder = DependencyRecorder::start(git).ok_or_log("trace the installation");
            run_setup_commands(install_commands, shell, monitor)?;
            if let Some(Err(reason)) = recorder.map(|recorder| recorder.save(git, untracked_files))
            {
                monitor.log.add_note(format!(
                    "every gate run will install the dependencies again: {reason:#}"
                ));
            }
            checkout.refresh_index()?;
            return Ok(remaining_commands);
        }
        // A retry installs for real, so that a damaged seed cannot fail a gate twice.
        let is_restored = self.previous_failures.is_none()
            && seed::restore_dependencies(git, untracked_files)
                .ok_or_log("restore the dependencies")
                == Some(true);
        if !is_restored {
            return Ok(commands);
        }
        monitor
            .log
            .add_note("reused the baseline's dependencies: no input of the installation changed");
        Ok(remaining_commands)
    }

    /// True if a retry has repeated every failed gate, and one has failed again.
    fn is_decided(&self, failures: &Failures) -> bool {
        self.previous_failures.is_some_and(|previous_failures| {
            let (repeated, remaining) = previous_failures.split_at(failures.len());
            remaining.iter().all(Option::is_none)
                && repeated
                    .iter()
                    .zip(failures)
                    .any(|(first, second)| first.is_some() && second.is_some())
        })
    }

    fn is_baseline(&self) -> bool {
        matches!(self.spec.job.kind, JobKind::Baseline(_))
    }
}

/// Returns the tail of the gate's output if it fails.
fn run_gate(
    gate: &Gate,
    shell: &Shell,
    services: &Services,
    monitor: &mut ProcessMonitor,
) -> Result<Option<String>> {
    monitor.check_stop_request()?;
    monitor.log.add_activity(&Activity::Gate { name: gate.name.clone() });
    let result = monitor.run_process(shell.create_command(&gate.command), None)?;
    if let Some(exit) = result.forced_exit {
        return Err(EarlyExit(exit).into());
    }
    // If a service could not bind its port, the gate may have tested another checkout's server.
    let service_failure = services.describe_failure(monitor);
    if result.status.success() {
        return Ok(service_failure);
    }
    let mut output = format!("{}\n({})", result.tail.trim_end(), result.status);
    output.extend(service_failure.map(|cause| format!("\n{cause}")));
    Ok(Some(output.trim_start().to_owned()))
}

/// A gate that passed in only one of two attempts is flaky. A pass after another gate's failure
/// does not count against a later failure, because the gate then had different inputs.
fn combine_attempts(
    gates: &[Gate],
    first_failures: Failures,
    retry_failures: Failures,
) -> Vec<GateResult> {
    let mut retry_failures = retry_failures.into_iter();
    let mut has_first_attempt_failed = false;
    let combine_results = |(gate, first_failure): (&Gate, Option<String>)| {
        has_first_attempt_failed |= first_failure.is_some();
        let (status, output) = match (first_failure, retry_failures.next().flatten()) {
            (None, None) => (GateStatus::Passed, String::new()),
            (_, Some(output)) if has_first_attempt_failed => (GateStatus::Failed, output),
            (Some(output), _) | (None, Some(output)) => (GateStatus::Flaky, output),
        };
        GateResult { gate: gate.clone(), status, output }
    };
    gates.iter().zip(first_failures).map(combine_results).collect()
}
