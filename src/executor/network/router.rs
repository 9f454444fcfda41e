//! Applies the rules to each destination that a child requests, and selects the route to it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Context;
use http::uri::Scheme;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::TcpStream;

use super::connection_log::lock_connection_log;
use super::connector;
use super::rules::{AddressScope, Destination, NetworkRules, RefusalReason};
use crate::local_server::Loopback;
use crate::logging::LogError;

/// Behind a proxy, the local DNS server may not answer for external names.
const PROXIED_LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Router {
    pub loopback: Loopback,
    rules: Mutex<NetworkRules>,
    user_proxies: Matcher,
}

pub(super) enum Route {
    /// An open connection to a server on the child's own loopback.
    Child(TcpStream),
    Direct(Vec<IpAddr>),
    UserProxy(Box<Intercept>),
}

pub(super) enum RouteError {
    Refused(RefusalReason),
    Failed(anyhow::Error),
}

impl Router {
    pub(super) fn new(rules: NetworkRules, loopback: Loopback, user_proxies: Matcher) -> Self {
        Self { loopback, rules: Mutex::new(rules), user_proxies }
    }

    pub(super) fn lock_rules(&self) -> MutexGuard<'_, NetworkRules> {
        self.rules.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Selects the route to `destination`, and records the decision. `scheme` selects among the
    /// user's proxies.
    pub(super) async fn find_route(
        &self,
        destination: &Destination,
        scheme: &Scheme,
    ) -> Result<Route, RouteError> {
        let route = self.apply_rules(destination, scheme).await;
        match route {
            Ok(Route::Child(_)) => {}
            Err(RouteError::Refused(reason)) => {
                lock_connection_log().record_refusal(destination, reason);
            }
            _ => lock_connection_log().record_contact(destination),
        }
        route
    }

    async fn apply_rules(
        &self,
        destination: &Destination,
        scheme: &Scheme,
    ) -> Result<Route, RouteError> {
        let rules = self.get_current_rules();
        rules.check_host(destination).map_err(RouteError::Refused)?;
        let uri = format!("{scheme}://{destination}").parse().context("invalid host")?;
        let user_proxy = self.user_proxies.intercept(&uri).map(Box::new);
        let lookup = connector::resolve_addresses(destination);
        let addresses = if user_proxy.is_some() {
            let addresses = tokio::time::timeout(PROXIED_LOOKUP_TIMEOUT, lookup).await;
            let addresses = addresses.unwrap_or_else(|elapsed| Err(elapsed.into()));
            addresses.ok_or_log(format_args!("resolve {destination}")).unwrap_or_default()
        } else {
            lookup.await?
        };

        let interface_addresses = connector::list_interface_addresses()?;
        let get_scope =
            |address: &IpAddr| AddressScope::from_address(*address, &interface_addresses);
        let scopes: Vec<_> = addresses.iter().map(get_scope).collect();
        // Some clients ignore `NO_PROXY`, and it cannot list every name that resolves to loopback.
        if scopes.contains(&AddressScope::Local)
            && !rules.endpoints.contains(destination)
            && let Some(stream) = self.connect_to_child(&addresses, destination.port).await
        {
            return Ok(Route::Child(stream));
        }
        for &scope in &scopes {
            rules.check_address(destination, scope).map_err(RouteError::Refused)?;
        }
        let is_remote = scopes.iter().all(|&scope| scope == AddressScope::Remote);
        Ok(user_proxy.filter(|_| is_remote).map_or(Route::Direct(addresses), Route::UserProxy))
    }

    fn get_current_rules(&self) -> NetworkRules {
        let mut rules = self.lock_rules().clone();
        let connection_log = lock_connection_log();
        rules.is_allowlist &= !connection_log.is_recording_setup;
        rules.hosts.extend(connection_log.setup_hosts.iter().cloned());
        rules
    }

    /// Reaches only what the child can reach without the proxy.
    async fn connect_to_child(&self, addresses: &[IpAddr], port: u16) -> Option<TcpStream> {
        for &address in addresses {
            let address = if address.is_loopback() { address } else { Ipv4Addr::LOCALHOST.into() };
            let stream = self.loopback.connect(SocketAddr::new(address, port)).await;
            if let Some(stream) =
                stream.ok_or_log(format_args!("connect to the child's port {port}"))
            {
                return Some(stream);
            }
        }
        None
    }
}

impl Route {
    pub(super) async fn connect(self, destination: &Destination) -> anyhow::Result<TcpStream> {
        match self {
            Self::Child(stream) => Ok(stream),
            Self::Direct(addresses) => {
                connector::connect_directly(&addresses, destination.port).await
            }
            Self::UserProxy(proxy) => connector::connect_through_proxy(&proxy, destination).await,
        }
    }
}

impl From<anyhow::Error> for RouteError {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}
