//! Schedules the units of one plan. Like the unit state machine, this module does no I/O.
//!
//! `state` defines [`Scheduler`]. `graph`, `orchestrator` and `commands` add the methods that start
//! units from the dependency graph, from a model's decisions and from the user's commands.
//! `baseline` limits them until set-up and gates pass on the base.

mod baseline;
mod baseline_state;
mod commands;
mod graph;
mod orchestrator;
mod plan_summary;
mod state;
#[cfg(test)]
mod tests;

pub use self::baseline_state::{BASELINE, BaselineState, BaselineTarget};
pub use self::commands::RunCommand;
pub(crate) use self::orchestrator::allowed_actions::AllowedAction;
pub(crate) use self::orchestrator::state::HistoryEntry;
pub use self::orchestrator::state::{ORCHESTRATOR, OrchestratorState};
pub use self::plan_summary::{PlanSummary, UnitSummary};
pub use self::state::{ChangeSet, Composer, RunResult, RunScope, Scheduler, SchedulerSettings};
