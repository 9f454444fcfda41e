//! Codex, through its app server. `codex exec` accepts no messages while running, and reports
//! errors only as text.

mod account;
mod events;
mod token_store;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use self::account::PROXY_PROVIDER;
use self::events::CodexAdapter;
use super::integration::{AdapterLaunch, AgentIntegration, LaunchContext};
use super::schema;

const BEARER_VARIABLE: &str = "SHIPCTL_MODEL_TOKEN";
const RESULT_INSTRUCTIONS: &str = "Your final message is your result: one JSON object that fits the response \
                      schema, and nothing else. Use null for what does not apply.";

pub(crate) const INTEGRATION: AgentIntegration = AgentIntegration {
    login_hint: "log in with `codex login`, or set CODEX_API_KEY",
    find_account: account::find_account,
    list_key_variables: account::list_key_variables,
    temp_directory_variable: None,
    prepare_launch,
};

fn prepare_launch(context: &LaunchContext) -> Result<AdapterLaunch> {
    context.link_conversation_directory("sessions")?;
    let mut env =
        vec![("CODEX_HOME", context.paths.writable.clone().into()), ("RUST_LOG", "off".into())];
    if let Some(proxy) = &context.proxy {
        env.push((BEARER_VARIABLE, proxy.bearer.clone().into()));
        if context.account.billing_source.is_subscription() {
            let login = token_store::build_child_login(&proxy.bearer)?;
            std::fs::write(context.paths.writable.join("auth.json"), login.to_string())?;
            env.push(("CODEX_REFRESH_TOKEN_URL_OVERRIDE", proxy.url.clone().into()));
        }
    }
    let settings = build_settings(context);
    let file = toml::to_string(&settings).context("cannot write Codex's settings")?;
    let file = context.paths.write_readable_file("codex.toml", &file)?;
    std::os::unix::fs::symlink(file, context.paths.writable.join("config.toml"))?;

    // Thread settings override every configuration file, so the child cannot change them.
    let hook = context.build_hook_setting();
    let thread_settings = json!({
        "cwd": context.paths.workspace,
        "model": context.account.model,
        "modelProvider": settings.get("model_provider").unwrap_or(&json!("openai")),
        "approvalPolicy": "never",
        "sandbox": "danger-full-access",
        "config": {
            "bypass_hook_trust": true,
            "features.hooks": true,
            "hooks.PreToolUse": [{"hooks": [hook]}],
        },
    });
    let turn_settings = json!({
        "effort": context.job.agent.config.effort,
        "outputSchema": schema::to_strict_schema(&context.job.schema),
    });
    let adapter = CodexAdapter::new(
        thread_settings,
        context.resume_id,
        turn_settings,
        context.build_prompt(RESULT_INSTRUCTIONS),
    );
    let args = vec!["app-server".into()];
    Ok(AdapterLaunch {
        args,
        env,
        writable_paths: Vec::new(),
        first_message: events::build_initialize_request(),
        adapter: Box::new(adapter),
    })
}

fn build_settings(context: &LaunchContext) -> Value {
    let mut settings = json!({
        "check_for_update_on_startup": false,
        "cli_auth_credentials_store": "file",
        // A login shell would replace the step's environment with the user's profile.
        "allow_login_shell": false,
        "analytics": {"enabled": false},
        "agents": {"enabled": false},
        "skills": {"include_instructions": false},
        // Prevents the repository's own hooks and MCP servers from running.
        "projects": {context.paths.workspace.to_string_lossy(): {"trust_level": "untrusted"}},
    });
    for (name, value) in &context.account.settings {
        settings[name] = value.clone();
    }
    for feature in ["apps", "plugins", "goals", "image_generation"] {
        settings["features"][feature] = false.into();
    }
    if let Some(proxy) = &context.proxy
        && context.account.billing_source.is_subscription()
    {
        // Codex uses a ChatGPT login only with its built-in provider.
        settings["openai_base_url"] = proxy.url.as_str().into();
        settings["chatgpt_base_url"] = format!("{}/chatgpt", proxy.url).into();
        settings["features"]["enable_request_compression"] = false.into();
    } else if let Some(proxy) = &context.proxy {
        settings["model_provider"] = PROXY_PROVIDER.into();
        settings["features"]["api_key_model_discovery"] = false.into();
        let provider = &mut settings["model_providers"][PROXY_PROVIDER];
        provider["name"] = PROXY_PROVIDER.into();
        provider["base_url"] = proxy.url.as_str().into();
        provider["env_key"] = BEARER_VARIABLE.into();
    }
    settings
}
