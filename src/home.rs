//! The user's home directory, and paths relative to it.

use std::path::{Path, PathBuf};

/// Returns the user's home directory, or `/` if the user has none.
pub(crate) fn get_home_directory() -> PathBuf {
    std::env::home_dir().unwrap_or_else(|| "/".into())
}

/// Replaces a leading `~` component of `path` with the home directory.
pub(crate) fn expand_tilde(path: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| get_home_directory().join(rest))
}

/// Returns the directory in the environment variable `variable` if it is an absolute path, and
/// otherwise `default_subdirectory` of the home directory.
pub(crate) fn resolve_user_directory(variable: &str, default_subdirectory: &str) -> PathBuf {
    std::env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .unwrap_or_else(|| get_home_directory().join(default_subdirectory))
}
