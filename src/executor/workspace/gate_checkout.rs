//! The checkout of one gate attempt. It is created from git objects, and no agent can write it.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::directory::get_workspace_directory;
use super::sandboxed_git::SandboxedGit;
use super::untracked_files::UntrackedFiles;
use super::{git_directory, submodules};
use crate::executor::child_log::ChildLog;
use crate::executor::confinement::Confinement;
use crate::executor::source_repository::SourceRepository;
use crate::executor::supervisor_spec::SupervisorSpec;
use crate::executor::{file_system, process_tree};
use crate::logging::LogError;
use crate::text;

/// An exclusively locked directory for gate checkouts. It is empty between attempts. The lowest
/// free slot is used, because compilers key their incremental caches by absolute path.
pub(crate) struct CheckoutSlot {
    directory: PathBuf,
    /// Contains the marker of the step that holds the slot, until that step releases it.
    lock: File,
}

pub(crate) struct GateCheckout {
    pub confinement: Confinement,
    pub git: SandboxedGit,
    pub untracked_files: UntrackedFiles,
    /// The tree that tracked files are reset to between gates.
    tracked_tree: String,
}

impl CheckoutSlot {
    pub(crate) fn acquire(spec: &SupervisorSpec) -> Result<Self> {
        let root = get_slots_directory(&spec.source);
        file_system::create_directory(&root)?;
        let mut index = 0;
        loop {
            if let Some(mut slot) = Self::try_acquire(root.join(index.to_string()))? {
                slot.lock.write_all(spec.marker.as_bytes())?;
                return Ok(slot);
            }
            index += 1;
        }
    }

    fn try_acquire(directory: PathBuf) -> Result<Option<Self>> {
        let lock_path = directory.with_extension("lock");
        let lock = file_system::open_for_append(&lock_path)?;
        if !file_system::try_lock(&lock, file_system::LockMode::Exclusive)? {
            return Ok(None);
        }
        // The processes of a killed supervisor could still write the slot.
        let previous_marker = file_system::read_or_empty(&lock_path);
        if !previous_marker.is_empty() {
            process_tree::kill_orphans(&String::from_utf8_lossy(&previous_marker));
            lock.set_len(0)?;
        }
        // A slot that cannot be emptied, as when a container left files of root, is skipped.
        let is_empty = file_system::remove_path(&directory).ok_or_log("empty a slot").is_some();
        Ok(is_empty.then(|| Self { directory, lock }))
    }

    /// Empties the slot and checks out the job's commit in it. The previous checkout of this slot
    /// must have been dropped.
    pub(crate) fn create_checkout(
        &mut self,
        spec: &SupervisorSpec,
        log: &mut ChildLog,
    ) -> Result<GateCheckout> {
        if file_system::remove_path(&self.directory).ok_or_log("empty the slot").is_none() {
            *self = Self::acquire(spec)?;
        }
        GateCheckout::new(&self.directory, spec, log).with_context(|| {
            format!("cannot prepare the gate checkout {}", self.directory.display())
        })
    }
}

impl Drop for CheckoutSlot {
    fn drop(&mut self) {
        file_system::remove_path(&self.directory).ok_or_log("remove the gate checkout");
        self.lock.set_len(0).ok_or_log("clear the slot's marker");
    }
}

impl GateCheckout {
    fn new(directory: &Path, spec: &SupervisorSpec, log: &mut ChildLog) -> Result<Self> {
        let work_tree = directory.join("work");
        file_system::remove_path(&spec.temp_directory())?;
        file_system::create_directory(&spec.temp_directory())?;
        file_system::create_directory(&work_tree)?;
        let confinement = Confinement::new(spec, &work_tree)?;
        let git = SandboxedGit::new(spec, &confinement, directory.join("git"))?;
        git.check_out(&spec.job.commit)?;
        git_directory::create_child_git_directory(&work_tree.join(".git"), spec)?;
        submodules::check_out_submodules(&git, &mut |text| log.add_note(text))?;
        let mut untracked_files = UntrackedFiles::default();
        untracked_files.copy_from_checkout(&git, log)?;
        untracked_files.exclude_from(&git)?;
        file_system::write_file(
            &file_system::prepare_destination(&work_tree, ".git/info/exclude".as_ref())?,
            untracked_files.format_exclude_file(&spec.settings),
        )?;
        let checkout =
            Self { confinement, git, untracked_files, tracked_tree: spec.job.commit.to_string() };
        checkout.publish_index()?;
        Ok(checkout)
    }

    /// Makes the current content of the tracked files the state that every gate starts from. Like
    /// CI, gates see what set-up did to tracked files.
    pub(crate) fn record_tracked_files(&mut self) -> Result<()> {
        self.git.create_command(["add", "--update"]).run()?;
        self.tracked_tree = self.git.create_command(["write-tree"]).output_text()?;
        Ok(())
    }

    /// Reverts what a gate did to tracked files, `HEAD` and the index. Its build outputs remain.
    pub(crate) fn revert_gate_changes(&self) -> Result<()> {
        self.git.reset_to_tree(&self.tracked_tree)?;
        let prepare_path =
            |path: &str| file_system::prepare_destination(&self.git.work_tree, path.as_ref());
        // Without loose refs, the branches have their initial values in `packed-refs`.
        file_system::create_directory(&prepare_path(".git/refs/heads")?)?;
        let head = format!("ref: {}\n", self.git.spec.job.branch.to_full_ref());
        file_system::write_file(&prepare_path(".git/HEAD")?, head)?;
        file_system::copy_with_mtime(&self.initial_index_path(), &prepare_path(".git/index")?)
    }

    /// Names the ignored paths that exist only in the unit's workspace, which can explain why a gate
    /// passed for the agent but fails here.
    pub(crate) fn describe_missing_ignored_paths(&self) -> Result<Option<String>> {
        let spec = &self.git.spec;
        let workspace = get_workspace_directory(&spec.source, &spec.job.key.owner).join("work");
        let (mut directories, mut missing_paths) = (vec![PathBuf::new()], String::new());
        while let Some(directory) = directories.pop() {
            for entry in file_system::list_directory(&workspace.join(directory)) {
                let (path, is_directory) =
                    (entry.strip_prefix(&workspace)?, file_system::is_real_directory(&entry));
                let counterpart = self.git.work_tree.join(path);
                if counterpart.symlink_metadata().is_err() {
                    missing_paths +=
                        &format!("./{}{}\0", path.display(), if is_directory { "/" } else { "" });
                } else if is_directory
                    && file_system::is_real_directory(&counterpart)
                    && !is_tool_directory(&entry)
                {
                    directories.push(path.to_owned());
                }
            }
        }
        let command = self
            .git
            .create_command(["check-ignore", "-z", "--stdin", "--no-index"])
            .stdin(missing_paths);
        let listing = command.output_if_success()?.unwrap_or_default();
        let names: Vec<_> =
            listing.split('\0').filter_map(|name| name.strip_prefix("./")).collect();
        Ok((!names.is_empty()).then(|| {
            let names = text::truncate_to_line(&names.join(", "), 400);
            format!(
                "git ignores these, so they cannot land, and the gate ran without them: {names}"
            )
        }))
    }

    /// Updates the file metadata in the index, without which git reports every file as modified.
    pub(crate) fn refresh_index(&self) -> Result<()> {
        self.git
            .create_command(["update-index", "-q", "--refresh"])
            .output_with_exit_codes(&[0, 1])?;
        self.publish_index()
    }

    /// Copies shipctl's index to the checkout's own `.git`, and keeps a copy for later gates.
    fn publish_index(&self) -> Result<()> {
        let index = self.git.git_dir.join("index");
        let child_index =
            file_system::prepare_destination(&self.git.work_tree, ".git/index".as_ref())?;
        file_system::copy_with_mtime(&index, &child_index)?;
        file_system::copy_with_mtime(&index, &self.initial_index_path())
    }

    fn initial_index_path(&self) -> PathBuf {
        self.git.git_dir.with_file_name("initial-index")
    }
}

/// True for a directory that differs between any two checkouts.
fn is_tool_directory(path: &Path) -> bool {
    path.ends_with(".git") || path.ends_with("__pycache__") || path.join("CACHEDIR.TAG").exists()
}

/// Contains the slots, and the lock files that coordinate gate runs.
pub(crate) fn get_slots_directory(source: &SourceRepository) -> PathBuf {
    source.state_directory.join("gates")
}

/// Removes the checkouts that killed supervisors left.
pub(super) fn remove_abandoned_checkouts(source: &SourceRepository) -> Result<()> {
    let entries = file_system::list_directory(&get_slots_directory(source));
    (entries.into_iter().filter(|path| path.is_dir()))
        .try_for_each(|directory| CheckoutSlot::try_acquire(directory).map(drop))
}
