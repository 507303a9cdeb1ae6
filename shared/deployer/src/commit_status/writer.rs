//! What the writes of statuses and of comments share: their ports, their pacing and their failures.

use std::sync::Arc;

use headsync_config_store::ConfigStore;
use headsync_model::{Failure, Key};
use headsync_source::{ApiCallError, InstallationClient, SourceError};
use headsync_storage::{Error, Scheduler};
use jiff::Timestamp;

use super::write_rate::WriteRateLimiter;
use crate::repository::RepoClients;

pub(super) struct SourceWriter {
    pub scheduler: Scheduler,
    pub config_store: Arc<ConfigStore>,
    pub clients: RepoClients,
}

impl SourceWriter {
    /// Returns the time of the reserved slot, or `None` if `client` may write now.
    pub async fn reserve_slot(&self, client: &InstallationClient<'_>) -> Result<Option<Timestamp>, Error> {
        if !client.get_config().get_capabilities().write_rate_limit {
            return Ok(None);
        }
        let key = Key::for_write_rate(client.get_installation_id());
        self.scheduler.records.load_and_update(key, WriteRateLimiter::reserve_slot).await
    }

    pub fn convert_error(&self, error: ApiCallError) -> Failure {
        match error {
            ApiCallError::Source { error: SourceError::Rejected(cause), .. } => Failure::permanent(cause),
            error => error.into_failure(self.scheduler.records.now()),
        }
    }
}
