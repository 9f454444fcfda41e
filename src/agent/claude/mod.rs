//! Claude Code, in print mode with JSON streaming both ways.

mod account;
mod events;
mod token_store;

use std::ffi::OsString;

use anyhow::Result;
use serde_json::{Value, json};
use uuid::Uuid;

use self::events::ClaudeAdapter;
use super::integration::{AdapterLaunch, AgentIntegration, LaunchContext};
use super::{environment, schema};
use crate::config::BuiltinAgent;

/// Excludes the tools that wait for user input, and subagents, whose calls do not appear in the
/// stream.
const ALLOWED_TOOLS: &str = "Bash,Read,Edit,Write,NotebookEdit,Glob,Grep,WebFetch,WebSearch";
const RESULT_INSTRUCTIONS: &str =
    "As your last action, call the `StructuredOutput` tool with your result.";

pub(crate) const INTEGRATION: AgentIntegration = AgentIntegration {
    login_hint: "log in with `claude auth login`, or set ANTHROPIC_API_KEY",
    find_account: account::find_account,
    list_key_variables: Vec::new,
    temp_directory_variable: Some("CLAUDE_CODE_TMPDIR"),
    prepare_launch,
};

fn prepare_launch(context: &LaunchContext) -> Result<AdapterLaunch> {
    let config = &context.job.agent.config;
    context.link_conversation_directory("projects")?;
    let hook = context.build_hook_setting();
    let mut settings = context.account.settings.clone();
    settings.insert("hooks".into(), json!({"PreToolUse": [{"matcher": "*", "hooks": [hook]}]}));
    let settings =
        context.paths.write_readable_file("claude.json", &Value::from(settings).to_string())?;

    let flags = "--print --verbose --input-format stream-json --output-format stream-json \
                 --include-partial-messages --replay-user-messages --permission-prompt-tool stdio \
                 --setting-sources= --strict-mcp-config --disable-slash-commands";
    let mut args: Vec<OsString> = flags.split(' ').map(Into::into).collect();
    args.extend(["--settings".into(), settings.into()]);
    let options = [
        ("tools", Some(ALLOWED_TOOLS.to_owned())),
        ("json-schema", Some(schema::to_portable_schema(&context.job.schema).to_string())),
        (
            "resume",
            context.resume_id.filter(|&id| has_conversation(context, id)).map(|id| id.to_string()),
        ),
        ("model", context.account.model.clone()),
        ("effort", config.effort.clone()),
    ];
    let option_args =
        options.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
    args.extend(option_args.map(Into::into));

    let mut env: Vec<(_, OsString)> = vec![
        ("CLAUDE_CONFIG_DIR", context.paths.writable.clone().into()),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
        ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1".into()),
        ("DISABLE_AUTOUPDATER", "1".into()),
    ];
    env.extend(
        config
            .max_tokens
            .map(|max_tokens| ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", max_tokens.to_string().into())),
    );
    if let Some((proxy, upstream)) =
        context.proxy.as_ref().zip(context.account.billing_source.get_upstream())
    {
        env.push(("ANTHROPIC_BASE_URL", proxy.url.clone().into()));
        env.extend(upstream.key_variables.iter().map(|&name| (name, proxy.bearer.clone().into())));
        // The proxy also overrides the model of auxiliary calls, so they must be built for the same
        // model.
        env.extend(config.model.as_ref().map(|model| ("ANTHROPIC_SMALL_FAST_MODEL", model.into())));
    }
    // A keychain login is refreshed in place, under lock files in the user's configuration
    // directory.
    let uses_keychain =
        context.account.env.iter().any(|(name, _)| name == account::STORAGE_DIRECTORY_VARIABLE);
    let locks = [".oauth_refresh.lock", ".oauth_refresh.lock.owner", ".storage-write.lock"];
    let locks =
        locks.map(|name| environment::get_config_directory(BuiltinAgent::Claude).join(name));
    let writable_paths = if uses_keychain { locks.into() } else { Vec::new() };

    let first_message = events::build_user_message(&context.build_prompt(RESULT_INSTRUCTIONS));
    Ok(AdapterLaunch {
        args,
        env,
        writable_paths,
        first_message,
        adapter: Box::new(ClaudeAdapter::default()),
    })
}

/// Claude Code fails if asked to resume a conversation that does not exist.
fn has_conversation(context: &LaunchContext, id: Uuid) -> bool {
    let mut projects =
        std::fs::read_dir(&context.conversation_directory).into_iter().flatten().flatten();
    projects.any(|project| project.path().join(format!("{id}.jsonl")).is_file())
}
