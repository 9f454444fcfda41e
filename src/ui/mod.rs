//! Formats output for the user: a run's progress, a plan's status and the HTML report.
//!
//! This module opens no ledger and runs no git command. Its data comes from `app` and `runner`.

pub(crate) mod demo;
pub(crate) mod doctor;
mod event;
pub(crate) mod format;
pub(crate) mod graph;
pub(crate) mod guard;
pub(crate) mod init;
pub(crate) mod json;
mod live;
mod next_actions;
mod plain;
pub(crate) mod plan;
pub(crate) mod prompt;
pub(crate) mod report;
pub(crate) mod specs;
pub(crate) mod status;
mod status_category;
pub(crate) mod summary;
mod table;
mod text_layout;
mod transcript;

pub(crate) use self::live::LiveReporter;
pub(crate) use self::plain::PlainReporter;
pub(crate) use self::text_layout::{TextLayout, format_warning};
pub(crate) use self::transcript::{LogFormat, Transcript};
