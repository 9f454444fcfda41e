//! Mutex locking for the remote executor and its server.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No mutex in this module guards state that a panic could leave inconsistent.
pub(crate) fn lock_ignoring_poison<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
