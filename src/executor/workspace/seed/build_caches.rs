//! The build caches that are valid for any tree.
//!
//! Cargo trusts modification times, and does not see every file that a build script or a macro
//! reads. So the seed has no artifact or `OUT_DIR` of the repository's own packages, only compiled
//! third-party crates and rustc's incremental cache, which is validated by content.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use super::copy;
use super::store::SeedPart;
use crate::executor::file_system;
use crate::executor::workspace::ignored_files::list_ignored_paths;
use crate::executor::workspace::sandboxed_git::SandboxedGit;
use crate::logging::LogError;

const PART_NAME: &str = "build-caches";
const MAX_LOCKFILE_BYTES: u64 = 16_000_000;
const RUSTC_INFO_FILE: &str = ".rustc_info.json";

/// The manifest lists the cache directories, relative to the work tree.
type BuildCaches = SeedPart<Vec<PathBuf>>;

#[derive(Deserialize)]
struct CargoLockfile {
    package: Vec<LockedPackage>,
}

#[derive(Deserialize)]
struct LockedPackage {
    name: String,
    /// `None` for a workspace member or a path dependency.
    source: Option<String>,
}

/// Moves the build caches out of the baseline's checkout, into the seed.
pub(crate) fn save_build_caches(git: &SandboxedGit) -> Result<()> {
    let root = &git.work_tree;
    let mut directories = list_ignored_paths(git)?;
    directories
        .retain(|path| path.to_str().is_some() && root.join(path).join(RUSTC_INFO_FILE).is_file());
    BuildCaches::replace(git, PART_NAME, |files_directory| {
        let mut saved_directories = Vec::new();
        for directory in directories {
            // git appends a slash, with which the system would follow a symlink.
            let directory: PathBuf = directory.components().collect();
            let target = root.join(&directory);
            let Some(local_packages) = read_local_packages(&target.with_file_name("Cargo.lock"))
            else {
                continue;
            };
            if !file_system::is_real_directory(&target) {
                continue;
            }
            for entry in list_reusable_entries(&target, &local_packages) {
                let relative_path = entry.strip_prefix(root)?;
                fs::rename(
                    &entry,
                    file_system::prepare_destination(files_directory, relative_path)?,
                )?;
            }
            saved_directories.push(directory);
        }
        Ok(saved_directories)
    })
}

/// Copies each build cache whose path is vacant and ignored in the work tree.
pub(crate) fn restore_build_caches(git: &SandboxedGit) -> Result<()> {
    let Some(part) = BuildCaches::open(&git.spec.source, PART_NAME)? else { return Ok(()) };
    for directory in part.manifest.iter().filter(|path| copy::is_vacant(&git.work_tree, path)) {
        let check_ignore = git.create_command(["check-ignore", "--"]).arg(directory.join(""));
        if check_ignore.output_if_success()?.is_some() {
            tracing::debug!(directory = %directory.display(), "restoring a build cache");
            copy::copy_paths(
                &part.files_directory,
                &git.work_tree,
                std::slice::from_ref(directory),
            )?;
        }
    }
    Ok(())
}

fn read_local_packages(lockfile_path: &Path) -> Option<Vec<String>> {
    let bytes = file_system::read_regular_file_up_to(lockfile_path, MAX_LOCKFILE_BYTES)?;
    let lockfile: CargoLockfile = toml::from_slice(&bytes).ok_or_log("parse Cargo.lock")?;
    let local_packages = lockfile.package.into_iter().filter(|package| package.source.is_none());
    Some(local_packages.map(|package| package.name).collect())
}

/// Lists the entries of Cargo's `target` directory to keep.
fn list_reusable_entries(target: &Path, local_packages: &[String]) -> Vec<PathBuf> {
    let list_entries = |directory: &Path| match file_system::is_real_directory(directory) {
        true => file_system::list_directory(directory),
        false => Vec::new(),
    };
    let mut entries = Vec::from([RUSTC_INFO_FILE, "CACHEDIR.TAG"].map(|name| target.join(name)));
    entries.retain(|path| path.is_file());
    // A profile directory is `target/<profile>` or `target/<triple>/<profile>`.
    let mut profiles = list_entries(target);
    profiles.extend(profiles.iter().flat_map(|path| list_entries(path)).collect::<Vec<_>>());
    profiles
        .retain(|path| file_system::is_real_directory(path) && path.join(".cargo-lock").exists());
    for profile in profiles {
        entries.extend(list_entries(&profile.join("incremental")));
        let units = ["build", ".fingerprint"].map(|name| list_entries(&profile.join(name)));
        entries.extend(
            units.into_iter().flatten().filter(|path| !is_local_unit(path, local_packages)),
        );
        // Older versions of Cargo put all artifacts in `deps`. Executables have no extension.
        let artifacts = list_entries(&profile.join("deps")).into_iter();
        entries.extend(artifacts.filter(|path| path.extension().is_some_and(|name| name != "o")));
    }
    entries
}

/// A unit's directory is named `<package>` or `<package>-<hash>`, depending on Cargo's version.
fn is_local_unit(path: &Path, local_packages: &[String]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_hash =
        |text: &str| text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let package = name
        .rsplit_once('-')
        .filter(|(_, hash)| is_hash(hash))
        .map_or(&*name, |(package, _)| package);
    local_packages.iter().any(|local_package| local_package == package)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_third_party_artifacts_and_incremental_cache_are_kept() {
        let target = tempfile::tempdir().unwrap();
        let expected = [
            "debug/.fingerprint/app-core-0123456789abcdef",
            "debug/build/libc",
            "debug/deps/liblibc-0123456789abcdef.rlib",
            "debug/incremental/app-1",
            "wasm32-wasip2/release/build/libc-0123456789abcdef",
        ];
        let removed = [
            "debug/.cargo-lock",
            "debug/.fingerprint/app-0123456789abcdef",
            "debug/app",
            "debug/build/app",
            "debug/deps/app-0123456789abcdef",
            "doc/build/index.html",
            "tmp/fixture",
            "wasm32-wasip2/release/.cargo-lock",
            "wasm32-wasip2/release/build/app-0123456789abcdef",
        ];
        for path in expected.iter().chain(&removed) {
            file_system::write_file(&target.path().join(path), "").unwrap();
        }
        let mut actual = list_reusable_entries(target.path(), &["app".into()]);
        actual.sort();
        assert_eq!(actual, expected.map(|path| target.path().join(path)));
    }
}
