//! Export and import: copies all state from one store to another, item for item.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use headsync_config_store::{ConfigStore, is_config_file_key};
use headsync_debouncer::DebouncerStore;
use headsync_model::{Key, StoreError, Task, boxed_future};
use headsync_storage::{Error, FORMAT_VERSION, FormerKeys, Item, RecordStore, Scheduler};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::credential_restore::is_access_key;

const CONCURRENT_WRITES: usize = 32;

/// One line of an export. It is as secret as the store and its encryption key together.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ExportBatch {
    /// The version of the stored format.
    pub format: u32,
    /// The keys that values in `items` are encrypted with. Only the first batch has them.
    pub keys: Vec<String>,
    /// The stored records.
    #[schema(value_type = Vec<Object>)]
    pub items: Vec<Item>,
    /// The request body that returns the next batch. Null in the last batch, which shows that an export is complete.
    pub next: Option<Key>,
    /// The exporting store may have deployed more since the export, so importing it is a restore.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_backup: bool,
}

/// What DynamoDB accepts as a key.
fn is_valid_key(key: &Key) -> bool {
    (1..=2048).contains(&key.partition.len()) && (1..=1024).contains(&key.sort.len())
}

fn is_transferred(key: &Key) -> bool {
    let is_fast_poll = matches!(key.decode_task(), Some(Task::PollRecentPushes { .. }));
    let is_local = is_fast_poll || key.is_config_snapshot() || *key == Key::for_store_identity();
    !is_local && !is_config_file_key(key) && !is_access_key(key)
}

pub struct Transfer {
    records: RecordStore,
    config_store: Arc<ConfigStore>,
    debouncers: DebouncerStore,
}

impl Transfer {
    pub fn new(scheduler: Scheduler) -> Self {
        let config_store = Arc::new(ConfigStore::new(scheduler.clone()));
        Self::with_config_store(scheduler, config_store)
    }

    pub(crate) fn with_config_store(scheduler: Scheduler, config_store: Arc<ConfigStore>) -> Self {
        Self { records: scheduler.records.clone(), config_store, debouncers: DebouncerStore::new(scheduler) }
    }

    /// The configuration file is not exported: it has to be applied again, with its secrets.
    #[boxed_future]
    pub async fn export_batch(&self, after: Option<&Key>) -> Result<ExportBatch, Error> {
        if !after.is_none_or(is_valid_key) {
            return Err(Error::InvalidRequest("the body is not the `next` of a batch".into()));
        }
        let mut items = self.records.store.scan(after).await?;
        let next = items.last().map(|item| item.key.clone());
        let store_specific_keys = [Key::for_former_keys(), Key::for_reconciler()];
        items.retain(|item| is_transferred(&item.key) && !store_specific_keys.contains(&item.key));
        let mut keys = Vec::new();
        if after.is_none() {
            keys = FormerKeys::list(&self.records).await?;
            keys.push(self.records.keyring.export_key().await?);
        }
        Ok(ExportBatch { format: FORMAT_VERSION, keys, items, next, is_backup: false })
    }

    /// Returns the number of imported items. It is idempotent, so an interrupted import can be repeated.
    #[boxed_future]
    pub async fn import_batch(&self, batch: ExportBatch) -> Result<usize, Error> {
        let ExportBatch { format, keys, mut items, is_backup, .. } = batch;
        if format > FORMAT_VERSION {
            return Err(Error::InvalidRequest(format!(
                "the export was written by a newer headsync (format {format}); upgrade this one"
            )));
        }
        if self.config_store.get_current().await?.version > 0 {
            return Err(Error::InvalidRequest(
                "this store is in use: import into a new one, before any configuration is applied".into(),
            ));
        }
        if let Some(item) =
            items.iter().find(|item| !is_valid_key(&item.key) || !item.group_key.iter().all(is_valid_key))
        {
            return Err(Error::InvalidRequest(format!("`items` has a malformed key: {:?}", item.key.to_string())));
        }
        FormerKeys::add(&self.records, &keys).await?;

        items.retain(|item| is_transferred(&item.key));
        let item_count = items.len();
        let writes = stream::iter(items).map(|item| self.import_item(item));
        writes.buffer_unordered(CONCURRENT_WRITES).boxed().try_collect::<()>().await?;
        // An export may be older than the last deploy.
        self.config_store.raise_sequence_floor().await?;
        if is_backup {
            self.config_store.record_restore().await?;
        }
        Ok(item_count)
    }

    /// Overwrites an existing item.
    async fn import_item(&self, mut item: Item) -> Result<(), Error> {
        if let Some(Task::SendCall { .. }) = item.key.decode_task() {
            item = self.debouncers.rekey_imported_item(item).await?;
        }
        let store = &self.records.store;
        match store.put(item.clone(), None).await {
            Err(StoreError::Conflict) => {
                let existing_version = store.get(&item.key).await?.map(|existing| existing.version);
                Ok(store.put(item, existing_version).await?)
            }
            result => Ok(result?),
        }
    }
}
