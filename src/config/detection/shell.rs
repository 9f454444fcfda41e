//! Splits shell scripts into simple commands, and identifies the tool that each one runs.

use tree_sitter::{Node, Parser};

use super::directory::join_path;
use crate::logging::LogError;

/// Prefixes that run the rest of the command in a project's environment.
const LAUNCHERS: &str = "uv run,poetry run,pdm run,pipenv run,pipx run,uvx,bundle exec,npx,bunx,\
    npm exec,pnpm exec,yarn exec,corepack,python -m,python3 -m,coverage run,env,cross-env,time,sudo";

/// Options of a launcher or a package manager whose value is the next word.
const VALUE_OPTIONS: &str = "--group --only-group --extra --with --with-requirements --python -p \
    --from --package --source --filter -F --workspace --prefix --cwd --dir -C";

const PACKAGE_MANAGERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];

/// Programs whose first operand selects what they do.
const SUBCOMMAND_PROGRAMS: [&str; 10] =
    ["cargo", "go", "ruff", "make", "dotnet", "uv", "poetry", "pip", "composer", "rake"];

/// A simple command, without variable assignments and redirections.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ShellCommand {
    /// The working directory, relative to the root of the tree.
    pub directory: String,
    pub text: String,
    pub words: Vec<String>,
}

/// Lists the commands of `script`, which starts in `directory`. `cd` is applied, not listed.
pub(super) fn parse_script(script: &str, directory: &str) -> Vec<ShellCommand> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok_or_log("load the bash grammar");
    let Some(tree) = parser.parse(script, None) else { return Vec::new() };
    let (mut commands, mut pending) = (Vec::new(), vec![(tree.root_node(), 0)]);
    // The working directory of the script, then that of each enclosing subshell.
    let mut directories = vec![directory.to_owned()];
    while let Some((node, depth)) = pending.pop() {
        directories.truncate(depth + 1);
        match node.kind() {
            "command_substitution" | "function_definition" => {}
            "command" => match parse_command(node, script, &directories[depth]) {
                Some(command) if command.words[0] == "cd" => {
                    let path = command.words.last().map_or("", String::as_str);
                    directories[depth] = join_path(&command.directory, path);
                }
                command => commands.extend(command),
            },
            kind => {
                if kind == "subshell" {
                    directories.push(directories[depth].clone());
                }
                let children: Vec<_> = node.named_children(&mut node.walk()).collect();
                let child_depth = directories.len() - 1;
                pending.extend(children.into_iter().rev().map(|child| (child, child_depth)));
            }
        }
    }
    commands
}

fn parse_command(node: Node, script: &str, directory: &str) -> Option<ShellCommand> {
    let text = script.get(node.child_by_field_name("name")?.start_byte()..node.end_byte())?;
    let text = text.replace("\\\n", " ");
    let words = shlex::split(&text).filter(|words| !words.is_empty())?;
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    Some(ShellCommand { directory: directory.into(), text, words })
}

impl ShellCommand {
    /// Returns the file name of the program and its arguments, without launchers such as `uv run`.
    pub(super) fn strip_launchers(&self) -> Vec<&str> {
        let mut words: Vec<_> = self.words.iter().map(String::as_str).collect();
        loop {
            words[0] = words[0].rsplit('/').next().unwrap_or_default();
            let mut launchers =
                LAUNCHERS.split(',').map(|text| text.split(' ').collect::<Vec<_>>());
            let launcher = launchers.find(|launcher| words.starts_with(launcher));
            match launcher.map(|launcher| skip_options(&words[launcher.len()..]).to_vec()) {
                Some(rest) if !rest.is_empty() => words = rest,
                _ => return words,
            }
        }
    }

    /// Returns the name of the `package.json` script that the command may run.
    pub(super) fn get_script_name(&self) -> Option<&str> {
        let words = self.strip_launchers();
        if !PACKAGE_MANAGERS.contains(&words[0]) && !words.starts_with(&["node", "--run"]) {
            return None;
        }
        match skip_options(&words[1..]) {
            ["run" | "run-script", rest @ ..] => skip_options(rest).first().copied(),
            ["t", ..] => Some("test"),
            [] => Some("install"),
            [name, ..] => Some(name),
        }
    }

    /// Returns what the command runs, without options: `test` for `npm run test`, `cargo clippy`
    /// for `cargo +stable clippy --all`, and `pytest` for `uv run pytest -v`.
    pub(super) fn get_task(&self) -> String {
        if let Some(name) = self.get_script_name() {
            return name.into();
        }
        let words = self.strip_launchers();
        match skip_options(&words[1..]).first() {
            Some(subcommand) if SUBCOMMAND_PROGRAMS.contains(&words[0]) => {
                format!("{} {subcommand}", words[0])
            }
            _ => words[0].into(),
        }
    }

    pub(super) fn has_word(&self, word: &str) -> bool {
        self.words.iter().any(|candidate| candidate == word)
    }

    /// Lists the values of `option`, given as `option value` or `option=value`.
    pub(super) fn list_option_values(&self, option: &str) -> Vec<&str> {
        let separate = self.words.windows(2).filter(|pair| pair[0] == option);
        let attached =
            self.words.iter().filter_map(|word| word.strip_prefix(option)?.strip_prefix('='));
        separate.map(|pair| pair[1].as_str()).chain(attached).collect()
    }

    /// Returns the command without launchers, unless it depends on expansions, selects another
    /// toolchain, or does not only check.
    pub(super) fn to_portable_text(&self) -> Option<String> {
        let words = self.strip_launchers();
        let is_portable =
            |word: &&str| !word.contains(['$', '`', '*', '{']) && !word.starts_with('+');
        (words.iter().all(is_portable) && !self.modifies_or_watches())
            .then(|| words.into_iter().map(quote_word).collect::<Vec<_>>().join(" "))
    }

    /// Returns whether the command rewrites source files or never exits.
    pub(super) fn modifies_or_watches(&self) -> bool {
        let has_any = |options: &[&str]| options.iter().any(|option| self.has_word(option));
        match self.get_task().as_str() {
            "cargo fmt" | "ruff format" | "black" | "dotnet format" => {
                !has_any(&["--check", "--verify-no-changes"])
            }
            "prettier" if self.has_word("-w") => true,
            _ => has_any(&["--fix", "--write", "--apply", "--watch"]),
        }
    }
}

/// Quotes `word` for a POSIX shell, if it needs quotes.
pub(super) fn quote_word(word: &str) -> String {
    let is_literal = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@+".contains(c);
    if !word.is_empty() && word.chars().all(is_literal) {
        return word.into();
    }
    shlex::try_quote(&word.replace('\0', "")).expect("the word has no NUL").into_owned()
}

/// Skips leading options and variable assignments.
fn skip_options<'a, 'b>(mut words: &'b [&'a str]) -> &'b [&'a str] {
    while let [word, rest @ ..] = words
        && (word.starts_with(['-', '+']) || word.contains('='))
    {
        let has_value = VALUE_OPTIONS.split(' ').any(|option| option == *word);
        words = rest.get(usize::from(has_value)..).unwrap_or_default();
    }
    words
}
