//! A copy of a large configuration, packed into buckets that are distributed over many partitions.
//!
//! The records in the configuration's partition stay authoritative. At 150,000 added sites they take over 6,000 read
//! units, and DynamoDB serves 3,000 a second from one partition. Records that share a bucket also compress together.
//!
//! Invariant: a changed record is copied to its bucket before the pointer publishes the change. A process that reads
//! the pointer and then the buckets therefore has every change up to the pointer's version.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use headsync_model::keys::{CONFIG_SNAPSHOT_PARTITION_COUNT, config_sort};
use headsync_model::{Key, KeyRange, StoreError, compute_stable_hash};
use headsync_storage::{Error, Inbox, Item, Record, RecordStore, Stored, Version};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::pointer::{ConfigPointer, SnapshotPhase};

/// Part of the stored format. At 150,000 sites a bucket has about 150 records.
const BUCKET_COUNT: u64 = 1024;

/// The JSON of the bodies in one bucket, which leaves 100 KB of DynamoDB's item limit for the keys.
const MAX_BUCKET_BYTES: usize = 300_000;

/// Each concurrent request costs a cold start one TLS handshake.
const CONCURRENCY: usize = 8;
const MAX_CONFLICTS: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry(
    /// `None` if the body does not fit in the bucket, and is read from its own record.
    Option<String>,
    /// When the record expires.
    Option<Timestamp>,
);

/// By the record's sort key.
type Entries = BTreeMap<String, Entry>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Bucket {
    entries: Entries,
    /// The bucket was corrupt, so records may be missing until the next [`Snapshot::rebuild`].
    is_incomplete: bool,
}

impl Record for Bucket {}

impl Bucket {
    /// Drops the expired entries, and the bodies that exceed `MAX_BUCKET_BYTES`.
    fn new(mut entries: Entries, is_incomplete: bool, now: Timestamp) -> Self {
        entries.retain(|_, entry| !entry.is_expired(now));
        let mut byte_count = 0;
        for Entry(body, _) in entries.values_mut() {
            let body_bytes = serde_json::to_string(body).map_or(0, |json| json.len());
            if byte_count + body_bytes > MAX_BUCKET_BYTES {
                *body = None;
            } else {
                byte_count += body_bytes;
            }
        }
        Self { entries, is_incomplete }
    }

    fn decode(item: Option<Item>) -> (Self, Option<Version>) {
        let version = item.as_ref().map(|item| item.version);
        let bucket = match item.map(Stored::decode) {
            None => Self::default(),
            Some(Ok(stored)) => stored.record,
            Some(Err(_)) => Self { is_incomplete: true, ..Self::default() },
        };
        (bucket, version)
    }

    /// The sort keys whose entries differ.
    fn list_differences(&self, other: &Self) -> BTreeSet<String> {
        let sort_keys = self.entries.keys().chain(other.entries.keys());
        sort_keys.filter(|sort| self.entries.get(*sort) != other.entries.get(*sort)).cloned().collect()
    }
}

impl Entry {
    fn for_item(item: Item) -> Self {
        Self(Some(item.body), item.expires_at)
    }

    fn is_expired(&self, now: Timestamp) -> bool {
        self.1.is_some_and(|expires_at| expires_at <= now)
    }
}

fn build_bucket_key(sort: &str) -> Key {
    let index = compute_stable_hash(sort) % BUCKET_COUNT;
    KeyRange::for_config_snapshot(index % CONFIG_SNAPSHOT_PARTITION_COUNT).build_key(index.to_string())
}

pub(crate) struct Snapshot<'a> {
    pub records: &'a RecordStore,
}

impl Snapshot<'_> {
    /// Every record except the pointer, in key order. Returns `None` if a bucket is corrupt.
    pub async fn read_items(&self) -> Result<Option<Vec<Item>>, Error> {
        let now = self.records.now();
        let mut items = Vec::new();
        for bucket_item in self.list_buckets().await? {
            let (bucket, _) = Bucket::decode(Some(bucket_item));
            if bucket.is_incomplete {
                return Ok(None);
            }
            for (sort, Entry(body, expires_at)) in bucket.entries.into_iter().filter(|(_, e)| !e.is_expired(now)) {
                let key = KeyRange::for_config().build_key(sort);
                let Some(body) = body else {
                    items.extend(self.records.store.get(&key).await?);
                    continue;
                };
                let inbox = Inbox::default();
                items.push(Item { key, version: 0, body, inbox, due_at: None, group_key: None, expires_at });
            }
        }
        items.sort_unstable_by(|left, right| left.key.sort.cmp(&right.key.sort));
        Ok(Some(items))
    }

    /// Copies the records at `keys`, which the caller has written or deleted, if there is a snapshot.
    pub async fn copy_records(&self, keys: Vec<Key>) -> Result<(), Error> {
        if !self.records.store.has_partition_limits()
            || self.records.load::<ConfigPointer>(ConfigPointer::build_key()).await?.record.snapshot.is_none()
        {
            return Ok(());
        }
        let mut sort_keys_by_bucket = BTreeMap::<_, BTreeSet<_>>::new();
        for key in keys {
            sort_keys_by_bucket.entry(build_bucket_key(&key.sort)).or_default().insert(key.sort);
        }
        let updates = stream::iter(sort_keys_by_bucket).map(|(key, sort_keys)| self.update_bucket(key, sort_keys));
        updates.buffer_unordered(CONCURRENCY).boxed().try_collect().await
    }

    /// Creates the snapshot, or corrects the buckets that differ from the records. It is idempotent, and other
    /// writers may run concurrently.
    pub async fn rebuild(&self) -> Result<(), Error> {
        let start_build = |pointer: &mut ConfigPointer, _| _ = pointer.snapshot.get_or_insert(SnapshotPhase::Building);
        self.records.load_and_update(ConfigPointer::build_key(), start_build).await?;

        // The buckets are read before the records, so a record that changes later makes its bucket's write conflict.
        let mut buckets = BTreeMap::<_, (Option<Item>, Entries)>::new();
        for item in self.list_buckets().await? {
            buckets.insert(item.key.clone(), (Some(item), Entries::new()));
        }
        for item in self.records.store.list(&KeyRange::for_config().with_start_after(config_sort::POINTER)).await? {
            let (_, entries) = buckets.entry(build_bucket_key(&item.key.sort)).or_default();
            entries.insert(item.key.sort.clone(), Entry::for_item(item));
        }
        let writes = stream::iter(buckets).map(|(key, (stored, entries))| self.replace_bucket(key, stored, entries));
        writes.buffer_unordered(CONCURRENCY).boxed().try_collect::<()>().await?;

        let complete_build = |pointer: &mut ConfigPointer, _| pointer.snapshot = Some(SnapshotPhase::Complete);
        self.records.load_and_update(ConfigPointer::build_key(), complete_build).await
    }

    async fn list_buckets(&self) -> Result<Vec<Item>, Error> {
        let queries = stream::iter(0..CONFIG_SNAPSHOT_PARTITION_COUNT)
            .map(|partition| async move { self.records.store.list(&KeyRange::for_config_snapshot(partition)).await });
        Ok(queries.buffer_unordered(CONCURRENCY).boxed().try_concat().await?)
    }

    async fn replace_bucket(&self, key: Key, stored: Option<Item>, entries: Entries) -> Result<(), Error> {
        let expected = Bucket::new(entries, false, self.records.now());
        let (bucket, version) = Bucket::decode(stored);
        if bucket == expected || self.try_put_bucket(&key, &expected, version).await? {
            return Ok(());
        }
        let (bucket, _) = Bucket::decode(self.records.store.get(&key).await?);
        self.update_bucket(key, bucket.list_differences(&expected)).await
    }

    /// Writes even an unchanged bucket, so that a concurrent writer that has read an older record conflicts.
    async fn update_bucket(&self, key: Key, sort_keys: BTreeSet<String>) -> Result<(), Error> {
        for _ in 0..MAX_CONFLICTS {
            let (Bucket { mut entries, is_incomplete }, version) = Bucket::decode(self.records.store.get(&key).await?);
            for sort in &sort_keys {
                match self.records.store.get(&KeyRange::for_config().build_key(sort)).await? {
                    Some(item) => entries.insert(sort.clone(), Entry::for_item(item)),
                    None => entries.remove(sort),
                };
            }
            if self.try_put_bucket(&key, &Bucket::new(entries, is_incomplete, self.records.now()), version).await? {
                return Ok(());
            }
        }
        Err(StoreError::Conflict.into())
    }

    /// Returns `false` after a conflict.
    async fn try_put_bucket(&self, key: &Key, bucket: &Bucket, version: Option<Version>) -> Result<bool, Error> {
        match self.records.store.put(self.records.build_item(key, bucket), version).await {
            Ok(()) => Ok(true),
            Err(StoreError::Conflict) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}
