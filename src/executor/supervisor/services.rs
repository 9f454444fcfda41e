//! Starts the job's services, and waits until they are ready.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::background_process::BackgroundProcess;
use super::early_exit::create_setup_error;
use super::locks::acquire_services_lock;
use super::process_monitor::ProcessMonitor;
use super::shell::Shell;
use crate::agent::Activity;
use crate::config::ServiceConfig;
use crate::executor::confinement::Confinement;
use crate::executor::supervisor_spec::SupervisorSpec;

const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(10);
const READY_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The services of one checkout. The owner must call [`Services::stop`].
#[derive(Default)]
pub(super) struct Services {
    processes: Vec<(String, BackgroundProcess)>,
    lock: Option<File>,
}

impl Services {
    /// Starts the services in order, each after the previous one is ready. Adds a variable with a
    /// free port for each to `shell`.
    pub(super) fn start(
        &mut self,
        spec: &SupervisorSpec,
        confinement: &Confinement,
        shell: &mut Shell,
        monitor: &mut ProcessMonitor,
    ) -> Result<()> {
        let services = &spec.job.services;
        let has_fixed_port = services
            .iter()
            .any(|(name, service)| !service.run_command.contains(&format_port_variable(name)));
        if has_fixed_port && !confinement.has_private_network() {
            self.lock = Some(acquire_services_lock(spec, monitor)?);
        }
        // All listeners are open together, so that their ports differ.
        let listeners: Vec<_> = services
            .iter()
            .map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
            .collect::<Result<_, _>>()?;
        for (name, listener) in services.keys().zip(listeners) {
            let variable = format_port_variable(name);
            shell.shared_variables.retain(|(existing, _)| *existing != variable);
            shell.shared_variables.push((variable, listener.local_addr()?.port().to_string()));
        }
        for (name, service) in services {
            monitor.check_stop_request()?;
            monitor.log.add_activity(&Activity::Setup { command: service.run_command.clone() });
            let process =
                monitor.spawn_background_process(shell.create_command(&service.run_command))?;
            self.processes.push((name.clone(), process.clone()));
            self.wait_until_ready(name, service, &process, shell, monitor)?;
        }
        Ok(())
    }

    /// Describes the first service that exited with an error. A command that starts a daemon exits
    /// with 0.
    pub(super) fn describe_failure(&self, monitor: &ProcessMonitor) -> Option<String> {
        self.processes.iter().find_map(|(name, process)| {
            let status = process.poll_status().filter(|status| !status.success())?;
            Some(format!(
                "service {name} failed ({status}):\n{}",
                process.read_tail(&monitor.log.secrets)
            ))
        })
    }

    pub(super) fn stop(&mut self, monitor: &mut ProcessMonitor) {
        monitor.stop_background_processes();
        *self = Self::default();
    }

    fn wait_until_ready(
        &self,
        name: &str,
        service: &ServiceConfig,
        process: &BackgroundProcess,
        shell: &Shell,
        monitor: &mut ProcessMonitor,
    ) -> Result<()> {
        let Some(ready_command) = &service.ready_command else { return Ok(()) };
        let start_time = Instant::now();
        let is_expired = || start_time.elapsed() >= service.ready_timeout;
        loop {
            let probe = monitor.spawn_background_process(shell.create_command(ready_command))?;
            while probe.poll_status().is_none() && !is_expired() {
                monitor.sleep(EXIT_POLL_INTERVAL)?;
            }
            if let Some(cause) = self.describe_failure(monitor) {
                return Err(create_setup_error(cause));
            } else if probe.poll_status().is_some_and(|status| status.success()) {
                return Ok(());
            } else if is_expired() {
                let timeout = humantime::format_duration(service.ready_timeout);
                let outputs =
                    [&probe, process].map(|process| process.read_tail(&monitor.log.secrets));
                return Err(create_setup_error(format!(
                    "service {name} is not ready: `{ready_command}` did not succeed within {timeout} (`services.{name}.timeout`):\n{}",
                    outputs.concat()
                )));
            }
            monitor.sleep(READY_POLL_INTERVAL)?;
        }
    }
}

fn format_port_variable(service_name: &str) -> String {
    let suffix = service_name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    format!("SHIPCTL_PORT_{}", suffix.to_ascii_uppercase())
}
