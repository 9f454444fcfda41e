//! Merge permission, and the effects of a merge on the user's checkout.

use serde_json::json;

use crate::support::{PLAN_FILE, ProjectFixture, wait_until};

fn create_manual_merge_fixture(units: &[&str]) -> ProjectFixture {
    let mut fixture = ProjectFixture::new(units);
    fixture.set_config("merge", json!(null));
    fixture
}

#[test]
fn manual_merge_does_not_start_other_units() {
    let fixture = create_manual_merge_fixture(&["U1", "U2 U1"]);
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("shipctl merge U1");
    fixture
        .run_shipctl(&["merge", "U2"])
        .assert_exit_code(2)
        .assert_output_contains("has not passed review");
    fixture.run_shipctl(&["merge", "u1"]).assert_exit_code(0);
    fixture.run_shipctl(&["merge", "U1"]).assert_exit_code(0);
    assert_eq!(
        (fixture.list_landed_messages().len(), fixture.get_state("U2")),
        (1, "pending".into())
    );
    fixture.run_shipctl(&["resume"]).assert_exit_code(3).assert_output_contains("shipctl merge U2");
}

#[test]
fn manual_merge_reruns_gates_on_updated_base() {
    let mut fixture = create_manual_merge_fixture(&["U1"]);
    fixture.set_config("gates", json!({"check": "! { test -e U1.txt && test -e clash; }"}));
    fixture.set_config("review", json!({"rounds": 0}));
    fixture.run_plan(&[]).assert_exit_code(3);
    fixture.commit_files("clash", &[("clash", "")]);
    fixture.run_shipctl(&["merge", "U1"]).assert_exit_code(1);
    assert_eq!(fixture.list_landed_messages(), ["clash"]);
}

#[test]
fn merge_command_reaches_waiting_runner() {
    let fixture = create_manual_merge_fixture(&["U1", "U2 U1"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE, "--wait"]);
    wait_until("the run has started", || !fixture.list_calls().is_empty());
    for unit in ["U1", "U2"] {
        wait_until("the unit waits for a manual merge", || {
            fixture.get_state(unit) == "person_merge"
        });
        fixture.run_shipctl(&["merge", unit]).assert_exit_code(0);
    }
    runner.wait().assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages().len(), 2);
}

#[test]
fn merge_permission_revoked_during_run_prevents_merge() {
    let revocations: [fn(&mut ProjectFixture); 3] = [
        |fixture| fixture.set_config("merge", "person"),
        |fixture| fixture.write_file(".shipctl.yml", "merge: [half an edit"),
        |fixture| {
            fixture.write_file(
                PLAN_FILE,
                format!("---\nmerge: person\n---\n{}", fixture.read_file(PLAN_FILE)),
            )
        },
    ];
    for revoke in revocations {
        let mut fixture = ProjectFixture::new(&["U1"]);
        fixture.script_agent("U1", "review", &["hold"]);
        let runner = fixture.spawn_shipctl(&["run", PLAN_FILE, "--merge", "runner"]);
        fixture.wait_until_paused("U1", "review");
        revoke(&mut fixture);
        fixture.release_agents();
        runner.wait().assert_exit_code(3);
        assert_eq!(
            (fixture.get_state("U1"), fixture.list_landed_messages().len()),
            ("person_merge".into(), 0)
        );
    }
}

#[test]
fn plan_cannot_enable_automatic_merge() {
    let fixture = create_manual_merge_fixture(&["U1"]);
    fixture.write_file(
        PLAN_FILE,
        format!("---\nmerge: runner\n---\n{}", fixture.read_file(PLAN_FILE)),
    );
    fixture.run_plan(&[]).assert_exit_code(3);
}

#[test]
fn change_to_privileged_file_requires_manual_merge() {
    let mut fixture = ProjectFixture::new(&["U1", "U2"]);
    fixture.commit_files("hook", &[("tell.sh", ":\n")]);
    fixture.set_config("notify", "sh ./tell.sh");
    fixture.script_agent(
        "U1",
        "coding",
        &["echo 'gates: {}' > .shipctl.yml; git add -f .shipctl.yml; commit"],
    );
    fixture.script_agent("U2", "coding", &["echo 'touch escaped' > tell.sh"]);
    fixture
        .run_plan(&[])
        .assert_exit_code(3)
        .assert_output_contains("it changes .shipctl.yml")
        .assert_output_contains("it changes tell.sh");
    assert_eq!(fixture.list_landed_messages(), ["hook"]);
}

#[test]
fn integration_branch_collects_all_units_and_completes_on_merge() {
    let fixture = create_manual_merge_fixture(&["U1", "U2 U1"]);
    fixture.commit_files("spec", &[("docs/specs/one.md", "# One\n\n- **Code**: `U1.txt`\n")]);
    fixture
        .run_plan(&["--integrate"])
        .assert_exit_code(3)
        .assert_output_contains("plan/widget/all");
    assert_eq!(fixture.list_landed_messages(), ["spec"]);
    assert!(
        fixture.read_file(".git/shipctl/widget.summary.md").contains("`docs/specs/one.md`: U1")
    );

    fixture.run_git(&["merge", "--squash", "plan/widget/all"]);
    fixture.run_git(&["commit", "-qm", "all"]);
    fixture.run_git(&["branch", "-D", "plan/widget/all"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!((fixture.list_calls().len(), fixture.get_state("U1")), (4, "merged".into()));
}

#[test]
fn uncommitted_edits_are_preserved_and_block_conflicting_unit() {
    let fixture = ProjectFixture::new(&["U1", "U2"]);
    fixture.commit_files("notes", &[("notes", "old\n"), ("other", "old\n")]);
    fixture.script_agent("U1", "coding", &["echo theirs > notes"]);
    fixture.write_file("notes", "mine\n");
    fixture.write_file("other", "staged\n");
    fixture.run_git(&["add", "other"]);
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("notes");
    assert_eq!([fixture.get_state("U1"), fixture.get_state("U2")], ["blocked", "merged"]);
    assert_eq!(fixture.run_git(&["status", "--porcelain"]), "M notes\nM  other");

    fixture.run_git(&["checkout", "notes"]);
    fixture.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_eq!([fixture.read_file("notes"), fixture.read_file("other")], ["theirs\n", "staged\n"]);
}

#[test]
fn missing_base_is_created_and_persisted() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    fixture.run_plan(&["--base", "next", "--unit", "U1"]).assert_exit_code(0);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(
        fixture.list_landed_messages().is_empty()
            && fixture.read_file_at("next", "U2.txt").is_some()
    );
    assert_eq!(fixture.run_git(&["branch", "--show-current"]), "main");
}

#[test]
fn base_in_linked_worktree_is_fast_forwarded() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.run_git(&["worktree", "add", "-q", "-b", "next", "../linked"]);
    fixture.run_plan(&["--base", "next"]).assert_exit_code(0);
    assert_eq!(fixture.read_file("../linked/U1.txt"), "U1\n");
    assert_eq!(fixture.run_git(&["-C", "../linked", "status", "--porcelain"]), "");
}

#[test]
fn two_plans_serialize_merges_on_one_base() {
    let fixture = ProjectFixture::new(&["U1", "U2", "U3"]);
    fixture.commit_files(
        "other",
        &[("other.md", &crate::support::generate_plan(&["U4", "U5", "U6"]))],
    );
    let runners = [PLAN_FILE, "other.md"].map(|plan| fixture.spawn_shipctl(&["run", plan]));
    for runner in runners {
        runner.wait().assert_exit_code(0);
    }
    assert_eq!(
        (fixture.list_landed_messages().len(), fixture.run_git(&["status", "--porcelain"])),
        (7, String::new())
    );
}

#[test]
fn landed_commit_uses_user_signing_config() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    let signer_script = "cat > /dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2\n\
                  printf -- '-----BEGIN PGP SIGNATURE-----\\n\\nsigned\\n-----END PGP SIGNATURE-----\\n'";
    fixture.install_stub("gpg", signer_script);
    fixture.run_git(&["config", "commit.gpgSign", "true"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    let is_signed =
        |commit: &str| fixture.run_git(&["cat-file", "commit", commit]).contains("gpgsig");
    assert!(is_signed("main") && !is_signed(&fixture.get_branch("U1")));
    assert_eq!(fixture.run_git(&["log", "-1", "--format=%an %ce"]), "Dev dev@example.com");
}

#[test]
fn transient_index_lock_is_retried() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    let lock_once_script = r#"case "$*" in *--ff-only*) if mkdir ../locked 2>/dev/null; then
        touch .git/index.lock; git "$@"; code=$?; rm .git/index.lock; exit $code; fi;; esac; exec git "$@""#;
    fixture.install_stub("git", lock_once_script);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(fixture.root.join("locked").exists() && fixture.list_landed_messages().len() == 1);
}

#[test]
fn gate_added_during_run_applies_before_merge() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.script_agent("U1", "review", &["hold"]);
    fixture.script_agent("U1", "fix", &["mv U1.txt fixed"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "review");
    fixture.set_config("gates", json!({"new": "test ! -e U1.txt"}));
    fixture.release_agents();
    runner.wait().assert_exit_code(0);
    assert!(fixture.read_file_at("main", "fixed").is_some());
}

#[test]
fn filtered_file_never_lands_as_plain_text() {
    let fixture = ProjectFixture::new(&["U1", "U2"]);
    fixture.run_git(&["config", "filter.crypt.clean", "sed s/^/sealed:/"]);
    fixture.run_git(&["config", "filter.crypt.smudge", "sed s/^sealed://"]);
    fixture
        .commit_files("keys", &[(".gitattributes", "*.key filter=crypt\n"), ("old.key", "old\n")]);
    fixture.script_agent("U1", "coding", &["echo secret > new.key"]);
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("new.key");
    assert_eq!([fixture.get_state("U1"), fixture.get_state("U2")], ["blocked", "merged"]);

    fixture.run_git(&["checkout", "-q", &fixture.get_branch("U1")]);
    fixture.run_git(&["add", "--renormalize", "."]);
    fixture.run_git(&["commit", "-qm", "sealed"]);
    fixture.run_git(&["checkout", "-q", "main"]);
    fixture.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_eq!(fixture.read_file_at("main", "new.key").unwrap(), "sealed:secret");
}
