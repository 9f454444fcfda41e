//! A workspace during one step: preparation, set-up, and saving the child's work.

use std::path::PathBuf;
use std::task::Waker;

use anyhow::{Context, Result};

use super::directory::Workspace;
use super::sandboxed_git::SandboxedGit;
use super::save::{self, PendingSave, SavedWork};
use super::untracked_files::{UntrackedFiles, compute_setup_digest};
use super::{git_directory, ignored_files, seed, submodules};
use crate::agent::SessionPaths;
use crate::error::HintExt;
use crate::executor::child_log::ChildLog;
use crate::executor::confinement::Confinement;
use crate::executor::file_system::{self, find_modified_file};
use crate::executor::supervisor_spec::SupervisorSpec;
use crate::logging::LogError;
use crate::text;

pub(crate) struct PreparedWorkspace {
    pub confinement: Confinement,
    workspace: Workspace,
    git: SandboxedGit,
    untracked_files: UntrackedFiles,
    /// Set once a writing child may have started.
    pending_save: Option<PendingSave>,
    untracked_before_setup: Vec<PathBuf>,
    /// The paths that the last set-up of this step created, if it failed.
    failed_setup_outputs: Option<Vec<PathBuf>>,
}

impl PreparedWorkspace {
    /// Checks out the job's commit. Only ignored files remain from earlier children.
    pub(crate) fn new(spec: &SupervisorSpec, log: &mut ChildLog) -> Result<Self> {
        let workspace = Workspace::acquire(spec)?;
        let work_tree = workspace.work_tree();
        Self::prepare_acquired(workspace, spec, log)
            .with_context(|| format!("cannot prepare the workspace {}", work_tree.display()))
            .with_hint("fix the cause, then run `shipctl resume`")
    }

    fn prepare_acquired(
        workspace: Workspace,
        spec: &SupervisorSpec,
        log: &mut ChildLog,
    ) -> Result<Self> {
        file_system::create_directory(&spec.temp_directory())?;
        workspace.save_pending_work(spec, &mut |text| log.add_note(text))?;
        let (is_new, quarantine_directory) =
            (workspace.is_deleted(), workspace.directory.join("strays"));
        if !is_new && spec.job.is_writing() {
            ignored_files::restore_ignored_files(&workspace.work_tree(), &quarantine_directory)?;
        }
        if is_new {
            file_system::remove_path(&quarantine_directory)?;
            file_system::remove_path(&workspace.directory.join("git"))?;
            file_system::remove_path(&workspace.state_path())?;
            file_system::create_directory(&workspace.work_tree())?;
        }
        let confinement = Confinement::new(spec, &workspace.work_tree())?;
        let git = workspace.create_git(spec, &confinement)?;
        let untracked_files = workspace.load_untracked_files()?;
        let mut prepared = Self {
            confinement,
            workspace,
            git,
            untracked_files,
            pending_save: None,
            untracked_before_setup: Vec::new(),
            failed_setup_outputs: None,
        };
        prepared.untracked_files.exclude_from(&prepared.git)?;
        if is_new {
            prepared.git.check_out(&spec.job.commit)?;
        } else {
            prepared.reset_existing_work_tree(log)?;
        }
        prepared.populate_workspace(log)?;
        if is_new {
            seed::restore_build_caches(&prepared.git).ok_or_log("restore the build caches");
        }
        Ok(prepared)
    }

    /// Returns the digest of the set-up inputs, unless set-up has already succeeded with that
    /// digest.
    pub(crate) fn get_pending_setup_digest(&self) -> Result<Option<String>> {
        if self.git.spec.job.setup_commands.is_empty() {
            return Ok(None);
        }
        let digest = compute_setup_digest(&self.git)?;
        Ok(Some(digest).filter(|digest| self.untracked_files.setup_digest.as_ref() != Some(digest)))
    }

    /// Clears the stored digest, so that an interrupted set-up runs again. A first attempt starts
    /// with the baseline's dependencies if they are valid. A retry starts without them, and without
    /// any other output of the failed attempt.
    pub(crate) fn begin_setup(&mut self) -> Result<()> {
        let failed_outputs = self.failed_setup_outputs.take();
        for path in failed_outputs.iter().flatten() {
            file_system::prepare_destination(&self.git.work_tree, path)?;
        }
        self.untracked_before_setup = ignored_files::list_untracked_paths(&self.git)?;
        if failed_outputs.is_none()
            && seed::can_update_installation(&self.git.spec.job.setup_commands)
        {
            seed::restore_dependencies(&self.git, &self.untracked_files)
                .ok_or_log("restore the dependencies");
        }
        self.update_untracked_files(|untracked_files, _| {
            untracked_files.setup_digest = None;
            Ok(())
        })
    }

    /// `successful_digest` is the result of [`Self::get_pending_setup_digest`], or `None` if set-up
    /// failed.
    pub(crate) fn finish_setup(&mut self, successful_digest: Option<String>) -> Result<()> {
        if successful_digest.is_none() {
            let mut outputs = ignored_files::list_untracked_paths(&self.git)?;
            outputs.retain(|path| !self.untracked_before_setup.contains(path));
            self.failed_setup_outputs = Some(outputs);
        }
        self.update_untracked_files(|untracked_files, git| {
            untracked_files.setup_digest = successful_digest;
            untracked_files.record_setup_outputs(git)
        })?;
        self.git.check_out(&self.git.spec.job.commit)?;
        self.write_child_excludes()
    }

    pub(crate) fn prepare_agent_paths(&mut self, waker: Waker) -> Result<SessionPaths> {
        let (spec, directory) = (&self.git.spec, &self.workspace.directory);
        // A reviewer must not be able to read the coder's conversation, nor the coder to edit the reviewer's.
        let state_directory =
            directory.join("agent").join(if spec.job.is_writing() { "writing" } else { "reading" });
        let session_paths = SessionPaths {
            key: spec.job.key.clone(),
            workspace: self.workspace.work_tree(),
            readable: directory.join("in"),
            writable: directory.join("out"),
            state: state_directory,
            waker,
        };
        for io_directory in [&session_paths.readable, &session_paths.writable] {
            file_system::remove_path(io_directory)?;
            file_system::create_directory(io_directory)?;
        }
        file_system::create_directory(&session_paths.state)?;
        if spec.job.is_writing() {
            let pending_save = PendingSave::for_step(&self.git);
            file_system::write_json(&self.workspace.pending_save_path(), &pending_save)?;
            self.pending_save = Some(pending_save);
        }
        Ok(session_paths)
    }

    /// Returns a rejection reason if a writing child left conflict markers from its own merge.
    pub(crate) fn describe_unfinished_merge(&self) -> Option<String> {
        let work_tree = &self.git.work_tree;
        let has_merge_state =
            [".git/MERGE_MSG", ".git/AUTO_MERGE"].iter().any(|name| work_tree.join(name).exists());
        if self.pending_save.is_none() || !has_merge_state || git_directory::is_rebasing(work_tree)
        {
            return None;
        }
        let command = self.git.create_command(["ls-files", "-z", "--unmerged", "--format=%(path)"]);
        let mut paths = self
            .git
            .read_paths(command.env("GIT_INDEX_FILE", ".git/index"))
            .ok_or_log("list the unmerged paths")?;
        paths.dedup();
        paths.retain(|path| {
            let content = file_system::read_regular_file(&work_tree.join(path)).unwrap_or_default();
            content.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"<<<<<<< "))
        });
        Some(format!(
            "the agent left an unfinished merge, with conflict markers in {}",
            format_path_list(&paths)?
        ))
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.workspace.is_deleted()
    }

    /// Saves a writing child's work to the source repository.
    pub(crate) fn save_work(self, log: &mut ChildLog) -> Result<SavedWork> {
        let Some(pending_save) = &self.pending_save else { return Ok(SavedWork::default()) };
        let saved_work = match self.is_deleted() {
            true => SavedWork::default(),
            false => {
                save::save_work(&self.git, pending_save, &self.untracked_files, &mut |text| {
                    log.add_note(text)
                })?
            }
        };
        file_system::remove_path(&self.workspace.pending_save_path())?;
        Ok(saved_work)
    }

    /// Discards the changes of a reviewer, after saving any later edits by the user to a
    /// ref.
    fn reset_existing_work_tree(&self, log: &mut ChildLog) -> Result<()> {
        let (git, commit) = (&self.git, &self.git.spec.job.commit);
        let (Some(head), Some(changes)) =
            (git.read_head(), git.list_changes().ok_or_log("list the changed files"))
        else {
            return git.restore_work_tree(commit);
        };
        if changes.is_empty() {
            return if head == *commit { Ok(()) } else { git.restore_work_tree(commit) };
        }
        let find_user_edit =
            |path| find_modified_file(&git.work_tree.join(path), self.workspace.release_time);
        if changes.iter().find_map(find_user_edit).is_some() {
            let manual_save = PendingSave::for_manual_edits(git, head);
            if save::save_work(git, &manual_save, &self.untracked_files, &mut |text| {
                log.add_note(text)
            })?
            .head
            .is_some()
            {
                log.add_note(format!(
                    "saved manual edits in the workspace as {}",
                    manual_save.ref_name
                ));
            }
        }
        git.restore_work_tree(commit)
    }

    /// Adds what the commit does not contain: submodules, copied files and the child's `.git`.
    fn populate_workspace(&mut self, log: &mut ChildLog) -> Result<()> {
        let git_dir = self.git.work_tree.join(".git");
        git_directory::create_child_git_directory(&git_dir, &self.git.spec)?;
        file_system::copy_with_mtime(&self.git.git_dir.join("index"), &git_dir.join("index"))?;
        submodules::check_out_submodules(&self.git, &mut |text| log.add_note(text))?;
        self.update_untracked_files(|untracked_files, git| {
            untracked_files.copy_from_checkout(git, log)
        })?;
        self.write_child_excludes()
    }

    fn update_untracked_files(
        &mut self,
        update: impl FnOnce(&mut UntrackedFiles, &SandboxedGit) -> Result<()>,
    ) -> Result<()> {
        let previous = self.untracked_files.clone();
        let result = update(&mut self.untracked_files, &self.git);
        if self.untracked_files != previous {
            file_system::write_json(&self.workspace.state_path(), &self.untracked_files)?;
            self.untracked_files.exclude_from(&self.git)?;
        }
        result
    }

    fn write_child_excludes(&self) -> Result<()> {
        let path =
            file_system::prepare_destination(&self.git.work_tree, ".git/info/exclude".as_ref())?;
        file_system::write_file(
            &path,
            self.untracked_files.format_exclude_file(&self.git.spec.settings),
        )
    }
}

fn format_path_list(paths: &[PathBuf]) -> Option<String> {
    let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
    (!names.is_empty()).then(|| text::truncate_to_line(&names.join(", "), 400))
}
