//! The key that an installation of headsync generates for itself, and keeps outside its store.

use async_trait::async_trait;
use headsync_config::Secret;
use headsync_model::{Keyring, StoreError};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;

use crate::cipher::{Cipher, compute_hmac};
use crate::source::SecretSource;

/// Stored ciphertexts, record keys and issued callback URLs depend on these labels.
const ENCRYPTION_LABEL: &str = "seal";
const MAC_LABEL: &str = "tag";

const MAC_BYTES: usize = 16;

/// The key is read lazily, because most webhooks are handled without it.
pub struct OwnKey {
    source: Box<dyn SecretSource>,
    secret: Secret,
    key: OnceCell<SecretString>,
}

impl OwnKey {
    pub fn new(source: impl SecretSource + 'static, secret: Secret) -> Self {
        Self { source: Box::new(source), secret, key: OnceCell::new() }
    }

    async fn get_key(&self) -> Result<&str, StoreError> {
        let read_key = async || self.source.read_secret(&self.secret).await.map(SecretString::from);
        let key = self.key.get_or_try_init(read_key).await;
        Ok(key.map_err(|error| StoreError::Unavailable(format!("headsync's own key {error}")))?.expose_secret())
    }
}

#[async_trait]
impl Keyring for OwnKey {
    async fn compute_mac(&self, text: &str) -> Result<String, StoreError> {
        Ok(hex::encode(&compute_hmac(self.get_key().await?, &format!("{MAC_LABEL} {text}"))[..MAC_BYTES]))
    }

    async fn encrypt(&self, plaintext: &str) -> Result<String, StoreError> {
        Ok(Cipher::new(self.get_key().await?, ENCRYPTION_LABEL).encrypt(plaintext))
    }

    async fn decrypt(&self, ciphertext: &str, former_key: Option<&str>) -> Result<Option<String>, StoreError> {
        Ok(Cipher::new(former_key.unwrap_or(self.get_key().await?), ENCRYPTION_LABEL).decrypt(ciphertext))
    }

    async fn export_key(&self) -> Result<String, StoreError> {
        self.get_key().await.map(String::from)
    }
}
