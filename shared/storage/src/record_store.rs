//! Reads and writes typed records by compare-and-set.

use std::sync::Arc;
use std::time::Duration;

use headsync_model::{Clock, Key, KeyRange, Keyring, RandomSource, StoreError};
use jiff::Timestamp;

use crate::corruption::{Corruption, format_letter_id, is_resettable};
use crate::error::Error;
use crate::record::{Record, Schedule, Stored, WritePlan, encode_item};
use crate::retrying_store::RetryingStore;
use crate::store::{Inbox, Item, Store, get_next_range};

/// An update fails after this many conflicts.
const MAX_CONFLICTS: usize = 32;

#[derive(Clone)]
pub struct RecordStore {
    pub store: Arc<dyn Store>,
    pub keyring: Arc<dyn Keyring>,
    clock: Arc<dyn Clock>,
    random: Arc<dyn RandomSource>,
}

/// The timer message that a write requires.
pub(crate) struct Timer {
    pub deadline: Timestamp,
    pub set_at: Timestamp,
}

impl RecordStore {
    pub fn new(
        store: Arc<dyn Store>,
        keyring: Arc<dyn Keyring>,
        clock: Arc<dyn Clock>,
        random: Arc<dyn RandomSource>,
    ) -> Self {
        Self { store, keyring, clock, random }
    }

    /// Makes each operation wait for up to `timeout` while the store throttles it.
    pub fn enable_throttling_retries(&mut self, timeout: Duration) {
        if self.store.has_partition_limits() {
            self.store = Arc::new(RetryingStore { inner: self.store.clone(), random: self.random.clone(), timeout });
        }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn next_random(&self) -> u64 {
        self.random.next_u64()
    }

    pub async fn load<T: Record>(&self, key: Key) -> Result<Stored<T>, Error> {
        match self.store.get(&key).await? {
            Some(item) => self.decode(item).await,
            None => Ok(Stored::absent(key)),
        }
    }

    /// Returns `None` if the record is absent or corrupt.
    pub async fn load_if_readable<T: Record>(&self, key: &Key) -> Result<Option<Stored<T>>, Error> {
        match self.store.get(key).await? {
            Some(item) => self.decode_or_skip(item).await,
            None => Ok(None),
        }
    }

    /// Skips corrupt records, which do not count towards `range.limit`.
    pub async fn list<T: Record>(&self, range: &KeyRange) -> Result<Vec<Stored<T>>, Error> {
        let mut records = Vec::new();
        let mut pages = Pages::new(range.clone());
        while records.len() < range.limit
            && let Some(items) = pages.read_next(self, range.limit - records.len()).await?
        {
            for item in items {
                records.extend(self.decode_or_skip(item).await?);
            }
        }
        Ok(records)
    }

    pub async fn load_and_update<T: Record, R>(
        &self,
        key: Key,
        transition: impl FnMut(&mut T, Timestamp) -> R + Send,
    ) -> Result<R, Error> {
        self.update(&mut self.load(key).await?, transition).await
    }

    /// Writes a record that is expected to be absent, which saves a read. It replaces an existing one.
    pub async fn insert<T: Record>(&self, key: Key, record: &T) -> Result<(), Error> {
        self.update(&mut Stored::absent(key), |stored: &mut T, _| stored.clone_from(record)).await
    }

    /// Applies `transition` and stores the result if it differs. After a conflict the record is read
    /// again and `transition` is repeated, so it must have no side effects.
    pub async fn update<T: Record, R>(
        &self,
        stored: &mut Stored<T>,
        mut transition: impl FnMut(&mut T, Timestamp) -> R + Send,
    ) -> Result<R, Error> {
        let (result, _) = self.compare_and_set(stored, |record, _, now| transition(record, now)).await?;
        debug_assert_eq!(stored.record.get_schedule(), Schedule::Idle, "{} must be updated by Scheduler", stored.key);
        Ok(result)
    }

    pub(crate) async fn compare_and_set<T: Record, R>(
        &self,
        stored: &mut Stored<T>,
        mut transition: impl FnMut(&mut T, &mut Inbox, Timestamp) -> R + Send,
    ) -> Result<(R, Option<Timer>), Error> {
        for _ in 0..MAX_CONFLICTS {
            let mut updated = stored.clone();
            let now = self.now();
            let result = transition(&mut updated.record, &mut updated.inbox, now);
            let WritePlan::Write { timer } = updated.plan_write(stored, now) else { return Ok((result, None)) };
            let version = self.next_random().cast_signed();
            match self.store.put(updated.to_item(version), stored.version).await {
                Ok(()) => {
                    updated.version = Some(version);
                    *stored = updated;
                    return Ok((result, timer.map(|deadline| Timer { deadline, set_at: now })));
                }
                Err(StoreError::Conflict) => *stored = self.load(stored.key.clone()).await?,
                Err(error) => return Err(error.into()),
            }
        }
        Err(StoreError::Conflict.into())
    }

    /// Encodes `record` for a direct write. The item has an empty inbox and no due time.
    pub fn build_item<T: Record>(&self, key: &Key, record: &T) -> Item {
        encode_item(key, record, None, self.next_random().cast_signed())
    }

    /// Decodes `item`, and creates a dead letter if it is corrupt.
    pub async fn decode<T: Record>(&self, item: Item) -> Result<Stored<T>, Error> {
        let decoded = Stored::decode(item);
        if let Err(Error::CorruptRecord { key, .. }) = &decoded
            && let Err(error) = Box::pin(self.report_corruption::<T>(key)).await
        {
            tracing::error!(%key, %error, "the dead letter of a corrupt record was not stored");
        }
        decoded
    }

    /// Returns `None` if `item` is corrupt.
    pub async fn decode_or_skip<T: Record>(&self, item: Item) -> Result<Option<Stored<T>>, Error> {
        match self.decode(item).await {
            Err(Error::CorruptRecord { .. }) => Ok(None),
            decoded => decoded.map(Some),
        }
    }

    /// Reads the record again first, because the copy that failed may have come from a lagging index.
    pub async fn report_corruption<T: Record>(&self, key: &Key) -> Result<(), Error> {
        let Some(item) = self.store.get(key).await? else { return Ok(()) };
        let Err(error @ Error::CorruptRecord { .. }) = Stored::<T>::decode(item.clone()) else { return Ok(()) };
        if !is_resettable(key) {
            return Ok(());
        }
        let letter_key = KeyRange::for_corruptions().build_key(format_letter_id(key));
        let letter = match self.store.get(&letter_key).await? {
            Some(letter) => Stored::<Option<Corruption>>::decode(letter)?,
            None => Stored::absent(letter_key),
        };
        if letter.record.as_ref().is_some_and(|known| known.matches_item(&item)) {
            return Ok(());
        }
        tracing::error!(%error, "a record is corrupt");
        let corruption = Some(Corruption::new(&item, error.to_string(), self.now()));
        match self.store.put(self.build_item(&letter.key, &corruption), letter.version).await {
            Ok(()) | Err(StoreError::Conflict) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

/// Reads a range one page at a time, which bounds memory.
pub struct Pages {
    remaining: Option<KeyRange>,
}

impl Pages {
    pub fn new(range: KeyRange) -> Self {
        Self { remaining: Some(range) }
    }

    /// Returns `None` after the last page. `page_size` must not be zero.
    pub async fn read_next(&mut self, records: &RecordStore, page_size: usize) -> Result<Option<Vec<Item>>, Error> {
        let Some(range) = self.remaining.take() else { return Ok(None) };
        let range = range.with_limit(page_size);
        let items = records.store.list(&range).await?;
        self.remaining = get_next_range(range, &items);
        Ok(Some(items))
    }
}
