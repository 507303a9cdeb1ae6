use async_trait::async_trait;

use crate::store_error::StoreError;

/// Operations with the deployment's secret key, which is kept outside the store.
#[async_trait]
pub trait Keyring: Send + Sync {
    /// The result is deterministic, and valid in a URL and in a store key.
    async fn compute_mac(&self, message: &str) -> Result<String, StoreError>;

    async fn encrypt(&self, plaintext: &str) -> Result<String, StoreError>;

    /// Uses `former_key` if given, and otherwise the current key. Returns `None` if that key does not match.
    async fn decrypt(&self, ciphertext: &str, former_key: Option<&str>) -> Result<Option<String>, StoreError>;

    async fn export_key(&self) -> Result<String, StoreError>;
}
