//! Where the values of secrets are read from.

use std::path::PathBuf;

use async_trait::async_trait;
use headsync_config::Secret;

/// Each message is a predicate, which follows the secret's name.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ReadError {
    #[error("is not set")]
    Missing,
    #[error("names a file that does not exist")]
    FileNotFound,
    #[error("is empty")]
    Empty,
    #[error("cannot be read: {0}")]
    Unreadable(String),
    /// The service that holds the secret is throttling requests, or is down.
    #[error("cannot be read at the moment: {0}")]
    Unavailable(String),
    /// The stored value is unusable.
    #[error("{0}")]
    Invalid(String),
}

#[async_trait]
pub trait SecretSource: Send + Sync {
    async fn read_secret(&self, secret: &Secret) -> Result<String, ReadError>;
}

/// This machine's environment variables and files.
pub struct LocalSecrets {
    /// The directory of the configuration file, against which a relative path is resolved.
    pub base_directory: PathBuf,
}

#[async_trait]
impl SecretSource for LocalSecrets {
    async fn read_secret(&self, secret: &Secret) -> Result<String, ReadError> {
        match secret {
            Secret::Env(name) => std::env::var(name).map_err(|_| ReadError::Missing),
            Secret::File(path) => match tokio::fs::read_to_string(self.base_directory.join(path)).await {
                // Editors add a final newline, and some add a byte-order mark.
                Ok(text) => Ok(text.trim_start_matches('\u{feff}').trim().to_owned()),
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => Err(ReadError::FileNotFound),
                Err(error) => Err(ReadError::Unreadable(error.to_string())),
            },
            Secret::Ssm(_) | Secret::SecretsManager(_) => Err(ReadError::Unreadable("it is kept on AWS".into())),
        }
    }
}
