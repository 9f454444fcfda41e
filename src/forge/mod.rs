//! Where units land: on a local branch, or through pull requests.
//!
//! Every call blocks, may come from any thread, and is safe to repeat after a crash. An error that contains a
//! [`crate::model::StepError`] tells the unit what to do next. Any other error blocks the unit.

mod client;
mod github;
mod interface;
mod local;
mod lock;
mod program;
mod pull_request;
mod remote;

use std::sync::Arc;

use anyhow::Result;

pub(crate) use self::github::RepositoryEndpoint;
pub(crate) use self::interface::{ExistingPullRequest, Forge, IntegrationBranch, PullRequestForge};
pub(crate) use self::local::LocalForge;
use self::pull_request::RemoteForge;
use crate::config::Config;
use crate::git::Git;

/// Opens the forge that `config` and the repository's remotes select. Fails, before any child starts, if that forge
/// cannot be used.
pub(crate) fn open(git: &Git, config: &Config) -> Result<Arc<dyn Forge>> {
    let connection = match RepositoryEndpoint::detect(git, config.forge, &config.github)? {
        Some(endpoint) => github::open_connection(endpoint, &config.github)?,
        None => return Ok(Arc::new(LocalForge::new(git.clone()))),
    };
    Ok(Arc::new(RemoteForge::open(git.clone(), connection)?))
}
