//! Workspace files that are not the unit's work: copies from the checkout, and set-up outputs.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::sandboxed_git::SandboxedGit;
use crate::executor::child_log::ChildLog;
use crate::executor::copy_patterns::{expand_copy_patterns, has_tracked_symlink};
use crate::executor::file_system;
use crate::executor::repository_settings::RepositorySettings;
use crate::ids::CommitId;
use crate::logging;
use crate::secrets::Secrets;
use crate::text::compute_digest;

/// Set-up runs again when one of these changes, at any depth.
const DEPENDENCY_FILES: [&str; 19] = [
    "*.lock",
    "*.lockb",
    "*.lockfile",
    "*-lock.*",
    "*.lock.*",
    "npm-shrinkwrap.json",
    "package.json",
    "requirements*.txt",
    "requirements/*.txt",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "go.mod",
    "go.sum",
    "Gemfile",
    "composer.json",
    "pom.xml",
    "Package.resolved",
    ".gitmodules",
];

/// A new directory with more files than this is excluded as a whole. In a smaller one, a child's
/// additions are saved.
const MAX_LISTED_FILES: usize = 50;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct UntrackedFiles {
    /// The content digest of each copied file or fully copied directory.
    pub copied: BTreeMap<PathBuf, String>,
    /// Paths that set-up created and git does not ignore.
    #[serde(alias = "made")]
    setup_outputs: Vec<PathBuf>,
    /// The digest of the commands and dependency files of the last successful set-up.
    #[serde(alias = "set_up")]
    pub setup_digest: Option<String>,
}

impl UntrackedFiles {
    /// Makes `git` ignore the copied paths and the set-up outputs.
    pub(crate) fn exclude_from(&self, git: &SandboxedGit) -> Result<()> {
        git.write_excludes(&self.format_exclude_file(&git.spec.settings))
    }

    /// Returns the content of `info/exclude`.
    pub(crate) fn format_exclude_file(&self, settings: &RepositorySettings) -> String {
        let mut text = settings.ignore_patterns.clone();
        for path in self.copied.keys().chain(&self.setup_outputs) {
            text.push('/');
            for character in path.to_string_lossy().trim_end_matches('/').chars() {
                match character {
                    '\n' => text.push('?'),
                    '*' | '?' | '[' | '\\' | ' ' => text.extend(['\\', character]),
                    _ => text.push(character),
                }
            }
            text.push('\n');
        }
        text
    }

    /// Copies each of the job's `copy_paths` that is missing from the workspace or has changed in
    /// the checkout.
    pub(crate) fn copy_from_checkout(
        &mut self,
        git: &SandboxedGit,
        log: &mut ChildLog,
    ) -> Result<()> {
        let checkout = &git.spec.copy_from;
        let mut queue = expand_copy_patterns(checkout, &git.spec.job.resolve_copy_paths()?)?;
        for missing_path in queue.iter().filter(|path| !checkout.join(path).exists()) {
            log.add_note(format!(
                "`copy` names {}, which the checkout lacks",
                missing_path.display()
            ));
        }
        while let Some(path) = queue.pop() {
            let (source, destination) = (checkout.join(&path), git.work_tree.join(&path));
            if !source.exists() || path.ends_with(".git") || has_tracked_symlink(checkout, &path) {
                continue;
            }
            let exists = destination.symlink_metadata().is_ok();
            if exists && !self.copied.contains_key(&path) {
                // The path is tracked, but a directory may still lack some of the user's files.
                let children = file_system::list_directory(&source).into_iter();
                queue.extend(children.filter_map(|entry| Some(path.join(entry.file_name()?))));
                continue;
            }
            let content_digest = digest_and_scan_files(checkout, &path, &mut log.secrets)?;
            logging::register_secrets(&log.secrets);
            if !exists || self.copied.get(&path) != Some(&content_digest) {
                copy_recursively(checkout, &path, &git.work_tree)?;
                self.copied.insert(path, content_digest);
            }
        }
        Ok(())
    }

    /// Resets the copied paths in the index to `start`, even if the child force-added them.
    pub(crate) fn unstage_copies(&self, git: &SandboxedGit, start: &CommitId) -> Result<()> {
        if self.copied.is_empty() {
            return Ok(());
        }
        let reset_command =
            ["--literal-pathspecs", "reset", "--quiet", "--no-refresh", start.as_str(), "--"];
        let reset_command = git
            .create_command(reset_command)
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", ".git/objects");
        reset_command.args(self.copied.keys()).run()
    }

    /// Records the untracked files that set-up created, so that they are neither committed nor
    /// cleaned.
    pub(crate) fn record_setup_outputs(&mut self, git: &SandboxedGit) -> Result<()> {
        let arguments = ["ls-files", "-z", "--others", "--exclude-standard"];
        let untracked_paths = git.read_paths(git.create_command(arguments))?;
        if untracked_paths.is_empty() {
            return Ok(());
        }
        let command = git.create_command(arguments).args(["--directory", "--no-empty-directory"]);
        for top_level_path in git.read_paths(command)? {
            let children = untracked_paths.iter().filter(|path| path.starts_with(&top_level_path));
            let children: Vec<_> = children.take(MAX_LISTED_FILES + 1).cloned().collect();
            self.setup_outputs.extend(if children.len() > MAX_LISTED_FILES {
                vec![top_level_path]
            } else {
                children
            });
        }
        self.setup_outputs.retain(|path| path.to_str().is_some());
        Ok(())
    }
}

/// Returns a digest of the set-up commands and the dependency files.
pub(crate) fn compute_setup_digest(git: &SandboxedGit) -> Result<String> {
    let patterns = DEPENDENCY_FILES.map(|pattern| format!(":(glob)**/{pattern}"));
    let mut bytes =
        git.create_command(["ls-files", "--stage", "--"]).args(patterns).output_bytes()?;
    bytes.extend(git.spec.job.setup_commands.join("\0").bytes());
    Ok(compute_digest(bytes, 32))
}

/// Returns a digest of the files under `path`, and adds the secrets in them to `secrets`.
fn digest_and_scan_files(root: &Path, path: &Path, secrets: &mut Secrets) -> Result<String> {
    let mut listing = String::new();
    file_system::walk_files(root, path, &mut |file| {
        let canonical_path = root.join(file).canonicalize().unwrap_or_default();
        let bytes = file_system::read_regular_file(&canonical_path).unwrap_or_default();
        if let Ok(text) = str::from_utf8(&bytes) {
            secrets.add_from_file(text);
        }
        let length = canonical_path.metadata().map_or(0, |metadata| metadata.len());
        listing += &format!("{} {length} {}\n", file.display(), compute_digest(bytes, 32));
        Ok(())
    })?;
    Ok(compute_digest(listing, 32))
}

fn copy_recursively(root: &Path, path: &Path, work_tree: &Path) -> Result<()> {
    file_system::walk_files(root, path, &mut |file| {
        let (source, destination) =
            (root.join(file), file_system::prepare_destination(work_tree, file)?);
        let copy_result = match source.read_link() {
            Ok(target) if file != path => symlink(target, destination),
            _ => std::fs::copy(&source, destination).map(drop),
        };
        copy_result.with_context(|| file_system::format_io_error("copy", &source))
    })
}
