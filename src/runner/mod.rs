//! Runs a plan: stores the scheduler's transitions, executes their effects, and passes the results
//! back to it.

mod baseline;
mod baseline_cache;
mod child;
mod child_activity;
mod command_client;
mod context;
mod contracts;
mod diagnosis;
mod effects;
mod event_loop;
mod guard_step;
mod integration_branch;
mod internal_step;
mod lifecycle;
mod notify;
mod orchestrator_prompt;
mod overview;
mod plan_reload;
mod plan_source;
mod poll_schedule;
mod reconcile;
mod reporter;
mod session;
mod state;
mod step_queue;
mod workers;

pub(crate) use self::baseline::run_standalone_baseline;
pub(crate) use self::baseline_cache::clear_baseline_cache;
pub(crate) use self::child_activity::{ChildActivity, describe_activity};
pub(crate) use self::command_client::{CommandClient, CommandHandler};
pub(crate) use self::context::{RunContext, RunPreflight};
pub(crate) use self::contracts::preview_contract;
pub(crate) use self::integration_branch::PendingIntegration;
pub(crate) use self::lifecycle::RunSummary;
pub(crate) use self::overview::PlanOverview;
pub(crate) use self::plan_source::PlanSource;
pub(crate) use self::reporter::Reporter;
pub(crate) use self::session::{RunFrontend, get_run_scope, load_run_context, start_run};
