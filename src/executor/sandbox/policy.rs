//! The platform-independent description of a sandbox.

use std::path::{Path, PathBuf};

use super::paths::{Symlink, resolve_symlinks};

/// The paths that a process may access. By default it can read everything and write nothing.
///
/// The rule on the deepest path applies. For equal paths, an allow rule overrides a deny rule. A
/// `read` path inside a `write` path remains writable. All paths are canonical.
#[derive(Clone, Debug, Default)]
pub(crate) struct SandboxPolicy {
    /// Neither readable nor writable.
    pub hidden: Vec<PathBuf>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Applied only in a mount namespace.
    pub redirects: Vec<Redirect>,
    /// Created in a mount namespace, where the directory that contains them is hidden.
    pub symlinks: Vec<Symlink>,
}

/// Makes the writable directory `source` appear at `path`.
#[derive(Clone, Debug)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(crate) struct Redirect {
    pub path: PathBuf,
    pub source: PathBuf,
}

impl SandboxPolicy {
    pub(crate) fn allow_read(&mut self, path: &Path) {
        self.read.push(resolve_symlinks(path, &mut self.symlinks));
    }

    pub(crate) fn allow_write(&mut self, path: &Path) {
        self.write.push(resolve_symlinks(path, &mut self.symlinks));
    }

    /// True if a process cannot read the canonical `path`.
    pub(crate) fn is_hidden(&self, path: &Path) -> bool {
        let get_match_length = |rules: &[PathBuf]| {
            let matching_rules = rules.iter().filter(|rule| path.starts_with(rule));
            matching_rules.map(|rule| rule.as_os_str().len()).max()
        };
        get_match_length(&self.hidden)
            > get_match_length(&self.read).max(get_match_length(&self.write))
    }
}
