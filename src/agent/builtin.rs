//! Selects the integration of each built-in agent, and adds what all of them have in common.

use anyhow::Result;

use super::adapter::Adapter;
use super::billing::account::Account;
use super::billing::price::PriceTiers;
use super::integration::{AdapterLaunch, AgentIntegration, LaunchContext};
use super::session::{LaunchSpec, SessionAction};
use super::{claude, codex, environment, executable, pi};
use crate::config::{AgentConfig, BuiltinAgent};
use crate::error::error_with_hint;

pub(crate) fn get_integration(agent: BuiltinAgent) -> &'static AgentIntegration {
    match agent {
        BuiltinAgent::Claude => &claude::INTEGRATION,
        BuiltinAgent::Codex => &codex::INTEGRATION,
        BuiltinAgent::Pi => &pi::INTEGRATION,
    }
}

/// Finds the account that `agent` would use. Fails with a login hint if there is none.
pub(crate) fn find_account(agent: BuiltinAgent, config: &AgentConfig) -> Result<Account> {
    let integration = get_integration(agent);
    let executable_path = executable::find_executable(agent)?;
    let mut account = (integration.find_account)(&executable_path, config)?.ok_or_else(|| {
        error_with_hint(format!("{} is not logged in", agent.as_str()), integration.login_hint)
    })?;
    account.rates = config.price.map(PriceTiers::from_flat_price).or(account.rates);
    tracing::debug!(
        agent = agent.as_str(),
        billing = account.describe_billing(),
        "found an account"
    );
    Ok(account)
}

/// Returns the process to start for `agent`, and the adapter that implements its protocol.
pub(crate) fn build_launch_spec(
    agent: BuiltinAgent,
    context: &LaunchContext,
) -> Result<(LaunchSpec, Box<dyn Adapter>)> {
    let config = &context.job.agent.config;
    let AdapterLaunch { args, env: adapter_env, mut writable_paths, first_message, adapter } =
        (get_integration(agent).prepare_launch)(context)?;
    let mut env = environment::collect_granted_variables(config);
    env.extend(context.account.env.iter().map(|(name, value)| (name.into(), value.into())));
    let mut provider_urls = environment::find_urls_in_variables(&env);
    if context.proxy.is_none() {
        let model = context.account.settings.get("model");
        provider_urls
            .extend(model.and_then(|model| model["baseUrl"].as_str()?.parse::<url::Url>().ok()));
    }
    env.extend(adapter_env.into_iter().map(|(name, value)| (name.into(), value)));
    if context.proxy.is_some() {
        env.extend(environment::build_no_proxy_variables());
    }
    writable_paths.extend(environment::create_granted_paths(config));
    let executable_path = executable::find_executable(agent)?;
    let launch_spec = LaunchSpec {
        readable_paths: vec![executable::find_installation_root(&executable_path)],
        program: executable_path.into(),
        args,
        env,
        temp_directory_variable: get_integration(agent).temp_directory_variable,
        writable_paths,
        provider_urls,
        provider_hosts: context.account.direct_hosts,
        initial_actions: vec![SessionAction::WriteStdin(format!("{first_message}\n"))],
    };
    Ok((launch_spec, adapter))
}
