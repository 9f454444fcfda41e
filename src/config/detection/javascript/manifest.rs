//! `package.json`, and the scripts that its scripts call.

use std::collections::BTreeSet;

use anyhow::Result;
use globset::{GlobBuilder, GlobMatcher};
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::config::detection::directory::{Directory, join_path};
use crate::config::detection::shell::{ShellCommand, parse_script};
use crate::logging::LogError;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PackageManifest {
    /// Some packages keep comments here, as arrays.
    scripts: IndexMap<String, serde_json::Value>,
    pub package_manager: Option<String>,
    dependencies: Option<IgnoredAny>,
    dev_dependencies: Option<IgnoredAny>,
    workspaces: Option<Workspaces>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Workspaces {
    Patterns(Vec<String>),
    Settings {
        #[serde(default)]
        packages: Vec<String>,
    },
}

impl PackageManifest {
    /// A missing or invalid file has no scripts.
    pub(super) fn load(directory: &Directory) -> Result<Self> {
        let manifest = serde_json::from_str(&directory.read_text("package.json")?);
        Ok(manifest.ok_or_log("parse package.json").unwrap_or_default())
    }

    pub(super) fn has_dependencies(&self) -> bool {
        self.dependencies.is_some() || self.dev_dependencies.is_some() || self.workspaces.is_some()
    }

    /// Loads the manifests of the workspace whose root is `directory`.
    pub(super) fn load_members(&self, directory: &Directory) -> Result<Vec<Self>> {
        let settings = directory.read_yaml("pnpm-workspace.yaml")?;
        let mut patterns: Vec<_> = settings["packages"]
            .as_sequence()
            .into_iter()
            .flatten()
            .filter_map(|item| item.as_str())
            .collect();
        if let Some(Workspaces::Patterns(packages) | Workspaces::Settings { packages }) =
            &self.workspaces
        {
            patterns.extend(packages.iter().map(String::as_str));
        }
        if patterns.is_empty() {
            return Ok(Vec::new());
        }
        let (mut included, mut excluded) = (Vec::new(), Vec::new());
        for pattern in patterns {
            match pattern.strip_prefix('!') {
                Some(pattern) => excluded.extend(compile_glob(&join_path("", pattern))),
                None => included.extend(compile_glob(&join_path("", pattern))),
            }
        }
        let is_member = |candidate: &&Directory| {
            let path = candidate.path[directory.path.len()..].trim_start_matches('/');
            candidate.contains("package.json")
                && included.iter().any(|glob| glob.is_match(path))
                && !excluded.iter().any(|glob| glob.is_match(path))
        };
        directory
            .list_project_directories()?
            .iter()
            .skip(1)
            .filter(is_member)
            .map(Self::load)
            .collect()
    }

    /// Returns the script `name`, unless it is the failing placeholder that `npm init` writes.
    pub(super) fn get_script(&self, name: &str) -> Option<&str> {
        self.scripts.get(name)?.as_str().filter(|script| !script.contains("no test specified"))
    }

    /// Returns `name` and the scripts that running it starts, directly or not.
    pub(super) fn list_called_scripts(&self, name: &str) -> BTreeSet<String> {
        let (mut called, mut pending) = (BTreeSet::new(), vec![name.to_owned()]);
        while let Some(name) = pending.pop() {
            if let Some(script) = self.get_script(&name)
                && called.insert(name.clone())
            {
                pending.extend([format!("pre{name}"), format!("post{name}")]);
                for command in parse_script(script, "") {
                    pending.extend(self.list_referenced_scripts(&command));
                }
            }
        }
        called
    }

    /// Lists the commands of the script `name` and of the scripts that it calls.
    pub(super) fn list_commands(&self, name: &str) -> Vec<ShellCommand> {
        let names = self.list_called_scripts(name);
        let scripts = names.iter().filter_map(|name| self.get_script(name));
        scripts.flat_map(|script| parse_script(script, "")).collect()
    }

    fn list_referenced_scripts(&self, command: &ShellCommand) -> Vec<String> {
        let names = self.scripts.keys().cloned();
        if let Some(name) = command.get_script_name() {
            // pnpm runs every script that matches `/pattern/`.
            let pattern = name.strip_prefix('/').and_then(|name| name.strip_suffix('/'));
            return match pattern
                .and_then(|text| regex::Regex::new(text).ok_or_log("parse a pattern"))
            {
                Some(pattern) => names.filter(|name| pattern.is_match(name)).collect(),
                None => vec![name.into()],
            };
        }
        let words = command.strip_launchers();
        if !["run-s", "run-p", "npm-run-all", "concurrently"].contains(&words[0]) {
            return Vec::new();
        }
        let globs: Vec<_> = words[1..]
            .iter()
            .filter_map(|word| compile_glob(word.trim_start_matches("npm:")))
            .collect();
        names.filter(|name| globs.iter().any(|glob| glob.is_match(name))).collect()
    }
}

fn compile_glob(pattern: &str) -> Option<GlobMatcher> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    Some(glob.ok_or_log("parse a glob in package.json")?.compile_matcher())
}
