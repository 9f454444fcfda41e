//! Finds the token for a GitHub server.

use std::time::Duration;

use anyhow::Result;
use url::Url;

use super::endpoint::RepositoryEndpoint;
use crate::error::{HintExt, error_with_hint};
use crate::forge::client::{ApiToken, GitCredentials};
use crate::forge::program::query_program;

const HOSTED_VARIABLES: [&str; 2] = ["GH_TOKEN", "GITHUB_TOKEN"];
const SERVER_VARIABLES: [&str; 2] = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];

/// Reads the token from the environment, else from `gh`, which is killed after `timeout`.
pub(crate) fn find_token(endpoint: &RepositoryEndpoint, timeout: Duration) -> Result<ApiToken> {
    let host = endpoint.get_host();
    let mut token = list_token_variables(endpoint)
        .into_iter()
        .find_map(|name| ApiToken::new(&std::env::var(name).ok()?, name));
    if token.is_none() {
        let stdout = query_program("gh", &["auth", "token", "--hostname", host], timeout)
            .with_hint("unlock the keyring that gh uses, or put the token in the environment")?;
        token = stdout.and_then(|stdout| ApiToken::new(&stdout, "`gh auth token`"));
    }
    let Some(token) = token else {
        let variable = get_default_variable(endpoint);
        return Err(error_with_hint(
            format!("{} is on {host}, and there is no token for it", endpoint.repo),
            format!(
                "run `gh auth login` or set {variable}; to push nothing, set `forge: local` in .shipctl.yml"
            ),
        ));
    };
    if !token.expose_secret().bytes().all(|byte| byte.is_ascii_graphic()) {
        let source = token.source;
        let cause = format!("the token from {source} contains whitespace or non-ASCII characters");
        return Err(error_with_hint(cause, "copy it again"));
    }
    tracing::debug!(host, source = token.source, "found a GitHub token");
    Ok(token)
}

/// Returns `None` unless the remote has the API's scheme and host.
pub(crate) fn build_git_credentials(
    endpoint: &RepositoryEndpoint,
    token: &ApiToken,
) -> Option<GitCredentials> {
    let url = Url::parse(&endpoint.remote.url).ok()?;
    let is_same_server =
        url.scheme() == endpoint.api_url.scheme() && url.host_str() == Some(endpoint.get_host());
    is_same_server.then(|| GitCredentials {
        origin: url.origin().ascii_serialization(),
        username: "x-access-token",
        token: token.clone(),
    })
}

pub(crate) fn get_default_variable(endpoint: &RepositoryEndpoint) -> &'static str {
    if endpoint.is_hosted() { HOSTED_VARIABLES[0] } else { SERVER_VARIABLES[0] }
}

/// `GH_TOKEN` is for github.com. Any server that a user clones from can have a host name that starts with `github.`.
fn list_token_variables(endpoint: &RepositoryEndpoint) -> Vec<&'static str> {
    if endpoint.is_hosted() {
        HOSTED_VARIABLES.into()
    } else if endpoint.is_named_in_gh_host() || endpoint.is_loopback() {
        [SERVER_VARIABLES, HOSTED_VARIABLES].concat()
    } else {
        SERVER_VARIABLES.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forge::remote::GitRemote;

    #[test]
    fn github_com_token_is_not_used_for_other_servers() {
        let list_variables = |api_url: &str| {
            let remote = GitRemote { name: "origin".into(), url: String::new() };
            let api_url = api_url.parse().unwrap();
            list_token_variables(&RepositoryEndpoint { remote, repo: "a/b".into(), api_url })
        };
        assert_eq!(list_variables("https://api.github.com"), HOSTED_VARIABLES);
        assert_eq!(list_variables("https://github.example.com/api/v3"), SERVER_VARIABLES);
    }
}
