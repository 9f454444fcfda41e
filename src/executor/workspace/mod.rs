//! Checkouts outside the repository: one for each gate attempt, and a workspace for each unit's
//! agents. A workspace contains:
//!
//! ```text
//! work/       the work tree; its `.git` is recreated for each step and belongs to the child
//! git/        shipctl's own git directory, so the child's config and index have no effect
//! in/ out/    the agent's input and output files
//! agent/      the agent's conversations
//! state.json  the files that were copied in or created by set-up
//! unsaved     exists from the start of a writing child until its work is saved
//! ```

mod checkpoint;
mod cleanup;
mod directory;
mod gate_checkout;
mod git_directory;
mod ignored_files;
mod index_file;
mod line_endings;
mod prepare;
mod sandboxed_git;
mod save;
pub(crate) mod seed;
mod submodules;
mod untracked_files;

pub(crate) use self::checkpoint::create_checkpoint;
pub(crate) use self::cleanup::{clean_workspaces, list_units, remove_unit_workspace};
pub(crate) use self::directory::Workspace;
pub(crate) use self::gate_checkout::{CheckoutSlot, GateCheckout, get_slots_directory};
pub(crate) use self::prepare::PreparedWorkspace;
pub(crate) use self::save::SavedWork;
