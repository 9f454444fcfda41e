//! Process and thread helpers: running a command with a timeout, and locating shipctl's executable.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, Output, Stdio};
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::Duration;
use std::{fmt, io, panic, thread};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

/// An empty pipe accepts at least this many bytes without blocking, on Linux and macOS.
const MIN_PIPE_CAPACITY: usize = 4096;

/// The reason that [`run_command`] has no exit status to return.
#[derive(Debug)]
pub(crate) enum ProcessError {
    /// The program could not be started, usually because it is not installed.
    Spawn { program: String, source: io::Error },
    /// The program was killed after `timeout`.
    TimedOut { program: String, timeout: Duration },
    /// The program's output or exit status could not be read.
    Wait { program: String, source: io::Error },
}

/// Runs `command` to completion with `stdin` as its input. Any exit status is `Ok`.
///
/// The caller configures stdout and stderr; piped streams are returned in the `Output`. After
/// `timeout` the process is killed. If it leads a process group (`process_group(0)` or `setsid`),
/// the whole group is killed.
pub(crate) fn run_command(
    command: &mut Command,
    stdin: Option<Vec<u8>>,
    timeout: Option<Duration>,
) -> Result<Output, ProcessError> {
    let program = command.get_program().display().to_string();
    command.stdin(if stdin.is_some() { Stdio::piped() } else { Stdio::null() });
    let mut child = match spawn_command(command) {
        Ok(child) => child,
        Err(source) => return Err(ProcessError::Spawn { program, source }),
    };
    if let Some((pipe, bytes)) = child.stdin.take().zip(stdin) {
        if bytes.len() <= MIN_PIPE_CAPACITY {
            write_stdin(pipe, &bytes);
        } else {
            thread::spawn(move || write_stdin(pipe, &bytes));
        }
    }
    let output = match timeout {
        None => child.wait_with_output(),
        Some(timeout) => match wait_or_kill(child, timeout) {
            Some(output) => output,
            None => return Err(ProcessError::TimedOut { program, timeout }),
        },
    };
    output.map_err(|source| ProcessError::Wait { program, source })
}

/// Spawns `command`. Use this instead of `Command::spawn` if another thread may spawn too.
///
/// macOS sets close-on-exec on a new pipe in a second system call. A process that is spawned between
/// the two calls inherits the pipe, and its reader gets no end of file until that process exits.
pub(crate) fn spawn_command(command: &mut Command) -> io::Result<Child> {
    static SPAWN_LOCK: Mutex<()> = Mutex::new(());
    let _guard = cfg!(target_os = "macos")
        .then(|| SPAWN_LOCK.lock().unwrap_or_else(PoisonError::into_inner));
    command.spawn()
}

/// Returns the path at which shipctl is installed, for scripts, sandbox rules and messages.
///
/// After an upgrade has replaced the file, the path names the new version. To start the running
/// version, use [`build_self_command`].
pub(crate) fn get_executable_path() -> Result<PathBuf> {
    let path = std::env::current_exe().context("cannot find the path of the shipctl executable")?;
    // Linux appends this suffix once the file is unlinked.
    Ok(match path.as_os_str().as_bytes().strip_suffix(b" (deleted)") {
        Some(installed_path) => std::ffi::OsStr::from_bytes(installed_path).into(),
        None => path,
    })
}

/// Builds a command that starts the running version of shipctl. On Linux this works even after an
/// upgrade has replaced or removed its file.
pub(crate) fn build_self_command() -> Result<Command> {
    let path = std::env::current_exe().context("cannot find the path of the shipctl executable")?;
    let mut command = Command::new(if path.exists() { path } else { "/proc/self/exe".into() });
    command.arg0("shipctl");
    Ok(command)
}

/// Runs `first` on the current thread and `second` on a scoped thread, concurrently.
pub(crate) fn join_scoped<A, B: Send>(
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    let span = tracing::Span::current();
    thread::scope(|scope| {
        let second = scope.spawn(move || span.in_scope(second));
        (first(), second.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
    })
}

/// A process may exit without reading its input. Its exit status reports any real failure.
fn write_stdin(mut pipe: ChildStdin, bytes: &[u8]) {
    if let Err(error) = pipe.write_all(bytes) {
        tracing::debug!(%error, "the process did not read all of its input");
    }
}

/// Returns `None` after `timeout`, even if a descendant outside the group still holds the pipes open.
fn wait_or_kill(child: Child, timeout: Duration) -> Option<io::Result<Output>> {
    let pid = Pid::from_raw(child.id().cast_signed());
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(child.wait_with_output()));
    let output = receiver.recv_timeout(timeout).ok();
    if output.is_none() {
        let result = killpg(pid, Signal::SIGKILL).or_else(|_| kill(pid, Signal::SIGKILL));
        tracing::debug!(%pid, ?timeout, ?result, "killed a process that timed out");
    }
    output
}

impl fmt::Display for ProcessError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Spawn { program, .. } => write!(f, "cannot run {program}"),
            Self::TimedOut { program, timeout } => {
                write!(
                    f,
                    "{program} did not finish within {}",
                    humantime::format_duration(*timeout)
                )
            }
            Self::Wait { program, .. } => write!(f, "cannot read the output of {program}"),
        }
    }
}

impl std::error::Error for ProcessError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Spawn { source, .. } | Self::Wait { source, .. } => Some(source),
            Self::TimedOut { .. } => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_shell_command(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]).stdout(Stdio::piped()).process_group(0);
        command
    }

    #[test]
    fn input_larger_than_pipe_buffer_does_not_deadlock() {
        for size in [0, MIN_PIPE_CAPACITY, 1 << 20] {
            let input = vec![b'x'; size];
            let output = run_command(&mut build_shell_command("cat"), Some(input.clone()), None);
            assert_eq!(output.unwrap().stdout, input);
        }
    }

    #[test]
    fn unread_input_and_nonzero_exit_are_not_errors() {
        let output = run_command(&mut build_shell_command("exit 7"), Some(vec![0; 1 << 20]), None);
        assert_eq!(output.unwrap().status.code(), Some(7));
    }

    #[test]
    fn timeout_kills_process_group() {
        let (reader, writer) = io::pipe().unwrap();
        let mut command = build_shell_command("sleep 600 & wait");
        command.stderr(writer);
        let error = run_command(&mut command, None, Some(Duration::from_millis(100))).unwrap_err();
        assert_eq!(error.to_string(), "sh did not finish within 100ms");
        drop(command);
        // The pipe reaches end of file only when `sleep` has exited too.
        assert_eq!(io::read_to_string(reader).unwrap(), "");
    }

    #[test]
    fn missing_program_is_spawn_error() {
        let result = run_command(&mut Command::new("/nonexistent/program"), None, None);
        assert!(matches!(result, Err(ProcessError::Spawn { .. })));
    }
}
