//! The operations on deliveries that need only the store and the queue.

use futures::future::try_join_all;
use headsync_model::{Key, NotificationId, boxed_future};
use headsync_storage::{Error, Scheduled, Scheduler, Stored};

use crate::delivery::Delivery;
use crate::event::Event;

#[derive(Clone)]
pub struct DeliveryStore {
    scheduler: Scheduler,
}

impl DeliveryStore {
    pub fn new(scheduler: Scheduler) -> Self {
        Self { scheduler }
    }

    /// Stores a delivery of `event` for each of `subscriptions`, and enqueues its task. Idempotent.
    #[boxed_future]
    pub async fn create_deliveries(&self, subscriptions: &[String], event: &Event) -> Result<(), Error> {
        let writes: Vec<_> = subscriptions.iter().map(|name| self.create_delivery(name, event)).collect();
        try_join_all(writes).await.map(drop)
    }

    /// Like [`Self::create_deliveries`], for one subscription.
    #[boxed_future]
    pub async fn create_delivery(&self, subscription: &str, event: &Event) -> Result<(), Error> {
        let id = NotificationId { subscription: subscription.into(), event: event.id.clone() };
        // The record exists only after a crash, so it is read only after a conflict.
        let mut scheduled = Scheduled::<Delivery>::new(Stored::absent(Key::for_notification(&id)), &id);
        match self.scheduler.update(&mut scheduled, |delivery, now| delivery.create(subscription, event, now)).await {
            // The record has a dead letter of its own, and must not block the outbox of a rollout.
            Err(Error::CorruptRecord { .. }) => Ok(()),
            result => result,
        }
    }

    /// Resets the attempts of a dead letter. Returns `None` if there is no such delivery, and `false` if it is not dead.
    #[boxed_future]
    pub async fn retry_delivery(&self, id: &NotificationId) -> Result<Option<bool>, Error> {
        let mut scheduled = self.scheduler.load::<Delivery>(id).await?;
        if !scheduled.exists() {
            return Ok(None);
        }
        self.scheduler.update(&mut scheduled, Delivery::retry_dead_letter).await.map(Some)
    }

    /// Only for a caller that knows that no other worker exists. Returns whether the delivery had a lease.
    #[boxed_future]
    pub async fn expire_lease(&self, id: &NotificationId) -> Result<bool, Error> {
        self.scheduler.load_and_modify(id, Delivery::expire_lease).await
    }
}
