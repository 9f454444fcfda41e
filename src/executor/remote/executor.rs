//! Runs each step on the host that a provider assigns, and reconnects after a failure.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::connection::Connection;
use super::error::RemoteError;
use super::log_replica::LogReplica;
use super::protocol::{PollLogResponse, RequestBody, StartRequest};
use super::provider::{HostProvider, RemoteOptions};
use super::step::{RemotePhase, RemoteStep};
use super::{checkout_files, download, upload};
use crate::error::{self, HintExt};
use crate::executor::job::{ChildJob, Executor, LogLine, StopMode};
use crate::executor::local::{LocalExecutor, reconstruct_result};
use crate::executor::source_repository::format_head_ref;
use crate::executor::step_directory::{StepDirectory, SupervisorResult};
use crate::executor::{file_system, trace_log};
use crate::ids::{StepKey, UnitRef};
use crate::logging::LogError;
use crate::model::{ChildExit, ChildResult};
use crate::retry::{generate_backoff_delays, retry_with_backoff};

/// The maximum duration of one log poll. Each response also confirms that the connection is alive.
const LOG_POLL_TIMEOUT: Duration = Duration::from_secs(30);
const MIN_RETRY_DELAY: Duration = Duration::from_millis(200);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);
/// Replaces `connect_timeout` after a stop request, because the user is waiting.
const CONNECT_TIMEOUT_AFTER_STOP: Duration = Duration::from_secs(15);

pub(crate) struct RemoteExecutor {
    /// Owns the step directories, and runs any step that started before `executor` selected a
    /// remote host.
    local: LocalExecutor,
    provider: Box<dyn HostProvider>,
    options: RemoteOptions,
}

impl Executor for RemoteExecutor {
    fn start_child(&self, job: &ChildJob) -> Result<String> {
        let step_directory = self.local.get_step_directory(&job.key);
        if let Some(step) = RemoteStep::load(&step_directory)? {
            return Ok(step.host);
        } else if step_directory.log_path().exists() || step_directory.is_supervisor_running() {
            return Ok("local".into());
        }
        let Some(host) = self.provider.select_host(job, &|| !step_directory.is_stop_requested())
        else {
            return Ok("none".into());
        };
        let step = RemoteStep { job: job.clone(), host, phase: RemotePhase::Assigned };
        let save_result = file_system::create_directory(&step_directory.path)
            .and_then(|()| step.save(&step_directory));
        save_result.inspect_err(|_| self.provider.release_slot(&job.key)).map(|()| step.host)
    }

    fn follow_log(
        &self,
        key: &StepKey,
        offset: u64,
        on_line: &mut dyn FnMut(LogLine),
    ) -> Result<()> {
        let step_directory = self.local.get_step_directory(key);
        let Some(mut step) = RemoteStep::load(&step_directory)? else {
            return self.local.follow_log(key, offset, on_line);
        };
        let result = LogReplica::open(step_directory, offset, on_line).and_then(|mut log| {
            if log.step_directory.result_path().exists() {
                return Ok(());
            }
            self.retry_with_reconnect(&mut step, &mut log, |connection, step, log| {
                self.launch_child(connection, step, &log.step_directory)?;
                self.copy_log(connection, step, log)?;
                self.fetch_result(connection, step, log)
            })
            .or_else(|remote_error| self.handle_failure(&step, &log.step_directory, remote_error))
        });
        // Free the slot even on failure, since the unit may then wait for the user.
        self.provider.release_slot(key);
        result
    }

    fn send_reply(&self, key: &StepKey, reply_number: u32, text: &str) -> Result<()> {
        self.local.send_reply(key, reply_number, text).map(|()| self.forward_messages(key))
    }

    fn stop_child(&self, key: &StepKey, mode: StopMode) -> Result<()> {
        self.local.stop_child(key, mode).map(|()| self.forward_messages(key))
    }

    fn collect_result(&self, key: &StepKey) -> Result<ChildResult> {
        let step_directory = self.local.get_step_directory(key);
        if !step_directory.result_path().exists() {
            self.follow_log(key, 0, &mut |_| {})?;
        }
        if let Some(mut step) =
            RemoteStep::load(&step_directory)?.filter(|step| step.phase != RemotePhase::Deleted)
        {
            // If deletion fails, `shipctl clean` retries it.
            if self.provider.delete_step(&step).ok_or_log("delete the remote step").is_some() {
                step.set_phase(RemotePhase::Deleted, &step_directory)?;
            }
        }
        self.local.collect_result(key)
    }

    fn release_workspace(&self, unit: &UnitRef) -> Result<bool> {
        let steps = RemoteStep::load_all(
            &self.local.source.unit_steps_directory(&self.local.ledger_id, unit),
            |_| true,
        );
        Ok(self.local.release_workspace(unit)? & self.provider.release_workspace(unit, &steps)?)
    }

    fn release_workspaces(&self, should_keep: &dyn Fn(&UnitRef) -> bool) -> Result<()> {
        self.local.release_workspaces(should_keep)?;
        self.provider.release_workspaces(should_keep).map_err(RemoteError::into_error)
    }
}

impl RemoteExecutor {
    pub(crate) fn new(local: LocalExecutor, provider: Box<dyn HostProvider>) -> Self {
        Self { local, options: provider.get_options(), provider }
    }

    /// Calls `attempt`, and reconnects with exponential backoff after a transient error, until it
    /// returns or `connect_timeout` expires.
    fn retry_with_reconnect(
        &self,
        step: &mut RemoteStep,
        log: &mut LogReplica,
        attempt: impl Fn(&Connection, &mut RemoteStep, &mut LogReplica) -> Result<(), RemoteError>,
    ) -> Result<(), RemoteError> {
        let step_directory = log.step_directory.clone();
        let mut has_failed = false;
        // Each iteration is one outage. A connection that outlasts `MAX_RETRY_DELAY` ends the outage, so
        // the next failure gets a new timeout.
        loop {
            let (outage_start, has_outage_ended) = (Instant::now(), Cell::new(false));
            let should_retry = |error: &RemoteError| {
                error.is_transient()
                    && !has_outage_ended.get()
                    && outage_start.elapsed() < self.get_connect_timeout(&step_directory)
            };
            let delays = std::iter::once(Duration::ZERO)
                .chain(generate_backoff_delays(MIN_RETRY_DELAY, MAX_RETRY_DELAY));
            let operation = format!("run {} on {}", step.job.key, step.host);
            let result = retry_with_backoff(&operation, delays, should_retry, || {
                if step.phase == RemotePhase::Assigned && step_directory.is_stop_requested() {
                    return Err(RemoteError::HostLost(
                        "the step was stopped before it started".into(),
                    ));
                }
                let result = self.provider.connect_to_host(step).and_then(|connection| {
                    if has_failed {
                        log.add_note(format!("connected to {}", step.host));
                    }
                    let connect_time = Instant::now();
                    let result = attempt(&connection, step, log);
                    has_outage_ended.set(connect_time.elapsed() > MAX_RETRY_DELAY);
                    result
                });
                if let Err(RemoteError::Transient(cause)) = &result {
                    has_failed = true;
                    log.add_note(format!("waiting for {}: {cause:#}", step.host));
                }
                result
            });
            match result {
                Err(RemoteError::Transient(cause)) if has_outage_ended.get() => {
                    tracing::debug!(operation, "reconnecting: {cause:#}");
                }
                result => return result,
            }
        }
    }

    fn get_connect_timeout(&self, step_directory: &StepDirectory) -> Duration {
        match step_directory.is_stop_requested() {
            true => self.options.connect_timeout.min(CONNECT_TIMEOUT_AFTER_STOP),
            false => self.options.connect_timeout,
        }
    }

    fn launch_child(
        &self,
        connection: &Connection,
        step: &mut RemoteStep,
        step_directory: &StepDirectory,
    ) -> Result<(), RemoteError> {
        if step.phase == RemotePhase::Started {
            return Ok(());
        }
        let (source, settings, phase) =
            (&self.local.source, self.local.load_settings()?, step.phase);
        upload::upload_commits_and_objects(
            connection,
            source,
            settings,
            &step.job,
            self.options.history_depth,
        )?;
        let read_variable = |name: &String| Some((name.clone(), std::env::var(name).ok()?));
        let start_request = StartRequest {
            job: step.job.clone(),
            settings: settings.clone(),
            hook_directories: checkout_files::send_checkout_files(connection, source, &step.job)?,
            env: self
                .options
                .forwarded_variables
                .iter()
                .filter_map(read_variable)
                .chain(trace_log::get_level_variable())
                .collect(),
            messages: step_directory.read_messages(),
        };
        step.set_phase(RemotePhase::StartRequested, step_directory)?;
        let start_result =
            connection.send_request(RequestBody::StartChild(Box::new(start_request)));
        match start_result {
            Ok(()) => step.set_phase(RemotePhase::Started, step_directory)?,
            Err(RemoteError::Permanent(_)) => step.set_phase(phase, step_directory)?,
            Err(_) => {}
        }
        start_result
    }

    /// Copies the remote log until the supervisor exits, and fetches a checkpoint of a writing
    /// child every `checkpoint_interval`.
    fn copy_log(
        &self,
        connection: &Connection,
        step: &RemoteStep,
        log: &mut LogReplica,
    ) -> Result<(), RemoteError> {
        let (job, key) = (&step.job, || step.job.key.clone());
        let (mut sent_message_count, mut last_checkpoint, mut last_checkpoint_time) =
            (0, None, Instant::now());
        loop {
            let messages = log.step_directory.read_messages();
            if messages.len() > std::mem::replace(&mut sent_message_count, messages.len()) {
                connection
                    .send_request::<()>(RequestBody::SendMessages { key: key(), messages })?;
            }
            let seconds =
                LOG_POLL_TIMEOUT.min(self.options.checkpoint_interval).as_secs().max(1) as u16;
            let poll_request = RequestBody::PollLog {
                key: key(),
                offset: log.copied_bytes,
                timeout_seconds: seconds,
            };
            let (PollLogResponse { has_exited }, lines) =
                connection.send_with_attachment(poll_request, None)?;
            lines.map(|lines| log.append_remote_lines(lines)).transpose()?;
            if has_exited {
                return Ok(());
            } else if job.is_writing()
                && last_checkpoint_time.elapsed() >= self.options.checkpoint_interval
            {
                let (source, ref_name) = (&self.local.source, self.format_step_ref(step));
                match download::download_checkpoint(
                    connection,
                    source,
                    job,
                    &ref_name,
                    last_checkpoint.clone(),
                ) {
                    Ok(new_checkpoint) => last_checkpoint = new_checkpoint.or(last_checkpoint),
                    Err(RemoteError::Permanent(error)) => {
                        log.add_note(format!("cannot fetch a checkpoint: {error:#}"))
                    }
                    Err(remote_error) => return Err(remote_error),
                }
                last_checkpoint_time = Instant::now();
            }
        }
    }

    fn fetch_result(
        &self,
        connection: &Connection,
        step: &RemoteStep,
        log: &mut LogReplica,
    ) -> Result<(), RemoteError> {
        let ref_name = self.format_step_ref(step);
        let Some(mut result) =
            download::download_result(connection, &self.local.source, &step.job, &ref_name)?
        else {
            let describe_missing_step =
                || format!("{} no longer has the step's directory", step.host);
            return Err(RemoteError::HostLost(
                self.provider.diagnose_host_failure(step).unwrap_or_else(describe_missing_step),
            ));
        };
        if trace_log::get_level_variable().is_some() {
            download::download_trace_log(connection, &step.job, &log.step_directory)
                .ok_or_log("download the supervisor's trace log");
        }
        if let ChildExit::Crashed(cause) = &mut result.exit {
            *cause = self.provider.diagnose_host_failure(step).unwrap_or(std::mem::take(cause));
        }
        Ok(file_system::write_json(
            &log.step_directory.result_path(),
            &SupervisorResult { result, is_saved: true },
        )?)
    }

    /// Writes a result for the step, unless its child may still be running. In that case returns an
    /// error and leaves the step unchanged, so that a later runner can reattach.
    fn handle_failure(
        &self,
        step: &RemoteStep,
        step_directory: &StepDirectory,
        remote_error: RemoteError,
    ) -> Result<()> {
        let mut result = reconstruct_result(step_directory)?;
        let exit = match (remote_error, step.phase) {
            (RemoteError::HostLost(cause), _) => ChildExit::Crashed(cause),
            (remote_error, RemotePhase::Assigned) => {
                let cause = error::format_with_hint(&remote_error.into_error());
                ChildExit::Blocked(format!("cannot start on {}: {cause}", step.host))
            }
            (RemoteError::Transient(cause), _) => {
                return Err(anyhow!("cannot reach {}: {cause:#}", step.host)).with_hint(
                    "the child continues until its lease expires; run `shipctl resume` when the host is \
                     reachable, or remove it from `executor` to continue from the last checkpoint",
                );
            }
            (RemoteError::Permanent(error), _) => {
                return Err(error.context(format!("on {}", step.host)));
            }
        };
        if result.exit != ChildExit::Stopped {
            result.exit = exit;
        }
        result.head = self.local.source.read_ref(&self.format_step_ref(step))?;
        file_system::write_json(
            &step_directory.result_path(),
            &SupervisorResult { result, is_saved: true },
        )
    }

    /// Forwards the step's inbox without blocking. Undelivered messages are resent on the next
    /// connection.
    fn forward_messages(&self, key: &StepKey) {
        if let Some(connection) = self.provider.notify_step(key) {
            let request = RequestBody::SendMessages {
                key: key.clone(),
                messages: self.local.get_step_directory(key).read_messages(),
            };
            std::thread::spawn(move || {
                connection.send_request::<()>(request).ok_or_log("forward the inbox")
            });
        }
    }

    fn format_step_ref(&self, step: &RemoteStep) -> String {
        format_head_ref(&self.local.ledger_id, &step.job.key)
    }
}
