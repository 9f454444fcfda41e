//! Python projects that are installed with uv, Poetry, Pipenv or pip.

mod environment;
mod project;

use anyhow::Result;

use self::environment::Environment;
use self::project::PythonProject;
use super::ci::CiConfig;
use super::directory::Directory;
use super::shell::ShellCommand;
use super::toolchain::{Toolchain, find_portable_command};

const MANIFEST_FILES: [&str; 4] = ["pyproject.toml", "setup.py", "requirements.txt", "Pipfile"];

/// The name of each check, and its task.
const CHECKS: [(&str, &str); 8] = [
    ("ruff", "ruff check"),
    ("format", "ruff format"),
    ("black", "black"),
    ("flake8", "flake8"),
    ("pylint", "pylint"),
    ("mypy", "mypy"),
    ("pyright", "pyright"),
    ("ty", "ty"),
];

pub(super) fn detect_toolchain(directory: &Directory, ci: &CiConfig) -> Result<Option<Toolchain>> {
    if !directory.is_root() && !directory.contains_any(&MANIFEST_FILES) {
        return Ok(None);
    }
    let project = PythonProject::load(directory)?;
    if !has_tests(directory, &project)? {
        return Ok(None);
    }
    let (ci_commands, tox_commands) = (ci.list_commands(directory), project.list_tox_commands());
    let commands: Vec<_> = ci_commands.iter().copied().chain(&tox_commands).collect();
    let environment = Environment::detect(directory, &project, &ci_commands)?;

    let other_runner = select_other_runner(directory, &project, &environment, &commands);
    let mut tools = if other_runner.is_some() { Vec::new() } else { vec!["pytest"] };
    let name = if other_runner.is_some() { "python" } else { "pytest" };
    let test_command = other_runner.unwrap_or_else(|| "python -m pytest".into());
    let mut checks = Vec::new();
    for (check, task) in CHECKS {
        let tool = task.split(' ').next().unwrap_or(task);
        let command = find_portable_command(&commands, task)
            .or_else(|| find_configured_check(directory, &project, check).map(String::from));
        if let Some(command) = command.filter(|_| environment.can_install(tool)) {
            tools.push(tool);
            checks.push((check.to_owned(), environment.format_command(&command)));
        }
    }
    let Some(setup_command) = environment.format_setup_command(&tools)? else {
        return Ok(Some(Toolchain::new(name, test_command.replacen("python", "python3", 1))));
    };
    let toolchain = Toolchain::new(name, environment.format_command(&test_command));
    Ok(Some(Toolchain { checks, ..toolchain.with_setup(setup_command) }))
}

/// Returns the test command of a project that does not use pytest.
fn select_other_runner(
    directory: &Directory,
    project: &PythonProject,
    environment: &Environment,
    commands: &[&ShellCommand],
) -> Option<String> {
    if has_pytest_settings(directory, project)
        || commands.iter().any(|command| command.get_task() == "pytest")
    {
        None
    } else if directory.contains("manage.py") {
        Some("python manage.py test".into())
    } else {
        find_portable_command(commands, "unittest")
            .or_else(|| (!environment.can_install("pytest")).then(|| "unittest discover".into()))
            .map(|command| format!("python -m {command}"))
    }
}

/// Returns the default command of `check`, if the project has settings for it.
fn find_configured_check(
    directory: &Directory,
    project: &PythonProject,
    check: &str,
) -> Option<&'static str> {
    match check {
        "ruff"
            if project.has_key("tool.ruff")
                || directory.contains_any(&["ruff.toml", ".ruff.toml"]) =>
        {
            Some("ruff check")
        }
        "mypy" if project.has_key("tool.mypy.files") => Some("mypy"),
        "mypy" if project.has_key("tool.mypy") || directory.contains("mypy.ini") => Some("mypy ."),
        _ => None,
    }
}

fn has_pytest_settings(directory: &Directory, project: &PythonProject) -> bool {
    directory.contains_any(&["pytest.ini", "pytest.toml", "conftest.py"])
        || project.has_key("tool.pytest")
}

fn has_tests(directory: &Directory, project: &PythonProject) -> Result<bool> {
    let has_test_file = |directory: &Directory| {
        directory.list_names().any(|name| {
            name == "conftest.py"
                || name.ends_with("_test.py")
                || (name.starts_with("test_") && name.ends_with(".py"))
        })
    };
    if has_pytest_settings(directory, project)
        || directory.contains("manage.py")
        || has_test_file(directory)
    {
        return Ok(true);
    }
    let is_package = directory.contains_any(&["pyproject.toml", "setup.py"]);
    for name in ["tests", "test"].into_iter().filter(|name| directory.contains(name)) {
        if is_package || has_test_file(&directory.open_subdirectory(name)?) {
            return Ok(true);
        }
    }
    // The tests may be inside the import package.
    if directory.contains_any(&MANIFEST_FILES) {
        let subdirectories = directory.list_project_directories()?;
        return Ok(subdirectories.iter().any(|subdirectory| {
            subdirectory.contains("__init__.py")
                && (subdirectory.contains("tests") || has_test_file(subdirectory))
        }));
    }
    Ok(false)
}
