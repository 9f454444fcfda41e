//! Finds the files that a child wrote and that `git add --all` did not stage. It starts no process.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use crate::executor::file_system;
use crate::executor::workspace::sandboxed_git::SandboxedGit;
use crate::logging::LogError;

/// Installed dependencies and tool caches. They contain no work, and are too large to search.
const CACHE_DIRECTORIES: [&str; 18] = [
    "node_modules",
    "bower_components",
    "vendor",
    "__pycache__",
    ".angular",
    ".cache",
    ".gradle",
    ".hypothesis",
    ".next",
    ".nox",
    ".nuxt",
    ".nx",
    ".nyc_output",
    ".parcel-cache",
    ".svelte-kit",
    ".tox",
    ".turbo",
    ".yarn",
];
const CACHE_MARKER_FILES: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// These hold build output at the top of a project. Deeper, as in `src/build`, they hold source.
const OUTPUT_DIRECTORIES: [&str; 10] =
    ["build", "coverage", "dist", "htmlcov", "log", "obj", "out", "target", "test-results", "tmp"];
const MANIFEST_FILES: [&str; 6] =
    ["package.json", "pyproject.toml", "Cargo.toml", "pom.xml", "build.gradle", "build.gradle.kts"];
/// These hold build output beside a project file such as `App.csproj`.
const DOTNET_OUTPUT_DIRECTORIES: [&str; 3] = ["bin", "obj", "TestResults"];
const OUTPUT_SUFFIXES: [&str; 12] = [
    ".DS_Store",
    ".class",
    ".coverage",
    ".egg-info",
    ".eslintcache",
    ".log",
    ".o",
    ".pyc",
    ".so",
    ".swp",
    ".tsbuildinfo",
    ".result.cache",
];

pub(super) struct UnstagedFile {
    pub path: PathBuf,
    pub size: u64,
}

/// Returns the unstaged files that changed at or after `start_time` or are in `earlier_paths`. The
/// key of each is its outermost ancestor without a staged file, which may be the file itself.
pub(super) fn find_unstaged_files(
    git: &SandboxedGit,
    start_time: SystemTime,
    earlier_paths: &HashSet<PathBuf>,
) -> Result<BTreeMap<PathBuf, Vec<UnstagedFile>>> {
    let staged_paths = list_staged_paths(git)?;
    let staged_directories: HashSet<_> =
        staged_paths.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    let mut pending: Vec<(PathBuf, Option<PathBuf>)> = vec![(PathBuf::new(), None)];
    while let Some((directory, group)) = pending.pop() {
        let entries = fs::read_dir(git.work_tree.join(&directory))
            .ok_or_log(format_args!("list {}", directory.display()));
        for entry in entries.into_iter().flatten().flatten() {
            let path = directory.join(entry.file_name());
            if staged_paths.contains(&path) || path.ends_with(".git") {
                continue;
            }
            let Some(metadata) = entry.metadata().ok_or_log("read a file's metadata") else {
                continue;
            };
            let group = group.clone().unwrap_or_else(|| path.clone());
            if metadata.is_dir() {
                if staged_directories.contains(path.as_path()) {
                    pending.push((path, None));
                } else if !is_cache_directory(&entry.path()) {
                    pending.push((path, Some(group)));
                }
            } else if (metadata.is_file() || metadata.is_symlink())
                && (get_change_time(&metadata) >= start_time || earlier_paths.contains(&path))
            {
                groups.entry(group).or_default().push(UnstagedFile { path, size: metadata.len() });
            }
        }
    }
    Ok(groups)
}

/// True if `path`, in `work_tree`, is probably the output of a build or a test run.
pub(super) fn is_build_output(work_tree: &Path, path: &Path) -> bool {
    let is_project_root = |directory: &Path| {
        directory == Path::new("")
            || MANIFEST_FILES.iter().any(|name| work_tree.join(directory).join(name).exists())
    };
    let is_dotnet_project = |directory: &Path| {
        let entries = file_system::list_directory(&work_tree.join(directory));
        entries.iter().any(|entry| {
            entry.extension().is_some_and(|extension| extension.as_bytes().ends_with(b"proj"))
        })
    };
    path.ancestors().any(|ancestor| {
        let name = ancestor.file_name().unwrap_or_default().to_string_lossy();
        OUTPUT_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
            || (OUTPUT_DIRECTORIES.contains(&&*name)
                && ancestor.parent().is_some_and(is_project_root))
            || (DOTNET_OUTPUT_DIRECTORIES.contains(&&*name)
                && ancestor.parent().is_some_and(is_dotnet_project))
    })
}

fn list_staged_paths(git: &SandboxedGit) -> Result<HashSet<PathBuf>> {
    Ok(match git.read_index().ok_or_log("read the index in-process") {
        Some(index) => index
            .entries
            .into_keys()
            .map(|path| std::ffi::OsString::from_vec(path).into())
            .collect(),
        None => git.read_paths(git.create_command(["ls-files", "-z"]))?.into_iter().collect(),
    })
}

fn is_cache_directory(directory: &Path) -> bool {
    CACHE_DIRECTORIES.iter().any(|name| directory.ends_with(name))
        || CACHE_MARKER_FILES.iter().any(|name| directory.join(name).exists())
}

/// Unlike the modification time, the status change time also advances when a file is moved.
fn get_change_time(metadata: &Metadata) -> SystemTime {
    let seconds = metadata.ctime().try_into().unwrap_or_default();
    SystemTime::UNIX_EPOCH + Duration::new(seconds, metadata.ctime_nsec() as u32)
}
