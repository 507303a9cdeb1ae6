//! Resumes the work of a server that has stopped, without waiting for its leases to expire.

use futures::{StreamExt, TryStreamExt, stream};
use headsync_debouncer::DebouncerStore;
use headsync_deployer::commit_status::CommitStatusStore;
use headsync_deployer::deployment::RolloutStore;
use headsync_model::{Key, QueueMessage, Task, boxed_future};
use headsync_notifier::DeliveryStore;
use headsync_router::EventStore;
use headsync_storage::{Error, RecordStore};
use jiff::Timestamp;

const CONCURRENT_UPDATES: usize = 32;

pub struct Recovery {
    pub(crate) records: RecordStore,
    pub(crate) rollouts: RolloutStore,
    pub(crate) commit_statuses: CommitStatusStore,
    pub(crate) debouncers: DebouncerStore,
    pub(crate) events: EventStore,
    pub(crate) deliveries: DeliveryStore,
}

impl Recovery {
    /// Expires every lease, and returns a timer message for each record that has work left.
    /// The caller must know that no other worker exists.
    #[boxed_future]
    pub async fn recover(&self) -> Result<Vec<QueueMessage>, Error> {
        let recoveries = stream::iter(self.list_timers().await?).map(|message| self.recover_task(message));
        recoveries.buffered(CONCURRENT_UPDATES).boxed().try_collect().await
    }

    /// A timer message for each entry of the due index. It leaves leases as they are.
    pub async fn list_timers(&self) -> Result<Vec<QueueMessage>, Error> {
        let due_entries = self.records.store.list_due(Timestamp::MIN..=Timestamp::MAX, usize::MAX).await?;
        let build_message =
            |(due_at, key): (_, Key)| Some(QueueMessage { task: key.decode_task()?, timer: Some(due_at) });
        Ok(due_entries.into_iter().filter_map(build_message).collect())
    }

    async fn recover_task(&self, mut message: QueueMessage) -> Result<QueueMessage, Error> {
        match self.expire_lease(&message.task).await {
            // The timer may be set for the end of the lease that has just been expired.
            Ok(true) => message.timer = message.timer.min(Some(self.records.now())),
            Ok(false) => {}
            // One unreadable record must not prevent the start.
            Err(error) if error.is_unreadable_record() => {}
            Err(error) => return Err(error),
        }
        Ok(message)
    }

    /// Returns whether the record of `task` had a lease.
    async fn expire_lease(&self, task: &Task) -> Result<bool, Error> {
        match task {
            Task::AdvanceRollout(id) => self.rollouts.expire_leases(id).await,
            Task::PublishStatus(id) => self.commit_statuses.expire_lease(id).await,
            Task::RouteEvent(id) => self.events.expire_lease(id).await,
            Task::SendCall { window } => self.debouncers.expire_lease(window).await,
            Task::SendNotification(id) => self.deliveries.expire_lease(id).await,
            _ => Ok(false),
        }
    }
}
