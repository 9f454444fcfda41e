//! Runs the binary on an 80x24 pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::sync::{Arc, Mutex};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};

use crate::support::{BINARY, TestRepo, wait_until};

pub struct PtySession {
    child: Child,
    master: File,
    /// Kept open so that the terminal modes can be read.
    slave: File,
    output: Arc<Mutex<Vec<u8>>>,
}

impl PtySession {
    pub fn start(repo: &TestRepo, args: &[&str]) -> Self {
        let pty = openpty(&Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }, None);
        let (master, slave) =
            pty.map(|pty| (File::from(pty.master), File::from(pty.slave))).unwrap();
        for file in [&master, &slave] {
            fcntl(file, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let mut command = repo.build_command(BINARY);
        let clone_slave = || slave.try_clone().unwrap();
        command
            .args(args)
            .env("TERM", "xterm")
            .stdin(clone_slave())
            .stdout(clone_slave())
            .stderr(clone_slave());
        // SAFETY: both calls are async-signal-safe.
        unsafe {
            command.pre_exec(|| {
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY as _, 0);
                Ok(())
            })
        };
        let output = Arc::<Mutex<Vec<u8>>>::default();
        let (mut reader, shared_output) = (master.try_clone().unwrap(), output.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(byte_count @ 1..) = reader.read(&mut bytes) {
                shared_output.lock().unwrap().extend(&bytes[..byte_count]);
            }
        });
        Self { child: command.spawn().unwrap(), master, slave, output }
    }

    /// Returns all output so far, including escape sequences.
    pub fn get_raw_output(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_text(&self, expected: &str) -> &Self {
        self.wait_for_text_count(expected, 1)
    }

    #[track_caller]
    pub fn wait_for_text_count(&self, expected: &str, count: usize) -> &Self {
        let text = || console::strip_ansi_codes(&self.get_raw_output()).into_owned();
        wait_until(&format!("the terminal shows {expected:?}"), || {
            text().matches(expected).count() >= count
        });
        self
    }

    /// Waits until a prompt has put the terminal in raw mode, then writes `keys`.
    #[track_caller]
    pub fn press_keys(&self, keys: &str) {
        wait_until("a prompt reads keys", || !self.is_canonical_mode());
        self.write_input(keys);
    }

    pub fn write_input(&self, keys: &str) {
        (&self.master).write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for exit code `code`, and asserts that the terminal modes and the cursor are restored.
    #[track_caller]
    pub fn assert_exit_code(&mut self, code: i32) -> &Self {
        wait_until("the command has ended", || self.child.try_wait().unwrap().is_some());
        (&self.slave).write_all(b"<end>").unwrap();
        let raw = self.wait_for_text("<end>").get_raw_output();
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{raw}");
        assert!(self.is_canonical_mode() && !raw.contains("panicked"), "{raw}");
        assert!(raw.rfind("\x1b[?25l") <= raw.rfind("\x1b[?25h"), "the cursor is hidden");
        self
    }

    fn is_canonical_mode(&self) -> bool {
        let canonical_flags = LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG;
        tcgetattr(&self.slave).unwrap().local_flags.contains(canonical_flags)
    }
}

impl Drop for PtySession {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            eprintln!("{}", console::strip_ansi_codes(&self.get_raw_output()));
        }
    }
}
