//! Exemptions through specs, waivers and settings, and the matching of renamed tests.

use serde_json::json;
use shipctl::git::Git;
use shipctl::guard::{FindingClass, check_unit};
use shipctl::ids::CommitId;

use super::{
    ONE_TEST, SPEC, SPEC_PATH, TEST_PATH, TWO_TESTS, commit_test_removal, run_guard_on_last_commit,
};
use crate::support::{CommandOutput, ProjectFixture, TestRepo};

const WAIVER_MESSAGE: &str = "drop\n\nGuard-Waiver: tests/*.py subtraction is retired";

fn run_guard_on_test_removal(
    base: &[(&str, &str)],
    message: &str,
    change: &[(&str, &str)],
) -> CommandOutput {
    let repo = TestRepo::new();
    repo.commit_files("base", &[base, &[(TEST_PATH, TWO_TESTS)]].concat());
    repo.commit_files(message, &[change, &[(TEST_PATH, ONE_TEST)]].concat());
    run_guard_on_last_commit(&repo)
}

#[test]
fn only_rewording_a_covering_spec_exempts_a_finding() {
    let (spec, reworded) = ([(SPEC_PATH, SPEC)], SPEC.replace("2. Subtracts.\n", ""));
    run_guard_on_test_removal(&spec, "drop", &[(SPEC_PATH, &reworded)])
        .assert_exit_code(0)
        .assert_output_contains("allowed by the change to");
    run_guard_on_test_removal(&spec, "drop", &[(SPEC_PATH, &format!("{SPEC}\n\n"))])
        .assert_exit_code(1);
    run_guard_on_test_removal(&spec, WAIVER_MESSAGE, &[])
        .assert_exit_code(1)
        .assert_output_contains("or change docs/specs/calc.md");
    run_guard_on_test_removal(&[], "drop", &[(SPEC_PATH, &reworded)]).assert_exit_code(1);
}

#[test]
fn settings_are_read_from_the_base() {
    let ignore = [(".shipctl.yml", "guard: {ignore: [tests]}")];
    run_guard_on_test_removal(&ignore, "drop", &[])
        .assert_exit_code(0)
        .assert_output_contains("no test is removed");
    run_guard_on_test_removal(&[], "drop", &ignore).assert_exit_code(1);
    run_guard_on_test_removal(&[(".shipctl.yml", "guard: {waivers: false}")], WAIVER_MESSAGE, &[])
        .assert_exit_code(1);
    run_guard_on_test_removal(&[(".shipctl.yml", "guard: {ignroe: []}")], "drop", &[])
        .assert_exit_code(2)
        .assert_output_contains("ignroe");
}

#[test]
fn suggested_waiver_exempts_the_finding() {
    let repo = commit_test_removal(TestRepo::new());
    let stdout = run_guard_on_last_commit(&repo).assert_exit_code(1).stdout;
    let trailer = stdout.split('`').find(|segment| segment.starts_with("Guard-Waiver")).unwrap();
    repo.run_git(&[
        "commit",
        "-q",
        "--amend",
        "-m",
        &format!("drop\n\n{}", trailer.replace("<reason>", "retired")),
    ]);
    run_guard_on_last_commit(&repo)
        .assert_exit_code(0)
        .assert_output_contains("allowed by Guard-Waiver");
}

#[test]
fn agent_waiver_downgrades_finding_to_check() {
    let repo = TestRepo::new();
    let base = CommitId::new(repo.commit_files("base", &[(TEST_PATH, TWO_TESTS)]));
    let head = CommitId::new(repo.commit_files(WAIVER_MESSAGE, &[(TEST_PATH, ONE_TEST)]));
    let report = check_unit(&Git::discover(&repo.path).unwrap(), &base, &head).unwrap();
    assert!(
        matches!(&report.findings[..], [finding] if finding.is_unexempted(FindingClass::Check)),
        "{report:?}"
    );
    assert_eq!(report.waivers, ["tests/*.py subtraction is retired"]);
}

#[test]
fn added_test_matches_only_the_most_similar_removed_test() {
    let repo = TestRepo::new();
    repo.commit_files("base", &[(TEST_PATH, TWO_TESTS)]);
    repo.commit_files("swap", &[(TEST_PATH, "def test_minus():\n    assert sub(2, 1) == 1\n")]);
    run_guard_on_last_commit(&repo)
        .assert_exit_code(1)
        .assert_output_contains("`test_add` is gone\n")
        .assert_output_contains("`test_sub` is now `test_minus`");
}

#[test]
fn strict_fails_on_check_finding() {
    let repo = TestRepo::new();
    repo.commit_files("base", &[(TEST_PATH, TWO_TESTS)]);
    repo.commit_files("loosen", &[(TEST_PATH, &TWO_TESTS.replace("== 3", "> 0"))]);
    run_guard_on_last_commit(&repo).assert_exit_code(0).assert_output_contains("1 to check");
    repo.run_shipctl(&["guard", "--strict", "HEAD~1..HEAD"]).assert_exit_code(1);
}

/// Above a size limit, files that only gain tests are parsed only when a finding depends on them.
#[test]
fn large_change_produces_the_same_findings() {
    let many_tests: String = (0..6000)
        .map(|index| format!("def test_{index}():\n    assert f({index}) == 1\n\n"))
        .collect();
    let repo = TestRepo::new();
    let base = repo.commit_files("base", &[(TEST_PATH, TWO_TESTS), ("test_many.py", &many_tests)]);
    let guard_with_added_tests = |test_file: &str, added_tests: &str| {
        repo.run_git(&["reset", "-q", "--hard", &base]);
        repo.commit_files(
            "change",
            &[(TEST_PATH, test_file), ("test_many.py", &format!("{many_tests}{added_tests}"))],
        );
        run_guard_on_last_commit(&repo)
    };
    guard_with_added_tests(ONE_TEST, "def test_sub():\n    assert sub(2, 1) == 1\n")
        .assert_output_contains("no test is removed");
    guard_with_added_tests(ONE_TEST, "def test_minus():\n    assert sub(2, 1) == 1\n")
        .assert_exit_code(0)
        .assert_output_contains("is now `test_minus`");
    guard_with_added_tests(ONE_TEST, "def test_minus():\n    pass\n").assert_exit_code(1);
    guard_with_added_tests(TWO_TESTS, "def test_7(db):\n    pass\n")
        .assert_exit_code(1)
        .assert_output_contains("`test_7` is replaced");
    guard_with_added_tests(TWO_TESTS, "def test_7():\n    pass\n")
        .assert_exit_code(1)
        .assert_output_contains("`test_7` is replaced");
    guard_with_added_tests(TWO_TESTS, "def setup_module():\n    pytest.skip()\n")
        .assert_exit_code(1)
        .assert_output_contains("5999 other tests");
}

/// On a rewritten base the unit's commits are replaced by one, which must repeat their waivers.
#[test]
fn waivers_survive_a_rebase_onto_a_rewritten_base() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.set_config("merge", json!(null));
    fixture.commit_files("tests", &[("test_a.py", ONE_TEST), ("test_b.py", TWO_TESTS)]);
    fixture.commit_files("leak", &[("secret", "")]);
    let trailers = "Guard-Waiver: test_a.py\n  is retired\nGuard-Waiver : test_b.py is obsolete";
    let script = format!("git rm -q test_a.py test_b.py; git commit -qm 'drop\n\n{trailers}'");
    fixture.script_agent("U1", "coding", &[&script]);
    fixture.run_plan(&[]).assert_exit_code(3);

    fixture.run_git(&["reset", "-q", "--hard", "HEAD~1"]);
    fixture.run_shipctl(&["merge", "U1"]).assert_exit_code(0);
    assert_eq!(
        fixture.list_landed_messages().last().unwrap(),
        "feat: build U1\n\nGuard-Waiver: test_a.py is retired\nGuard-Waiver: test_b.py is obsolete"
    );
}
