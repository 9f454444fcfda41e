//! Loads the specs of a repository, and looks them up by name or covered path.

use anyhow::Result;

use super::model::Spec;
use crate::config::{GuardConfig, PathPatterns};
use crate::error::error_with_hint;
use crate::git::{BlobContent, BlobLocation, Git};
use crate::ids::CommitId;

pub(crate) const MAX_SPEC_BYTES: usize = 4_000_000;

/// Every spec of a repository, by path.
#[derive(Clone, Debug, Default)]
pub(crate) struct SpecSet(Vec<Spec>);

impl SpecSet {
    /// The specs of a commit.
    pub(crate) fn from_commit(git: &Git, commit: &CommitId, config: &GuardConfig) -> Result<Self> {
        let mut files = Vec::new();
        for pattern in &config.specs {
            files.extend(git.list_files_under(commit, PathPatterns::get_literal_prefix(pattern))?);
        }
        Self::from_files(git, &files, config)
    }

    /// Parses those of `files` that match `config.specs`.
    pub(crate) fn from_files(
        git: &Git,
        files: &[(String, BlobLocation)],
        config: &GuardConfig,
    ) -> Result<Self> {
        let globs = PathPatterns::new(&config.specs)?;
        let mut files: Vec<_> = files.iter().filter(|(path, _)| is_spec(path, &globs)).collect();
        files.sort_by_key(|(path, _)| path);
        files.dedup();
        let blobs: Vec<_> = files.iter().map(|(_, blob)| blob).collect();
        let parse_spec = |((path, _), content): (&(String, BlobLocation), _)| match content {
            BlobContent::Bytes(bytes) => Ok(Spec::parse(path, &String::from_utf8_lossy(&bytes))),
            BlobContent::TooLarge => Err(error_with_hint(
                format!("the spec {path} is over the limit of {} MB", MAX_SPEC_BYTES / 1_000_000),
                "split it, or leave it out of `guard.specs`",
            )),
        };
        let contents = git.read_contents(&blobs, MAX_SPEC_BYTES)?;
        files.into_iter().zip(contents).map(parse_spec).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Spec> {
        self.0.iter()
    }

    /// Finds a spec by a path suffix, such as `limits.md` or `api/limits.md`. Of several matches,
    /// returns the shortest path.
    pub(crate) fn find_by_name(&self, name: &str) -> Option<&Spec> {
        let name = name.trim().trim_start_matches("../").trim_start_matches("./");
        let suffix = format!("/{}", name.trim_start_matches('/').to_lowercase());
        let has_suffix = |spec: &&Spec| format!("/{}", spec.path.to_lowercase()).ends_with(&suffix);
        self.iter().filter(has_suffix).min_by_key(|spec| spec.path.len())
    }

    /// The specs that cover a file.
    pub(crate) fn find_covering<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Spec> {
        self.iter().filter(move |spec| {
            spec.covered_paths.iter().any(|covered_path| covered_path.contains_path(path))
        })
    }
}

impl FromIterator<Spec> for SpecSet {
    fn from_iter<I: IntoIterator<Item = Spec>>(specs: I) -> Self {
        Self(specs.into_iter().collect())
    }
}

/// Whether a path is a spec, given the globs of `guard.specs`.
pub(crate) fn is_spec(path: &str, globs: &PathPatterns) -> bool {
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    ["md", "mdx", "markdown"].iter().any(|candidate| extension.eq_ignore_ascii_case(candidate))
        && globs.matches(path)
}
