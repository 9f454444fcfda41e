//! Compares the in-process reads with the git program, in each kind of repository.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::discovery::{discover_in_process, discover_with_git};
use super::*;
use crate::ids::{BranchName, CommitId};

/// Creates `origin`, whose `main` has a criss-cross merge with `side`, and an unrelated branch.
const CREATE_ORIGIN: &str = "
    git init -q -b main $INIT_OPTIONS origin && cd origin
    git config uploadpack.allowFilter true
    commit() { mkdir -p src/deep; echo $1 >src/deep/$1; echo $1 >>$2; git add -A; git commit -qm $1; }
    commit one a.txt; commit two a.txt; git tag -am v1 v1
    git branch side; commit three a.txt
    git switch -q side; commit four b.txt; git merge -q --no-edit main
    git switch -q main; git merge -q --no-edit side~1; commit five a.txt
    git branch unrelated $(git commit-tree -m unrelated HEAD^{tree})
";
const REVISIONS: &[&str] = &[
    "HEAD",
    "@",
    "HEAD~1",
    "HEAD~2",
    "HEAD~1^2",
    "HEAD~4",
    "main",
    "side",
    "origin/side",
    "v1",
    "unrelated",
    "HEAD^{tree}",
    ":/five",
    "missing",
    "main..side",
    "--all",
    "",
];

struct RepositoryFixture {
    directory: TempDir,
}

impl RepositoryFixture {
    /// Creates `origin` with `init_options`, then runs `script` in its parent directory.
    fn new(init_options: &str, script: &str) -> Self {
        let fixture = Self { directory: TempDir::new().unwrap() };
        fixture.run_script(&CREATE_ORIGIN.replace("$INIT_OPTIONS", init_options));
        fixture.run_script(script);
        fixture
    }

    fn run_script(&self, script: &str) {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(self.directory.path()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "Dev");
            command.env(format!("GIT_{role}_EMAIL"), "dev@example.com");
        }
        let output = command.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    fn resolve_path(&self, path: &str) -> PathBuf {
        self.directory.path().canonicalize().unwrap().join(path)
    }

    fn open(&self, path: &str) -> Git {
        Git::discover(&self.resolve_path(path)).unwrap()
    }
}

/// Returns git's stdout, or `None` if it fails.
fn query_git(git: &Git, args: &[&str]) -> Option<String> {
    git.command(args).output_text().ok()
}

fn resolve_head(git: &Git) -> CommitId {
    git.find_commit("HEAD").unwrap().unwrap().id
}

/// Each in-process read precedes its git counterpart, which would fetch missing objects for it.
fn assert_reads_match_git(git: &Git) {
    let mut commits = Vec::new();
    for revision in REVISIONS {
        let commit = git.find_commit(revision).unwrap();
        let expected = query_git(git, &["rev-parse", "--verify", "--end-of-options", revision])
            .and_then(|id| query_git(git, &["rev-parse", "--verify", &format!("{id}^{{commit}}")]));
        assert_eq!(commit.as_ref().map(|commit| commit.id.to_string()), expected, "{revision}");
        commits.extend(commit.filter(|commit| !commits.contains(commit)));
    }
    for Commit { id, tree, parents, time, message } in &commits {
        let parents: Vec<_> = parents.iter().map(CommitId::as_str).collect();
        let actual = format!("{tree} {} {time} {}", parents.join(" "), message.trim_end());
        let args = ["rev-list", "-1", "--no-commit-header", "--format=%T %P %ct %B", id.as_str()];
        assert_eq!(Some(actual), query_git(git, &args));
        for path in ["a.txt", "./b.txt", "src/deep/two", "src", "a.txt/x", "/a.txt"] {
            let content = git.read_blob(id, path).unwrap();
            let expected =
                git.command(["cat-file", "blob", &format!("{id}:{path}")]).output_bytes();
            assert_eq!(content, expected.ok(), "{path}");
        }
        for other in &commits {
            assert_range_matches_git(git, id, &other.id);
        }
    }
    let branch = git.read_current_branch().unwrap().map(|branch| branch.to_full_ref());
    assert_eq!(branch, query_git(git, &["symbolic-ref", "HEAD"]));
    assert_eq!(git.read_config().unwrap(), git.read_config_with_git().unwrap());
}

fn assert_range_matches_git(git: &Git, base: &CommitId, head: &CommitId) {
    let query_range =
        |args: &[&str]| query_git(git, &[args, &[base.as_str(), head.as_str()]].concat());
    let merge_base = git.find_merge_base(base, head).unwrap();
    assert_eq!(merge_base.map(|id| id.to_string()), query_range(&["merge-base"]));
    let is_ancestor = git.is_ancestor(base, head).unwrap();
    assert_eq!(is_ancestor, query_range(&["merge-base", "--is-ancestor"]).is_some());
    let commits = git.list_commits(base, head).unwrap();
    let ids: Vec<_> = commits.iter().map(|commit| commit.id.as_str()).collect();
    assert_eq!(Some(ids.join("\n")), query_git(git, &["rev-list", &format!("{base}..{head}")]));
    let changes = git.diff_commits(base, head).unwrap();
    let paths: Vec<_> = changes.iter().map(|change| change.path.as_str()).collect();
    assert_eq!(Some(paths.join("\n")), query_range(&["diff-tree", "-r", "--name-only"]));
}

fn assert_clone_matches_git(script: &str) {
    assert_reads_match_git(&RepositoryFixture::new("", script).open("clone"));
}

#[test]
fn reads_match_git_with_packed_objects_and_commit_graph() {
    assert_clone_matches_git("mv origin clone; git -C clone gc -q");
}

#[test]
fn reads_match_git_with_sha256_objects() {
    assert_reads_match_git(&RepositoryFixture::new("--object-format=sha256", "").open("origin"));
}

#[test]
fn reads_match_git_with_reftable_refs() {
    let help = GitCommand::new(Path::new("/")).args(["init", "-h"]).output().unwrap();
    if !String::from_utf8_lossy(&[help.stdout, help.stderr].concat()).contains("ref-format") {
        return eprintln!("skipped: reftable requires git 2.45");
    }
    let script = "git -C origin worktree add -q ../linked side";
    let fixture = RepositoryFixture::new("--ref-format=reftable", script);
    assert_reads_match_git(&fixture.open("linked"));
    let git = fixture.open("origin");
    let old_head = resolve_head(&git);
    fixture.run_script("cd origin; git commit -q --allow-empty -m six; git pack-refs");
    assert_eq!(git.find_commit("main").unwrap().unwrap().parents, [old_head]);
}

#[test]
fn reads_match_git_in_a_linked_worktree_of_a_shallow_clone() {
    assert_clone_matches_git(
        "git clone -q --depth 2 --no-single-branch file://$PWD/origin shallow
         git -C shallow worktree add -q ../clone side",
    );
}

#[test]
fn reads_match_git_after_the_shallow_boundary_moves() {
    let fixture = RepositoryFixture::new("", "git clone -q file://$PWD/origin clone");
    let git = fixture.open("clone");
    assert!(git.find_commit("HEAD~4").unwrap().is_some());
    fixture.run_script("cd clone; git commit-graph write --reachable; git fetch -q --depth 2");
    assert_reads_match_git(&git);
    fixture.run_script("git -C clone fetch -q --unshallow");
    assert!(git.find_commit("HEAD~4").unwrap().is_some());
}

#[test]
fn reads_match_git_in_a_treeless_partial_clone() {
    assert_clone_matches_git(
        "git clone -q --no-checkout --filter=tree:0 file://$PWD/origin clone
         git -C clone config extensions.partialClone origin",
    );
}

#[test]
fn missing_blob_with_unreachable_promisor_remote_is_an_error() {
    let script = "git clone -q -n --filter=blob:none file://$PWD/origin clone; rm -rf origin";
    let fixture = RepositoryFixture::new("", script);
    let git = fixture.open("clone");
    let error = git.read_blob(&resolve_head(&git), "a.txt").unwrap_err();
    assert!(error.to_string().contains("is not in the repository"), "{error}");
}

#[test]
fn reads_match_git_with_nested_relative_alternates() {
    assert_clone_matches_git(
        "git clone -q --shared origin middle; git clone -q --shared middle clone
         echo ../../../origin/.git/objects >middle/.git/objects/info/alternates
         echo ../../../middle/.git/objects >clone/.git/objects/info/alternates",
    );
}

#[test]
fn replace_refs_are_ignored() {
    assert_clone_matches_git(
        "mv origin clone; cd clone
         git replace $(git rev-parse HEAD:a.txt HEAD:b.txt); git replace HEAD unrelated",
    );
}

#[test]
fn reads_see_ref_updates_and_repacks() {
    let fixture = RepositoryFixture::new("", "git -C origin gc -q");
    let git = fixture.open("origin");
    let old_head = resolve_head(&git);
    fixture.run_script("cd origin; echo six >a.txt; git commit -qam six; git gc -q --prune=now");
    let head = git.find_branch_head(&BranchName::new("main")).unwrap().unwrap();
    assert_eq!(git.read_commit(&head).unwrap().parents, [old_head]);
    assert_eq!(git.read_blob(&head, "a.txt").unwrap().unwrap(), b"six\n");
}

#[test]
fn message_is_converted_from_its_declared_encoding() {
    let script = r"cd origin; printf 'caf\351\n' |
        git -c i18n.commitEncoding=ISO-8859-1 commit -q --allow-empty -F -";
    let fixture = RepositoryFixture::new("", script);
    assert_eq!(fixture.open("origin").find_commit("HEAD").unwrap().unwrap().message, "café\n");
}

#[test]
fn discovery_matches_git() {
    let fixture = RepositoryFixture::new(
        "",
        "git -C origin worktree add -q ../linked side; ln -s origin/src symlink
         git -C origin worktree add -q --detach ../before; mv before moved
         git clone -q --separate-git-dir separate.git origin separate
         git clone -q --bare origin origin/bare.git
         git clone -q origin redirected; git -C redirected config core.worktree ../src",
    );
    for path in ["origin", "origin/src/deep", "linked/src", "symlink", "separate"] {
        let path = fixture.resolve_path(path);
        assert_eq!(discover_in_process(&path).unwrap(), discover_with_git(&path).unwrap());
    }
    for path in ["moved", "redirected", "origin/.git/refs", "origin/bare.git", "separate.git"] {
        let path = fixture.resolve_path(path);
        let root = Git::discover(&path).ok().map(|git| git.root().to_owned());
        assert_eq!(root, discover_with_git(&path).ok().map(|paths| paths.root), "{path:?}");
    }
}

#[test]
fn git_decides_whether_another_users_repository_is_safe() {
    let fixture = RepositoryFixture::new("", "");
    let root = fixture.resolve_path("origin");
    if std::os::unix::fs::chown(&root, Some(54_321), None).is_err() {
        return eprintln!("skipped: changing the owner requires root");
    }
    assert!(discover_in_process(&root).is_err());
    assert_eq!(Git::discover(&root).is_ok(), discover_with_git(&root).is_ok());
}

#[test]
fn config_matches_git_with_repeated_keys_and_conditional_includes() {
    let fixture = RepositoryFixture::new("", "git clone -q origin clone");
    let git = fixture.open("clone");
    let path = git.common_dir().join("config");
    let append_config =
        |text: &str| fs::write(&path, fs::read_to_string(&path).unwrap() + text).unwrap();
    append_config(
        "[Commit]\ngpgSign\n[filter \"A.b\"]\nclean = \"x ;y\" # z\n[commit]\ngpgsign = off\n",
    );
    assert_eq!(git.read_config().unwrap(), git.read_config_with_git().unwrap());
    assert!(!git.is_signing_enabled().unwrap());
    assert!(git.list_content_filters().unwrap().contains(&"A.b".to_owned()));
    fs::write(git.common_dir().join("signing"), "[commit]\ngpgSign = yes\n").unwrap();
    append_config("[includeIf \"hasconfig:remote.*.url:**/origin\"]\npath = signing\n");
    assert!(git.is_signing_enabled().unwrap());
}

#[test]
fn branch_name_validation_matches_git() {
    let fixture = RepositoryFixture::new("", "");
    let git = fixture.open("origin");
    for name in [
        "a/b", "é", "@", "a@b", "a.b", "", "a b", "a..b", "a/", "/a", "a//b", "a.", ".a", "a/.b",
        "a.lock", "a.lock/b", "a@{b", "a*", "a~", "a\\b", "a\x7f", "a\n",
    ] {
        let branch = BranchName::new(name);
        let is_valid = query_git(&git, &["check-ref-format", &branch.to_full_ref()]).is_some();
        assert_eq!(git.check_branch_name(&branch).is_ok(), is_valid, "{name:?}");
    }
}
