use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::Waker;

use serde_json::Value;

use super::*;
use crate::agent::billing::meter::{SessionStopReason, UsageLimits};
use crate::model::ChildExit;

const API_KEY: &str = "the-real-key";
const REQUEST_BODY: &str = r#"{"model":"claude-haiku-4-5"}"#;
const STREAM_HEADERS: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";
const MILLION_OUTPUT_TOKENS_EVENT: &str = "data: {\"usage\":{\"output_tokens\":1000000}}\n\n";

/// A proxy, and a mock provider that writes the chunks sent to `chunks`. An empty chunk ends a
/// response.
struct ProxyFixture {
    credentials: ProxyCredentials,
    meter: UsageMeter,
    server: Option<LocalServer>,
    requests: Receiver<String>,
    chunks: Sender<String>,
}

impl ProxyFixture {
    fn new(overrides: RequestOverrides, max_turns: Option<u32>, remaining_usd: f64) -> Self {
        let provider = TcpListener::bind("127.0.0.1:0").unwrap();
        let base_url = format!("http://{}/base/", provider.local_addr().unwrap());
        let ((request_sender, requests), (chunks, chunk_receiver)) =
            (mpsc::channel(), mpsc::channel::<String>());
        std::thread::spawn(move || {
            for mut stream in provider.incoming().flatten() {
                request_sender.send(read_http_message(&mut BufReader::new(&stream))).ok();
                for chunk in chunk_receiver.iter().take_while(|chunk| !chunk.is_empty()) {
                    stream.write_all(chunk.as_bytes()).ok();
                }
            }
        });
        let limits = UsageLimits { max_turns, remaining_usd: Some(remaining_usd), rates: None };
        let meter = UsageMeter::new(limits, Waker::noop().clone());
        let server = LocalServer::default();
        let upstream = Upstream { base_url, key: Some(API_KEY.into()), ..Upstream::default() };
        let credentials = start_proxy(&server, upstream, overrides, meter.clone()).unwrap();
        Self { credentials, meter, server: Some(server), requests, chunks }
    }

    fn with_defaults() -> Self {
        Self::new(RequestOverrides::default(), None, 100.0)
    }

    fn enqueue_response(&self, chunks: &[&str]) {
        chunks.iter().chain(&[""]).for_each(|&chunk| self.chunks.send(chunk.into()).unwrap());
    }

    /// Uses HTTP/1.0, so that the response has no chunked encoding.
    fn send_request(&self, path: &str, bearer: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.credentials.url["http://".len()..]).unwrap();
        let head = format!("authorization: Bearer {bearer}\r\ncontent-length: {}", body.len());
        stream
            .write_all(format!("POST {path} HTTP/1.0\r\n{head}\r\n\r\n{body}").as_bytes())
            .unwrap();
        stream
    }

    fn post_request(&self, path: &str, body: &str) -> String {
        std::io::read_to_string(self.send_request(path, &self.credentials.bearer, body)).unwrap()
    }
}

/// Reads one HTTP message that has a `content-length` header.
fn read_http_message(stream: &mut impl BufRead) -> String {
    let mut text = String::new();
    while !text.ends_with("\r\n\r\n") && stream.read_line(&mut text).unwrap() > 0 {}
    let length = text.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    stream.take(length.unwrap_or(0)).read_to_string(&mut text).unwrap();
    text
}

fn parse_status(response: &str) -> &str {
    response.split(' ').nth(1).unwrap()
}

#[test]
fn request_and_response_are_unchanged_except_for_api_key() {
    let fixture = ProxyFixture::with_defaults();
    let body = "{ \"z\": 1.0, \"model\": \"m\",\n \"a\": \"\\u00e9\" }";
    let events = ": ping\r\n\r\nevent: x\ndata: {\"b\":1,  \"a\":2}\n\n";
    fixture.enqueue_response(&[STREAM_HEADERS, events]);
    assert!(
        fixture
            .post_request("/v1/messages?beta=true", body)
            .ends_with(&format!("\r\n\r\n{events}"))
    );
    let request = fixture.requests.recv().unwrap();
    assert!(
        request.starts_with("POST /base/v1/messages?beta=true ") && request.ends_with(body),
        "{request}"
    );
    assert!(
        request.contains(&format!("Bearer {API_KEY}"))
            && !request.contains(&fixture.credentials.bearer)
    );
}

#[test]
fn chunks_are_streamed_and_truncated_response_is_billed() {
    let mut fixture = ProxyFixture::with_defaults();
    let response = BufReader::new(fixture.send_request(
        "/v1/messages",
        &fixture.credentials.bearer,
        REQUEST_BODY,
    ));
    fixture.chunks.send(format!("{STREAM_HEADERS}{MILLION_OUTPUT_TOKENS_EVENT}")).unwrap();
    let mut lines = response.lines();
    assert!(lines.any(|line| line.unwrap().contains("output_tokens")));
    fixture.server = None;
    assert_eq!(fixture.meter.lock().usage.billed_usd, 5.0);
    assert!(
        TcpStream::connect(&fixture.credentials.url["http://".len()..]).is_err(),
        "the port is closed"
    );
}

#[test]
fn each_usage_format_is_parsed_at_any_chunk_size() {
    let anthropic = r#"data: {"message":{"usage":{"input_tokens":7,"cache_read_input_tokens":3,"output_tokens":1}}}

data: {"usage":{"input_tokens":null,"output_tokens":5}}"#;
    let chat = r#"data: {"usage":null}

data:{"usage":{"prompt_tokens":10,"prompt_tokens_details":{"cached_tokens":3},"completion_tokens":5}}"#;
    let responses = r#"data: {"response":{"usage":{"input_tokens":10,"input_tokens_details":{"cached_tokens":3},"output_tokens":5}}}"#;
    let gemini = r#"data: {"usageMetadata":{"promptTokenCount":10,"cachedContentTokenCount":3,"candidatesTokenCount":2,"thoughtsTokenCount":3}}"#;
    let unstreamed = "{\n\"usage\": {\"input_tokens\": 7,\n\"cache_read_input_tokens\": 3, \"output_tokens\": 5}}";
    for response in [anthropic, chat, responses, gemini, unstreamed] {
        for size in [1, 7, 1_000] {
            let limits = UsageLimits { max_turns: None, remaining_usd: None, rates: None };
            let meter = UsageMeter::new(limits, Waker::noop().clone());
            let mut recorder =
                UsageRecorder::new(meter.clone(), "m".into(), response != unstreamed);
            response.as_bytes().chunks(size).for_each(|chunk| recorder.process_chunk(chunk));
            drop(recorder);
            let usage = meter.lock().usage;
            let counts = (usage.input_tokens, usage.cached_tokens, usage.output_tokens);
            assert_eq!((counts, usage.unpriced), ((7, 3, 5), true), "{response}");
        }
    }
}

#[test]
fn model_and_token_limit_are_overridden_for_every_endpoint() {
    let overrides = RequestOverrides {
        model: Some("chosen".to_owned().into()),
        max_tokens: Some(50),
        ..RequestOverrides::default()
    };
    let fixture = ProxyFixture::new(overrides, None, 100.0);
    for (path, requested, expected) in [
        (
            "/v1/messages",
            r#"{"max_tokens":99,"model":"x"}"#,
            r#"{"max_tokens":50,"model":"chosen"}"#,
        ),
        (
            "/v1/messages",
            r#"{"model":"chosen","max_tokens":9}"#,
            r#"{"model":"chosen","max_tokens":9}"#,
        ),
        ("/responses", r#"{"model":"x"}"#, r#"{"model":"chosen","max_output_tokens":50}"#),
        (
            "/chat/completions",
            r#"{"model":"x","max_tokens":null}"#,
            r#"{"model":"chosen","max_tokens":50}"#,
        ),
        (
            "/models/x:streamGenerateContent",
            r#"{"a":1}"#,
            r#"{"a":1,"generationConfig":{"maxOutputTokens":50}}"#,
        ),
    ] {
        fixture.enqueue_response(&[STREAM_HEADERS]);
        fixture.post_request(path, requested);
        let request = fixture.requests.recv().unwrap();
        assert!(request.ends_with(expected) && !request.contains("/x:"), "{request}");
    }
}

#[test]
fn only_valid_authorized_model_requests_are_forwarded() {
    let fixture = ProxyFixture::with_defaults();
    let unauthorized =
        std::io::read_to_string(fixture.send_request("/v1/messages", "another", REQUEST_BODY))
            .unwrap();
    assert_eq!(parse_status(&unauthorized), "401");
    assert_eq!(parse_status(&fixture.post_request("/v1/messages/batches", REQUEST_BODY)), "404");
    for body in ["", "[]", "{}", r#"{"model":"a","model":"b"}"#] {
        assert_eq!(parse_status(&fixture.post_request("/v1/messages", body)), "400", "{body}");
    }
    assert!(fixture.requests.try_recv().is_err());
}

#[test]
fn request_exceeding_turn_limit_or_budget_is_rejected() {
    for (max_turns, remaining_usd, setting) in
        [(Some(2), 100.0, "max_turns"), (None, 6.0, "budget.usd")]
    {
        let fixture = ProxyFixture::new(RequestOverrides::default(), max_turns, remaining_usd);
        fixture.enqueue_response(&["HTTP/1.1 500 No\r\nconnection: close\r\n\r\n"]);
        fixture.enqueue_response(&[STREAM_HEADERS, MILLION_OUTPUT_TOKENS_EVENT]);
        fixture.enqueue_response(&[STREAM_HEADERS, MILLION_OUTPUT_TOKENS_EVENT]);
        let statuses = [(); 4]
            .map(|()| parse_status(&fixture.post_request("/v1/messages", REQUEST_BODY)).to_owned());
        assert_eq!(statuses, ["500", "200", "200", "400"]);
        assert_eq!(fixture.requests.try_iter().count(), 3);
        let stop_reason = fixture.meter.lock().stop_reason.clone();
        assert!(
            matches!(stop_reason, Some(SessionStopReason::Exit(ChildExit::BudgetExceeded(reason))) if reason.contains(setting))
        );
    }
}

#[test]
fn authentication_error_stops_step_and_redacts_api_key() {
    let fixture = ProxyFixture::with_defaults();
    let error = json!({"error": {"message": format!("{API_KEY} is wrong")}}).to_string();
    fixture.enqueue_response(&["HTTP/1.1 401 No\r\nconnection: close\r\n\r\n", &error]);
    let response = fixture.post_request("/v1/messages", REQUEST_BODY);
    let body: Value = serde_json::from_str(response.split("\r\n\r\n").nth(1).unwrap()).unwrap();
    assert_eq!(body["error"]["message"], "[redacted] is wrong");
    let mut meter_state = fixture.meter.lock();
    assert_eq!(
        meter_state.stop_reason,
        Some(SessionStopReason::Provider(ProviderError::Unauthorized))
    );
    assert!(!format!("{:?}", meter_state.take_activities()).contains(API_KEY));
}

#[test]
fn short_rate_limit_stops_step_after_three_errors() {
    let fixture = ProxyFixture::with_defaults();
    let stopped_states = [(); 3].map(|()| {
        fixture
            .enqueue_response(&["HTTP/1.1 429 No\r\nretry-after: 1\r\nconnection: close\r\n\r\n"]);
        fixture.post_request("/v1/messages", REQUEST_BODY);
        fixture.meter.lock().is_stopped()
    });
    assert_eq!(stopped_states, [false, false, true]);
}

#[test]
fn closed_connection_is_treated_as_outage() {
    let fixture = ProxyFixture::with_defaults();
    fixture.enqueue_response(&[]);
    assert_eq!(parse_status(&fixture.post_request("/v1/messages", REQUEST_BODY)), "502");
    let meter_state = fixture.meter.lock();
    assert_eq!(
        (meter_state.last_error, meter_state.call_count),
        (Some(ProviderError::RateLimited(None)), 0)
    );
}
