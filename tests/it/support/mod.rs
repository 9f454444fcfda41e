//! Isolated repositories and fixtures for running the binary.

mod process_probe;
mod project_fixture;
mod repo;

pub use self::process_probe::*;
pub use self::project_fixture::*;
pub use self::repo::*;
