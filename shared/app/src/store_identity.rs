//! Detects a restored DynamoDB table. A restore always creates a new table, whose items include the original's name.

use headsync_config_store::ConfigStore;
use headsync_model::{Key, boxed_future};
use headsync_storage::{Error, Record, RecordStore};
use serde::{Deserialize, Serialize};

use crate::credential_restore::revoke_restored_credentials;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct StoreIdentity {
    name: Option<String>,
}

impl Record for StoreIdentity {
    const IS_DERIVED: bool = true;
}

/// Returns the name of the store that `records` is a copy of, until [`claim_store`] has run. No deploy may start then.
#[boxed_future]
pub async fn find_original_store(records: &RecordStore, name: &str) -> Result<Option<String>, Error> {
    let identity = records.load::<StoreIdentity>(Key::for_store_identity()).await?.record;
    Ok(identity.name.filter(|stored_name| stored_name != name))
}

/// Records `name` as that of the store. For a copy, it first takes the steps of a restore.
#[boxed_future]
pub async fn claim_store(records: &RecordStore, config_store: &ConfigStore, name: &str) -> Result<(), Error> {
    if let Some(original) = find_original_store(records, name).await? {
        config_store.record_restore().await?;
        let token_count = revoke_restored_credentials(records).await?;
        tracing::warn!(original, token_count, "the store was restored from another, so every named token was revoked");
    }
    let set_name = |identity: &mut StoreIdentity, _| identity.name = Some(name.into());
    records.load_and_update(Key::for_store_identity(), set_name).await
}
