//! Files that a step takes from the user's checkout instead of a commit: `copy` paths, a command
//! agent's script, and hooks used as gates. A unit therefore cannot modify its own checks.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::connection::Connection;
use super::error::RemoteError;
use super::protocol::{FileKind, RequestBody};
use crate::executor::copy_patterns::{expand_copy_patterns, has_tracked_symlink};
use crate::executor::file_system;
use crate::executor::job::{ChildJob, JobKind};
use crate::executor::source_repository::SourceRepository;

/// The directory, among the uploaded files, that contains the hook directories.
const HOOKS_DIRECTORY: &str = ".shipctl-hooks";
const HOOK_NAMES: [&str; 3] = ["pre-commit", "commit-msg", "pre-push"];

/// Uploads the files. Returns the local paths of the hook directories that gate commands refer to.
pub(crate) fn send_checkout_files(
    connection: &Connection,
    repository: &SourceRepository,
    job: &ChildJob,
) -> Result<Vec<String>, RemoteError> {
    let root = repository.resolve_path(Path::new(""));
    for path in expand_copy_patterns(&root, &job.resolve_copy_paths()?)? {
        let is_included = |name: &Path| !has_tracked_symlink(&root, name);
        upload_path(connection, job, &root.join(&path), &path, &is_included)?;
    }
    let mut kind = job.kind.clone();
    let scripts = get_script_arguments(&mut kind)
        .iter()
        .filter_map(|argument| file_system::normalize_relative_path(argument.as_ref()));
    for script in scripts.filter(|script| root.join(script).is_file()) {
        upload_path(connection, job, &root.join(&script), &script, &|_| true)?;
    }
    let directories = find_hook_directories(repository, &job.kind);
    for (index, directory) in directories.iter().enumerate() {
        upload_path(connection, job, directory.as_ref(), &format_hook_path(index), &|_| true)?;
    }
    Ok(directories)
}

/// On the server, rewrites the paths in `job` to refer to the uploads in `files_directory`.
pub(crate) fn rewrite_job_paths(
    job: &mut ChildJob,
    files_directory: &Path,
    hook_directories: &[String],
) {
    for argument in get_script_arguments(&mut job.kind) {
        let script = file_system::normalize_relative_path(argument.as_ref())
            .map(|path| files_directory.join(path));
        if let Some(script) = script.filter(|script| script.is_file()) {
            *argument = script.to_string_lossy().into_owned();
            job.sandbox.read.push(script);
        }
    }
    let (JobKind::Gates(gates) | JobKind::Baseline(gates)) = &mut job.kind else { return };
    for (index, directory) in hook_directories.iter().enumerate() {
        let remote_directory = files_directory.join(format_hook_path(index));
        for gate in &mut *gates {
            gate.command = gate.command.replace(directory, &remote_directory.to_string_lossy());
        }
        job.sandbox.read.push(remote_directory);
    }
}

/// Returns the agent's program, if it is a path, and its first argument.
fn get_script_arguments(kind: &mut JobKind) -> &mut [String] {
    let JobKind::Agent(agent_job) = kind else { return &mut [] };
    let arguments = agent_job.agent.config.command.as_deref_mut().unwrap_or_default();
    let first = usize::from(arguments.first().is_some_and(|program| !program.contains('/')));
    let end = arguments.len().min(2);
    &mut arguments[first..end]
}

/// A hook may run sibling files, and husky's hooks run files in the parent of `_`.
fn find_hook_directories(repository: &SourceRepository, kind: &JobKind) -> Vec<String> {
    let arguments =
        kind.get_gates().iter().filter_map(|gate| shlex::split(&gate.command)).flatten();
    let is_hook = |path: &PathBuf| {
        path.is_absolute() && HOOK_NAMES.iter().any(|name| path.ends_with(name)) && path.is_file()
    };
    let find_directory = |hook: PathBuf| {
        let directory = hook.ancestors().skip(1).find(|directory| !directory.ends_with("_"))?;
        (repository.checkout.as_deref() != Some(directory))
            .then_some(directory.to_str()?.to_owned())
    };
    let directories = arguments.map(PathBuf::from).filter(is_hook).filter_map(find_directory);
    BTreeSet::from_iter(directories).into_iter().collect()
}

fn format_hook_path(index: usize) -> PathBuf {
    Path::new(HOOKS_DIRECTORY).join(index.to_string())
}

/// Uploads the file or directory `source` as `name`, except for the names that `is_included` rejects.
fn upload_path(
    connection: &Connection,
    job: &ChildJob,
    source: &Path,
    name: &Path,
    is_included: &dyn Fn(&Path) -> bool,
) -> Result<(), RemoteError> {
    let mut uploads = vec![(source.to_owned(), name.to_owned())];
    uploads.retain(|_| source.is_file());
    if source.is_dir() {
        file_system::walk_files(source, Path::new(""), &mut |relative_path| {
            uploads.push((source.join(relative_path), name.join(relative_path)));
            Ok(())
        })?;
    }
    for (file, path) in uploads.into_iter().filter(|(_, path)| is_included(path)) {
        // A symlink whose target is outside `source` would dangle on the host, so its content is
        // sent.
        let is_external_link = || {
            file.is_file()
                && !file.canonicalize().is_ok_and(|target_path| target_path.starts_with(source))
        };
        let (kind, content) = match file.read_link() {
            Ok(target) if !is_external_link() => (FileKind::Symlink(target), None),
            _ => {
                let content = File::open(&file)
                    .with_context(|| file_system::format_io_error("read", &file))?;
                (
                    FileKind::Regular { mode: content.metadata()?.permissions().mode() },
                    Some(content),
                )
            }
        };
        connection.send_with_attachment::<()>(
            RequestBody::PutCheckoutFile { key: job.key.clone(), path, kind },
            content,
        )?;
    }
    Ok(())
}
