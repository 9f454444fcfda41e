//! Fast-forwards a branch that the user has checked out. This is the only code that writes to their
//! working tree.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::command::{GitCommand, WITHOUT_HOOKS};
use super::diff::FileChange;
use super::repository::Git;
use crate::crash_points;
use crate::error::{HintExt, error_with_hint};
use crate::ids::{BranchName, CommitId};
use crate::logging::LogError;
use crate::retry::retry_with_backoff;

/// An editor that runs `git status` briefly holds the index lock, and git fails instead of waiting
/// for it.
const INDEX_LOCK_RETRY_DELAY: Duration = Duration::from_millis(200);
const MAX_INDEX_LOCK_RETRIES: usize = 15;

impl Git {
    /// Fast-forwards `branch` in `checkout` by one commit, to `target`. Fails if that would
    /// overwrite a modified (staged or not) or untracked file.
    ///
    /// A full disk or a power failure can interrupt git, and the files it wrote would then look
    /// like the user's edits. A marker file named after `target` therefore exists until the
    /// fast-forward is complete or rolled back.
    pub fn fast_forward(
        &self,
        checkout: &Path,
        branch: &BranchName,
        target: &CommitId,
    ) -> Result<()> {
        let (marker_directory, checkout_path) =
            (self.state_dir().join("forwarding"), checkout.as_os_str().as_bytes());
        for stale_marker in fs::read_dir(&marker_directory).into_iter().flatten().flatten() {
            if fs::read(stale_marker.path()).is_ok_and(|content| content == checkout_path) {
                self.roll_back_fast_forward(checkout, &stale_marker.path())?;
            }
        }
        let marker = marker_directory.join(target.as_str());
        (fs::create_dir_all(&marker_directory).and_then(|()| fs::write(&marker, checkout_path)))
            .with_context(|| format!("cannot write {}", marker.display()))
            .with_hint("check for a full disk")?;
        let merge_result = run_fast_forward_merge(checkout, branch, target);
        // If the cleanup fails, the marker remains and the next fast-forward handles it.
        if merge_result.is_ok() {
            fs::remove_file(&marker).ok_or_log("remove the fast-forward marker");
        } else {
            self.roll_back_fast_forward(checkout, &marker).ok_or_log("roll back the fast-forward");
        }
        merge_result
    }

    /// Restores the files that an interrupted fast-forward wrote, and removes its `marker`.
    fn roll_back_fast_forward(&self, checkout: &Path, marker: &Path) -> Result<()> {
        let build_command = |args: &[&str]| {
            GitCommand::new(checkout).args(WITHOUT_HOOKS).arg("--literal-pathspecs").args(args)
        };
        let head = CommitId::new(build_command(&["rev-parse", "HEAD"]).output_text()?);
        let target = self.find_commit(&marker.file_name().unwrap_or_default().to_string_lossy())?;
        let (started_at, mut written) = (marker.metadata()?.modified()?, Vec::new());
        if let Some(target) = target.filter(|target| target.parents.first() == Some(&head)) {
            for change in self.diff_commits(&head, &target.id)? {
                if self.is_written_by_git(
                    checkout,
                    &change.path,
                    [&head, &target.id],
                    started_at,
                )? {
                    written.push(change);
                }
            }
        }
        if !written.is_empty() {
            let format_path = |change: &FileChange| format!("{}\0", change.path);
            let unstage = ["reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"];
            build_command(&unstage)
                .stdin(written.iter().map(format_path).collect::<String>())
                .run()?;
            for added in written.extract_if(.., |change| change.before.is_none()) {
                fs::remove_file(checkout.join(&added.path))
                    .ok_or_log(format_args!("remove {}", added.path));
            }
            let restore = build_command(&["checkout-index", "--force", "--index", "-z", "--stdin"]);
            restore.stdin(written.iter().map(format_path).collect::<String>()).run()?;
        }
        Ok(fs::remove_file(marker)?)
    }

    /// Whether `path` was deleted since `started_at`, or was written since then and holds only a
    /// prefix of its content in one of `versions`. Overwriting such a file loses no data.
    fn is_written_by_git(
        &self,
        checkout: &Path,
        path: &str,
        versions: [&CommitId; 2],
        started_at: SystemTime,
    ) -> Result<bool> {
        let file = checkout.join(path);
        let bytes = match file.symlink_metadata() {
            Ok(metadata) if metadata.is_file() && metadata.modified()? >= started_at => {
                fs::read(file)?
            }
            // The parent directory's modification time shows whether the user deleted the file
            // earlier.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let directory = file.ancestors().find_map(|directory| directory.metadata().ok());
                return Ok(
                    directory.map(|metadata| metadata.modified()).transpose()? >= Some(started_at)
                );
            }
            _ => return Ok(false),
        };
        for version in versions {
            if self.read_blob(version, path)?.is_some_and(|content| content.starts_with(&bytes)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn run_fast_forward_merge(checkout: &Path, branch: &BranchName, target: &CommitId) -> Result<()> {
    // A merge strategy in the user's configuration, such as `ours`, would override `--ff-only`.
    let mut merge = GitCommand::new(checkout)
        .args(WITHOUT_HOOKS)
        .arg(format!("--config-env=branch.{branch}.mergeOptions=SHIPCTL_NO_OPTIONS"))
        .env("SHIPCTL_NO_OPTIONS", "")
        .args([
            "-c",
            "maintenance.auto=false",
            "-c",
            "submodule.recurse=false",
            "merge",
            "--ff-only",
            "--strategy=ort",
            "--quiet",
        ])
        .args([
            "--no-squash",
            "--no-stat",
            "--no-autostash",
            "--no-overwrite-ignore",
            "--no-verify-signatures",
        ])
        .arg(target.as_str())
        .env("GIT_REFLOG_ACTION", "shipctl");
    let delays = std::iter::repeat_n(INDEX_LOCK_RETRY_DELAY, MAX_INDEX_LOCK_RETRIES);
    let is_lock_error = |stderr: &String| stderr.contains(".lock'");
    // Only a failure that git itself reports is retried. Its stderr is the error.
    let attempt_merge = || match crash_points::with_crash_points(|| merge.output()) {
        Ok(output) if !output.status.success() => {
            Err(String::from_utf8_lossy(&output.stderr).into_owned())
        }
        result => Ok(result),
    };
    let stderr = match retry_with_backoff("fast-forward", delays, is_lock_error, attempt_merge) {
        Ok(result) => return result.map(drop),
        Err(stderr) => stderr,
    };
    let files: Vec<_> = stderr.lines().filter_map(|line| line.strip_prefix('\t')).collect();
    if files.is_empty() {
        return Err(anyhow::anyhow!("{}", stderr.trim()))
            .with_context(|| format!("cannot update the checkout in {}", checkout.display()))
            .with_hint("finish the git operation that is in progress in that checkout");
    }
    let cause =
        format!("the merge would overwrite your uncommitted changes to {}", files.join(", "));
    Err(error_with_hint(cause, "commit or stash them"))
}
