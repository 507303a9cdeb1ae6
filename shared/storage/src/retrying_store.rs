//! Turns a store's throttling into a wait.
//!
//! A worker that failed at a throttled write would discard the outcome of the call that it has just made, and its
//! lease would expire.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use headsync_model::{Key, KeyRange, RandomSource, StoreError};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::backoff::ExponentialBackoff;
use crate::store::{AppendOutcome, AppendRequest, Item, Store, Version, get_next_range};

const BACKOFF: ExponentialBackoff =
    ExponentialBackoff { initial_delay: Duration::from_millis(100), multiplier: 2, max_delay: Duration::from_secs(2) };

/// A listing is retried one page at a time, because the whole of it may exceed a partition's throughput.
const PAGE_SIZE: usize = 2500;

pub(crate) struct RetryingStore {
    pub inner: Arc<dyn Store>,
    pub random: Arc<dyn RandomSource>,
    /// An operation that is still throttled after this long fails.
    pub timeout: Duration,
}

impl RetryingStore {
    async fn retry_operation<T, F: Future<Output = Result<T, StoreError>>>(
        &self,
        operation: impl Fn() -> F,
    ) -> Result<T, StoreError> {
        let deadline = Instant::now() + self.timeout;
        let mut retry_index = 0;
        loop {
            match operation().await {
                Err(StoreError::Throttled(_)) if Instant::now() < deadline => {}
                result => return result,
            }
            sleep(BACKOFF.get_jittered_delay(retry_index, self.random.next_u64())).await;
            retry_index += 1;
        }
    }
}

#[async_trait]
impl Store for RetryingStore {
    fn has_partition_limits(&self) -> bool {
        self.inner.has_partition_limits()
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        self.retry_operation(|| self.inner.get(key)).await
    }

    async fn put(&self, item: Item, expected_version: Option<Version>) -> Result<(), StoreError> {
        self.retry_operation(|| self.inner.put(item.clone(), expected_version)).await
    }

    async fn delete(&self, key: &Key) -> Result<(), StoreError> {
        self.retry_operation(|| self.inner.delete(key)).await
    }

    async fn append(&self, request: AppendRequest) -> Result<AppendOutcome, StoreError> {
        self.retry_operation(|| self.inner.append(request.clone())).await
    }

    async fn list(&self, range: &KeyRange) -> Result<Vec<Item>, StoreError> {
        let mut items = Vec::new();
        let mut next_range = Some(range.clone());
        while let Some(remaining) = next_range.filter(|_| items.len() < range.limit) {
            let page_range = remaining.with_limit(PAGE_SIZE.min(range.limit - items.len()));
            let page = self.retry_operation(|| self.inner.list(&page_range)).await?;
            next_range = get_next_range(page_range, &page);
            items.extend(page);
        }
        Ok(items)
    }

    async fn scan(&self, after: Option<&Key>) -> Result<Vec<Item>, StoreError> {
        self.retry_operation(|| self.inner.scan(after)).await
    }

    async fn list_due(
        &self,
        times: RangeInclusive<Timestamp>,
        limit: usize,
    ) -> Result<Vec<(Timestamp, Key)>, StoreError> {
        self.retry_operation(|| self.inner.list_due(times.clone(), limit)).await
    }
}
