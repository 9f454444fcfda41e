//! Opens the supervisor's connections on behalf of a child: directly, or through the user's proxy.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::net::{IpAddr, SocketAddr};
use std::task::{self, Poll};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Intercept;
use tokio::net::TcpStream;
use tower_service::Service;

use super::rules::Destination;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Answers every lookup with addresses that were already checked, so that a second DNS response
/// cannot change them.
#[derive(Clone)]
struct FixedResolver(Vec<SocketAddr>);

pub(super) async fn resolve_addresses(destination: &Destination) -> Result<Vec<IpAddr>> {
    if let Some(addresses) = destination.get_literal_addresses() {
        return Ok(addresses);
    }
    let addresses = tokio::net::lookup_host(destination.to_string()).await?;
    Ok(addresses.map(|address| address.ip()).collect())
}

pub(super) fn list_interface_addresses() -> Result<Vec<IpAddr>> {
    let interfaces = nix::ifaddrs::getifaddrs().context("cannot list the network interfaces")?;
    let addresses = interfaces.filter_map(|interface| {
        let address = interface.address?;
        let ipv4_address = address.as_sockaddr_in().map(|address| IpAddr::V4(address.ip()));
        ipv4_address.or_else(|| Some(IpAddr::V6(address.as_sockaddr_in6()?.ip())))
    });
    Ok(addresses.collect())
}

/// Connects to `port` at the first of `addresses` that accepts.
pub(super) async fn connect_directly(addresses: &[IpAddr], port: u16) -> Result<TcpStream> {
    let addresses = addresses.iter().map(|&address| SocketAddr::new(address, port)).collect();
    let mut connector =
        configure_connector(HttpConnector::new_with_resolver(FixedResolver(addresses)));
    Ok(connector.call(format!("http://resolved:{port}").parse()?).await?.into_inner())
}

/// Connects to `proxy` itself, which forwards plain HTTP requests.
pub(super) async fn connect_to_proxy(proxy: &Intercept) -> Result<TcpStream> {
    let stream = configure_connector(HttpConnector::new()).call(proxy.uri().clone()).await;
    Ok(stream.with_context(|| format!("cannot reach your proxy {}", proxy.uri()))?.into_inner())
}

/// Opens a tunnel to `destination` through `proxy`, which resolves the name.
pub(super) async fn connect_through_proxy(
    proxy: &Intercept,
    destination: &Destination,
) -> Result<TcpStream> {
    let (connector, proxy_uri) = (configure_connector(HttpConnector::new()), proxy.uri().clone());
    let target: Uri = format!("https://{destination}").parse()?;
    let stream = match proxy.uri().scheme_str() {
        Some("http") => {
            let credentials = proxy.basic_auth().cloned().into_iter();
            let mut tunnel = credentials.fold(Tunnel::new(proxy_uri, connector), Tunnel::with_auth);
            tunnel.call(target).await.map_err(anyhow::Error::from)
        }
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(proxy_uri, connector);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            socks.call(target).await.map_err(anyhow::Error::from)
        }
        _ => bail!(
            "your proxy {proxy_uri} is neither an http nor a socks5 proxy; to let children use it \
             directly, set `sandbox.network: open`"
        ),
    };
    Ok(stream.with_context(|| format!("your proxy {} failed", proxy.uri()))?.into_inner())
}

fn configure_connector<R>(mut connector: HttpConnector<R>) -> HttpConnector<R> {
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector
}

impl Service<Name> for FixedResolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _context: &mut task::Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _name: Name) -> Self::Future {
        ready(Ok(self.0.clone().into_iter()))
    }
}
