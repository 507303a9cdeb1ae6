//! The key-value store that DynamoDB, SQLite and the simulator implement.

use std::ops::RangeInclusive;

use async_trait::async_trait;
use headsync_model::{Index, Key, KeyRange, StoreError};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// An export has to fit one page in a Lambda response.
const SCAN_PAGE_BYTES: usize = 1 << 20;
const ITEM_OVERHEAD_BYTES: usize = 200;

/// Random for each write, so that a retried write can detect that its first attempt succeeded.
pub type Version = i64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Item {
    pub key: Key,
    #[schema(value_type = i64)]
    pub version: Version,
    pub body: String,
    pub inbox: Inbox,
    /// Adds the item to the due index.
    #[serde(rename = "due")]
    pub due_at: Option<Timestamp>,
    /// Adds the item to the group index, under this key.
    #[serde(rename = "group")]
    pub group_key: Option<Key>,
    /// The store may delete the item at any later time.
    #[serde(rename = "expires")]
    pub expires_at: Option<Timestamp>,
}

/// Collects as many of `items` as one [`Store::scan`] returns.
pub fn take_scan_page<E>(items: impl Iterator<Item = Result<Item, E>>) -> Result<Vec<Item>, E> {
    let mut page = Vec::new();
    let mut byte_count = 0;
    for item in items {
        let item = item?;
        byte_count += item.body.len() + item.inbox.events.iter().map(String::len).sum::<usize>() + ITEM_OVERHEAD_BYTES;
        page.push(item);
        if byte_count >= SCAN_PAGE_BYTES {
            break;
        }
    }
    Ok(page)
}

/// The part of `range` that follows `page`, which is the result of listing it. `None` after the last page.
pub(crate) fn get_next_range(range: KeyRange, page: &[Item]) -> Option<KeyRange> {
    let last_item = page.get(range.limit - 1)?;
    let last_key = match range.index {
        Index::Primary => &last_item.key,
        Index::Group => last_item.group_key.as_ref()?,
    };
    // DynamoDB refuses a range whose bounds are reversed.
    Some(range.with_start_after(&last_key.sort)).filter(|next| next.first <= next.last)
}

/// The events that were appended to an item and have not been processed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Inbox {
    /// The number of events ever appended.
    pub generation: u64,
    /// The unprocessed events as JSON, oldest first.
    #[serde(rename = "notes")]
    pub events: Vec<String>,
}

impl Inbox {
    /// Bounds the size of an item that no worker processes.
    pub const CAPACITY: usize = 16;

    /// The effect of [`Store::append`]. An event that is pushed to a full inbox replaces all others.
    pub fn push(&mut self, event: String) {
        if self.events.len() >= Self::CAPACITY {
            self.events.clear();
        }
        self.events.push(event);
        self.generation += 1;
    }

    /// Removes the events that existed at `generation`, and keeps later ones.
    pub(crate) fn clear_through(&mut self, generation: u64) {
        let newer_count = usize::try_from(self.generation.saturating_sub(generation)).unwrap_or(usize::MAX);
        self.events.drain(..self.events.len().saturating_sub(newer_count));
    }
}

/// Adds an event to an item's inbox without reading the item, so concurrent appends never conflict.
#[derive(Clone, Debug)]
pub struct AppendRequest {
    pub key: Key,
    pub version: Version,
    pub event: String,
    /// Used if the item does not exist yet.
    pub initial_body: String,
    /// Used if the item has no due time yet.
    pub due_at: Timestamp,
    /// Created in the same transaction. If its key exists, nothing is written.
    pub receipt: Option<Item>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppendOutcome {
    Appended,
    Duplicate,
}

/// A write that returns `Ok` is durable.
#[async_trait]
pub trait Store: Send + Sync {
    /// Whether each partition has a limited throughput, above which operations fail with [`StoreError::Throttled`].
    fn has_partition_limits(&self) -> bool {
        false
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError>;

    /// Replaces the item if it has `expected_version`, where `None` means absent.
    async fn put(&self, item: Item, expected_version: Option<Version>) -> Result<(), StoreError>;

    async fn delete(&self, key: &Key) -> Result<(), StoreError>;

    async fn append(&self, request: AppendRequest) -> Result<AppendOutcome, StoreError>;

    /// Returns the items in sort key order.
    async fn list(&self, range: &KeyRange) -> Result<Vec<Item>, StoreError>;

    /// Returns about one megabyte of items, in the store's own order. The result is empty at the end.
    async fn scan(&self, after: Option<&Key>) -> Result<Vec<Item>, StoreError>;

    /// Returns the keys that are due within `times`, earliest first. The index may lag.
    async fn list_due(
        &self,
        times: RangeInclusive<Timestamp>,
        limit: usize,
    ) -> Result<Vec<(Timestamp, Key)>, StoreError>;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clearing_keeps_events_appended_after_the_read() {
        let mut inbox = Inbox::default();
        inbox.push("first".into());
        let generation = inbox.generation;
        inbox.push("second".into());
        inbox.clear_through(generation);
        assert_eq!(inbox.events, ["second"]);
    }
}
