//! Finds the commits that the user created in this clone.

use std::collections::HashSet;

use anyhow::Result;
use git2::Repository;

use super::repository::Git;
use crate::ids::CommitId;

/// The reflog actions of `git commit`. A cherry-pick, a rebase and `git am` also create commits, but
/// their content can come from any author.
const COMMIT_ACTIONS: [&str; 4] =
    ["commit", "commit (initial)", "commit (amend)", "commit (merge)"];

/// A commit that `git commit` created in this clone. It may have been garbage-collected since.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LocalCommit {
    pub id: CommitId,
    /// The previous value of the ref. After `--amend` it is the replaced commit, not a parent.
    pub previous_head: Option<CommitId>,
}

impl Git {
    /// Lists the commits that the reflogs of `HEAD` and of the branches record as created here.
    pub(crate) fn list_local_commits(&self) -> Result<Vec<LocalCommit>> {
        let mut commits =
            self.with_worktree_repository(|repository| read_local_commits(repository, "HEAD"))?;
        self.with_repository(|repository| {
            if self.is_linked_worktree() {
                commits.extend(read_local_commits(repository, "HEAD")?);
            }
            for reference in repository.references_glob("refs/heads/*")? {
                if let Ok(ref_name) = str::from_utf8(reference?.name_bytes()) {
                    commits.extend(read_local_commits(repository, ref_name)?);
                }
            }
            Ok(())
        })?;
        let mut seen = HashSet::new();
        commits.retain(|commit| seen.insert(commit.clone()));
        Ok(commits)
    }
}

fn read_local_commits(repository: &Repository, ref_name: &str) -> Result<Vec<LocalCommit>> {
    // libgit2 creates the reflog that it is asked to read.
    if !repository.reference_has_log(ref_name)? {
        return Ok(Vec::new());
    }
    let reflog = repository.reflog(ref_name)?;
    let entries = reflog.iter().filter(|entry| {
        let message = String::from_utf8_lossy(entry.message_bytes().unwrap_or_default());
        message.split_once(':').is_some_and(|(action, _)| COMMIT_ACTIONS.contains(&action))
    });
    let commits = entries.map(|entry| LocalCommit {
        id: CommitId::new(entry.id_new().to_string()),
        previous_head: (!entry.id_old().is_zero())
            .then(|| CommitId::new(entry.id_old().to_string())),
    });
    Ok(commits.collect())
}
