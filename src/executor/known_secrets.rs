//! The secrets that a child could have read, and so could have written to a file.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::copy_patterns::expand_copy_patterns;
use super::file_system;
use crate::agent;
use crate::secrets::Secrets;

/// Collects the secrets in this process's environment, and in the files under `checkout` that
/// `copy_patterns` select.
pub(crate) fn collect_known_secrets(checkout: &Path, copy_patterns: &[PathBuf]) -> Result<Secrets> {
    let mut secrets = Secrets::default();
    for (name, value) in std::env::vars_os() {
        secrets.add_from_variable(&name, &value, agent::is_withheld_variable(&name));
    }
    let patterns =
        copy_patterns.iter().filter_map(|path| file_system::normalize_relative_path(path));
    for path in expand_copy_patterns(checkout, &patterns.collect::<Vec<_>>())? {
        file_system::walk_files(checkout, &path, &mut |file| {
            let canonical_path = checkout.join(file).canonicalize().unwrap_or_default();
            let bytes = file_system::read_regular_file(&canonical_path).unwrap_or_default();
            secrets.add_from_file(str::from_utf8(&bytes).unwrap_or_default());
            Ok(())
        })?;
    }
    Ok(secrets)
}
