//! The errors of reading a server's response.

use std::time::Duration;

use headsync_model::truncate_text;
use headsync_source::SourceError;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error("the git response is empty")]
    Empty,
    #[error("the git response is truncated: it has no closing flush packet")]
    Truncated,
    #[error("the git response is malformed: {0}")]
    Malformed(String),
    #[error("the git server reported an error: {0:?}")]
    Remote(String),
    #[error("the git server does not support {0}")]
    Unsupported(&'static str),
    #[error("the commit exceeds the limit of {limit} {unit}")]
    LimitExceeded { limit: usize, unit: &'static str },
    #[error("the commit has the unsafe or duplicate path {0:?}")]
    UnsafePath(String),
}

impl DecodeError {
    pub fn from_cause(cause: impl ToString) -> Self {
        Self::Malformed(truncate_text(&cause.to_string()))
    }

    pub fn from_remote_message(message: &[u8]) -> Self {
        Self::Remote(truncate_text(String::from_utf8_lossy(message).trim()))
    }
}

impl From<DecodeError> for SourceError {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::LimitExceeded { .. } | DecodeError::UnsafePath(_) => Self::Rejected(error.to_string()),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

pub(crate) fn create_timeout_error(timeout: Duration) -> SourceError {
    SourceError::Unavailable(format!("the request timed out after {} s", timeout.as_secs()))
}

pub(crate) fn check_limit(value: usize, limit: usize, unit: &'static str) -> Result<(), DecodeError> {
    if value > limit { Err(DecodeError::LimitExceeded { limit, unit }) } else { Ok(()) }
}
