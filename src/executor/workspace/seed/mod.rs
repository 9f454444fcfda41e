//! Warm starts: the dependencies and build caches that the baseline leaves for later checkouts.
//!
//! A seed must not change the result of a gate, so it never contains arbitrary build outputs. Only
//! the baseline writes it. Readers get copies, never hard links.

mod build_caches;
mod copy;
mod dependencies;
mod installers;
mod read_trace;
mod store;

pub(crate) use self::build_caches::{restore_build_caches, save_build_caches};
pub(crate) use self::dependencies::{DependencyRecorder, restore_dependencies};
pub(crate) use self::installers::{can_update_installation, count_install_commands};
pub(super) use self::store::remove_seed;
