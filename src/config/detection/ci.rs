//! The commands that a project's CI files run on a change.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use yaml_serde::Value;

use super::directory::{Directory, join_path};
use super::shell::{ShellCommand, parse_script};
use crate::logging::LogError;

const WORKFLOW_DIRECTORIES: [&str; 3] =
    [".github/workflows", ".gitea/workflows", ".forgejo/workflows"];
const PIPELINE_FILES: [&str; 6] = [
    ".gitlab-ci.yml",
    ".circleci/config.yml",
    ".travis.yml",
    ".woodpecker.yml",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
];

/// Keys whose value is a script, or a list of scripts.
const SCRIPT_KEYS: [&str; 7] =
    ["run", "script", "before_script", "install", "command", "commands", "bash"];
/// Keys whose value holds inputs, not steps.
const DATA_KEYS: [&str; 6] = ["with", "env", "variables", "strategy", "services", "on"];
/// A workflow or job whose name starts with one of these does not judge a change.
const DELIVERY_PREFIXES: [&str; 3] = ["release", "publish", "deploy"];

#[derive(Default)]
pub(super) struct CiConfig {
    pub files: Vec<CiFile>,
}

#[derive(Default)]
pub(super) struct CiFile {
    pub path: String,
    text: String,
    pub commands: Vec<ShellCommand>,
    /// The actions and reusable workflows in `uses` keys, without versions.
    pub actions: Vec<String>,
}

impl CiConfig {
    pub(super) fn load(root: &Directory) -> Result<Self> {
        let mut paths: Vec<_> = PIPELINE_FILES.map(String::from).into();
        for directory in WORKFLOW_DIRECTORIES {
            let workflows = root.open_subdirectory(directory)?;
            let names = workflows.list_names().filter(|name| {
                (name.ends_with(".yml") || name.ends_with(".yaml")) && !is_delivery(name)
            });
            paths.extend(names.map(|name| join_path(directory, name)));
        }
        let mut files = Vec::new();
        for path in paths {
            let text = root.read_text(&path)?;
            if !text.is_empty()
                && let Some(document) = yaml_serde::from_str(&text).ok_or_log("parse a CI file")
                && is_triggered_by_changes(&document)
            {
                let mut file = CiFile { path, text, ..CiFile::default() };
                file.collect_steps(&document, "");
                files.push(file);
            }
        }
        Ok(Self { files })
    }

    /// Lists the commands that run in `directory`, in file order.
    pub(super) fn list_commands(&self, directory: &Directory) -> Vec<&ShellCommand> {
        let commands = self.files.iter().flat_map(|file| &file.commands);
        commands.filter(|command| runs_in(command, &directory.path)).collect()
    }

    /// Returns whether a CI file names `path`, for example in a matrix or a path filter.
    pub(super) fn mentions_path(&self, path: &str) -> bool {
        let is_name_character = |c: char| c.is_alphanumeric() || "-_".contains(c);
        self.files.iter().any(|file| {
            file.text.match_indices(path).any(|(index, _)| {
                !file.text[..index].ends_with(is_name_character)
                    && !file.text[index + path.len()..].starts_with(is_name_character)
            })
        })
    }
}

impl CiFile {
    fn collect_steps(&mut self, value: &Value, directory: &str) {
        if let Some(items) = value.as_sequence() {
            return items.iter().for_each(|item| self.collect_steps(item, directory));
        }
        let Some(mapping) = value.as_mapping() else { return };
        if ["continue-on-error", "allow_failure"]
            .iter()
            .any(|&key| value[key].as_bool() == Some(true))
        {
            return;
        }
        let settings = [
            &value["working-directory"],
            &value["workingDirectory"],
            &value["defaults"]["run"]["working-directory"],
        ];
        let directory = match settings.into_iter().find_map(Value::as_str) {
            Some(path) => join_path("", &replace_expressions(path)),
            None => directory.into(),
        };
        for (key, child) in mapping {
            match key.as_str().unwrap_or_default() {
                key if DATA_KEYS.contains(&key) || is_delivery(key) => {}
                "uses" => {
                    let action = child.as_str().and_then(|action| action.split('@').next());
                    self.actions.extend(action.map(String::from));
                }
                key if SCRIPT_KEYS.contains(&key) && !child.is_mapping() => {
                    let lines =
                        child.as_sequence().map_or(std::slice::from_ref(child), Vec::as_slice);
                    let lines: Vec<_> = lines.iter().filter_map(Value::as_str).collect();
                    let script = replace_expressions(&lines.join("\n"));
                    self.commands.extend(parse_script(&script, &directory));
                }
                _ => self.collect_steps(child, &directory),
            }
        }
    }
}

/// Returns whether `command` runs in `path`. A variable may name any subdirectory.
pub(super) fn runs_in(command: &ShellCommand, path: &str) -> bool {
    match command.directory.split_once('$') {
        Some((prefix, _)) => !path.is_empty() && path.starts_with(prefix),
        None => command.directory == path,
    }
}

fn is_delivery(name: &str) -> bool {
    DELIVERY_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// A file without an `on` key is not a workflow, and runs on every push.
fn is_triggered_by_changes(document: &Value) -> bool {
    let is_change_event = |event: &Value| {
        matches!(event.as_str(), Some("push" | "pull_request" | "merge_group" | "workflow_call"))
    };
    match &document["on"] {
        Value::Null => true,
        Value::Sequence(events) => events.iter().any(is_change_event),
        Value::Mapping(events) => events.iter().any(|(event, filter)| {
            is_change_event(event) && (filter["tags"].is_null() || !filter["branches"].is_null())
        }),
        event => is_change_event(event),
    }
}

/// Rewrites each `${{ matrix.os }}` as `$matrix_os`, which the shell grammar accepts.
fn replace_expressions(script: &str) -> String {
    static EXPRESSION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{\{\s*([\w.-]*).*?\}\}").expect("the pattern is valid"));
    let format_variable =
        |captures: &regex::Captures| format!("${}", captures[1].replace(['.', '-'], "_"));
    EXPRESSION.replace_all(script, format_variable).into_owned()
}
