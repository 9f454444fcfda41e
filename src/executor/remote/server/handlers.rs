//! The server's handlers for requests about one step.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::executor::job::Executor;
use crate::executor::local::LocalExecutor;
use crate::executor::pack::create_pack;
use crate::executor::remote::checkout_files;
use crate::executor::remote::mutex::lock_ignoring_poison;
use crate::executor::remote::protocol::{CollectResponse, FileKind, PollLogResponse, StartRequest};
use crate::executor::repository_settings::{FILE_SYSTEM_SETTINGS, RepositorySettings};
use crate::executor::source_repository::format_head_ref;
use crate::executor::step_directory::{InboxMessage, StepDirectory};
use crate::executor::supervisor_spec::SupervisorSpec;
use crate::executor::{file_system, workspace};
use crate::ids::{CommitId, StepKey};

const MAX_POLL_BYTES: usize = 512 * 1024;

pub(crate) fn put_checkout_file(
    step_directory: &StepDirectory,
    path: &Path,
    kind: FileKind,
    content: Option<File>,
) -> Result<()> {
    // A started supervisor may be reading these files.
    if step_directory.log_path().exists() {
        return Ok(());
    }
    let path = file_system::prepare_destination(&get_checkout_directory(step_directory), path)?;
    let write_result = match kind {
        FileKind::Symlink(target) => symlink(target, &path),
        FileKind::Regular { mode } => File::create(&path).and_then(|mut file| {
            content.map(|mut content| std::io::copy(&mut content, &mut file)).transpose()?;
            file.set_permissions(Permissions::from_mode(mode & 0o777))
        }),
    };
    write_result.with_context(|| file_system::format_io_error("write", &path))
}

pub(crate) fn start_child(executor: &LocalExecutor, request: StartRequest) -> Result<()> {
    let StartRequest { mut job, settings: user_settings, hook_directories, env, messages } =
        request;
    let step_directory = executor.get_step_directory(&job.key);
    append_messages(&step_directory, &messages)?;
    checkout_files::rewrite_job_paths(
        &mut job,
        &get_checkout_directory(&step_directory),
        &hook_directories,
    );
    let host_settings = executor.load_settings()?;
    let is_file_system_setting =
        |(key, _): &(String, String)| FILE_SYSTEM_SETTINGS.contains(&key.as_str());
    let mut git_config: Vec<_> = host_settings
        .git_config
        .iter()
        .filter(|entry| is_file_system_setting(entry))
        .cloned()
        .collect();
    git_config.extend(
        user_settings.git_config.into_iter().filter(|entry| !is_file_system_setting(entry)),
    );
    let settings = RepositorySettings {
        git_config,
        ignore_patterns: user_settings.ignore_patterns,
        promisor_remote: None,
        requires_git_program: host_settings.requires_git_program,
        secret_files: host_settings.secret_files.clone(),
        submodule_objects: user_settings
            .submodule_objects
            .into_keys()
            .map(|path| (path, executor.source.objects_directory()))
            .collect(),
    };
    executor.spawn_supervisor(&job, &settings, &get_checkout_directory(&step_directory), &env)
}

pub(crate) fn append_messages(
    step_directory: &StepDirectory,
    messages: &[InboxMessage],
) -> Result<()> {
    static INBOX_LOCK: Mutex<()> = Mutex::new(());
    let _guard = lock_ignoring_poison(&INBOX_LOCK);
    let existing = step_directory.read_messages();
    messages
        .iter()
        .filter(|message| !existing.contains(message))
        .try_for_each(|message| step_directory.send_message(message))
}

pub(crate) fn poll_log(
    step_directory: &StepDirectory,
    offset: u64,
    timeout_seconds: u16,
) -> Result<(PollLogResponse, Option<File>)> {
    let has_exited =
        step_directory.wait_for_log(offset, Duration::from_secs(timeout_seconds.into()))?;
    let mut bytes = vec![0; MAX_POLL_BYTES];
    let byte_count = File::open(step_directory.log_path())
        .map_or(Ok(0), |log| log.read_at(&mut bytes, offset))?;
    let complete_bytes = memchr::memrchr(b'\n', &bytes[..byte_count]).map_or(0, |end| end + 1);
    let response = PollLogResponse {
        has_exited: has_exited && (byte_count < MAX_POLL_BYTES || complete_bytes == 0),
    };
    if complete_bytes == 0 {
        return Ok((response, None));
    }
    let mut lines = tempfile::tempfile()?;
    lines.write_all(&bytes[..complete_bytes])?;
    Ok((response, Some(lines)))
}

pub(crate) fn create_checkpoint(
    executor: &LocalExecutor,
    key: &StepKey,
    previous: Option<CommitId>,
) -> Result<(Option<CommitId>, Option<File>)> {
    let Some(spec) =
        file_system::read_json::<SupervisorSpec>(&executor.get_step_directory(key).spec_path())?
    else {
        return Ok((None, None));
    };
    Ok(workspace::create_checkpoint(&spec, previous.as_ref())?.unzip())
}

pub(crate) fn collect_result(
    executor: &LocalExecutor,
    key: &StepKey,
) -> Result<(Option<CollectResponse>, Option<File>)> {
    let (source, step_directory) = (&executor.source, executor.get_step_directory(key));
    let Some(spec) = file_system::read_json::<SupervisorSpec>(&step_directory.spec_path())? else {
        return Ok((None, None));
    };
    let result = executor.collect_result(key)?;
    let (mut side_commits, mut pack) = (Vec::new(), None);
    if spec.job.is_writing() {
        let pattern = format!("{}-aside-*", format_head_ref(&executor.ledger_id, key));
        let listing = source
            .build_git_command(["for-each-ref", "--format=%(objectname)", &pattern])
            .output_text()?;
        side_commits.extend(listing.lines().map(CommitId::new));
    }
    let revisions: String =
        result.head.iter().chain(&side_commits).map(|id| format!("{id}\n")).collect();
    if !revisions.is_empty() {
        pack = Some(create_pack(source, &format!("{revisions}^{}\n", spec.job.commit))?);
    }
    Ok((Some(CollectResponse { result, side_commits }), pack))
}

pub(crate) fn delete_step(step_directory: &StepDirectory) -> Result<()> {
    if step_directory.is_supervisor_running() {
        Ok(())
    } else {
        file_system::remove_path(&step_directory.path)
    }
}

/// Returns the directory that contains the step's uploaded checkout files.
fn get_checkout_directory(step_directory: &StepDirectory) -> PathBuf {
    step_directory.path.join("checkout")
}
