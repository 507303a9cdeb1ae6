//! Keeps one process from sweeping the same large shards twice at once, because each sweep holds all of their repos.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::lock::{Mutex as AsyncMutex, OwnedMutexGuard};

/// About 10 MB. A smaller sweep never waits, so a requested one is not delayed by another that hangs.
const LARGE_REPO_COUNT: u64 = 10_000;

/// Has an entry for each range of shards that was large in its last sweep.
#[derive(Default)]
pub(super) struct SweepLocks(Mutex<HashMap<Range<u64>, Arc<AsyncMutex<()>>>>);

impl SweepLocks {
    pub async fn lock_if_large(&self, shards: &Range<u64>) -> Option<OwnedMutexGuard<()>> {
        let lock = self.lock_entries().get(shards).cloned()?;
        Some(lock.lock_owned().await)
    }

    pub fn record_repo_count(&self, shards: &Range<u64>, repo_count: u64) {
        if repo_count < LARGE_REPO_COUNT {
            self.lock_entries().remove(shards);
        } else {
            self.lock_entries().entry(shards.clone()).or_default();
        }
    }

    fn lock_entries(&self) -> MutexGuard<'_, HashMap<Range<u64>, Arc<AsyncMutex<()>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn only_a_second_sweep_of_the_same_large_shards_waits() {
        let locks = SweepLocks::default();
        let cases = [(0..1, LARGE_REPO_COUNT, true), (1..2, LARGE_REPO_COUNT, true), (2..3, 1, false)];
        let mut guards = Vec::new();
        for (shards, repo_count, expected_wait) in cases {
            locks.record_repo_count(&shards, repo_count);
            guards.push(locks.lock_if_large(&shards).now_or_never().expect("the first sweep does not wait"));
            assert_eq!(locks.lock_if_large(&shards).now_or_never().is_none(), expected_wait);
        }
    }
}
