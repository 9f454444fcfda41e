//! The proxy's HTTP client for the provider.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, HOST};
use hyper::http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Uri};
use hyper_util::client::legacy::connect::Connect;
use hyper_util::client::legacy::{self, ResponseFuture};
use hyper_util::rt::TokioExecutor;

use crate::agent::billing::account::Upstream;
use crate::logging::LogError;
use crate::secrets::Secrets;
use crate::{http, logging};

pub(crate) struct UpstreamClient {
    upstream: Upstream,
    extra_headers: HeaderMap,
    secrets: Mutex<Secrets>,
    sender: RequestSender,
}

type RequestSender = Box<dyn Fn(Request<Full<Bytes>>) -> ResponseFuture + Send + Sync>;

impl UpstreamClient {
    pub(crate) fn new(upstream: Upstream) -> Result<Self> {
        let is_http = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https"));
        let base_url = upstream.base_url.parse().ok().filter(is_http);
        let base_url = base_url.context("the provider's base URL is not an http or https URL")?;
        let is_valid_header_value = |key: &String| HeaderValue::try_from(key).is_ok();
        ensure!(
            upstream.key.iter().all(is_valid_header_value),
            "{} contains a line break or another control character",
            upstream.source
        );
        let extra_headers = upstream.headers.iter().map(|(name, value)| {
            anyhow::Ok((HeaderName::try_from(name.trim())?, HeaderValue::try_from(value.trim())?))
        });
        let extra_headers =
            extra_headers.collect::<Result<_>>().context("the provider's headers are not valid")?;
        let secrets = upstream.collect_secrets();
        logging::register_secrets(&secrets);
        Ok(Self {
            sender: http::build_client(&base_url)?,
            upstream,
            extra_headers,
            secrets: Mutex::new(secrets),
        })
    }

    pub(crate) fn is_subscription(&self) -> bool {
        self.upstream.login.is_some()
    }

    /// Sends `request`, whose URI is a path and query, with the provider's credential instead of
    /// `bearer`. If a login's token is rejected and a newer one exists, sends it once more.
    pub(crate) async fn send_request(
        &self,
        request: Request<Bytes>,
        bearer: &str,
    ) -> Result<Response<Incoming>> {
        let key = self.get_key(None).await;
        let response = self.send_with_key(request.clone(), bearer, key.as_deref()).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(new_key) = self.get_key(key.clone()).await
            && Some(&new_key) != key.as_ref()
        {
            return self.send_with_key(request, bearer, Some(&new_key)).await;
        }
        Ok(response)
    }

    pub(crate) fn redact_secrets(&self, mut text: String) -> String {
        self.lock_secrets().redact(&mut text);
        text
    }

    /// Returns `None` after a logout, so that the provider rejects the call as unauthorized.
    async fn get_key(&self, rejected_key: Option<String>) -> Option<String> {
        let Some(login) = self.upstream.login.clone() else { return self.upstream.key.clone() };
        let task = tokio::task::spawn_blocking(move || login.get_token(rejected_key.as_deref()));
        let token = task.await.ok_or_log("wait for the login")?.ok_or_log("read the login")?;
        self.lock_secrets().add_secret(&token);
        Some(token)
    }

    async fn send_with_key(
        &self,
        request: Request<Bytes>,
        bearer: &str,
        key: Option<&str>,
    ) -> Result<Response<Incoming>> {
        let mut request = request.map(Full::new);
        let uri: Uri =
            format!("{}{}", self.upstream.base_url.trim_end_matches('/'), request.uri()).parse()?;
        *request.uri_mut() = uri.clone();
        let headers = request.headers_mut();
        for (name, scheme) in find_credential_headers(headers, bearer) {
            match key {
                Some(key) => headers.insert(name, format!("{scheme}{key}").try_into()?),
                None => headers.remove(name),
            };
        }
        http::remove_hop_by_hop_headers(headers);
        headers.remove(HOST);
        headers.remove(CONTENT_LENGTH);
        // The proxy parses usage from the response, so it must not be compressed.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.extend(self.extra_headers.clone());
        let response = (self.sender)(request).await;
        response.with_context(|| format!("cannot reach {}", uri.host().unwrap_or_default()))
    }

    fn lock_secrets(&self) -> MutexGuard<'_, Secrets> {
        self.secrets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns each of `headers` that carries `bearer`, with the text that precedes it.
pub(crate) fn find_credential_headers(
    headers: &HeaderMap,
    bearer: &str,
) -> Vec<(HeaderName, String)> {
    let credential_headers = headers.iter().filter_map(|(name, value)| {
        let is_credential = name == "authorization" || name.as_str().ends_with("api-key");
        let scheme = value.to_str().ok().filter(|_| is_credential)?.strip_suffix(bearer)?;
        Some((name.clone(), scheme.to_owned()))
    });
    credential_headers.collect()
}

impl http::FromConnector for RequestSender {
    fn from_connector(connector: impl Connect + Clone + Send + Sync + 'static) -> Self {
        let client = legacy::Client::builder(TokioExecutor::new()).build(connector);
        Box::new(move |request| client.request(request))
    }
}
