//! Statically extracts the programs that a shell command runs and the files that it writes.

use tree_sitter::{Node, Parser};

use super::action::ToolAction;
use super::paths::{ToolLocation, get_file_name};

/// The maximum nesting depth of `sh -c` and `eval` that is analyzed.
const MAX_SHELL_DEPTH: u32 = 4;

/// Programs that run their arguments as a command, each with its options that take a value.
const WRAPPER_PROGRAMS: [(&str, &[&str]); 11] = [
    ("command", &[]),
    ("env", &["-u", "-C"]),
    ("exec", &["-a"]),
    ("nice", &["-n"]),
    ("nohup", &[]),
    ("npx", &["-p"]),
    ("setsid", &[]),
    ("sudo", &["-u", "-g"]),
    ("time", &[]),
    ("timeout", &["-s", "-k"]),
    ("xargs", &["-I", "-n", "-P", "-L", "-d"]),
];

/// Options of git and gh that take a value and may precede the subcommand.
const GLOBAL_VALUE_OPTIONS: [&str; 6] = ["-C", "-c", "--git-dir", "--work-tree", "-R", "--repo"];

pub(crate) fn collect_actions(line: &str, location: ToolLocation) -> Vec<ToolAction> {
    let mut collector = ActionCollector { location, actions: Vec::new(), depth: 0 };
    collector.visit_script(line);
    collector.actions
}

struct ActionCollector<'a> {
    location: ToolLocation<'a>,
    actions: Vec<ToolAction>,
    depth: u32,
}

impl ActionCollector<'_> {
    fn visit_script(&mut self, source: &str) {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar is built in");
        let Some(tree) = parser.parse(source, None) else { return };
        let mut stack = vec![tree.root_node()];
        while let Some(node) = stack.pop() {
            let collect_words = |field| {
                let mut cursor = node.walk();
                let nodes = node.children_by_field_name(field, &mut cursor);
                nodes.map(|word| unquote_word(word, source)).collect::<Vec<_>>()
            };
            match node.kind() {
                "command" => {
                    let statement =
                        node.parent().filter(|parent| parent.kind() == "redirected_statement");
                    let text = &source[statement.unwrap_or(node).byte_range()];
                    self.visit_command(
                        &[collect_words("name"), collect_words("argument")].concat(),
                        text,
                    );
                }
                "file_redirect" if is_file_write(node) => {
                    self.add_edits(collect_words("destination").first())
                }
                _ => {}
            }
            let first_child_index = stack.len();
            stack.extend(node.named_children(&mut node.walk()));
            stack[first_child_index..].reverse();
        }
    }

    /// `text` is the source of the command, including its here-document.
    fn visit_command(&mut self, words: &[String], text: &str) {
        let mut words = words;
        while let Some((program, arguments)) = words.split_first() {
            let program = get_file_name(program);
            let arguments = match program {
                "git" | "gh" => skip_options(arguments, &GLOBAL_VALUE_OPTIONS),
                _ => arguments,
            };
            self.actions.push(ToolAction::Run([&[program.to_owned()], arguments].concat()));
            let Some((_, value_options)) =
                WRAPPER_PROGRAMS.iter().find(|(name, _)| *name == program)
            else {
                return self.visit_program(program, arguments, text);
            };
            let is_wrapper_operand =
                |word: &&String| word.contains('=') || word.starts_with(char::is_numeric);
            words = skip_options(arguments, value_options);
            words = &words[words.iter().take_while(is_wrapper_operand).count()..];
        }
    }

    fn visit_program(&mut self, program: &str, arguments: &[String], text: &str) {
        let operands: Vec<_> = arguments.iter().filter(|word| !word.starts_with('-')).collect();
        let has_short_option = |letter: char| {
            let is_short_option = |word: &&String| word.starts_with('-') && !word.starts_with("--");
            arguments.iter().filter(is_short_option).any(|word| word.contains(letter))
        };
        let in_place =
            has_short_option('i') || arguments.iter().any(|word| word.starts_with("--in-place"));
        let remaining_operands = operands.iter().skip(1).copied();
        match program {
            "cd" | "pushd" => {
                self.location.cwd =
                    operands.first().and_then(|path| self.location.resolve_path(path));
            }
            "sh" | "bash" | "zsh" | "dash" if has_short_option('c') => {
                operands.iter().for_each(|line| self.visit_nested_script(line));
            }
            "eval" => self.visit_nested_script(&arguments.join(" ")),
            "apply_patch" => self.actions.extend(self.location.collect_patch_edits(text)),
            "rm" | "rmdir" | "unlink" | "mv" | "tee" | "touch" | "mkdir" => {
                self.add_edits(operands)
            }
            "cp" | "ln" | "install" | "truncate" => self.add_edits(operands.last().copied()),
            "chmod" => self.add_edits(remaining_operands),
            "sed" | "perl" if in_place => self.add_edits(remaining_operands),
            "git"
                if operands
                    .first()
                    .is_some_and(|subcommand| *subcommand == "rm" || *subcommand == "mv") =>
            {
                self.add_edits(remaining_operands);
            }
            _ => {}
        }
    }

    fn visit_nested_script(&mut self, source: &str) {
        if self.depth < MAX_SHELL_DEPTH {
            let location = self.location.clone();
            let mut collector =
                ActionCollector { location, actions: Vec::new(), depth: self.depth + 1 };
            collector.visit_script(source);
            self.actions.append(&mut collector.actions);
        }
    }

    fn add_edits<'w>(&mut self, paths: impl IntoIterator<Item = &'w String>) {
        self.actions
            .extend(paths.into_iter().filter_map(|path| self.location.to_edit_action(path)));
    }
}

fn is_file_write(redirect: Node) -> bool {
    let is_output = |child: Node| matches!(child.kind(), ">" | ">>" | ">|" | "&>" | "&>>");
    let is_file = |child: Node| child.kind() != "process_substitution";
    redirect.children(&mut redirect.walk()).any(is_output)
        && redirect.child_by_field_name("destination").is_some_and(is_file)
}

fn skip_options<'w>(mut words: &'w [String], value_options: &[&str]) -> &'w [String] {
    while let Some(option) = words.first().filter(|word| word.starts_with('-')) {
        let word_count = if value_options.contains(&option.as_str()) { 2 } else { 1 };
        words = words.get(word_count..).unwrap_or_default();
    }
    words
}

fn unquote_word(word: Node, source: &str) -> String {
    let text = &source[word.byte_range()];
    match shlex::split(text).as_deref() {
        Some([unquoted]) => unquoted.clone(),
        _ => text.to_owned(),
    }
}
