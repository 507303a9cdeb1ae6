//! Decrypts values that were imported from a store with another key.

use headsync_model::Key;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::record::Record;
use crate::record_store::RecordStore;

/// The keys of imported stores, each encrypted with the current key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FormerKeys(Vec<String>);

impl Record for FormerKeys {}

impl FormerKeys {
    /// Tries the current key, and then each former one. Returns `None` if none matches.
    pub async fn decrypt(records: &RecordStore, ciphertext: &str) -> Result<Option<String>, Error> {
        if let Some(plaintext) = records.keyring.decrypt(ciphertext, None).await? {
            return Ok(Some(plaintext));
        }
        for key in Self::list(records).await? {
            if let Some(plaintext) = records.keyring.decrypt(ciphertext, Some(&key)).await? {
                return Ok(Some(plaintext));
            }
        }
        Ok(None)
    }

    /// Returns the keys in plaintext.
    pub async fn list(records: &RecordStore) -> Result<Vec<String>, Error> {
        let mut keys = Vec::new();
        for ciphertext in records.load::<Self>(Key::for_former_keys()).await?.record.0 {
            keys.extend(records.keyring.decrypt(&ciphertext, None).await?);
        }
        Ok(keys)
    }

    /// Stores those of `keys` that are not stored yet.
    pub async fn add(records: &RecordStore, keys: &[String]) -> Result<(), Error> {
        let known_keys = Self::list(records).await?;
        let mut ciphertexts = Vec::new();
        for key in keys.iter().filter(|key| !known_keys.contains(key)) {
            ciphertexts.push(records.keyring.encrypt(key).await?);
        }
        records
            .load_and_update(Key::for_former_keys(), |stored: &mut Self, _| stored.0.extend_from_slice(&ciphertexts))
            .await
    }
}
