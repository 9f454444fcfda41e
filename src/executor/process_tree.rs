//! Finds all processes of a child. No pid is stored, so a reused pid is never signalled.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::logging::LogError;

/// Every process of a child inherits this variable, set to the marker in the supervisor's spec.
pub(crate) const MARKER_VARIABLE: &str = "SHIPCTL_CHILD";

/// Returns the descendants of the calling supervisor, and all other processes that have `marker`.
pub(crate) fn find_child_processes(marker: &str) -> Vec<Pid> {
    find_processes(marker, Some(sysinfo::Pid::from_u32(std::process::id())))
}

pub(crate) fn send_signal(pids: &[Pid], signal: Signal) {
    for &pid in pids {
        tracing::debug!(%pid, %signal, "sending a signal");
        kill(pid, signal).ok_or_log(format_args!("signal process {pid}"));
    }
}

/// Kills the processes that a dead supervisor left running. They are not children of this process,
/// so their exit must be polled.
pub(crate) fn kill_orphans(marker: &str) {
    kill_until_none_remain(|| find_processes(marker, None));
}

/// Kills the processes that `find_child_processes` returns, on a system without subreapers.
pub(crate) fn kill_child_processes(marker: &str) {
    kill_until_none_remain(|| find_child_processes(marker));
}

fn kill_until_none_remain(find_remaining: impl Fn() -> Vec<Pid>) {
    let deadline = Instant::now() + Duration::from_secs(10);
    loop {
        let orphans = find_remaining();
        if orphans.is_empty() || Instant::now() > deadline {
            return;
        }
        send_signal(&orphans, Signal::SIGKILL);
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Sends SIGTERM to the supervisor with `marker`, for when its step directory is unavailable. The
/// supervisor stops its child and saves the work.
pub(crate) fn terminate_supervisor(marker: &str) {
    let system = scan_processes(ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always));
    for (pid, process) in system.iter().flat_map(System::processes) {
        if matches!(process.cmd(), [_, subcommand, _, last_argument] if subcommand == "supervise" && last_argument == marker)
        {
            send_signal(&[to_nix_pid(*pid)], Signal::SIGTERM);
        }
    }
}

/// A process that cleared its environment is found through its parent or its session, which no
/// process outside the child can join.
fn find_processes(marker: &str, supervisor: Option<sysinfo::Pid>) -> Vec<Pid> {
    let system = scan_processes(ProcessRefreshKind::nothing().with_environ(UpdateKind::Always));
    let Some(system) = system else { return Vec::new() };
    let marker_entry = OsString::from(format!("{MARKER_VARIABLE}={marker}"));
    let processes = system.processes();
    let marked: Vec<_> =
        processes.values().filter(|process| process.environ().contains(&marker_entry)).collect();
    // macOS hides the environment of system programs such as `/bin/sh`, and reparents orphans to
    // launchd, so only their session identifies them. Its id is the supervisor's pid.
    let sessions: HashSet<_> =
        marked.iter().filter_map(|process| process.session_id()).chain(supervisor).collect();

    let mut children = HashMap::<_, Vec<_>>::new();
    let mut queue: Vec<_> = marked.iter().map(|process| process.pid()).chain(supervisor).collect();
    for process in processes.values() {
        children.entry(process.parent()).or_default().push(process.pid());
        if process.session_id().is_some_and(|session| sessions.contains(&session)) {
            queue.push(process.pid());
        }
    }
    let mut found_pids = HashSet::new();
    while let Some(pid) = queue.pop() {
        if found_pids.insert(pid) {
            queue.extend(children.remove(&Some(pid)).unwrap_or_default());
        }
    }
    let is_alive = |pid: &_| {
        processes.get(pid).is_some_and(|process| process.status() != ProcessStatus::Zombie)
    };
    found_pids
        .into_iter()
        .filter(is_alive)
        .map(to_nix_pid)
        .filter(|&pid| pid != Pid::this())
        .collect()
}

fn scan_processes(refresh_kind: ProcessRefreshKind) -> Option<System> {
    let mut system = System::new().ok_or_log("list the processes")?;
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, refresh_kind.without_tasks());
    Some(system)
}

fn to_nix_pid(pid: sysinfo::Pid) -> Pid {
    Pid::from_raw(pid.as_u32().cast_signed())
}
