//! Saves work that a child left outside its branch.

use anyhow::Result;

use super::pending::PendingSave;
use super::saver::WorkSaver;
use crate::executor::file_system;
use crate::executor::workspace::git_directory;
use crate::ids::CommitId;

impl WorkSaver<'_> {
    /// Merges `saved_head` with `branch`. The child ended at `child_head`, which lacks the branch's
    /// commits, as after checking out the base or during a rebase. Its files alone would revert
    /// those commits.
    pub(super) fn merge_with_branch(
        &self,
        saved_head: &CommitId,
        child_head: &CommitId,
        branch: &CommitId,
    ) -> Result<Option<CommitId>> {
        let PendingSave { start_commit, message, ref_name, .. } = self.pending_save;
        let create_commit = |tree: &str, parents: &[&CommitId]| {
            let parents = parents.iter().flat_map(|parent| ["-p", parent.as_str()]);
            self.create_command(["commit-tree", tree, "-m", message]).args(parents).output_text()
        };
        let tree = if git_directory::is_rebasing(&self.git.work_tree) {
            branch.to_string()
        } else {
            let files_commit = create_commit(&format!("{saved_head}^{{tree}}"), &[child_head])?;
            self.create_command(["merge-tree", "--write-tree", branch.as_str(), &files_commit])
                .output_text()?
        };
        let tree = self.remove_copied_files(&tree)?;
        let mut parents = vec![saved_head];
        if self.is_descendant(branch, start_commit)
            && !self.touches_copied_files(&format!("{start_commit}..{branch}"))?
        {
            parents.extend((branch != start_commit).then_some(branch));
        }
        let merged_head = CommitId::new(create_commit(&tree, &parents)?);
        self.export_to_ref(&merged_head, ref_name)?;
        Ok(Some(merged_head))
    }

    /// Exports commits that are unreachable from the head. If they contain a copied file, exports
    /// one commit without it.
    pub(super) fn save_side_ref(&self, side_head: &CommitId, ref_name: &str) -> Result<()> {
        let PendingSave { start_commit, message, .. } = self.pending_save;
        if !self.touches_copied_files(&format!("{start_commit}..{side_head}"))? {
            return self.export_to_ref(side_head, ref_name);
        }
        let tree = self.remove_copied_files(side_head.as_str())?;
        let commit = self
            .create_command(["commit-tree", &tree, "-p", start_commit.as_str(), "-m", message])
            .output_text()?;
        self.export_to_ref(&CommitId::new(commit), ref_name)
    }

    fn remove_copied_files(&self, tree: &str) -> Result<String> {
        self.git.set_head(None)?;
        self.create_command(["read-tree", tree]).run()?;
        self.untracked_files.unstage_copies(self.git, &self.pending_save.start_commit)?;
        self.create_command(["write-tree"]).output_text()
    }

    /// Saves each linked worktree to a ref and removes it, so that it is not committed as a
    /// subdirectory.
    pub(super) fn save_worktrees(&self, add_note: &mut dyn FnMut(String)) -> Result<()> {
        let (git, index) = (self.git, self.git.git_dir.join("worktree-index"));
        for (number, path) in (1..).zip(git_directory::list_worktrees(&git.work_tree)) {
            let create_command = |args: &[&str]| {
                let command =
                    git.create_command(args.iter().copied()).env("GIT_INDEX_FILE", &index);
                command.env("GIT_WORK_TREE", git.work_tree.join(&path))
            };
            file_system::remove_path(&index)?;
            create_command(&["read-tree", self.pending_save.start_commit.as_str()]).run()?;
            create_command(&["add", "--all", "--ignore-errors"]).output_with_exit_codes(&[0, 1])?;
            let (tree, start_commit) = (
                create_command(&["write-tree"]).output_text()?,
                self.pending_save.start_commit.as_str(),
            );
            let commit = create_command(&[
                "commit-tree",
                &tree,
                "-p",
                start_commit,
                "-m",
                &self.pending_save.message,
            ]);
            let commit = CommitId::new(commit.output_text()?);
            let ref_name = format!(
                "{}-worktree-{number}-{}",
                self.pending_save.ref_name,
                commit.as_short_str()
            );
            self.export_to_ref(&commit, &ref_name)?;
            file_system::prepare_destination(&git.work_tree, &path)?;
            add_note(format!(
                "the child left a worktree in {}; it is kept as {ref_name}",
                path.display()
            ));
        }
        Ok(())
    }
}
