//! Extracts the settings that determine which tests run from a config file.

use super::command::{self, split_tokens};
use super::model::{RunnerSetting, SettingKind};
use super::paths::is_test_only_config;
use crate::guard::syntax::{has_word, is_word_in_list};

const EXCLUSION_KEYS: &str = "ignore exclude excludes excludeTags excludedGroups excludeTestsMatching \
    excludeCategories testPathIgnorePatterns modulePathIgnorePatterns testIgnore excludeSpecPattern \
    norecursedirs collect_ignore collect_ignore_glob grep grepInvert testNamePattern default-filter \
    filter_run_excluding";
const SELECTION_KEYS: &str = "testpaths python_files python_classes python_functions include includes \
    includeTestsMatching includeTags testMatch testRegex testDir roots specPattern spec testsuite \
    test_files pattern";
/// Settings as they are without spaces and quotes, in lower case.
const DISABLING_PATTERNS: &str = "skiptests>true maven.test.skip>true <skip>true testfailureignore>true \
    ignorefailures=true enabled=false onlyif{false test=false autotests=false istestproject>false \
    passwithnotests:true dangerouslyignoreunhandlederrors:true \
    pytest_ignore_collect pytest_collection_modifyitems pytest_runtest_makereport \
    pytest_pyfunc_call pytest.skip( mark.skip exitstatus=0 failure_exit_code=0 dry_run=true <compileremove";
const IGNORE_FAILURE_PATTERNS: &str = "continue-on-error:true allow_failure:true continueonerror:true if:false \
    if:${{false}} when:never when:manual set+e ignore_outcome=true";
const TEST_KEYWORDS: &str = "test tests testsuite pytest jest mocha ava guard autotests";
const NON_TEST_KEYWORDS: &str = "coverage lint dependencies dependency watch server filterwarnings";

pub(crate) fn parse_settings<'a>(path: &str, text: &'a str) -> Vec<RunnerSetting<'a>> {
    let is_code = |code: &str| {
        !code.is_empty()
            && !["#", "//", "<!--", ";", "/*"].iter().any(|pattern| code.starts_with(pattern))
    };
    let config_line = |(index, line): (usize, &'a str)| ConfigLine {
        line: index + 1,
        indent: line.len() - line.trim_start().len(),
        text: line.trim(),
    };
    let lines: Vec<_> = text
        .lines()
        .enumerate()
        .map(config_line)
        .filter(|config_line| is_code(config_line.text))
        .collect();
    let mut cursor =
        ConfigCursor { path, lines: &lines, index: 0, section: "", ancestors: Vec::new() };
    let mut settings = Vec::new();
    for (index, &ConfigLine { line, indent, text }) in lines.iter().enumerate() {
        cursor.index = index;
        cursor.ancestors.retain(|&outer| lines[outer].indent < indent);
        if indent == 0 && text.starts_with('[') {
            cursor.section = text;
        }
        let arguments = cursor.find_command_arguments();
        let line_settings = if path.ends_with(".go") {
            cursor.parse_go_test_main()
        } else {
            cursor.parse_line_settings(arguments)
        };
        let in_command = arguments.is_some();
        settings.extend(line_settings.into_iter().map(|(kind, value)| RunnerSetting {
            kind,
            value,
            in_command,
            line,
            text,
        }));
        cursor.ancestors.push(index);
    }
    settings
}

#[derive(Clone, Copy)]
struct ConfigLine<'a> {
    line: usize,
    indent: usize,
    text: &'a str,
}

/// The current line and its enclosing lines.
struct ConfigCursor<'a, 'b> {
    path: &'b str,
    lines: &'b [ConfigLine<'a>],
    index: usize,
    /// The last `[heading]`.
    section: &'a str,
    ancestors: Vec<usize>,
}

impl<'a> ConfigCursor<'a, '_> {
    fn text(&self) -> &'a str {
        self.lines[self.index].text
    }

    fn is_under(&self, words: &str) -> bool {
        // A whole file on one line encloses itself.
        let own_line = Some(self.text()).filter(|text| text.starts_with("{\""));
        self.ancestors
            .iter()
            .map(|&index| self.lines[index].text)
            .chain([self.section])
            .chain(own_line)
            .any(|text| has_word(text, words))
    }

    /// Returns the lines nested under the line at index `outer`.
    fn list_nested_lines(&self, outer: usize) -> impl Iterator<Item = &'a str> {
        let indent = self.lines[outer].indent;
        self.lines[outer + 1..]
            .iter()
            .take_while(move |config_line| config_line.indent > indent)
            .map(|config_line| config_line.text)
    }

    fn find_command_arguments(&self) -> Option<&'a str> {
        let arguments = command::find_test_arguments(self.text())?;
        let lists_packages = self.is_under("dependencies dependency deps requires")
            || has_word(self.text(), "dependencies deps requires");
        let is_data = self.path.ends_with(".json")
            || is_test_only_config(self.path)
            || self.path.ends_with(".go");
        (self.is_under("scripts commands tasks") || !lists_packages && !is_data)
            .then_some(arguments)
    }

    fn parse_line_settings(&self, arguments: Option<&'a str>) -> Vec<(SettingKind, &'a str)> {
        let text = self.text();
        let normalized = text.to_ascii_lowercase().replace([' ', '"', '\''], "");
        let find_patterns = |list: &'static str| {
            list.split(' ').filter(|pattern| normalized.contains(pattern)).collect::<Vec<_>>()
        };
        let mut settings = Vec::new();
        if let Some(arguments) = arguments {
            settings.push((SettingKind::TestCommand, ""));
            if command::suppresses_exit_code(arguments)
                || self.path.ends_with("Makefile") && text.starts_with('-')
            {
                settings.push((SettingKind::IgnoreFailure, "escape"));
            }
            if self.is_unreachable() {
                settings.push((SettingKind::Exclusion, "unreached"));
            }
            settings.extend(command::parse_selection_flags(arguments));
        } else if self.contains_flags() {
            settings.extend(command::parse_selection_flags(text));
        } else if self.is_test_setting() {
            let is_unrelated_test_flag = |pattern: &str| {
                pattern == "test=false"
                    && (normalized.contains("doctest")
                        || self.section != "[[test]]" && self.section != "[lib]")
            };
            settings.extend(
                find_patterns(DISABLING_PATTERNS)
                    .into_iter()
                    .filter(|pattern| !is_unrelated_test_flag(pattern))
                    .map(|pattern| (SettingKind::Exclusion, pattern)),
            );
            settings.extend(self.parse_path_patterns());
        }
        if text.contains([':', '+', '=']) {
            settings.extend(
                find_patterns(IGNORE_FAILURE_PATTERNS)
                    .into_iter()
                    .filter(|_| self.is_in_test_job())
                    .map(|pattern| (SettingKind::IgnoreFailure, pattern)),
            );
        }
        if ["threshold", "fail_under", "fail-under"]
            .iter()
            .any(|pattern| normalized.contains(pattern))
            || text.contains(|c: char| c.is_ascii_digit()) && self.is_under("threshold thresholds")
        {
            settings.extend(
                split_tokens(text)
                    .filter(|token| token.parse::<f32>().is_ok())
                    .map(|token| (SettingKind::CoverageThreshold, token)),
            );
        }
        settings
    }

    /// Whether a command follows an `exit 0`, or is in a workflow with only a manual trigger.
    fn is_unreachable(&self) -> bool {
        let indent = self.lines[self.index].indent;
        let mut block = self.lines[..self.index]
            .iter()
            .rev()
            .take_while(|config_line| config_line.indent >= indent);
        let file_contains =
            |word: &str| self.lines.iter().any(|config_line| config_line.text.contains(word));
        let triggers = "push pull_request merge_group schedule workflow_call workflow_run";
        block.any(|config_line| config_line.indent == indent && config_line.text == "exit 0")
            || file_contains("workflow_dispatch") && !triggers.split(' ').any(file_contains)
    }

    fn contains_flags(&self) -> bool {
        let command_start = self.lines[..self.index]
            .iter()
            .rev()
            .take(20)
            .take_while(|config_line| config_line.text.ends_with('\\'))
            .last();
        let option = self.ancestors.last().map_or(self.text(), |&index| self.lines[index].text);
        option.starts_with("addopts")
            || self.path.ends_with(".rspec")
            || command_start
                .is_some_and(|config_line| command::find_test_arguments(config_line.text).is_some())
    }

    fn is_test_setting(&self) -> bool {
        let text = self.text();
        let in_surefire = || {
            self.ancestors.iter().rev().take(3).any(|&index| {
                self.lines[index].text == "<plugin>"
                    && self
                        .list_nested_lines(index)
                        .any(|nested| nested.contains("surefire") || nested.contains("failsafe"))
            })
        };
        let key = split_tokens(text)
            .next()
            .filter(|token| *token != "PackageReference")
            .unwrap_or_default();
        let tags = ["<Compile ", "<skipTests>", "<maven.test.", "<testFailureIgnore>"];
        let mentions_tests = has_word(key, TEST_KEYWORDS)
            || tags.iter().any(|tag| text.contains(tag)) && has_word(text, TEST_KEYWORDS);
        !self.path.contains(".github")
            && (is_test_only_config(self.path)
                || mentions_tests
                || self.is_under(TEST_KEYWORDS)
                || in_surefire())
            && !self.is_under(NON_TEST_KEYWORDS)
            && !has_word(key, NON_TEST_KEYWORDS)
    }

    /// Whether its step or job runs tests.
    fn is_in_test_job(&self) -> bool {
        let is_test_command = |text| command::find_test_arguments(text).is_some();
        match self.ancestors.last() {
            Some(&outer) => {
                is_test_command(self.lines[outer].text)
                    || self.list_nested_lines(outer).any(is_test_command)
            }
            None => self.lines.iter().any(|config_line| is_test_command(config_line.text)),
        }
    }

    /// The values of keys that list tests to run or to leave out.
    fn parse_path_patterns(&self) -> Vec<(SettingKind, &'a str)> {
        let classify_key = |token: &str| {
            let is_in = |list: &str| {
                list.split(' ').any(|known_key| {
                    token.split('.').any(|word| word == known_key) && !token.contains(['/', '*'])
                })
            };
            if is_in(EXCLUSION_KEYS) {
                Some(SettingKind::Exclusion)
            } else {
                is_in(SELECTION_KEYS).then_some(SettingKind::Selection)
            }
        };
        let mut kind = self
            .ancestors
            .iter()
            .rev()
            .take(2)
            .find_map(|&index| split_tokens(self.lines[index].text).find_map(classify_key));
        let is_pattern = |token: &str| {
            token.contains(|c: char| c.is_alphanumeric() || c == '*')
                && !has_word(token, "modules dist defaults")
                && !is_word_in_list(
                    token.trim_start_matches('/'),
                    "directory file suffix name testsuite",
                )
        };
        let parse_value = |token| match classify_key(token) {
            Some(key_kind) => {
                kind = Some(key_kind);
                None
            }
            None => kind.zip(is_pattern(token).then_some(token)),
        };
        split_tokens(self.text()).filter_map(parse_value).collect()
    }

    /// Go runs no test of a package whose `TestMain` does not start them, and ignores failures if
    /// it always exits 0.
    fn parse_go_test_main(&self) -> Vec<(SettingKind, &'a str)> {
        let starts_tests =
            |text: &str| [".Run", "(m)", "(m,", ", m)"].iter().any(|call| text.contains(call));
        if !self.text().starts_with("func TestMain(") {
            return Vec::new();
        }
        let never_runs_tests =
            !starts_tests(self.text()) && !self.list_nested_lines(self.index).any(starts_tests);
        let exit_lines = self
            .list_nested_lines(self.index)
            .filter(|text| has_word(text, "Exit Fatal Fatalf panic return"));
        let ignores_failure = exit_lines.eq(["os.Exit(0)"]).then_some(SettingKind::IgnoreFailure);
        Vec::from_iter(
            never_runs_tests
                .then_some(SettingKind::Exclusion)
                .or(ignores_failure)
                .map(|kind| (kind, "TestMain")),
        )
    }
}
