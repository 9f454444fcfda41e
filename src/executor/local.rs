//! Runs children on this machine. The server of a remote executor uses this executor too.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};

use super::job::{ChildJob, Executor, JobKind, LogLine, StopMode};
use super::repository_settings::{RepositorySettings, read_settings};
use super::source_repository::{SourceRepository, format_head_ref};
use super::step_directory::{InboxMessage, StepDirectory, SupervisorResult};
use super::supervisor_spec::SupervisorSpec;
use super::workspace::{self, Workspace};
use super::{child_log, file_system, process_tree, trace_log};
use crate::agent::Activity;
use crate::error::HintExt;
use crate::ids::{StepKey, UnitRef};
use crate::logging::LogError;
use crate::model::{ChildExit, ChildResult, Usage};
use crate::{crash_points, process, text};

pub(crate) struct LocalExecutor {
    pub source: SourceRepository,
    pub ledger_id: String,
    settings: OnceLock<RepositorySettings>,
    /// Held while reading the settings, so that concurrent children share one read.
    settings_lock: Mutex<()>,
}

impl LocalExecutor {
    pub(crate) fn new(source: SourceRepository, ledger_id: &str) -> Self {
        Self {
            source,
            ledger_id: ledger_id.to_owned(),
            settings: OnceLock::new(),
            settings_lock: Mutex::default(),
        }
    }

    pub(crate) fn get_step_directory(&self, key: &StepKey) -> StepDirectory {
        self.source.get_step_directory(&self.ledger_id, key)
    }

    /// Spawns a supervisor with `env` added to its environment, unless the step has already had
    /// one.
    pub(crate) fn spawn_supervisor(
        &self,
        job: &ChildJob,
        settings: &RepositorySettings,
        copy_from: &Path,
        env: &[(String, String)],
    ) -> Result<()> {
        let step_directory = self.get_step_directory(&job.key);
        if step_directory.is_supervisor_running() {
            return Ok(());
        }
        let lock = step_directory.acquire_lock()?;
        if step_directory.log_path().exists() {
            return Ok(());
        }
        let spec = SupervisorSpec {
            job: job.clone(),
            ledger_id: self.ledger_id.clone(),
            source: self.source.clone(),
            settings: settings.clone(),
            copy_from: copy_from.to_owned(),
            marker: uuid::Uuid::new_v4().simple().to_string(),
        };
        crash_points::with_crash_points(|| {
            file_system::write_json(&step_directory.spec_path(), &spec)
        })?;
        // The supervisor inherits the lock, so it is never running while the lock is free.
        let (inbox_pipe, log_pipe) = step_directory.create_pipes()?;
        let mut command = process::build_self_command()?;
        command
            .args(["supervise".as_ref(), step_directory.path.as_os_str(), spec.marker.as_ref()])
            .current_dir("/")
            .envs(trace_log::get_level_variable())
            .envs(env.iter().cloned())
            .stdin(inbox_pipe)
            .stdout(log_pipe)
            .stderr(lock);
        let mut supervisor =
            process::spawn_command(&mut command).context("cannot start a supervisor")?;
        drop(command);
        tracing::debug!(step = %job.key, pid = supervisor.id(), directory = %step_directory.path.display(), "spawned a supervisor");
        std::thread::Builder::new().stack_size(64 * 1024).spawn(move || supervisor.wait())?;
        Ok(())
    }

    pub(crate) fn load_settings(&self) -> Result<&RepositorySettings> {
        let _guard = self.settings_lock.lock();
        if let Some(settings) = self.settings.get() {
            return Ok(settings);
        }
        let settings = read_settings(&self.source)?;
        Ok(self.settings.get_or_init(|| settings))
    }
}

impl Executor for LocalExecutor {
    fn start_child(&self, job: &ChildJob) -> Result<String> {
        let settings = self.load_settings()?;
        if let Some(promisor) = &settings.promisor_remote {
            self.source.fetch_missing_objects(promisor, [&job.commit, &job.base])?;
        }
        self.spawn_supervisor(job, settings, &self.source.resolve_path(Path::new("")), &[])?;
        Ok("local".into())
    }

    fn follow_log(
        &self,
        key: &StepKey,
        offset: u64,
        on_line: &mut dyn FnMut(LogLine),
    ) -> Result<()> {
        self.get_step_directory(key).follow_log(offset, on_line)
    }

    fn send_reply(&self, key: &StepKey, reply_number: u32, text: &str) -> Result<()> {
        self.get_step_directory(key)
            .send_message(&InboxMessage::Reply { number: reply_number, text: text.to_owned() })
    }

    fn stop_child(&self, key: &StepKey, mode: StopMode) -> Result<()> {
        self.get_step_directory(key).send_message(&InboxMessage::Stop(mode))
    }

    fn collect_result(&self, key: &StepKey) -> Result<ChildResult> {
        let step_directory = self.get_step_directory(key);
        let _lock = step_directory.acquire_lock()?;
        let mut result = match file_system::read_json(&step_directory.result_path())? {
            Some(SupervisorResult { result, is_saved: true }) => return Ok(result),
            Some(SupervisorResult { result, is_saved: false }) => result,
            None => reconstruct_result(&step_directory)?,
        };
        if let Some(spec) = file_system::read_json::<SupervisorSpec>(&step_directory.spec_path())? {
            tracing::debug!(step = %key, "the supervisor did not save the work; recovering it");
            process_tree::kill_orphans(&spec.marker);
            if matches!(spec.job.kind, JobKind::Agent(_)) {
                let workspace = Workspace::acquire(&spec)?;
                let path = workspace.work_tree();
                (workspace
                    .save_pending_work(&spec, &mut |note| tracing::debug!(step = %key, "{note}")))
                .with_context(|| format!("cannot save the work that is in {}", path.display()))
                .with_hint(
                    "the files remain in the workspace; fix the cause, then run `shipctl resume`",
                )?;
            }
            file_system::remove_path(&spec.temp_directory())
                .ok_or_log("remove the temporary directory");
        }
        result.head = self.source.read_ref(&format_head_ref(&self.ledger_id, key))?;
        // The log marks the step as started, so no supervisor can start after this result is
        // written.
        file_system::open_for_append(&step_directory.log_path())?;
        file_system::write_json(
            &step_directory.result_path(),
            &SupervisorResult { result: result.clone(), is_saved: true },
        )?;
        Ok(result)
    }

    fn release_workspace(&self, unit: &UnitRef) -> Result<bool> {
        Ok(workspace::remove_unit_workspace(&self.source, unit)?
            .ok_or_log(format_args!("remove the workspace of {}", unit.unit))
            .is_some())
    }

    fn release_workspaces(&self, should_keep: &dyn Fn(&UnitRef) -> bool) -> Result<()> {
        let mut finished_units =
            workspace::list_units(&self.source).into_iter().filter(|unit| !should_keep(unit));
        finished_units.try_for_each(|unit| self.release_workspace(&unit).map(drop))
    }
}

/// Reconstructs the result of a step from its log, when its supervisor exited without writing one.
pub(crate) fn reconstruct_result(step_directory: &StepDirectory) -> Result<ChildResult> {
    let mut usage = Usage::default();
    child_log::read_lines(&step_directory.log_path(), 0, &mut |line| {
        if let Activity::Usage(latest_usage) = line.activity {
            usage = latest_usage;
        }
    })?;
    let supervisor_stderr = file_system::read_or_empty(&step_directory.lock_path());
    let supervisor_stderr = String::from_utf8_lossy(&supervisor_stderr);
    let exit = if step_directory.is_stop_requested() {
        ChildExit::Stopped
    } else if supervisor_stderr.is_empty() {
        ChildExit::Crashed("its supervisor was killed, or the machine shut down".into())
    } else {
        ChildExit::Crashed(format!(
            "its supervisor failed: {}",
            text::truncate_to_line(&supervisor_stderr, 600)
        ))
    };
    let get_mtime = |path: PathBuf| path.metadata().and_then(|metadata| metadata.modified()).ok();
    let mtimes = get_mtime(step_directory.log_path()).zip(get_mtime(step_directory.spec_path()));
    let elapsed = mtimes.and_then(|(last, first)| last.duration_since(first).ok());
    let elapsed = elapsed.unwrap_or(Duration::ZERO);
    Ok(ChildResult {
        exit,
        head: None,
        omitted_files: Vec::new(),
        elapsed,
        setup_elapsed: Duration::ZERO,
        usage,
        conversation_id: None,
        delivered_replies: Vec::new(),
        network: Default::default(),
    })
}
