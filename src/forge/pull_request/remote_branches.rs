//! Reads and pushes the remote's branches with git. Where git and the API disagree about a branch,
//! git is authoritative.

use std::process::Output;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;

use crate::error::error_with_hint;
use crate::forge::client::GitCredentials;
use crate::forge::interface::retryable_error;
use crate::forge::lock::lock_ignoring_poison;
use crate::forge::remote::GitRemote;
use crate::git::{Git, WITHOUT_HOOKS};
use crate::ids::{BranchName, CommitId};
use crate::model::StepError;
use crate::{crash_points, text};

const LS_REMOTE_TIMEOUT: Duration = Duration::from_mins(1);
const TRANSFER_TIMEOUT: Duration = Duration::from_mins(15);
const TOKEN_HELPER: &str = r#"!f() { printf 'username=%s\npassword=%s\n' "$SHIPCTL_GIT_USERNAME" "$SHIPCTL_GIT_TOKEN"; }; f"#;
const AUTHENTICATION_ERRORS: [&str; 3] =
    ["could not read Username", "could not read Password", "Authentication failed"];
const ACCESS_ERRORS: [&str; 7] = [
    "Permission denied",
    "Permission to",
    "Host key verification failed",
    "Repository not found",
    "does not appear to be a git repository",
    "error: 403",
    "certificate",
];

pub(crate) struct RemoteBranches {
    git: Git,
    remote: GitRemote,
    credentials: Option<GitCredentials>,
    /// Set once git has failed to authenticate with the user's own credentials.
    needs_token: AtomicBool,
    fetch_lock: Mutex<()>,
}

impl RemoteBranches {
    pub(crate) fn new(git: Git, remote: GitRemote, credentials: Option<GitCredentials>) -> Self {
        Self {
            git,
            remote,
            credentials,
            needs_token: AtomicBool::new(false),
            fetch_lock: Mutex::default(),
        }
    }

    pub(crate) fn remote(&self) -> &GitRemote {
        &self.remote
    }

    /// Returns the head of `branch` on the remote, and fetches that commit if the user's repository
    /// lacks it.
    pub(crate) fn fetch_head(&self, branch: &BranchName) -> Result<Option<CommitId>> {
        let Some(head) = self.list_head(branch)? else { return Ok(None) };
        let _fetch_guard = lock_ignoring_poison(&self.fetch_lock);
        if self.git.find_commit(head.as_str())?.is_some() {
            return Ok(Some(head));
        }
        let tracking_ref = format!("refs/remotes/{}/{branch}", self.remote.name);
        let refspec = format!("+{}:{tracking_ref}", branch.to_full_ref());
        let fetch_args = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-auto-maintenance",
            "--no-recurse-submodules",
            "--",
            &self.remote.name,
            &refspec,
        ];
        self.check_output(self.run_git(&fetch_args, TRANSFER_TIMEOUT)?)?;
        // The branch may have moved again since it was listed.
        Ok(self.git.find_commit(&tracking_ref)?.map(|commit| commit.id))
    }

    /// Moves `branch` to `head` if it is at `lease`. Returns whether the branch is now at `head`.
    pub(crate) fn push_with_lease(
        &self,
        branch: &BranchName,
        lease: Option<&CommitId>,
        head: &CommitId,
    ) -> Result<bool> {
        let full_ref = branch.to_full_ref();
        let lease_option =
            format!("--force-with-lease={full_ref}:{}", lease.map_or("", CommitId::as_str));
        let refspec = format!("{head}:{full_ref}");
        let push_args = [
            "push",
            "--porcelain",
            "--no-verify",
            "--no-follow-tags",
            "--recurse-submodules=no",
            &lease_option,
            "--",
            &self.remote.name,
            &refspec,
        ];
        let output =
            crash_points::with_crash_points(|| self.run_git(&push_args, TRANSFER_TIMEOUT))?;
        let Err(error) = self.check_output(output) else { return Ok(true) };
        tracing::debug!(%branch, "looking up whether the push took effect: {error:#}");
        match self.list_head(branch)? {
            Some(remote_head) if remote_head == *head => Ok(true),
            remote_head if remote_head.as_ref() != lease => Ok(false),
            _ => Err(error),
        }
    }

    /// Git LFS normally uploads from its pre-push hook, but shipctl runs that hook without
    /// credentials.
    pub(crate) fn push_lfs_objects(&self, head: &CommitId) -> Result<()> {
        let push_args = ["lfs", "push", &self.remote.name, head.as_str()];
        self.check_output(self.run_git(&push_args, TRANSFER_TIMEOUT)?).map(drop)
    }

    fn list_head(&self, branch: &BranchName) -> Result<Option<CommitId>> {
        let full_ref = branch.to_full_ref();
        let list_args = ["ls-remote", "--heads", "--", &self.remote.name, &full_ref];
        let listing = self.check_output(self.run_git(&list_args, LS_REMOTE_TIMEOUT)?)?;
        let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs.find(|&(_, name)| name == full_ref).map(|(id, _)| CommitId::new(id)))
    }

    /// Tries the user's own credentials first. With the token, the user's credential helpers are
    /// disabled, so that none stores it.
    fn run_git(&self, args: &[&str], timeout: Duration) -> Result<Output> {
        let mut command = self.git.command(WITHOUT_HOOKS);
        let credentials =
            self.credentials.as_ref().filter(|_| self.needs_token.load(Ordering::Relaxed));
        if let Some(GitCredentials { origin, username, token }) = credentials {
            let helper = format!("credential.{origin}.helper={TOKEN_HELPER}");
            command = command.args(["-c", "credential.helper=", "-c", &helper]);
            command = command.env("SHIPCTL_GIT_USERNAME", username);
            command = command.env("SHIPCTL_GIT_TOKEN", token.expose_secret());
        }
        let mut command = command.args(args).with_timeout(timeout);
        command = command.env("GIT_ASKPASS", "").env("SSH_ASKPASS_REQUIRE", "never");
        let output = command.env("GCM_INTERACTIVE", "never").output().map_err(retryable_error)?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        if self.credentials.is_some()
            && credentials.is_none()
            && contains_any(&stderr, &AUTHENTICATION_ERRORS)
        {
            tracing::debug!("git has no credentials for the remote; retrying with the token");
            self.needs_token.store(true, Ordering::Relaxed);
            return self.run_git(args, timeout);
        }
        Ok(output)
    }

    /// Returns git's stdout, or classifies its failure as a rejection, an access error or a
    /// retryable error.
    fn check_output(&self, output: Output) -> Result<String> {
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        if output.status.success() {
            return Ok(stdout);
        }
        let rejection = stdout.lines().find_map(|line| line.split_once("[remote rejected]"));
        let stderr = String::from_utf8_lossy(&output.stderr);
        let stderr = format!("{stderr} {}", rejection.map_or("", |(_, reason)| reason));
        let (name, stderr) = (&self.remote.name, text::truncate_to_line(&stderr, 1000));
        Err(if rejection.is_some() && contains_any(&stderr, &["declined", "refusing", "deny"]) {
            StepError::Refused(format!("{name} refused the push: {stderr}")).into()
        } else if contains_any(&stderr, &AUTHENTICATION_ERRORS)
            || contains_any(&stderr, &ACCESS_ERRORS)
        {
            let hint =
                format!("check that `git fetch {name}` and `git push` work without a prompt");
            error_with_hint(format!("git has no access to {name}: {stderr}"), hint)
        } else {
            retryable_error(format!("git cannot reach {name}: {stderr}"))
        })
    }
}

fn contains_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}
