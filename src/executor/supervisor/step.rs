//! Runs the processes of one step: services and set-up, then the agent or the gates.

use anyhow::Result;

use super::early_exit::{EarlyExit, get_setup_failure};
use super::gates::run_gates;
use super::process_monitor::ProcessMonitor;
use super::services::Services;
use super::setup::{retry_failed_setup, run_setup_commands};
use super::shell::Shell;
use crate::agent::{self, Activity, AgentJob, SessionPaths, SessionReport};
use crate::executor::confinement::Confinement;
use crate::executor::job::JobKind;
use crate::executor::network::ChildNetwork;
use crate::executor::supervisor_spec::SupervisorSpec;
use crate::executor::workspace::PreparedWorkspace;
use crate::model::{ChildExit, Usage};
use crate::{logging, process};

/// Stores the prepared workspace in `workspace_slot`, so that the caller saves its work even after
/// an error.
pub(crate) fn run_step(
    spec: &SupervisorSpec,
    monitor: &mut ProcessMonitor,
    workspace_slot: &mut Option<PreparedWorkspace>,
) -> Result<SessionReport> {
    let result = monitor.check_stop_request().and_then(|()| match &spec.job.kind {
        JobKind::Gates(_) | JobKind::Baseline(_) => run_gates(spec, monitor).map(build_exit_report),
        JobKind::Agent(agent_job) => {
            let prepared = workspace_slot.insert(PreparedWorkspace::new(spec, &mut monitor.log)?);
            let mut services = Services::default();
            let result = run_in_workspace(spec, agent_job, prepared, &mut services, monitor);
            services.stop(monitor);
            result
        }
    });
    result.or_else(|error| Ok(build_exit_report(error.downcast::<EarlyExit>()?.0)))
}

fn run_in_workspace(
    spec: &SupervisorSpec,
    agent_job: &AgentJob,
    prepared: &mut PreparedWorkspace,
    services: &mut Services,
    monitor: &mut ProcessMonitor,
) -> Result<SessionReport> {
    let checkout_id = prepared.confinement.working_directory.to_string_lossy();
    let mut shell = Shell::new(&prepared.confinement, &[], &checkout_id)?;
    let setup_result = retry_failed_setup(monitor, |monitor| {
        services.stop(monitor);
        services.start(spec, &prepared.confinement, &mut shell, monitor)?;
        run_workspace_setup(spec, prepared, &shell, monitor)
    });
    match setup_result {
        Err(error) if spec.job.setup_may_fail && get_setup_failure(&error).is_some() => {
            monitor.log.add_note("set-up failed; starting the agent anyway");
        }
        other => other?,
    }
    monitor.check_stop_request()?;
    let session_paths = prepared.prepare_agent_paths(monitor.create_waker())?;
    let mut report = run_agent(agent_job, &session_paths, &prepared.confinement, &shell, monitor)?;
    if let (ChildExit::Answered(_), Some(reason)) =
        (&report.exit, prepared.describe_unfinished_merge())
    {
        report.exit = ChildExit::InvalidResult(reason);
    }
    Ok(report)
}

/// Runs the set-up commands, unless they have already succeeded in this workspace.
fn run_workspace_setup(
    spec: &SupervisorSpec,
    prepared: &mut PreparedWorkspace,
    shell: &Shell,
    monitor: &mut ProcessMonitor,
) -> Result<()> {
    let Some(setup_digest) = prepared.get_pending_setup_digest()? else { return Ok(()) };
    prepared.begin_setup()?;
    let result = run_setup_commands(&spec.job.setup_commands, shell, monitor);
    prepared.finish_setup(result.is_ok().then_some(setup_digest))?;
    result
}

fn run_agent(
    agent_job: &AgentJob,
    session_paths: &SessionPaths,
    confinement: &Confinement,
    shell: &Shell,
    monitor: &mut ProcessMonitor,
) -> Result<SessionReport> {
    let network = confinement.get_or_start_network()?;
    let loopback = network.map(ChildNetwork::get_loopback).unwrap_or_default();
    let mut session = agent::open_session(agent_job, session_paths, loopback)?;
    let mut launch = session.prepare_launch()?;
    if let Some(network) = network {
        network.prepare_agent_launch(&mut launch)?;
    }
    for (name, value) in &launch.env {
        monitor.log.secrets.add_from_variable(name, value, false);
    }
    logging::register_secrets(&monitor.log.secrets);
    launch.readable_paths.extend([session_paths.readable.clone(), process::get_executable_path()?]);
    launch.writable_paths.extend([session_paths.writable.clone(), session_paths.state.clone()]);
    let mut command = confinement
        .create_launcher(&launch.readable_paths, &launch.writable_paths)?
        .create_command(&launch.program);
    command.args(launch.args).envs(shell.shared_variables.iter().cloned()).envs(launch.env);
    command.envs(launch.temp_directory_variable.zip(confinement.get_variable("TMPDIR")));

    monitor.log.add_activity(&Activity::Started);
    let process_result =
        monitor.run_process(command, Some((&mut *session, launch.initial_actions)))?;
    let mut report = session.build_report(process_result.status, &process_result.tail);
    report.exit = process_result.forced_exit.unwrap_or(report.exit);
    Ok(report)
}

pub(crate) fn build_exit_report(exit: ChildExit) -> SessionReport {
    SessionReport { exit, usage: Usage::default(), conversation: None }
}
