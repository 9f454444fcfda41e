//! Hosts reached through the user's `ssh`. Each has one connection and a fixed number of slots.

use std::collections::{BTreeSet, HashMap};
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use super::connection::Connection;
use super::error::RemoteError;
use super::mutex::lock_ignoring_poison;
use super::protocol::{RequestBody, RequestScope};
use super::provider::{HostProvider, RemoteOptions, clean_remote_host};
use super::step::RemoteStep;
use crate::config::{CONFIG_FILE_NAME, SandboxConfig, SshConfig};
use crate::error::{self, HintExt, error_with_hint};
use crate::executor::file_system;
use crate::executor::job::{ChildJob, CleanupReport, RetainedWorkspace};
use crate::executor::source_repository::SourceRepository;
use crate::ids::{PlanId, StepKey, UnitRef};
use crate::logging::LogError;
use crate::process::spawn_command;
use crate::text;

/// ssh uses the first value of each option, so the user's `options` precede these.
const DEFAULT_SSH_OPTIONS: [&str; 6] = [
    "BatchMode=yes",
    "ConnectTimeout=20",
    "ServerAliveInterval=15",
    "ServerAliveCountMax=4",
    "RemoteCommand=none",
    "RequestTTY=no",
];
/// How long an unreachable host is skipped.
const UNREACHABLE_COOLDOWN: Duration = Duration::from_mins(1);
/// How long a connection failure is cached, so that concurrent children share one reconnection
/// attempt.
const FAILURE_CACHE_DURATION: Duration = Duration::from_millis(150);

pub(crate) struct SshProvider {
    config: SshConfig,
    source: SourceRepository,
    scope: RequestScope,
    hosts: Vec<SshHost>,
    slots: Mutex<SlotTable>,
    slot_freed: Condvar,
}

struct SshHost {
    name: String,
    slot_count: usize,
    /// Held while connecting.
    connect_lock: Mutex<()>,
    connection_state: Mutex<SshConnectionState>,
}

#[derive(Clone)]
enum SshConnectionState {
    Unopened,
    Open(Arc<Connection>),
    /// The time of the failure, its message, and whether it is permanent.
    Failed(Instant, String, bool),
}

#[derive(Default)]
struct SlotTable {
    /// The host of each step that occupies a slot.
    assigned: HashMap<StepKey, String>,
    /// Steps of a previous runner. They occupy slots until this runner has had time to reattach.
    inherited: HashMap<StepKey, String>,
    scanned_plans: BTreeSet<PlanId>,
}

impl SshProvider {
    pub(crate) fn new(
        config: &SshConfig,
        source: &SourceRepository,
        scope: RequestScope,
    ) -> Result<Self> {
        let is_invalid = |name: &&String| name.is_empty() || name.contains(char::is_whitespace);
        if config.hosts.is_empty() || config.hosts.keys().any(|name| is_invalid(&name)) {
            return Err(error_with_hint(
                format!("{CONFIG_FILE_NAME}: `executor.ssh.hosts` needs the name of each host"),
                "give each with its number of slots, as in `hosts: {me@build1: 8}`",
            ));
        }
        let create_host = |(name, slot_count): (&String, &std::num::NonZeroUsize)| SshHost {
            name: name.clone(),
            slot_count: slot_count.get(),
            connect_lock: Mutex::default(),
            connection_state: Mutex::new(SshConnectionState::Unopened),
        };
        Ok(Self {
            hosts: config.hosts.iter().map(create_host).collect(),
            config: config.clone(),
            source: source.clone(),
            scope,
            slots: Mutex::default(),
            slot_freed: Condvar::new(),
        })
    }

    fn find_host(&self, host_name: &str) -> Option<&SshHost> {
        self.hosts.iter().find(|host| host.name == host_name)
    }

    /// Reserves a slot, preferring `previous_host` because it has the unit's workspace.
    fn reserve_slot(
        &self,
        slots: &mut SlotTable,
        key: &StepKey,
        previous_host: Option<&str>,
    ) -> Option<&SshHost> {
        let all_unreachable = self.hosts.iter().all(SshHost::is_in_cooldown);
        let count_free_slots = |host: &SshHost| {
            let occupied = slots.assigned.values().chain(slots.inherited.values());
            host.slot_count.saturating_sub(occupied.filter(|name| **name == host.name).count())
        };
        let usable = self.hosts.iter().filter(|host| all_unreachable || !host.is_in_cooldown());
        let host = (usable.filter(|host| count_free_slots(host) > 0).rev())
            .max_by_key(|host| (previous_host == Some(&host.name), count_free_slots(host)))?;
        slots.assigned.insert(key.clone(), host.name.clone());
        Some(host)
    }

    fn load_inherited_slots(&self, slots: &mut SlotTable, unit: &UnitRef) {
        if slots.scanned_plans.insert(unit.plan.clone()) {
            let directory = self.source.unit_steps_directory(&self.scope.ledger_id, unit);
            for directory in file_system::list_directory(directory.parent().unwrap_or(&directory)) {
                let unfinished_steps = RemoteStep::load_all(&directory, |step_directory| {
                    !step_directory.result_path().exists()
                })
                .into_iter();
                let unfinished_steps =
                    unfinished_steps.filter(|step| !slots.assigned.contains_key(&step.job.key));
                slots.inherited.extend(unfinished_steps.map(|step| (step.job.key, step.host)));
            }
        }
    }

    fn get_connection(&self, host: &SshHost) -> Result<Arc<Connection>, RemoteError> {
        let _guard = lock_ignoring_poison(&host.connect_lock);
        let state = lock_ignoring_poison(&host.connection_state).clone();
        match state {
            SshConnectionState::Open(connection) if connection.is_open() => return Ok(connection),
            SshConnectionState::Failed(failure_time, cause, is_permanent)
                if failure_time.elapsed() < FAILURE_CACHE_DURATION =>
            {
                return Err(if is_permanent {
                    RemoteError::Permanent
                } else {
                    RemoteError::Transient
                }(anyhow!(cause)));
            }
            _ => {}
        }
        let result = self
            .open_connection(&host.name)
            .inspect_err(|error| tracing::debug!(host = host.name, "cannot connect: {error}"));
        let failed_state = |error, is_permanent| {
            SshConnectionState::Failed(Instant::now(), error::format_with_hint(error), is_permanent)
        };
        *lock_ignoring_poison(&host.connection_state) = match &result {
            Ok(connection) => SshConnectionState::Open(Arc::clone(connection)),
            Err(RemoteError::Transient(error)) => failed_state(error, false),
            Err(RemoteError::Permanent(error)) => failed_state(error, true),
            Err(RemoteError::HostLost(_)) => SshConnectionState::Unopened,
        };
        result
    }

    fn open_connection(&self, name: &str) -> Result<Arc<Connection>, RemoteError> {
        let quote = |word| shlex::try_quote(word).map(String::from);
        let program = match self.config.program.strip_prefix("~/") {
            Some(rest) => format!("~/{}", quote(rest)?),
            None => quote(&self.config.program)?,
        };
        let mut stderr_file = tempfile::tempfile()?;
        let mut ssh = Command::new("ssh");
        // Disable agent and X11 forwarding, regardless of the user's ssh config.
        ssh.args(&self.config.options).args(["-a", "-x"]);
        ssh.args(DEFAULT_SSH_OPTIONS.into_iter().flat_map(|option| ["-o", option]));
        ssh.args(["--", name, &format!("exec {program} serve")]);
        ssh.current_dir(self.source.resolve_path("".as_ref()));
        // A separate process group lets ssh survive Ctrl-C, to deliver the stop and download the
        // work.
        ssh.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr_file.try_clone()?)
            .process_group(0);
        tracing::debug!(host = name, program, "connecting over ssh");
        let mut child = spawn_command(&mut ssh)
            .context("cannot run ssh")
            .with_hint("install OpenSSH's client")?;
        let (input, output) =
            child.stdin.take().zip(child.stdout.take()).context("cannot open the pipes of ssh")?;
        let open_result = Connection::open(name, &self.scope, output, input).transpose();
        if let Some(open_result) = open_result {
            thread::spawn(move || child.wait());
            return open_result;
        }
        let (status, mut stderr_bytes) = (child.wait()?, Vec::new());
        stderr_file.rewind().and_then(|()| stderr_file.read_to_end(&mut stderr_bytes))?;
        Err(classify_ssh_failure(
            name,
            &self.config.program,
            status,
            &String::from_utf8_lossy(&stderr_bytes),
        ))
    }

    /// Runs `operation` on all hosts concurrently.
    fn run_on_all_hosts<T: Send>(
        &self,
        operation: impl Fn(&Connection) -> Result<T, RemoteError> + Sync,
    ) -> Vec<(&SshHost, Result<T, RemoteError>)> {
        thread::scope(|scope| {
            let operation = &operation;
            let spawn_for_host =
                |host| (host, scope.spawn(move || operation(&*self.get_connection(host)?)));
            let threads: Vec<_> = self.hosts.iter().map(spawn_for_host).collect();
            let panic_error = |_| Err(anyhow!("the connection thread panicked").into());
            threads
                .into_iter()
                .map(|(host, handle)| (host, handle.join().unwrap_or_else(panic_error)))
                .collect()
        })
    }
}

impl HostProvider for SshProvider {
    fn get_options(&self) -> RemoteOptions {
        let SshConfig { checkpoint_interval, connect_timeout, env, .. } = self.config.clone();
        RemoteOptions {
            checkpoint_interval,
            connect_timeout,
            history_depth: None,
            forwarded_variables: env,
        }
    }

    /// An unreachable host is not an error if another host is reachable.
    fn check_hosts(&self, sandbox: &SandboxConfig) -> Result<String> {
        let (mut descriptions, mut connect_errors) = (Vec::new(), Vec::new());
        for (host, result) in self.run_on_all_hosts(|connection| {
            connection.send_request::<String>(RequestBody::CheckSandbox(sandbox.clone()))
        }) {
            let SshHost { name, slot_count, .. } = host;
            match result {
                Ok(sandbox_description) => descriptions.push(format!(
                    "{name} ({slot_count} at once, {})",
                    text::truncate_to_line(&sandbox_description, 80)
                )),
                Err(RemoteError::Transient(error)) => {
                    descriptions.push(format!("{name} (unreachable: {error:#})"));
                    connect_errors.push(error.context(format!("cannot reach {name}")));
                }
                Err(remote_error) => {
                    return Err(remote_error.into_error().context(format!("cannot use {name}")));
                }
            }
        }
        if connect_errors.len() == self.hosts.len() {
            return Err(connect_errors.remove(0))
                .with_hint("check that `ssh` can log in there with no prompt");
        }
        Ok(format!("over ssh on {}", descriptions.join(", ")))
    }

    fn select_host(&self, job: &ChildJob, is_still_needed: &dyn Fn() -> bool) -> Option<String> {
        let key = &job.key;
        let steps_directory = self.source.unit_steps_directory(&self.scope.ledger_id, &key.owner);
        let previous_host =
            RemoteStep::load_all(&steps_directory, |_| true).pop().map(|step| step.host);
        let mut slots = lock_ignoring_poison(&self.slots);
        self.load_inherited_slots(&mut slots, &key.owner);
        while is_still_needed() {
            let Some(host) = self.reserve_slot(&mut slots, key, previous_host.as_deref()) else {
                tracing::debug!(step = %key, "waiting for a free slot");
                let wait_result = self.slot_freed.wait_timeout(slots, UNREACHABLE_COOLDOWN);
                let timeout;
                (slots, timeout) = wait_result.unwrap_or_else(PoisonError::into_inner);
                if timeout.timed_out() {
                    slots.inherited.clear();
                }
                continue;
            };
            drop(slots);
            // If every host is unreachable, the step waits for this one.
            let are_all_unreachable = || self.hosts.iter().all(SshHost::is_in_cooldown);
            if are_all_unreachable() || self.get_connection(host).is_ok() || are_all_unreachable() {
                return Some(host.name.clone());
            }
            self.release_slot(key);
            slots = lock_ignoring_poison(&self.slots);
        }
        None
    }

    fn connect_to_host(&self, step: &RemoteStep) -> Result<Arc<Connection>, RemoteError> {
        let host_lost_error =
            || RemoteError::HostLost(format!("{} is no longer in `executor.ssh.hosts`", step.host));
        let host = self.find_host(&step.host).ok_or_else(host_lost_error)?;
        let mut slots = lock_ignoring_poison(&self.slots);
        slots.inherited.remove(&step.job.key);
        slots.assigned.insert(step.job.key.clone(), host.name.clone());
        drop(slots);
        self.get_connection(host)
    }

    fn notify_step(&self, key: &StepKey) -> Option<Arc<Connection>> {
        let host_name = lock_ignoring_poison(&self.slots).assigned.get(key).cloned();
        self.slot_freed.notify_all();
        self.find_host(&host_name?)?.get_open_connection()
    }

    fn delete_step(&self, step: &RemoteStep) -> Result<(), RemoteError> {
        let Some(host) = self.find_host(&step.host) else { return Ok(()) };
        host.get_open_connection()
            .context("not connected")?
            .send_request(RequestBody::DeleteStep(step.job.key.clone()))
    }

    fn release_slot(&self, key: &StepKey) {
        let mut slots = lock_ignoring_poison(&self.slots);
        slots.assigned.remove(key);
        slots.inherited.remove(key);
        self.slot_freed.notify_all();
    }

    fn release_workspace(&self, unit: &UnitRef, steps: &[RemoteStep]) -> Result<bool> {
        let used_hosts =
            self.hosts.iter().filter(|host| steps.iter().any(|step| step.host == host.name));
        let release_on_host = |host| {
            self.get_connection(host)?
                .send_request::<bool>(RequestBody::ReleaseWorkspace(unit.clone()))
        };
        Ok(used_hosts
            .filter(|host| {
                host.is_in_cooldown()
                    || !release_on_host(host)
                        .ok_or_log(format_args!("release a workspace on {}", host.name))
                        .unwrap_or(false)
            })
            .count()
            == 0)
    }

    fn release_workspaces(
        &self,
        should_keep: &dyn Fn(&UnitRef) -> bool,
    ) -> Result<(), RemoteError> {
        for connection in self.hosts.iter().filter_map(SshHost::get_open_connection) {
            for unit in connection
                .send_request::<Vec<UnitRef>>(RequestBody::ListUnits)?
                .into_iter()
                .filter(|unit| !should_keep(unit))
            {
                connection.send_request::<bool>(RequestBody::ReleaseWorkspace(unit))?;
            }
        }
        Ok(())
    }

    fn clean_hosts(&self, should_keep: &dyn Fn(&UnitRef) -> bool) -> Result<CleanupReport> {
        let mut report = CleanupReport::default();
        for host in &self.hosts {
            match self
                .get_connection(host)
                .and_then(|connection| clean_remote_host(&connection, &host.name, should_keep))
            {
                Ok(host_report) => report.extend(host_report),
                Err(remote_error) => {
                    let reason = error::format_with_hint(&remote_error.into_error());
                    report.retained.push(RetainedWorkspace { location: host.name.clone(), reason });
                }
            }
        }
        Ok(report)
    }
}

impl SshHost {
    fn is_in_cooldown(&self) -> bool {
        matches!(*lock_ignoring_poison(&self.connection_state), SshConnectionState::Failed(failure_time, ..) if failure_time.elapsed() < UNREACHABLE_COOLDOWN)
    }

    fn get_open_connection(&self) -> Option<Arc<Connection>> {
        let SshConnectionState::Open(connection) =
            lock_ignoring_poison(&self.connection_state).clone()
        else {
            return None;
        };
        Some(connection).filter(|connection| connection.is_open())
    }
}

/// ssh exits with 255 for its own errors, and otherwise with the remote command's status.
fn classify_ssh_failure(
    host: &str,
    program: &str,
    status: ExitStatus,
    stderr: &str,
) -> RemoteError {
    let cause = text::truncate_to_line(text::take_tail(stderr, 300), 300);
    let permanent_error = |hint: String| RemoteError::Permanent(error_with_hint(&cause, hint));
    match status.code() {
        Some(255) if stderr.contains("Host key verification failed") => {
            permanent_error(format!("run `ssh {host}` once yourself, and check its key"))
        }
        Some(255) if stderr.contains("Permission denied") => permanent_error(format!(
            "make `ssh {host}` work with no prompt, as with a key in your agent"
        )),
        Some(255) if stderr.contains("onfiguration option") || stderr.contains("usage: ssh") => {
            permanent_error("correct your ssh settings, or `executor.ssh.options`".into())
        }
        Some(255) | None if cause.is_empty() => {
            RemoteError::Transient(anyhow!("ssh exited with {status}"))
        }
        Some(255) | None => RemoteError::Transient(anyhow!(cause)),
        Some(_) => RemoteError::Permanent(error_with_hint(
            format!("`{program} serve` failed on {host} ({status}): {cause}"),
            "install this version of shipctl there, and give its path as `executor.ssh.program`",
        )),
    }
}
