//! A cache with a time to live, for responses that change rarely and are shared between units.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::forge::lock::lock_ignoring_poison;

pub(crate) struct TtlCache<K, V> {
    ttl: Duration,
    entries: Mutex<HashMap<K, (Instant, V)>>,
}

impl<K: Hash + Eq, V: Clone> TtlCache<K, V> {
    pub(crate) fn new(ttl: Duration) -> Self {
        Self { ttl, entries: Mutex::default() }
    }

    /// The lock is held during `fetch`, so that concurrent callers send one request.
    pub(crate) fn get_or_fetch<E>(
        &self,
        key: K,
        fetch: impl FnOnce() -> Result<V, E>,
    ) -> Result<V, E> {
        let mut entries = lock_ignoring_poison(&self.entries);
        entries.retain(|_, (fetched_at, _)| fetched_at.elapsed() < self.ttl);
        if let Some((_, value)) = entries.get(&key) {
            return Ok(value.clone());
        }
        let value = fetch()?;
        entries.insert(key, (Instant::now(), value.clone()));
        Ok(value)
    }

    pub(crate) fn invalidate_entry(&self, key: &K) {
        lock_ignoring_poison(&self.entries).remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entry_expires_after_ttl() {
        for (ttl, expected) in [(Duration::MAX, "old"), (Duration::ZERO, "new")] {
            let cache = TtlCache::new(ttl);
            cache.get_or_fetch((), || anyhow::Ok("old")).unwrap();
            assert_eq!(cache.get_or_fetch((), || anyhow::Ok("new")).unwrap(), expected);
        }
    }
}
