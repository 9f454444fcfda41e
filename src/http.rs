//! Connector set-up (TCP, TLS and proxy) and header rules, shared by all HTTP clients and proxies.

use std::time::Duration;

use anyhow::Result;
use http::{HeaderMap, Uri};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;

use crate::error::HintExt;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// An HTTP client that can be built from any connector type.
pub(crate) trait FromConnector {
    fn from_connector(connector: impl Connect + Clone + Send + Sync + 'static) -> Self;
}

/// Builds a client for `server_uri`. For https it uses the system's certificates and `HTTPS_PROXY`.
pub(crate) fn build_client<C: FromConnector>(server_uri: &Uri) -> Result<C> {
    let mut tcp_connector = HttpConnector::new();
    tcp_connector.set_nodelay(true);
    tcp_connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    if server_uri.scheme_str() == Some("http") {
        return Ok(C::from_connector(tcp_connector));
    }
    tcp_connector.enforce_http(false);
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, and builds without CMake")]
    let tls_builder = HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(rustls::crypto::ring::default_provider())
        .with_hint("install the system's CA certificates, or set SSL_CERT_FILE")?
        .https_only()
        .enable_http1();
    let Some(proxy) = Matcher::from_env().intercept(server_uri) else {
        return Ok(C::from_connector(tls_builder.wrap_connector(tcp_connector)));
    };
    let tunnel = Tunnel::new(proxy.uri().clone(), tcp_connector);
    let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
    Ok(C::from_connector(tls_builder.wrap_connector(tunnel)))
}

/// Removes the headers that apply to one connection rather than to the message.
pub(crate) fn remove_hop_by_hop_headers(headers: &mut HeaderMap) {
    let names = "connection expect keep-alive proxy-authorization proxy-connection te \
                 transfer-encoding upgrade";
    for name in names.split(' ') {
        headers.remove(name);
    }
}
