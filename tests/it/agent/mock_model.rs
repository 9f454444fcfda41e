//! A mock model server on loopback that implements the Anthropic, OpenAI and Google protocols.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex};

use serde_json::{Value, json};
use tiny_http::{Header, Request, Response, Server};

use super::provider_streams;

/// The model's reply to one call.
#[derive(Clone)]
pub enum ModelReply {
    /// Runs a command with the agent's shell tool.
    Shell(String),
    /// Writes a file of the workspace with the agent's editing tool.
    Write(&'static str, &'static str),
    /// Returns a result through the agent's result mechanism.
    Result(Value),
    Text(&'static str),
    /// An HTTP error status and headers, returned for every call until the script is replaced.
    HttpError(u16, Vec<(&'static str, String)>),
    /// Waits for [`MockModel::release_deferred`].
    Deferred(Box<ModelReply>),
}

/// A call as the provider received it.
#[derive(Clone)]
pub struct ModelCall {
    pub path: String,
    pub headers: String,
    pub body: Value,
}

pub struct MockModel {
    pub url: String,
    server: Arc<Server>,
    state: Arc<(Mutex<MockModelState>, Condvar)>,
}

#[derive(Default)]
struct MockModelState {
    script: VecDeque<ModelReply>,
    calls: Vec<ModelCall>,
    is_released: bool,
    revoked_credential: Option<&'static str>,
}

impl MockModel {
    pub fn start() -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let model =
            Self { url: format!("http://{}", server.server_addr()), server, state: Arc::default() };
        let (server, state) = (model.server.clone(), model.state.clone());
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let state = state.clone();
                std::thread::spawn(move || handle_request(request, &state));
            }
        });
        model
    }

    /// Sets the replies. Each call that offers tools consumes the next one.
    pub fn set_script(&self, replies: impl IntoIterator<Item = ModelReply>) {
        self.state.0.lock().unwrap().script = replies.into_iter().collect();
    }

    pub fn release_deferred(&self) {
        self.state.0.lock().unwrap().is_released = true;
        self.state.1.notify_all();
    }

    /// Rejects every later call that uses `credential`.
    pub fn revoke_credential(&self, credential: &'static str) {
        self.state.0.lock().unwrap().revoked_credential = Some(credential);
    }

    pub fn get_calls(&self) -> Vec<ModelCall> {
        self.state.0.lock().unwrap().calls.clone()
    }
}

impl Drop for MockModel {
    fn drop(&mut self) {
        self.release_deferred();
        self.server.unblock();
    }
}

impl ModelCall {
    pub fn body_contains(&self, text: &str) -> bool {
        self.body.to_string().contains(text)
    }

    pub fn offers_tool(&self, tool: &str) -> bool {
        self.body_contains(&format!("\"name\":\"{tool}\""))
    }
}

fn handle_request(
    mut request: Request,
    (state, release_condvar): &(Mutex<MockModelState>, Condvar),
) {
    if *request.method() != tiny_http::Method::Post {
        // This status makes Codex fall back from WebSocket to HTTP immediately.
        return drop(request.respond(Response::empty(426)));
    }
    let body = serde_json::from_reader(request.as_reader()).unwrap_or_default();
    let headers = request.headers().iter().map(|header| format!("{header}\n")).collect();
    let call = ModelCall { path: request.url().to_owned(), headers, body };
    let (status, headers, text) = if call.path.starts_with("/chatgpt") {
        (404, Vec::new(), String::new())
    } else if call.path.contains("/oauth") && state.lock().unwrap().is_next_reply_error() {
        (401, Vec::new(), json!({"error": {"code": "refresh_token_expired"}}).to_string())
    } else if call.path.contains("/oauth") {
        (
            200,
            Vec::new(),
            json!({"access_token": "renewed-access", "refresh_token": "renewed-refresh", "expires_in": 3600, "scope": "user:inference"})
                .to_string(),
        )
    } else {
        let mut state = state.lock().unwrap();
        let mut reply = state.take_reply(&call);
        let call_number = state.calls.len();
        if let ModelReply::Deferred(inner) = reply {
            drop(release_condvar.wait_while(state, |state| !state.is_released));
            reply = *inner;
        }
        match reply {
            ModelReply::HttpError(status, headers) => {
                let kind = if status == 429 { "usage_limit_reached" } else { "scripted" };
                // Some providers echo the rejected API key.
                let error = json!({"type": kind, "message": format!("refused: {}", call.headers)});
                (status, headers, json!({"type": "error", "error": error}).to_string())
            }
            reply => {
                let kind = vec![("content-type", "text/event-stream".into())];
                (200, kind, provider_streams::encode_stream(&call, &reply, call_number))
            }
        }
    };
    let mut response = Response::from_string(text).with_status_code(status);
    for (name, value) in headers {
        response.add_header(Header::from_bytes(name, value).unwrap());
    }
    request.respond(response).ok();
}

impl MockModelState {
    fn is_next_reply_error(&self) -> bool {
        matches!(self.script.front(), Some(ModelReply::HttpError(..)))
    }

    fn take_reply(&mut self, call: &ModelCall) -> ModelReply {
        let offers_shell =
            provider_streams::SHELL_TOOLS.iter().any(|(tool, _)| call.offers_tool(tool));
        // A compressed body is parsed as null.
        if !offers_shell && !call.body.is_null() {
            return ModelReply::Text("A title");
        }
        if self.revoked_credential.is_some_and(|credential| call.headers.contains(credential)) {
            return ModelReply::HttpError(401, Vec::new());
        }
        self.calls.push(call.clone());
        match self.script.front() {
            Some(error_reply @ ModelReply::HttpError(..)) => error_reply.clone(),
            _ => self.script.pop_front().unwrap_or(ModelReply::HttpError(400, Vec::new())),
        }
    }
}
