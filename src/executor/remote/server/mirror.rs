//! The bare mirror of the user's repository on a remote host.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::executor::job::{CleanupReport, RetainedWorkspace};
use crate::executor::pack::run_with_input;
use crate::executor::remote::protocol::PackManifest;
use crate::executor::source_repository::SourceRepository;
use crate::executor::step_directory::{StepDirectory, SupervisorResult};
use crate::executor::{file_system, workspace};
use crate::git::{GitCommand, WITHOUT_HOOKS};
use crate::ids::{CommitId, UnitRef};
use crate::logging::LogError;

pub(crate) fn check_git() -> Result<()> {
    GitCommand::new(Path::new("/")).arg("version").run()
}

/// Creates the mirror if it is missing, and returns its newest commits, oldest first.
pub(crate) fn list_heads(source: &SourceRepository, sha256: bool) -> Result<Vec<CommitId>> {
    // The runner caches this response until it disconnects, so a shared lock blocks cleanup until
    // this process exits.
    file_system::create_directory(&source.state_directory)?;
    let usage_lock =
        File::options().read(true).append(true).create(true).open(get_usage_lock_path(source))?;
    usage_lock.lock_shared()?;
    std::mem::forget(usage_lock);
    if !source.git_dir.exists() {
        let temp_directory = tempfile::tempdir_in(&source.state_directory)?;
        let format = format!("--object-format={}", if sha256 { "sha256" } else { "sha1" });
        GitCommand::new(temp_directory.path())
            .args(["init", "-q", "--bare", "--template=", &format])
            .run()?;
        // The rename fails if another connection created the mirror first.
        std::fs::rename(temp_directory.path(), &source.git_dir).ok_or_log("install the new mirror");
    }
    let arguments =
        ["for-each-ref", "--sort=-committerdate", "--count=32", "--format=%(objectname)"];
    let listing = source.build_git_command(arguments).arg("refs/shipctl").output_text()?;
    Ok(listing.lines().rev().map(CommitId::new).collect())
}

/// Imports without `--strict`: the pack is the user's own history, which may predate git's stricter
/// checks.
pub(crate) fn import_pack(
    source: &SourceRepository,
    manifest: &PackManifest,
    mut pack: File,
) -> Result<()> {
    let PackManifest { commits, shallow_commits, tags } = manifest;
    let existing_shallow = source.list_shallow_commits();
    let new_shallow: String = shallow_commits
        .iter()
        .filter(|id| !existing_shallow.contains(id))
        .map(|id| format!("{id}\n"))
        .collect();
    let is_small = pack.metadata()?.len() < 16_000;
    let import_command = match is_small {
        true => source.build_git_command(["unpack-objects", "-q"]),
        false => source.build_git_command(["index-pack", "--stdin", "--fix-thin"]),
    };
    run_with_input(import_command, &mut pack).context("cannot import the pack into the mirror")?;
    if !new_shallow.is_empty() {
        file_system::open_for_append(&source.git_dir.join("shallow"))?
            .write_all(new_shallow.as_bytes())?;
    }
    let connectivity_check = source.build_git_command(["rev-list", "--objects", "--quiet"]);
    connectivity_check.args(commits.iter().map(CommitId::as_str)).args(["--not", "--all"]).run()?;

    let mut refs = tags.clone();
    refs.extend(commits.iter().map(|id| (format!("refs/shipctl/sent/{id}"), id.to_string())));
    let updates: String = refs.iter().map(|(name, id)| format!("update {name} {id}\n")).collect();
    let arguments = ["-c", "core.filesRefLockTimeout=10000", "update-ref", "--stdin"];
    source.build_git_command(WITHOUT_HOOKS).args(arguments).stdin(updates).run()
}

/// Removes workspaces, then the mirror itself unless it holds uncollected work.
pub(crate) fn clean_mirror(
    source: &SourceRepository,
    retained_units: &[UnitRef],
) -> Result<CleanupReport> {
    let mut report = workspace::clean_workspaces(source, &|unit| retained_units.contains(unit))?;
    let mut directories = vec![source.steps_directory()];
    for _level in ["ledger", "plan", "unit", "step"] {
        directories = directories
            .iter()
            .flat_map(|directory| file_system::list_directory(directory))
            .collect::<Vec<PathBuf>>();
    }
    for step_directory in directories.into_iter().map(StepDirectory::new) {
        let supervisor_result =
            file_system::read_json::<SupervisorResult>(&step_directory.result_path())?;
        let reason =
            match supervisor_result.and_then(|supervisor_result| supervisor_result.result.head) {
                Some(head) => format!("its work, commit {head}, was never collected"),
                None if step_directory.is_supervisor_running() => {
                    "its child is still running".to_owned()
                }
                None => continue,
            };
        report.retained.push(RetainedWorkspace {
            location: step_directory.path.display().to_string(),
            reason,
        });
    }
    let is_idle =
        File::open(get_usage_lock_path(source)).map_or(true, |lock| lock.try_lock().is_ok());
    if is_idle && report.retained.is_empty() && workspace::list_units(source).is_empty() {
        if source.git_dir.exists() {
            report.removed.push(source.git_dir.display().to_string());
        }
        file_system::remove_path(&source.state_directory)?;
    }
    Ok(report)
}

fn get_usage_lock_path(source: &SourceRepository) -> PathBuf {
    source.state_directory.join("in-use")
}
