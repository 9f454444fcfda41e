//! A repository's git remotes, and the hosts that they point to.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use url::Url;

use super::program::query_program;
use crate::error::HintExt;
use crate::git::{Git, GitConfigEntry};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GitRemote {
    pub name: String,
    /// Without any credentials that the configured URL contains.
    pub url: String,
}

impl GitRemote {
    pub(crate) fn is_local(&self, git: &Git) -> Result<bool> {
        Ok(RemoteAddress::parse(&self.resolve_url(git)?)
            .is_none_or(|address| is_loopback(&address.host)))
    }

    /// Returns the URL after git's `insteadOf` rewriting.
    pub(crate) fn resolve_url(&self, git: &Git) -> Result<String> {
        if !git.read_config()?.iter().any(|entry| entry.key.ends_with(".insteadof")) {
            return Ok(self.url.clone());
        }
        git.command(["remote", "get-url", "--", &self.name]).output_text()
    }
}

pub(crate) fn list_remotes(git: &Git) -> Result<Vec<GitRemote>> {
    let parse_remote = |entry: GitConfigEntry| {
        let name = entry.key.strip_prefix("remote.")?.strip_suffix(".url")?;
        Some(GitRemote { name: name.into(), url: strip_credentials(&entry.value) })
    };
    Ok(git.read_config()?.into_iter().filter_map(parse_remote).collect())
}

/// Returns the remote that points to `repo`, else `origin`, else the only remote.
pub(crate) fn select_remote<'a>(
    remotes: &'a [GitRemote],
    repo: Option<&str>,
) -> Option<&'a GitRemote> {
    let points_to_repo = |remote: &&GitRemote| {
        let pair = RemoteAddress::parse(&remote.url).zip(repo);
        pair.is_some_and(|(address, repo)| address.path.eq_ignore_ascii_case(repo.trim()))
    };
    let origin = remotes.iter().find(|remote| remote.name == "origin");
    let sole_remote =
        remotes.first().filter(|first| remotes.iter().all(|remote| remote.name == first.name));
    origin.filter(points_to_repo).or(remotes.iter().find(points_to_repo)).or(origin).or(sole_remote)
}

fn strip_credentials(url: &str) -> String {
    match Url::parse(url) {
        Ok(mut http_url) if matches!(http_url.scheme(), "http" | "https") && url.contains('@') => {
            http_url
                .set_password(None)
                .and(http_url.set_username(""))
                .expect("an http URL has a host");
            http_url.into()
        }
        _ => url.into(),
    }
}

/// The parsed URL of a remote.
#[derive(Debug, PartialEq)]
pub(crate) struct RemoteAddress {
    pub host: String,
    /// Set only for an https remote: an ssh port is unrelated to the API's port.
    pub port: Option<u16>,
    is_ssh: bool,
    pub path: String,
}

impl RemoteAddress {
    /// Returns `None` for a local path.
    pub(crate) fn parse(url: &str) -> Option<Self> {
        let url = match url.split_once(':')? {
            (_, rest) if rest.starts_with("//") => Url::parse(url),
            (host, _) if host.contains('/') => return None,
            (host, path) => Url::parse(&format!("ssh://{host}/{path}")),
        };
        let url = url.ok()?;
        let path = url.path().trim_matches('/');
        Some(Self {
            host: url.host_str().filter(|host| !host.is_empty())?.to_lowercase(),
            port: url.port().filter(|_| url.scheme() == "https"),
            is_ssh: url.scheme().contains("ssh"),
            path: path.strip_suffix(".git").unwrap_or(path).into(),
        })
    }

    /// Replaces an ssh host alias with its host name. `ssh -G` opens no connection.
    pub(crate) fn resolve_ssh_alias(self, timeout: Duration) -> Result<Self> {
        if !self.is_ssh {
            return Ok(self);
        }
        let ssh_config = query_program("ssh", &["-G", "--", &self.host], timeout)
            .with_hint("check the `Match exec` lines of your ssh settings, or set `forge: local`")?
            .unwrap_or_default();
        let host = ssh_config.lines().find_map(|line| line.strip_prefix("hostname "));
        Ok(Self { host: host.map_or(self.host, Into::into), ..self })
    }
}

pub(crate) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_stripped_from_http_urls_only() {
        assert_eq!(strip_credentials("https://x:pw@github.com/a/b"), "https://github.com/a/b");
        assert_eq!(strip_credentials("ssh://git@github.com/a/b"), "ssh://git@github.com/a/b");
    }
}
