//! The outputs of the baseline's install commands, such as `node_modules` or `.venv`, as they were
//! before any gate ran. They are valid only for a tree in which every input of those commands is
//! the same. The inputs are traced, not guessed from file names.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::read_trace::ReadTrace;
use super::store::SeedPart;
use super::{copy, installers};
use crate::executor::file_system;
use crate::executor::workspace::ignored_files::list_untracked_paths;
use crate::executor::workspace::index_file::{EXECUTABLE_MODE, IndexFileEntry, REGULAR_MODE};
use crate::executor::workspace::sandboxed_git::SandboxedGit;
use crate::executor::workspace::untracked_files::UntrackedFiles;
use crate::text::compute_digest;

const PART_NAME: &str = "dependencies";
/// Without a lockfile, a new installation eventually resolves newer versions.
const MAX_AGE: Duration = Duration::from_hours(24);
/// Every git command reads this file. An installation that runs git depends on the commit.
const GIT_HEAD_FILE: &str = ".git/HEAD";
/// The prefixes of the variables that select or configure an installer.
const INSTALLER_VARIABLE_PREFIXES: [&str; 11] =
    ["PATH", "NODE", "NPM_", "PNPM_", "YARN_", "BUN", "UV_", "PIP_", "PYTHON", "POETRY_", "RUBY"];

#[derive(Serialize, Deserialize)]
struct Manifest {
    creation_time: SystemTime,
    /// The work tree in which the outputs were installed.
    work_tree: PathBuf,
    tracked_paths: Vec<PathBuf>,
    accessed_paths: BTreeSet<PathBuf>,
    input_digest: String,
    output_paths: Vec<PathBuf>,
    /// The files and symlinks among the outputs that contain the path `work_tree`.
    path_references: Vec<PathBuf>,
}

type TrackedFiles = BTreeMap<PathBuf, IndexFileEntry>;

/// Observes the baseline's install commands.
pub(crate) struct DependencyRecorder {
    trace: ReadTrace,
    tracked_files: TrackedFiles,
    initial_untracked_paths: Vec<PathBuf>,
}

impl DependencyRecorder {
    /// This changes the ctime of every tracked file, so the caller must refresh the index.
    pub(crate) fn start(git: &SandboxedGit) -> Result<Self> {
        let (tracked_files, initial_untracked_paths) =
            (read_tracked_files(git)?, list_untracked_paths(git)?);
        let files = tracked_files.keys().map(PathBuf::as_path).chain([Path::new(GIT_HEAD_FILE)]);
        let trace = ReadTrace::start(&git.work_tree, files)?;
        Ok(Self { trace, tracked_files, initial_untracked_paths })
    }

    /// Copies the outputs to the seed. An error is the reason why they cannot be reused.
    pub(crate) fn save(self, git: &SandboxedGit, untracked_files: &UntrackedFiles) -> Result<()> {
        let (accessed_paths, root) = (self.trace.list_accessed_paths(), &git.work_tree);
        ensure!(!accessed_paths.contains(Path::new(GIT_HEAD_FILE)), "the installation ran git");
        for path in accessed_paths.iter().filter(|path| path.ends_with("package.json")) {
            let content = file_system::read_regular_file(&root.join(path)).unwrap_or_default();
            ensure!(
                !installers::has_untraceable_inputs(&content),
                "{} has an install script or a directory dependency",
                path.display()
            );
        }
        let modified_paths =
            git.read_paths(git.create_command(["ls-files", "-z", "--modified"]))?;
        ensure!(modified_paths.is_empty(), "the installation modified tracked files");
        let mut output_paths = list_untracked_paths(git)?;
        output_paths.retain(|path| !self.initial_untracked_paths.contains(path));
        ensure!(!output_paths.is_empty(), "the installation created no file in the checkout");

        SeedPart::replace(git, PART_NAME, |files_directory| {
            copy::copy_paths(root, files_directory, &output_paths)?;
            let mut path_references = Vec::new();
            for path in &output_paths {
                find_path_references(files_directory, path, root, &mut path_references)?;
            }
            Ok(Manifest {
                creation_time: SystemTime::now(),
                work_tree: root.clone(),
                input_digest: compute_input_digest(
                    git,
                    untracked_files,
                    &self.tracked_files,
                    &accessed_paths,
                ),
                tracked_paths: self.tracked_files.into_keys().collect(),
                accessed_paths,
                output_paths,
                path_references,
            })
        })
    }
}

/// Copies the baseline's dependencies to the work tree, if the install commands would produce the
/// same. Returns true if it did.
pub(crate) fn restore_dependencies(
    git: &SandboxedGit,
    untracked_files: &UntrackedFiles,
) -> Result<bool> {
    let Some(part) = SeedPart::<Manifest>::open(&git.spec.source, PART_NAME)? else {
        return Ok(false);
    };
    let (manifest, root, tracked_files) =
        (&part.manifest, &git.work_tree, read_tracked_files(git)?);
    let is_valid = manifest.creation_time.elapsed().is_ok_and(|age| age < MAX_AGE)
        && manifest.tracked_paths.iter().all(|path| tracked_files.contains_key(path))
        && manifest.output_paths.iter().all(|path| copy::is_vacant(root, path))
        && manifest.input_digest
            == compute_input_digest(git, untracked_files, &tracked_files, &manifest.accessed_paths);
    if !is_valid {
        tracing::debug!("the seed's dependencies are not valid for this tree");
        return Ok(false);
    }
    copy::copy_paths(&part.files_directory, root, &manifest.output_paths)?;
    let mut references = manifest.path_references.iter().filter(|_| manifest.work_tree != *root);
    let result =
        references.try_for_each(|path| relocate_file(&root.join(path), &manifest.work_tree, root));
    if result.is_err() {
        copy::remove_paths(root, &manifest.output_paths)?;
    }
    result.map(|()| true)
}

/// The digest covers the content of each accessed file, and the names in each directory that was
/// listed or contains an accessed file, where installers look for optional files such as `.npmrc`.
fn compute_input_digest(
    git: &SandboxedGit,
    untracked_files: &UntrackedFiles,
    tracked_files: &TrackedFiles,
    accessed_paths: &BTreeSet<PathBuf>,
) -> String {
    let job = &git.spec.job;
    let commands = &job.setup_commands[..installers::count_install_commands(&job.setup_commands)];
    let is_installer_variable = |name: &OsStr| {
        let name = name.to_string_lossy().to_uppercase();
        INSTALLER_VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    };
    let variables: BTreeMap<_, _> =
        env::vars_os().filter(|(name, _)| is_installer_variable(name)).collect();
    let searched_directories: BTreeSet<_> =
        accessed_paths.iter().flat_map(|path| path.ancestors()).collect();
    let (mut names, mut contents) = (BTreeSet::new(), Vec::new());
    for (path, entry) in tracked_files {
        let is_searched = |ancestor: &&Path| {
            ancestor.parent().is_some_and(|parent| searched_directories.contains(parent))
        };
        names.extend(path.ancestors().filter(is_searched));
        // Symlinks and submodules are not traced.
        if accessed_paths.contains(path) || ![REGULAR_MODE, EXECUTABLE_MODE].contains(&entry.mode) {
            contents.push((path, entry.mode, entry.id));
        }
    }
    let settings =
        (commands, variables, job.sandbox.enabled, &job.sandbox.env, &untracked_files.copied);
    compute_digest(format!("{settings:?} {names:?} {contents:?}"), 64)
}

fn read_tracked_files(git: &SandboxedGit) -> Result<TrackedFiles> {
    let entries = git.read_index()?.entries.into_iter();
    Ok(entries.map(|(path, entry)| (OsStr::from_bytes(&path).into(), entry)).collect())
}

/// Adds the files and symlinks under `root/path` that contain `work_tree` to `references`.
fn find_path_references(
    root: &Path,
    path: &Path,
    work_tree: &Path,
    references: &mut Vec<PathBuf>,
) -> Result<()> {
    let absolute_path = root.join(path);
    let file_type = absolute_path.symlink_metadata()?.file_type();
    if file_type.is_dir() {
        for entry in fs::read_dir(&absolute_path)? {
            find_path_references(root, &path.join(entry?.file_name()), work_tree, references)?;
        }
        return Ok(());
    }
    let has_reference = if file_type.is_symlink() {
        let target = absolute_path.read_link()?;
        // The checkout's home directory is beside the work tree, and is deleted with it.
        let is_in_slot = work_tree.parent().is_some_and(|slot| target.starts_with(slot));
        ensure!(
            !is_in_slot || target.starts_with(work_tree),
            "{} links to the temporary path {}",
            path.display(),
            target.display()
        );
        is_in_slot
    } else {
        // Python corrects the source path of bytecode when it loads it.
        path.extension().is_none_or(|extension| extension != "pyc")
            && memchr::memmem::find(&fs::read(&absolute_path)?, work_tree.as_os_str().as_bytes())
                .is_some()
    };
    references.extend(has_reference.then(|| path.to_owned()));
    Ok(())
}

/// Replaces `old_root` with `new_root` in a symlink's target or in a text file, such as a script of
/// a virtual environment or the `.pth` file of an editable installation.
fn relocate_file(path: &Path, old_root: &Path, new_root: &Path) -> Result<()> {
    if let Ok(target) = path.read_link() {
        fs::remove_file(path)?;
        return Ok(symlink(new_root.join(target.strip_prefix(old_root)?), path)?);
    }
    let (text, mode) = (fs::read_to_string(path)?, path.metadata()?.permissions().mode());
    ensure!(
        !text.contains('\0'),
        "the binary file {} contains the checkout's path",
        path.display()
    );
    // The file may be read-only.
    fs::remove_file(path)?;
    fs::write(path, text.replace(&*old_root.to_string_lossy(), &new_root.to_string_lossy()))?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(mode))?)
}
