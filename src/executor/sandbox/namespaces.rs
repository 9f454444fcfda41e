//! The user and network namespaces that the processes of one step share.
//!
//! Descriptors keep them alive, so no process has to. The supervisor never enters them.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sched::{self, CloneFlags};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::sys::stat::Mode;
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{getegid, geteuid, write};

use super::mounts;
use crate::logging::LogError;
use crate::process::get_executable_path;

/// If this variable is `0`, children are confined by Landlock alone.
const NAMESPACES_VARIABLE: &str = "SHIPCTL_NAMESPACES";
/// Each refuses namespaces if it is 0, and is listed with a value that permits them.
const NAMESPACE_SYSCTLS: [(&str, u32); 4] = [
    ("kernel.unprivileged_userns_clone", 1),
    ("user.max_user_namespaces", 16384),
    ("user.max_mnt_namespaces", 16384),
    ("user.max_net_namespaces", 16384),
];
const HELPER_STACK_BYTES: usize = 128 * 1024;

#[derive(Clone, Debug)]
pub(crate) struct Namespaces(Arc<Descriptors>);

#[derive(Debug)]
struct Descriptors {
    /// `None` for a privileged user, who keeps access to the files of other users.
    user: Option<OwnedFd>,
    network: Option<OwnedFd>,
}

/// A network namespace whose only interface is its own loopback.
#[derive(Clone, Debug)]
pub(crate) struct NetworkNamespace(Namespaces);

impl Namespaces {
    /// Returns an error if this system refuses namespaces, or refuses mounts in them.
    pub(crate) fn create(has_private_network: bool) -> Result<Self> {
        ensure!(!are_namespaces_disabled(), "{NAMESPACES_VARIABLE} is 0");
        let mut flags = CloneFlags::CLONE_NEWNS;
        flags.set(CloneFlags::CLONE_NEWNET, has_private_network);
        (if geteuid().is_root() { create_descriptors(flags) } else { Err(Errno::EPERM) })
            .or_else(|_| create_descriptors(flags | CloneFlags::CLONE_NEWUSER))
            .map(|descriptors| Self(Arc::new(descriptors)))
            .context("this system refuses namespaces")
    }

    pub(crate) fn get_network_namespace(&self) -> Option<NetworkNamespace> {
        self.0.network.is_some().then(|| NetworkNamespace(self.clone()))
    }

    /// Moves the calling process, which must have one thread, into the namespaces.
    pub(super) fn enter(&self) -> nix::Result<()> {
        let mut descriptors = self.0.user.iter().chain(&self.0.network);
        descriptors.try_for_each(|descriptor| sched::setns(descriptor, CloneFlags::empty()))
    }
}

impl NetworkNamespace {
    /// Creates an unbound TCP socket that belongs to this namespace.
    pub(crate) fn create_socket(&self, is_ipv6: bool) -> io::Result<OwnedFd> {
        let family = if is_ipv6 { AddressFamily::Inet6 } else { AddressFamily::Inet };
        Ok(run_in_helper(CloneFlags::empty(), || {
            self.0.enter()?;
            socket(family, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)
        })?)
    }
}

/// Returns the one-time change that would permit namespaces, or `None` if they are permitted.
pub(crate) fn find_namespace_fix() -> Option<String> {
    Namespaces::create(true).err()?;
    if are_namespaces_disabled() {
        return Some(format!("unset {NAMESPACES_VARIABLE}"));
    }
    let executable = get_executable_path().ok_or_log("find the executable").unwrap_or_default();
    Some(select_namespace_fix(&executable, |name| {
        let path = Path::new("/proc/sys").join(name.replace('.', "/"));
        std::fs::read_to_string(path).ok()?.trim().parse().ok()
    }))
}

fn select_namespace_fix(executable: &Path, read_sysctl: impl Fn(&str) -> Option<u64>) -> String {
    if read_sysctl("kernel.apparmor_restrict_unprivileged_userns") == Some(1) {
        let profile = format!(
            "abi <abi/4.0>, profile shipctl \"{}\" flags=(unconfined) {{ userns, }}",
            executable.display()
        );
        return format!(
            "permit them once, for shipctl only: echo {} | sudo tee /etc/apparmor.d/shipctl && \
             sudo apparmor_parser -r /etc/apparmor.d/shipctl",
            shlex::try_quote(&profile).unwrap_or_default()
        );
    }
    match NAMESPACE_SYSCTLS.iter().find(|(name, _)| read_sysctl(name) == Some(0)) {
        Some((name, value)) => format!(
            "permit them once: echo {name}={value} | sudo tee -a /etc/sysctl.d/60-shipctl.conf && \
             sudo sysctl --system"
        ),
        None => "if this is a container, start it with `--security-opt seccomp=unconfined \
                 --security-opt apparmor=unconfined`"
            .into(),
    }
}

fn are_namespaces_disabled() -> bool {
    std::env::var_os(NAMESPACES_VARIABLE).is_some_and(|value| value == "0")
}

/// The mount namespace in `flags` only tests that mounts are permitted. Each process creates its
/// own.
fn create_descriptors(flags: CloneFlags) -> nix::Result<Descriptors> {
    let id_maps = [
        (c"/proc/self/setgroups", "deny".to_owned()),
        (c"/proc/self/uid_map", format!("{0} {0} 1", geteuid())),
        (c"/proc/self/gid_map", format!("{0} {0} 1", getegid())),
    ];
    let open_file = |path, flags| open(path, flags | OFlag::O_CLOEXEC, Mode::empty());
    let (descriptors, mount_namespace) = run_in_helper(flags, || {
        let mut descriptors = Descriptors { user: None, network: None };
        if flags.contains(CloneFlags::CLONE_NEWUSER) {
            for (path, content) in &id_maps {
                write(open_file(*path, OFlag::O_WRONLY)?, content.as_bytes())?;
            }
            descriptors.user = Some(open_file(c"/proc/self/ns/user", OFlag::O_RDONLY)?);
        }
        mounts::probe_mount_support()?;
        if flags.contains(CloneFlags::CLONE_NEWNET) {
            enable_loopback()?;
            descriptors.network = Some(open_file(c"/proc/self/ns/net", OFlag::O_RDONLY)?);
        }
        Ok((descriptors, open_file(c"/proc/self/ns/mnt", OFlag::O_RDONLY)?))
    })?;
    // Destroying a mount namespace waits for every CPU, which takes milliseconds under load.
    std::thread::Builder::new().spawn(move || drop(mount_namespace)).ok_or_log("spawn a thread");
    Ok(descriptors)
}

fn enable_loopback() -> nix::Result<()> {
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: all zeros is a valid `ifreq`, and the request only reads it.
    Errno::result(unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as libc::c_char, b'o' as libc::c_char]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)
    })
    .map(drop)
}

/// Runs `operation` in a process that shares this one's memory and descriptors, because a process
/// with several threads cannot enter a user namespace. `operation` may only make system calls.
fn run_in_helper<T>(flags: CloneFlags, operation: impl Fn() -> nix::Result<T>) -> nix::Result<T> {
    let mut result = Err(Errno::EINTR);
    let mut stack = vec![0; HELPER_STACK_BYTES];
    let flags = flags | CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK | CloneFlags::CLONE_FILES;
    let callback = Box::new(|| {
        result = operation();
        0
    });
    // SAFETY: `CLONE_VFORK` suspends this thread until the helper exits, so nothing else uses
    // `result` or `stack`. Without an exit signal, the helper is invisible to `waitpid(-1)`.
    let pid = unsafe { sched::clone(callback, &mut stack, flags, None) }?;
    while waitpid(pid, Some(WaitPidFlag::__WCLONE)) == Err(Errno::EINTR) {}
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fix_matches_the_setting_that_refuses_namespaces() {
        for (sysctl, value, expected) in [
            ("kernel.apparmor_restrict_unprivileged_userns", 1, "\"/opt/ship ctl\" flags="),
            ("user.max_user_namespaces", 0, "user.max_user_namespaces=16384"),
            ("user.max_user_namespaces", 100, "seccomp=unconfined"),
        ] {
            let fix = select_namespace_fix(Path::new("/opt/ship ctl"), |name| {
                (name == sysctl).then_some(value)
            });
            assert!(fix.contains(expected), "{fix}");
        }
    }
}
