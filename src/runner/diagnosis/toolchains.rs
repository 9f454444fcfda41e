//! Compares the installed toolchains with the project's pins.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;

use crate::config::detection;
use crate::git::Git;
use crate::ids::CommitId;
use crate::logging::LogError;
use crate::model::FailureCause;
use crate::process;

const VERSION_TIMEOUT: Duration = Duration::from_secs(10);
/// These select the pinned version by directory, so their default version says nothing.
const VERSION_MANAGERS: [&str; 5] = ["rustup", "corepack", "mise", "volta-shim", "shims"];

pub(super) fn find_mismatches(git: &Git, commit: &CommitId) -> Result<Vec<FailureCause>> {
    let pins = detection::list_toolchain_pins(git, commit)?;
    let mismatches = pins.into_iter().filter_map(|pin| {
        let path = which::which(pin.program).ok().filter(|path| !is_version_manager(path))?;
        // It is not sandboxed, so it must not see the project's files, which can name code to run.
        let mut command = Command::new(path);
        command.arg(pin.get_version_argument()).current_dir("/");
        command.stdout(Stdio::piped()).stderr(Stdio::null());
        let output = process::run_command(&mut command, None, Some(VERSION_TIMEOUT))
            .ok_or_log(format_args!("query the version of {}", pin.program))?;
        let installed = pin.find_mismatch(&String::from_utf8_lossy(&output.stdout))?.to_owned();
        let pinned = if pin.is_minimum { format!("{} or later", pin.version) } else { pin.version };
        let (program, file) = (pin.program.into(), pin.file.into());
        Some(FailureCause::ToolchainMismatch { program, installed, pinned, file })
    });
    Ok(mismatches.collect())
}

fn is_version_manager(program: &Path) -> bool {
    let target = program.canonicalize().unwrap_or_else(|_| program.to_owned());
    // rustup's proxies may be hard links.
    program.with_file_name("rustup").exists() && program.ends_with("rustc")
        || target.iter().any(|name| VERSION_MANAGERS.iter().any(|manager| name == *manager))
}
