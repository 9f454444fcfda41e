//! Coding agents: one adapter each, all driven by the supervisor through [`Session`].

mod adapter;
mod billing;
mod builtin;
mod builtin_session;
mod claude;
mod codex;
mod command;
mod environment;
mod executable;
mod integration;
mod json;
mod pi;
mod policy;
mod provider_error;
mod proxy;
mod registry;
mod schema;
mod session;
mod withheld_variables;

use anyhow::Result;

pub(crate) use self::environment::list_login_paths;
pub(crate) use self::executable::query_version;
pub(crate) use self::policy::hook::check_tool_call;
pub(crate) use self::registry::{AgentRegistry, describe_billing};
pub(crate) use self::session::*;
pub(crate) use self::withheld_variables::is_withheld_variable;
use crate::local_server::Loopback;

/// Prepares one run of an agent, using the executables, API keys and logins of this machine.
pub(crate) fn open_session(
    job: &AgentJob,
    paths: &SessionPaths,
    loopback: Loopback,
) -> Result<Box<dyn Session>> {
    Ok(match job.agent.config.builtin {
        None => Box::new(command::CommandSession::new(job, paths)),
        Some(builtin) => {
            Box::new(builtin_session::BuiltinSession::open(builtin, job, paths, loopback)?)
        }
    })
}
