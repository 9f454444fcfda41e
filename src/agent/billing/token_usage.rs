//! Parses token counts from each provider's usage format.

use serde_json::Value;

use super::price::TokenCounts;

/// Accumulates one call's usage. Later events repeat some members and omit others.
#[derive(Default)]
pub(crate) struct UsageAccumulator(serde_json::Map<String, Value>);

impl UsageAccumulator {
    pub(crate) fn merge_event(&mut self, event: &Value) {
        let pointers = ["/usage", "/message/usage", "/response/usage", "/usageMetadata"];
        let usage_objects =
            pointers.iter().filter_map(|pointer| event.pointer(pointer)?.as_object());
        let members = usage_objects.flatten().filter(|(_, value)| !value.is_null());
        self.0.extend(members.map(|(name, value)| (name.clone(), value.clone())));
    }

    pub(crate) fn into_token_counts(self) -> TokenCounts {
        parse_token_counts(&self.0.into())
    }
}

/// Parses Anthropic's format, in which `input_tokens` excludes cached tokens.
fn parse_anthropic_token_counts(usage: &Value) -> TokenCounts {
    let hour_cache_tokens = get_token_count(usage, "/cache_creation/ephemeral_1h_input_tokens");
    TokenCounts {
        input: get_token_count(usage, "/input_tokens"),
        cache_read: get_token_count(usage, "/cache_read_input_tokens"),
        cache_write: get_token_count(usage, "/cache_creation_input_tokens")
            .saturating_sub(hour_cache_tokens),
        cache_write_hour: hour_cache_tokens,
        output: get_token_count(usage, "/output_tokens"),
    }
}

/// Parses any provider's format. In all but Anthropic's, the input count includes cached tokens.
fn parse_token_counts(usage: &Value) -> TokenCounts {
    let get_count_at = |pointer: &str| get_token_count(usage, pointer);
    let get_detail =
        |input: &str, kind: &str| get_count_at(&format!("{input}_details/{kind}_tokens"));
    let parse_openai = |input, output| {
        (
            get_count_at(input),
            get_detail(input, "cached"),
            get_detail(input, "cache_write"),
            get_count_at(output),
        )
    };
    let (input, cache_read, cache_write, output) = if usage.get("prompt_tokens").is_some() {
        parse_openai("/prompt_tokens", "/completion_tokens")
    } else if usage.get("input_tokens_details").is_some() {
        parse_openai("/input_tokens", "/output_tokens")
    } else if usage.get("promptTokenCount").is_some() {
        let output = get_count_at("/candidatesTokenCount")
            .saturating_add(get_count_at("/thoughtsTokenCount"));
        (get_count_at("/promptTokenCount"), get_count_at("/cachedContentTokenCount"), 0, output)
    } else {
        return parse_anthropic_token_counts(usage);
    };
    TokenCounts::from_inclusive_input(input, cache_read, cache_write, output)
}

fn get_token_count(usage: &Value, pointer: &str) -> u64 {
    usage.pointer(pointer).and_then(Value::as_u64).unwrap_or_default()
}
