//! Caches the addresses that GitHub sends webhooks from. Sweeps fetch them, and the receiver only reads them.

use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use headsync_deployer::reconciler::WebhookAddresses;
use headsync_storage::{Error, RecordStore};
use ipnet::IpNet;
use jiff::Timestamp;

const MAX_AGE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct AddressCache(Mutex<CachedRanges>);

#[derive(Default)]
struct CachedRanges {
    ranges: Vec<IpNet>,
    loaded_at: Timestamp,
}

impl AddressCache {
    /// Returns `None` until a sweep has fetched the list for the first time.
    pub async fn contains_address(&self, records: &RecordStore, address: IpAddr) -> Result<Option<bool>, Error> {
        let now = records.now();
        if !self.is_fresh(now) {
            let ranges = WebhookAddresses::load_ranges(records).await?;
            *self.lock() = CachedRanges { ranges, loaded_at: now };
        }
        let ranges = &self.lock().ranges;
        if ranges.is_empty() {
            return Ok(None);
        }
        Ok(Some(ranges.iter().any(|range| range.contains(&address.to_canonical()))))
    }

    fn is_fresh(&self, now: Timestamp) -> bool {
        let cached = self.lock();
        !cached.ranges.is_empty() && now < cached.loaded_at + MAX_AGE
    }

    fn lock(&self) -> MutexGuard<'_, CachedRanges> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
