//! A keyring without a key.

use std::hash::{DefaultHasher, Hash, Hasher};

use async_trait::async_trait;
use headsync_model::{Keyring, StoreError};

/// Provides no secrecy. A seed must reproduce a run, which real nonces would prevent.
pub struct PlaintextKeyring;

#[async_trait]
impl Keyring for PlaintextKeyring {
    async fn compute_mac(&self, text: &str) -> Result<String, StoreError> {
        let mut hasher = DefaultHasher::new();
        text.hash(&mut hasher);
        Ok(format!("{:016x}", hasher.finish()))
    }

    async fn encrypt(&self, text: &str) -> Result<String, StoreError> {
        Ok(text.chars().rev().collect())
    }

    async fn export_key(&self) -> Result<String, StoreError> {
        Ok(String::new())
    }

    async fn decrypt(&self, ciphertext: &str, _: Option<&str>) -> Result<Option<String>, StoreError> {
        self.encrypt(ciphertext).await.map(Some)
    }
}
