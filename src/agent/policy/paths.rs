//! Resolves the paths in a tool call to files in the workspace.

use std::path::{Component, Path, PathBuf};

use super::action::ToolAction;

/// The workspace and working directory of a tool call.
#[derive(Clone)]
pub(crate) struct ToolLocation<'a> {
    pub workspace: &'a Path,
    /// `None` after a `cd` to a directory that requires shell expansion.
    pub cwd: Option<PathBuf>,
}

impl ToolLocation<'_> {
    /// Returns the action that edits `path`, or `None` if it is outside the workspace.
    pub(crate) fn to_edit_action(&self, path: &str) -> Option<ToolAction> {
        let path = self.resolve_path(path)?;
        let relative_path = path.strip_prefix(self.workspace).ok()?.to_string_lossy();
        Some(ToolAction::Edit(if relative_path.is_empty() {
            ".".to_owned()
        } else {
            relative_path.into_owned()
        }))
    }

    /// Returns the edits in `patch`, which is in Codex's patch format.
    pub(crate) fn collect_patch_edits(&self, patch: &str) -> Vec<ToolAction> {
        let headers = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];
        patch
            .lines()
            .filter_map(|line| headers.iter().find_map(|header| line.trim().strip_prefix(header)))
            .filter_map(|path| self.to_edit_action(path.trim()))
            .collect()
    }

    /// Returns `None` if `path` starts with a shell expansion.
    pub(crate) fn resolve_path(&self, path: &str) -> Option<PathBuf> {
        let cwd_relative = path.strip_prefix("$PWD/").or(path.strip_prefix("${PWD}/"));
        match cwd_relative.unwrap_or(path) {
            path if path.is_empty() || path.starts_with(['$', '`', '~']) => None,
            path if path.starts_with('/') => Some(normalize_path(Path::new(path))),
            path => Some(normalize_path(&self.cwd.as_ref()?.join(path))),
        }
    }
}

/// Resolves the symlinks and `..` components of `path`, which need not exist.
pub(crate) fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            normalized.pop();
        } else {
            normalized.push(component);
            normalized = normalized.canonicalize().unwrap_or(normalized);
        }
    }
    normalized
}

pub(crate) fn get_file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}
