//! The virtual environment in which a Python project's gates run.

use anyhow::Result;
use indexmap::IndexSet;

use super::project::{PythonProject, RequirementSet, SetKind, names_package};
use crate::config::detection::directory::{Directory, join_path};
use crate::config::detection::shell::{ShellCommand, quote_word};

const TEST_SET_NAMES: [&str; 3] = ["test", "tests", "testing"];
const TEST_REQUIREMENTS_FILES: [&str; 9] = [
    "requirements-test.txt",
    "requirements-tests.txt",
    "requirements_test.txt",
    "test-requirements.txt",
    "test_requirements.txt",
    "requirements/test.txt",
    "requirements/tests.txt",
    "requirements/testing.txt",
    "tests/requirements.txt",
];
const DEV_REQUIREMENTS_FILES: [&str; 4] = [
    "requirements-dev.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "requirements/dev.txt",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Installer {
    Uv,
    Poetry,
    Pipenv,
    Pip,
}

pub(super) struct Environment<'a> {
    directory: &'a Directory<'a>,
    project: &'a PythonProject,
    ci_commands: &'a [&'a ShellCommand],
    installer: Installer,
    /// Lists every package of the project. Empty for pip.
    lockfile: String,
}

impl<'a> Environment<'a> {
    pub(super) fn detect(
        directory: &'a Directory<'a>,
        project: &'a PythonProject,
        ci_commands: &'a [&'a ShellCommand],
    ) -> Result<Self> {
        let (installer, lockfile) = if directory.contains("uv.lock") {
            (Installer::Uv, directory.read_text("uv.lock")?)
        } else if directory.contains("poetry.lock") {
            (Installer::Poetry, directory.read_text("poetry.lock")?)
        } else if project.has_key("tool.poetry.group")
            || project.has_key("tool.poetry.dependencies")
        {
            (Installer::Poetry, directory.read_text("pyproject.toml")?)
        } else if directory.contains("Pipfile.lock") {
            (Installer::Pipenv, directory.read_text("Pipfile.lock")?)
        } else {
            (Installer::Pip, String::new())
        };
        Ok(Self { directory, project, ci_commands, installer, lockfile })
    }

    /// Returns whether set-up can install `package`. Only pip installs what a project does not declare.
    pub(super) fn can_install(&self, package: &str) -> bool {
        self.installer == Installer::Pip
            || self.lockfile.lines().any(|line| match line.strip_prefix("name = ") {
                Some(name) => name.trim_matches('"') == package,
                None => names_package(line.trim().trim_start_matches('"'), package),
            })
    }

    /// Formats `command` so that it and its subprocesses use the programs of the environment.
    pub(super) fn format_command(&self, command: &str) -> String {
        match self.installer {
            Installer::Uv => format!("uv run --frozen {command}"),
            _ => format!(". .venv/bin/activate && {command}"),
        }
    }

    /// Formats the command that installs the project, its test requirements and `tools`. Returns
    /// `None` if the project declares nothing to install.
    pub(super) fn format_setup_command(&self, tools: &[&str]) -> Result<Option<String>> {
        let sets = self.select_requirement_sets(tools);
        let format_options = |extra_option: &str, group_option: &str| -> String {
            let options = sets.iter().map(|set| {
                let option = if set.kind == SetKind::Extra { extra_option } else { group_option };
                format!(" {option} {}", quote_word(&set.name))
            });
            options.collect()
        };
        Ok(Some(match self.installer {
            Installer::Uv => {
                let is_workspace = self.project.has_key("tool.uv.workspace");
                let scope = if is_workspace { " --all-packages" } else { "" };
                format!("uv sync --frozen{scope}{}", format_options("--extra", "--group"))
            }
            Installer::Poetry => format!(
                "POETRY_VIRTUALENVS_CREATE=true POETRY_VIRTUALENVS_IN_PROJECT=true \
                 poetry install --no-interaction{}",
                format_options("--extras", "--with")
            ),
            Installer::Pipenv => "PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev".into(),
            Installer::Pip => return self.format_pip_command(&sets, tools),
        }))
    }

    /// Selects the extras and groups that are named for tests or by CI, then those that `tools` need.
    fn select_requirement_sets(&self, tools: &[&str]) -> Vec<RequirementSet> {
        let mut names: Vec<_> = TEST_SET_NAMES.map(String::from).into();
        names.extend(self.project.list_tox_values("extras"));
        names.extend(self.project.list_tox_values("dependency_groups"));
        for command in self.ci_commands {
            for option in ["--extra", "--extras", "-E", "--group", "--with"] {
                names.extend(command.list_option_values(option).into_iter().map(String::from));
            }
            let extras = command.words.iter().filter_map(|word| word.strip_prefix(".["));
            names.extend(extras.map(|list| list.trim_end_matches(']').to_owned()));
        }
        let names: Vec<_> = names.iter().flat_map(|list| list.split([',', ' '])).collect();
        let has_all_extras =
            self.ci_commands.iter().any(|command| command.has_word("--all-extras"));
        let (mut selected, mut others): (Vec<_>, Vec<_>) =
            self.project.list_requirement_sets().into_iter().partition(|set| {
                (names.contains(&set.name.as_str()) && !set.name.starts_with("doc"))
                    || (has_all_extras && set.kind == SetKind::Extra)
            });
        // The smallest set is the fastest to install, but `dev` may hold what the tests import.
        others.sort_by_key(|set| (set.name != "dev", set.requirements.len()));
        for tool in tools {
            if !selected.iter().any(|set| set.declares(tool))
                && let Some(index) = others.iter().position(|set| set.declares(tool))
            {
                selected.push(others.remove(index));
            }
        }
        selected
    }

    fn format_pip_command(
        &self,
        sets: &[RequirementSet],
        tools: &[&str],
    ) -> Result<Option<String>> {
        let (mut arguments, mut hashed_files) = (IndexSet::new(), Vec::new());
        let mut requirements = self.project.list_environment_requirements();
        for (path, text) in self.read_requirements_files(&requirements)? {
            let argument = format!("-r {}", quote_word(&path));
            // If one requirement has a hash, pip rejects every requirement that has none.
            if text.contains("--hash=") {
                hashed_files.push(argument);
            } else {
                arguments.insert(argument);
            }
        }
        let (extras, groups): (Vec<_>, Vec<_>) =
            sets.iter().partition(|set| set.kind == SetKind::Extra);
        // pip has `--group` only since version 25.1, so groups are expanded here.
        requirements.extend(groups.iter().flat_map(|set| set.requirements.clone()));
        let packages = requirements.iter().filter(|requirement| !requirement.starts_with('-'));
        arguments.extend(packages.map(|requirement| quote_word(requirement)));
        if self.project.has_key("project") {
            let names: Vec<_> = extras.iter().map(|set| set.name.as_str()).collect();
            let target =
                if names.is_empty() { ".".into() } else { format!(".[{}]", names.join(",")) };
            arguments.insert(format!("-e {}", quote_word(&target)));
        } else if self.directory.contains("setup.py") || self.project.has_key("build-system") {
            // The extras cannot be read, and pip only warns about one that does not exist.
            arguments.insert("-e '.[test,tests,testing,dev]'".into());
        }
        if arguments.is_empty() && hashed_files.is_empty() {
            return Ok(None);
        }
        arguments.extend(tools.iter().map(|tool| quote_word(tool)));
        // An editable install in the user's own environment would test their checkout, not the unit.
        let mut command = "python3 -m venv .venv".to_owned();
        for arguments in [hashed_files, arguments.into_iter().collect()] {
            if !arguments.is_empty() {
                command += &format!(" && .venv/bin/pip install --quiet {}", arguments.join(" "));
            }
        }
        Ok(Some(command))
    }

    /// Returns the path and the text of each requirements file that the tests need.
    fn read_requirements_files(
        &self,
        tox_requirements: &[String],
    ) -> Result<Vec<(String, String)>> {
        let installs = self.ci_commands.iter().filter(|command| command.has_word("install"));
        let named_paths = installs
            .flat_map(|command| command.list_option_values("-r"))
            .chain(tox_requirements.iter().filter_map(|line| line.strip_prefix("-r")))
            .filter(|path| !path.contains("doc"));
        let paths =
            ["requirements.txt"].into_iter().chain(TEST_REQUIREMENTS_FILES).chain(named_paths);
        let paths: IndexSet<_> = paths.map(|path| join_path("", path.trim())).collect();
        let mut files = self.read_existing_files(paths)?;
        let mut lines = files.iter().flat_map(|(_, text)| text.lines());
        if !lines.any(|line| names_package(line, "pytest")) {
            files.extend(self.read_existing_files(DEV_REQUIREMENTS_FILES.map(String::from))?);
        }
        Ok(files)
    }

    fn read_existing_files(
        &self,
        paths: impl IntoIterator<Item = String>,
    ) -> Result<Vec<(String, String)>> {
        let mut files = Vec::new();
        for path in paths {
            let text = self.directory.read_text(&path)?;
            files.extend((!text.is_empty()).then_some((path, text)));
        }
        Ok(files)
    }
}
