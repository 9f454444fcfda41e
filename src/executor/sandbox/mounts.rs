//! Applies a policy as mounts, so that a hidden directory is empty except for the paths that are
//! allowed in it.
//!
//! [`MountPlan::apply`] runs between fork and exec, so it makes system calls and does not allocate.

use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::{Mode, SFlag, lstat, mknod};
use nix::unistd::{chdir, mkdir, symlinkat};
use nix::{NixPath, libc};

use super::policy::SandboxPolicy;

/// The operations to apply, each path after its ancestors.
pub(super) struct MountPlan {
    operations: Vec<(PathBuf, Operation)>,
    working_directory: PathBuf,
}

#[derive(Debug, PartialEq)]
enum Operation {
    /// Mounts an empty, read-only file system.
    MountEmpty,
    Bind {
        source: PathBuf,
        is_directory: bool,
        attributes: u64,
    },
    Symlink(PathBuf),
}

#[derive(Clone, Copy, PartialEq)]
enum Rule<'a> {
    Hidden,
    Read,
    Write,
    Redirect(&'a Path),
    Symlink(&'a Path),
}

impl MountPlan {
    pub(super) fn new(policy: &SandboxPolicy, working_directory: &Path) -> Self {
        // For equal paths, the later rule applies.
        let mut rules = BTreeMap::new();
        rules.extend(policy.symlinks.iter().map(|link| (&link.path, Rule::Symlink(&link.target))));
        rules.extend(policy.hidden.iter().map(|path| (path, Rule::Hidden)));
        rules.extend(
            (policy.redirects.iter()).map(|entry| (&entry.path, Rule::Redirect(&entry.source))),
        );
        rules.extend(policy.read.iter().map(|path| (path, Rule::Read)));
        rules.extend(policy.write.iter().map(|path| (path, Rule::Write)));

        let (mut operations, mut ancestors) = (Vec::new(), Vec::<(&Path, Rule)>::new());
        for (path, rule) in rules {
            ancestors.retain(|(ancestor, _)| path.starts_with(ancestor));
            if let Some(operation) = select_operation(path, rule, ancestors.last().copied()) {
                operations.push((path.clone(), operation));
                ancestors.push((path, rule));
            }
        }
        Self { operations, working_directory: working_directory.to_owned() }
    }

    pub(super) fn operation_count(&self) -> usize {
        self.operations.len()
    }

    /// Moves the calling process into a new mount namespace. `sources` is an empty buffer with a
    /// capacity of [`Self::operation_count`].
    pub(super) fn apply(&self, sources: &mut Vec<OwnedFd>) -> nix::Result<()> {
        unshare(CloneFlags::CLONE_NEWNS)?;
        stop_mount_propagation()?;
        // Open every source first, because a later mount may hide it.
        for (_, operation) in self.operations.iter().rev() {
            if let Operation::Bind { source, attributes, .. } = operation {
                sources.push(clone_mount_tree(source, *attributes)?);
            }
        }
        for (path, operation) in &self.operations {
            create_directories(path.parent().unwrap_or(path))?;
            match operation {
                Operation::MountEmpty => {
                    create_directory(path)?;
                    mount(Some("tmpfs"), path, Some("tmpfs"), MsFlags::empty(), Some("mode=755"))?;
                }
                Operation::Bind { is_directory, .. } => {
                    if *is_directory {
                        create_directory(path)?;
                    } else {
                        ignore_existing(mknod(path, SFlag::S_IFREG, Mode::S_IRUSR, 0))?;
                    }
                    attach_mount_tree(&sources.pop().ok_or(Errno::EBADF)?, path)?;
                }
                Operation::Symlink(target) => ignore_existing(symlinkat(target, AT_FDCWD, path))?,
            }
        }
        for (path, operation) in &self.operations {
            if *operation == Operation::MountEmpty {
                set_attributes(libc::AT_FDCWD, path, 0, libc::MOUNT_ATTR_RDONLY)?;
            }
        }
        // The inherited working directory is beneath the new mounts.
        chdir(&self.working_directory)
    }
}

/// Tests the system calls that [`MountPlan::apply`] needs. The caller is in a new mount namespace.
pub(super) fn probe_mount_support() -> nix::Result<()> {
    stop_mount_propagation()?;
    let path = Path::new("/dev/null");
    attach_mount_tree(&clone_mount_tree(path, libc::MOUNT_ATTR_RDONLY)?, path)
}

/// Returns `None` if `path` does not exist, or if the nearest `ancestor` already has the effect of
/// `rule`.
fn select_operation(path: &Path, rule: Rule, ancestor: Option<(&Path, Rule)>) -> Option<Operation> {
    let bind = |source: &Path, attributes| {
        let is_directory = source.metadata().ok()?.is_dir();
        Some(Operation::Bind { source: source.to_owned(), is_directory, attributes })
    };
    let ancestor_rule = ancestor.map(|(_, rule)| rule);
    let is_replaced = matches!(ancestor_rule, Some(Rule::Hidden | Rule::Redirect(_)));
    match rule {
        Rule::Hidden if ancestor_rule == Some(Rule::Hidden) => None,
        Rule::Hidden if path.metadata().ok()?.is_dir() => Some(Operation::MountEmpty),
        Rule::Hidden if is_replaced => None,
        // A device on a `nodev` mount cannot be opened.
        Rule::Hidden => {
            bind(Path::new("/dev/null"), libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV)
        }
        Rule::Redirect(source) => bind(source, 0),
        // A directory that is mounted inside itself would be a cycle to `find`.
        Rule::Write if ancestor_rule == Some(Rule::Redirect(path)) => {
            ancestor.map(|(ancestor_path, _)| Operation::Symlink(ancestor_path.to_owned()))
        }
        Rule::Write if is_replaced || ancestor_rule == Some(Rule::Read) => bind(path, 0),
        Rule::Read if is_replaced => bind(path, libc::MOUNT_ATTR_RDONLY),
        Rule::Symlink(target) if is_replaced => Some(Operation::Symlink(target.to_owned())),
        Rule::Read | Rule::Write | Rule::Symlink(_) => None,
    }
}

fn stop_mount_propagation() -> nix::Result<()> {
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_SLAVE | MsFlags::MS_REC, None::<&str>)
}

fn create_directories(path: &Path) -> nix::Result<()> {
    path.parent().map_or(Ok(()), create_directories)?;
    create_directory(path)
}

/// Fails on a symlink, which an earlier process of the step may have put in its `/tmp`.
fn create_directory(path: &Path) -> nix::Result<()> {
    match lstat(path) {
        Ok(status) if status.st_mode & libc::S_IFMT == libc::S_IFDIR => Ok(()),
        Ok(_) => Err(Errno::ENOTDIR),
        Err(_) => ignore_existing(mkdir(path, Mode::from_bits_truncate(0o755))),
    }
}

fn ignore_existing(result: nix::Result<()>) -> nix::Result<()> {
    if result == Err(Errno::EEXIST) { Ok(()) } else { result }
}

/// Returns a detached copy of the mounts at `path`, with the `MOUNT_ATTR_*` flags in `attributes`.
fn clone_mount_tree(path: &Path, attributes: u64) -> nix::Result<OwnedFd> {
    let lookup_flags = (libc::AT_RECURSIVE | libc::AT_SYMLINK_NOFOLLOW).cast_unsigned();
    let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | lookup_flags;
    // SAFETY: `path` is NUL-terminated, and on success the result is a new descriptor.
    let tree = unsafe {
        let result = path.with_nix_path(|path| {
            libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, path.as_ptr(), flags)
        })?;
        OwnedFd::from_raw_fd(Errno::result(result)? as RawFd)
    };
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    set_attributes(tree.as_raw_fd(), Path::new(""), flags, attributes)?;
    Ok(tree)
}

fn attach_mount_tree(tree: &OwnedFd, path: &Path) -> nix::Result<()> {
    let (tree, flags) = (tree.as_raw_fd(), libc::MOVE_MOUNT_F_EMPTY_PATH);
    // SAFETY: both paths are NUL-terminated.
    let result = path.with_nix_path(|path| unsafe {
        libc::syscall(
            libc::SYS_move_mount,
            tree,
            c"".as_ptr(),
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
        )
    })?;
    Errno::result(result).map(drop)
}

fn set_attributes(directory: RawFd, path: &Path, flags: i32, attributes: u64) -> nix::Result<()> {
    let request =
        libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (request_size, request) = (size_of_val(&request), &raw const request);
    // SAFETY: `path` is NUL-terminated, and `request` points to `request_size` bytes.
    let result = path.with_nix_path(|path| unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            directory,
            path.as_ptr(),
            flags,
            request,
            request_size,
        )
    })?;
    Errno::result(result).map(drop)
}
