//! A named pipe through which one process wakes another.
//!
//! The bytes have no meaning: a woken process reads the real state from a file or from the ledger.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc::O_NONBLOCK;
use nix::sys::stat::Mode;

/// The location of a wakeup pipe, which need not exist yet.
pub(crate) struct WakeupPipe {
    path: PathBuf,
}

/// Whether reads and writes on a pipe block.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PipeMode {
    Blocking,
    NonBlocking,
}

impl WakeupPipe {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path }
    }

    /// Creates the pipe if it is missing, and opens it for the process that owns it.
    ///
    /// The file is open for both reading and writing, so opening never blocks, a read never returns
    /// end of file, and a write never fails with `EPIPE`.
    pub(crate) fn create_and_open(&self, mode: PipeMode) -> Result<File> {
        let flags = if mode == PipeMode::NonBlocking { O_NONBLOCK } else { 0 };
        match nix::unistd::mkfifo(&self.path, Mode::S_IRUSR | Mode::S_IWUSR) {
            Ok(()) | Err(Errno::EEXIST) => {
                OpenOptions::new().read(true).write(true).custom_flags(flags).open(&self.path)
            }
            Err(errno) => Err(errno.into()),
        }
        .with_context(|| format!("cannot create the named pipe {}", self.path.display()))
    }

    /// Opens the pipe for non-blocking reads. They return end of file once the owner has exited.
    pub(crate) fn open_reader(&self) -> io::Result<File> {
        OpenOptions::new().read(true).custom_flags(O_NONBLOCK).open(&self.path)
    }

    /// Wakes the process that reads the pipe, if there is one. Never blocks: a full pipe already
    /// holds a wakeup.
    pub(crate) fn notify(&self) {
        if let Err(error) = self.open_writer().and_then(|mut pipe| pipe.write_all(b".")) {
            tracing::trace!(path = %self.path.display(), %error, "wakeup was not delivered");
        }
    }

    /// Whether any process has the pipe open for reading.
    pub(crate) fn has_reader(&self) -> bool {
        self.open_writer().is_ok()
    }

    /// Fails with `ENXIO` if the pipe has no reader.
    fn open_writer(&self) -> io::Result<File> {
        OpenOptions::new().write(true).custom_flags(O_NONBLOCK).open(&self.path)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn notification_reaches_only_an_open_pipe() {
        let directory = tempfile::tempdir().unwrap();
        let pipe = WakeupPipe::new(directory.path().join("wakeup"));
        pipe.notify();
        assert!(!pipe.has_reader());

        let mut file = pipe.create_and_open(PipeMode::NonBlocking).unwrap();
        assert!(pipe.has_reader());
        assert_eq!(file.read(&mut [0; 8]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
        pipe.notify();
        assert_eq!(file.read(&mut [0; 8]).unwrap(), 1);
    }
}
