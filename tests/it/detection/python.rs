//! Installers, requirement sets and checks.

use super::{WORKFLOW_PATH, detect_commands, format_workflow};

#[test]
fn uv_installs_the_extra_that_has_pytest_and_runs_only_locked_checks() {
    let pyproject = "[project.optional-dependencies]\nqa = ['pytest>=9']\ngpu = ['torch']\n\
                     [tool.ruff]\n[tool.mypy]\n";
    let lockfile = "name = \"pytest\"\nname = \"ruff\"\n";
    let detection = detect_commands(&[
        ("pyproject.toml", pyproject),
        ("uv.lock", lockfile),
        ("tests/a.py", ""),
    ]);
    assert_eq!(detection.setup, ["uv sync --frozen --extra qa"]);
    assert_eq!(
        detection.gates,
        ["pytest: uv run --frozen python -m pytest", "pytest-ruff: uv run --frozen ruff check"]
    );
}

#[test]
fn pip_installs_dependency_groups_and_tox_requirements() {
    let pyproject = "[project]\n[dependency-groups]\ntest = ['pytest>=9', {include-group = 'time'}]\n\
                     time = ['freezegun']\ndocs = ['sphinx']\n";
    let tox = "[testenv]\ndeps =\n  click\n  py311: ipython\n[testenv:lint]\ncommands = mypy src {posargs}\n";
    let detection =
        detect_commands(&[("pyproject.toml", pyproject), ("tox.ini", tox), ("tests/a.py", "")]);
    assert_eq!(
        detection.setup,
        [
            "python3 -m venv .venv && .venv/bin/pip install --quiet click 'pytest>=9' freezegun -e . pytest mypy"
        ]
    );
    assert_eq!(detection.gates[1], "pytest-mypy: . .venv/bin/activate && mypy src");
}

#[test]
fn hashed_requirements_are_installed_separately() {
    let detection = detect_commands(&[
        ("requirements.txt", "six==1.16.0 --hash=sha256:00\n"),
        ("test_a.py", ""),
    ]);
    let expected = "-r requirements.txt && .venv/bin/pip install --quiet pytest";
    assert!(detection.setup[0].ends_with(expected), "{:?}", detection.setup);
}

#[test]
fn unittest_is_used_if_ci_runs_it() {
    let workflow = format_workflow(&["python -m unittest discover -s tests"]);
    let detection = detect_commands(&[("tests/test_a.py", ""), (WORKFLOW_PATH, &workflow)]);
    assert_eq!(detection.gates, ["python: python3 -m unittest discover -s tests"]);
}
