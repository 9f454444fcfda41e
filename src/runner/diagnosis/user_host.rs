//! Answers the questions of the diagnosis rules from this process's environment and file system.

use std::env;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::rules::Host;
use crate::agent;
use crate::executor::{self, ChildJob, sandbox};
use crate::git::Git;
use crate::home::{expand_tilde, get_home_directory};
use crate::logging::LogError;

pub(super) struct UserHost<'a> {
    git: &'a Git,
    job: &'a ChildJob,
    /// False if the child ran on another machine, whose files and programs are unknown.
    is_local: bool,
    home: PathBuf,
    /// Contains the children's checkouts, homes and caches.
    state_home: PathBuf,
}

impl<'a> UserHost<'a> {
    pub(super) fn new(git: &'a Git, job: &'a ChildJob, is_local: bool) -> Self {
        let (home, state_home) = (get_home_directory(), executor::get_state_home());
        Self { git, job, is_local, home, state_home }
    }

    /// Whether the sandbox decides about `path`, and none of `grants` covers it.
    fn is_restricted(&self, path: &Path, grants: &[PathBuf]) -> bool {
        let is_granted =
            |grant: &PathBuf| path.starts_with(self.git.root().join(expand_tilde(grant)));
        self.is_local
            && self.job.sandbox.enabled
            && !path.starts_with(&self.state_home)
            && !["/dev", "/proc", "/sys"].iter().any(|directory| path.starts_with(directory))
            && !grants.iter().any(is_granted)
    }

    /// Whether `path` belongs to a toolchain on `PATH`, which children can read.
    fn is_in_toolchain(&self, path: &Path) -> bool {
        let search_path = env::var_os("PATH").unwrap_or_default();
        env::split_paths(&search_path).filter(|entry| entry.is_absolute()).any(|entry| {
            let prefix = entry.parent().filter(|prefix| !self.home.starts_with(prefix));
            path.starts_with(prefix.filter(|prefix| !prefix.ends_with(".local")).unwrap_or(&entry))
        })
    }
}

impl Host for UserHost<'_> {
    fn list_withheld_variables(&self) -> Vec<String> {
        let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        names
            .filter(|name| !self.job.sandbox.env.contains(name))
            .filter(|name| {
                agent::is_withheld_variable(name.as_ref()) || sandbox::is_credential_variable(name)
            })
            .collect()
    }

    fn find_program(&self, program: &str) -> Option<PathBuf> {
        which::which(program).ok().filter(|_| self.is_local)
    }

    fn get_checkout(&self) -> &Path {
        self.git.root()
    }

    fn has_ungranted_file(&self, path: &Path) -> bool {
        let path = expand_tilde(path);
        path.is_file() && self.is_restricted(&path, &self.job.sandbox.read)
    }

    fn is_untracked_file(&self, path: &Path) -> bool {
        let is_missing_from = |commit| {
            let blob = self.git.read_blob(commit, &path.to_string_lossy());
            matches!(blob.ok_or_log("look up a path in the tree"), Some(None))
        };
        self.git.root().join(path).is_file()
            && !self.job.copy_paths.iter().any(|copied| path.starts_with(copied))
            && [&self.job.commit, &self.job.base].into_iter().all(is_missing_from)
    }

    fn is_hidden(&self, path: &Path) -> bool {
        let private_roots = [self.home.clone(), env::temp_dir(), "/tmp".into()];
        private_roots.iter().any(|root| path.starts_with(root) && path != root)
            && self.is_restricted(path, &self.job.sandbox.read)
            && self.is_restricted(path, &self.job.sandbox.write)
            && !self.is_in_toolchain(path)
            && access(path, AccessFlags::R_OK).is_ok()
    }

    fn find_write_grant(&self, path: &Path) -> Option<PathBuf> {
        let existing = path.ancestors().find(|ancestor| ancestor.exists())?;
        // Granting all of such a directory would undo the sandbox.
        let is_too_wide = self.home.starts_with(existing) || self.git.root().starts_with(existing);
        let grant = match path.strip_prefix(existing).ok()?.iter().next() {
            Some(name) if is_too_wide => existing.join(name),
            None if is_too_wide => return None,
            _ => existing.to_owned(),
        };
        (self.is_restricted(path, &self.job.sandbox.write)
            && access(existing, AccessFlags::W_OK).is_ok())
        .then_some(grant)
    }

    fn translate_path(&self, path: &Path) -> PathBuf {
        let Ok(relative) = path.strip_prefix(&self.state_home) else { return expand_tilde(path) };
        let names: Vec<_> = relative.iter().collect();
        let get_suffix = |index: usize| names[index..].iter().collect::<PathBuf>();
        let in_checkout =
            (1..names.len()).map(get_suffix).find(|path| self.is_untracked_file(path));
        let in_home = || {
            let index = names.iter().position(|name| name.to_string_lossy().starts_with("home"))?;
            Some(self.home.join(get_suffix(index + 1))).filter(|path| path.exists())
        };
        in_checkout.or_else(in_home).unwrap_or_else(|| path.to_owned())
    }
}
