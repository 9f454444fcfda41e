//! Finds submodule pointers to commits that existed only in a child's workspace.

use anyhow::Result;

use crate::git::{Git, GitCommand, TreeEntryKind};
use crate::guard::{FindingKind, GuardFinding};
use crate::ids::CommitId;

/// Returns a finding for each pointer that is new in `head` and whose commit the user lacks.
pub(super) fn find_dangling_pointers(
    git: &Git,
    base: &CommitId,
    head: &CommitId,
) -> Result<Vec<GuardFinding>> {
    let (mut base_pointers, mut head_pointers) = (Vec::new(), Vec::new());
    let mut prefixes = vec![String::new()];
    while let Some(prefix) = prefixes.pop() {
        let directory = prefix.trim_end_matches('/');
        let (mut before, after) =
            (git.list_tree(base, directory)?, git.list_tree(head, directory)?);
        before.retain(|entry| matches!(entry.kind, TreeEntryKind::Tree | TreeEntryKind::Submodule));
        for entry in &after {
            match entry.kind {
                TreeEntryKind::File | TreeEntryKind::Symlink => {}
                _ if before.contains(entry) => {}
                TreeEntryKind::Tree => prefixes.push(format!("{prefix}{}/", entry.name)),
                TreeEntryKind::Submodule => {
                    head_pointers.push((format!("{prefix}{}", entry.name), entry.id.clone()));
                }
            }
        }
        for entry in before {
            if entry.kind == TreeEntryKind::Submodule {
                base_pointers.push(entry.id);
            } else if after.iter().all(|other| other.name != entry.name) {
                prefixes.push(format!("{prefix}{}/", entry.name));
            }
        }
    }
    // A submodule that was only moved keeps a pointer that the base has.
    head_pointers.retain(|(path, id)| !base_pointers.contains(id) && !has_commit(git, path, id));
    let findings = head_pointers.iter().map(|(path, id)| {
        let detail = format!("points to commit {id}, which the user's clone of it lacks");
        GuardFinding::new(FindingKind::DanglingSubmodule, path, 1, detail)
    });
    Ok(findings.collect())
}

fn has_commit(git: &Git, submodule_path: &str, id: &str) -> bool {
    let git_directories = [
        git.root().join(submodule_path).join(".git"),
        git.common_dir().join("modules").join(submodule_path),
    ];
    git_directories.iter().filter(|git_directory| git_directory.exists()).any(|git_directory| {
        let command = GitCommand::new(git.root()).env("GIT_DIR", git_directory);
        command.args(["cat-file", "-e", &format!("{id}^{{commit}}")]).run().is_ok()
    })
}
