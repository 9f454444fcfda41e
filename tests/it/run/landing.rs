//! What may land: omitted files, large files, submodule pointers and secrets.

use serde_json::json;

use crate::support::{ProjectFixture, TestRepo};

const SECRET: &str = "dummy-token-0123456789";

/// Returns the kind and file of each finding that review number `turn` had to assess.
#[track_caller]
fn list_review_findings(fixture: &ProjectFixture, turn: usize) -> Vec<String> {
    let input = fixture.get_call("U1", "review", turn).input;
    let format_finding = |finding: &serde_json::Value| {
        format!("{} {}", finding["kind"].as_str().unwrap(), finding["file"].as_str().unwrap())
    };
    input["guard"].as_array().unwrap().iter().map(format_finding).collect()
}

fn is_kept_on_a_ref(fixture: &ProjectFixture, text: &str) -> bool {
    !fixture.run_git(&["log", "--oneline", "--glob=refs/shipctl", "-S", text]).is_empty()
}

/// Adds the submodule `lib` at the second of its two commits.
fn add_submodule(fixture: &ProjectFixture) -> TestRepo {
    let library = TestRepo::new();
    library.commit_files("first", &[("lib.txt", "first\n")]);
    library.commit_files("second", &[("lib.txt", "second\n")]);
    let url = library.path.to_str().unwrap();
    fixture.run_git(&["-c", "protocol.file.allow=always", "submodule", "-q", "add", url, "lib"]);
    fixture.run_git(&["commit", "-qm", "lib"]);
    library
}

#[test]
fn ignored_source_file_is_kept_and_reported_until_it_is_added() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files("rules", &[(".gitignore", "lib/\nbin/\nbuild/\nnode_modules/\n*.log\n")]);
    let script = "mkdir -p web/lib web/build build node_modules app/bin; echo hand-written >web/lib/money.js; \
                  touch web/page.js web/build/plan.js build/app.js node_modules/a.js test.log app/a.csproj app/bin/a.dll";
    fixture.script_agent("U1", "coding", &[script]);
    fixture.script_agent("U1", "review", &["strength=weakened", ""]);
    fixture.script_agent("U1", "fix", &["git add -f web/lib"]);
    fixture.run_plan(&[]).assert_exit_code(0).assert_output_contains("web/lib/money.js");
    assert_eq!(
        list_review_findings(&fixture, 1),
        ["file_omitted web/build/plan.js", "file_omitted web/lib/money.js"]
    );
    assert_eq!(list_review_findings(&fixture, 2), ["file_omitted web/build/plan.js"]);
    assert!(fixture.get_call("U1", "fix", 1).prompt.contains("Changes that will not land"));
    assert_eq!(fixture.read_file_at("main", "web/lib/money.js").unwrap(), "hand-written");
    assert_ne!(fixture.run_git(&["log", "--oneline", "--all", "--", "web/build/plan.js"]), "");
}

#[test]
fn only_edited_setup_outputs_and_copies_are_reported() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.write_file(".env", "A=1\n");
    fixture.write_file(".env.test", "A=1\n");
    fixture.set_config("copy", json!([".env*"]));
    fixture.set_config("setup", json!(["touch settings.json unedited.json"]));
    let script = "echo hand-written >settings.json; echo B=private >>.env; cp .env.test seen";
    fixture.script_agent("U1", "coding", &[script]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(
        list_review_findings(&fixture, 1),
        ["file_omitted .env", "file_omitted settings.json"]
    );
    assert_eq!(fixture.read_file_at("main", "seen").unwrap(), "A=1");
    assert!(is_kept_on_a_ref(&fixture, "hand-written") && !is_kept_on_a_ref(&fixture, "B=private"));
}

#[test]
fn submodule_edit_is_kept_and_starts_a_fix() {
    let fixture = ProjectFixture::new(&["U1"]);
    let _library = add_submodule(&fixture);
    fixture.script_agent("U1", "coding", &["echo hand-written >lib/lib.txt; touch a"]);
    fixture.run_plan(&[]).assert_exit_code(0).assert_output_contains("submodule");
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 fix", "U1 review"]);
    assert!(is_kept_on_a_ref(&fixture, "hand-written"));
}

#[test]
fn submodule_pointer_lands_only_if_the_user_has_its_commit() {
    let create_commit = "cd lib; echo new >lib.txt; git commit -qam new; cd ..; commit";
    for (script, exit_code) in [(create_commit, 1), ("git -C lib checkout -q HEAD~", 0)] {
        let mut fixture = ProjectFixture::new(&["U1"]);
        let _library = add_submodule(&fixture);
        let old_pointer = fixture.run_git(&["rev-parse", "main:lib"]);
        fixture.set_config("review", json!({"rounds": 1}));
        fixture.script_agent("U1", "coding", &[script]);
        fixture.run_plan(&[]).assert_exit_code(exit_code);
        let has_moved = fixture.run_git(&["rev-parse", "main:lib"]) != old_pointer;
        assert_eq!(has_moved, exit_code == 0, "{script}");
    }
}

#[test]
fn large_file_and_many_files_go_to_the_reviewer() {
    let fixture = ProjectFixture::new(&["U1"]);
    let script =
        "head -c 6000000 /dev/zero >dump.bin; mkdir deps; (cd deps; seq 1000 | xargs touch)";
    fixture.script_agent("U1", "coding", &[script]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(list_review_findings(&fixture, 1), ["large_file dump.bin", "many_files deps"]);
}

#[test]
fn known_secret_blocks_the_unit_until_it_is_removed() {
    for is_copied in [false, true] {
        let mut fixture = ProjectFixture::new(&["U1"]);
        if is_copied {
            fixture.write_file(".env", format!("SHOP_TOKEN={SECRET}\n"));
            fixture.set_config("copy", json!([".env"]));
        } else {
            fixture.repo.env.insert("SHOP_TOKEN".into(), SECRET.into());
        }
        fixture.script_agent("U1", "coding", &[&format!("echo 'key = {SECRET}' >shop.conf")]);
        fixture.script_agent("U1", "fix", &["echo 'key = none' >shop.conf"]);
        let output =
            fixture.run_plan(&["-vv"]).assert_exit_code(3).assert_output_contains("shop.conf");
        assert!(!(output.stdout + &output.stderr).contains(SECRET));
        assert_eq!(fixture.get_state("U1"), "blocked");
        assert_eq!(fixture.list_calls(), ["U1 coding"]);
        fixture.run_shipctl(&["reply", "U1", "Remove it."]).assert_exit_code(0);
        assert_eq!(fixture.read_file_at("main", "shop.conf").unwrap(), "key = none");
    }
}

#[test]
fn value_on_the_base_or_plain_word_does_not_block() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files("example", &[(".env.example", &format!("SHOP_TOKEN={SECRET}\n"))]);
    fixture.repo.env.insert("SHOP_TOKEN".into(), SECRET.into());
    fixture.repo.env.insert("DB_PASSWORD".into(), "postgres".into());
    fixture.script_agent("U1", "coding", &["cp .env.example a; echo postgres >b"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(list_review_findings(&fixture, 1), ["possible_secret b"]);
}

#[test]
fn copy_follows_only_untracked_symlinks() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.write_file("../shared/.env", "A=1\n");
    fixture.write_file("apps/mine/a", "");
    std::os::unix::fs::symlink(fixture.root.join("shared"), fixture.path.join("apps/pulled"))
        .unwrap();
    fixture.run_git(&["add", "apps"]);
    fixture.run_git(&["commit", "-qm", "link"]);
    std::os::unix::fs::symlink(
        fixture.root.join("shared/.env"),
        fixture.path.join("apps/mine/.env"),
    )
    .unwrap();
    for pattern in ["apps/*/.env", "apps"] {
        fixture.set_config("copy", json!([pattern]));
        fixture.script_agent(
            "U1",
            "coding",
            &["find apps -name .env >$script_directory/found; exit 1"],
        );
        fixture.write_file(fixture.script_directory.join("found"), "");
        fixture.run_shipctl(&["run", "--task", pattern]).assert_exit_code(1);
        assert_eq!(fixture.read_file(fixture.script_directory.join("found")), "apps/mine/.env\n");
    }
}
