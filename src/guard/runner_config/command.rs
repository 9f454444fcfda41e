//! Shell lines that run tests.

use super::model::SettingKind;
use crate::guard::syntax::{has_word, is_word_in_list};

const TEST_RUNNERS: &str = "pytest py.test jest vitest mocha rspec phpunit pest tox nox ava gotestsum \
    ginkgo nextest unittest ctest bats";
/// Programs that run tests when `test` is among their arguments.
const BUILD_TOOLS: &str = "cargo go npm pnpm yarn bun deno node dotnet mvn mvnw gradle gradlew make \
    just rake rails composer playwright mix swift artisan manage.py";
const NARROWING_FLAGS: &str = "--ignore --ignore-glob --deselect -k --lf --co --collect-only --skip \
    -skip -run -short --no-run --lib --bins --test --doc --exclude --exclude-group \
    --exclude-pattern --filter --group --tests --tag --grep --fgrep --invert --grep-invert -t -g \
    --testNamePattern --testPathIgnorePatterns --testPathPattern --testPathPatterns \
    --test-name-pattern --test-skip-pattern --onlyChanged --changed --passWithNoTests --dry-run \
    -DskipTests -Dmaven.test.skip -Dtest -Dmaven.test.failure.ignore --fail-never -u \
    --updateSnapshot --update --snapshot-update --listTests --list-tests";
const WIDENING_FLAGS: &str = "./... --workspace --all --all-targets --all-features --recursive";
const EXIT_CODE_SUPPRESSORS: [&str; 6] = ["||true", "||:", "||exit0", "||echo", ";true", ";exit0"];
const NON_COMMAND_PREFIXES: [&str; 6] = ["name:", "uses:", "import ", "from ", "echo ", "["];

/// Returns the text after the test command on `line`, if it has one.
pub(crate) fn find_test_arguments(line: &str) -> Option<&str> {
    let line_start = line.trim_start_matches("- ");
    if NON_COMMAND_PREFIXES.iter().any(|pattern| line_start.starts_with(pattern))
        || line.contains("install") && !line.contains("&&")
    {
        return None;
    }
    let (mut build_tool, mut end) = (None, 0);
    for word in line.split([' ', '\t', '"', '\'', ',', '(', ')']) {
        let rest = &line[end + word.len()..];
        end += word.len() + 1;
        let program = word.rsplit('/').next().unwrap_or(word).trim_start_matches(['-', '@']);
        let is_task = |build_tool| {
            word.split(':').any(|segment| segment == "test")
                || is_word_in_list(word, "--test verify check")
                    && is_word_in_list(build_tool, "node mvn mvnw gradle gradlew")
        };
        let is_runner = is_word_in_list(program, TEST_RUNNERS)
            && !program.contains(char::is_uppercase)
            && !word.contains("://");
        if (is_runner || build_tool.is_some_and(is_task))
            && !rest.trim_start_matches(['"', '\'', ' ']).starts_with([':', '=', '{'])
        {
            return (!is_bypassed(&line[..line.len() - rest.len()])).then_some(rest);
        }
        build_tool = build_tool.or(is_word_in_list(program, BUILD_TOOLS).then_some(program));
    }
    None
}

/// Whether `start`, the text before a test command, only prints the command or prevents it from
/// running.
fn is_bypassed(start: &str) -> bool {
    let script =
        start.rsplit_once(": ").or(start.rsplit_once("\":")).map_or(start, |split| split.1);
    let script = script.trim_start_matches([' ', '"', '\'']);
    script.starts_with("echo ") && !script.contains(['&', ';', '|', '(', '`'])
        || ["exit 0", "true ||"].iter().any(|pattern| script.starts_with(pattern))
}

/// Whether `arguments` ends with shell code that discards the exit code.
pub(crate) fn suppresses_exit_code(arguments: &str) -> bool {
    let without_spaces = arguments.replace(' ', "");
    EXIT_CODE_SUPPRESSORS.iter().any(|pattern| without_spaces.contains(pattern))
}

/// Returns the arguments that affect which tests run.
pub(crate) fn parse_selection_flags(arguments: &str) -> Vec<(SettingKind, &str)> {
    let mut words =
        split_tokens(arguments.split(['|', '&', ';']).next().unwrap_or_default()).peekable();
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        let value = words.peek().copied().filter(|next_word| !next_word.starts_with('-'));
        let is_test_path = |word: &str| has_word(word, "test tests spec") || word.starts_with("./");
        if NARROWING_FLAGS.split(' ').any(|flag| flag == word)
            || matches!(
                (word, value),
                ("-m", Some("not")) | ("-x", Some("test")) | ("and" | "not", _)
            )
        {
            flags.extend(
                [Some(word), value]
                    .into_iter()
                    .flatten()
                    .map(|text| (SettingKind::Exclusion, text)),
            );
        } else if is_word_in_list(word, WIDENING_FLAGS) {
            flags.push((SettingKind::Expansion, word));
        } else if word.starts_with('-') {
            words.next_if(|_| {
                value.is_some_and(|value| {
                    !is_test_path(value) || word.contains("config") || word == "-c"
                })
            });
        } else if word.contains('/') && !word.contains('$') && is_test_path(word) {
            flags.push((SettingKind::Selection, word));
        }
    }
    flags
}

/// Splits `line` at whitespace, quotes, brackets and separators.
pub(crate) fn split_tokens(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || "\"'`,:=[](){}<>".contains(c))
        .filter(|token| !token.is_empty())
}
