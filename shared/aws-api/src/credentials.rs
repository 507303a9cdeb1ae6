//! Caches credentials, because a provider may run a process or call a service each time.

use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use headsync_model::describe_root_cause;
use tokio::sync::Mutex;

use crate::error::AwsError;

/// Also for credentials without an expiry, so that a change of the credentials file takes effect.
const MAX_CACHE_AGE: Duration = Duration::from_mins(15);
const EXPIRY_MARGIN: Duration = Duration::from_mins(1);

/// A `credential_process` may prompt for a one-time password.
const LOAD_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct CredentialCache(Mutex<Option<CacheEntry>>);

struct CacheEntry {
    credentials: Credentials,
    refresh_at: SystemTime,
}

impl CredentialCache {
    pub async fn get_credentials(&self, config: &SdkConfig) -> Result<Credentials, AwsError> {
        let mut entry = self.0.lock().await;
        if let Some(entry) = entry.as_ref().filter(|entry| SystemTime::now() < entry.refresh_at) {
            return Ok(entry.credentials.clone());
        }
        let credentials = load_credentials(config).await.map_err(AwsError::Credentials)?;
        let max_refresh_at = SystemTime::now() + MAX_CACHE_AGE;
        let refresh_at = credentials.expiry().map_or(max_refresh_at, |at| max_refresh_at.min(at - EXPIRY_MARGIN));
        *entry = Some(CacheEntry { credentials: credentials.clone(), refresh_at });
        Ok(credentials)
    }
}

async fn load_credentials(config: &SdkConfig) -> Result<Credentials, String> {
    let provider = config.credentials_provider().ok_or("there is no credential provider")?;
    let result = tokio::time::timeout(LOAD_TIMEOUT, provider.provide_credentials()).await;
    result.map_err(|_| format!("timed out after {LOAD_TIMEOUT:?}"))?.map_err(|error| describe_root_cause(&error))
}
