//! The source's log of webhook deliveries.

use headsync_model::RepoId;
use jiff::Timestamp;

/// One entry of the App's delivery log.
#[derive(Clone, Debug)]
pub struct LoggedDelivery {
    pub id: u64,
    pub guid: String,
    pub delivered_at: Timestamp,
    /// The receiver's HTTP status, or zero if it did not respond.
    pub status_code: u16,
    pub is_push: bool,
    pub repo: Option<RepoId>,
}

/// One page of the App's delivery log.
#[derive(Clone, Debug)]
pub struct DeliveryLog {
    /// Newest first.
    pub entries: Vec<LoggedDelivery>,
    /// Selects the next older page.
    pub next_cursor: Option<String>,
}
