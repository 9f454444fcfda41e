//! The input that a child receives (contract and prompt), and the result that it must return.

mod build;
mod environment;
mod input;
mod model;
mod named_paths;
mod orchestrator_result;
pub(crate) mod prompt;
mod render;
mod result;
mod spec_rows;
mod truncate;

pub use self::environment::AgentEnvironment;
pub use self::input::*;
pub use self::model::*;
pub use self::orchestrator_result::*;
pub use self::result::*;
pub use self::truncate::MAX_CONTRACT_CHARS;
