use headsync_storage::Error;
use jiff::Timestamp;

/// Why a changeset is not available.
#[derive(Debug)]
pub enum PlanError {
    /// The diff is in progress, or has failed with `last_error`.
    Pending {
        retry_at: Timestamp,
        last_error: Option<String>,
    },
    Internal(Error),
}

impl From<Error> for PlanError {
    fn from(error: Error) -> Self {
        Self::Internal(error)
    }
}
