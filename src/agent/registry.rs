//! Maps each role to its configured agent.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::policy::ToolPolicy;
use super::session::Agent;
use super::{builtin, executable};
use crate::config::{AgentConfig, BuiltinAgent, CONFIG_FILE_NAME, Config, ExecutorConfig};
use crate::error::{HintExt, error_with_hint};
use crate::home::expand_tilde;
use crate::ids::Role;
use crate::text;

/// The agents of a run, validated before any child starts.
#[derive(Clone, Debug)]
pub(crate) struct AgentRegistry {
    default_agent: Agent,
    role_agents: BTreeMap<Role, Agent>,
    is_local: bool,
}

impl AgentRegistry {
    /// `agent_override` is the `--agent` option, which replaces the `agent` key. `root` is the
    /// user's checkout.
    pub(crate) fn from_config(
        config: &Config,
        agent_override: Option<&str>,
        root: &Path,
    ) -> Result<Self> {
        let is_local = config.executor == ExecutorConfig::Local;
        let resolve_name = |name: &str| {
            let mut agent = resolve_agent(config, name.trim())?;
            if is_local {
                locate_executable(&mut agent, root)?;
            }
            anyhow::Ok(agent)
        };
        let default_agent = match agent_override.or(config.agent.as_deref()) {
            Some(name) => resolve_name(name)?,
            None => resolve_name(find_first_installed()?.as_str())?,
        };
        let role_agents = config.roles.iter().map(|(&role, name)| Ok((role, resolve_name(name)?)));
        Ok(Self { default_agent, role_agents: role_agents.collect::<Result<_>>()?, is_local })
    }

    pub(crate) fn get_for_role(&self, role: Role) -> &Agent {
        self.role_agents.get(&role).unwrap_or(&self.default_agent)
    }

    /// Lists the distinct agents.
    pub(crate) fn list_agents(&self) -> Vec<&Agent> {
        let mut agents = vec![&self.default_agent];
        for agent in self.role_agents.values() {
            if !agents.contains(&agent) {
                agents.push(agent);
            }
        }
        agents
    }

    /// Whether the agents run on this machine, with its executables and logins.
    pub(crate) fn is_local(&self) -> bool {
        self.is_local
    }

    /// Formats each agent with its model and billing source, on one line. Fails if one is not
    /// logged in.
    pub(crate) fn describe_agents(&self) -> Result<String> {
        let describe_agent = |agent: &Agent| {
            let roles = self.role_agents.iter().filter(|(_, other)| *other == agent);
            let roles: Vec<_> = roles.map(|(role, _)| role.as_str()).collect();
            let mut text = agent.name.clone();
            if *agent != self.default_agent {
                text = format!("{}: {text}", roles.join(", "));
            }
            if self.is_local {
                text = format!("{text} ({})", describe_billing(agent)?);
            }
            Ok(text)
        };
        Ok(self
            .list_agents()
            .into_iter()
            .map(describe_agent)
            .collect::<Result<Vec<_>>>()?
            .join("; "))
    }
}

fn find_first_installed() -> Result<BuiltinAgent> {
    BuiltinAgent::ALL
        .into_iter()
        .find(|&agent| executable::find_executable(agent).is_ok())
        .ok_or_else(|| {
            error_with_hint(
                "no agent is set, and none of claude, codex and pi is on PATH",
                format!(
                    "install one (`npm install -g {}`), or set `agent` in {CONFIG_FILE_NAME}",
                    BuiltinAgent::Claude.npm_package()
                ),
            )
        })
}

fn resolve_agent(config: &Config, name: &str) -> Result<Agent> {
    let builtin =
        BuiltinAgent::ALL.into_iter().find(|agent| agent.as_str().eq_ignore_ascii_case(name));
    let (name, mut settings) = match (config.agents.get(name), builtin) {
        (Some(settings), _) => (name, settings.clone()),
        (None, Some(builtin)) => {
            (builtin.as_str(), config.agents.get(builtin.as_str()).cloned().unwrap_or_default())
        }
        (None, None) => return Err(build_unknown_agent_error(config, name)),
    };
    if settings.command.is_none() {
        settings.builtin = settings.builtin.or(builtin);
    }
    if let Some((cause, hint)) = find_config_error(&settings) {
        return Err(error_with_hint(
            format!("{CONFIG_FILE_NAME}: the agent `{name}` {cause}"),
            hint,
        ));
    }
    settings.deny.extend(config.deny.iter().cloned());
    ToolPolicy::validate_rules(&settings.deny)
        .with_hint(format!("correct it in {CONFIG_FILE_NAME}; docs/agents.md has examples"))?;
    Ok(Agent { name: name.to_owned(), config: settings })
}

fn build_unknown_agent_error(config: &Config, name: &str) -> anyhow::Error {
    let mut known_names: Vec<_> = config.agents.keys().map(String::as_str).collect();
    known_names.extend(BuiltinAgent::ALL.map(BuiltinAgent::as_str));
    let hint = match text::find_closest_match(name, known_names.iter().copied()) {
        Some(closest) => format!("did you mean `{closest}`?"),
        None => format!(
            "use one of {}, or add it under `agents` in {CONFIG_FILE_NAME}",
            known_names.join(", ")
        ),
    };
    error_with_hint(format!("there is no agent named `{name}`"), hint)
}

/// Returns the first error in `settings` as a message and a hint.
fn find_config_error(settings: &AgentConfig) -> Option<(&'static str, &'static str)> {
    let AgentConfig { command, env, write, .. } = settings.clone();
    let command_only = AgentConfig { command, env, write, ..AgentConfig::default() };
    let rates = settings.price.iter().flat_map(|price| {
        [Some(price.input), Some(price.output), price.cache_read, price.cache_write]
    });
    match (&settings.command, settings.builtin) {
        (Some(_), Some(_)) => Some(("has both `command` and `use`", "keep one of them")),
        (None, None) => Some((
            "has neither `command` nor `use`",
            "add `use: claude` (or codex, or pi), or `command: [./your-program]`",
        )),
        (Some(command_line), _) if command_line.first().is_none_or(String::is_empty) => {
            Some(("has an empty `command`", "name a program, as in `command: [./agent.sh]`"))
        }
        (Some(_), _) if *settings != command_only => Some((
            "is a `command`, which takes only `env` and `write`",
            "pass the model and its limits as arguments of the command",
        )),
        _ if settings.write.iter().any(|path| expand_tilde(path).is_relative()) => {
            Some(("has a relative path under `write`", "start it with / or ~/"))
        }
        _ if rates.flatten().any(|rate| !rate.is_finite() || rate < 0.0) => {
            Some(("has a negative or non-finite `price`", "give dollars for a million tokens"))
        }
        _ => None,
    }
}

/// Checks that the agent's executable exists on this machine. A script given as the program or
/// first argument of a `command` is resolved against `root`, the user's checkout, so that a unit
/// cannot rewrite its own reviewer.
fn locate_executable(agent: &mut Agent, root: &Path) -> Result<()> {
    if let Some(builtin) = agent.config.builtin {
        return executable::find_executable(builtin).map(drop);
    }
    let Some([program, args @ ..]) = agent.config.command.as_deref_mut() else { return Ok(()) };
    let requested_path = expand_tilde(Path::new(program));
    let executable_path = which::which_in(&requested_path, std::env::var_os("PATH"), root)
        .map_err(|_| {
            let hint = if root.join(&requested_path).is_file() && program.contains('/') {
                format!("make it executable: chmod +x {program}")
            } else if root.join(&requested_path).is_file() {
                format!("write it as ./{program}")
            } else if program.contains(' ') {
                "give the program and each argument as separate items of the list".to_owned()
            } else {
                format!("install it, or correct `command` in {CONFIG_FILE_NAME}")
            };
            error_with_hint(format!("the agent `{}` cannot run `{program}`", agent.name), hint)
        })?;
    *program = executable_path.to_string_lossy().into_owned();
    if let Some(script) = args.first_mut().filter(|argument| root.join(argument.as_str()).is_file())
    {
        *script = root.join(&script).to_string_lossy().into_owned();
    }
    Ok(())
}

/// Formats the model and billing source of `agent`. Fails if it is not logged in.
pub(crate) fn describe_billing(agent: &Agent) -> Result<String> {
    match agent.config.builtin {
        None => Ok("a command, with external billing".into()),
        Some(builtin_agent) => {
            Ok(builtin::find_account(builtin_agent, &agent.config)?.describe_billing())
        }
    }
}
