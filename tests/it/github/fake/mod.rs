//! A stateful fake GitHub server on loopback, backed by a real bare repository, with fault
//! injection.

mod responses;
mod routes;
mod smart_http;
mod state;

use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;

pub use self::state::*;

pub const TOKEN: &str = "token-of-the-tests";
/// The account that the token belongs to.
pub const TOKEN_USER: &str = "dev";
pub const API_ROOT: &str = "/api/v3";
/// The environment variable that names a file to which each exchange is appended as a line of JSON.
pub const TRAFFIC_LOG_VARIABLE: &str = "SHIPCTL_GITHUB_TRAFFIC";

pub struct FakeGithub {
    pub origin: String,
    shared: Arc<Mutex<SharedServerState>>,
    _shutdown_sender: oneshot::Sender<()>,
}

pub struct SharedServerState {
    state: GithubState,
    interceptor: Option<RequestInterceptor>,
}

type RequestInterceptor =
    Box<dyn FnMut(&RecordedRequest, &mut GithubState) -> InjectedFault + Send>;

#[derive(Clone)]
pub struct RecordedRequest {
    pub method: String,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The response's status, set when the request has been handled.
    pub status: u16,
}

pub struct FakeResponse {
    status: u16,
    headers: Vec<(String, String)>,
    body: Bytes,
}

/// The fault to inject for one request.
pub enum InjectedFault {
    None,
    /// The request has no effect, and gets this response.
    Respond(FakeResponse),
    /// The request takes effect, and gets a 502.
    BadGateway,
    /// The request takes effect, and its connection is closed.
    Disconnect,
    /// The request takes effect, and never gets a response.
    NoResponse,
}

impl FakeGithub {
    pub fn start(mut state: GithubState) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        state.origin.clone_from(&origin);
        let shared = Arc::new(Mutex::new(SharedServerState { state, interceptor: None }));
        let ((shutdown_sender, shutdown_receiver), server_shared) =
            (oneshot::channel(), shared.clone());
        std::thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
            runtime.spawn(serve_connections(listener, server_shared));
            runtime.block_on(shutdown_receiver).ok();
        });
        Self { origin, shared, _shutdown_sender: shutdown_sender }
    }

    pub fn lock_state(&self) -> impl std::ops::DerefMut<Target = GithubState> {
        GithubStateGuard(lock_shared(&self.shared))
    }

    /// Calls `interceptor` before each request is handled. It may change the state and select a
    /// fault.
    pub fn inject_faults(
        &self,
        interceptor: impl FnMut(&RecordedRequest, &mut GithubState) -> InjectedFault + Send + 'static,
    ) {
        lock_shared(&self.shared).interceptor = Some(Box::new(interceptor));
    }

    /// Calls `handler` for the first request that matches `pattern`, as in
    /// [`RecordedRequest::matches_route`].
    pub fn inject_fault_once(
        &self,
        pattern: &'static str,
        handler: impl FnOnce(&mut GithubState) -> InjectedFault + Send + 'static,
    ) {
        let mut handler = Some(handler);
        self.inject_faults(move |request, state| {
            handler
                .take_if(|_| request.matches_route(pattern))
                .map_or(InjectedFault::None, |handler| handler(state))
        });
    }
}

struct GithubStateGuard<'a>(MutexGuard<'a, SharedServerState>);

impl std::ops::Deref for GithubStateGuard<'_> {
    type Target = GithubState;

    fn deref(&self) -> &GithubState {
        &self.0.state
    }
}

impl std::ops::DerefMut for GithubStateGuard<'_> {
    fn deref_mut(&mut self) -> &mut GithubState {
        &mut self.0.state
    }
}

fn lock_shared(shared: &Mutex<SharedServerState>) -> MutexGuard<'_, SharedServerState> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn serve_connections(listener: std::net::TcpListener, shared: Arc<Mutex<SharedServerState>>) {
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        let shared = shared.clone();
        let service =
            hyper::service::service_fn(move |request| handle_request(request, shared.clone()));
        let http = hyper::server::conn::http1::Builder::new();
        tokio::spawn(http.serve_connection(TokioIo::new(stream), service));
    }
}

async fn handle_request(
    request: Request<Incoming>,
    shared: Arc<Mutex<SharedServerState>>,
) -> anyhow::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let mut recorded = RecordedRequest {
        method: head.method.to_string(),
        path: head.uri.path().into(),
        query: head.uri.query().unwrap_or_default().into(),
        headers: head.headers,
        body: body.collect().await?.to_bytes(),
        status: 0,
    };
    let (fake_response, fault) = {
        let SharedServerState { state, interceptor } = &mut *lock_shared(&shared);
        let (fake_response, fault) = match interceptor
            .as_mut()
            .map_or(InjectedFault::None, |interceptor| interceptor(&recorded, state))
        {
            InjectedFault::Respond(fake_response) => (fake_response, InjectedFault::None),
            fault => (build_response(state, &recorded), fault),
        };
        recorded.status = fake_response.status;
        state.requests.push(recorded);
        (fake_response, fault)
    };
    let fake_response = match fault {
        InjectedFault::BadGateway => FakeResponse::from_error(502, "Server Error"),
        InjectedFault::Disconnect => anyhow::bail!("the connection is closed"),
        InjectedFault::NoResponse => std::future::pending().await,
        _ => fake_response,
    };
    let response = Response::builder().status(fake_response.status);
    let response = fake_response
        .headers
        .iter()
        .fold(response, |builder, (name, value)| builder.header(name, value));
    Ok(response.body(Full::new(fake_response.body))?)
}

fn build_response(state: &mut GithubState, request: &RecordedRequest) -> FakeResponse {
    if request.is_git() {
        return smart_http::handle_git_request(state, request);
    }
    if request.get_header("authorization") != format!("Bearer {TOKEN}") {
        return FakeResponse::from_error(401, "Bad credentials");
    }
    if let Some((_, status)) =
        state.denied_paths.iter().find(|(path_fragment, _)| request.path.contains(path_fragment))
    {
        return FakeResponse::from_error(
            *status,
            "Resource not accessible by personal access token",
        );
    }
    let fake_response = routes::handle_api_request(state, request);
    log_exchange(request, &fake_response);
    if request.method != "GET" || fake_response.status != 200 || !state.sends_etags {
        return fake_response;
    }
    let etag =
        format!("W/\"{:02x?}\"", &Sha256::digest(&fake_response.body)[..8]).replace(", ", "");
    let is_not_modified = request.get_header("if-none-match") == etag;
    if is_not_modified { FakeResponse::from_bytes(304, "") } else { fake_response }
        .with_header("etag", &etag)
}

fn log_exchange(request: &RecordedRequest, fake_response: &FakeResponse) {
    let Some((file, path)) =
        std::env::var_os(TRAFFIC_LOG_VARIABLE).zip(request.path.strip_prefix(API_ROOT))
    else {
        return;
    };
    let line = json!({
        "method": request.method, "path": path, "query": request.query, "request": request.parse_json(),
        "status": fake_response.status, "response": serde_json::from_slice::<Value>(&fake_response.body).ok(),
    });
    let mut file = std::fs::File::options().create(true).append(true).open(file).unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

impl RecordedRequest {
    /// Matches a method and the end of a path, as in `PUT /merge`.
    pub fn matches_route(&self, pattern: &str) -> bool {
        let (method, path_suffix) = pattern.split_once(' ').unwrap();
        self.method == method && self.path.ends_with(path_suffix)
    }

    pub fn is_git(&self) -> bool {
        self.path.starts_with(smart_http::REPOSITORY_PATH)
    }

    pub fn parse_json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn get_header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    fn get_query_parameter(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.query.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }
}

impl FakeResponse {
    pub fn from_error(status: u16, message: &str) -> Self {
        Self::from_json(
            status,
            json!({"message": message, "documentation_url": "https://docs.github.com/rest"}),
        )
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    fn from_json(status: u16, body: Value) -> Self {
        Self::from_bytes(status, body.to_string()).with_header("content-type", "application/json")
    }

    fn from_bytes(status: u16, body: impl Into<Bytes>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }
}
