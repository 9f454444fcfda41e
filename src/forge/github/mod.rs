//! GitHub's implementation of [`super::client::ForgeClient`]. It holds no policy.

mod api;
mod branch_protection;
mod check_runs;
mod client;
mod endpoint;
mod merge_queue;
mod model;
mod rate_limit;
mod token;
mod transport;
mod workflows;

use anyhow::Result;

use self::api::GithubApi;
use self::client::GithubClient;
pub(crate) use self::endpoint::RepositoryEndpoint;
use super::client::{ForgeConnection, ForgeSettings};
use crate::config::GithubConfig;

/// Fails if there is no token for `endpoint`. Sends no request.
pub(crate) fn open_connection(
    endpoint: RepositoryEndpoint,
    config: &GithubConfig,
) -> Result<ForgeConnection> {
    let token = token::find_token(&endpoint, config.request_timeout)?;
    Ok(ForgeConnection {
        remote: endpoint.remote.clone(),
        git_credentials: token::build_git_credentials(&endpoint, &token),
        settings: ForgeSettings {
            forge_name: "GitHub",
            config_section: "github",
            repository_path: endpoint.repo.clone(),
            ignored_checks: config.ignore_checks.clone(),
            check_start_timeout: config.check_start_timeout,
            runs_pre_push_hook: config.pre_push,
        },
        client: Box::new(GithubClient::new(GithubApi::new(
            endpoint,
            token,
            config.request_timeout,
        )?)),
    })
}
