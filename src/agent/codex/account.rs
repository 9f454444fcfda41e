//! Finds the account that Codex would use in the user's terminal.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::token_store::{self, CodexTokenStore};
use crate::agent::billing::account::{
    Account, BEDROCK_HOSTS, BillingSource, SUBSCRIPTION_NAME, Upstream,
};
use crate::agent::billing::subscription::SubscriptionLogin;
use crate::agent::json::{collect_string_members, get_trimmed_string, select_members};
use crate::agent::{environment, executable};
use crate::config::{AgentConfig, BuiltinAgent};
use crate::error::{HintExt, error_with_hint};
use crate::logging::LogError;
use crate::text;

/// The name of the model proxy in the child's `model_providers`.
pub(crate) const PROXY_PROVIDER: &str = "shipctl";
const CHATGPT_BASE_URL: &str = "https://chatgpt.com/backend-api/codex";
/// The local providers that are built into Codex, and their default ports.
const LOCAL_PROVIDERS: [(&str, &str); 2] = [("ollama", "11434"), ("lmstudio", "1234")];
const COPIED_SETTINGS: [&str; 6] = [
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_verbosity",
    "model_context_window",
    "model_auto_compact_token_limit",
    "web_search",
];

pub(crate) fn find_account(program: &Path, config: &AgentConfig) -> Result<Option<Account>> {
    let config_directory = environment::get_config_directory(BuiltinAgent::Codex);
    let user_config = read_user_config(&config_directory.join("config.toml"))?;
    let mut settings = select_members(&user_config, &COPIED_SETTINGS);
    let name = get_trimmed_string(&user_config["model_provider"]).unwrap_or("openai".into());
    let provider = &user_config["model_providers"][&name];

    let billing_source = if name == "openai" || provider["requires_openai_auth"] == true {
        let Some(billing_source) = find_openai_billing(program, &user_config, provider)? else {
            return Ok(None);
        };
        billing_source
    } else if let Some(base_url) = get_trimmed_string(&provider["base_url"]) {
        BillingSource::ApiKey(build_upstream(base_url, provider, find_provider_key(provider)?))
    } else {
        // A provider that is built into Codex, such as Ollama or Bedrock.
        settings.insert("model_provider".into(), name.as_str().into());
        BillingSource::Direct(format!("the provider {name}"))
    };
    let providers = match &billing_source {
        BillingSource::ApiKey(_) => {
            json!({PROXY_PROVIDER: select_members(provider, &["query_params"])})
        }
        BillingSource::Direct(_) if !provider.is_null() => {
            json!({&name: select_members(provider, &["aws"])})
        }
        _ => json!({}),
    };
    settings.insert("model_providers".into(), providers);
    let model = config.model.clone().or_else(|| get_trimmed_string(&user_config["model"]));
    let local_url =
        find_local_provider_url(&name).filter(|_| billing_source.get_upstream().is_none());
    let variables = [
        ("CODEX_CA_CERTIFICATE", environment::get_variable("CODEX_CA_CERTIFICATE")),
        ("CODEX_OSS_BASE_URL", local_url),
    ];
    let env =
        variables.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect();
    let direct_hosts = if name.contains("bedrock") { BEDROCK_HOSTS } else { &[] };
    Ok(Some(Account { billing_source, model, rates: None, settings, env, direct_hosts }))
}

/// The URL is explicit, so that the sandbox opens its port.
fn find_local_provider_url(provider_name: &str) -> Option<String> {
    let (_, default_port) = LOCAL_PROVIDERS.into_iter().find(|(name, _)| *name == provider_name)?;
    let port = environment::get_variable("CODEX_OSS_PORT").unwrap_or(default_port.into());
    Some(
        environment::get_variable("CODEX_OSS_BASE_URL")
            .unwrap_or(format!("http://localhost:{port}/v1")),
    )
}

/// Lists the variables from which the user's providers read their API keys.
pub(crate) fn list_key_variables() -> Vec<String> {
    let user_config = read_user_config(
        &environment::get_config_directory(BuiltinAgent::Codex).join("config.toml"),
    )
    .ok_or_log("read Codex's configuration")
    .unwrap_or_default();
    let providers = user_config["model_providers"].as_object().into_iter().flat_map(Map::values);
    providers.filter_map(|provider| get_trimmed_string(&provider["env_key"])).collect()
}

fn read_user_config(path: &Path) -> Result<Value> {
    if !path.exists() {
        return Ok(Value::Null);
    }
    // The parser's full error quotes the line, which may contain an API key.
    toml::from_str(&text::read_utf8_file(path, environment::MAX_SETTINGS_BYTES)?)
        .map_err(|error| anyhow::anyhow!("{} is not TOML: {}", path.display(), error.message()))
        .with_hint("correct it; `codex doctor` shows the location")
}

/// A saved login takes precedence over `OPENAI_API_KEY`, which is often set for other programs.
fn find_openai_billing(
    program: &Path,
    user_config: &Value,
    provider: &Value,
) -> Result<Option<BillingSource>> {
    let saved_auth = token_store::read_login()?;
    let base_url = get_trimmed_string(&provider["base_url"])
        .or_else(|| get_trimmed_string(&user_config["openai_base_url"]));
    let key = if let Some(key) = get_key_from_variable("CODEX_API_KEY") {
        key
    } else if saved_auth["tokens"].is_object() && saved_auth["auth_mode"] != "apikey" {
        let login = SubscriptionLogin::new(
            CodexTokenStore { program: program.to_owned() },
            environment::get_config_directory(BuiltinAgent::Codex),
        );
        return Ok(Some(BillingSource::Subscription(Upstream {
            login: Some(Arc::new(login)),
            source: SUBSCRIPTION_NAME.into(),
            ..build_upstream(base_url.unwrap_or(CHATGPT_BASE_URL.into()), provider, None)
        })));
    } else if let Some(key) = get_trimmed_string(&saved_auth["OPENAI_API_KEY"]) {
        (key, "the API key of your Codex login".into())
    } else if matches!(user_config["cli_auth_credentials_store"].as_str(), Some("keyring" | "auto"))
    {
        return Err(error_with_hint(
            "Codex keeps its login in the system's keyring, where a child cannot use it",
            "set `cli_auth_credentials_store = \"file\"` in its config.toml and run `codex login`",
        ));
    } else {
        let Some(key) = get_key_from_variable("OPENAI_API_KEY") else { return Ok(None) };
        key
    };
    let base_url = base_url.or_else(|| environment::get_variable("OPENAI_BASE_URL"));
    let base_url = base_url.unwrap_or("https://api.openai.com/v1".into());
    Ok(Some(BillingSource::ApiKey(build_upstream(base_url, provider, Some(key)))))
}

/// Returns the API key of `provider` and a description of its source. A local server may need none.
fn find_provider_key(provider: &Value) -> Result<Option<(String, String)>> {
    if let Some(name) = get_trimmed_string(&provider["env_key"]) {
        let key = get_key_from_variable(&name).with_context(|| format!("{name} is not set"));
        key.with_hint("set it: Codex's config.toml names it as its provider's `env_key`").map(Some)
    } else if let Some(program) = get_trimmed_string(&provider["auth"]["command"]) {
        let args = provider["auth"]["args"].as_array().into_iter().flatten();
        let mut command = Command::new(program);
        let key = executable::run_key_helper(
            command.args(args.filter_map(Value::as_str)),
            "auth.command",
        )?;
        Ok(Some((key, "the API key from auth.command".into())))
    } else {
        let key = get_trimmed_string(&provider["experimental_bearer_token"]);
        Ok(key.map(|key| (key, "the API key in Codex's config.toml".into())))
    }
}

fn get_key_from_variable(name: &str) -> Option<(String, String)> {
    Some((environment::get_variable(name)?, format!("the API key in {name}")))
}

fn build_upstream(base_url: String, provider: &Value, key: Option<(String, String)>) -> Upstream {
    let mut headers = collect_string_members(&provider["http_headers"]);
    let env_headers = collect_string_members(&provider["env_http_headers"]).into_iter();
    headers.extend(
        env_headers.filter_map(|(header, name)| Some((header, environment::get_variable(&name)?))),
    );
    let (key, source) = key.unzip();
    let source = source.unwrap_or("the provider in Codex's config.toml".into());
    Upstream { base_url, key, headers, source, ..Upstream::default() }
}
