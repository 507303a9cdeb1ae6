//! The errors of a call through an installation's client.

use std::sync::Arc;

use headsync_model::Failure;
use headsync_storage::Error;
use jiff::Timestamp;

use crate::response::SourceError;

/// `label` names the source.
#[derive(Debug, thiserror::Error)]
pub enum ApiCallError {
    #[error("{label}'s rate limit is reached until {until}")]
    RateLimited { until: Timestamp, label: Arc<str> },
    /// A sweep's budget, or the caller's lease, allows no further request.
    #[error("the time limit or the request budget was exhausted after {request_count} requests")]
    BudgetExhausted { request_count: u32 },
    #[error("{}", .error.describe(.label))]
    Source { error: SourceError, label: Arc<str> },
    /// A failure of headsync's own store or queue.
    #[error(transparent)]
    Internal(#[from] Error),
}

impl ApiCallError {
    /// Classifies this error as the result of an attempt to write.
    pub fn into_failure(self, now: Timestamp) -> Failure {
        match self {
            Self::RateLimited { until, .. } => Failure::deferred(self, until),
            Self::Internal(_)
            | Self::BudgetExhausted { .. }
            | Self::Source { error: SourceError::CredentialUnavailable(_), .. } => Failure::internal(self, now),
            Self::Source { error: SourceError::Unavailable(_), .. } => Failure::unknown(self),
            Self::Source { .. } => Failure::refused(self),
        }
    }

    /// Whether the installation is suspended or uninstalled.
    pub fn is_installation_disabled(&self) -> bool {
        matches!(self, Self::Source { error: SourceError::Suspended | SourceError::Uninstalled, .. })
    }
}
