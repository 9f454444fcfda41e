//! Access to the user's repository.
//!
//! Objects, refs, history and configuration are read in-process with git2. The git program performs
//! every write, so that signing, credentials and LFS work as they do for the user. It also fetches
//! the objects that a partial clone lacks, and answers the few queries for which libgit2 can disagree
//! with git; each of those is commented where it is made.
//!
//! Replace refs are ignored on both paths, so that the commit that is verified is the one that is merged.

mod command;
mod config;
mod diff;
mod discovery;
mod fast_forward;
mod filters;
mod history;
mod merge;
mod objects;
mod pool;
mod reflog;
mod refs;
mod repository;
#[cfg(test)]
mod tests;

pub(crate) use self::command::{GitCommand, REPOSITORY_VARIABLES, WITHOUT_HOOKS};
pub(crate) use self::config::GitConfigEntry;
pub(crate) use self::diff::{BlobContent, BlobLocation, FileChange};
pub(crate) use self::merge::MergedTree;
pub use self::objects::Commit;
pub(crate) use self::objects::TreeEntryKind;
pub(crate) use self::pool::open_git_directory;
pub use self::repository::Git;
