//! Recognizes runner and CI config files by their path.

use crate::guard::language::FilePath;
use crate::guard::syntax::{has_word, is_word_in_list};

/// Stems of the files that configure only tests.
const TEST_CONFIG_STEMS: &str = "pytest .pytest jest.config vitest.config vitest.workspace playwright.config \
    cypress.config karma.conf ava.config .mocharc phpunit phpunit.xml nextest spec_helper conftest";

const GENERAL_CONFIG_NAMES: &str = "package.json composer.json deno.json pyproject.toml setup.cfg tox.ini \
    noxfile.py Cargo.toml pom.xml build.gradle build.gradle.kts Makefile justfile Rakefile \
    Taskfile.yml Jenkinsfile .gitlab-ci.yml .travis.yml azure-pipelines.yml .shipctl.yml main_test.go";

pub(crate) fn is_runner_config(path: &str) -> bool {
    let file = FilePath::new(path);
    let is_script = is_word_in_list(file.extension, "yml yaml sh")
        && file.is_under(".github .circleci .buildkite .ci ci")
        || file.extension == "sh"
            && has_word(file.stem, "test tests check ci")
            && !file.is_in_test_directory();
    let is_general_config = is_word_in_list(file.name, GENERAL_CONFIG_NAMES)
        || file.stem == "vite.config"
        || file.extension == "csproj";
    (is_test_only_config(path) || is_general_config || is_script)
        && !file.is_under("node_modules vendor fixtures __fixtures__ testdata examples templates")
}

/// Other new files belong to new packages or new jobs.
pub(crate) fn affects_existing_tests(path: &str) -> bool {
    is_word_in_list(FilePath::new(path).name, "conftest.py main_test.go .shipctl.yml")
        || !path.contains('/') && is_test_only_config(path)
}

pub(crate) fn is_test_only_config(path: &str) -> bool {
    let file = FilePath::new(path);
    file.name == ".rspec"
        || is_word_in_list(file.stem, TEST_CONFIG_STEMS)
            && !is_word_in_list(file.extension, "md rs rst txt")
}
