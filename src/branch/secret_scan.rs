//! Finds known secrets that a unit adds to the repository.

use std::collections::HashMap;

use anyhow::Result;
use memchr::memmem::Finder;

use crate::git::Git;
use crate::ids::CommitId;
use crate::secrets::{SecretCertainty, Secrets};

pub(super) struct SecretScanner<'a> {
    git: &'a Git,
    base: &'a CommitId,
    /// Ordered with the certain secrets first.
    finders: Vec<(SecretCertainty, Finder<'a>)>,
    /// For each secret that was found, by index in `finders`: whether `base` contains it too.
    is_on_base: HashMap<usize, bool>,
}

impl<'a> SecretScanner<'a> {
    pub(super) fn new(git: &'a Git, base: &'a CommitId, secrets: &'a Secrets) -> Self {
        let finders =
            secrets.iter_classified().map(|(certainty, value)| (certainty, Finder::new(value)));
        let mut finders: Vec<_> = finders.collect();
        finders.sort_by_key(|(certainty, _)| *certainty != SecretCertainty::Certain);
        Self { git, base, finders, is_on_base: HashMap::new() }
    }

    /// Returns the highest certainty among the secrets in `content`. A value that the base already
    /// contains, such as a default from `.env.example`, is not a secret.
    pub(super) fn find_new_secret(&mut self, content: &[u8]) -> Result<Option<SecretCertainty>> {
        for (index, (certainty, finder)) in self.finders.iter().enumerate() {
            if finder.find(content).is_none() {
                continue;
            }
            let is_on_base = match self.is_on_base.get(&index) {
                Some(&is_on_base) => is_on_base,
                // The value goes through stdin, so that it is in no command line or trace.
                None => (self.git.command(["grep", "--quiet", "--no-recurse-submodules"]))
                    .args(["--fixed-strings", "-f", "-", self.base.as_str(), "--"])
                    .stdin(finder.needle())
                    .output_if_success()?
                    .is_some(),
            };
            self.is_on_base.insert(index, is_on_base);
            if !is_on_base {
                return Ok(Some(*certainty));
            }
        }
        Ok(None)
    }
}
