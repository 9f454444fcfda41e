//! Detects the GitHub server and repository that a git remote points to.

use std::time::Duration;

use anyhow::Result;
use url::Url;

use crate::config::{self, ForgeChoice, GithubConfig};
use crate::error::error_with_hint;
use crate::forge::remote::{GitRemote, RemoteAddress, is_loopback, list_remotes, select_remote};
use crate::git::Git;

const GITHUB_COM_API_URL: &str = "https://api.github.com";

/// A repository on a GitHub server, and the git remote that points to it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RepositoryEndpoint {
    pub remote: GitRemote,
    /// `owner/name`.
    pub repo: String,
    /// The REST API's root.
    pub api_url: Url,
}

impl RepositoryEndpoint {
    /// Returns `None` if units merge into a local branch.
    pub(crate) fn detect(
        git: &Git,
        choice: ForgeChoice,
        config: &GithubConfig,
    ) -> Result<Option<Self>> {
        if choice == ForgeChoice::Local {
            return Ok(None);
        }
        let is_requested =
            choice == ForgeChoice::Github || config.repo.is_some() || config.api_url.is_some();
        let remotes = list_remotes(git)?;
        let Some(remote) = select_remote(&remotes, config.repo.as_deref()) else {
            let is_on_github = |remote: &GitRemote| {
                RemoteAddress::parse(&remote.url).is_some_and(|address| is_github(&address))
            };
            if is_requested || remotes.iter().any(is_on_github) {
                return Err(error_with_hint(
                    "cannot determine which git remote to push to",
                    "add one named origin (`git remote add origin URL`), or set `forge: local`",
                ));
            }
            return Ok(None);
        };
        let address = resolve_address(git, remote, config.request_timeout)?;
        if !is_requested && !address.as_ref().is_some_and(is_github) {
            return Ok(None);
        }
        let endpoint = Self::new(remote.clone(), address.as_ref(), config)?;
        // The config file may come from a cloned repository, so it is untrusted. The remote and the
        // environment are the user's own.
        let is_trusted = endpoint.matches_remote_host(address.as_ref())
            || endpoint.is_named_in_gh_host()
            || (endpoint.is_loopback() && remote.is_local(git)?);
        if !is_trusted {
            let (host, name) = (endpoint.get_host(), &remote.name);
            return Err(error_with_hint(
                format!(
                    "{}: github.api would send your token to {host}, but the remote {name} is on another host",
                    config::CONFIG_FILE_NAME
                ),
                format!("remove that key; or, if you trust that server, set GH_HOST={host}"),
            ));
        }
        tracing::debug!(remote = remote.name, repo = endpoint.repo, api_url = %endpoint.api_url, "selected GitHub");
        Ok(Some(endpoint))
    }

    fn new(
        remote: GitRemote,
        address: Option<&RemoteAddress>,
        config: &GithubConfig,
    ) -> Result<Self> {
        let configured = config.repo.as_deref().map(|repo| repo.trim().trim_matches('/'));
        let repo = configured.or(address.map(|address| address.path.as_str()));
        let Some(repo) = repo.filter(|repo| is_repo_name(repo)) else {
            let cause = match configured {
                Some(repo) => format!("{}: github.repo is `{repo}`", config::CONFIG_FILE_NAME),
                None => format!("the remote {} does not name a GitHub repository", remote.name),
            };
            return Err(error_with_hint(cause, "set `github: {repo: owner/name}`"));
        };
        let api = config.api_url.clone().unwrap_or_else(|| get_default_api_url(address));
        Ok(Self { remote, repo: repo.to_owned(), api_url: parse_api_url(api.trim())? })
    }

    /// Whether the API is on the host that the remote implies, or on that host's `api.`.
    fn matches_remote_host(&self, address: Option<&RemoteAddress>) -> bool {
        let default_host = Url::parse(&get_default_api_url(address)).ok();
        let default_host = default_host.as_ref().and_then(Url::host_str);
        default_host == self.api_url.host_str() || default_host == Some(self.get_host())
    }

    /// Whether the user has named this GitHub in `GH_HOST`.
    pub(crate) fn is_named_in_gh_host(&self) -> bool {
        is_gh_host(self.get_host(), self.api_url.port())
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.api_url.host_str().is_some_and(is_loopback)
    }

    /// The host name as users and `gh` write it, without `api.`.
    pub(crate) fn get_host(&self) -> &str {
        let host = self.api_url.host_str().unwrap_or_default();
        host.strip_prefix("api.").unwrap_or(host)
    }

    /// True for github.com and Enterprise Cloud, false for an Enterprise Server.
    pub(crate) fn is_hosted(&self) -> bool {
        is_hosted(self.get_host())
    }

    pub(crate) fn build_graphql_url(&self) -> Url {
        let root = self.api_url.path().trim_end_matches('/');
        let mut url = self.api_url.clone();
        url.set_path(&format!("{}/graphql", root.strip_suffix("/v3").unwrap_or(root)));
        url
    }
}

/// Parses the configured URL if it names hosted GitHub. Otherwise applies git's `insteadOf` and ssh's
/// host aliases first.
fn resolve_address(
    git: &Git,
    remote: &GitRemote,
    timeout: Duration,
) -> Result<Option<RemoteAddress>> {
    let configured = RemoteAddress::parse(&remote.url);
    if configured.as_ref().is_some_and(|address| is_hosted(&address.host)) {
        return Ok(configured);
    }
    let Some(address) = RemoteAddress::parse(&remote.resolve_url(git)?) else {
        return Ok(configured);
    };
    // Users with two accounts configure aliases such as `github.com-work`.
    let may_be_alias = address.host.contains("github") || !address.host.contains('.');
    Ok(Some(if may_be_alias { address.resolve_ssh_alias(timeout)? } else { address }))
}

fn is_github(address: &RemoteAddress) -> bool {
    let RemoteAddress { host, port, .. } = address;
    is_hosted(host) || host.starts_with("github.") || is_gh_host(host, *port)
}

fn get_default_api_url(address: Option<&RemoteAddress>) -> String {
    let Some(address) = address else { return GITHUB_COM_API_URL.into() };
    match (address.host.as_str(), address.port) {
        (host, _) if host.ends_with(".ghe.com") => format!("https://api.{host}"),
        (host, _) if is_hosted(host) => GITHUB_COM_API_URL.into(),
        (host, Some(port)) => format!("https://{host}:{port}/api/v3"),
        (host, None) => format!("https://{host}/api/v3"),
    }
}

/// `GH_HOST` is a host, with or without its port.
fn is_gh_host(host: &str, port: Option<u16>) -> bool {
    let Ok(gh_host) = std::env::var("GH_HOST") else { return false };
    let gh_host = gh_host.trim().to_lowercase();
    gh_host == host || port.is_some_and(|port| gh_host == format!("{host}:{port}"))
}

fn is_hosted(host: &str) -> bool {
    matches!(host, "github.com" | "www.github.com" | "ssh.github.com") || host.ends_with(".ghe.com")
}

fn is_repo_name(repo: &str) -> bool {
    let is_name = |name: &str| {
        !name.trim_matches('.').is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    repo.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name))
}

fn parse_api_url(text: &str) -> Result<Url> {
    let reason = match Url::parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => "contains credentials",
        Ok(url) if url.scheme() == "https" => return Ok(url),
        Ok(url) if url.scheme() == "http" && url.host_str().is_some_and(is_loopback) => {
            return Ok(url);
        }
        Ok(url) if url.scheme() == "http" => "would send the token unencrypted",
        _ => "is not an https address",
    };
    Err(error_with_hint(
        format!("{}: github.api {reason}", config::CONFIG_FILE_NAME),
        "write it like `https://github.example.com/api/v3`",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_endpoint(url: &str, config: &GithubConfig) -> Result<RepositoryEndpoint> {
        let remote = GitRemote { name: "origin".into(), url: url.into() };
        RepositoryEndpoint::new(remote, RemoteAddress::parse(url).as_ref(), config)
    }

    #[test]
    fn api_url_is_derived_from_every_remote_url_format() {
        let (github_com, server) = ("https://api.github.com/", "https://github.example.com/api/v3");
        for (url, api) in [
            ("https://github.com/acme/app", github_com),
            ("https://x:secret@GitHub.com/acme/app.git/", github_com),
            ("git@github.com:acme/app.git", github_com),
            ("git@github.com:/acme/app", github_com),
            ("ssh://git@ssh.github.com:443/acme/app.git", github_com),
            ("acme@acme.ghe.com:acme/app.git", "https://api.acme.ghe.com/"),
            ("ssh://git@github.example.com:2222/acme/app.git", server),
            ("https://github.example.com:8443/acme/app", "https://github.example.com:8443/api/v3"),
        ] {
            assert!(is_github(&RemoteAddress::parse(url).unwrap()), "{url}");
            let endpoint = build_endpoint(url, &GithubConfig::default()).unwrap();
            assert_eq!(
                (endpoint.repo.as_str(), endpoint.api_url.as_str()),
                ("acme/app", api),
                "{url}"
            );
        }
    }

    #[test]
    fn other_remotes_are_not_github() {
        for url in
            ["/srv/a:b/app.git", "../app", "file:///srv/app", "git@example.com:github.com/app"]
        {
            assert!(!RemoteAddress::parse(url).is_some_and(|address| is_github(&address)), "{url}");
        }
    }

    #[test]
    fn api_url_matches_only_the_remote_host() {
        let (github_com, server) = ("git@github.com:a/b", "git@git.example.com:a/b");
        for (url, api, expected) in [
            (github_com, "https://API.github.com/", true),
            (github_com, "https://api.github.com.example.com", false),
            (github_com, "https://api.acme.ghe.com", false),
            (github_com, "http://localhost:8080", false),
            (server, "https://git.example.com:8443/api/v3", true),
            (server, "https://api.git.example.com", true),
            (server, "https://pages.git.example.com", false),
            (server, "https://example.com", false),
            (server, "https://api.github.com", false),
            ("/srv/b.git", "https://api.github.com", true),
            ("/srv/b.git", "https://example.com", false),
        ] {
            let (repo, api) = (Some("a/b".into()), Some(api.into()));
            let endpoint = build_endpoint(
                url,
                &GithubConfig { repo, api_url: api, ..GithubConfig::default() },
            )
            .unwrap();
            assert_eq!(
                endpoint.matches_remote_host(RemoteAddress::parse(url).as_ref()),
                expected,
                "{endpoint:?}"
            );
        }
    }

    #[test]
    fn graphql_url_is_derived_from_api_url() {
        let graphql_url = |url| {
            build_endpoint(url, &GithubConfig::default()).unwrap().build_graphql_url().to_string()
        };
        assert_eq!(graphql_url("git@github.com:a/b"), "https://api.github.com/graphql");
        assert_eq!(
            graphql_url("git@github.example.com:a/b"),
            "https://github.example.com/api/graphql"
        );
    }

    #[test]
    fn api_url_that_would_expose_token_is_rejected() {
        for api in ["http://github.example.com/api/v3", "https://me:pw@example.com", "example.com"]
        {
            let config = GithubConfig { api_url: Some(api.into()), ..GithubConfig::default() };
            let error = build_endpoint("git@github.com:a/b", &config).unwrap_err().to_string();
            assert!(error.contains("github.api") && !error.contains("pw"), "{error}");
        }
    }
}
