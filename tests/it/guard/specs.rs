//! `shipctl specs`.

use serde_json::json;

use super::{ONE_TEST, SPEC, SPEC_PATH, TEST_PATH, TWO_TESTS};
use crate::support::TestRepo;

const PROOFS: &str = "- **Code**: `src/calc.py`\n
| Criterion | Proof |
|---|---|
| item 1 | `a.test.ts::calc::adds *`, `::calc::*` |
| item 2 | `tests/test_calc.py::test_sub` |
";
const TYPESCRIPT_TEST: &str = "describe('calc', () => { it('adds up', () => {}); });";

#[test]
fn check_fails_on_missing_paths_and_proofs() {
    let (repo, spec) = (TestRepo::new(), format!("{SPEC}\n{PROOFS}"));
    repo.commit_files(
        "add",
        &[
            (SPEC_PATH, &spec),
            (TEST_PATH, TWO_TESTS),
            ("src/calc.py", ""),
            ("a.test.ts", TYPESCRIPT_TEST),
        ],
    );
    repo.run_shipctl(&["specs", "check"]).assert_exit_code(0);
    repo.write_file(TEST_PATH, format!("{ONE_TEST}# def test_sub():\n"));
    repo.write_file("a.test.ts", TYPESCRIPT_TEST.replace("it(", "it.skip("));
    repo.run_git(&["rm", "-q", "src/calc.py"]);
    insta::assert_snapshot!(repo.run_shipctl(&["specs", "check"]).assert_exit_code(1).stdout, @r"
    docs/specs/calc.md:8: the path `src/calc.py` is gone
    docs/specs/calc.md:12: the proof `a.test.ts::calc::*` is disabled
    docs/specs/calc.md:12: the proof `a.test.ts::calc::adds *` is disabled
    docs/specs/calc.md:13: the proof `tests/test_calc.py::test_sub` is gone
    specs: 1; problems: 4; restore what is gone, or correct the spec
    ");
}

#[test]
fn coverage_lists_touched_specs_and_uncovered_sources() {
    let repo = TestRepo::new();
    repo.commit_files("add", &[(SPEC_PATH, SPEC), ("docs/specs/other.md", "# Other\n")]);
    repo.commit_files("work", &[(TEST_PATH, ONE_TEST), ("src/new.py", ""), ("README.md", "")]);
    assert_eq!(
        repo.run_shipctl(&["specs", "coverage", "HEAD~1..HEAD", "--json"])
            .assert_exit_code(0)
            .parse_json(),
        json!({"specs": [{"path": SPEC_PATH, "edited": false, "files": [TEST_PATH]}], "uncovered": ["src/new.py"]})
    );
}
