//! Ancestry, merge bases and commit ranges.

use anyhow::{Context, Result};
use git2::Oid;

use super::objects::{Commit, parse_object_id};
use super::repository::{Git, ignore_not_found};
use crate::ids::CommitId;

impl Git {
    /// Whether `ancestor` is reachable from `commit`, which includes `commit` itself.
    /// An `ancestor` that is not in the repository is not reachable.
    pub fn is_ancestor(&self, ancestor: &CommitId, commit: &CommitId) -> Result<bool> {
        if ancestor == commit {
            return Ok(true);
        }
        let Some(ancestor) = self.resolve_commit(ancestor.as_str())? else { return Ok(false) };
        Ok(self.compute_merge_base(ancestor, self.require_commit(commit)?)? == Some(ancestor))
    }

    /// Returns the commit that `git merge-base` selects, or `None` if the histories are unrelated.
    pub fn find_merge_base(&self, first: &CommitId, second: &CommitId) -> Result<Option<CommitId>> {
        let id =
            self.compute_merge_base(self.require_commit(first)?, self.require_commit(second)?)?;
        Ok(id.map(|id| CommitId::new(id.to_string())))
    }

    /// Returns the commits in `base..head` in the order of `git rev-list`: newest first.
    pub fn list_commits(&self, base: &CommitId, head: &CommitId) -> Result<Vec<Commit>> {
        let (base, head) = (self.require_commit(base)?, self.require_commit(head)?);
        self.with_repository(|repository| {
            let ids: Vec<Oid> = if self.has_commit_graph_past_shallow_boundary() {
                let stdout =
                    self.command(["rev-list", &format!("{base}..{head}")]).output_text()?;
                stdout.lines().filter_map(parse_object_id).collect()
            } else {
                let mut walk = repository.revwalk()?;
                walk.push(head)?;
                walk.hide(base)?;
                walk.collect::<Result<_, _>>()
                    .with_context(|| format!("cannot list the commits in {base}..{head}"))?
            };
            ids.into_iter().map(|id| self.load_commit(repository, id)).collect()
        })
    }

    /// Returns the messages of the commits in `base..head`, newest first.
    pub fn list_messages_since(&self, base: &CommitId, head: &CommitId) -> Result<Vec<String>> {
        Ok(self.list_commits(base, head)?.into_iter().map(|commit| commit.message).collect())
    }

    fn compute_merge_base(&self, first: Oid, second: Oid) -> Result<Option<Oid>> {
        if !self.has_commit_graph_past_shallow_boundary() {
            let bases = self.with_repository(|repository| {
                Ok(ignore_not_found(repository.merge_bases(first, second).map(|ids| ids.to_vec()))?)
            })?;
            if let Some(&[base]) = bases.as_deref() {
                return Ok(Some(base));
            }
        }
        // libgit2 may prefer another of several merge bases than git does, and it reports both
        // unrelated histories and a missing commit as "not found".
        let command = self.command(["merge-base", &first.to_string(), &second.to_string()]);
        Ok(command.output_if_success()?.as_deref().and_then(parse_object_id))
    }

    /// A commit-graph file that was written before a clone became shallow still lists the parents of
    /// the boundary commits. git ignores that file, but libgit2 does not.
    fn has_commit_graph_past_shallow_boundary(&self) -> bool {
        self.is_shallow() && self.common_dir().join("objects/info/commit-graph").exists()
    }
}
