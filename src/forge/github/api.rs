//! GitHub's REST and GraphQL conventions: errors, conditional requests, redirects and pagination.
//!
//! A read is retried here. A write is sent once, since only the caller knows how to look it up.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Method, Response, StatusCode, header};
use jiff::Timestamp;
use octocrab::GraphqlResponse;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::endpoint::RepositoryEndpoint;
use super::rate_limit::{DEFAULT_RATE_LIMIT_DELAY, mentions_rate_limit, parse_rate_limit_delay};
use super::token::get_default_variable;
use super::transport::HttpTransport;
use crate::error::error_with_hint;
use crate::forge::client::{
    ApiToken, ClientError, ClientResult, Rejection, RejectionKind, RequestCounts,
};
use crate::forge::lock::lock_ignoring_poison;
use crate::retry::retry_with_backoff;
use crate::{crash_points, text};

const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 100;
const MAX_REDIRECTS: usize = 3;
const MAX_CACHED_RESPONSES: usize = 2_000;
const MAX_MESSAGE_CHARS: usize = 400;
const READ_RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];

/// One repository's API. A route is relative to the repository, unless it starts with `/`.
pub(crate) struct GithubApi {
    session: Arc<ApiSession>,
    request_counts: Arc<RequestCounts>,
}

struct ApiSession {
    endpoint: RepositoryEndpoint,
    token: ApiToken,
    transport: HttpTransport,
    /// octocrab's cache layer is not used: it makes writes conditional too, and hides which responses were 304.
    etag_cache: Mutex<HashMap<Url, Response<Bytes>>>,
    /// No request is sent before this time, since GitHub may ban a token that ignores a rate limit.
    rate_limited_until: Mutex<Timestamp>,
}

impl GithubApi {
    pub(crate) fn new(
        endpoint: RepositoryEndpoint,
        token: ApiToken,
        timeout: Duration,
    ) -> Result<Self> {
        let session = ApiSession {
            transport: HttpTransport::new(&endpoint.api_url, &token, timeout)?,
            endpoint,
            token,
            etag_cache: Mutex::default(),
            rate_limited_until: Mutex::new(Timestamp::MIN),
        };
        Ok(Self { session: Arc::new(session), request_counts: Arc::default() })
    }

    pub(crate) fn with_request_counts(&self, request_counts: Arc<RequestCounts>) -> Self {
        Self { session: self.session.clone(), request_counts }
    }

    pub(crate) fn endpoint(&self) -> &RepositoryEndpoint {
        &self.session.endpoint
    }

    pub(crate) fn get_json<T: DeserializeOwned>(&self, route: &str) -> ClientResult<T> {
        let url = self.build_url(route, &[]);
        parse_json(&self.get_with_retries(&url)?, &url)
    }

    pub(crate) fn list_first_page<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &[(&str, &str)],
    ) -> ClientResult<Vec<T>> {
        let url = self.build_list_url(route, query);
        parse_json(&self.get_with_retries(&url)?, &url)
    }

    pub(crate) fn list_items<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &[(&str, &str)],
    ) -> ClientResult<Vec<T>> {
        self.list_wrapped_items(route, query, |items| items)
    }

    /// Reads all pages of a list. `unwrap_page` extracts the items from each page's object.
    pub(crate) fn list_wrapped_items<P: DeserializeOwned, T>(
        &self,
        route: &str,
        query: &[(&str, &str)],
        unwrap_page: impl Fn(P) -> Vec<T>,
    ) -> ClientResult<Vec<T>> {
        let mut url = self.build_list_url(route, query);
        let (mut items, mut full_page_len) = (Vec::new(), PAGE_SIZE);
        for _ in 0..MAX_PAGES {
            let response = self.get_with_retries(&url)?;
            let page = unwrap_page(parse_json(&response, &url)?);
            let page_len = page.len();
            items.extend(page);
            let Some(next_url) = find_next_page(&response, &url) else {
                // A full page keeps its ETag when a following page is added, so a 304 would hide that page.
                if page_len >= full_page_len {
                    lock_ignoring_poison(&self.session.etag_cache).remove(&url);
                }
                return Ok(items);
            };
            full_page_len = page_len;
            url.set_query(next_url.query());
        }
        let cause = format!("{} has more than {MAX_PAGES} pages", url.path());
        Err(error_with_hint(cause, "close that thread and use a new one").into())
    }

    /// Reads a file that GitHub may serve from another host.
    pub(crate) fn download_file(&self, route: &str) -> ClientResult<Bytes> {
        Ok(self.send_with_redirects(&Method::GET, &self.build_url(route, &[]), None)?.into_body())
    }

    pub(crate) fn send_json<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        body: &Value,
    ) -> ClientResult<T> {
        self.send_json_to_url(&method, &self.build_url(route, &[]), body)
    }

    /// GraphQL reports errors in a 200 response. They are returned as [`ClientError::Rejected`].
    pub(crate) fn send_graphql<T: DeserializeOwned>(
        &self,
        query: &str,
        variables: Value,
    ) -> ClientResult<T> {
        let body = json!({"query": query, "variables": variables});
        let url = self.session.endpoint.build_graphql_url();
        let response = self.send_json_to_url(&Method::POST, &url, &body)?;
        let message = match serde_json::from_value(response) {
            Ok(GraphqlResponse::Ok(response)) => return Ok(response.data),
            Ok(GraphqlResponse::Err(response)) => {
                response.errors.into_iter().next().map(|error| error.message).unwrap_or_default()
            }
            Err(error) => error.to_string(),
        };
        if mentions_rate_limit(&message) {
            return Err(build_rate_limit_error(Timestamp::now() + DEFAULT_RATE_LIMIT_DELAY));
        }
        Err(ClientError::Rejected(Rejection {
            kind: RejectionKind::Other,
            message: self.sanitize_message(&message),
            context: "GitHub refused a GraphQL request".into(),
        }))
    }

    fn send_json_to_url<T: DeserializeOwned>(
        &self,
        method: &Method,
        url: &Url,
        body: &Value,
    ) -> ClientResult<T> {
        let body = serde_json::from_str(&self.session.token.redact_secret(&body.to_string()))
            .context("cannot redact the token from the request")?;
        let send_write = || self.send_with_redirects(method, url, Some(&body));
        parse_json(&crash_points::with_crash_points(send_write)?, url)
    }

    fn get_with_retries(&self, url: &Url) -> ClientResult<Response<Bytes>> {
        let send_read = || self.send_with_redirects(&Method::GET, url, None);
        retry_with_backoff(url.path(), READ_RETRY_DELAYS, ClientError::is_transient, send_read)
    }

    /// Sends a GET as a conditional request, and returns the cached response if it is not modified.
    fn send_with_redirects(
        &self,
        method: &Method,
        url: &Url,
        body: Option<&Value>,
    ) -> ClientResult<Response<Bytes>> {
        let is_read = method == Method::GET;
        let cached =
            lock_ignoring_poison(&self.session.etag_cache).get(url).filter(|_| is_read).cloned();
        let etag = cached.as_ref().and_then(|cached| get_header(cached, header::ETAG));
        let mut target = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_request(method, &target, etag, body)?;
            let location = get_header(&response, header::LOCATION);
            match (response.status(), &cached, location.and_then(|path| target.join(path).ok())) {
                (StatusCode::NOT_MODIFIED, Some(cached), _) => {
                    let mut cached = cached.clone();
                    cached.headers_mut().extend(response.into_parts().0.headers);
                    return Ok(cached);
                }
                (status, _, Some(location)) if status.is_redirection() => target = location,
                (status, ..) if status.is_success() => {
                    if is_read && target.origin() == url.origin() {
                        self.cache_response(url, &response);
                    }
                    return Ok(response);
                }
                _ => return Err(self.classify_error(method, url, &response)),
            }
        }
        let cause = format!("GitHub redirected {} more than {MAX_REDIRECTS} times", url.path());
        Err(error_with_hint(cause, "check github.api").into())
    }

    fn send_request(
        &self,
        method: &Method,
        url: &Url,
        etag: Option<&str>,
        body: Option<&Value>,
    ) -> ClientResult<Response<Bytes>> {
        let until = *lock_ignoring_poison(&self.session.rate_limited_until);
        if Timestamp::now() < until {
            tracing::debug!(%method, path = url.path(), %until, "request not sent: rate limited");
            return Err(build_rate_limit_error(until));
        }
        let response =
            self.session.transport.send_request(method, url, etag, body).map_err(|error| {
                let origin = url.origin().ascii_serialization();
                ClientError::Unreachable(format!("cannot reach {origin}: {error}"))
            })?;
        let is_charged = response.status() != StatusCode::NOT_MODIFIED;
        self.request_counts.sent.fetch_add(1, Ordering::Relaxed);
        self.request_counts.charged.fetch_add(is_charged.into(), Ordering::Relaxed);
        Ok(response)
    }

    fn classify_error(
        &self,
        method: &Method,
        url: &Url,
        response: &Response<Bytes>,
    ) -> ClientError {
        let ApiSession { endpoint, token, rate_limited_until, .. } = &*self.session;
        // A proxy's error page is not JSON, and then the status is all there is to report.
        let body = serde_json::from_slice::<ErrorBody>(response.body()).unwrap_or_default();
        let message = self.sanitize_message(&body.to_string());
        let (status, path, now) = (response.status(), url.path(), Timestamp::now());
        if let Some(delay) = parse_rate_limit_delay(status, response.headers(), &message, now) {
            tracing::info!(%delay, reason = message, "GitHub's rate limit is reached");
            *lock_ignoring_poison(rate_limited_until) = now + delay;
            return build_rate_limit_error(now + delay);
        }
        let kind = match status {
            StatusCode::UNAUTHORIZED => {
                let (host, variable) = (endpoint.get_host(), get_default_variable(endpoint));
                return ClientError::Permanent(error_with_hint(
                    format!("{host} refused the token from {}: {message}", token.source),
                    format!(
                        "run `gh auth login`, or set {variable} to a token that has not expired"
                    ),
                ));
            }
            _ if status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED => {
                let cause = format!("GitHub responded to {method} {path} with {status}");
                return ClientError::Unavailable(cause);
            }
            StatusCode::FORBIDDEN => RejectionKind::Forbidden,
            StatusCode::NOT_FOUND => RejectionKind::NotFound,
            // GitHub sends 409 if a pull request's head differs from the `sha` of a merge.
            StatusCode::CONFLICT => RejectionKind::NotYetMergeable,
            StatusCode::UNPROCESSABLE_ENTITY => RejectionKind::Invalid,
            _ => RejectionKind::Other,
        };
        let context = format!("GitHub refused {method} {path} ({})", status.as_u16());
        ClientError::Rejected(Rejection { kind, message, context })
    }

    fn sanitize_message(&self, message: &str) -> String {
        text::truncate_to_line(&self.session.token.redact_secret(message), MAX_MESSAGE_CHARS)
    }

    fn cache_response(&self, url: &Url, response: &Response<Bytes>) {
        let mut cache = lock_ignoring_poison(&self.session.etag_cache);
        if cache.len() >= MAX_CACHED_RESPONSES {
            cache.clear();
        }
        if response.headers().contains_key(header::ETAG) {
            cache.insert(url.clone(), response.clone());
        }
    }

    fn build_list_url(&self, route: &str, query: &[(&str, &str)]) -> Url {
        self.build_url(route, &[query, &[("per_page", &PAGE_SIZE.to_string())]].concat())
    }

    /// Escapes each segment of `route`, since a branch name may contain `#` or `%`.
    fn build_url(&self, route: &str, query: &[(&str, &str)]) -> Url {
        let RepositoryEndpoint { api_url, repo, .. } = &self.session.endpoint;
        let path = route.strip_prefix('/').map_or(format!("repos/{repo}/{route}"), str::to_owned);
        let mut url = api_url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path.split_terminator('/'));
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }
}

fn build_rate_limit_error(until: Timestamp) -> ClientError {
    ClientError::RateLimited { until, cause: "GitHub's rate limit is reached".into() }
}

fn get_header(response: &Response<Bytes>, name: header::HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn parse_json<T: DeserializeOwned>(response: &Response<Bytes>, url: &Url) -> ClientResult<T> {
    Ok(serde_json::from_slice(response.body())
        .with_context(|| format!("cannot parse GitHub's response to {}", url.path()))?)
}

fn find_next_page(response: &Response<Bytes>, url: &Url) -> Option<Url> {
    let mut links = get_header(response, header::LINK)?.split('<');
    let link = links.find(|link| link.contains("rel=\"next\""))?;
    url.join(link.split_once('>')?.0).ok()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorBody {
    message: String,
    /// Objects or plain strings.
    errors: Vec<Value>,
}

impl fmt::Display for ErrorBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.errors.iter().try_for_each(|error| {
            match error["message"].as_str().or(error.as_str()) {
                Some(detail) => write!(f, ": {detail}"),
                None => write!(f, ": {error}"),
            }
        })
    }
}
