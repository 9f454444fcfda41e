//! Populates submodules from the user's own clones, so no network access or credential is needed.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::git_directory;
use super::sandboxed_git::SandboxedGit;
use crate::executor::file_system;
use crate::git::GitCommand;
use crate::logging::LogError;

/// Checks out each submodule at the commit that its parent records, discarding earlier edits.
pub(crate) fn check_out_submodules(
    git: &SandboxedGit,
    add_note: &mut dyn FnMut(String),
) -> Result<()> {
    walk_submodules(git, Path::new(""), &mut |path, commit| {
        let git_dir = git.work_tree.join(path).join(".git");
        if !git_dir.exists() {
            let Some(objects) = git.spec.settings.submodule_objects.get(path) else {
                return Ok(false);
            };
            let git_dir = file_system::prepare_destination(&git.work_tree, &path.join(".git"))?;
            git_directory::create_git_directory(
                &git_dir,
                &git.spec,
                objects,
                "ref: refs/heads/none",
            )?;
        }
        let checkout = create_submodule_command(git, path)
            .args(["checkout", "--quiet", "--force", "--detach", commit]);
        if checkout
            .run()
            .and_then(|()| create_submodule_command(git, path).args(["clean", "-ffdq"]).run())
            .ok_or_log("check out a submodule")
            .is_some()
        {
            return Ok(true);
        }
        // Empty the directory, so that the files of a different commit are not built and tested.
        file_system::create_directory(&file_system::prepare_destination(&git.work_tree, path)?)?;
        add_note(format!(
            "submodule {} is empty: commit {commit} is not available locally",
            path.display()
        ));
        Ok(false)
    })
}

/// The edits inside one submodule, which cannot be committed to the unit's branch.
pub(crate) struct SubmodulePatch {
    pub path: PathBuf,
    pub content: Vec<u8>,
}

/// Returns a patch for each submodule that differs from a commit that the user has.
pub(crate) fn collect_patches(git: &SandboxedGit) -> Result<Vec<SubmodulePatch>> {
    let (spec, mut patches) = (&git.spec, Vec::new());
    walk_submodules(git, Path::new(""), &mut |path, commit| {
        if !git.work_tree.join(path).join(".git").exists() {
            return Ok(false);
        }
        let is_known_commit = spec.settings.submodule_objects.get(path).is_some_and(|objects| {
            let command = create_submodule_command(git, path).env("GIT_OBJECT_DIRECTORY", objects);
            command.args(["cat-file", "-e", commit]).run().is_ok()
        });
        let mut start_commit = commit.to_owned();
        if !is_known_commit {
            let revision = format!("{}:{}", spec.job.commit, path.display());
            let command = git.create_command(["rev-parse", &revision]);
            start_commit = command.output_text().unwrap_or(start_commit);
        }
        create_submodule_command(git, path)
            .args(["add", "--all"])
            .run()
            .ok_or_log("stage the edits in a submodule");
        let diff = create_submodule_command(git, path).args([
            "diff-index",
            "--cached",
            "--binary",
            &start_commit,
        ]);
        let content = diff.output_bytes().ok_or_log("diff a submodule").unwrap_or_default();
        if !content.is_empty() {
            patches.push(SubmodulePatch { path: path.to_owned(), content });
        }
        Ok(true)
    })?;
    Ok(patches)
}

/// Lists the submodule paths in `.gitmodules`.
pub(crate) fn list_declared_paths(git: &SandboxedGit) -> Result<Vec<PathBuf>> {
    let arguments =
        ["config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$"];
    let listing = git.create_command(arguments).output_if_success()?.unwrap_or_default();
    Ok(listing.split('\0').filter_map(|entry| Some(entry.split_once('\n')?.1.into())).collect())
}

/// Calls `visit` with each submodule's path and commit, and recurses if it returns true.
fn walk_submodules(
    git: &SandboxedGit,
    parent: &Path,
    visit: &mut dyn FnMut(&Path, &str) -> Result<bool>,
) -> Result<()> {
    if !git.work_tree.join(parent).join(".gitmodules").is_file() {
        return Ok(());
    }
    let command = if parent == Path::new("") {
        git.create_command([])
    } else {
        create_submodule_command(git, parent)
    };
    let listing = command.args(["ls-files", "-z", "--stage"]).output_text()?;
    for entry in listing.split('\0').filter_map(|entry| entry.strip_prefix("160000 ")) {
        if let Some(((commit, _), (_, name))) = entry.split_once(' ').zip(entry.split_once('\t'))
            && visit(&parent.join(name), commit)?
        {
            walk_submodules(git, &parent.join(name), visit)?;
        }
    }
    Ok(())
}

fn create_submodule_command(git: &SandboxedGit, path: &Path) -> GitCommand {
    let directory = git.work_tree.join(path);
    git.create_base_command()
        .env("GIT_DIR", directory.join(".git"))
        .arg("-C")
        .arg(&directory)
        .arg("--work-tree=.")
}
