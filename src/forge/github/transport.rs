//! One authenticated HTTP exchange through octocrab, as a blocking call.
//!
//! octocrab's default layers are not used: they resend a write after an error, and ignore `HTTPS_PROXY`.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, Uri, header};
use http_body_util::{BodyExt, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::Connect;
use hyper_util::rt::TokioExecutor;
use octocrab::{AuthState, OctoBody, Octocrab, OctocrabBuilder};
use serde_json::Value;
use url::{Origin, Url};

use crate::forge::client::ApiToken;
use crate::http::{FromConnector, build_client};
use crate::runtime;

/// Only a job's log approaches this size.
const MAX_RESPONSE_BYTES: usize = 64 << 20;
const IDLE_CONNECTION_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct HttpTransport {
    octocrab: Octocrab,
    /// The only origin that receives `authorization`. A redirect may lead to another.
    api_origin: Origin,
    authorization: HeaderValue,
    timeout: Duration,
}

impl HttpTransport {
    pub(crate) fn new(api_url: &Url, token: &ApiToken, timeout: Duration) -> Result<Self> {
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", token.expose_secret()))?;
        authorization.set_sensitive(true);
        // octocrab spawns its request buffer on the current runtime.
        let _runtime_guard = runtime::get_handle().enter();
        let octocrab = build_client(&api_url.as_str().parse::<Uri>()?)?;
        Ok(Self { octocrab, api_origin: api_url.origin(), authorization, timeout })
    }

    /// Sends the request once. After an error, it may or may not have taken effect.
    pub(crate) fn send_request(
        &self,
        method: &Method,
        url: &Url,
        etag: Option<&str>,
        body: Option<&Value>,
    ) -> Result<Response<Bytes>> {
        let is_api_request = url.origin() == self.api_origin;
        let mut builder = Request::builder()
            .method(method)
            .uri(url.as_str())
            .header(header::USER_AGENT, concat!("shipctl/", env!("CARGO_PKG_VERSION")))
            .header(header::ACCEPT, "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28");
        if is_api_request {
            builder = builder.header(header::AUTHORIZATION, &self.authorization);
        }
        if let Some(etag) = etag {
            builder = builder.header(header::IF_NONE_MATCH, etag);
        }
        let request = self.octocrab.build_request(builder, body).map_err(extract_root_cause)?;
        let started_at = Instant::now();
        let result = runtime::block_on(async {
            tokio::time::timeout(self.timeout, self.execute_request(request)).await.map_err(
                |_| anyhow!("no response within {}", humantime::format_duration(self.timeout)),
            )?
        });
        // The query of a redirect's target may be a signature that grants access, so no query is logged.
        let (host, path, elapsed) = (url.host_str(), url.path(), started_at.elapsed());
        match &result {
            Ok(response) => {
                let status = response.status().as_u16();
                tracing::debug!(host, status, ?elapsed, "{method} {path}");
            }
            Err(error) => tracing::debug!(host, %error, ?elapsed, "{method} {path}"),
        }
        result
    }

    async fn execute_request(&self, request: Request<OctoBody>) -> Result<Response<Bytes>> {
        let response = self.octocrab.execute(request).await.map_err(extract_root_cause)?;
        let (parts, body) = response.into_parts();
        let body = Limited::new(body, MAX_RESPONSE_BYTES).collect().await.map_err(|error| {
            let error = anyhow::Error::from_boxed(error);
            anyhow!("cannot read the response body: {}", error.root_cause())
        })?;
        Ok(Response::from_parts(parts, body.to_bytes()))
    }
}

impl FromConnector for Octocrab {
    fn from_connector(connector: impl Connect + Clone + Send + Sync + 'static) -> Self {
        let client: Client<_, OctoBody> = Client::builder(TokioExecutor::new())
            .pool_idle_timeout(IDLE_CONNECTION_TIMEOUT)
            .build(connector);
        let Ok(octocrab) =
            OctocrabBuilder::new_empty().with_service(client).with_auth(AuthState::None).build();
        octocrab
    }
}

/// octocrab's own error messages include a backtrace.
fn extract_root_cause(error: octocrab::Error) -> anyhow::Error {
    anyhow!("{}", anyhow::Error::new(error).root_cause())
}
