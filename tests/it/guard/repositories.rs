//! Revision ranges, and unusual repositories and files.

use std::fs;

use super::{ONE_TEST, TEST_PATH, TWO_TESTS, commit_test_removal, run_guard_on_last_commit};
use crate::support::{BINARY, CommandOutput, TestRepo};

fn run_guard_in(repo: &TestRepo, directory: &str, range: &str) -> CommandOutput {
    CommandOutput::from_command(
        repo.build_command(BINARY).current_dir(repo.root.join(directory)).args(["guard", range]),
    )
}

#[test]
fn tests_added_to_base_after_merge_base_are_not_reported() {
    let repo = TestRepo::new();
    repo.commit_files("one", &[(TEST_PATH, ONE_TEST)]);
    repo.run_git(&["branch", "topic"]);
    repo.commit_files("two", &[(TEST_PATH, TWO_TESTS)]);
    repo.run_git(&["checkout", "-q", "topic"]);
    for range in [&["main..HEAD"][..], &["main..."], &["main"], &[]] {
        repo.run_shipctl(&[&["guard"], range].concat()).assert_exit_code(0);
    }
    repo.commit_files("empty it", &[(TEST_PATH, "")]);
    repo.run_shipctl(&["guard"]).assert_exit_code(1).assert_output_contains("test_add");
}

#[test]
fn index_and_working_tree_are_checked_separately() {
    let repo = TestRepo::new();
    repo.run_shipctl(&["guard", "--staged"]).assert_exit_code(0);
    repo.commit_files("add", &[(TEST_PATH, TWO_TESTS)]);
    repo.write_file(TEST_PATH, ONE_TEST);
    repo.run_shipctl(&["guard", "--staged"]).assert_exit_code(0);
    repo.run_shipctl(&["guard", "HEAD"]).assert_exit_code(1);
    repo.run_git(&["add", "-A"]);
    repo.write_file("tests/test_untracked.py", TWO_TESTS);
    repo.run_shipctl(&["guard", "--staged"]).assert_exit_code(1);
    repo.run_shipctl(&["guard", "HEAD"]).assert_exit_code(0);
}

#[test]
fn unreadable_range_is_an_error() {
    let repo = commit_test_removal(TestRepo::new());
    repo.run_shipctl(&["guard", "nope..HEAD"]).assert_exit_code(2).assert_output_contains("`nope`");
    repo.run_git(&[
        "clone",
        "-q",
        "--depth=1",
        &format!("file://{}", repo.path.display()),
        "../ci",
    ]);
    run_guard_in(&repo, "ci", "HEAD~1..HEAD")
        .assert_exit_code(2)
        .assert_output_contains("--unshallow");
    let blob = repo.run_git(&["rev-parse", &format!("HEAD~1:{TEST_PATH}")]);
    fs::remove_file(repo.path.join(".git/objects").join(&blob[..2]).join(&blob[2..])).unwrap();
    run_guard_on_last_commit(&repo).assert_exit_code(2).assert_output_contains(&blob);
}

#[test]
fn shallow_clone_containing_merge_base_is_supported() {
    let repo = TestRepo::new();
    repo.commit_files("first", &[("other", "1")]);
    repo.commit_files("add tests", &[(TEST_PATH, TWO_TESTS)]);
    repo.run_git(&["checkout", "-qb", "side"]);
    repo.commit_files("drop one", &[(TEST_PATH, ONE_TEST)]);
    repo.run_git(&["checkout", "-q", "main"]);
    repo.commit_files("move on", &[("other", "2")]);
    let url = format!("file://{}", repo.path.display());
    repo.run_git(&["clone", "-q", "--depth=2", "--no-single-branch", &url, "../ci"]);
    run_guard_in(&repo, "ci", "origin/main..origin/side")
        .assert_exit_code(1)
        .assert_output_contains("test_sub");
}

#[test]
fn other_repository_formats_produce_the_same_findings() {
    run_guard_on_last_commit(&commit_test_removal(TestRepo::init(&["--object-format=sha256"])))
        .assert_exit_code(1)
        .assert_output_contains("test_sub");
    let repo = commit_test_removal(TestRepo::new());
    repo.run_git(&["config", "uploadpack.allowFilter", "true"]);
    repo.run_git(&[
        "clone",
        "-q",
        "--filter=blob:none",
        &format!("file://{}", repo.path.display()),
        "../partial",
    ]);
    repo.run_git(&["worktree", "add", "-q", "../linked"]);
    for directory in ["partial", "linked/tests"] {
        run_guard_in(&repo, directory, "HEAD~1..HEAD")
            .assert_exit_code(1)
            .assert_output_contains("test_sub");
    }
    // Reftable came with git 2.45.
    if CommandOutput::from_command(repo.build_command("git").args([
        "clone",
        "-q",
        "--ref-format=reftable",
        ".",
        "../reftable",
    ]))
    .exit_code
        == Some(0)
    {
        run_guard_in(&repo, "reftable", "main~1..main")
            .assert_exit_code(1)
            .assert_output_contains("test_sub");
    }
}

#[test]
fn test_file_replaced_by_symlink_is_reported_deleted() {
    let repo = TestRepo::new();
    let first = repo.commit_files("add", &[(TEST_PATH, TWO_TESTS)]);
    fs::remove_file(repo.path.join(TEST_PATH)).unwrap();
    std::os::unix::fs::symlink("/dev/null", repo.path.join(TEST_PATH)).unwrap();
    repo.run_shipctl(&["guard", "HEAD"]).assert_exit_code(1).assert_output_contains("deleted");
    repo.run_git(&["add", "-A"]);
    repo.run_git(&[
        "update-index",
        "--add",
        "--cacheinfo",
        &format!("160000,{first},tests/test_module.py"),
    ]);
    repo.run_git(&["commit", "-qm", "link"]);
    run_guard_on_last_commit(&repo).assert_exit_code(1).assert_output_contains("1 removed");
}

#[test]
fn utf16_latin1_and_bom_files_are_decoded() {
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = |text: &str| [b"# caf\xe9\n", text.as_bytes()].concat();
    let utf8_with_bom = |text: &str| format!("\u{feff}{text}").into_bytes();
    for encode in [utf16 as fn(&str) -> Vec<u8>, latin1, utf8_with_bom] {
        let repo = TestRepo::new();
        for text in [TWO_TESTS, ONE_TEST] {
            repo.write_file(TEST_PATH, encode(text));
            repo.commit_files("change", &[]);
        }
        run_guard_on_last_commit(&repo)
            .assert_exit_code(1)
            .assert_output_contains("1 removed, 0 to check");
    }
}

#[test]
fn file_over_size_or_depth_limit_is_reported() {
    let repo = TestRepo::new();
    repo.commit_files("add", &[(TEST_PATH, TWO_TESTS)]);
    let deeply_nested_test =
        format!("def test_deep():\n    assert {}1{}\n", "f(".repeat(3000), ")".repeat(3000));
    repo.commit_files("nest", &[(TEST_PATH, &format!("{ONE_TEST}{deeply_nested_test}"))]);
    run_guard_on_last_commit(&repo)
        .assert_output_contains("is nested more than")
        .assert_output_contains("`test_sub` is gone");
    repo.commit_files("grow", &[(TEST_PATH, &"x = 1\n".repeat(700_000))]);
    run_guard_on_last_commit(&repo)
        .assert_exit_code(0)
        .assert_output_contains("over the limit of 4 MB");
    fs::remove_file(repo.path.join(TEST_PATH)).unwrap();
    repo.commit_files("drop", &[]);
    run_guard_on_last_commit(&repo).assert_exit_code(1).assert_output_contains("deleted");
}

#[test]
fn merge_commit_reports_only_findings_against_all_parents() {
    let repo = TestRepo::new();
    let base = repo.commit_files("add", &[(TEST_PATH, TWO_TESTS)]);
    repo.run_git(&["checkout", "-qb", "topic"]);
    repo.commit_files("drop", &[(TEST_PATH, ONE_TEST)]);
    repo.run_git(&["checkout", "-q", "main"]);
    repo.run_git(&["merge", "-q", "--no-ff", "-m", "merge", "topic"]);
    let guard_each_commit =
        || repo.run_shipctl(&["guard", "--each", &format!("{base}..HEAD")]).assert_exit_code(1);
    guard_each_commit().assert_output_contains("with a removed line: 1 ");
    repo.write_file(TEST_PATH, "");
    repo.run_git(&["commit", "-qa", "--amend", "--no-edit"]);
    guard_each_commit().assert_output_contains("with a removed line: 2 ");
}

/// Applies random deletions and insertions to the sources of every language.
#[test]
fn corrupted_sources_do_not_crash_the_guard() {
    let texts = [
        include_str!("cases/javascript.txt"),
        include_str!("cases/python.txt"),
        include_str!("cases/rust.txt"),
        include_str!("cases/go.txt"),
        include_str!("cases/jvm.txt"),
        include_str!("cases/csharp.txt"),
        include_str!("cases/ruby.txt"),
        include_str!("cases/php.txt"),
        include_str!("cases/runners.txt"),
    ];
    let sources = texts.iter().flat_map(|text| text.split("\n---\n").next().unwrap().split("=== "));
    let files: Vec<_> = sources.filter_map(|section| section.split_once('\n')).collect();
    let (repo, mut rng) = (TestRepo::new(), fastrand::Rng::with_seed(1));
    let first = repo.commit_files("add", &files);
    for _ in 0..25 {
        for (path, text) in &files {
            let [source_offset, target_offset] = [(); 2].map(|()| rng.usize(..text.len()));
            let fragment = &text[source_offset..(source_offset + rng.usize(..30)).min(text.len())];
            let rest = &text[(target_offset + rng.usize(..30)).min(text.len())..];
            repo.write_file(
                path,
                [&text[..target_offset], fragment, ["", "é"][rng.usize(..2)], rest].concat(),
            );
        }
        repo.run_git(&["commit", "-qam", "mangle"]);
    }
    repo.run_shipctl(&["guard", "--each", &format!("{first}..HEAD")])
        .assert_exit_code(1)
        .assert_output_contains("commits: 25;");
}
