//! Removes workspaces that hold no unsaved work.

use std::fs::{self, File};
use std::path::Path;

use anyhow::Result;

use super::directory::{UNSAVED_FILE, get_workspace_directory, read_owner};
use super::{gate_checkout, seed};
use crate::executor::file_system::{self, find_modified_file};
use crate::executor::job::{CleanupReport, RetainedWorkspace};
use crate::executor::source_repository::SourceRepository;
use crate::ids::UnitRef;

/// Lists the units that have a workspace.
pub(crate) fn list_units(source: &SourceRepository) -> Vec<UnitRef> {
    let plans = file_system::list_directory(&source.state_directory.join("units"));
    let directories = plans.iter().flat_map(|plan| file_system::list_directory(plan));
    directories.filter_map(|directory| Some(read_owner(&directory)?.unit)).collect()
}

/// Removes the workspace of each unit for which `should_keep` is false, and the caches if none
/// remains.
pub(crate) fn clean_workspaces(
    source: &SourceRepository,
    should_keep: &dyn Fn(&UnitRef) -> bool,
) -> Result<CleanupReport> {
    let mut report = CleanupReport::default();
    let root = source.state_directory.join("units");
    for plan in file_system::list_directory(&root) {
        for directory in file_system::list_directory(&plan) {
            if read_owner(&directory).is_some_and(|owner| should_keep(&owner.unit)) {
                continue;
            }
            let location = directory.join("work").display().to_string();
            match remove_workspace(&directory)? {
                Ok(()) => report.removed.push(location),
                Err(reason) => report.retained.push(RetainedWorkspace { location, reason }),
            }
        }
        fs::remove_dir(plan).ok();
    }
    gate_checkout::remove_abandoned_checkouts(source)?;
    if file_system::list_directory(&root).is_empty() {
        seed::remove_seed(source)?;
        file_system::remove_path(&source.state_directory.join("cache"))?;
    }
    Ok(report)
}

/// Removes a unit's workspace. The inner error is the reason why it was retained.
pub(crate) fn remove_unit_workspace(
    source: &SourceRepository,
    unit: &UnitRef,
) -> Result<Result<(), String>> {
    remove_workspace(&get_workspace_directory(source, unit))
}

fn remove_workspace(directory: &Path) -> Result<Result<(), String>> {
    let Ok(lock) = File::open(directory.join("lock")) else {
        return Ok(if directory.join("work").exists() {
            Err("it has no lock file, so its contents are unknown".into())
        } else {
            Ok(file_system::remove_path(directory)?)
        });
    };
    if lock.try_lock().is_err() {
        return Ok(Err("a child is running in it".into()));
    }
    if directory.join(UNSAVED_FILE).exists() {
        return Ok(Err("it holds work that is on no branch yet; `shipctl resume` saves it".into()));
    }
    if let Some(file) = find_modified_file(&directory.join("work"), lock.metadata()?.modified()?) {
        return Ok(Err(format!("{} was changed after its last child ended", file.display())));
    }
    // The lock file identifies the owner, so it is removed last in case this process is killed.
    file_system::remove_path(&directory.join("work"))?;
    for entry in
        file_system::list_directory(directory).iter().filter(|entry| !entry.ends_with("lock"))
    {
        file_system::remove_path(entry)?;
    }
    file_system::remove_path(directory).map(Ok)
}
