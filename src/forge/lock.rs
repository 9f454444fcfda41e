//! Locking for the forge's in-memory caches.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A cache stays valid after a panic in another thread, so poisoning is ignored.
pub(crate) fn lock_ignoring_poison<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
