//! Reports a run at a terminal: scrolling events, a table that is redrawn in place, and prompts.
//!
//! The runner only sends messages. A separate thread writes to the terminal, so an open prompt or a
//! blocked terminal delays no unit.

mod dialog;
mod message;
mod prompt_controller;
mod renderer;
mod reporter;
mod table_model;

pub(crate) use self::reporter::LiveReporter;
