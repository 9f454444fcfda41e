//! The HTTP proxy of a child. It tunnels `CONNECT` requests without decrypting them, and forwards
//! plain HTTP requests.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::uri::Scheme;
use http::{Method, Request, Response, StatusCode, Uri};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::router::{Route, RouteError, Router};
use super::rules::Destination;
use super::{connector, hints};
use crate::http::remove_hop_by_hop_headers;
use crate::logging::LogError;

const RELAY_BUFFER_BYTES: usize = 65_536;

type ProxyResponse = Response<Either<Incoming, Full<Bytes>>>;

pub(super) async fn serve_connection(router: Arc<Router>, stream: TcpStream) {
    let service = hyper::service::service_fn(|request| async {
        Ok::<_, Infallible>(handle_request(&router, request).await)
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.preserve_header_case(true).auto_date_header(false).half_close(true);
    let connection = http.serve_connection(TokioIo::new(stream), service).with_upgrades();
    connection.await.ok_or_log("serve a proxy connection");
}

/// Copies bytes in both directions until both streams have ended.
pub(super) async fn relay_streams(
    mut child: impl AsyncRead + AsyncWrite + Unpin,
    mut server: TcpStream,
) {
    let size = RELAY_BUFFER_BYTES;
    let result = tokio::io::copy_bidirectional_with_sizes(&mut child, &mut server, size, size);
    result.await.ok_or_log("relay a connection");
}

async fn handle_request(router: &Router, request: Request<Incoming>) -> ProxyResponse {
    let Some(destination) = parse_destination(request.method(), request.uri()) else {
        let message = "expected `CONNECT host:port`, or a request for an absolute http URL";
        return build_text_response(StatusCode::BAD_REQUEST, message);
    };
    let result = if request.method() == Method::CONNECT {
        open_tunnel(router, &destination, request).await
    } else {
        forward_request(router, &destination, request).await
    };
    result.unwrap_or_else(|error| match error {
        RouteError::Refused(reason) => build_text_response(
            StatusCode::FORBIDDEN,
            &hints::describe_refusal(&destination, reason),
        ),
        RouteError::Failed(error) => {
            let message = format!("cannot reach {destination}: {error:#}");
            tracing::debug!("{message}");
            build_text_response(StatusCode::BAD_GATEWAY, &message)
        }
    })
}

fn parse_destination(method: &Method, uri: &Uri) -> Option<Destination> {
    let port = match *method {
        Method::CONNECT => uri.port_u16(),
        _ => (uri.scheme() == Some(&Scheme::HTTP)).then(|| uri.port_u16().unwrap_or(80)),
    };
    Destination::parse(uri.host()?, port?)
}

async fn open_tunnel(
    router: &Router,
    destination: &Destination,
    request: Request<Incoming>,
) -> Result<ProxyResponse, RouteError> {
    let server = router.find_route(destination, &Scheme::HTTPS).await?.connect(destination).await?;
    tokio::spawn(async move {
        if let Some(child) = hyper::upgrade::on(request).await.ok_or_log("open a tunnel") {
            relay_streams(TokioIo::new(child), server).await;
        }
    });
    Ok(Response::new(Either::Right(Full::default())))
}

async fn forward_request(
    router: &Router,
    destination: &Destination,
    mut request: Request<Incoming>,
) -> Result<ProxyResponse, RouteError> {
    remove_hop_by_hop_headers(request.headers_mut());
    // A shared server selects the site by `Host`, so it must name the host that was checked.
    let authority = request.uri().authority().map_or("", |authority| authority.as_str());
    let host = authority.rsplit('@').next().unwrap_or_default().parse().context("invalid host")?;
    request.headers_mut().insert(HOST, host);
    let server = match router.find_route(destination, &Scheme::HTTP).await? {
        // Many proxies accept `CONNECT` only for port 443.
        Route::UserProxy(proxy) if proxy.uri().scheme() == Some(&Scheme::HTTP) => {
            let credentials = proxy.basic_auth().map(|value| (PROXY_AUTHORIZATION, value.clone()));
            request.headers_mut().extend(credentials);
            connector::connect_to_proxy(&proxy).await?
        }
        route => {
            let path = request.uri().path_and_query().cloned();
            *request.uri_mut() = path.map(Uri::from).unwrap_or_default();
            route.connect(destination).await?
        }
    };
    let mut response = send_request(server, request).await?;
    remove_hop_by_hop_headers(response.headers_mut());
    Ok(response.map(Either::Left))
}

async fn send_request(server: TcpStream, request: Request<Incoming>) -> Result<Response<Incoming>> {
    let mut http = hyper::client::conn::http1::Builder::new();
    let (mut sender, connection) =
        http.preserve_header_case(true).handshake(TokioIo::new(server)).await?;
    tokio::spawn(async move { connection.await.ok_or_log("forward a request") });
    Ok(sender.send_request(request).await?)
}

fn build_text_response(status: StatusCode, message: &str) -> ProxyResponse {
    let mut response = Response::new(Either::Right(Full::from(format!("shipctl: {message}\n"))));
    *response.status_mut() = status;
    response
}
