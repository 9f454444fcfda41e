//! The repository's pre-push hook, as a gate.
//!
//! Run by `git push`, the hook would test the user's checkout with the user's credentials. As a
//! gate it runs sandboxed, in a prepared workspace that contains the tree to be pushed, and its
//! failure starts a fix round.

use std::path::PathBuf;

use anyhow::Result;
use nix::unistd::{AccessFlags, access};

use crate::config::Gate;
use crate::forge::remote::GitRemote;
use crate::git::Git;
use crate::ids::BranchName;
use crate::logging::LogError;

const GATE_NAME: &str = "pre-push";

#[derive(Clone)]
pub(crate) struct PrePushHook {
    /// A path in the user's repository, so that a unit cannot replace the hook.
    path: PathBuf,
}

impl PrePushHook {
    /// Returns `None` if the repository has no executable pre-push hook.
    pub(crate) fn from_repository(git: &Git) -> Result<Option<Self>> {
        let path = git
            .root()
            .join(git.command(["rev-parse", "--git-path", "hooks/pre-push"]).output_text()?);
        Ok(access(&path, AccessFlags::X_OK).is_ok().then_some(Self { path }))
    }

    pub(crate) fn uploads_lfs_objects(&self) -> bool {
        let script = std::fs::read_to_string(&self.path)
            .ok_or_log("read the pre-push hook")
            .unwrap_or_default();
        script.contains("git lfs") || script.contains("git-lfs")
    }

    /// The hook's stdin reports that `branch` moves from `base`, so that it checks all of the
    /// unit's commits. Hooks often compare with `origin/main` or `origin/HEAD`, which a workspace
    /// lacks, so both are set to the base.
    pub(crate) fn build_gate(
        &self,
        remote: &GitRemote,
        branch: &BranchName,
        base: &BranchName,
    ) -> Result<Gate> {
        let mut command = String::new();
        for name in [base.as_str(), "HEAD"] {
            let tracking_ref = format!("refs/remotes/{}/{name}", remote.name);
            let tracking_ref = shlex::try_quote(&tracking_ref)?;
            command += &format!(r#"git update-ref {tracking_ref} "$SHIPCTL_BASE" && "#);
        }
        let hook_command =
            shlex::try_join([&*self.path.to_string_lossy(), &remote.name, &remote.url])?;
        let name = shlex::try_quote(&branch.to_full_ref())?.into_owned();
        let ref_update = format!(r#"{name} "$(git rev-parse HEAD)" {name} "$SHIPCTL_BASE""#);
        command += &format!("echo {ref_update} | GIT_LFS_SKIP_PUSH=1 {hook_command}");
        Ok(Gate::new(GATE_NAME, command))
    }
}
