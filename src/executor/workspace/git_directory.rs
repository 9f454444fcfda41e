//! Creates and reads git directories as plain files, which takes a tenth of the time of `git
//! clone`.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::executor::file_system;
use crate::executor::supervisor_spec::SupervisorSpec;
use crate::ids::CommitId;
use crate::logging::LogError;

/// Creates an empty `git_dir` with `alternate_objects` as its alternate. `head` is a commit id or
/// `ref: …`.
pub(crate) fn create_git_directory(
    git_dir: &Path,
    spec: &SupervisorSpec,
    alternate_objects: &Path,
    head: &str,
) -> Result<()> {
    file_system::remove_path(git_dir)?;
    file_system::create_directory(&git_dir.join("refs"))?;
    file_system::write_file(
        &git_dir.join("objects/info/alternates"),
        alternate_objects.as_os_str().as_bytes(),
    )?;
    file_system::write_file(&git_dir.join("config"), format_config(spec))?;
    if let Ok(shallow) = std::fs::read(alternate_objects.with_file_name("shallow")) {
        file_system::write_file(&git_dir.join("shallow"), shallow)?;
    }
    file_system::write_file(&git_dir.join("HEAD"), format!("{head}\n"))
}

/// Creates the child's `.git`, with the unit's branch checked out, the base branch and the tags.
pub(crate) fn create_child_git_directory(git_dir: &Path, spec: &SupervisorSpec) -> Result<()> {
    let SupervisorSpec { job, source, .. } = spec;
    let branch = job.branch.to_full_ref();
    create_git_directory(git_dir, spec, &source.objects_directory(), &format!("ref: {branch}"))?;
    let mut refs = format!("{} {branch}\n", job.commit).into_bytes();
    if job.base_branch != job.branch {
        refs.extend(format!("{} {}\n", job.base, job.base_branch.to_full_ref()).bytes());
    }
    // Scripts that test only changed files often diff against `origin/<base>`.
    refs.extend(format!("{} refs/remotes/origin/{}\n", job.base, job.base_branch).bytes());
    refs.extend(file_system::read_or_empty(&source.tags_file()));
    file_system::write_file(&git_dir.join("packed-refs"), refs)
}

/// Reads `HEAD`, the branches and the stash in `git_dir`. Unreadable refs are omitted.
pub(crate) fn read_refs(git_dir: &Path) -> BTreeMap<String, CommitId> {
    let mut ref_contents = BTreeMap::new();
    if !file_system::is_real_directory(git_dir) {
        return BTreeMap::new();
    }
    let read_text =
        |name: &Path| String::from_utf8(file_system::read_regular_file(&git_dir.join(name))?).ok();
    let packed_refs = read_text("packed-refs".as_ref()).unwrap_or_default();
    for (id, name) in packed_refs.lines().filter_map(|line| line.split_once(' ')) {
        if name.starts_with("refs/heads/") {
            ref_contents.insert(name.to_owned(), id.to_owned());
        }
    }
    for root_name in ["HEAD", "refs/heads", "refs/stash"] {
        let mut add_ref = |name: &Path| {
            ref_contents.extend(read_text(name).map(|text| (name.display().to_string(), text)));
            Ok(())
        };
        if !git_dir.join(root_name).is_symlink() {
            file_system::walk_files(git_dir, root_name.as_ref(), &mut add_ref)
                .ok_or_log("read the refs");
        }
    }
    let resolve_ref = |text: &str| {
        let id = text
            .trim()
            .strip_prefix("ref: ")
            .map_or(Some(text), |name| Some(ref_contents.get(name)?));
        let is_id = |id: &&str| id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        id.map(str::trim).filter(is_id).map(CommitId::new)
    };
    ref_contents
        .iter()
        .filter_map(|(name, text)| Some((name.clone(), resolve_ref(text)?)))
        .collect()
}

/// True if the child left a rebase in progress.
pub(crate) fn is_rebasing(work_tree: &Path) -> bool {
    [".git/rebase-merge", ".git/rebase-apply"]
        .iter()
        .any(|directory| work_tree.join(directory).exists())
}

/// Lists the linked worktrees that a child created inside `work_tree`, relative to it.
pub(crate) fn list_worktrees(work_tree: &Path) -> Vec<PathBuf> {
    let resolve_worktree = |metadata_directory: PathBuf| {
        let gitdir_path =
            String::from_utf8(file_system::read_regular_file(&metadata_directory.join("gitdir"))?)
                .ok()?;
        let gitdir_path =
            metadata_directory.join(gitdir_path.trim_end_matches('\n')).canonicalize().ok()?;
        file_system::normalize_relative_path(gitdir_path.parent()?.strip_prefix(work_tree).ok()?)
            .filter(|_| gitdir_path.ends_with(".git"))
    };
    file_system::list_directory(&work_tree.join(".git/worktrees"))
        .into_iter()
        .filter_map(resolve_worktree)
        .collect()
}

fn format_config(spec: &SupervisorSpec) -> String {
    let SupervisorSpec { job, settings, .. } = spec;
    let mut entries = vec![
        ("user.name", job.identity.name.as_str()),
        ("user.email", &job.identity.email),
        ("commit.gpgsign", "false"),
        ("tag.gpgsign", "false"),
        ("core.logallrefupdates", "true"),
        ("core.fsmonitor", "false"),
        ("gc.auto", "0"),
        ("maintenance.auto", "false"),
        // A workspace has no LFS server to download objects that the user never fetched.
        ("lfs.skipdownloaderrors", "true"),
    ];
    if job.commit.as_str().len() == 64 {
        entries.push(("core.repositoryformatversion", "1"));
        entries.push(("extensions.objectformat", "sha256"));
    }
    entries.extend(settings.git_config.iter().map(|(key, value)| (key.as_str(), value.as_str())));
    let format_entry = |(key, value): (&str, &str)| {
        let (section, name) = key.rsplit_once('.').unwrap_or_default();
        let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        format!("[{section}]\n\t{name} = \"{value}\"\n")
    };
    entries.into_iter().map(format_entry).collect()
}
