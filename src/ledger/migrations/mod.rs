//! Upgrades the ledger to the latest format, which SQLite's `user_version` records.
//!
//! A released migration is never edited. To change a stored type, add a migration, and add a
//! fixture that the previous release wrote to `tests/it/recovery`.

mod format_2;

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use rusqlite::Connection;
use rusqlite_migration::{HookError, M, Migrations};

use super::lock::is_runner_live;
use crate::error::error_with_hint;
use crate::git::Git;
use crate::ids::PlanId;

pub(super) const LATEST_FORMAT: u32 = 2;

pub(super) fn read_format(connection: &Connection) -> Result<u32> {
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get(0))?)
}

/// Applies every missing migration to the ledger at `path` in one transaction.
pub(super) fn migrate_to_latest(connection: &mut Connection, path: &Path, git: &Git) -> Result<()> {
    // Without this lock, two concurrent processes would both apply the migrations.
    let migration_lock = File::create(path.with_extension("migrating"))?;
    migration_lock.lock()?;
    let format = read_format(connection)?;
    match format {
        0 => {}
        LATEST_FORMAT => return Ok(()),
        _ => check_no_live_runner(connection, git, format)?,
    }
    tracing::debug!(path = %path.display(), from = format, to = LATEST_FORMAT, "migrating the ledger");
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    let migrations = Migrations::new(vec![
        M::up(include_str!("1.sql")),
        M::up_with_hook(include_str!("2.sql"), |transaction| {
            format_2::convert_records(transaction).map_err(|error| match error.downcast() {
                Ok(sqlite_error) => HookError::RusqliteError(sqlite_error),
                Err(error) => HookError::Hook(format!("{error:#}")),
            })
        }),
    ]);
    Ok(migrations.to_latest(connection)?)
}

/// Fails if a runner has the ledger open. It must be an older shipctl, which reads and writes the
/// old `format`.
fn check_no_live_runner(connection: &Connection, git: &Git, format: u32) -> Result<()> {
    for plan in connection.prepare("SELECT id FROM plans")?.query_map([], |row| row.get(0))? {
        let plan: String = plan?;
        if is_runner_live(git, &PlanId::new(&plan)) {
            return Err(error_with_hint(
                format!(
                    "cannot upgrade the ledger from format {format} to {LATEST_FORMAT}: an older shipctl is running the plan {plan}"
                ),
                "wait for that run to exit, or interrupt it with Ctrl-C or SIGTERM and then run `shipctl resume`",
            ));
        }
    }
    Ok(())
}
