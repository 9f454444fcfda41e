//! What a Python project declares in `pyproject.toml` and in its tox settings.

use std::collections::BTreeMap;

use anyhow::Result;
use toml::Value;

use crate::config::detection::directory::Directory;
use crate::config::detection::shell::{ShellCommand, parse_script};
use crate::logging::LogError;

/// Bounds the recursion on a cycle of `include-group` entries.
const MAX_INCLUDE_DEPTH: usize = 4;

pub(super) struct PythonProject {
    pyproject: Value,
    /// The lines of each value in `tox.ini`, by section and key.
    tox_settings: BTreeMap<(String, String), Vec<String>>,
}

/// A named set of optional requirements.
pub(super) struct RequirementSet {
    pub kind: SetKind,
    pub name: String,
    pub requirements: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SetKind {
    Extra,
    Group,
}

impl PythonProject {
    pub(super) fn load(directory: &Directory) -> Result<Self> {
        let pyproject = toml::from_str(&directory.read_text("pyproject.toml")?);
        Ok(Self {
            pyproject: Value::Table(
                pyproject.ok_or_log("parse pyproject.toml").unwrap_or_default(),
            ),
            tox_settings: parse_ini(&directory.read_text("tox.ini")?),
        })
    }

    /// Returns the value at the dotted `path` in `pyproject.toml`.
    pub(super) fn get_value(&self, path: &str) -> Option<&Value> {
        path.split('.').try_fold(&self.pyproject, |value, key| value.get(key))
    }

    pub(super) fn has_key(&self, path: &str) -> bool {
        self.get_value(path).is_some()
    }

    pub(super) fn list_requirement_sets(&self) -> Vec<RequirementSet> {
        let mut sets = Vec::new();
        for (kind, path) in [
            (SetKind::Group, "dependency-groups"),
            (SetKind::Group, "tool.poetry.group"),
            (SetKind::Group, "tool.pdm.dev-dependencies"),
            (SetKind::Extra, "project.optional-dependencies"),
            (SetKind::Extra, "tool.poetry.extras"),
        ] {
            for (name, value) in
                self.get_value(path).and_then(Value::as_table).into_iter().flatten()
            {
                let requirements = self.expand_requirements(value, 0);
                sets.push(RequirementSet { kind, name: name.clone(), requirements });
            }
        }
        sets
    }

    /// Lists the requirements that the default environments of tox, Hatch and uv add.
    pub(super) fn list_environment_requirements(&self) -> Vec<String> {
        let paths = [
            "tool.uv.dev-dependencies",
            "tool.hatch.envs.default.dependencies",
            "tool.hatch.envs.test.dependencies",
            "tool.hatch.envs.hatch-test.extra-dependencies",
        ];
        let values = paths.into_iter().filter_map(|path| self.get_value(path));
        let requirements = values.flat_map(|value| self.expand_requirements(value, 0));
        requirements.chain(self.list_tox_values("deps")).collect()
    }

    /// Lists the values of `key` that apply to every tox environment.
    pub(super) fn list_tox_values(&self, key: &str) -> Vec<String> {
        let ini_lines =
            self.tox_settings.get(&("testenv".into(), key.into())).into_iter().flatten();
        let toml_items = self.get_value(&format!("tool.tox.env_run_base.{key}"));
        let toml_items = toml_items.and_then(Value::as_array).into_iter().flatten();
        let values = ini_lines.map(String::as_str).chain(toml_items.filter_map(Value::as_str));
        // A colon follows a factor condition, and a brace starts a substitution.
        values
            .map(|value| value.replace("{toxinidir}/", ""))
            .filter(|value| !value.contains([':', '{']))
            .collect()
    }

    /// Lists the commands of all tox environments, without positional arguments.
    pub(super) fn list_tox_commands(&self) -> Vec<ShellCommand> {
        let settings = self.tox_settings.iter().filter(|((_, key), _)| key == "commands");
        let mut scripts: Vec<_> = settings.map(|(_, lines)| lines.join("\n")).collect();
        let environments = self.get_value("tool.tox.env").and_then(Value::as_table);
        for environment in environments.into_iter().flat_map(|table| table.values()) {
            let commands = environment.get("commands").and_then(Value::as_array);
            for words in commands.into_iter().flatten().filter_map(Value::as_array) {
                let words = words.iter().filter_map(Value::as_str);
                scripts.extend(shlex::try_join(words).ok_or_log("quote a tox command"));
            }
        }
        let expand =
            |script: &String| script.replace("{posargs}", "").replace("{envpython}", "python");
        scripts.iter().flat_map(|script| parse_script(&expand(script), "")).collect()
    }

    fn expand_requirements(&self, value: &Value, depth: usize) -> Vec<String> {
        if let Some(table) = value.get("dependencies").and_then(Value::as_table) {
            return table.keys().cloned().collect();
        }
        let expand_item = |item: &Value| match item.get("include-group").and_then(Value::as_str) {
            Some(name) if depth < MAX_INCLUDE_DEPTH => {
                let group = self.get_value("dependency-groups").and_then(|groups| groups.get(name));
                group.map(|group| self.expand_requirements(group, depth + 1)).unwrap_or_default()
            }
            _ => item.as_str().map(String::from).into_iter().collect(),
        };
        value.as_array().into_iter().flatten().flat_map(expand_item).collect()
    }
}

impl RequirementSet {
    pub(super) fn declares(&self, package: &str) -> bool {
        self.requirements.iter().any(|requirement| names_package(requirement, package))
    }
}

/// Returns whether `requirement`, such as `pytest>=9`, is for `package`.
pub(super) fn names_package(requirement: &str, package: &str) -> bool {
    let mut parts = requirement.trim().split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
    parts.next().is_some_and(|name| name.eq_ignore_ascii_case(package))
}

fn parse_ini(text: &str) -> BTreeMap<(String, String), Vec<String>> {
    let mut settings = BTreeMap::<_, Vec<_>>::new();
    let (mut section, mut key) = ("", "");
    for line in text.lines() {
        let mut value = line.split(" #").next().unwrap_or_default().trim();
        if value.starts_with(['#', ';']) {
            continue;
        }
        if line.starts_with('[') {
            section = value.trim_matches(['[', ']']);
            continue;
        }
        if !line.starts_with([' ', '\t'])
            && let Some((name, rest)) = value.split_once('=')
        {
            (key, value) = (name.trim(), rest.trim());
        }
        if !value.is_empty() {
            settings
                .entry((section.to_owned(), key.to_owned()))
                .or_default()
                .push(value.to_owned());
        }
    }
    settings
}
