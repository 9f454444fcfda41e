//! Parses markdown plans into units and their dependencies.
//!
//! `Plan::parse` classifies the lines (`markdown`), selects those that start units (`dialect`),
//! collects the text outside the units (`context`) and resolves the edges (`dependencies`).

mod context;
mod dependencies;
mod diagnostic;
mod dialect;
mod graph;
mod lifecycle;
mod markdown;
mod model;
mod overlap;
mod parse;
#[cfg(test)]
mod tests;
mod unit_id;
mod unit_status;
mod write;

pub(crate) use self::context::citations::find_citations;
pub(crate) use self::context::sections::{PlanContext, Topic};
pub(crate) use self::diagnostic::Diagnostic;
pub(crate) use self::graph::DependencyGraph;
pub(crate) use self::lifecycle::{check_frozen, check_status};
pub(crate) use self::markdown::document::MAX_PLAN_BYTES;
pub(crate) use self::markdown::field::find_approach_range;
pub(crate) use self::model::{Dependency, DependencyOrigin, PlanUnit};
pub use self::model::{Plan, PlanUnitStatus};
pub(crate) use self::unit_id::matches_unit_id;
pub(crate) use self::write::wrap_in_fence;
