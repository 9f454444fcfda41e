//! Commits the files in a workspace and exports the commits to the source repository.

use std::process::{Output, Stdio};

use anyhow::{Context, Result, ensure};

use super::in_process;
use super::nested_repositories::flatten_nested_repositories;
use super::pending::{PendingSave, read_index_mtime};
use crate::executor::pack::import_pack;
use crate::executor::workspace::line_endings;
use crate::executor::workspace::sandboxed_git::SandboxedGit;
use crate::executor::workspace::untracked_files::UntrackedFiles;
use crate::executor::{file_system, lfs};
use crate::git::GitCommand;
use crate::ids::CommitId;
use crate::logging::LogError;
use crate::process::{join_scoped, spawn_command};

pub(crate) struct WorkSaver<'a> {
    pub git: &'a SandboxedGit,
    pub pending_save: &'a PendingSave,
    pub untracked_files: &'a UntrackedFiles,
    /// True if git may read the objects in the child's `.git`.
    pub uses_child_objects: bool,
}

/// How the index differs from the next commit's parent, before `git add` runs.
#[derive(Clone, Copy, PartialEq)]
enum StagedChanges {
    Nothing,
    /// Any change is possible, including a gitlink to a nested repository.
    Unknown,
}

/// The commit that contains all of the staged files.
enum SavedCommit {
    /// The files equal those of the parent commit.
    Unchanged,
    /// The commit is only in the workspace.
    Local(CommitId),
    /// The commit is in the source repository, and the step's ref points to it.
    Exported(CommitId),
}

/// A summary of the commits that a child created.
struct ChildHistory {
    last_tree: String,
    /// True if any commit adds or changes a gitlink.
    has_gitlinks: bool,
    is_ref_created: bool,
}

impl WorkSaver<'_> {
    pub(crate) fn save_with_history(
        &self,
        moved_head: Option<&CommitId>,
    ) -> Result<Option<CommitId>> {
        let PendingSave { start_commit, message, .. } = self.pending_save;
        let used_git = moved_head.is_some()
            || read_index_mtime(&self.git.work_tree) != self.pending_save.index_mtime;
        if !used_git && self.git.read_head().as_ref() == Some(start_commit) {
            return self.commit_on_start(message, StagedChanges::Nothing, &self.stage_all()?);
        }
        self.git.set_head(None)?;
        let Some(head) = moved_head else {
            return self.commit_on_start(
                message,
                StagedChanges::Unknown,
                &self.stage_from_child_index(start_commit)?.1,
            );
        };
        let (add_output, history) =
            join_scoped(|| self.stage_from_child_index(head), || self.export_history(head));
        let (tree, add_output) = add_output?;
        let Some(ChildHistory { last_tree, has_gitlinks, is_ref_created }) = history? else {
            // Keep the original messages, because their trailers still apply.
            let range = format!("{start_commit}..{head}");
            let messages =
                self.create_command(["log", "--reverse", "--max-count=100", "--format=%B", &range]);
            let message = format!("{message}\n\n{}", messages.arg("--").output_text()?);
            return self.commit_on_start(&message, StagedChanges::Unknown, &add_output);
        };
        let staged = if last_tree == tree && !has_gitlinks {
            StagedChanges::Nothing
        } else {
            StagedChanges::Unknown
        };
        let new_head =
            self.export_commit(self.commit_changes(head, message, staged, &add_output)?)?;
        if new_head.is_none() && !is_ref_created {
            self.export_to_ref(head, &self.pending_save.ref_name)?;
        }
        Ok(new_head.or_else(|| Some(head.clone())))
    }

    /// Stages all files on top of the child's index, which includes ignored files that it
    /// force-added.
    fn stage_from_child_index(&self, head: &CommitId) -> Result<(String, Output)> {
        let write_tree_command =
            self.create_command(["write-tree"]).env("GIT_INDEX_FILE", ".git/index");
        let tree = self
            .git
            .work_tree
            .join(".git/index")
            .is_file()
            .then(|| write_tree_command.output_text().ok_or_log("read the child's index"));
        let tree = tree.flatten().unwrap_or_else(|| head.to_string());
        self.create_command(["read-tree", "--reset", &tree]).run()?;
        self.undo_sparse_checkout()?;
        Ok((tree, self.stage_all()?))
    }

    /// Exports the child's own commits. Returns `None` if they cannot be preserved.
    fn export_history(&self, head: &CommitId) -> Result<Option<ChildHistory>> {
        let PendingSave { start_commit, ref_name, .. } = self.pending_save;
        let range = format!("{start_commit}..{head}");
        let log = ["log", "--topo-order", "--format=%T %P", "--raw", "-m", "--no-renames", &range];
        let log = self.create_command(log).arg("--").output_text()?;
        let (changes, commits): (Vec<_>, Vec<_>) =
            log.lines().partition(|line| line.starts_with(':'));
        if !commits.iter().any(|ids| ids.contains(start_commit.as_str()))
            || self.touches_copied_files(&range)?
        {
            return Ok(None);
        }
        self.export_objects(head)?;
        Ok(Some(ChildHistory {
            // Create-only: if this git process outlives a killed supervisor, it must not overwrite
            // the next save's head.
            is_ref_created: self.git.spec.source.create_ref(ref_name, head),
            last_tree: log.split(' ').next().unwrap_or_default().to_owned(),
            has_gitlinks: changes.iter().any(|line| line.contains(" 160000 ")),
        }))
    }

    /// Restores the files that `git sparse-checkout` removed, so that they are not saved as
    /// deletions.
    fn undo_sparse_checkout(&self) -> Result<()> {
        if !self.git.work_tree.join(".git/info/sparse-checkout").exists() {
            return Ok(());
        }
        let listing = self
            .create_command(["ls-files", "-z", "-t"])
            .env("GIT_INDEX_FILE", ".git/index")
            .output_bytes()?;
        let entries = listing.split_inclusive(|&byte| byte == 0);
        let skipped_entries: Vec<_> =
            entries.filter_map(|entry| entry.strip_prefix(b"S ")).collect();
        // An existing file is left unchanged, and git then exits with 1.
        let restore = self.create_command(["checkout-index", "--quiet", "-z", "--stdin"]);
        restore.stdin(skipped_entries.concat()).output_with_exit_codes(&[0, 1]).map(drop)
    }

    pub(crate) fn save_files_only(&self) -> Result<Option<CommitId>> {
        let PendingSave { start_commit, message, .. } = self.pending_save;
        file_system::restore_permissions(&self.git.work_tree);
        file_system::remove_path(&self.git.git_dir.join("index"))?;
        file_system::remove_path(&self.git.git_dir.join("index.lock"))?;
        self.create_command(["read-tree", start_commit.as_str()]).run()?;
        self.commit_on_start(message, StagedChanges::Nothing, &self.stage_all()?)
    }

    fn stage_all(&self) -> Result<Output> {
        self.git.set_head(None)?;
        self.create_command(["-c", "core.safecrlf=false", "add", "--all", "--verbose"]).output()
    }

    /// Commits the files on top of the start commit, and exports the result.
    fn commit_on_start(
        &self,
        message: &str,
        staged: StagedChanges,
        add_output: &Output,
    ) -> Result<Option<CommitId>> {
        let start_commit = &self.pending_save.start_commit;
        self.export_commit(self.commit_changes(start_commit, message, staged, add_output)?)
    }

    /// Points the step's ref at `commit`. Returns its id, or `None` if no commit was created.
    fn export_commit(&self, commit: SavedCommit) -> Result<Option<CommitId>> {
        match commit {
            SavedCommit::Unchanged => Ok(None),
            SavedCommit::Local(id) => {
                self.export_to_ref(&id, &self.pending_save.ref_name).map(|()| Some(id))
            }
            SavedCommit::Exported(id) => Ok(Some(id)),
        }
    }

    /// Commits the files on top of `parent`. It must be in the source repository.
    fn commit_changes(
        &self,
        parent: &CommitId,
        message: &str,
        staged: StagedChanges,
        add_output: &Output,
    ) -> Result<SavedCommit> {
        let has_warnings = !add_output.status.success() || !add_output.stderr.is_empty();
        if has_warnings {
            file_system::restore_permissions(&self.git.work_tree);
        }
        let needs_inspection = has_warnings || staged == StagedChanges::Unknown;
        let has_flattened = needs_inspection
            && flatten_nested_repositories(
                self.git,
                &|args| self.create_command(args.iter().copied()),
                &self.pending_save.start_commit,
                !has_warnings,
            )?;
        if has_flattened || has_warnings {
            self.create_command(["add", "--all"]).run()?;
        }
        if needs_inspection || !add_output.stdout.is_empty() {
            return self.commit_index(parent, message);
        }
        self.git.set_head(Some(parent))?;
        Ok(SavedCommit::Unchanged)
    }

    fn commit_index(&self, parent: &CommitId, message: &str) -> Result<SavedCommit> {
        self.untracked_files.unstage_copies(self.git, &self.pending_save.start_commit)?;
        if self.git.work_tree.join(".gitattributes").exists() {
            line_endings::unstage_unmodified_files(
                &|args| self.create_command(args.iter().copied()),
                parent,
            )?;
        }
        self.export_lfs_objects()?;
        match in_process::commit_staged_files(
            self.git,
            parent,
            message,
            &self.pending_save.ref_name,
        ) {
            Ok(head) => {
                self.git.set_head(Some(head.as_ref().unwrap_or(parent)))?;
                return Ok(head.map_or(SavedCommit::Unchanged, SavedCommit::Exported));
            }
            Err(reason) => tracing::debug!("committing with the git program: {reason:#}"),
        }
        self.run_git_commit(parent, message)?;
        let head = self.git.read_head().context("`git commit` did not create a commit")?;
        Ok(if head == *parent { SavedCommit::Unchanged } else { SavedCommit::Local(head) })
    }

    fn run_git_commit(&self, parent: &CommitId, message: &str) -> Result<()> {
        let arguments = ["commit", "--quiet", "--no-verify", "--no-gpg-sign", "-uno", "--file=-"];
        self.git.run_commit(parent, self.create_command(arguments).stdin(message)).or_else(
            |error| {
                // git also fails when there is nothing to commit.
                let changes =
                    self.create_command(["diff-index", "--cached", "--quiet", parent.as_str()]);
                if matches!(changes.output_if_success(), Ok(Some(_))) {
                    return self.git.set_head(Some(parent));
                }
                self.git.set_head(None).and(Err(error))
            },
        )
    }

    pub(crate) fn export_to_ref(&self, head: &CommitId, ref_name: &str) -> Result<()> {
        self.export_objects(head)?;
        self.git.spec.source.update_ref(ref_name, head)
    }

    fn export_lfs_objects(&self) -> Result<()> {
        let source = &self.git.spec.source;
        lfs::import_objects(source, &self.git.git_dir)?;
        lfs::import_objects(source, &self.git.work_tree.join(".git"))
    }

    fn export_objects(&self, head: &CommitId) -> Result<()> {
        let source = &self.git.spec.source;
        self.export_lfs_objects()?;
        let pack = self.create_command([
            "-c",
            "pack.threads=1",
            "pack-objects",
            "--revs",
            "--stdout",
            "-q",
        ]);
        let mut pack_process = spawn_command(
            pack.into_command().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()),
        )?;
        let revisions = format!("{head}\n^{}\n", self.pending_save.start_commit);
        let (mut input, mut output) = pack_process
            .stdin
            .take()
            .zip(pack_process.stdout.take())
            .context("cannot open the pipes of git")?;
        std::io::Write::write_all(&mut input, revisions.as_bytes())
            .ok_or_log("write to `git pack-objects`");
        drop(input);
        let import_result = import_pack(source, &mut output);
        drop(output);
        let pack_status = pack_process.wait()?;
        import_result?;
        ensure!(pack_status.success(), "git could not pack {}", head.as_short_str());
        Ok(())
    }

    pub(crate) fn is_descendant(&self, commit: &CommitId, ancestor: &CommitId) -> bool {
        let command = self.create_command([
            "merge-base",
            "--is-ancestor",
            ancestor.as_str(),
            commit.as_str(),
        ]);
        matches!(command.output_if_success(), Ok(Some(_)))
    }

    pub(crate) fn touches_copied_files(&self, range: &str) -> Result<bool> {
        if self.untracked_files.copied.is_empty() {
            return Ok(false);
        }
        let commits =
            self.create_command(["rev-list", "--full-history", "--max-count=1", range, "--"]);
        Ok(!commits.args(self.untracked_files.copied.keys()).output_bytes()?.is_empty())
    }

    pub(crate) fn create_command<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> GitCommand {
        let command = self.git.create_command(args).env("GIT_LITERAL_PATHSPECS", "1");
        if self.uses_child_objects
            && file_system::is_real_directory(&self.git.work_tree.join(".git/objects"))
        {
            return command.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", ".git/objects");
        }
        command
    }
}
