//! The Landlock backend. Landlock has only allow rules, so denying a path means allowing all of its
//! siblings and those of its ancestors.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope, make_bitflags,
};
use nix::libc;

use super::mounts::MountPlan;
use super::namespaces::Namespaces;
use super::policy::SandboxPolicy;

/// Older kernels enforce the subset that they support.
const NEWEST_ABI: ABI = ABI::V9;

const WRITABLE_DEVICES: [&str; 9] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/shm",
];

const READ_ACCESS: BitFlags<AccessFs> =
    make_bitflags!(AccessFs::{Execute | ReadFile | ResolveUnix});

/// The capabilities that let root bypass the sandbox or read another process's environment:
/// DAC_READ_SEARCH, NET_ADMIN, SYS_MODULE, SYS_RAWIO, SYS_PTRACE, SYS_ADMIN, SYS_BOOT, MKNOD,
/// PERFMON and BPF.
const DROPPED_CAPABILITIES: [libc::c_ulong; 10] = [2, 12, 16, 17, 19, 21, 22, 27, 38, 39];

/// Creates sandboxed commands.
pub(crate) struct Confiner {
    ruleset: Arc<OwnedFd>,
    isolation: Option<(Namespaces, Arc<MountPlan>)>,
}

/// Requires ABI 2, because ABI 1 forbids renames between directories, which builds need.
pub(crate) fn detect_mechanism() -> Result<&'static str> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V2))
        .and_then(Ruleset::create)
        .ok()
        .context("children cannot be confined: Landlock (Linux 5.19 or later) is not available")?;
    Ok("Landlock")
}

impl Confiner {
    pub(crate) fn new(
        policy: &SandboxPolicy,
        namespaces: Option<&Namespaces>,
        working_directory: &Path,
    ) -> Result<Self> {
        detect_mechanism()?;
        let ruleset = Arc::new(create_ruleset(policy, namespaces)?);
        let isolation = namespaces.map(|namespaces| {
            (namespaces.clone(), Arc::new(MountPlan::new(policy, working_directory)))
        });
        Ok(Self { ruleset, isolation })
    }

    pub(crate) fn create_command(&self, program: &OsStr) -> Command {
        let (ruleset, isolation) = (Arc::clone(&self.ruleset), self.isolation.clone());
        let mut mount_sources =
            Vec::with_capacity(isolation.as_ref().map_or(0, |(_, plan)| plan.operation_count()));
        let is_root = nix::unistd::geteuid().is_root();
        let mut command = Command::new(program);
        // SAFETY: between fork and exec this only makes system calls, on descriptors that it owns.
        unsafe {
            command.pre_exec(move || {
                if let Some((namespaces, mount_plan)) = &isolation {
                    namespaces.enter()?;
                    mount_plan.apply(&mut mount_sources)?;
                }
                if is_root {
                    for capability in DROPPED_CAPABILITIES {
                        libc::prctl(libc::PR_CAPBSET_DROP, capability, 0, 0, 0);
                    }
                }
                nix::sys::prctl::set_no_new_privs()?;
                if libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) != 0 {
                    return Err(io::Error::last_os_error());
                }
                Ok(())
            });
        }
        command
    }
}

/// Every directory can be listed, because tools such as Bun open the workspace's ancestors.
fn create_ruleset(policy: &SandboxPolicy, namespaces: Option<&Namespaces>) -> Result<OwnedFd> {
    let handled_access = AccessFs::from_all(NEWEST_ABI) & !AccessFs::ReadDir;
    let write_access = handled_access & !make_bitflags!(AccessFs::{MakeChar | MakeBlock});
    let mut scopes = Scope::from_all(NEWEST_ABI);
    // Abstract sockets belong to a network namespace, where a gate may connect to a service's.
    if namespaces.and_then(Namespaces::get_network_namespace).is_some() {
        scopes.remove(Scope::AbstractUnixSocket);
    }
    let mut rules = Ruleset::default().handle_access(handled_access)?.scope(scopes)?.create()?;
    let hidden_paths: Vec<_> = policy.hidden.iter().map(PathBuf::as_path).collect();
    allow_path_except(&mut rules, Path::new("/"), &hidden_paths, READ_ACCESS)?;

    // Inside an allowed directory, a mount hides a path without preventing new siblings.
    let denied_paths = if namespaces.is_some() { &[][..] } else { &hidden_paths };
    for path in &policy.read {
        allow_path_except(&mut rules, path, denied_paths, READ_ACCESS)?;
    }
    let sources = policy.redirects.iter().map(|redirect| &redirect.source);
    let writable_paths = policy.write.iter().chain(sources).map(PathBuf::as_path);
    for path in writable_paths.chain(WRITABLE_DEVICES.map(Path::new)) {
        allow_path_except(&mut rules, path, denied_paths, write_access)?;
    }
    if namespaces.is_none() {
        // MSBuild binds `/tmp/MSBuild<pid>`, regardless of `TMPDIR`.
        allow_path(&mut rules, Path::new("/tmp"), AccessFs::MakeSock.into())?;
    }
    Option::from(rules).context("Landlock did not create a ruleset")
}

/// Allows `access` to `path`, except for the `denied_paths` under it.
fn allow_path_except(
    rules: &mut RulesetCreated,
    path: &Path,
    denied_paths: &[&Path],
    access: BitFlags<AccessFs>,
) -> Result<()> {
    let denied_descendants: Vec<_> = denied_paths
        .iter()
        .copied()
        .filter(|denied_path| denied_path.starts_with(path) && *denied_path != path)
        .collect();
    if denied_descendants.is_empty() {
        return allow_path(rules, path, access);
    }
    // A socket has no content, so only connections need per-entry rules. This permits new files in
    // a `/tmp` that contains an SSH agent's socket.
    let is_socket =
        |path: &&Path| path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket());
    if denied_descendants.iter().all(is_socket) {
        allow_path(rules, path, access & !AccessFs::ResolveUnix)?;
    }
    let depth = path.components().count();
    let denied_ancestor_names: Vec<_> =
        denied_descendants.iter().filter_map(|denied_path| denied_path.iter().nth(depth)).collect();
    let Ok(entries) = fs::read_dir(path) else {
        // A directory that cannot be listed may still be traversable.
        return (denied_ancestor_names.iter().map(|name| path.join(name)))
            .filter(|child_path| !denied_descendants.contains(&child_path.as_path()))
            .try_for_each(|child_path| {
                allow_path_except(rules, &child_path, &denied_descendants, access)
            });
    };
    for entry in entries.flatten() {
        // Access through a symlink is decided by the rule for its target.
        let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
        let path = entry.path();
        if is_link {
            continue;
        } else if !denied_ancestor_names.contains(&&*entry.file_name()) {
            allow_path(rules, &path, access)?;
        } else if !denied_descendants.contains(&path.as_path()) {
            allow_path_except(rules, &path, &denied_descendants, access)?;
        }
    }
    Ok(())
}

/// Does nothing if `path` does not exist.
fn allow_path(rules: &mut RulesetCreated, path: &Path, access: BitFlags<AccessFs>) -> Result<()> {
    let flags = libc::O_PATH | libc::O_NOFOLLOW;
    let Ok(file) = OpenOptions::new().read(true).custom_flags(flags).open(path) else {
        return Ok(());
    };
    rules
        .add_rule(PathBeneath::new(file, access))
        .with_context(|| format!("Landlock rejected a rule for {}", path.display()))?;
    Ok(())
}
