//! The revision range that the guard compares, and its changed files.

use anyhow::Result;

use super::file_text::{decode_text, read_text};
use crate::error::error_with_hint;
use crate::git::{BlobLocation, Commit, FileChange, Git};
use crate::ids::CommitId;

#[derive(Clone, Debug)]
pub(crate) struct RevisionRange {
    pub base: CommitId,
    pub head: RangeHead,
}

#[derive(Clone, Debug)]
pub(crate) enum RangeHead {
    Commit(CommitId),
    Index,
    /// With the commit that is checked out.
    WorkingTree(CommitId),
}

/// The files that differ across a range.
pub(crate) struct RangeDiff<'a> {
    git: &'a Git,
    range: &'a RevisionRange,
    /// Sorted by path.
    pub changes: Vec<FileChange>,
}

impl RevisionRange {
    /// Creates a range from `base` to its descendant `head`.
    pub(crate) fn new(base: &CommitId, head: &CommitId) -> Self {
        Self { base: base.clone(), head: RangeHead::Commit(head.clone()) }
    }

    /// `A..B`, `A...B` or `A`. With none, from the default branch to `HEAD`.
    pub(crate) fn parse(git: &Git, range_text: Option<&str>) -> Result<Self> {
        let Some(range_text) = range_text.map(str::trim) else {
            let default_head = find_default_branch_commit(git)?.ok_or_else(|| {
                error_with_hint(
                    "there is no default branch to compare with",
                    "name a range, such as `shipctl guard trunk..HEAD`",
                )
            })?;
            return Self::from_merge_base(git, &default_head, &resolve_commit(git, "HEAD")?);
        };
        let (base, head) = range_text.split_once("...").or(range_text.split_once("..")).unzip();
        let [base_commit, head_commit] = [base.unwrap_or(range_text), head.unwrap_or_default()]
            .map(|revision| {
                resolve_commit(git, if revision.is_empty() { "HEAD" } else { revision })
            });
        let head_commit = head_commit?;
        let range = Self::from_merge_base(git, &base_commit?, &head_commit)?;
        Ok(if head.is_some() {
            range
        } else {
            Self { head: RangeHead::WorkingTree(head_commit.id), ..range }
        })
    }

    /// From `HEAD` to the index. Before the first commit there is nothing to compare.
    pub(crate) fn from_staged(git: &Git) -> Result<Option<Self>> {
        Ok(git
            .find_commit("HEAD")?
            .map(|head| Self { head: RangeHead::Index, ..Self::new(&head.id, &head.id) }))
    }

    /// Creates the range from the merge base of `base` and `head` to `head`.
    pub(crate) fn from_merge_base(git: &Git, base: &Commit, head: &Commit) -> Result<Self> {
        Self::try_from_merge_base(git, base, head)?.ok_or_else(|| {
            let cause = format!(
                "{} and {} share no history",
                base.id.as_short_str(),
                head.id.as_short_str()
            );
            error_with_hint(cause, "name a range within one history")
        })
    }

    /// Like `from_merge_base`, but returns `None` if the histories are unrelated.
    pub(crate) fn try_from_merge_base(
        git: &Git,
        base: &Commit,
        head: &Commit,
    ) -> Result<Option<Self>> {
        let merge_base = git.find_merge_base(&base.id, &head.id)?;
        if merge_base.is_none() && git.is_shallow() {
            let cause = format!(
                "this clone is too shallow to contain the merge base of {} and {}",
                head.id.as_short_str(),
                base.id.as_short_str()
            );
            return Err(error_with_hint(cause, UNSHALLOW_HINT));
        }
        Ok(merge_base.map(|merge_base| Self::new(&merge_base, &head.id)))
    }

    /// Returns the commit messages of the range, newest first.
    pub(crate) fn read_messages(&self, git: &Git) -> Result<Vec<String>> {
        git.list_messages_since(&self.base, self.last_commit())
    }

    /// The last commit whose message belongs to the range.
    pub(crate) fn last_commit(&self) -> &CommitId {
        match &self.head {
            RangeHead::Commit(id) | RangeHead::WorkingTree(id) => id,
            RangeHead::Index => &self.base,
        }
    }

    pub(crate) fn compute_diff<'a>(&'a self, git: &'a Git) -> Result<RangeDiff<'a>> {
        let changes = match &self.head {
            RangeHead::Commit(head) => git.diff_commits(&self.base, head)?,
            RangeHead::Index => git.diff_index(&self.base)?,
            RangeHead::WorkingTree(_) => git.diff_working_tree(&self.base)?,
        };
        tracing::debug!(changed_files = changes.len(), "computed the diff");
        Ok(RangeDiff { git, range: self, changes })
    }
}

impl std::fmt::Display for RangeHead {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Commit(id) => id.as_str(),
            Self::Index => "index",
            Self::WorkingTree(_) => "working tree",
        })
    }
}

impl RangeDiff<'_> {
    /// In a partial clone, fetches the changed blobs in one request.
    pub(crate) fn prefetch_blobs(&self) -> Result<()> {
        self.git.fetch_changed_blobs(&self.range.base, self.range.last_commit())
    }

    /// Reads and decodes `blob`. Returns `None` if it is larger than `MAX_FILE_BYTES`.
    pub(crate) fn read_text(&self, blob: &BlobLocation) -> Result<Option<String>> {
        read_text(self.git, blob)
    }

    /// Reads any file at the head of the range, whether or not it changed.
    pub(crate) fn read_head_text(&self, path: &str) -> Result<Option<String>> {
        match self.changes.binary_search_by(|change| change.path.as_str().cmp(path)) {
            Ok(index) => {
                self.changes[index].after.as_ref().map_or(Ok(None), |blob| self.read_text(blob))
            }
            Err(_) => Ok(self.git.read_blob(&self.range.base, path)?.map(decode_text)),
        }
    }
}

const UNSHALLOW_HINT: &str =
    "run `git fetch --unshallow`; in GitHub Actions, check out with `fetch-depth: 0`";

/// Returns the commit of the remote-tracking ref for the default branch of `remote`.
pub(crate) fn find_remote_default_commit(git: &Git, remote: &str) -> Result<Option<Commit>> {
    find_first_existing_ref(git, &format!("refs/remotes/{remote}"), &["HEAD", "main", "master"])
}

fn find_default_branch_commit(git: &Git) -> Result<Option<Commit>> {
    match find_remote_default_commit(git, "origin")? {
        None => find_first_existing_ref(git, "refs/heads", &["main", "master", "trunk"]),
        found => Ok(found),
    }
}

fn find_first_existing_ref(git: &Git, prefix: &str, names: &[&str]) -> Result<Option<Commit>> {
    names
        .iter()
        .find_map(|name| git.find_commit(&format!("{prefix}/{name}")).transpose())
        .transpose()
}

fn resolve_commit(git: &Git, revision: &str) -> Result<Commit> {
    git.find_commit(revision)?.ok_or_else(|| match git.is_shallow() {
        true => error_with_hint(
            format!("`{revision}` is not a commit of this shallow clone"),
            UNSHALLOW_HINT,
        ),
        false => error_with_hint(
            format!("`{revision}` is not a commit"),
            "check the name, or run `git fetch`",
        ),
    })
}
