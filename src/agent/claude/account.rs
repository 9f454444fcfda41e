//! Finds the account that Claude Code would use in the user's terminal, with Claude Code's order of
//! precedence.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::token_store::{self, ClaudeTokenStore};
use crate::agent::billing::account::{
    Account, BEDROCK_HOSTS, BillingSource, SUBSCRIPTION_NAME, Upstream,
};
use crate::agent::billing::subscription::SubscriptionLogin;
use crate::agent::json::{collect_string_members, get_trimmed_string, select_members};
use crate::agent::{environment, executable};
use crate::config::{AgentConfig, BuiltinAgent};
use crate::home::get_home_directory;
use crate::logging::LogError;
use crate::text;

/// Names the directory whose keychain entry holds the login. An empty value selects the default.
pub(crate) const STORAGE_DIRECTORY_VARIABLE: &str = "CLAUDE_SECURESTORAGE_CONFIG_DIR";
const API_KEY: &str = "ANTHROPIC_API_KEY";
const AUTH_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
const OAUTH_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
/// The variables that describe a login's plan, and their keys in the login.
const PLAN_VARIABLES: [(&str, &str); 2] = [
    ("CLAUDE_CODE_SUBSCRIPTION_TYPE", "subscriptionType"),
    ("CLAUDE_CODE_RATE_LIMIT_TIER", "rateLimitTier"),
];
const ANTHROPIC_HOSTS: &[&str] = &["api.anthropic.com", "platform.claude.com"];
/// The suffix of each provider's variables, its name and its hosts.
const CLOUD_PROVIDERS: [(&str, &str, &[&str]); 3] = [
    ("BEDROCK", "Amazon Bedrock", BEDROCK_HOSTS),
    ("VERTEX", "Google Vertex AI", &["*aiplatform.googleapis.com", "oauth2.googleapis.com"]),
    ("FOUNDRY", "Microsoft Foundry", &["*.services.ai.azure.com", "login.microsoftonline.com"]),
];

/// The user's Claude Code configuration. Variables in `settings` override the environment.
struct ClaudeUserConfig {
    settings: Value,
    /// `.claude.json`
    state: Value,
}

pub(crate) fn find_account(program: &Path, config: &AgentConfig) -> Result<Option<Account>> {
    let config_directory = environment::get_config_directory(BuiltinAgent::Claude);
    let directory_override = environment::get_config_directory_override(BuiltinAgent::Claude);
    let user_config = ClaudeUserConfig {
        settings: environment::read_json_file(&config_directory.join("settings.json"))?,
        // Every running Claude Code rewrites this file and it is rarely needed, so a read error is
        // ignored.
        state: environment::read_json_file(
            &directory_override.clone().unwrap_or_else(get_home_directory).join(".claude.json"),
        )
        .ok_or_log("read Claude Code's state")
        .unwrap_or_default(),
    };
    let aliases = ["FABLE", "OPUS", "SONNET", "HAIKU"];
    let mut env = user_config
        .collect_variables(aliases.map(|alias| format!("ANTHROPIC_DEFAULT_{alias}_MODEL")));
    let mut direct_hosts: &[&str] = &[];

    let billing_source = if let Some((cloud, name, hosts)) =
        CLOUD_PROVIDERS.into_iter().find(|(cloud, ..)| user_config.is_cloud_enabled(cloud))
    {
        direct_hosts = hosts;
        let provider_variables = ["BASE_URL", "PROJECT_ID", "RESOURCE"]
            .map(|suffix| format!("ANTHROPIC_{cloud}_{suffix}"));
        let flag_variables =
            [format!("CLAUDE_CODE_USE_{cloud}"), format!("CLAUDE_CODE_SKIP_{cloud}_AUTH")];
        env.extend(
            user_config.collect_variables(provider_variables.into_iter().chain(flag_variables)),
        );
        env.extend(user_config.collect_variables(["AWS_PROFILE", "AWS_REGION", "CLOUD_ML_REGION"]));
        BillingSource::Direct(name.into())
    } else if let Some(upstream) = user_config.find_api_key()? {
        BillingSource::ApiKey(upstream)
    } else if let Some(token) = user_config.get_variable(OAUTH_TOKEN) {
        let upstream = user_config.build_upstream(token, SUBSCRIPTION_NAME, &[OAUTH_TOKEN]);
        BillingSource::Subscription(upstream)
    } else if let store = (ClaudeTokenStore { program: program.to_owned() })
        && let entry = store.read_entry()?
        && entry.is_object()
    {
        // The plan determines the default model.
        env.extend(
            PLAN_VARIABLES.into_iter().filter_map(|(name, key)| {
                Some((name.to_owned(), get_trimmed_string(&entry[key])?))
            }),
        );
        BillingSource::Subscription(Upstream {
            key: None,
            login: Some(Arc::new(SubscriptionLogin::new(store, config_directory))),
            ..user_config.build_upstream(String::new(), SUBSCRIPTION_NAME, &[OAUTH_TOKEN])
        })
    } else if let Some(key) = token_store::read_keychain_api_key()
        .or_else(|| get_trimmed_string(&user_config.state["primaryApiKey"]))
    {
        let source = "the API key of your Console login";
        BillingSource::ApiKey(user_config.build_upstream(key, source, &[API_KEY]))
    } else {
        let Some(billing_source) = query_keychain_login(program)? else { return Ok(None) };
        env.extend(
            user_config.collect_variables(["ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS"]),
        );
        env.push((
            STORAGE_DIRECTORY_VARIABLE.into(),
            directory_override.unwrap_or_default().to_string_lossy().into(),
        ));
        direct_hosts = ANTHROPIC_HOSTS;
        billing_source
    };
    let model = config.model.clone().or_else(|| user_config.get_variable("ANTHROPIC_MODEL"));
    Ok(Some(Account {
        billing_source,
        model: model.or_else(|| get_trimmed_string(&user_config.settings["model"])),
        rates: None,
        settings: select_members(&user_config.settings, &["effortLevel", "alwaysThinkingEnabled"]),
        env,
        direct_hosts,
    }))
}

/// Runs `claude auth status`, which also finds a login that only Claude Code can read.
fn query_keychain_login(program: &Path) -> Result<Option<BillingSource>> {
    let status = executable::run_user_command(
        Command::new(program).args(["auth", "status"]).env_remove(API_KEY),
    )?;
    let status: Value = serde_json::from_slice(&status.stdout)
        .ok_or_log("parse the output of `claude auth status`")
        .unwrap_or_default();
    let is_subscription = status["authMethod"] == "claude.ai" && status["apiKeySource"].is_null();
    let billing_source = match is_subscription {
        true => BillingSource::DirectSubscription(None),
        false => BillingSource::Direct("your Console login".into()),
    };
    Ok((status["loggedIn"] == true).then_some(billing_source))
}

impl ClaudeUserConfig {
    fn find_api_key(&self) -> Result<Option<Upstream>> {
        let from_variable = |name: &'static [&'static str; 1]| {
            let key = self.get_variable(name[0]).filter(|key| !self.is_key_rejected(key))?;
            Some(self.build_upstream(key, &format!("the API key in {}", name[0]), name))
        };
        match (
            from_variable(&[AUTH_TOKEN]).or_else(|| from_variable(&[API_KEY])),
            get_trimmed_string(&self.settings["apiKeyHelper"]),
        ) {
            (None, Some(helper_command)) => {
                let mut helper = Command::new("/bin/sh");
                let key = executable::run_key_helper(
                    helper
                        .args(["-c", &helper_command])
                        .envs(collect_string_members(&self.settings["env"])),
                    "apiKeyHelper",
                )?;
                Ok(Some(self.build_upstream(
                    key,
                    "the API key from apiKeyHelper",
                    &[API_KEY, AUTH_TOKEN],
                )))
            }
            (variable_upstream, _) => Ok(variable_upstream),
        }
    }

    /// Claude Code prompts once before using a key from the environment, and stores the suffix of a
    /// rejected one.
    fn is_key_rejected(&self, key: &str) -> bool {
        let rejected = self.state["customApiKeyResponses"]["rejected"].as_array();
        rejected.is_some_and(|suffixes| {
            suffixes.iter().any(|suffix| suffix == text::take_tail(key, 20))
        })
    }

    fn build_upstream(
        &self,
        key: String,
        source: &str,
        variables: &'static [&'static str],
    ) -> Upstream {
        let headers = self.get_variable("ANTHROPIC_CUSTOM_HEADERS").unwrap_or_default();
        let headers = headers.lines().filter_map(|line| line.split_once(':'));
        Upstream {
            base_url: self
                .get_variable("ANTHROPIC_BASE_URL")
                .unwrap_or("https://api.anthropic.com".into()),
            key: Some(key),
            login: None,
            headers: headers.map(|(name, value)| (name.into(), value.into())).collect(),
            source: source.into(),
            key_variables: variables,
        }
    }

    fn is_cloud_enabled(&self, cloud: &str) -> bool {
        let flag = self.get_variable(&format!("CLAUDE_CODE_USE_{cloud}")).unwrap_or_default();
        matches!(&*flag.to_lowercase(), "1" | "true" | "yes" | "on")
    }

    fn get_variable(&self, name: &str) -> Option<String> {
        match self.settings["env"].get(name) {
            Some(Value::String(_)) => get_trimmed_string(&self.settings["env"][name]),
            Some(other) => Some(other.to_string()),
            None => environment::get_variable(name),
        }
    }

    fn collect_variables(
        &self,
        names: impl IntoIterator<Item: Into<String>>,
    ) -> Vec<(String, String)> {
        let names = names.into_iter().map(Into::<String>::into);
        names.filter_map(|name| self.get_variable(&name).map(|value| (name, value))).collect()
    }
}
