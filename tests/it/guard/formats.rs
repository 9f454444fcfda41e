//! What each format prints.

use serde_json::json;

use super::{TEST_PATH, commit_test_removal, run_guard_on_last_commit};
use crate::support::TestRepo;

#[test]
fn text_shows_location_description_and_advice() {
    insta::assert_snapshot!(run_guard_on_last_commit(&commit_test_removal(TestRepo::new())).assert_exit_code(1).stdout, @r"
    removed tests/test_calc.py:4: `test_sub` is gone
            restore the test, or commit with `Guard-Waiver: tests/test_calc.py <reason>`
    guard failed: 1 removed, 0 to check, 0 allowed
    ");
}

#[test]
fn json_has_the_documented_keys() {
    let repo = commit_test_removal(TestRepo::new());
    let mut report = repo
        .run_shipctl(&["guard", "HEAD~1..HEAD", "--format", "json"])
        .assert_exit_code(1)
        .parse_json();
    report["lines"][0].as_object_mut().unwrap().remove("advice").unwrap();
    let finding = json!({"id": "G1", "class": "removed", "kind": "test_gone", "file": TEST_PATH, "line": 4, "test": "test_sub", "detail": "is gone", "allowed_by": null});
    let [base, head] = ["HEAD~1", "HEAD"].map(|name| repo.run_git(&["rev-parse", name]));
    assert_eq!(report, json!({"ok": false, "base": base, "head": head, "lines": [finding]}));
}

#[test]
fn names_are_escaped_in_every_format() {
    let (repo, path) = (TestRepo::new(), "a, b/x.test.js");
    repo.commit_files(
        "add",
        &[(path, "it(`50%\n::error::\x1b[2J`, () => { expect(f()).toBe(1); });\n")],
    );
    repo.commit_files("drop", &[(path, "\n")]);
    let run_with_format = |format| {
        repo.run_shipctl(&["guard", "HEAD~1..HEAD", "--format", format]).assert_exit_code(1)
    };
    assert!(!run_with_format("text").stdout.contains('\x1b'));
    let annotations = run_with_format("github")
        .assert_output_contains("::error file=a%2C b/x.test.js,line=1,")
        .assert_output_contains("50%25")
        .stdout;
    assert_eq!(annotations.lines().filter(|line| line.starts_with("::")).count(), 1);
    let result = &run_with_format("sarif").parse_json()["runs"][0]["results"][0];
    assert_eq!((&result["ruleId"], &result["level"]), (&json!("test_gone"), &json!("error")));
    assert_eq!(
        result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "a%2C%20b/x.test.js"
    );
}

#[test]
fn each_flag_prints_finding_rates() {
    let repo = commit_test_removal(TestRepo::new());
    repo.commit_files("docs", &[("README.md", "hello")]);
    let output = repo.run_shipctl(&["guard", "--each", "HEAD~2..HEAD"]).assert_exit_code(1);
    output
        .assert_output_contains("drop one")
        .assert_output_contains("commits: 2; with a removed line: 1 (50.0%)");
}

#[test]
fn verbose_flag_traces_each_stage_without_changing_the_report() {
    let repo = commit_test_removal(TestRepo::new());
    let output = repo.run_shipctl(&["-vv", "guard", "HEAD~1..HEAD"]).assert_exit_code(1);
    assert_eq!(output.stdout, run_guard_on_last_commit(&repo).stdout);
    for expected in ["changed_files=1", TEST_PATH, "findings=1", "loaded the exemptions"] {
        assert!(output.stderr.contains(expected), "no {expected:?} in {}", output.stderr);
    }
}
