//! The interfaces on both sides of the observe-and-publish loop.

use async_trait::async_trait;
use headsync_config_store::ActiveConfig;
use headsync_model::RolloutId;
use headsync_storage::{Error, ScheduledRecord, Stored};

use super::head_update::{HeadUpdate, Publishable};

/// Bounds each loop that restarts after a concurrent change.
pub(super) const MAX_PASSES: usize = 3;

/// Reads one repo or one pull request from the source.
#[async_trait]
pub(super) trait Observer: Sync {
    type State: ScheduledRecord + Publishable;

    fn build_rollout_id(&self, site_name: String) -> RolloutId;

    /// Applies the events in the inbox and the reads that are due to a copy of the record, and does not store it.
    /// A failure of the source is recorded in the copy, so an error is a failure of the store.
    async fn compute_next_state(
        &self,
        stored: &Stored<Self::State>,
        config: &ActiveConfig,
    ) -> Result<Self::State, Error>;

    /// Called once `current` has replaced `previous` in the store.
    async fn report_changes(&self, _previous: &Stored<Self::State>, _current: &Self::State, _config: &ActiveConfig) {}
}

/// Receives the updates that repos and pull requests publish.
#[async_trait]
pub trait UpdateSubscriber: Send + Sync {
    /// After an error, the update is published again. So a corrupt rollout is reported as a dead letter and is
    /// not an error: closing that letter republishes the update.
    async fn apply_head_update(&self, id: RolloutId, update: HeadUpdate, config: &ActiveConfig) -> Result<(), Error>;
}
