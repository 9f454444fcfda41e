use serde_json::json;

use super::{get_workspace_path, list_files, read_fixture_file};
use crate::support::{BINARY, CommandOutput, PLAN_FILE, ProjectFixture, wait_until};

/// Returns the files on the base after the coding child runs `script` in a repository that contains
/// `old`.
#[track_caller]
fn list_merged_files(script: &str) -> Vec<String> {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files("more", &[("old", "old\n"), (".gitignore", "*.log\n")]);
    fixture.script_agent("U1", "coding", &[script]);
    fixture.run_plan(&[]).assert_exit_code(0);
    fixture.run_git(&["fsck", "--strict"]);
    list_files(&fixture, "main").split_off(1)
}

#[test]
fn work_is_saved_after_child_rewrites_or_corrupts_repository() {
    for git_commands in [
        "commit; git checkout -qb elsewhere",
        "git checkout -q --detach; commit; git gc -q",
        "git add -A; git commit -q --amend -m rewritten",
        "git checkout -q --orphan anew; commit",
        "commit; rm -rf .git",
        "commit; rm -rf .git/objects/??; echo junk >.git/index; touch .git/index.lock",
        "git update-index --assume-unchanged old; chmod 000 a",
    ] {
        assert_eq!(
            list_merged_files(&format!("echo 1 >a; {git_commands}; echo 2 >b; rm old")),
            ["a", "b"],
            "{git_commands}"
        );
    }
}

#[test]
fn nested_repository_is_merged_as_regular_files() {
    let create_repositories =
        "git init -q empty; echo 1 >empty/a; git init -q full; echo 2 >full/b";
    let commit = "git -C full add b; git -C full -c user.name=A -c user.email=a@b commit -qm b";
    for final_commands in ["", "git add full; git commit -qm pointer"] {
        assert_eq!(
            list_merged_files(&format!("{create_repositories}; {commit}; {final_commands}")),
            ["empty/a", "full/b", "old"]
        );
    }
}

#[test]
fn ignored_file_is_merged_only_if_force_added() {
    assert_eq!(list_merged_files("touch a.log b.log; git add -f a.log"), ["a.log", "old"]);
}

#[test]
fn stash_and_side_branch_are_saved() {
    let fixture = ProjectFixture::new(&["U1"]);
    let create_side_branch = "git checkout -qb side; echo 1 >aside; commit; git checkout -q -";
    fixture.script_agent(
        "U1",
        "coding",
        &[&format!("{create_side_branch}; echo 2 >stashed; git add -A; git stash -q; touch a")],
    );
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(list_files(&fixture, "main"), ["a"]);
    for file in ["aside", "stashed"] {
        assert_ne!(fixture.run_git(&["log", "--oneline", "--glob=refs/shipctl", "--", file]), "");
    }
    assert!(fixture.read_child_logs().contains("refs/stash"));
}

#[test]
fn gates_run_with_only_committed_files_and_workspace_keeps_its_caches() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files("more", &[("old", "old\n"), (".gitignore", "cache/\n")]);
    let gate = "grep -qx old old && test ! -e litter -a ! -e empty -a ! -e cache/built \
                && echo gate >old && mkdir cache && echo gate >cache/built && touch litter";
    fixture.set_config("gates", json!({"first": gate, "second": "grep -qx old old"}));
    fixture.script_agent(
        "U1",
        "coding",
        &["mkdir cache empty; touch cache/CACHEDIR.TAG a; echo coder >cache/built"],
    );
    let reviewer_script = "echo review >old; git update-index --skip-worktree old; mkdir -p litter/in; \
                  chmod 500 litter; git config user.name Reviewer; verdict=request_changes";
    fixture.script_agent("U1", "review", &[reviewer_script, ""]);
    fixture.script_agent("U1", "fix", &["{ cat old cache/built; git config user.name; } >a"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.read_file_at("main", "a").unwrap(), "old\ncoder\nDev");
    assert_eq!(list_files(&fixture, "main"), [".gitignore", "a", "old"]);
}

#[test]
fn workspace_setup_reruns_only_on_lockfile_change_and_outputs_are_not_merged() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files("more", &[("web/yarn.lock", "1\n")]);
    let setup_command = format!(
        "case $PWD in */units/*) cat web/yarn.lock >>{}/runs;; esac; mkdir -p made; touch made/by-setup",
        fixture.script_directory.display()
    );
    fixture.set_config("setup", json!([setup_command]));
    fixture.set_config("gates", json!({"check": "test -e made/by-setup"}));
    fixture.script_agent("U1", "coding", &["touch made/by-child; commit"]);
    fixture.script_agent("U1", "review", &["verdict=request_changes", ""]);
    fixture.script_agent("U1", "fix", &["echo 2 >web/yarn.lock"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(read_fixture_file(&fixture, "runs"), "1\n2");
    assert_eq!(list_files(&fixture, "main"), ["made/by-child", "web/yarn.lock"]);
}

#[test]
fn copied_directory_extends_tracked_directory_and_is_not_committed() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.commit_files("more", &[("config/shared", "committed"), (".gitignore", "!local*\n")]);
    fixture.write_file("config/shared", "the user's edit");
    fixture.write_file("config/local [1]", "private");
    fixture.set_config("copy", json!(["config"]));
    fixture.set_config("gates", json!({"check": "test -e 'config/local [1]'"}));
    fixture.script_agent("U1", "coding", &["cat config/* >seen"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.read_file_at("main", "seen").unwrap(), "privatecommitted");
    assert_eq!(list_files(&fixture, "main"), [".gitignore", "config/shared", "seen"]);
}

#[test]
fn side_branch_is_saved_without_copied_files() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.write_file(".env", "private");
    fixture.set_config("copy", json!([".env"]));
    let create_side_branch =
        "git checkout -qb side; touch aside; git add -f .env; commit; git checkout -q -";
    fixture.script_agent("U1", "coding", &[&format!("{create_side_branch}; touch a")]);
    fixture.run_plan(&[]).assert_exit_code(0);
    let list_commits_with = |file| fixture.run_git(&["log", "--oneline", "--all", "--", file]);
    assert_ne!(list_commits_with("aside"), "");
    assert_eq!(list_commits_with(".env"), "");
}

#[test]
fn linked_worktree_and_global_ignore_file_are_supported() {
    let fixture = ProjectFixture::new(&["U1"]);
    let linked_worktree = fixture.root.join("linked");
    fixture.run_git(&["worktree", "add", "-q", "-b", "side", linked_worktree.to_str().unwrap()]);
    fixture.write_file(linked_worktree.join(".shipctl.yml"), fixture.read_file(".shipctl.yml"));
    fixture.write_file("../home/.config/git/ignore", "*.swp\n");
    fixture.script_agent("U1", "coding", &["git describe --tags >a; touch a.swp"]);
    CommandOutput::from_command(
        fixture.build_command(BINARY).current_dir(&linked_worktree).args(["run", PLAN_FILE]),
    )
    .assert_exit_code(0);
    assert_eq!(list_files(&fixture, "side"), ["a"]);
    assert_eq!(fixture.read_file(linked_worktree.join("a")), "start\n");
}

#[test]
fn manual_edits_between_steps_are_saved_to_a_ref() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.script_agent("U1", "coding", &["pwd >$script_directory/where; touch a; exit 1"]);
    fixture.run_plan(&[]).assert_exit_code(1);
    edit_workspace_manually(&fixture);
    fixture.script_agent("U1", "coding", &["touch b"]);
    fixture.run_shipctl(&["resume", "U1"]).assert_exit_code(0);
    assert!(
        fixture.read_file_at("main", "mine").is_none()
            && fixture.read_child_logs().contains("manual edits")
    );
    assert_ne!(fixture.run_git(&["log", "--oneline", "--glob=refs/shipctl", "--", "mine"]), "");
}

#[test]
fn copy_path_outside_checkout_is_rejected() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.set_config("copy", json!(["../shared.env"]));
    fixture.run_plan(&[]).assert_output_contains("../shared.env");
    assert!(fixture.list_calls().is_empty());
}

#[test]
fn clean_retains_manually_edited_workspace() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.script_agent("U1", "coding", &["pwd >$script_directory/where; touch a; exit 1"]);
    fixture.run_plan(&[]).assert_exit_code(1);
    let (work_tree, edited_file) =
        (get_workspace_path(&fixture), edit_workspace_manually(&fixture));
    fixture.run_shipctl(&["clean"]).assert_exit_code(0).assert_output_contains("mine was changed");
    std::fs::remove_file(edited_file).unwrap();
    fixture.run_shipctl(&["clean"]).assert_exit_code(0).assert_output_contains("removed");
    assert!(!work_tree.exists());
    assert_eq!(list_files(&fixture, &fixture.get_branch("U1")), ["a"]);
}

fn edit_workspace_manually(fixture: &ProjectFixture) -> std::path::PathBuf {
    let (lock, edited_file) = (
        get_workspace_path(fixture).with_file_name("lock"),
        get_workspace_path(fixture).join("mine"),
    );
    let get_mtime = |path: &std::path::Path| path.metadata().unwrap().modified().unwrap();
    wait_until("the file is newer than the lock", || {
        fixture.write_file(&edited_file, "by hand");
        get_mtime(&edited_file) > get_mtime(&lock)
    });
    edited_file
}

/// Runs `script` as the coding child. Returns the merged tree's listing, and whether the commit
/// was created in-process.
fn save_and_list_tree(script: &str, git_config: Option<[&str; 2]>) -> (String, bool) {
    let fixture = ProjectFixture::new(&["U1"]);
    let files = [("old", "old\n"), ("tool", "tool\n"), ("directory/file", "1\n"), ("file", "2\n")];
    fixture.commit_files("more", &files);
    if let Some([key, value]) = git_config {
        fixture.run_git(&["config", key, value]);
    }
    fixture.script_agent("U1", "coding", &[script]);
    fixture.run_plan(&["-v"]).assert_exit_code(0);
    fixture.run_git(&["fsck", "--strict"]);
    let search = ["-rq", "committed in-process", ".git/shipctl/steps"];
    let search_output = CommandOutput::from_command(fixture.build_command("grep").args(search));
    (fixture.run_git(&["ls-tree", "-rt", "main"]), search_output.exit_code == Some(0))
}

#[test]
fn in_process_commit_has_same_tree_as_git_commit() {
    let script = "rm -r old directory file; chmod +x tool; echo 1 >directory; mkdir -p file/a; \
                  echo 2 >file/a/b; echo 3 >file.txt; : >'file/a b'";
    let (expected_tree, is_in_process) =
        save_and_list_tree(script, Some(["core.fsync", "committed"]));
    assert!(!is_in_process);
    assert_eq!(save_and_list_tree(script, None), (expected_tree, true));
}

#[test]
fn special_files_are_committed_by_git() {
    for (script, git_config, expected_entry) in [
        ("ln -s old link", None, "120000 blob"),
        ("head -c 1000001 /dev/zero >large", None, "\tlarge"),
        ("touch .gitmodules", None, "\t.gitmodules"),
        // The blob is that of "1\n".
        ("rm -r directory; printf '1\\r\\n' >crlf", Some(["core.autocrlf", "input"]), "d00491fd"),
    ] {
        let (tree, is_in_process) = save_and_list_tree(script, git_config);
        assert!(tree.contains(expected_entry) && !is_in_process, "{script}: {tree}");
    }
}
