//! The environment variables that children do not inherit, because they may hold a model API key.

use std::ffi::OsStr;
use std::sync::LazyLock;

use super::builtin::get_integration;
use crate::config::BuiltinAgent;

/// Prefixes of variables that hold a model API key, or that a parent agent sets for its own tools.
const WITHHELD_PREFIXES: [&str; 9] = [
    "ANTHROPIC_",
    "CLAUDE_",
    "CODEX_",
    "OPENAI_",
    "AZURE_OPENAI_",
    "PI_",
    "GEMINI_",
    "OPENCODE_",
    "CURSOR_",
];
const WITHHELD_NAMES: [&str; 15] = [
    "CLAUDECODE",
    "OPENCODE",
    "AI_AGENT",
    "AI_GATEWAY_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CEREBRAS_API_KEY",
    "DEEPSEEK_API_KEY",
    "FIREWORKS_API_KEY",
    "GOOGLE_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OPENROUTER_API_KEY",
    "TOGETHER_API_KEY",
    "XAI_API_KEY",
    "ZAI_API_KEY",
];

/// A user-defined provider may read its API key from a variable of any name.
static CONFIGURED_KEY_VARIABLES: LazyLock<Vec<String>> = LazyLock::new(|| {
    BuiltinAgent::ALL
        .into_iter()
        .flat_map(|agent| (get_integration(agent).list_key_variables)())
        .collect()
});

/// Whether the variable `name` is removed from every child's environment, unless `sandbox.env` or a
/// [`super::LaunchSpec`] sets it.
pub(crate) fn is_withheld_variable(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| {
        WITHHELD_NAMES.contains(&name)
            || CONFIGURED_KEY_VARIABLES.iter().any(|key| key == name)
            || WITHHELD_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    })
}
