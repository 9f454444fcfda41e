//! Settings of the test guard.

use anyhow::Result;
use globset::{Glob, GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::text;

/// The test guard. These settings are read from the base, so a change cannot exempt itself.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GuardConfig {
    /// Globs of the markdown files that are specs.
    pub specs: Vec<String>,
    /// Globs that the guard never reads.
    pub ignore: Vec<String>,
    /// Whether `Guard-Waiver` trailers are accepted.
    pub waivers: bool,
}

impl Default for GuardConfig {
    fn default() -> Self {
        let specs =
            ["docs/specs/**", "docs/reference/specs/**", "specs/**"].map(String::from).into();
        Self { specs, ignore: Vec::new(), waivers: true }
    }
}

impl GuardConfig {
    /// Parses the `guard` key of a config file. Ignores other keys, which may be from another
    /// version of shipctl.
    pub fn from_config_yaml(yaml: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct PartialConfig {
            guard: Option<GuardConfig>,
        }
        let yaml = String::from_utf8_lossy(yaml);
        let partial_config: Option<PartialConfig> =
            yaml_serde::from_str(&text::normalize_text(&yaml))?;
        let config =
            partial_config.and_then(|partial_config| partial_config.guard).unwrap_or_default();
        for glob in config.specs.iter().chain(&config.ignore) {
            PathPatterns::compile_glob(glob)?;
        }
        Ok(config)
    }
}

/// Paths or globs relative to the repository root. A pattern that matches a directory matches all
/// its descendants.
#[derive(Clone, Debug)]
pub struct PathPatterns {
    literal_paths: Vec<String>,
    globs: GlobSet,
}

impl PathPatterns {
    pub fn new(patterns: &[impl AsRef<str>]) -> Result<Self> {
        let (mut literal_paths, mut globs) = (Vec::new(), GlobSet::builder());
        for pattern in patterns {
            let pattern = Self::normalize_pattern(pattern.as_ref());
            // Brackets are common in real paths (`app/[id]/page.tsx`), so each pattern also matches
            // literally.
            let path = pattern.strip_suffix("/**").unwrap_or(pattern);
            literal_paths.push(path.to_owned());
            if path.contains(WILDCARDS) {
                globs.add(Self::compile_glob(pattern)?);
            }
        }
        Ok(Self { literal_paths, globs: globs.build()? })
    }

    pub fn matches(&self, path: &str) -> bool {
        let ancestors = path.match_indices('/').map(|(end, _)| &path[..end]);
        ancestors.chain([path]).any(|path| {
            self.literal_paths.iter().any(|literal| literal == path) || self.globs.is_match(path)
        })
    }

    /// Returns the deepest path that contains every path that `pattern` can match.
    pub fn get_literal_prefix(pattern: &str) -> &str {
        let pattern = Self::normalize_pattern(pattern);
        match pattern.find(WILDCARDS) {
            Some(wildcard_index) => &pattern[..pattern[..wildcard_index].rfind('/').unwrap_or(0)],
            None => pattern,
        }
    }

    fn normalize_pattern(pattern: &str) -> &str {
        pattern.trim().trim_start_matches("./").trim_matches('/')
    }

    fn compile_glob(pattern: &str) -> Result<Glob> {
        Ok(GlobBuilder::new(pattern).literal_separator(true).build()?)
    }
}

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];
