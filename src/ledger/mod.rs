//! The SQLite ledger, which stores the state of every plan, unit and step.

mod command_queue;
mod lock;
mod migrations;
mod read;
mod run;
mod write;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, ErrorCode};

pub use self::lock::RunLock;
pub(crate) use self::lock::{MergeLock, is_runner_live, wake_runner};
pub(crate) use self::read::{EventFilter, StoredEvent};
pub use self::run::RunRecord;
pub(crate) use self::run::{RunOptions, RunSource};
pub(crate) use self::write::WriteBatch;
use crate::error::error_with_hint;
use crate::git::Git;

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// A run rereads few pages, and the operating system caches the rest.
const CACHED_PAGES: u32 = 64;

pub struct Ledger {
    connection: Connection,
    path: PathBuf,
}

impl Ledger {
    /// Opens the repository's ledger, and creates it if it does not exist.
    pub fn open_or_create(git: &Git) -> Result<Self> {
        std::fs::create_dir_all(git.state_dir()).map_err(|error| {
            error_with_hint(
                format!("cannot create {}: {error}", git.state_dir().display()),
                "check its permissions and the free space",
            )
        })?;
        Self::open_file(git)
    }

    /// Opens the repository's ledger, if any plan has been run there.
    pub fn open(git: &Git) -> Result<Option<Self>> {
        Self::get_database_path(git).exists().then(|| Self::open_file(git)).transpose()
    }

    fn get_database_path(git: &Git) -> PathBuf {
        git.state_dir().join("ledger.db")
    }

    fn open_file(git: &Git) -> Result<Self> {
        let path = Self::get_database_path(git);
        let connection =
            Connection::open(&path).map_err(|error| add_ledger_context(&path, error.into()))?;
        let mut ledger = Self { connection, path };
        let format = ledger.with_connection(|connection| {
            connection.busy_timeout(BUSY_TIMEOUT)?;
            connection.pragma_update(None, "cache_size", CACHED_PAGES)?;
            migrations::read_format(connection)
        })?;
        if format > migrations::LATEST_FORMAT {
            let cause = format!(
                "{} was written by a newer shipctl (format {format})",
                ledger.path.display()
            );
            return Err(error_with_hint(cause, "upgrade shipctl; the ledger has not been changed"));
        }
        if format < migrations::LATEST_FORMAT {
            migrations::migrate_to_latest(&mut ledger.connection, &ledger.path, git)
                .map_err(|error| add_ledger_context(&ledger.path, error))?;
        }
        Ok(ledger)
    }

    /// Runs `queries`, and adds the ledger's path and a recovery hint to any error.
    fn with_connection<T>(&self, queries: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        queries(&self.connection).map_err(|error| add_ledger_context(&self.path, error))
    }
}

fn add_ledger_context(path: &Path, error: anyhow::Error) -> anyhow::Error {
    if crate::error::get_hint(&error).is_some() {
        return error;
    }
    let code = error
        .chain()
        .find_map(|cause| cause.downcast_ref::<rusqlite::Error>()?.sqlite_error_code());
    let (problem_description, hint) = match code {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => (
            "is locked by another program",
            "close that program, then run `shipctl resume`; nothing is lost",
        ),
        Some(
            ErrorCode::DiskFull
            | ErrorCode::SystemIoFailure
            | ErrorCode::CannotOpen
            | ErrorCode::ReadOnly,
        ) => (
            "cannot be written",
            "check for a full disk and for permissions, then run `shipctl resume`; nothing is lost",
        ),
        _ => (
            "is damaged",
            "move it aside and run the plan again: the work is on the units' branches, and merged units are not redone",
        ),
    };
    error_with_hint(
        format!("the ledger {} {problem_description}: {}", path.display(), error.root_cause()),
        hint,
    )
}
