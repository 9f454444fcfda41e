//! The session of a built-in agent: its adapter, combined with the policy server, the proxy and the
//! temporary login.

use std::process::ExitStatus;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::adapter::{Adapter, SessionState};
use super::billing::account::{Account, BillingSource};
use super::billing::login::TemporaryLogin;
use super::billing::meter::{SessionStopReason, UsageLimits, UsageMeter};
use super::builtin;
use super::integration::LaunchContext;
use super::policy::ToolPolicy;
use super::policy::hook::{self, PolicyServer};
use super::provider_error::ProviderError;
use super::proxy::{self, RequestOverrides};
use super::session::{
    Activity, AgentJob, LaunchSpec, Session, SessionAction, SessionPaths, SessionReport,
    describe_crash,
};
use crate::config::BuiltinAgent;
use crate::ids::Role;
use crate::local_server::{self, LocalServer, Loopback};
use crate::model::ChildExit;

const LOGIN_SYNC_INTERVAL: Duration = Duration::from_millis(250);
const STEERING_PREAMBLE: &str = "A message from those who run this plan. Take it into account, and end \
                        by giving your result as before, even if you have given one already.";

pub(crate) struct BuiltinSession {
    agent: BuiltinAgent,
    billing_source: String,
    launch_spec: Option<LaunchSpec>,
    adapter: Box<dyn Adapter>,
    state: SessionState,
    meter: UsageMeter,
    is_stopping: bool,
    /// Serves the tool hook and the proxy. Dropping it revokes the bearer token.
    server: Option<LocalServer>,
    temporary_login: Option<Arc<Mutex<TemporaryLogin>>>,
}

impl BuiltinSession {
    pub(crate) fn open(
        agent: BuiltinAgent,
        job: &AgentJob,
        paths: &SessionPaths,
        loopback: Loopback,
    ) -> Result<Self> {
        let config = &job.agent.config;
        let account = builtin::find_account(agent, config)?;
        let is_billed = !account.billing_source.is_subscription();
        let limits = UsageLimits {
            max_turns: config.max_turns.map(u32::from),
            remaining_usd: is_billed.then_some(job.remaining_usd),
            rates: account.rates.clone(),
        };
        let meter = UsageMeter::new(limits, paths.waker.clone());
        let server = LocalServer::new(loopback);

        let (mut proxy, mut temporary_login) = (None, None);
        match &account.billing_source {
            BillingSource::ApiKey(upstream) | BillingSource::Subscription(upstream) => {
                let overrides = build_request_overrides(agent, job, &account);
                proxy =
                    Some(proxy::start_proxy(&server, upstream.clone(), overrides, meter.clone())?);
            }
            BillingSource::DirectSubscription(Some(login)) => {
                let shared_login =
                    Arc::new(Mutex::new(TemporaryLogin::new(login.clone(), &paths.writable)?));
                temporary_login = Some(shared_login.clone());
                // A partially written file fails to parse and is read again at the next interval.
                server.spawn_periodic_task(LOGIN_SYNC_INTERVAL, move || {
                    if let Err(error) = lock_login(&shared_login).sync_tokens() {
                        tracing::trace!("cannot synchronize the child's login: {error:#}");
                    }
                });
            }
            BillingSource::DirectSubscription(None) | BillingSource::Direct(_) => {}
        }

        // Review and explore sessions always start a new conversation.
        let can_resume = !matches!(job.role, Role::Review | Role::Explore);
        let conversation_root = if can_resume { &paths.state } else { &paths.writable };
        let previous_conversation = job.conversation.as_deref().filter(|_| can_resume);
        let context = LaunchContext {
            job,
            paths,
            account: &account,
            hook_command: start_policy_server(&server, job, paths, &meter)?,
            proxy,
            conversation_directory: conversation_root
                .join(format!("{}-conversations", agent.as_str())),
            resume_id: previous_conversation
                .and_then(|id| id.strip_prefix(&format_conversation_id(agent, ""))?.parse().ok()),
        };
        std::fs::create_dir_all(&context.conversation_directory).with_context(|| {
            format!("cannot create {}", context.conversation_directory.display())
        })?;
        let (launch_spec, adapter) = builtin::build_launch_spec(agent, &context)?;
        Ok(Self {
            agent,
            billing_source: account.billing_source.display_name(),
            launch_spec: Some(launch_spec),
            adapter,
            state: SessionState::new(meter.clone(), context.proxy.is_some()),
            meter,
            is_stopping: false,
            server: Some(server),
            temporary_login,
        })
    }

    fn convert_provider_error(
        &self,
        provider_error: ProviderError,
        had_successful_call: bool,
    ) -> ChildExit {
        let (agent, billing_source) = (self.agent.as_str(), &self.billing_source);
        match provider_error {
            ProviderError::RateLimited(until) => ChildExit::RateLimited { until },
            // The credential may have expired. The next child reads it again.
            ProviderError::Unauthorized if had_successful_call => {
                ChildExit::Crashed(format!("the provider stopped accepting {billing_source}"))
            }
            ProviderError::Unauthorized => ChildExit::Refused(format!(
                "{agent}'s provider does not accept {billing_source}; {}",
                builtin::get_integration(self.agent).login_hint
            )),
            ProviderError::InsufficientCredit => ChildExit::Refused(format!(
                "{agent}'s provider has no credit left for {billing_source}; add some, or use another agent"
            )),
            ProviderError::ModelNotFound => ChildExit::Refused(format!(
                "{agent}'s provider has no such model for {billing_source}; check the agent's `model`"
            )),
        }
    }
}

impl Session for BuiltinSession {
    fn prepare_launch(&mut self) -> Result<LaunchSpec> {
        self.launch_spec.take().context("the agent was already started")
    }

    fn handle_stdout_line(&mut self, line: &str) -> Vec<SessionAction> {
        let redacted =
            self.temporary_login.as_ref().map(|login| lock_login(login).redact_secrets(line));
        let line = redacted.as_deref().unwrap_or(line);
        match serde_json::from_str::<Value>(line) {
            Ok(event) => {
                if let Err(error) = self.adapter.handle_event(&event, &mut self.state) {
                    tracing::debug!("cannot parse an event of {}: {error}", self.agent.as_str());
                    self.state.log_note(&format!("unknown event: {line}"));
                }
            }
            Err(_) => self.state.log_activity(Activity::Output { text: line.to_owned() }),
        }
        self.poll_actions()
    }

    fn poll_actions(&mut self) -> Vec<SessionAction> {
        let mut actions = self.state.take_actions();
        let mut meter_state = self.meter.lock();
        actions.extend(meter_state.take_activities().into_iter().map(SessionAction::Log));
        if self.state.is_finished {
            actions.push(SessionAction::CloseStdin);
        }
        if (self.state.is_finished || meter_state.is_stopped()) && !self.is_stopping {
            self.is_stopping = true;
            actions.push(SessionAction::Stop);
        }
        actions
    }

    fn send_message(&mut self, text: &str) -> Option<Vec<SessionAction>> {
        let steering_text = format!("{STEERING_PREAMBLE}\n\n{}", text.trim());
        let message =
            self.adapter.build_user_message(&steering_text).filter(|_| !self.is_stopping)?;
        self.state.send_json(&message);
        self.state.undelivered_messages.push(steering_text);
        self.state.log_note("sent a message to the agent");
        Some(self.poll_actions())
    }

    fn request_stop(&mut self) -> Option<Vec<SessionAction>> {
        self.is_stopping = true;
        if !self.state.is_finished {
            self.meter.lock().stop_with_exit(ChildExit::Stopped);
            self.state.send_json(&self.adapter.build_interrupt_message()?);
        }
        Some(self.poll_actions())
    }

    fn build_report(&mut self, status: ExitStatus, stderr: &str) -> SessionReport {
        // Stopping the server also records the usage of any response that is still streaming.
        self.server = None;
        let meter_state = self.meter.lock();
        let state = &self.state;
        let exit =
            match (state.result.clone(), meter_state.stop_reason.clone(), meter_state.last_error) {
                (_, Some(SessionStopReason::Exit(exit @ ChildExit::Blocked(_))), _) => exit,
                (Some(result), ..) if state.undelivered_messages.is_empty() => {
                    ChildExit::Answered(result)
                }
                (_, Some(SessionStopReason::Exit(exit)), _) => exit,
                (_, Some(SessionStopReason::Provider(provider_error)), _)
                | (_, None, Some(provider_error)) => {
                    self.convert_provider_error(provider_error, meter_state.had_successful_call)
                }
                _ => match &state.failure {
                    Some(reason) => {
                        ChildExit::Crashed(format!("{} failed: {reason}", self.agent.as_str()))
                    }
                    None if state.is_finished => ChildExit::NoResult,
                    None => describe_crash(status, stderr),
                },
            };
        // The conversation may have caused the crash, so the next child starts from the contract
        // instead.
        let discard_conversation =
            matches!(exit, ChildExit::Crashed(_)) && !meter_state.had_successful_call;
        let id = if discard_conversation { Some("") } else { state.conversation.as_deref() };
        SessionReport {
            exit,
            usage: meter_state.usage,
            conversation: id.map(|id| format_conversation_id(self.agent, id)),
        }
    }
}

fn lock_login(login: &Mutex<TemporaryLogin>) -> MutexGuard<'_, TemporaryLogin> {
    login.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Prefixes `id` with the agent's name, because another role's agent cannot resume this
/// conversation.
fn format_conversation_id(agent: BuiltinAgent, id: &str) -> String {
    format!("{}:{id}", agent.as_str())
}

fn build_request_overrides(
    agent: BuiltinAgent,
    job: &AgentJob,
    account: &Account,
) -> RequestOverrides {
    // The overrides limit cost, and the ChatGPT backend rejects a token limit.
    if account.billing_source.is_subscription() {
        let default_model = account.model.clone().unwrap_or_default();
        return RequestOverrides { default_model, ..RequestOverrides::default() };
    }
    let config = &job.agent.config;
    let model = account.model.clone().filter(|_| config.model.is_some()).map(|model| match agent {
        // Only Claude Code can resolve its model aliases.
        BuiltinAgent::Claude => OnceLock::new(),
        BuiltinAgent::Codex | BuiltinAgent::Pi => OnceLock::from(model),
    });
    RequestOverrides {
        model,
        max_tokens: config.max_tokens.map(u32::from),
        ..RequestOverrides::default()
    }
}

fn start_policy_server(
    server: &LocalServer,
    job: &AgentJob,
    paths: &SessionPaths,
    meter: &UsageMeter,
) -> Result<String> {
    let AgentJob { agent, role, plan_file, .. } = job;
    let policy = ToolPolicy::new(*role, &paths.workspace, plan_file.clone(), &agent.config.deny)?;
    let token = local_server::generate_token();
    let policy_server =
        Arc::new(PolicyServer { token: token.clone(), policy, meter: meter.clone() });
    hook::build_hook_command(
        server.bind_port(move |stream| policy_server.clone().serve_connection(stream))?,
        &token,
    )
}
