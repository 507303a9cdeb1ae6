use headsync_config::ConfigError;
use headsync_model::{Key, StoreError};

use crate::queue::QueueError;

/// A failure within headsync, or an invalid request. A source's or a target's failure is recorded as state instead.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Queue(#[from] QueueError),
    #[error("the record {key} cannot be read: {cause}")]
    CorruptRecord { key: Key, cause: String },
    /// The record is intact, so it is never skipped or reset.
    #[error("the record {key} cannot be read: it was written by a newer headsync; upgrade this one")]
    NewerFormat { key: Key },
    #[error("{0}")]
    Config(#[from] ConfigError),
    #[error("{0}")]
    InvalidRequest(String),
    #[error("{0}")]
    NotFound(String),
    /// The request is valid, but cannot run in the current state.
    #[error("{0}")]
    InvalidState(String),
    #[error("{0}")]
    PreconditionFailed(String),
}

impl Error {
    pub fn get_corrupt_key(&self) -> Option<&Key> {
        match self {
            Self::CorruptRecord { key, .. } => Some(key),
            _ => None,
        }
    }

    pub fn is_unreadable_record(&self) -> bool {
        matches!(self, Self::CorruptRecord { .. } | Self::NewerFormat { .. })
    }

    pub fn is_throttling(&self) -> bool {
        matches!(self, Self::Store(StoreError::Throttled(_)))
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Store(StoreError::Conflict))
    }
}
