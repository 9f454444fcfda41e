//! A process that runs while the monitor runs others, such as a service.

use std::io::{PipeReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::libc;

use super::output::TailBuffer;
use crate::secrets::Secrets;

/// How long to wait for the last output of an exited process. A daemon can keep the pipe open.
const OUTPUT_DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(super) struct BackgroundProcess {
    pub pid: libc::pid_t,
    /// Set by whichever thread reaps the process.
    pub status: Arc<OnceLock<ExitStatus>>,
    tail: Arc<Mutex<TailBuffer>>,
    reader: Arc<JoinHandle<()>>,
}

impl BackgroundProcess {
    pub(super) fn new(pid: libc::pid_t, mut output: PipeReader) -> Self {
        let tail = Arc::new(Mutex::new(TailBuffer::default()));
        let shared_tail = Arc::clone(&tail);
        let reader = thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(byte_count @ 1..) = output.read(&mut buffer) {
                shared_tail
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push_chunk(&buffer[..byte_count]);
            }
        });
        Self { pid, status: Arc::default(), tail, reader: Arc::new(reader) }
    }

    /// Returns the exit status if the process has exited.
    pub(super) fn poll_status(&self) -> Option<ExitStatus> {
        let mut raw_status = 0;
        // SAFETY: the pointer is to a local.
        if self.status.get().is_none()
            && unsafe { libc::waitpid(self.pid, &mut raw_status, libc::WNOHANG) } == self.pid
        {
            self.status.get_or_init(|| ExitStatus::from_raw(raw_status));
        }
        self.status.get().copied()
    }

    pub(super) fn read_tail(&self, secrets: &Secrets) -> String {
        let deadline = Instant::now() + OUTPUT_DRAIN_TIMEOUT;
        while self.status.get().is_some() && !self.reader.is_finished() && Instant::now() < deadline
        {
            thread::sleep(Duration::from_millis(2));
        }
        self.tail.lock().unwrap_or_else(PoisonError::into_inner).to_redacted_text(secrets)
    }
}
