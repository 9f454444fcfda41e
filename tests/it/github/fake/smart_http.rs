//! git's smart HTTP transport for the bare repository. It accepts only the test token.

use std::io::Write;
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{FakeResponse, GithubState, RecordedRequest, TOKEN};

pub const REPOSITORY_PATH: &str = "/acme/app.git";

pub fn handle_git_request(state: &GithubState, request: &RecordedRequest) -> FakeResponse {
    let credentials = BASE64_STANDARD.encode(format!("x-access-token:{TOKEN}"));
    if request.get_header("authorization") != format!("Basic {credentials}") {
        return FakeResponse::from_bytes(401, "")
            .with_header("www-authenticate", "Basic realm=\"GitHub\"");
    }
    let mut backend = state.build_git_command(&["http-backend"]);
    backend.env("GIT_PROJECT_ROOT", &state.bare_path).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "dev"),
        ("REQUEST_METHOD", &request.method),
        ("PATH_INFO", &request.path[REPOSITORY_PATH.len()..]),
        ("QUERY_STRING", &request.query),
        ("CONTENT_TYPE", request.get_header("content-type")),
        ("HTTP_CONTENT_ENCODING", request.get_header("content-encoding")),
    ]);
    let mut backend = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    backend.stdin.take().unwrap().write_all(&request.body).unwrap();
    let output = backend.wait_with_output().unwrap().stdout;
    let header_end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
    let head = String::from_utf8_lossy(&output[..header_end]);
    let headers = head.lines().filter_map(|line| line.split_once(": "));
    headers.fold(
        FakeResponse::from_bytes(200, output[header_end + 4..].to_vec()),
        |response, (name, value)| response.with_header(name, value),
    )
}
