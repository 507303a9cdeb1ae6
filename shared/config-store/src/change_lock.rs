//! Serializes the conditional changes of one resource.
//!
//! The compare-and-set that ends a change decides whether its precondition holds. But a change first stores secrets
//! and site states, and the lock keeps the loser of a race from storing those.

use std::time::Duration;

use headsync_model::Key;
use headsync_storage::{Error, Record, RecordStore};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Releases the lock of a request that has crashed.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct ChangeLock {
    holder: u64,
    expires_at: Timestamp,
}

impl Record for ChangeLock {
    const IS_DERIVED: bool = true;

    fn get_expiry(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

pub(crate) async fn run_with_lock<T>(
    records: &RecordStore,
    key: Key,
    change: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let holder = records.next_random();
    let acquire_lock = |lock: &mut ChangeLock, now| {
        if lock.expires_at <= now {
            *lock = ChangeLock { holder, expires_at: now + LOCK_TIMEOUT };
        }
        lock.holder == holder
    };
    if !records.load_and_update(key.clone(), acquire_lock).await? {
        return Err(Error::PreconditionFailed("another conditional change of this resource is in progress".into()));
    }
    let result = change.await;
    // A lock that is not deleted expires.
    _ = records.store.delete(&key).await;
    result
}
