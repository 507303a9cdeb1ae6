//! The secret values that a server receives with a site. A stack keeps them in Parameter Store instead.

use headsync_config::Secret;
use headsync_model::{Key, KeyRange, boxed_future, compute_stable_hash};
use headsync_storage::{Error, FormerKeys, Record, RecordStore};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct StoredSecret {
    /// `None` if the record is absent.
    secret: Option<Secret>,
    /// The only site that may replace the value. It is a hash, because the value may outlive a purge of the site.
    site_hash: u64,
    ciphertext: String,
}

impl Record for StoredSecret {}

#[derive(Clone)]
pub struct SecretStore {
    records: RecordStore,
}

impl SecretStore {
    pub fn new(records: RecordStore) -> Self {
        Self { records }
    }

    /// `None` if there is no value, or if it was encrypted with a key that has been lost.
    #[boxed_future]
    pub async fn load_value(&self, secret: &Secret) -> Result<Option<String>, Error> {
        let stored = self.records.load::<StoredSecret>(build_key(secret)).await?.record;
        if stored.secret.as_ref() != Some(secret) {
            return Ok(None);
        }
        FormerKeys::decrypt(&self.records, &stored.ciphertext).await
    }

    /// Fails if another site has stored a different value.
    #[boxed_future]
    pub async fn save_value(&self, site: &str, secret: &Secret, value: &str) -> Result<(), Error> {
        if self.load_value(secret).await?.is_some_and(|stored| stored == value) {
            return Ok(());
        }
        let ciphertext = self.records.keyring.encrypt(value).await?;
        let replacement =
            StoredSecret { secret: Some(secret.clone()), site_hash: compute_stable_hash(site), ciphertext };
        let replace_value = |stored: &mut StoredSecret, _| {
            if stored.secret.is_some() && stored.site_hash != replacement.site_hash {
                return Err(Error::InvalidRequest(format!(
                    "the secret {secret} belongs to another site, which may have been removed but not purged: \
                     give this site's another name"
                )));
            }
            stored.clone_from(&replacement);
            Ok(())
        };
        self.records.load_and_update(build_key(secret), replace_value).await?
    }

    #[boxed_future]
    pub async fn delete_value(&self, secret: &Secret) -> Result<(), Error> {
        Ok(self.records.store.delete(&build_key(secret)).await?)
    }

    #[boxed_future]
    pub async fn list_secrets(&self) -> Result<Vec<Secret>, Error> {
        let stored = self.records.list::<StoredSecret>(&KeyRange::for_secret_values()).await?;
        Ok(stored.into_iter().filter_map(|stored| stored.record.secret).collect())
    }
}

fn build_key(secret: &Secret) -> Key {
    KeyRange::for_secret_values().build_key(format!("{:016x}", compute_stable_hash(&secret.to_string())))
}
