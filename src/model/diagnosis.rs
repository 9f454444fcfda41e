//! A cause of a failed set-up command or gate that lies in the environment, not in the tree.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::{CONFIG_FILE_NAME, Gate};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    /// The name of the gate that failed. `None` for set-up.
    pub gate: Option<String>,
    pub cause: FailureCause,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureCause {
    /// The user's environment has this variable, and children do not inherit it.
    WithheldVariable(String),
    /// The user can read this path, and the sandbox hides it.
    UnreadablePath(PathBuf),
    /// The user can write this path, and the sandbox does not permit it.
    UnwritablePath(PathBuf),
    /// This file is in the user's checkout but not in the tree. The path is relative.
    UntrackedFile(PathBuf),
    /// A package registry rejected a request, because children get no credentials. The user has
    /// some in `credentials_file`.
    RegistryRefused {
        credentials_file: Option<PathBuf>,
    },
    /// The program is not on the user's `PATH`.
    MissingProgram(String),
    /// The program is installed only inside the user's checkout, at `path`.
    ProgramInCheckout {
        program: String,
        path: PathBuf,
    },
    ToolchainMismatch {
        program: String,
        installed: String,
        pinned: String,
        file: String,
    },
}

impl FailureCause {
    /// States what is wrong.
    pub fn describe_problem(&self) -> String {
        match self {
            Self::WithheldVariable(name) => {
                format!("the variable {name} is withheld from children")
            }
            Self::UnreadablePath(path) => format!("the sandbox hides {}", path.display()),
            Self::UnwritablePath(path) => {
                format!("the sandbox refused a write to {}", path.display())
            }
            Self::UntrackedFile(path) => {
                format!("{} is in your checkout, but is not committed", path.display())
            }
            Self::RegistryRefused { .. } => {
                "a registry requires credentials, which are withheld from children".into()
            }
            Self::MissingProgram(program) => format!("the program `{program}` is not on PATH"),
            Self::ProgramInCheckout { program, path } => format!(
                "the program `{program}` is {}, and children cannot read your checkout",
                path.display()
            ),
            Self::ToolchainMismatch { program, installed, pinned, file } => {
                format!("`{program}` is version {installed}, but {file} requires {pinned}")
            }
        }
    }

    /// Gives the configuration line or the action that removes the cause.
    pub fn describe_fix(&self) -> String {
        let add_line = |line: &str| format!("add `{line}` to {CONFIG_FILE_NAME}");
        let grant_path = |key: &str, path: &Path| {
            add_line(&format!("sandbox: {{{key}: [{}]}}", quote_yaml_path(path)))
        };
        match self {
            Self::WithheldVariable(name) => add_line(&format!("sandbox: {{env: [{name}]}}")),
            Self::UnreadablePath(path) => grant_path("read", path),
            Self::UnwritablePath(path) => grant_path("write", path),
            Self::RegistryRefused { credentials_file: Some(path) } => {
                grant_path("read", path) + ", which lets agents read that file too"
            }
            Self::RegistryRefused { credentials_file: None } => {
                add_line("sandbox: {env: [NAME]}")
                    + ", where NAME is the variable with the registry's token"
            }
            Self::UntrackedFile(path) => {
                format!("commit it, or {}", add_line(&format!("copy: [{}]", quote_yaml_path(path))))
            }
            Self::MissingProgram(program) => {
                format!("install `{program}`, or install it under `setup` in {CONFIG_FILE_NAME}")
            }
            Self::ProgramInCheckout { program, .. } => {
                format!("install `{program}` under `setup` in {CONFIG_FILE_NAME}")
            }
            Self::ToolchainMismatch { program, pinned, .. } => {
                format!("put `{program}` {pinned} first on PATH")
            }
        }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cause: {}\nfix: {}", self.cause.describe_problem(), self.cause.describe_fix())
    }
}

/// Selects the diagnoses of `gate`, or with `None` those of set-up.
pub(crate) fn select_diagnoses<'a>(
    diagnoses: &'a [Diagnosis],
    gate: Option<&'a Gate>,
) -> impl Iterator<Item = &'a Diagnosis> {
    diagnoses.iter().filter(move |diagnosis| diagnosis.gate.as_ref() == gate.map(|gate| &gate.name))
}

/// Returns `text`, followed by the cause and the fix of each of `diagnoses`.
pub(crate) fn append_diagnoses<'a>(
    text: &str,
    diagnoses: impl IntoIterator<Item = &'a Diagnosis>,
) -> String {
    let text = text.trim_end().to_owned();
    diagnoses.into_iter().fold(text, |text, diagnosis| format!("{text}\n{diagnosis}"))
}

/// A JSON string is also a YAML scalar.
fn quote_yaml_path(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.contains(['/', '.'])
        && text.contains(char::is_alphabetic)
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-~".contains(c));
    if is_plain { text.into_owned() } else { serde_json::Value::from(text).to_string() }
}
