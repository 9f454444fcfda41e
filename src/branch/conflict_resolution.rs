//! Checks whether a resolve child has resolved its conflict.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::head::require_snapshot;
use crate::git::{BlobContent, BlobLocation, Git};
use crate::ids::CommitId;
use crate::unit::{Conflict, Unit};

/// Returns the name of the ref that pins the unit's original conflicted merge.
pub(crate) fn format_conflict_ref(unit: &Unit) -> String {
    format!("conflicts/{}", unit.branch)
}

/// Returns the paths that are still in conflict in `child_commit`.
pub(crate) fn find_unresolved_paths(
    git: &Git,
    unit: &Unit,
    conflict: &Conflict,
    child_commit: &CommitId,
) -> Result<Vec<String>> {
    let marked_paths =
        find_paths_with_markers(git, conflict, child_commit, &require_snapshot(unit)?.head)?;
    // Some conflicts have no markers, so a child that modifies no conflicted path must give a
    // no-change reason.
    if marked_paths.is_empty()
        && unit.change.no_change_reason.is_none()
        && !modifies_conflicted_path(git, unit, conflict, child_commit)?
    {
        return Ok(conflict.paths.clone());
    }
    Ok(marked_paths)
}

fn modifies_conflicted_path(
    git: &Git,
    unit: &Unit,
    conflict: &Conflict,
    child_commit: &CommitId,
) -> Result<bool> {
    let Some(conflict_commit) =
        git.find_commit(&format!("refs/shipctl/{}", format_conflict_ref(unit)))?
    else {
        return Ok(true);
    };
    let diff = [
        "diff-tree",
        "-r",
        "-z",
        "--name-only",
        conflict_commit.id.as_str(),
        child_commit.as_str(),
    ];
    let changed_paths = git.command(diff).output_text()?;
    let is_modified = |path: &String| {
        changed_paths.split_terminator('\0').any(|changed_path| changed_path == path || path == ".")
    };
    Ok(conflict.paths.iter().any(is_modified))
}

/// Only a file that differs from both sides can contain conflict markers.
fn find_paths_with_markers(
    git: &Git,
    conflict: &Conflict,
    child_commit: &CommitId,
    head: &CommitId,
) -> Result<Vec<String>> {
    let unit_blobs = git.diff_commits(head, child_commit)?.into_iter();
    let unit_blobs: HashMap<_, _> = unit_blobs.map(|change| (change.path, change.before)).collect();
    let count_markers = |blob: &Option<BlobLocation>| -> Result<MarkerCounts> {
        Ok(match git.read_contents(&Vec::from_iter(blob), usize::MAX)?.pop() {
            Some(BlobContent::Bytes(contents)) => MarkerCounts::from_contents(&contents),
            _ => MarkerCounts::default(),
        })
    };
    let mut marked_paths = BTreeSet::new();
    for change in git.diff_commits(&conflict.onto, child_commit)? {
        let Some(unit_blob) = unit_blobs.get(&change.path).filter(|_| change.after.is_some())
        else {
            continue;
        };
        let (current, unit_side, base_side) = (
            count_markers(&change.after)?,
            count_markers(unit_blob)?,
            count_markers(&change.before)?,
        );
        // In a file/directory conflict, git renames the file to `name~commit`.
        let is_renamed_by_merge =
            change.path.rsplit_once('~').is_some_and(|(_, id)| is_object_id(id.as_bytes()));
        // A file may legitimately contain such lines, so only those that neither side had count as
        // markers.
        let has_new_markers = current.delimiters > unit_side.delimiters.max(base_side.delimiters)
            || current.separators > unit_side.separators + base_side.separators;
        if current.labelled_delimiters
            > unit_side.labelled_delimiters + base_side.labelled_delimiters
            || conflict.paths.contains(&change.path) && (has_new_markers || is_renamed_by_merge)
        {
            marked_paths.insert(change.path);
        }
    }
    Ok(marked_paths.into_iter().collect())
}

#[derive(Default)]
struct MarkerCounts {
    delimiters: usize,
    /// `=======`, which also underlines headings.
    separators: usize,
    /// Delimiters of any length that are labelled with a commit id. They identify shipctl's markers
    /// in a moved file.
    labelled_delimiters: usize,
}

impl MarkerCounts {
    fn from_contents(contents: &[u8]) -> Self {
        let lines = || contents.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
        let is_delimiter = |line: &&[u8]| {
            [b"<<<<<<<", b"|||||||", b">>>>>>>"]
                .iter()
                .any(|delimiter| line.starts_with(*delimiter))
        };
        let is_labelled = |line: &&[u8]| {
            let mut tokens = line.split(|byte| b" :".contains(byte));
            tokens.next().is_some_and(|delimiter| {
                delimiter.starts_with(b"<<") || delimiter.starts_with(b">>")
            }) && tokens.next().is_some_and(is_object_id)
        };
        Self {
            delimiters: lines().filter(is_delimiter).count(),
            separators: lines().filter(|line| line == b"=======").count(),
            labelled_delimiters: lines().filter(is_labelled).count(),
        }
    }
}

fn is_object_id(token: &[u8]) -> bool {
    token.len() >= 40 && token.iter().all(u8::is_ascii_hexdigit)
}
