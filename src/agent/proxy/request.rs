//! Selects the requests that the proxy forwards, and overrides their model and output token limit.

use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::Uri;
use serde_json::{Value, json};

use super::json_object::EditableJsonObject;

const GEMINI_METHOD_SUFFIX: &str = ":streamGenerateContent";

/// The endpoints that the proxy forwards. The API key also permits unmetered operations, such as
/// batches and file access.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ModelEndpoint {
    Messages,
    CountTokens,
    ChatCompletions,
    Responses,
    Compact,
    Gemini,
}

/// Settings that the proxy enforces on every request.
#[derive(Default)]
pub(crate) struct RequestOverrides {
    /// An empty cell is set to the model of the first call, which the agent makes before any tool
    /// runs.
    pub model: Option<OnceLock<String>>,
    pub max_tokens: Option<u32>,
    /// The model to record for a compressed request. If empty, such a request is rejected.
    pub default_model: String,
}

/// A request as it is sent to the provider.
pub(crate) struct ForwardedRequest {
    /// The path and query.
    pub target: String,
    pub model: String,
    pub body: Bytes,
}

impl ModelEndpoint {
    pub(crate) fn from_path(path: &str) -> Option<Self> {
        match path.strip_prefix("/v1").unwrap_or(path) {
            "/messages" => Some(Self::Messages),
            "/messages/count_tokens" => Some(Self::CountTokens),
            "/chat/completions" => Some(Self::ChatCompletions),
            "/responses" | "/codex/responses" => Some(Self::Responses),
            "/responses/compact" => Some(Self::Compact),
            _ => parse_gemini_model(path).map(|_| Self::Gemini),
        }
    }

    /// Returns the keys that may hold the output token limit. The first is added if none is
    /// present.
    fn get_token_limit_keys(self) -> &'static [&'static str] {
        match self {
            Self::Messages => &["max_tokens"],
            Self::ChatCompletions => &["max_completion_tokens", "max_tokens"],
            Self::Responses => &["max_output_tokens"],
            Self::CountTokens | Self::Compact | Self::Gemini => &[],
        }
    }
}

impl ForwardedRequest {
    /// Forwards a body that cannot be parsed, as pi sends to the ChatGPT backend.
    pub(crate) fn from_compressed(
        uri: &Uri,
        body: Bytes,
        overrides: &RequestOverrides,
    ) -> Result<Self> {
        ensure!(!overrides.default_model.is_empty(), "the request body must not be compressed");
        Ok(Self { target: get_target(uri), model: overrides.default_model.clone(), body })
    }

    pub(crate) fn apply_overrides(
        endpoint: ModelEndpoint,
        uri: &Uri,
        body: Bytes,
        overrides: &RequestOverrides,
    ) -> Result<Self> {
        let mut object =
            EditableJsonObject::parse(body).context("the request body is not a JSON object")?;
        let mut target = get_target(uri);
        let requested = parse_gemini_model(uri.path())
            .map(str::to_owned)
            .or_else(|| object.get_member("model"));
        let requested = requested.context("the request specifies no model")?;
        let model = overrides
            .model
            .as_ref()
            .map_or(&requested, |model_cell| model_cell.get_or_init(|| requested.clone()));
        if endpoint == ModelEndpoint::Gemini {
            target = target.replacen(&format!("/{requested}:"), &format!("/{model}:"), 1);
        } else if *model != requested {
            object.set_member("model", &json!(model));
        }
        if let Some(max_tokens) = overrides.max_tokens {
            clamp_token_limit(&mut object, endpoint, max_tokens.into());
        }
        Ok(Self { target, model: model.clone(), body: object.into_bytes() })
    }
}

/// Returns the path and query of `uri`.
pub(crate) fn get_target(uri: &Uri) -> String {
    uri.path_and_query().map(ToString::to_string).unwrap_or_default()
}

fn clamp_token_limit(object: &mut EditableJsonObject, endpoint: ModelEndpoint, max_tokens: u64) {
    let exceeds_limit =
        |requested: Option<u64>| requested.is_none_or(|requested| requested > max_tokens);
    if endpoint == ModelEndpoint::Gemini {
        let mut config: serde_json::Map<_, _> =
            object.get_member("generationConfig").unwrap_or_default();
        if exceeds_limit(config.get("maxOutputTokens").and_then(Value::as_u64)) {
            config.insert("maxOutputTokens".into(), max_tokens.into());
            object.set_member("generationConfig", &config.into());
        }
    }
    let limit_keys = endpoint.get_token_limit_keys();
    let mut names: Vec<_> = limit_keys.iter().filter(|key| object.has_member(key)).collect();
    names.extend(limit_keys.first().filter(|_| names.is_empty()));
    for name in names {
        if exceeds_limit(object.get_member(name)) {
            object.set_member(name, &max_tokens.into());
        }
    }
}

fn parse_gemini_model(path: &str) -> Option<&str> {
    let model = path.strip_prefix("/models/")?.strip_suffix(GEMINI_METHOD_SUFFIX)?;
    (!model.contains(['/', '%'])).then_some(model)
}
