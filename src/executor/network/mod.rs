//! A child's access to the network: a proxy on its loopback, and ports forwarded to this machine.

mod connection_log;
mod connector;
mod hints;
mod proxy;
mod report;
mod router;
mod rules;
mod setup_hosts;
mod variables;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use anyhow::Result;
use hyper_util::client::proxy::matcher::Matcher;
use tokio::net::TcpStream;
use url::Url;

use self::connection_log::lock_connection_log;
pub(crate) use self::report::report_connections;
use self::router::Router;
use self::rules::{Destination, NetworkRules};
pub(crate) use self::setup_hosts::AllowlistExecutor;
use crate::agent::LaunchSpec;
use crate::config::{NetworkMode, SandboxConfig};
use crate::local_server::{LocalServer, Loopback};
use crate::logging::LogError;

const LOOPBACK_ADDRESSES: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Serves the connections of one sandbox until it is dropped.
pub(crate) struct ChildNetwork {
    server: LocalServer,
    router: Arc<Router>,
    proxy_port: u16,
}

impl ChildNetwork {
    /// Starts the proxy on `loopback`. `settings_proxy` is the proxy in the user's package
    /// settings, which applies if the environment names none.
    pub(crate) fn start(
        config: &SandboxConfig,
        loopback: Loopback,
        settings_proxy: Option<&Url>,
    ) -> Result<Self> {
        let rules = NetworkRules {
            is_allowlist: config.network == NetworkMode::Allowlist,
            hosts: config.hosts.clone(),
            ports: config.ports.clone(),
            endpoints: Vec::new(),
        };
        lock_connection_log().forwarded_ports = loopback.is_private().then(Default::default);
        let server = LocalServer::new(loopback.clone());
        let router = Arc::new(Router::new(rules, loopback, find_user_proxies(settings_proxy)));
        let mut network = Self { server, router: router.clone(), proxy_port: 0 };
        // Fixed ports are bound first, so that the proxy cannot take one.
        for &port in &config.ports {
            network.forward_port(port, LOOPBACK_ADDRESSES.into())?;
        }
        network.proxy_port = network
            .server
            .bind_port(move |stream| proxy::serve_connection(router.clone(), stream))?;
        Ok(network)
    }

    /// Points the programs that run with `env` at the proxy.
    pub(crate) fn set_proxy_variables(&self, env: &mut BTreeMap<OsString, OsString>) {
        variables::set_proxy_variables(env, self.proxy_port);
    }

    /// Allows the servers at `urls`, which the user's settings name, whatever their addresses.
    pub(crate) fn allow_urls(&self, urls: &[Url]) -> Result<()> {
        for destination in urls.iter().filter_map(Destination::from_url) {
            if destination.is_loopback() {
                let addresses = destination.get_literal_addresses().unwrap_or_default();
                self.forward_port(destination.port, addresses)?;
            }
            self.router.lock_rules().endpoints.push(destination);
        }
        Ok(())
    }

    /// Allows the provider of the agent in `launch`, and keeps the agent's variables from
    /// overriding the proxy.
    pub(crate) fn prepare_agent_launch(&self, launch: &mut LaunchSpec) -> Result<()> {
        launch.env.retain(|(name, _)| !variables::is_proxy_variable(name));
        let hosts = launch.provider_hosts.iter().map(ToString::to_string);
        self.router.lock_rules().hosts.extend(hosts);
        self.allow_urls(&launch.provider_urls)
    }

    pub(crate) fn get_loopback(&self) -> Loopback {
        self.router.loopback.clone()
    }

    /// Forwards `port` of the child's loopback to `addresses` on this machine.
    fn forward_port(&self, port: u16, addresses: Vec<IpAddr>) -> Result<()> {
        let is_new = lock_connection_log().forwarded_ports.as_mut().map(|ports| ports.insert(port));
        if is_new != Some(true) {
            return Ok(());
        }
        let is_additional =
            |address: &&IpAddr| address.is_loopback() && !LOOPBACK_ADDRESSES.contains(address);
        for &address in LOOPBACK_ADDRESSES.iter().chain(addresses.iter().filter(is_additional)) {
            let targets = addresses.clone();
            let result = self.server.bind_address((address, port).into(), move |stream| {
                forward_connection(stream, targets.clone(), port)
            });
            // IPv6 may be disabled, and an agent's URL may name one of the step's own services.
            let io_error =
                result.as_ref().err().and_then(|error| error.downcast_ref::<io::Error>());
            if address.is_ipv6()
                || io_error.is_some_and(|error| error.kind() == ErrorKind::AddrInUse)
            {
                result.ok_or_log("forward a port");
            } else {
                result?;
            }
        }
        Ok(())
    }
}

/// Calls `run_setup`. If `is_baseline`, the allow-list is suspended meanwhile, and the contacted
/// hosts are added to it.
pub(crate) fn record_setup_hosts<T>(is_baseline: bool, run_setup: impl FnOnce() -> T) -> T {
    lock_connection_log().is_recording_setup = is_baseline;
    let result = run_setup();
    lock_connection_log().is_recording_setup = false;
    result
}

async fn forward_connection(child: TcpStream, addresses: Vec<IpAddr>, port: u16) {
    let server = connector::connect_directly(&addresses, port).await;
    if let Some(server) = server.ok_or_log("connect to a forwarded port") {
        proxy::relay_streams(child, server).await;
    }
}

fn find_user_proxies(settings_proxy: Option<&Url>) -> Matcher {
    let get_variable = |name: &str| {
        let names = [name.to_uppercase(), name.to_owned()];
        names.iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
    };
    let fallback = get_variable("all_proxy").or_else(|| settings_proxy.map(Url::to_string));
    Matcher::builder()
        .all(fallback.unwrap_or_default())
        .http(get_variable("http_proxy").unwrap_or_default())
        .https(get_variable("https_proxy").unwrap_or_default())
        .no(get_variable("no_proxy").unwrap_or_default())
        .build_lossy()
}
