//! The model proxy. It holds the API key or the login; the child holds only a bearer token for this
//! step.

mod json_object;
mod request;
mod upstream;
mod usage;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, Method, Request, Response, StatusCode};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use serde_json::json;
use tokio::net::TcpStream;

pub(crate) use self::request::RequestOverrides;
use self::request::{ForwardedRequest, ModelEndpoint};
use self::upstream::UpstreamClient;
use self::usage::UsageRecorder;
use super::billing::account::Upstream;
use super::billing::meter::UsageMeter;
use super::billing::subscription;
use super::provider_error::ProviderError;
use super::session::Activity;
use crate::error::HintExt;
use crate::http::remove_hop_by_hop_headers;
use crate::local_server::{self, LocalServer};
use crate::logging::LogError;
use crate::text;

const MAX_REQUEST_BYTES: usize = 64_000_000;
const MAX_ERROR_BYTES: usize = 1_000_000;

type ProxyResponse = Response<BoxBody<Bytes, hyper::Error>>;

/// The URL and token that a child receives instead of the provider's URL and API key.
pub(crate) struct ProxyCredentials {
    pub url: String,
    pub bearer: String,
}

struct ModelProxy {
    bearer: String,
    client: UpstreamClient,
    overrides: RequestOverrides,
    meter: UsageMeter,
}

/// Serves model calls until `server` is dropped or the step is stopped.
pub(crate) fn start_proxy(
    server: &LocalServer,
    upstream: Upstream,
    overrides: RequestOverrides,
    meter: UsageMeter,
) -> Result<ProxyCredentials> {
    let access_token = upstream.login.as_ref().map(|login| login.get_token(None)).transpose();
    let access_token = access_token.with_hint("log in to the agent again")?;
    let prefix = access_token.as_deref().map(subscription::build_bearer_prefix).unwrap_or_default();
    let bearer = prefix + &local_server::generate_token();
    let proxy = ModelProxy {
        bearer: bearer.clone(),
        client: UpstreamClient::new(upstream)?,
        overrides,
        meter,
    };
    let proxy = Arc::new(proxy);
    let port = server.bind_port(move |stream| proxy.clone().serve_connection(stream))?;
    Ok(ProxyCredentials { url: format!("http://127.0.0.1:{port}"), bearer })
}

impl ModelProxy {
    async fn serve_connection(self: Arc<Self>, stream: TcpStream) {
        let service = hyper::service::service_fn(|request| async {
            Ok::<_, Infallible>(self.handle_request(request).await)
        });
        let http = hyper::server::conn::http1::Builder::new();
        http.serve_connection(TokioIo::new(stream), service)
            .await
            .ok_or_log("serve a proxy connection");
    }

    async fn handle_request(&self, request: Request<Incoming>) -> ProxyResponse {
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let start_time = Instant::now();
        let result = self.forward_request(request).await;
        // The query is not logged, because some providers accept an API key in it.
        let (path, elapsed) = (uri.path(), start_time.elapsed());
        match result {
            Ok(response) => {
                let status = response.status().as_u16();
                tracing::debug!(%method, path, status, ?elapsed, "forwarded a model request");
                response
            }
            Err((status, reason)) => {
                tracing::debug!(%method, path, status = status.as_u16(), reason, "rejected a model request");
                build_error_response(status, &reason)
            }
        }
    }

    async fn forward_request(
        &self,
        request: Request<Incoming>,
    ) -> Result<ProxyResponse, (StatusCode, String)> {
        let (head, body) = request.into_parts();
        if upstream::find_credential_headers(&head.headers, &self.bearer).is_empty() {
            return Err((StatusCode::UNAUTHORIZED, "invalid bearer token for this step".into()));
        } else if head.headers.get(UPGRADE).is_some_and(|protocol| protocol == "websocket") {
            // This status makes Codex fall back to HTTP immediately.
            return Err((
                StatusCode::UPGRADE_REQUIRED,
                "the proxy does not forward WebSockets".into(),
            ));
        } else if (&head.method, head.uri.path()) == (&Method::GET, "/models")
            && self.client.is_subscription()
        {
            return self.forward_model_list(head).await;
        }
        let endpoint =
            ModelEndpoint::from_path(head.uri.path()).filter(|_| head.method == Method::POST);
        let endpoint = endpoint
            .ok_or((StatusCode::NOT_FOUND, "the proxy only forwards model calls".into()))?;
        let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await;
        let body = body.map_err(|error| (StatusCode::PAYLOAD_TOO_LARGE, error.to_string()))?;
        let call = if head.headers.contains_key(CONTENT_ENCODING) {
            ForwardedRequest::from_compressed(&head.uri, body.to_bytes(), &self.overrides)
        } else {
            ForwardedRequest::apply_overrides(endpoint, &head.uri, body.to_bytes(), &self.overrides)
        };
        let call = call.map_err(|error| (StatusCode::BAD_REQUEST, format!("{error:#}")))?;

        let is_billed = endpoint != ModelEndpoint::CountTokens;
        let is_admitted = if is_billed {
            self.meter.lock().admit_call()
        } else {
            !self.meter.lock().is_stopped()
        };
        if !is_admitted {
            // Agents retry most other statuses.
            return Err((StatusCode::BAD_REQUEST, "this step may make no more model calls".into()));
        }
        let response = self.send_upstream(head, &call.target, call.body).await;
        if is_billed && !response.as_ref().is_ok_and(|response| response.status().is_success()) {
            self.meter.lock().call_count -= 1;
        }
        let (mut head, body) =
            response.map_err(|error| self.handle_connection_error(&error))?.into_parts();
        remove_hop_by_hop_headers(&mut head.headers);
        let body = if !head.status.is_success() {
            head.headers.remove(CONTENT_LENGTH);
            build_full_body(self.read_error_body(head.status, &head.headers, body, is_billed).await)
        } else if is_billed {
            self.wrap_with_usage_recorder(call.model, &head.headers, body)
        } else {
            body.boxed()
        };
        Ok(Response::from_parts(head, body))
    }

    /// Forwards Codex's request for the models of a subscription, which determine its default.
    async fn forward_model_list(&self, head: Parts) -> Result<ProxyResponse, (StatusCode, String)> {
        let target = request::get_target(&head.uri);
        let response = self.send_upstream(head, &target, Bytes::new()).await;
        let response = response.ok_or_log("list the models");
        // An error response may echo the token.
        let mut response = response
            .filter(|response| response.status().is_success())
            .ok_or((StatusCode::NOT_FOUND, "the provider listed no models".into()))?;
        remove_hop_by_hop_headers(response.headers_mut());
        Ok(response.map(BodyExt::boxed))
    }

    async fn send_upstream(
        &self,
        head: Parts,
        target: &str,
        body: Bytes,
    ) -> Result<Response<Incoming>> {
        let mut request = Request::builder().method(head.method).uri(target).body(body)?;
        *request.headers_mut() = head.headers;
        self.client.send_request(request, &self.bearer).await
    }

    /// Forwards each chunk of `body` as it arrives, and records the call's usage however the stream
    /// ends.
    fn wrap_with_usage_recorder(
        &self,
        model: String,
        headers: &HeaderMap,
        body: Incoming,
    ) -> BoxBody<Bytes, hyper::Error> {
        self.meter.lock().record_success();
        let is_json = |content_type: &http::HeaderValue| {
            content_type.as_bytes().starts_with(b"application/json")
        };
        let is_streamed = !headers.get(CONTENT_TYPE).is_some_and(is_json);
        let mut recorder = UsageRecorder::new(self.meter.clone(), model, is_streamed);
        body.map_frame(move |frame| {
            frame.data_ref().inspect(|chunk| recorder.process_chunk(chunk));
            frame
        })
        .boxed()
    }

    /// Reads an error response and redacts the API key, which some providers echo.
    async fn read_error_body(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        body: Incoming,
        is_billed: bool,
    ) -> String {
        let body = Limited::new(body, MAX_ERROR_BYTES).collect().await;
        let body = body.ok_or_log("read the provider's error response").unwrap_or_default();
        let body =
            self.client.redact_secrets(String::from_utf8_lossy(&body.to_bytes()).into_owned());
        if is_billed {
            let json = serde_json::from_str(&body).unwrap_or_default();
            let get_header = |name: &str| headers.get(name)?.to_str().ok();
            let provider_error = ProviderError::from_response(
                status.as_u16().into(),
                get_header,
                &json,
                Timestamp::now(),
            );
            let message =
                text::truncate_to_line(json["error"]["message"].as_str().unwrap_or(&body), 300);
            let mut meter_state = self.meter.lock();
            meter_state.log_activity(Activity::Note {
                text: format!("the provider returned {status}: {message}"),
            });
            match provider_error {
                Some(provider_error) => meter_state.record_provider_error(provider_error),
                None => meter_state.last_error = None,
            }
        }
        body
    }

    fn handle_connection_error(&self, error: &anyhow::Error) -> (StatusCode, String) {
        let text = self.client.redact_secrets(format!("{error:#}"));
        let mut meter_state = self.meter.lock();
        meter_state.log_activity(Activity::Note { text: text.clone() });
        meter_state.record_provider_error(ProviderError::RateLimited(None));
        (StatusCode::BAD_GATEWAY, text)
    }
}

/// Builds an error response that every provider's client can parse.
fn build_error_response(status: StatusCode, reason: &str) -> ProxyResponse {
    let error = json!({"type": "invalid_request_error", "message": format!("shipctl: {reason}")});
    let mut response =
        Response::new(build_full_body(json!({"type": "error", "error": error}).to_string()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
    response
}

fn build_full_body(text: String) -> BoxBody<Bytes, hyper::Error> {
    Full::from(text).map_err(|never| match never {}).boxed()
}

#[cfg(test)]
mod tests;
