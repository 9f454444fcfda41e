//! Saves a child's work as one head in the source repository.
//!
//! The head always descends from the child's start commit. The child's own commits are preserved,
//! unless it rewrote earlier history, corrupted its repository or committed a copied file.

mod in_process;
mod nested_repositories;
mod omitted_files;
mod pending;
mod saver;
mod side_refs;
mod unstaged_files;

use anyhow::Result;

pub(crate) use self::pending::PendingSave;
use self::saver::WorkSaver;
use super::git_directory;
use super::sandboxed_git::SandboxedGit;
use super::untracked_files::UntrackedFiles;
use crate::ids::CommitId;
use crate::logging::LogError;
use crate::model::OmittedFile;

#[derive(Default)]
pub(crate) struct SavedWork {
    /// `None` if the child changed nothing.
    pub head: Option<CommitId>,
    pub omitted_files: Vec<OmittedFile>,
}

pub(crate) fn save_work(
    git: &SandboxedGit,
    pending_save: &PendingSave,
    untracked_files: &UntrackedFiles,
    add_note: &mut dyn FnMut(String),
) -> Result<SavedWork> {
    git.remove_stale_locks()?;
    untracked_files.exclude_from(git)?;
    let saver = WorkSaver { git, pending_save, untracked_files, uses_child_objects: true };
    let mut child_refs = git_directory::read_refs(&git.work_tree.join(".git"));
    let child_head = child_refs.remove("HEAD");
    let moved_head = child_head.clone().filter(|head| *head != pending_save.start_commit);
    saver.save_worktrees(add_note)?;
    let mut head = saver.save_with_history(moved_head.as_ref()).or_else(|error| {
        add_note(format!("saving the files without the child's own commits: {error:#}"));
        WorkSaver { uses_child_objects: false, ..saver }.save_files_only()
    })?;
    let omitted_files = saver.save_omitted_files(add_note)?;

    let branch =
        child_refs.get(&git.spec.job.branch.to_full_ref()).unwrap_or(&pending_save.start_commit);
    if let Some(child_commit) = child_head
        .filter(|child_commit| child_commit != branch && !saver.is_descendant(child_commit, branch))
        && let Some(merged_head) = saver
            .merge_with_branch(
                head.as_ref().unwrap_or(&pending_save.start_commit),
                &child_commit,
                branch,
            )
            .ok_or_log("merge the child's files with its branch")
    {
        add_note(
            "the child's HEAD was not on its branch, so its files were merged with the branch"
                .into(),
        );
        head = merged_head;
    }

    child_refs
        .retain(|_, commit| ![&pending_save.start_commit, &pending_save.base].contains(&&*commit));
    child_refs.retain(|_, commit| Some(&*commit) != moved_head.as_ref());
    for (index, (name, commit)) in child_refs.iter().enumerate() {
        let side_ref = format!("{}-aside-{}", pending_save.ref_name, index + 1);
        let is_merged = |head| saver.is_descendant(head, commit);
        if !head.as_ref().is_some_and(is_merged)
            && saver
                .save_side_ref(commit, &side_ref)
                .ok_or_log(format_args!("save {name}"))
                .is_some()
        {
            add_note(format!("the child left commits on {name}; they are kept as {side_ref}"));
        }
    }
    Ok(SavedWork { head, omitted_files })
}
