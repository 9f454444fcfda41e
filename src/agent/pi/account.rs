//! Queries the user's pi installation for the model and API key that it would use, because pi
//! supports dozens of providers.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::agent::billing::account::{Account, BillingSource, Upstream};
use crate::agent::billing::login::Login;
use crate::agent::billing::price::PriceTiers;
use crate::agent::billing::subscription::{AccessToken, SubscriptionLogin, TokenStore};
use crate::agent::json::{collect_string_members, get_trimmed_string};
use crate::agent::{environment, executable};
use crate::config::{AgentConfig, BuiltinAgent, Price};
use crate::error::error_with_hint;
use crate::logging::LogError;
use crate::text;

/// Selects RPC mode and disables everything that is not loaded explicitly.
pub(crate) const RPC_FLAGS: &str = "--mode rpc --offline --no-approve --no-extensions --no-skills --no-themes \
                     --no-prompt-templates --no-context-files";

/// The protocols that the proxy can meter.
const PROXIED_APIS: [&str; 6] = [
    "anthropic-messages",
    "openai-completions",
    "openai-responses",
    "openai-codex-responses",
    "mistral-conversations",
    "google-generative-ai",
];

/// The providers whose login is a plain access token. The others derive a URL or a project from it.
const PROXIED_SUBSCRIPTIONS: [&str; 7] =
    ["anthropic", "kimi-coding", "meta", "openai", "openai-codex", "openrouter", "xai"];

/// One provider's login in pi's `auth.json`.
struct PiTokenStore {
    program: PathBuf,
    config: AgentConfig,
    provider: String,
}

/// The output of `probe.js`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProbeResult {
    model: Map<String, Value>,
    /// False if pi substituted another model's limits and prices for an unknown model.
    is_known: bool,
    is_logged_in: bool,
    is_subscription: bool,
    auth: Value,
    effort: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ModelCost {
    #[serde(default)]
    input_tokens_above: u64,
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    #[serde(default)]
    tiers: Vec<Self>,
}

pub(crate) fn find_account(program: &Path, config: &AgentConfig) -> Result<Option<Account>> {
    let Some(mut probe_result) =
        run_probe(program, config)?.filter(|probe_result| probe_result.is_logged_in)
    else {
        return Ok(None);
    };
    let get_field =
        |name| probe_result.model.get(name).and_then(get_trimmed_string).unwrap_or_default();
    let (id, provider, api) = (get_field("id"), get_field("provider"), get_field("api"));
    let base_url =
        get_trimmed_string(&probe_result.auth["baseUrl"]).unwrap_or_else(|| get_field("baseUrl"));
    if let Some(reason) = get_trimmed_string(&probe_result.auth["error"]) {
        return Err(error_with_hint(
            format!(
                "pi cannot use its login for {provider}: {}",
                text::truncate_to_line(&reason, 300)
            ),
            format!("log in again with `pi auth login {provider}`"),
        ));
    }
    let config_directory = environment::get_config_directory(BuiltinAgent::Pi);
    let is_proxied = PROXIED_APIS.contains(&api.as_str())
        && (!probe_result.is_subscription || PROXIED_SUBSCRIPTIONS.contains(&provider.as_str()));
    let billing_source = if is_proxied {
        // Headers may contain an API key, so only the proxy receives them.
        let mut headers =
            collect_string_members(&probe_result.model.remove("headers").unwrap_or_default());
        headers.retain(|(name, _)| probe_result.auth["headers"].get(name).is_none());
        headers.extend(collect_string_members(&probe_result.auth["headers"]));
        let source = format!("pi's API key for {provider}");
        let mut upstream = Upstream { base_url, headers, source, ..Upstream::default() };
        if probe_result.is_subscription {
            upstream.headers.retain(|(name, _)| !name.eq_ignore_ascii_case("authorization"));
            let store =
                PiTokenStore { program: program.to_owned(), config: config.clone(), provider };
            upstream.login = Some(Arc::new(SubscriptionLogin::new(store, config_directory)));
            BillingSource::Subscription(upstream)
        } else {
            upstream.key = get_trimmed_string(&probe_result.auth["apiKey"]);
            BillingSource::ApiKey(upstream)
        }
    } else {
        probe_result.model.insert("baseUrl".into(), base_url.into());
        if probe_result.is_subscription {
            BillingSource::DirectSubscription(Some(Login {
                file: config_directory.join("auth.json"),
                entry_key: provider,
                refreshed_keys: &["access", "refresh", "expires"],
            }))
        } else {
            BillingSource::Direct(format!("the provider {provider}"))
        }
    };
    let rates = probe_result
        .model
        .get("cost")
        .filter(|_| probe_result.is_known)
        .and_then(parse_price_tiers);
    let settings = [
        ("model".into(), probe_result.model.into()),
        ("effort".into(), probe_result.effort.into()),
    ];
    let settings = settings.into_iter().collect();
    Ok(Some(Account {
        billing_source,
        model: Some(id),
        rates,
        settings,
        env: Vec::new(),
        direct_hosts: &[],
    }))
}

impl TokenStore for PiTokenStore {
    fn read_token(&self) -> Result<AccessToken> {
        let path = environment::get_config_directory(BuiltinAgent::Pi).join("auth.json");
        let entry = &environment::read_json_file(&path)?[&self.provider];
        AccessToken::from_json(&entry["access"], &entry["expires"])
    }

    /// pi refreshes a token that is about to expire when the probe requests it.
    fn refresh_tokens(&self) -> Result<()> {
        run_probe(&self.program, &self.config).map(drop)
    }
}

/// Lists the variables from which the user's providers read their API keys, written as `$NAME` or
/// `${NAME}`.
pub(crate) fn list_key_variables() -> Vec<String> {
    let read_config_file = |name: &str| {
        environment::read_json_file(&environment::get_config_directory(BuiltinAgent::Pi).join(name))
            .ok_or_log(format_args!("read pi's {name}"))
            .unwrap_or_default()
    };
    let files =
        [read_config_file("models.json")["providers"].clone(), read_config_file("auth.json")];
    let providers = files.iter().filter_map(Value::as_object).flat_map(Map::values);
    let keys = providers
        .filter_map(|provider| get_trimmed_string(provider.get("apiKey").or(provider.get("key"))?));
    keys.filter_map(|key| Some(key.strip_prefix('$')?.trim_matches(['{', '}']).to_owned()))
        .collect()
}

fn run_probe(program: &Path, config: &AgentConfig) -> Result<Option<ProbeResult>> {
    let directory = tempfile::tempdir()?;
    let extension = directory.path().join("probe.js");
    std::fs::write(&extension, include_str!("probe.js"))?;
    let mut command = Command::new(program);
    command.args(RPC_FLAGS.split(' ')).arg("--no-session").arg("--extension").arg(&extension);
    command.args(config.model.iter().flat_map(|model| ["--model", model]));
    command.args(config.effort.iter().flat_map(|effort| ["--thinking", effort]));
    let output = executable::run_user_command(&mut command)?;
    let probe_result = output.stdout.split(|&byte| byte == b'\n').find_map(|line| {
        let event: Value = serde_json::from_slice(line).ok()?;
        serde_json::from_str(event["message"].as_str()?).ok()
    });
    probe_result.ok_or_else(|| {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let reason = stderr.lines().find(|line| line.contains("Error")).unwrap_or(&stderr);
        error_with_hint(
            format!("pi did not start: {}", text::truncate_to_line(reason, 300)),
            "check that `pi --list-models` runs, and that it lists the agent's `model`",
        )
    })
}

/// pi reports an unknown price as zero, for which this returns `None`.
fn parse_price_tiers(cost: &Value) -> Option<PriceTiers> {
    let cost = ModelCost::deserialize(cost).ok().filter(|cost| cost.input + cost.output > 0.0)?;
    let rows = std::iter::once(&cost).chain(&cost.tiers).map(|row| {
        let ModelCost { input, output, cache_read, cache_write, .. } = *row;
        (row.input_tokens_above, Price { input, output, cache_read, cache_write })
    });
    Some(PriceTiers(rows.collect()))
}
