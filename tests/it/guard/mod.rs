//! `shipctl guard`, `specs` and `hook`.

mod cases;
mod exemptions;
mod folding;
mod formats;
mod hook;
mod repositories;
mod specs;

use crate::support::{CommandOutput, TestRepo};

const TEST_PATH: &str = "tests/test_calc.py";
const ONE_TEST: &str = "def test_add():\n    assert add(1, 2) == 3\n";
const TWO_TESTS: &str =
    "def test_add():\n    assert add(1, 2) == 3\n\ndef test_sub():\n    assert sub(2, 1) == 1\n";
const SPEC_PATH: &str = "docs/specs/calc.md";
const SPEC: &str = "# Calc\n\n- **Tests**: `tests/`\n\n1. Adds.\n2. Subtracts.\n";

/// A repository whose last commit removes `test_sub`.
fn commit_test_removal(repo: TestRepo) -> TestRepo {
    repo.commit_files("add tests", &[(TEST_PATH, TWO_TESTS)]);
    repo.commit_files("drop one", &[(TEST_PATH, ONE_TEST)]);
    repo
}

#[track_caller]
fn run_guard_on_last_commit(repo: &TestRepo) -> CommandOutput {
    repo.run_shipctl(&["guard", "HEAD~1..HEAD"])
}
