//! A directory in the tree of a commit.

use anyhow::Result;

use crate::git::Git;
use crate::ids::CommitId;
use crate::logging::LogError;
use crate::text::normalize_text;

/// The maximum number of path components between a directory and a project below it.
const MAX_PROJECT_DEPTH: usize = 3;

/// Directories whose manifests belong to dependencies, outputs, examples or test data.
const EXCLUDED_DIRECTORIES: &str = "node_modules vendor third_party third-party external deps dist \
    build target example examples sample samples demo demos template templates playground doc docs \
    test tests __tests__ e2e spec fixture fixtures __fixtures__ testdata fuzz bench benches \
    benchmark benchmarks";

#[derive(Clone)]
pub(super) struct Directory<'a> {
    git: &'a Git,
    commit: &'a CommitId,
    /// Relative to the root of the tree, which is `""`.
    pub path: String,
    names: Vec<String>,
    subdirectory_names: Vec<String>,
}

impl<'a> Directory<'a> {
    pub(super) fn open_root(git: &'a Git, commit: &'a CommitId) -> Result<Self> {
        Self::open(git, commit, String::new())
    }

    fn open(git: &'a Git, commit: &'a CommitId, path: String) -> Result<Self> {
        let entries = git.list_tree(commit, &path)?;
        let subdirectories = entries.iter().filter(|entry| entry.is_directory());
        let subdirectory_names = subdirectories.map(|entry| entry.name.clone()).collect();
        let names = entries.into_iter().map(|entry| entry.name).collect();
        Ok(Self { git, commit, path, names, subdirectory_names })
    }

    /// Opens the directory at the relative `path`. A missing directory is empty.
    pub(super) fn open_subdirectory(&self, path: &str) -> Result<Self> {
        Self::open(self.git, self.commit, join_path(&self.path, path))
    }

    /// Lists this directory and those below it that may hold a project, parents first.
    pub(super) fn list_project_directories(&self) -> Result<Vec<Self>> {
        let mut directories = vec![self.clone()];
        let mut level_start = 0;
        for _ in 0..MAX_PROJECT_DEPTH {
            let mut children = Vec::new();
            for parent in &directories[level_start..] {
                for name in parent.subdirectory_names.iter().filter(|name| may_hold_project(name)) {
                    children.push(parent.open_subdirectory(name)?);
                }
            }
            level_start = directories.len();
            directories.extend(children);
        }
        Ok(directories)
    }

    pub(super) fn is_root(&self) -> bool {
        self.path.is_empty()
    }

    pub(super) fn list_names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.contains_any(&[name])
    }

    pub(super) fn contains_any(&self, names: &[&str]) -> bool {
        self.list_names().any(|name| names.contains(&name))
    }

    pub(super) fn contains_prefix(&self, prefix: &str) -> bool {
        self.list_names().any(|name| name.starts_with(prefix))
    }

    /// Reads the file at the relative `path`. A missing file is empty.
    pub(super) fn read_text(&self, path: &str) -> Result<String> {
        if !self.contains(path.split('/').next().unwrap_or(path)) {
            return Ok(String::new());
        }
        let bytes = self.git.read_blob(self.commit, &join_path(&self.path, path))?;
        Ok(normalize_text(&String::from_utf8_lossy(&bytes.unwrap_or_default())).into_owned())
    }

    /// Parses the YAML file at the relative `path`. A missing or invalid file is null.
    pub(super) fn read_yaml(&self, path: &str) -> Result<yaml_serde::Value> {
        let value = yaml_serde::from_str(&self.read_text(path)?);
        Ok(value.ok_or_log("parse a YAML file of the project").unwrap_or_default())
    }
}

/// Appends the relative `path` to `parent`, and resolves `.` and `..`.
pub(super) fn join_path(parent: &str, path: &str) -> String {
    let mut components = Vec::new();
    for component in parent.split('/').chain(path.split('/')) {
        match component {
            "" | "." => {}
            ".." => _ = components.pop(),
            name => components.push(name),
        }
    }
    components.join("/")
}

fn may_hold_project(name: &str) -> bool {
    !name.starts_with('.')
        && !name.contains(char::is_control)
        && !EXCLUDED_DIRECTORIES.split(' ').any(|excluded| excluded.eq_ignore_ascii_case(name))
}
