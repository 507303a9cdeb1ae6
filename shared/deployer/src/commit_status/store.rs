//! Records statuses for publication. Each change enqueues `Task::PublishStatus` if a write is due.

use headsync_model::{RolloutId, boxed_future};
use headsync_storage::{Error, Scheduler};

use super::state::PendingStatuses;
use super::update::StatusUpdate;

#[derive(Clone)]
pub struct CommitStatusStore {
    scheduler: Scheduler,
}

impl CommitStatusStore {
    pub fn new(scheduler: Scheduler) -> Self {
        Self { scheduler }
    }

    /// Idempotent.
    pub async fn add_update(&self, id: &RolloutId, update: &StatusUpdate) -> Result<(), Error> {
        self.scheduler.load_and_update(id, |statuses: &mut PendingStatuses, now| statuses.add_update(update, now)).await
    }

    /// Marks a preview's Deployments as inactive, up to the history index `before_index`.
    pub async fn deactivate_deployments(&self, id: &RolloutId, before_index: u64) -> Result<(), Error> {
        let deactivate = |statuses: &mut PendingStatuses, now| statuses.deactivate_deployments(before_index, now);
        self.scheduler.load_and_update(id, deactivate).await
    }

    /// Sets the text of a preview's comment, unless it has one with the same or a higher `version`.
    pub async fn set_comment(&self, id: &RolloutId, version: u64, body: &str) -> Result<(), Error> {
        let set_comment = |statuses: &mut PendingStatuses, now| statuses.set_comment(version, body, now);
        self.scheduler.load_and_update(id, set_comment).await
    }

    /// Returns whether there was a lease to expire.
    #[boxed_future]
    pub async fn expire_lease(&self, id: &RolloutId) -> Result<bool, Error> {
        self.scheduler.load_and_modify(id, PendingStatuses::expire_lease).await
    }
}
