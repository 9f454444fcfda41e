//! Git operations on a unit's branch. None of them modifies a working tree or contacts a forge.

mod apply_work;
mod commit_rules;
mod conflict_resolution;
mod content_checks;
mod head;
mod merge_detection;
mod rebase;
mod secret_scan;
mod snapshot;
mod submodule_pointers;

pub(crate) use self::apply_work::{apply_child_work, apply_pushed_work};
pub(crate) use self::commit_rules::CommitRules;
pub(crate) use self::content_checks::{ContentReport, check_content};
pub(crate) use self::head::{require_snapshot, restore_deleted_branch};
pub(crate) use self::merge_detection::{contains_changes, find_reverted_units};
pub(crate) use self::rebase::{rebase_branch, squash_branch};
pub(crate) use self::snapshot::{SnapshotSettings, take_snapshot};
