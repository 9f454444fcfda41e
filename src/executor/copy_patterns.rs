//! Selects the files that the `copy` setting names.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use globset::Glob;

use super::file_system;
use crate::git::GitCommand;

/// `**` does not enter these directories: their `.env` files are not the project's.
const UNSEARCHED_DIRECTORIES: [&str; 2] = ["node_modules", ".venv"];

/// Returns the paths under `root` that the normalized `patterns` match. A pattern that names an
/// existing path is literal. One that matches nothing is returned unchanged, so that the caller
/// reports it as missing.
pub(crate) fn expand_copy_patterns(root: &Path, patterns: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut paths = BTreeSet::new();
    for pattern in patterns {
        let mut matches = Vec::new();
        if is_glob(pattern.as_os_str()) && !root.join(pattern).exists() {
            matches = find_matches(root, pattern)
                .with_context(|| format!("`copy` has the invalid glob {}", pattern.display()))?;
        }
        paths.extend(matches.is_empty().then(|| pattern.clone()));
        paths.extend(matches);
    }
    let mut paths = Vec::from_iter(paths);
    paths.retain(|path| !has_tracked_symlink(root, path));
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(paths)
}

/// True if `path` or one of its ancestors is a symlink that the repository at `root` tracks. Anyone
/// may have committed it, so it is not followed. The user's untracked symlinks are.
pub(crate) fn has_tracked_symlink(root: &Path, path: &Path) -> bool {
    let is_symlink = |path: &&Path| *path != Path::new("") && root.join(path).is_symlink();
    path.ancestors().filter(is_symlink).any(|link| {
        let arguments = ["--literal-pathspecs", "ls-files", "--error-unmatch", "--"];
        GitCommand::new(root).args(arguments).arg(link).run().is_ok()
    })
}

fn find_matches(root: &Path, pattern: &Path) -> Result<Vec<PathBuf>> {
    let list_children = |directory: &PathBuf| {
        let entries = file_system::list_directory(&root.join(directory));
        let names = entries.iter().filter_map(|entry| entry.file_name());
        names.filter(|name| *name != ".git").map(|name| directory.join(name)).collect::<Vec<_>>()
    };
    let mut matches = vec![PathBuf::new()];
    for (index, component) in pattern.iter().enumerate() {
        if component == "**" && index + 1 < pattern.iter().count() {
            let mut pending = matches.clone();
            while let Some(directory) = pending.pop() {
                let mut children = list_children(&directory);
                children.retain(|path| {
                    file_system::is_real_directory(&root.join(path))
                        && !UNSEARCHED_DIRECTORIES.iter().any(|name| path.ends_with(name))
                });
                matches.extend(children.iter().cloned());
                pending.extend(children);
            }
        } else if is_glob(component) {
            let matcher = Glob::new(&component.to_string_lossy())?.compile_matcher();
            matches = matches.iter().flat_map(&list_children).collect();
            matches.retain(|path| path.file_name().is_some_and(|name| matcher.is_match(name)));
        } else {
            matches.iter_mut().for_each(|path| path.push(component));
            matches.retain(|path| root.join(path).exists());
        }
    }
    Ok(matches)
}

fn is_glob(text: &OsStr) -> bool {
    text.as_encoded_bytes().iter().any(|byte| b"*?[{".contains(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_files_and_existing_names_stay_literal() {
        let root = tempfile::tempdir().unwrap();
        for file in
            [".env", "a/b/.env", "a/c/.env.local", "a/node_modules/.env", ".git/.env", "[1]"]
        {
            file_system::write_file(&root.path().join(file), "").unwrap();
        }
        for (pattern, expected) in [
            ("a/{b,c}/.env*", &["a/b/.env", "a/c/.env.local"][..]),
            ("**/.env", &[".env", "a/b/.env"]),
            ("a/c/**", &["a/c/.env.local"]),
            ("[1]", &["[1]"]),
            ("*/.env", &["*/.env"]),
        ] {
            let paths = expand_copy_patterns(root.path(), &[pattern.into()]).unwrap();
            assert_eq!(paths, Vec::from_iter(expected.iter().map(PathBuf::from)), "{pattern}");
        }
        assert!(expand_copy_patterns(root.path(), &["a/[".into()]).is_err());
    }
}
