//! Canonicalizes the paths that a policy names.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// Resolves the symlinks in `path`. Its trailing components need not exist.
pub(crate) fn canonicalize_lenient(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((parent, name)) => canonicalize_lenient(parent).join(name),
        None => path.to_owned(),
    })
}

/// Caches each parent directory, since most policy paths do not exist and share a few parents.
pub(crate) fn canonicalize_all(paths: &[PathBuf]) -> Vec<PathBuf> {
    let mut directories = HashMap::new();
    let mut canonical_paths = Vec::new();
    for path in paths {
        canonical_paths.push(
            match path.parent().zip(path.file_name()).filter(|_| !path.exists()) {
                Some((directory, name)) => directories
                    .entry(directory)
                    .or_insert_with(|| canonicalize_lenient(directory))
                    .join(name),
                None => canonicalize_lenient(path),
            },
        );
    }
    canonical_paths
}

/// Like [`canonicalize_lenient`], but also appends each symlink in `path` to `symlinks`.
pub(crate) fn resolve_symlinks(path: &Path, symlinks: &mut Vec<Symlink>) -> PathBuf {
    let Some((parent, name)) = path.parent().zip(path.file_name()) else {
        return canonicalize_lenient(path);
    };
    let path = resolve_symlinks(parent, symlinks).join(name);
    if !path.is_symlink() {
        return path;
    }
    let target = canonicalize_lenient(&path);
    symlinks.push(Symlink { path, target: target.clone() });
    target
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Symlink {
    pub path: PathBuf,
    pub target: PathBuf,
}
