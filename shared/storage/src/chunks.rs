//! A value that exceeds the store's item size limit, as numbered records in one partition.

use futures::{StreamExt, TryStreamExt, stream};
use headsync_model::{Key, KeyRange};

use crate::error::Error;
use crate::record::Record;
use crate::record_store::RecordStore;

pub(crate) const WRITE_CONCURRENCY: usize = 4;

pub struct ChunkSet {
    partition: KeyRange,
    sort_prefix: String,
    count: usize,
}

impl ChunkSet {
    pub fn new(partition: KeyRange, sort_prefix: String, count: usize) -> Self {
        Self { partition, sort_prefix, count }
    }

    pub fn build_key(&self, index: usize) -> Key {
        self.partition.build_key(format!("{}{index:06}", self.sort_prefix))
    }

    pub fn list_keys(&self) -> Vec<Key> {
        (0..self.count).map(|index| self.build_key(index)).collect()
    }

    pub fn contains_key(&self, key: &Key) -> bool {
        self.partition.has_same_partition(key) && key.sort.starts_with(&self.sort_prefix)
    }

    /// `build_chunk` is called just before each write, which bounds the encoded copies in memory.
    pub async fn write<T: Record>(
        &self,
        records: &RecordStore,
        build_chunk: impl Fn(usize) -> T + Sync,
    ) -> Result<(), Error> {
        let build_chunk = &build_chunk;
        let writes = stream::iter(0..self.count)
            .map(|index| async move { records.insert(self.build_key(index), &build_chunk(index)).await });
        writes.buffer_unordered(WRITE_CONCURRENCY).try_collect().await
    }

    pub async fn delete(&self, records: &RecordStore) -> Result<(), Error> {
        for index in 0..self.count {
            records.store.delete(&self.build_key(index)).await?;
        }
        Ok(())
    }
}
