//! Runs one process at a time within the lease, until all of its descendants have exited.
//! While services run, only the process's group is stopped with it, and the rest with the services.
//!
//! Threads convert each blocking call to an event, and one loop waits for the next event or
//! deadline. Deadlines use the monotonic clock, which does not advance during system sleep.

use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::Signal::{self, SIGKILL, SIGTERM};
use nix::sys::signal::killpg;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::background_process::BackgroundProcess;
use super::early_exit::EarlyExit;
use super::output::{LineSplitter, TailBuffer};
use super::wakeup;
use crate::agent::{Activity, Session, SessionAction};
use crate::error::HintExt;
use crate::executor::child_log::ChildLog;
use crate::executor::job::StopMode;
use crate::executor::process_tree;
use crate::executor::step_directory::{InboxMessage, StepDirectory};
use crate::executor::supervisor_spec::SupervisorSpec;
use crate::logging::LogError;
use crate::model::ChildExit;
use crate::process;

const LEASE_WARNING_PERIOD: Duration = Duration::from_mins(3);
const LEASE_WARNING_MESSAGE: &str = "Your time is nearly over: three minutes are left. Start nothing new. Leave \
                       the work in a state that another can continue, and give your result now.";
/// The time allowed for an agent to exit after a stop request, and for processes to exit after
/// SIGTERM.
const STOP_REQUEST_GRACE_PERIOD: Duration = Duration::from_secs(5);
const SIGTERM_GRACE_PERIOD: Duration = Duration::from_secs(2);
/// A process can fork between the scan and the signal, so SIGKILL is repeated. Only a process in
/// uninterruptible sleep reaches `MAX_KILL_ATTEMPTS`.
const KILL_RETRY_INTERVAL: Duration = Duration::from_millis(100);
const MAX_KILL_ATTEMPTS: u32 = 100;
/// Longer than the 10 seconds that Docker gives a container to stop.
const SERVICE_GRACE_PERIOD: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(25);
const MAX_EVENT_BYTES: usize = 8_000_000;
const MAX_LINE_BYTES: usize = 64_000;

pub(crate) struct ProcessMonitor {
    pub log: ChildLog,
    /// The numbers of the replies that were delivered to the agent.
    pub delivered_replies: Vec<u32>,
    step_directory: StepDirectory,
    marker: String,
    events: Receiver<MonitorEvent>,
    sender: SyncSender<MonitorEvent>,
    start_time: Instant,
    lease: Duration,
    stop_request: Option<(ChildExit, StopMode)>,
    pending_replies: Vec<(u32, String)>,
    /// Incremented for each process, so that events from an earlier process are ignored.
    process_generation: u32,
    /// The process group of the current process.
    process_group: Option<Pid>,
    background_processes: Vec<BackgroundProcess>,
}

pub(crate) struct ProcessResult {
    pub status: ExitStatus,
    /// The tail of an agent's stderr, or of the combined output of any other process.
    pub tail: String,
    /// The reason why the supervisor stopped the process, if it did.
    pub forced_exit: Option<ChildExit>,
}

enum MonitorEvent {
    Wakeup,
    Process(u32, ProcessEvent),
}

enum ProcessEvent {
    /// An empty chunk is the end of the stream.
    Output(OutputStream, Vec<u8>),
    /// The main process exited. The flag is true if descendants may still be running.
    Exited(ExitStatus, bool),
    AllExited,
}

#[derive(Clone, Copy)]
enum OutputStream {
    /// An agent's stdout.
    AgentEvents,
    Text,
}

/// The progress of a process's shutdown.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum ShutdownStage {
    Running,
    StopRequested,
    Terminated,
    Killed(u32),
}

struct RunningProcess<'a> {
    session: Option<&'a mut dyn Session>,
    stdin: Option<Sender<String>>,
    event_lines: LineSplitter,
    text_lines: LineSplitter,
    tail: TailBuffer,
    open_streams: u8,
    status: Option<ExitStatus>,
    all_exited: bool,
    forced_exit: Option<ChildExit>,
    /// True once the session has returned a stop action.
    is_session_finished: bool,
    stage: ShutdownStage,
    /// When to enter the next stage; in `Running`, when to send the lease warning.
    stage_deadline: Option<Instant>,
}

impl ProcessMonitor {
    pub(crate) fn new(
        step_directory: &StepDirectory,
        spec: &SupervisorSpec,
        log: ChildLog,
    ) -> Result<Self> {
        // The bounded channel applies backpressure to a child that writes faster than it is read.
        let (sender, events) = mpsc::sync_channel(8);
        let wakeup_sender = sender.clone();
        wakeup::spawn_listener(move || drop(wakeup_sender.send(MonitorEvent::Wakeup)))?;
        Ok(Self {
            log,
            delivered_replies: Vec::new(),
            step_directory: step_directory.clone(),
            marker: spec.marker.clone(),
            events,
            sender,
            start_time: Instant::now(),
            lease: spec.job.lease,
            stop_request: None,
            pending_replies: Vec::new(),
            process_generation: 0,
            process_group: None,
            background_processes: Vec::new(),
        })
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.start_time.elapsed()
    }

    pub(crate) fn create_waker(&self) -> Waker {
        wakeup::create_waker()
    }

    pub(crate) fn get_remaining_lease(&self) -> Duration {
        self.lease.saturating_sub(self.elapsed())
    }

    /// Fails with an [`EarlyExit`] after a stop request, or once the lease has expired.
    pub(crate) fn check_stop_request(&mut self) -> Result<()> {
        self.read_inbox();
        self.check_lease();
        self.stop_request.as_ref().map_or(Ok(()), |(exit, _)| Err(EarlyExit(exit.clone()).into()))
    }

    /// Sleeps for `duration`, unless [`Self::check_stop_request`] fails first.
    pub(crate) fn sleep(&mut self, duration: Duration) -> Result<()> {
        self.log.flush();
        let deadline = Instant::now() + duration;
        while let Some(timeout) = deadline.checked_duration_since(Instant::now()) {
            self.check_stop_request()?;
            drop(self.events.recv_timeout(timeout.min(self.get_remaining_lease())));
        }
        Ok(())
    }

    /// Sleeps for one polling interval, which does not count as elapsed time.
    pub(crate) fn sleep_outside_lease(&mut self) -> Result<()> {
        let sleep_start = Instant::now();
        self.sleep(POLL_INTERVAL)?;
        self.start_time += sleep_start.elapsed();
        Ok(())
    }

    /// Spawns a process that runs until [`Self::stop_background_processes`].
    pub(super) fn spawn_background_process(
        &mut self,
        mut command: Command,
    ) -> Result<BackgroundProcess> {
        let (reader, writer) = std::io::pipe()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let process = BackgroundProcess::new(spawn_in_group(command)?.id().cast_signed(), reader);
        self.background_processes.retain(|process| process.status.get().is_none());
        self.background_processes.push(process.clone());
        Ok(process)
    }

    /// Stops the background processes, and every other process that outlived its parent meanwhile.
    pub(super) fn stop_background_processes(&mut self) {
        if std::mem::take(&mut self.background_processes).is_empty() {
            return;
        }
        self.signal_processes(SIGTERM);
        let kill_time = Instant::now() + SERVICE_GRACE_PERIOD;
        let mut kill_count = 0;
        while kill_count < MAX_KILL_ATTEMPTS
            && !process_tree::find_child_processes(&self.marker).is_empty()
        {
            self.read_inbox();
            if Instant::now() >= kill_time
                || matches!(self.stop_request, Some((_, StopMode::Immediate)))
            {
                self.signal_processes(SIGKILL);
                kill_count += 1;
            }
            drop(self.events.recv_timeout(POLL_INTERVAL));
        }
        while waitpid(None, Some(WaitPidFlag::WNOHANG))
            .is_ok_and(|status| status != WaitStatus::StillAlive)
        {}
    }

    /// Signals every process of the child, or only the current process group while services run.
    fn signal_processes(&self, signal: Signal) {
        if self.background_processes.is_empty() {
            process_tree::send_signal(&process_tree::find_child_processes(&self.marker), signal);
        } else if let Some(process_group) = self.process_group {
            killpg(process_group, signal).ok_or_log("signal the process group");
        }
    }

    /// Runs `command` to completion. For an agent, `agent` holds its session and initial actions.
    pub(crate) fn run_process(
        &mut self,
        command: Command,
        agent: Option<(&mut dyn Session, Vec<SessionAction>)>,
    ) -> Result<ProcessResult> {
        let (session, initial_actions) = agent.unzip();
        let stdin = self.spawn_process(command, session.is_some())?;
        // Skip the warning for a short lease, where it would leave the agent no time to work.
        let warning_offset = self
            .lease
            .checked_sub(LEASE_WARNING_PERIOD)
            .filter(|offset| *offset >= LEASE_WARNING_PERIOD);
        let mut process = RunningProcess {
            open_streams: if session.is_some() { 2 } else { 1 },
            session,
            stdin,
            event_lines: LineSplitter::new(MAX_EVENT_BYTES),
            text_lines: LineSplitter::new(MAX_LINE_BYTES),
            tail: TailBuffer::default(),
            status: None,
            all_exited: false,
            forced_exit: None,
            is_session_finished: false,
            stage: ShutdownStage::Running,
            stage_deadline: warning_offset.and_then(|offset| self.start_time.checked_add(offset)),
        };
        process.apply_actions(initial_actions.unwrap_or_default(), &mut self.log);
        self.run_event_loop(&mut process);

        let tail = process.tail.to_redacted_text(&self.log.secrets);
        self.log.finish_output(&tail);
        self.log.flush();
        let status = process.status.unwrap_or(ExitStatus::from_raw(SIGKILL as i32));
        Ok(ProcessResult { status, tail, forced_exit: process.forced_exit })
    }

    fn run_event_loop(&mut self, process: &mut RunningProcess) {
        while process.stage < ShutdownStage::Killed(MAX_KILL_ATTEMPTS) {
            self.check_lease();
            process.call_session(&mut self.log, |session| Some(session.poll_actions()));
            self.advance_shutdown(process);
            self.log.flush();
            // While services run, a daemon that left the process group can keep a stream open.
            let is_output_abandoned =
                !self.background_processes.is_empty() && process.stage > ShutdownStage::Killed(1);
            if process.all_exited && (process.open_streams == 0 || is_output_abandoned) {
                return;
            }
            let lease_timeout = self.stop_request.is_none().then(|| self.get_remaining_lease());
            let stage_timeout = process
                .stage_deadline
                .map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let timeout =
                lease_timeout.into_iter().chain(stage_timeout).min().unwrap_or(Duration::MAX);
            match self.events.recv_timeout(timeout) {
                Ok(MonitorEvent::Wakeup) => self.read_inbox(),
                Ok(MonitorEvent::Process(process_generation, event))
                    if process_generation == self.process_generation =>
                {
                    self.handle_process_event(process, event);
                }
                _ => {}
            }
        }
    }

    fn handle_process_event(&mut self, process: &mut RunningProcess, event: ProcessEvent) {
        match event {
            ProcessEvent::Output(stream, chunk) => {
                process.handle_output(stream, &chunk, &mut self.log)
            }
            ProcessEvent::AllExited => process.all_exited = true,
            ProcessEvent::Exited(status, has_remaining_processes) => {
                tracing::debug!(%status, has_remaining_processes, "the main process exited");
                process.status = Some(status);
                if process.stage < ShutdownStage::Terminated {
                    process.enter_stage(ShutdownStage::Terminated, SIGTERM_GRACE_PERIOD);
                    if has_remaining_processes {
                        self.signal_processes(SIGTERM);
                    }
                }
            }
        }
    }

    /// Delivers replies and the lease warning, or advances the shutdown to its next stage when that
    /// is due.
    fn advance_shutdown(&mut self, process: &mut RunningProcess) {
        let is_due = process.stage_deadline.is_some_and(|deadline| deadline <= Instant::now());
        let is_immediate = matches!(self.stop_request, Some((_, StopMode::Immediate)));
        if process.stage == ShutdownStage::Running {
            if self.stop_request.is_none() && !process.is_session_finished {
                return self.deliver_messages(process, is_due);
            }
            process.forced_exit = self.stop_request.as_ref().map(|(exit, _)| exit.clone());
            if !is_immediate
                && process.call_session(&mut self.log, |session| session.request_stop())
            {
                return process
                    .enter_stage(ShutdownStage::StopRequested, STOP_REQUEST_GRACE_PERIOD);
            }
        }
        let (stage, signal, grace_period) = match process.stage {
            ShutdownStage::Killed(attempt_count) if is_due => {
                (ShutdownStage::Killed(attempt_count + 1), SIGKILL, KILL_RETRY_INTERVAL)
            }
            ShutdownStage::Killed(_) => return,
            _ if is_immediate => (ShutdownStage::Killed(1), SIGKILL, KILL_RETRY_INTERVAL),
            ShutdownStage::Running => (ShutdownStage::Terminated, SIGTERM, SIGTERM_GRACE_PERIOD),
            ShutdownStage::StopRequested if is_due => {
                (ShutdownStage::Terminated, SIGTERM, SIGTERM_GRACE_PERIOD)
            }
            ShutdownStage::Terminated if is_due => {
                (ShutdownStage::Killed(1), SIGKILL, KILL_RETRY_INTERVAL)
            }
            ShutdownStage::StopRequested | ShutdownStage::Terminated => return,
        };
        self.signal_processes(signal);
        process.enter_stage(stage, grace_period);
    }

    fn deliver_messages(&mut self, process: &mut RunningProcess, is_warning_due: bool) {
        if is_warning_due {
            process.stage_deadline = None;
            if process
                .call_session(&mut self.log, |session| session.send_message(LEASE_WARNING_MESSAGE))
            {
                self.log.add_note("warned the agent that its lease expires in 3 minutes");
            }
        }
        self.pending_replies.retain(|(number, text)| {
            let is_delivered = self.delivered_replies.contains(number)
                || process.call_session(&mut self.log, |session| session.send_message(text));
            if is_delivered && !self.delivered_replies.contains(number) {
                self.delivered_replies.push(*number);
            }
            !is_delivered
        });
    }

    fn read_inbox(&mut self) {
        self.pending_replies.clear();
        for message in self.step_directory.read_messages() {
            match message {
                InboxMessage::Stop(mode) => self.request_stop(ChildExit::Stopped, mode),
                InboxMessage::Reply { number, text } => self.pending_replies.push((number, text)),
            }
        }
        if wakeup::is_termination_requested() {
            let cause = "its supervisor received a termination signal, as at a system shutdown";
            self.request_stop(ChildExit::Crashed(cause.into()), StopMode::Graceful);
        }
    }

    fn check_lease(&mut self) {
        if self.elapsed() >= self.lease {
            self.request_stop(ChildExit::TimedOut, StopMode::Graceful);
        }
    }

    /// Keeps the first `exit`. The mode can only change from graceful to immediate.
    fn request_stop(&mut self, exit: ChildExit, mode: StopMode) {
        let (_, current_mode) = self.stop_request.get_or_insert_with(|| {
            tracing::debug!(reason = exit.as_str(), ?mode, "stopping the child");
            (exit, mode)
        });
        if mode == StopMode::Immediate {
            *current_mode = mode;
        }
    }

    /// Spawns the process and its I/O threads. For an agent, returns the sender for its stdin.
    fn spawn_process(
        &mut self,
        mut command: Command,
        is_agent: bool,
    ) -> Result<Option<Sender<String>>> {
        let (text_reader, text_writer) = std::io::pipe()?;
        if is_agent {
            command.stdin(Stdio::piped()).stdout(Stdio::piped());
        } else {
            command.stdin(Stdio::null()).stdout(text_writer.try_clone()?);
        }
        command.stderr(text_writer);
        let mut child = spawn_in_group(command)?;

        self.process_generation += 1;
        let (sender, process_generation) = (self.sender.clone(), self.process_generation);
        let send_event =
            move |event| drop(sender.send(MonitorEvent::Process(process_generation, event)));
        spawn_output_reader(text_reader, OutputStream::Text, send_event.clone());
        if let Some(stdout) = child.stdout.take() {
            spawn_output_reader(stdout, OutputStream::AgentEvents, send_event.clone());
        }
        let (main_pid, marker) = (child.id().cast_signed(), self.marker.clone());
        self.process_group = Some(Pid::from_raw(main_pid));
        let background_processes = self.background_processes.clone();
        thread::spawn(move || reap_processes(main_pid, &marker, &background_processes, send_event));
        Ok(child.stdin.take().map(spawn_stdin_writer))
    }
}

impl RunningProcess<'_> {
    fn enter_stage(&mut self, stage: ShutdownStage, grace_period: Duration) {
        tracing::debug!(?stage, ?grace_period, "entered a shutdown stage");
        (self.stage, self.stage_deadline) = (stage, Some(Instant::now() + grace_period));
    }

    fn handle_output(&mut self, stream: OutputStream, chunk: &[u8], log: &mut ChildLog) {
        self.open_streams -= u8::from(chunk.is_empty());
        match (stream, &mut self.session) {
            (OutputStream::AgentEvents, Some(session)) => {
                let mut actions = Vec::new();
                self.event_lines
                    .push_chunk(chunk, |line| actions.extend(session.handle_stdout_line(line)));
                self.apply_actions(actions, log);
            }
            _ => {
                self.tail.push_chunk(chunk);
                if log.accepts_output() {
                    self.text_lines.push_chunk(chunk, |line| {
                        log.add_activity(&Activity::Output { text: line.into() })
                    });
                }
            }
        }
    }

    /// Runs `call` on the session, if there is one, and applies its actions. Returns false if it
    /// gave `None`.
    fn call_session(
        &mut self,
        log: &mut ChildLog,
        call: impl FnOnce(&mut dyn Session) -> Option<Vec<SessionAction>>,
    ) -> bool {
        let actions = self.session.as_mut().and_then(|session| call(&mut **session));
        actions.map(|actions| self.apply_actions(actions, log)).is_some()
    }

    fn apply_actions(&mut self, actions: Vec<SessionAction>, log: &mut ChildLog) {
        for action in actions {
            match action {
                SessionAction::WriteStdin(text) => {
                    drop(self.stdin.as_ref().map(|stdin| stdin.send(text)))
                }
                SessionAction::CloseStdin => self.stdin = None,
                SessionAction::Stop => self.is_session_finished = true,
                SessionAction::Log(activity) => log.add_activity(&activity),
            }
        }
    }
}

fn spawn_in_group(mut command: Command) -> Result<Child> {
    // In a separate process group, a child's `kill 0` does not signal the supervisor.
    command.process_group(0);
    // Terminate the process if the supervisor is killed, since nothing else enforces the lease.
    #[cfg(target_os = "linux")]
    // SAFETY: between fork and exec this makes one system call.
    unsafe {
        command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(SIGTERM)?));
    }
    let child = process::spawn_command(&mut command)
        .with_context(|| format!("cannot run {}", command.get_program().display()))
        .with_hint("check that it is installed and executable where children run")?;
    // The arguments are not logged, because an agent's may contain its prompt.
    tracing::debug!(program = %command.get_program().display(), pid = child.id(), "spawned a process");
    Ok(child)
}

fn spawn_output_reader(
    mut pipe: impl Read + Send + 'static,
    stream: OutputStream,
    send_event: impl Fn(ProcessEvent) + Send + 'static,
) {
    thread::spawn(move || {
        let mut buffer = vec![0; 65_536];
        loop {
            let byte_count =
                pipe.read(&mut buffer).ok_or_log("read the child's output").unwrap_or(0);
            send_event(ProcessEvent::Output(stream, buffer[..byte_count].to_vec()));
            if byte_count == 0 {
                return;
            }
        }
    });
}

/// Writes on a separate thread, because the child may never read its stdin.
fn spawn_stdin_writer(mut stdin: ChildStdin) -> Sender<String> {
    let (sender, receiver) = mpsc::channel::<String>();
    thread::spawn(move || receiver.iter().try_for_each(|text| stdin.write_all(text.as_bytes())));
    sender
}

/// Reaps the main process and every orphan that is reparented to the supervisor. If there are
/// `background_processes`, it returns when the main process exits.
fn reap_processes(
    main_pid: libc::pid_t,
    marker: &str,
    background_processes: &[BackgroundProcess],
    send_event: impl Fn(ProcessEvent),
) {
    let wait_for_child = |flags| {
        let mut status = 0;
        // SAFETY: the pointer is to a local.
        let pid = unsafe { libc::waitpid(-1, &mut status, flags) };
        Errno::result(pid).map(|pid| (pid, ExitStatus::from_raw(status)))
    };
    loop {
        match wait_for_child(0) {
            Ok((pid, status)) if pid == main_pid && !background_processes.is_empty() => {
                send_event(ProcessEvent::Exited(status, true));
                return send_event(ProcessEvent::AllExited);
            }
            Ok((pid, status)) if pid == main_pid => {
                send_event(ProcessEvent::Exited(status, wait_for_child(libc::WNOHANG).is_ok()));
            }
            Ok((pid, status)) => {
                if let Some(process) =
                    background_processes.iter().find(|process| process.pid == pid)
                {
                    process.status.get_or_init(|| status);
                }
            }
            Err(Errno::EINTR) => {}
            Err(_) => break,
        }
    }
    // Only Linux has subreapers.
    if !cfg!(target_os = "linux") {
        process_tree::kill_child_processes(marker);
    }
    send_event(ProcessEvent::AllExited);
}
