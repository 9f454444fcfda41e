//! Streams git packs into and out of a repository.

use std::fs::File;
use std::io::Read;
use std::process::Stdio;

use anyhow::{Context, Result};

use super::source_repository::SourceRepository;
use crate::git::GitCommand;
use crate::process::spawn_command;

/// Malformed names and dates are harmless, and must not cause a child's work to be rejected.
const STRICT_FSCK_OPTION: &str = "--strict=badEmail=ignore,badName=ignore,missingEmail=ignore,badTimezone=ignore,\
                      missingSpaceBeforeEmail=ignore,zeroPaddedDate=ignore,zeroPaddedFilemode=ignore";

/// Imports an untrusted pack. git recomputes each object id, and rejects an object that is
/// malformed or references a missing object.
pub(crate) fn import_pack(source: &SourceRepository, pack: &mut dyn Read) -> Result<()> {
    let mut header = [0; 12];
    pack.read_exact(&mut header).context("truncated pack: expected a 12-byte header")?;
    let object_count = u32::from_be_bytes([header[8], header[9], header[10], header[11]]);
    let import_command = match object_count {
        0..100 => source.build_git_command(["unpack-objects", "-q", STRICT_FSCK_OPTION]),
        _ => source.build_git_command(["index-pack", "--stdin", "--fix-thin", STRICT_FSCK_OPTION]),
    };
    run_with_input(import_command, &mut header.chain(pack)).context("git rejected the pack")
}

/// Creates a thin pack of `revisions`, which has one revision per line.
pub(crate) fn create_pack(source: &SourceRepository, revisions: &str) -> Result<File> {
    let arguments = ["pack-objects", "--revs", "--thin", "--delta-base-offset", "--stdout", "-q"];
    run_to_temp_file(source.build_git_command(arguments), revisions)
}

/// Runs `command` and returns a temporary file that contains its stdout.
pub(crate) fn run_to_temp_file(command: GitCommand, input: &str) -> Result<File> {
    let file = tempfile::tempfile()?;
    run_streaming(command, &mut input.as_bytes(), file.try_clone()?.into())?;
    Ok(file)
}

/// Runs `command` with `input` streamed to its stdin.
pub(crate) fn run_with_input(command: GitCommand, input: &mut dyn Read) -> Result<()> {
    run_streaming(command, input, Stdio::null())
}

fn run_streaming(build_git_command: GitCommand, input: &mut dyn Read, output: Stdio) -> Result<()> {
    let mut command = build_git_command.into_command();
    let mut child =
        spawn_command(command.stdin(Stdio::piped()).stdout(output).stderr(Stdio::piped()))?;
    let mut pipe = child.stdin.take().context("cannot open the stdin pipe of git")?;
    let (copy_result, output) = std::thread::scope(|scope| {
        let output = scope.spawn(|| child.wait_with_output());
        let copy_result = std::io::copy(input, &mut pipe);
        drop(pipe);
        (copy_result, output.join())
    });
    let output = output.map_err(|_| anyhow::anyhow!("cannot wait for git"))??;
    anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    copy_result?;
    Ok(())
}
