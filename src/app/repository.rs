//! The repository that a command applies to.

use anyhow::{Context, Result};

use crate::git::Git;

/// Returns the repository that contains the current directory.
pub(crate) fn discover_repository() -> Result<Git> {
    Git::discover(&std::env::current_dir().context("cannot read the current directory")?)
}
