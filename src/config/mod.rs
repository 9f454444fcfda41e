//! The settings in `.shipctl.yml`, and the detection of defaults for them.

mod agent;
mod budget;
pub(crate) mod detection;
mod executor;
mod github;
mod guard;
mod load;
mod model;
mod sandbox;
mod service;
pub(crate) mod trust;

pub use self::agent::*;
pub use self::budget::*;
pub use self::executor::*;
pub use self::github::*;
pub use self::guard::*;
pub(crate) use self::load::CONFIG_FILE_NAME;
pub use self::model::*;
pub use self::sandbox::*;
pub use self::service::*;
