//! The detached process that runs one step to completion, even if the runner exits.

mod background_process;
mod early_exit;
mod gates;
mod locks;
mod output;
mod process_monitor;
mod services;
mod setup;
mod shell;
mod step;
mod wakeup;

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result};

use self::process_monitor::ProcessMonitor;
use self::step::{build_exit_report, run_step};
use super::child_log::ChildLog;
use super::step_directory::{StepDirectory, SupervisorResult};
use super::supervisor_spec::SupervisorSpec;
use super::workspace::{PreparedWorkspace, SavedWork};
use super::{confinement, file_system, network, trace_log};
use crate::agent::SessionReport;
use crate::error;
use crate::logging::{self, LogError};
use crate::model::{ChildExit, ChildResult};

/// Runs the step in `step_path`. stdin is the inbox wakeup pipe, stdout the log wakeup pipe, and
/// stderr the lock file.
pub(crate) fn run_supervisor(step_path: &Path) -> Result<()> {
    nix::unistd::setsid().context("cannot detach from the runner's session")?;
    // As a subreaper, the supervisor inherits every orphaned descendant.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;

    let step_directory = StepDirectory::new(step_path.to_owned());
    trace_log::redirect_logging(&step_directory)?;
    let spec: SupervisorSpec = file_system::read_json(&step_directory.spec_path())?
        .context("the step directory has no supervisor spec")?;
    let log_pipe = std::io::stdout().as_fd().try_clone_to_owned()?;
    let mut log = ChildLog::new(File::create_new(step_directory.log_path())?, log_pipe.into());
    log.secrets = confinement::collect_environment_secrets();
    logging::register_secrets(&log.secrets);
    tracing::debug!(step = %spec.job.key, commit = %spec.job.commit, lease = ?spec.job.lease, "started the step");
    let mut monitor = ProcessMonitor::new(&step_directory, &spec, log)?;

    let mut workspace = None;
    let mut report = run_step(&spec, &mut monitor, &mut workspace).unwrap_or_else(|error| {
        build_exit_report(ChildExit::Blocked(error::format_with_hint(&error)))
    });
    let elapsed = monitor.elapsed();
    let setup_elapsed = monitor.log.get_setup_time().min(elapsed);
    if workspace.as_ref().is_some_and(PreparedWorkspace::is_deleted)
        && report.exit != ChildExit::Stopped
    {
        report.exit = ChildExit::Crashed("its workspace was deleted while it ran".into());
    }
    let saved_work =
        workspace.map_or(Ok(SavedWork::default()), |prepared| prepared.save_work(&mut monitor.log));
    if let Err(error) = &saved_work {
        monitor
            .log
            .add_note(format!("cannot save the work yet; it remains in the workspace: {error:#}"));
    }
    let network = network::report_connections(&mut report.exit, &mut monitor.log);
    monitor.log.flush();
    file_system::remove_path(&spec.temp_directory()).ok_or_log("remove the temporary directory");

    redact_exit(&mut report.exit, &monitor.log);
    let SessionReport { exit, usage, conversation } = report;
    let is_saved = saved_work.is_ok();
    let SavedWork { head, omitted_files } = saved_work.unwrap_or_default();
    tracing::debug!(exit = exit.as_str(), ?head, is_saved, ?elapsed, "finished the step");
    let result = ChildResult {
        exit,
        head,
        omitted_files,
        elapsed,
        setup_elapsed,
        usage,
        conversation_id: conversation,
        delivered_replies: monitor.delivered_replies,
        network,
    };
    file_system::write_json(&step_directory.result_path(), &SupervisorResult { result, is_saved })
}

fn redact_exit(exit: &mut ChildExit, log: &ChildLog) {
    match exit {
        ChildExit::Answered(text)
        | ChildExit::InvalidResult(text)
        | ChildExit::BudgetExceeded(text)
        | ChildExit::Crashed(text)
        | ChildExit::SetupFailed(text)
        | ChildExit::Blocked(text)
        | ChildExit::Refused(text) => log.secrets.redact(text),
        // Gate output was already redacted, before truncation.
        ChildExit::GatesFinished(_)
        | ChildExit::NoResult
        | ChildExit::Stopped
        | ChildExit::TimedOut
        | ChildExit::RateLimited { .. } => {}
    }
}
