//! Recognizes set-up commands that only install dependencies. Any other command may depend on
//! something that a read trace does not show, such as whether a file exists, so it always runs.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

/// The leading words of each command, where the first is the file name of the program.
const INSTALL_COMMANDS: [&str; 15] = [
    "cd",
    "npm ci",
    "npm install",
    "pnpm install",
    "yarn install",
    "bun install",
    "uv sync",
    "uv venv",
    "uv pip install",
    "poetry install",
    "poetry sync",
    "python -m venv",
    "python3 -m venv",
    "bundle config",
    "bundle install",
];

/// These install outside the checkout unless they belong to a virtual environment in it.
const VENV_INSTALL_COMMANDS: [&str; 2] = ["pip install", "python -m pip install"];

/// The scripts of a `package.json` that an installation runs.
const LIFECYCLE_SCRIPTS: [&str; 9] = [
    "preinstall",
    "install",
    "postinstall",
    "prepublish",
    "preprepare",
    "prepare",
    "postprepare",
    "dependencies",
    "pnpm:devPreinstall",
];

#[derive(Deserialize)]
struct PackageManifest {
    #[serde(default)]
    scripts: HashMap<String, IgnoredAny>,
}

/// Returns the number of leading `setup_commands` that only install dependencies.
pub(crate) fn count_install_commands(setup_commands: &[String]) -> usize {
    setup_commands.iter().take_while(|command_line| is_install_command_line(command_line)).count()
}

/// False if `setup_commands` would delete an existing installation, or fail on it.
pub(crate) fn can_update_installation(setup_commands: &[String]) -> bool {
    !setup_commands
        .iter()
        .any(|command_line| command_line.contains("npm ci") || command_line.contains("uv venv"))
}

/// True if installing with this `package.json` runs the repository's own scripts, or can link its
/// files into `node_modules` without reading them.
pub(super) fn has_untraceable_inputs(package_json: &[u8]) -> bool {
    let text = String::from_utf8_lossy(package_json);
    let has_directory_dependency = text.split("\"file:").skip(1).any(|rest| {
        let path = rest.split('"').next().unwrap_or_default();
        !path.ends_with(".tgz") && !path.ends_with(".tar.gz")
    });
    has_directory_dependency
        || text.contains("\"injected\"")
        || serde_json::from_str::<PackageManifest>(&text).map_or(true, |manifest| {
            LIFECYCLE_SCRIPTS.iter().any(|name| manifest.scripts.contains_key(*name))
        })
}

fn is_install_command_line(command_line: &str) -> bool {
    let has_other_syntax = command_line
        .replace("&&", "")
        .contains(['\n', ';', '|', '&', '<', '>', '$', '`', '(', '*']);
    !has_other_syntax
        && command_line
            .split("&&")
            .all(|command| shlex::split(command).is_some_and(|words| is_install_command(&words)))
}

fn is_install_command(words: &[String]) -> bool {
    let mut words = words
        .iter()
        .map(String::as_str)
        .skip_while(|word| word.contains('=') || *word == "corepack");
    let Some(program) = words.next() else { return false };
    let arguments: Vec<_> = words.collect();
    let leaves_checkout = |word: &&str| {
        ["-g", "--global", "--user", "--system"].contains(word)
            || ["/", "~", ".."].iter().any(|prefix| word.starts_with(prefix))
    };
    if leaves_checkout(&program) || arguments.iter().any(leaves_checkout) {
        return false;
    }
    let (commands, name) = match program.rsplit_once("/bin/") {
        Some((_, name)) => (&VENV_INSTALL_COMMANDS[..], name),
        None => (&INSTALL_COMMANDS[..], program),
    };
    let words = [&[name], &arguments[..]].concat();
    commands.iter().any(|command| words.starts_with(&Vec::from_iter(command.split(' '))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_installations_are_recognized() {
        for (command_line, expected) in [
            ("npm ci", true),
            ("cd web && corepack pnpm install --frozen-lockfile", true),
            ("python3 -m venv .venv && .venv/bin/pip install --quiet -e '.[test]'", true),
            ("POETRY_VIRTUALENVS_IN_PROJECT=true poetry install", true),
            ("npm ci && npm run build", false),
            ("npm ci; make", false),
            ("npm ci\nmake", false),
            ("npm install -g tool", false),
            ("pip install -r requirements.txt", false),
            ("/opt/venv/bin/pip install .", false),
            ("./npm ci", false),
            ("", false),
        ] {
            assert_eq!(is_install_command_line(command_line), expected, "{command_line}");
        }
    }

    #[test]
    fn lifecycle_scripts_and_directory_dependencies_are_untraceable() {
        for (package_json, expected) in [
            (r#"{"scripts": {"test": "a"}, "dependencies": {"a": "file:a.tgz"}}"#, false),
            (r#"{"scripts": {"postinstall": "a"}}"#, true),
            (r#"{"dependencies": {"a": "file:./a"}}"#, true),
            ("{", true),
        ] {
            assert_eq!(has_untraceable_inputs(package_json.as_bytes()), expected, "{package_json}");
        }
    }
}
