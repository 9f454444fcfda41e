//! Changes that users and children make to branches outside the runner.

use serde_json::json;

use crate::support::{PLAN_FILE, ProjectFixture, TestRepo};

const BRANCH: &str = "plan/widget/u1-part-1";

fn create_approved_fixture(units: &[&str]) -> ProjectFixture {
    let mut fixture = ProjectFixture::new(units);
    fixture.set_config("merge", json!(null));
    fixture.run_plan(&[]).assert_exit_code(3);
    fixture
}

fn commit_on_branch(fixture: &ProjectFixture, branch: &str, file: &str, text: &str) {
    fixture.run_git(&["checkout", "-q", branch]);
    fixture.commit_files("by hand", &[(file, text)]);
    fixture.run_git(&["checkout", "-q", "main"]);
}

#[test]
fn existing_branch_skips_coding_only_if_it_has_commits() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    fixture.run_git(&["branch", BRANCH]);
    fixture.run_git(&["branch", "plan/widget/u2-part-2"]);
    commit_on_branch(&fixture, BRANCH, "by-hand", "");
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 review", "U2 coding", "U2 review"]);
    assert_eq!(fixture.list_landed_messages(), ["Part 1", "feat: build U2"]);
}

#[test]
fn new_commit_after_approval_is_reviewed_again() {
    let fixture = create_approved_fixture(&["U1"]);
    commit_on_branch(&fixture, BRANCH, "late", "");
    fixture.run_shipctl(&["merge", "U1"]).assert_exit_code(3);
    assert!(
        fixture.get_call("U1", "review", 2).workspace_entries.contains(&"late".into())
            && fixture.list_landed_messages().is_empty()
    );
}

#[test]
fn manual_merge_is_detected_for_each_merge_method() {
    for merge_flag in ["--squash", "--ff-only", "--no-ff"] {
        let fixture = create_approved_fixture(&["U1", "U2 U1"]);
        fixture.run_git(&["merge", "--no-edit", merge_flag, BRANCH]);
        fixture.commit_files("merged", &[]);
        fixture.commit_files("edited since", &[("U1.txt", "other\n")]);
        fixture.run_git(&["branch", "-D", BRANCH]);
        fixture.run_shipctl(&["resume"]).assert_exit_code(3);
        assert_eq!(
            [fixture.get_state("U1"), fixture.get_state("U2")],
            ["already_landed", "person_merge"],
            "{merge_flag}"
        );
    }
}

#[test]
fn deleted_branch_is_restored() {
    let fixture = create_approved_fixture(&["U1"]);
    fixture.run_git(&["branch", "-D", BRANCH]);
    fixture.run_shipctl(&["merge", "U1"]).assert_exit_code(0);
    assert_eq!(
        (fixture.list_calls().len(), fixture.read_file_at(BRANCH, "U1.txt").unwrap()),
        (2, "U1".into())
    );
}

#[test]
fn checked_out_branch_is_not_moved() {
    let fixture = create_approved_fixture(&["U1"]);
    fixture.script_agent("U1", "fix", &["touch more"]);
    fixture.run_git(&["checkout", "-q", BRANCH]);
    fixture
        .run_shipctl(&["reply", "U1", "Add more."])
        .assert_exit_code(3)
        .assert_output_contains("is checked out");
    assert_eq!(
        (fixture.get_state("U1"), fixture.run_git(&["status", "--porcelain"])),
        ("blocked".into(), String::new())
    );
    fixture.run_git(&["checkout", "-q", "main"]);
    fixture.run_shipctl(&["resume"]).assert_exit_code(3);
    assert!(fixture.read_file_at(BRANCH, "more").is_some());
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review", "U1 fix", "U1 review"]);
}

#[test]
fn concurrent_user_commit_is_merged_with_child_commit() {
    for (file, exit_code) in [("theirs", 0), ("U1.txt", 3)] {
        let fixture = ProjectFixture::new(&["U1"]);
        fixture.script_agent("U1", "coding", &["echo child > U1.txt; hold"]);
        let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
        fixture.wait_until_paused("U1", "coding");
        fixture.run_git(&["branch", BRANCH]);
        commit_on_branch(&fixture, BRANCH, file, "person\n");
        fixture.release_agents();
        runner.wait().assert_exit_code(exit_code);
        let expected_ref =
            if exit_code == 0 { "main".into() } else { format!("refs/shipctl/unjoined/{BRANCH}") };
        assert_eq!(fixture.read_file_at(&expected_ref, "U1.txt").unwrap(), "child");
        assert_eq!(fixture.read_file_at(BRANCH, file).unwrap(), "person");
    }
}

#[test]
fn history_rewrite_and_plan_edits_by_child_do_not_land() {
    let fixture = ProjectFixture::new(&["U1"]);
    let plan = fixture.read_file(PLAN_FILE);
    fixture.script_agent(
        "U1",
        "coding",
        &["touch new; echo Done > widget.md; git add -A; git commit -q --amend -m mine"],
    );
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(
        (fixture.read_file(PLAN_FILE), fixture.list_landed_messages()),
        (plan, vec!["feat: build U1".into()])
    );
    assert!(fixture.read_file_at("main", "new").is_some());
}

#[test]
fn commits_removed_from_base_are_not_restored() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.set_config("merge", json!(null));
    fixture.commit_files("leak", &[("secret", "")]);
    fixture.run_plan(&[]).assert_exit_code(3);
    fixture.run_git(&["reset", "-q", "--hard", "start"]);
    fixture.run_shipctl(&["merge", "U1"]).assert_exit_code(0);
    assert_eq!(
        (fixture.list_landed_messages(), fixture.read_file_at("main", "secret")),
        (vec!["feat: build U1".into()], None)
    );
}

#[test]
fn unit_removed_from_base_is_no_longer_done() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    fixture.run_git(&["commit", "-q", "--amend", "--no-edit", "--date=2001-01-01T00:00:00"]);
    fixture.run_plan(&[]).assert_exit_code(0);

    fixture.run_git(&["reset", "-q", "--hard", "HEAD~1"]);
    fixture.run_plan(&[]).assert_exit_code(1);
    assert_eq!([fixture.get_state("U1"), fixture.get_state("U2")], ["merged", "stopped"]);
    fixture.run_shipctl(&["resume", "U2"]).assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages(), ["feat: build U1", "feat: build U2"]);
}

#[test]
fn units_land_in_sha256_repository() {
    let fixture =
        ProjectFixture::from_repo(TestRepo::init(&["--object-format=sha256"]), &["U1", "U2"]);
    fixture.script_agent("U1", "coding", &["touch one; echo Done > widget.md"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages().len(), 2);
}

#[test]
fn manual_merge_is_detected_between_other_commits() {
    let fixture = create_approved_fixture(&["U1"]);
    fixture.commit_files("before", &[("other", "")]);
    fixture.run_git(&["merge", "-q", "--squash", BRANCH]);
    fixture.commit_files("by hand", &[]);
    fixture.commit_files("after", &[("U1.txt", "later\n")]);
    fixture.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_eq!(fixture.get_state("U1"), "already_landed");
}

#[test]
fn files_outside_sparse_checkout_are_not_deleted() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files("directories", &[("in/a", ""), ("out/b", "b"), ("out/c", "old")]);
    let sparse_checkout_script =
        "git sparse-checkout set in && mkdir out && echo new > out/c && rm in/a";
    fixture.script_agent("U1", "coding", &[sparse_checkout_script]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.run_git(&["diff", "--name-status", "main~", "main"]), "D\tin/a\nM\tout/c");
}
