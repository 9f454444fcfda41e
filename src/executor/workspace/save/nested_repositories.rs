//! Handles repositories that a child created inside its workspace.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::executor::file_system;
use crate::executor::workspace::sandboxed_git::SandboxedGit;
use crate::executor::workspace::submodules;
use crate::git::GitCommand;
use crate::ids::CommitId;

/// Removes the `.git` of each nested repository that is not a submodule; otherwise git would
/// record a gitlink and lose its files. Returns true if there was any.
pub(crate) fn flatten_nested_repositories(
    git: &SandboxedGit,
    create_command: &dyn Fn(&[&str]) -> GitCommand,
    start_commit: &CommitId,
    all_added: bool,
) -> Result<bool> {
    let mut flattened_paths = Vec::new();
    loop {
        let list_untracked = create_command(&["ls-files", "-z", "--others", "--exclude-standard"]);
        let has_no_untracked = all_added && flattened_paths.is_empty();
        let mut nested_paths =
            if has_no_untracked { Vec::new() } else { git.read_paths(list_untracked)? };
        let arguments = ["diff-index", "-z", "--cached", "--name-only", "--diff-filter=AT"];
        nested_paths.extend(git.read_paths(create_command(&arguments).arg(start_commit.as_str()))?);
        let is_repository = |path: &Path| {
            file_system::is_real_directory(path) && path.join(".git").symlink_metadata().is_ok()
        };
        nested_paths.retain(|path| is_repository(&git.work_tree.join(path)));
        if !nested_paths.is_empty() {
            let submodule_paths = submodules::list_declared_paths(git)?;
            nested_paths
                .retain(|path| !submodule_paths.contains(path) && !flattened_paths.contains(path));
        }
        if nested_paths.is_empty() {
            return Ok(!flattened_paths.is_empty());
        }
        for path in nested_paths {
            file_system::prepare_destination(&git.work_tree, &path.join(".git"))?;
            let name: PathBuf = path.components().collect();
            create_command(&["update-index", "--force-remove", "--"]).arg(name).run()?;
            flattened_paths.push(path);
        }
    }
}
