//! Detects whether any process of a child is alive, in any session, process group or pod.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use nix::fcntl::OFlag;
use nix::sys::stat::Mode;

use super::ProjectFixture;

/// A named pipe that all descendants of a script inherit if it starts with
/// [`ProcessProbe::OPEN_SCRIPT`].
pub struct ProcessProbe(PathBuf);

impl ProcessProbe {
    pub const OPEN_SCRIPT: &str = "exec 9<>\"$script_directory/process-probe\"";

    pub fn new(fixture: &ProjectFixture) -> Self {
        let path = fixture.script_directory.join("process-probe");
        nix::unistd::mkfifo(&path, Mode::S_IRWXU).unwrap();
        Self(path)
    }

    /// A non-blocking open for writing fails once the pipe has no reader.
    pub fn is_alive(&self) -> bool {
        OpenOptions::new().write(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(&self.0).is_ok()
    }
}
