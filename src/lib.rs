//! Runs a markdown plan through coding agents, gates, a test guard, review and merge.
//!
//! Each module imports only from those declared before it. `tests/it/architecture.rs` enforces this.
//! The library is not a public API: a module is `pub` only so that the integration tests can use it.

mod crash_points;
mod error;
pub mod ids;
mod secrets;
mod text;

mod logging;

mod home;
mod http;
mod process;
mod retry;
mod runtime;
mod wakeup;

mod local_server;

pub mod git;

pub mod config;

pub mod plan;
mod spec;

pub mod guard;

pub mod contract;

pub mod model;

pub mod unit;

pub mod scheduler;

mod branch;

mod agent;
mod executor;
mod forge;
pub mod ledger;

mod runner;

mod app;

mod ui;

pub mod cli;
