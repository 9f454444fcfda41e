//! Encodes a scripted reply in each provider's streaming format.

use serde_json::{Value, json};

use super::mock_model::{ModelCall, ModelReply};

/// The token counts of every call.
pub const INPUT_TOKENS: u64 = 1_000;
pub const CACHED_TOKENS: u64 = 300;
pub const OUTPUT_TOKENS: u64 = 50;

/// Each agent's shell tool, and the name of its argument.
pub const SHELL_TOOLS: [(&str, &str); 5] = [
    ("Bash", "command"),
    ("bash", "command"),
    ("run_shell_command", "command"),
    ("exec_command", "cmd"),
    ("exec", ""),
];

enum ModelTurn {
    Text(String),
    Tool(&'static str, Value),
    /// Codex's newer models call tools from JavaScript.
    Script(String),
}

pub fn encode_stream(call: &ModelCall, reply: &ModelReply, call_number: usize) -> String {
    let (turn, id) = (build_turn(call, reply), format!("call_{call_number}"));
    let events = match call.path.split('?').next().unwrap() {
        "/v1/messages" => build_anthropic_events(&turn, &id, &call.body["model"]),
        "/v1/responses" => build_responses_events(&turn, &id),
        "/v1/chat/completions" => build_chat_events(&turn, &id),
        path if path.ends_with(":streamGenerateContent") => build_gemini_events(&turn),
        path => panic!("no provider has {path}"),
    };
    let encode_event = |event: &Value| match event["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    events.iter().map(encode_event).collect()
}

fn build_turn(call: &ModelCall, reply: &ModelReply) -> ModelTurn {
    let find_offered_tool =
        |tools: [&'static str; 2]| tools.into_iter().find(|tool| call.offers_tool(tool));
    match reply {
        ModelReply::Text(text) => ModelTurn::Text((*text).into()),
        ModelReply::Result(result) => {
            match find_offered_tool(["StructuredOutput", "submit_result"]) {
                Some(tool) => ModelTurn::Tool(tool, result.clone()),
                None => ModelTurn::Text(result.to_string()),
            }
        }
        ModelReply::Shell(line) => {
            match SHELL_TOOLS.into_iter().find(|(tool, _)| call.offers_tool(tool)).unwrap() {
                ("exec", _) => ModelTurn::Script(format!(
                    "text(await tools.exec_command({}))",
                    json!({"cmd": line})
                )),
                (tool, argument) => ModelTurn::Tool(tool, json!({argument: line})),
            }
        }
        ModelReply::Write(path, content) => match find_offered_tool(["Write", "write"]) {
            Some("Write") => {
                ModelTurn::Tool("Write", json!({"file_path": path, "content": content}))
            }
            Some(tool) => ModelTurn::Tool(tool, json!({"path": path, "content": content})),
            None => {
                let patch =
                    format!("*** Begin Patch\n*** Add File: {path}\n+{content}\n*** End Patch");
                ModelTurn::Script(format!("text(await tools.apply_patch({}))", json!(patch)))
            }
        },
        ModelReply::HttpError(..) | ModelReply::Deferred(_) => {
            unreachable!("the server handles these")
        }
    }
}

fn build_anthropic_events(turn: &ModelTurn, id: &str, model: &Value) -> Vec<Value> {
    let (content_block, delta, reason) = match turn {
        ModelTurn::Tool(name, input) => (
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        ModelTurn::Text(text) | ModelTurn::Script(text) => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
            "end_turn",
        ),
    };
    let usage = json!({"input_tokens": INPUT_TOKENS, "cache_read_input_tokens": CACHED_TOKENS, "output_tokens": 1});
    let message = json!({"type": "message", "id": format!("msg_{id}"), "model": model, "role": "assistant", "content": [], "usage": usage});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": content_block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}),
        json!({"type": "message_stop"}),
    ]
}

fn build_responses_events(turn: &ModelTurn, id: &str) -> Vec<Value> {
    let mut item = match turn {
        ModelTurn::Text(text) => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
        }
        ModelTurn::Tool(name, input) => {
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": input.to_string()})
        }
        ModelTurn::Script(code) => {
            json!({"type": "custom_tool_call", "call_id": id, "name": "exec", "input": code})
        }
    };
    item["id"] = format!("item_{id}").into();
    let usage = json!({
        "input_tokens": INPUT_TOKENS + CACHED_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS,
    });
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": item}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "status": "completed", "usage": usage}}),
    ]
}

fn build_chat_events(turn: &ModelTurn, id: &str) -> Vec<Value> {
    let (delta, reason) = match turn {
        ModelTurn::Tool(name, input) => {
            let function = json!({"name": name, "arguments": input.to_string()});
            (
                json!({"tool_calls": [{"index": 0, "id": id, "type": "function", "function": function}]}),
                "tool_calls",
            )
        }
        ModelTurn::Text(text) | ModelTurn::Script(text) => (json!({"content": text}), "stop"),
    };
    let usage = json!({
        "prompt_tokens": INPUT_TOKENS + CACHED_TOKENS,
        "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "completion_tokens": OUTPUT_TOKENS,
    });
    vec![
        json!({"id": id, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}),
        json!({"id": id, "choices": [], "usage": usage}),
    ]
}

fn build_gemini_events(turn: &ModelTurn) -> Vec<Value> {
    let part = match turn {
        ModelTurn::Tool(name, input) => json!({"functionCall": {"name": name, "args": input}}),
        ModelTurn::Text(text) | ModelTurn::Script(text) => json!({"text": text}),
    };
    let usage = json!({
        "promptTokenCount": INPUT_TOKENS + CACHED_TOKENS,
        "cachedContentTokenCount": CACHED_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS,
    });
    let candidate = json!({"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"});
    vec![json!({"candidates": [candidate], "usageMetadata": usage})]
}
