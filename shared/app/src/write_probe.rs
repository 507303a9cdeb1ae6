//! Tests that the store accepts a write.

use std::time::Duration;

use headsync_model::{Key, StoreError, boxed_future};
use headsync_storage::{Error, Record, RecordStore};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Holds the time of the write.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct WriteProbe(Timestamp);

impl Record for WriteProbe {
    fn get_expiry(&self) -> Option<Timestamp> {
        Some(self.0 + Duration::from_hours(1))
    }
}

#[boxed_future]
pub async fn check_store_writable(records: &RecordStore) -> Result<(), Error> {
    let key = Key::for_write_probe();
    let version = records.store.get(&key).await?.map(|item| item.version);
    match records.store.put(records.build_item(&key, &WriteProbe(records.now())), version).await {
        // A conflict means that another process has just written the probe.
        Ok(()) | Err(StoreError::Conflict) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
