//! Commits a workspace's files while its child is running, without modifying the work tree.

use std::fs::File;

use anyhow::Result;

use super::directory::{STATE_FILE, UNSAVED_FILE, get_workspace_directory};
use super::sandboxed_git::SandboxedGit;
use super::save::PendingSave;
use super::untracked_files::UntrackedFiles;
use crate::executor::confinement::Confinement;
use crate::executor::pack::run_to_temp_file;
use crate::executor::supervisor_spec::SupervisorSpec;
use crate::executor::{file_system, lfs};
use crate::ids::CommitId;

/// Returns the commit and a pack of the objects that it adds to `previous`, or to the job's commit
/// if `previous` is `None`. Returns `None` if the tree is unchanged.
pub(crate) fn create_checkpoint(
    spec: &SupervisorSpec,
    previous: Option<&CommitId>,
) -> Result<Option<(CommitId, File)>> {
    let (directory, start) =
        (get_workspace_directory(&spec.source, &spec.job.key.owner), &spec.job.commit);
    let pending_save = file_system::read_json::<PendingSave>(&directory.join(UNSAVED_FILE))?;
    if pending_save.is_none_or(|pending_save| pending_save.marker != spec.marker) {
        return Ok(None);
    }
    let untracked_files: UntrackedFiles =
        file_system::read_json(&directory.join(STATE_FILE))?.unwrap_or_default();
    let (confinement, git_dir) =
        (Confinement::new(spec, &directory.join("work"))?, directory.join("snapshot"));
    if previous.is_none() {
        file_system::remove_path(&git_dir)?;
    }
    let git = SandboxedGit::new(spec, &confinement, git_dir)?;
    if previous.is_none() {
        git.create_command(["read-tree", start.as_str()]).run()?;
    }
    untracked_files.exclude_from(&git)?;
    // Skip files that the child is deleting, and nested repositories without a commit.
    git.create_command(["add", "--all", "--ignore-errors"]).output_with_exit_codes(&[0, 1])?;
    untracked_files.unstage_copies(&git, start)?;

    let (tree, baseline) =
        (git.create_command(["write-tree"]).output_text()?, previous.unwrap_or(start));
    if tree == git.create_command(["rev-parse", &format!("{baseline}^{{tree}}")]).output_text()? {
        return Ok(None);
    }
    let message = format!("Save the work of {} so far", spec.job.key);
    let commit = git
        .create_command(["commit-tree", &tree, "-p", start.as_str(), "-m", &message])
        .output_text()?;
    lfs::import_objects(&spec.source, &git.git_dir)?;
    let pack = git.create_command(["pack-objects", "--revs", "--stdout", "-q"]);
    let pack = run_to_temp_file(pack, &format!("{commit}\n^{baseline}\n^{baseline}^{{tree}}\n"))?;
    Ok(Some((CommitId::new(commit), pack)))
}
