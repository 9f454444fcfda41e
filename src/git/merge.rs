//! Creates merged trees and commits without a working tree.

use std::time::Duration;

use anyhow::{Context, Result};

use super::repository::Git;
use crate::error::HintExt;
use crate::ids::{CommitId, TreeId};

/// Commit messages are UTF-8, whatever encoding the user has configured.
const COMMIT_TREE: [&str; 3] = ["-c", "i18n.commitEncoding=UTF-8", "commit-tree"];
const SIGNING_TIMEOUT: Duration = Duration::from_secs(60);

pub struct MergedTree {
    /// With conflict markers in the files that have conflicts.
    pub tree: TreeId,
    /// Empty only if the merge is clean.
    pub conflicts: Vec<String>,
}

impl Git {
    pub fn merge_trees(&self, ours: &CommitId, theirs: &CommitId) -> Result<MergedTree> {
        let merge = [
            "merge-tree",
            "--write-tree",
            "--name-only",
            "--no-messages",
            "-z",
            ours.as_str(),
            theirs.as_str(),
        ];
        let output = self.command(merge).output_with_exit_codes(&[0, 1])?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        let mut fields = stdout.split('\0').filter(|field| !field.is_empty());
        let tree = fields.next().with_context(|| {
            format!("cannot merge: {}", String::from_utf8_lossy(&output.stderr))
        })?;
        let mut conflicts: Vec<_> = fields.map(str::to_owned).collect();
        // Some directory rename conflicts list no path.
        if conflicts.is_empty() && !output.status.success() {
            conflicts.push(".".into());
        }
        Ok(MergedTree { tree: TreeId::new(tree), conflicts })
    }

    /// Creates an unsigned commit dated like its newest parent, so that the same arguments give the
    /// same id.
    pub fn create_deterministic_commit(
        &self,
        tree: &TreeId,
        parents: &[&CommitId],
        message: &str,
    ) -> Result<CommitId> {
        let mut command =
            self.command(COMMIT_TREE).args(["--no-gpg-sign", tree.as_str()]).stdin(message);
        let mut latest_time = 0;
        for parent in parents {
            latest_time = latest_time.max(self.read_commit(parent)?.time);
            command = command.args(["-p", parent.as_str()]);
        }
        let date = format!("@{latest_time} +0000");
        Ok(CommitId::new(
            command.env("GIT_AUTHOR_DATE", &date).env("GIT_COMMITTER_DATE", &date).output_text()?,
        ))
    }

    /// Creates a commit with the user's identity and the current time, signed if `sign` is set.
    pub fn create_user_commit(
        &self,
        tree: &TreeId,
        parent: &CommitId,
        message: &str,
        sign: bool,
    ) -> Result<CommitId> {
        let command =
            self.command(COMMIT_TREE).args([tree.as_str(), "-p", parent.as_str()]).stdin(message);
        let id = if sign {
            let signed = command.arg("--gpg-sign").with_timeout(SIGNING_TIMEOUT).output_text();
            signed
                .context("cannot sign the commit")
                .with_hint("unlock your signing key in its agent")?
        } else {
            command.output_text()?
        };
        Ok(CommitId::new(id))
    }

    /// Returns the tree of `commit` with `path` restored from `original`, or removed if `original`
    /// has no such path.
    pub fn restore_path_in_tree(
        &self,
        commit: &CommitId,
        path: &str,
        original: &CommitId,
    ) -> Result<TreeId> {
        let temporary_directory = tempfile::tempdir()?;
        let build_command = |args: &[&str]| {
            self.command(["--literal-pathspecs"])
                .args(args)
                .env("GIT_INDEX_FILE", temporary_directory.path().join("index"))
        };
        let entry = build_command(&["ls-tree", "-z", "--full-tree", original.as_str(), "--", path])
            .output_bytes()?;
        let removal = format!("0 {}\t{path}\0", "0".repeat(commit.as_str().len()));
        build_command(&["read-tree", "--no-sparse-checkout", commit.as_str()]).run()?;
        build_command(&["update-index", "--replace", "-z", "--index-info"])
            .stdin([removal.into_bytes(), entry].concat())
            .run()?;
        Ok(TreeId::new(build_command(&["write-tree"]).output_text()?))
    }
}
