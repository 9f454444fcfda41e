//! Downloads the results of a remote step. The host is untrusted, so git verifies every object.

use std::fs::File;
use std::io::Read;

use anyhow::{Result, ensure};

use super::connection::Connection;
use super::error::RemoteError;
use super::mutex::lock_ignoring_poison;
use super::protocol::{CollectResponse, RequestBody};
use super::upload;
use crate::executor::job::ChildJob;
use crate::executor::lfs;
use crate::executor::pack::import_pack;
use crate::executor::source_repository::SourceRepository;
use crate::executor::step_directory::{StepDirectory, TRACE_LOG_FILE};
use crate::executor::trace_log::MAX_TRACE_LOG_BYTES;
use crate::ids::CommitId;
use crate::model::{ChildExit, ChildResult};

/// Downloads the step's result and points `ref_name` at its head. Returns `None` if the host does
/// not know the step.
pub(crate) fn download_result(
    connection: &Connection,
    source: &SourceRepository,
    job: &ChildJob,
    ref_name: &str,
) -> Result<Option<ChildResult>, RemoteError> {
    let (response, pack) =
        connection.send_with_attachment(RequestBody::CollectResult(job.key.clone()), None)?;
    let Some(CollectResponse { mut result, side_commits }) = response else {
        return Ok(None);
    };
    if let ChildExit::GatesFinished(gate_results) = &mut result.exit {
        let gates = job.kind.get_gates();
        if gate_results
            .iter()
            .map(|gate_result| &gate_result.gate.name)
            .eq(gates.iter().map(|gate| &gate.name))
        {
            // Restore the original commands, since hook paths were rewritten on the host.
            gate_results
                .iter_mut()
                .zip(gates)
                .for_each(|(gate_result, gate)| gate_result.gate = gate.clone());
        } else {
            result.exit = ChildExit::Crashed(
                "the host returned results for different gates than were requested".into(),
            );
        }
    }
    if !job.is_writing() {
        return Ok(Some(ChildResult { head: None, ..result }));
    }
    import_optional_pack(source, pack)?;
    if let Some(head) = &result.head {
        store_head(connection, source, job, ref_name, head)?;
        lock_ignoring_poison(&connection.mirror_state).add_head(head);
    }
    for (index, commit) in
        side_commits.iter().filter(|commit| upload::is_object_id(commit)).enumerate()
    {
        source.update_ref(&format!("{ref_name}-aside-{}", index + 1), commit)?;
    }
    Ok(Some(result))
}

/// Downloads a checkpoint of a running child to `ref_name`. Returns its commit, or `None` if
/// nothing changed since `previous`.
pub(crate) fn download_checkpoint(
    connection: &Connection,
    source: &SourceRepository,
    job: &ChildJob,
    ref_name: &str,
    previous: Option<CommitId>,
) -> Result<Option<CommitId>, RemoteError> {
    let request = RequestBody::CreateCheckpoint { key: job.key.clone(), previous };
    let (head, pack) = connection.send_with_attachment::<Option<CommitId>>(request, None)?;
    if let Some(head) = &head {
        import_optional_pack(source, pack)?;
        store_head(connection, source, job, ref_name, head)?;
    }
    Ok(head)
}

/// Copies the remote supervisor's diagnostic log, if it wrote one, to `step_directory`.
pub(crate) fn download_trace_log(
    connection: &Connection,
    job: &ChildJob,
    step_directory: &StepDirectory,
) -> Result<(), RemoteError> {
    let request = RequestBody::GetStepFile { key: job.key.clone(), name: TRACE_LOG_FILE.into() };
    if let ((), Some(file)) = connection.send_with_attachment(request, None)? {
        let mut local_file = File::create(step_directory.trace_log_path())?;
        std::io::copy(&mut file.take(MAX_TRACE_LOG_BYTES), &mut local_file)?;
    }
    Ok(())
}

fn import_optional_pack(source: &SourceRepository, pack: Option<File>) -> Result<()> {
    pack.map_or(Ok(()), |mut pack| import_pack(source, &mut pack))
}

fn store_head(
    connection: &Connection,
    source: &SourceRepository,
    job: &ChildJob,
    ref_name: &str,
    head: &CommitId,
) -> Result<(), RemoteError> {
    check_ancestry(source, job, head)?;
    let mut lfs_object_ids = lfs::list_object_ids(source, head)?;
    if !lfs_object_ids.is_empty() {
        lfs_object_ids = &lfs_object_ids - &lfs::list_object_ids(source, &job.commit)?;
    }
    for id in lfs_object_ids {
        let path = lfs::get_object_path(source, &id)?;
        if !path.exists()
            && let ((), Some(file)) =
                connection.send_with_attachment(RequestBody::GetLfsObject(id.clone()), None)?
        {
            lfs::store_object(source, &id, file)?;
        }
    }
    Ok(source.update_ref(ref_name, head)?)
}

fn check_ancestry(source: &SourceRepository, job: &ChildJob, head: &CommitId) -> Result<()> {
    ensure!(upload::is_object_id(head), "the host returned an invalid commit id: {head:?}");
    let command = source.build_git_command([
        "merge-base",
        "--is-ancestor",
        job.commit.as_str(),
        head.as_str(),
    ]);
    ensure!(
        command.output_if_success()?.is_some(),
        "{head} does not descend from the commit that was sent"
    );
    Ok(())
}
