//! pi, in RPC mode, with an extension that adds the result tool and calls the tool hook.

mod account;
mod events;

use std::ffi::OsString;

use anyhow::Result;
use serde_json::{Value, json};

use self::account::RPC_FLAGS;
use self::events::{PiAdapter, RESULT_TOOL};
use super::integration::{AdapterLaunch, AgentIntegration, LaunchContext};
use super::json::select_members;
use super::schema;

const BEARER_VARIABLE: &str = "SHIPCTL_MODEL_TOKEN";

pub(crate) const INTEGRATION: AgentIntegration = AgentIntegration {
    login_hint: "log in with `pi auth login PROVIDER`, or set that provider's API key",
    find_account: account::find_account,
    list_key_variables: account::list_key_variables,
    temp_directory_variable: None,
    prepare_launch,
};

fn prepare_launch(context: &LaunchContext) -> Result<AdapterLaunch> {
    let account_settings = &context.account.settings;
    let to_string = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut model = account_settings["model"].clone();
    let provider = to_string(&model["provider"]);
    let mut route = Value::from(select_members(&model, &["api", "baseUrl"]));
    let mut env = vec![("PI_CODING_AGENT_DIR", context.paths.writable.clone().into())];
    if let Some(proxy) = &context.proxy {
        model["baseUrl"] = proxy.url.as_str().into();
        route["baseUrl"] = proxy.url.as_str().into();
        if context.account.billing_source.is_subscription() {
            let expiry = jiff::Timestamp::MAX.as_millisecond();
            let login = json!({&provider: {"type": "oauth", "access": proxy.bearer, "refresh": "none", "expires": expiry}});
            std::fs::write(context.paths.writable.join("auth.json"), login.to_string())?;
        } else {
            route["apiKey"] = format!("${BEARER_VARIABLE}").into();
            env.push((BEARER_VARIABLE, proxy.bearer.clone().into()));
        }
    }
    if let Some(max_tokens) = context.job.agent.config.max_tokens {
        model["maxTokens"] = max_tokens.get().into();
    }
    route["models"] = json!([model]);
    let step = json!({
        "provider": provider,
        "route": route,
        "resultTool": RESULT_TOOL,
        "schema": schema::to_portable_schema(&context.job.schema),
        "hook": context.hook_command,
    });
    let extension = format!("const step = {step};\n{}", include_str!("extension.js"));
    let extension = context.paths.write_readable_file("shipctl.js", &extension)?;
    // Over a WebSocket an error has no HTTP status, and cache warming makes calls that no event
    // reports.
    let settings = json!({"transport": "sse", "cacheWarming": "off", "steeringMode": "all"});
    std::fs::write(context.paths.writable.join("settings.json"), settings.to_string())?;

    let mut args: Vec<OsString> = RPC_FLAGS.split(' ').map(Into::into).collect();
    let options = [
        ("--extension", OsString::from(extension)),
        ("--session-dir", context.conversation_directory.clone().into()),
        ("--provider", provider.into()),
        ("--model", to_string(&model["id"]).into()),
        ("--thinking", to_string(&account_settings["effort"]).into()),
    ];
    args.extend(options.into_iter().flat_map(|(name, value)| [name.into(), value]));
    args.extend(
        context.resume_id.iter().flat_map(|id| ["--session-id".into(), id.to_string().into()]),
    );
    let result_instructions =
        format!("As your last action, call the `{RESULT_TOOL}` tool with your result.");
    let first_message = events::build_prompt_message(&context.build_prompt(&result_instructions));
    Ok(AdapterLaunch {
        args,
        env,
        writable_paths: Vec::new(),
        first_message,
        adapter: Box::new(PiAdapter::default()),
    })
}
