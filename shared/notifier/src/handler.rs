//! Sends a delivery that is due.

use std::sync::Arc;

use headsync_config::Notification;
use headsync_config_store::ConfigStore;
use headsync_model::{Failure, NotificationId, boxed_future};
use headsync_storage::{Error, Inbox, Lease, LeasedCall, Scheduled, Scheduler};
use jiff::Timestamp;

use crate::delivery::Delivery;
use crate::event::Event;
use crate::rate_limit::{RateLimits, compute_retry_time};
use crate::sender::{NotificationSender, SendError};

pub struct DeliveryHandler {
    scheduler: Scheduler,
    config_store: Arc<ConfigStore>,
    sender: NotificationSender,
    rate_limits: RateLimits,
}

impl DeliveryHandler {
    pub fn new(scheduler: Scheduler, config_store: Arc<ConfigStore>, sender: NotificationSender) -> Self {
        Self { scheduler, config_store, sender, rate_limits: RateLimits::default() }
    }

    /// Handles `Task::SendNotification`.
    #[boxed_future]
    pub async fn send_notification(&self, id: &NotificationId, timer: Option<Timestamp>) -> Result<(), Error> {
        let mut scheduled = self.scheduler.load_for_message::<Delivery>(id, timer).await?;
        let config = self.config_store.get_current().await?;
        // An imported delivery waits until a configuration is applied.
        if config.version == 0 {
            return Ok(());
        }
        let notification = config.iter_active_notifications().find(|notification| notification.name == id.subscription);
        let attempt = DeliveryAttempt { handler: self, notification, holder: self.scheduler.records.next_random() };
        attempt.run(&mut scheduled).await.map(drop)
    }
}

struct DeliveryAttempt<'a> {
    handler: &'a DeliveryHandler,
    /// `None` in shadow mode, or if the subscription was removed.
    notification: Option<&'a Notification>,
    holder: u64,
}

impl DeliveryAttempt<'_> {
    async fn send_event(&self, notification: &Notification, event: &Event, lease: Lease) -> Result<(), Failure> {
        let DeliveryHandler { scheduler, sender, rate_limits, .. } = self.handler;
        let records = &scheduler.records;
        let name = &notification.name;
        let get_retry_time = |pause_end| compute_retry_time(event.timestamp, pause_end, self.holder, records.now());
        if let Some(retry_time) = rate_limits.get_pause_end(name, records.now()).and_then(get_retry_time) {
            return Err(Failure::deferred("the subscriber's rate limit is exceeded", retry_time));
        }
        lease.check_call(notification.get_timeout(), records.now())?;
        let Err(SendError { failure, is_rate_limited }) = sender.send_event(notification, event).await else {
            tracing::info!(notification = name, event = event.id, kind = event.kind.as_str(), "notified");
            return Ok(());
        };
        tracing::warn!(notification = name, event = event.id, error = failure.error, "the notification failed");
        let pause_end = is_rate_limited.then(|| rate_limits.start_pause(name, &failure, records.now()));
        match pause_end.and_then(get_retry_time) {
            Some(retry_time) => Err(Failure::deferred(failure.error, retry_time)),
            None => Err(failure),
        }
    }
}

impl<'a> LeasedCall for DeliveryAttempt<'a> {
    type Record = Delivery;
    type Request = (&'a Notification, Event, Lease);
    type Outcome = Result<(), Failure>;

    fn get_scheduler(&self) -> &Scheduler {
        &self.handler.scheduler
    }

    fn acquire(&self, delivery: &mut Delivery, _: &mut Inbox, now: Timestamp) -> Option<Self::Request> {
        let (event, lease) = delivery.begin_attempt(self.notification, self.holder, now)?;
        Some((self.notification?, event, lease))
    }

    async fn perform(
        &self,
        _: &mut Scheduled<Delivery>,
        (notification, event, lease): &Self::Request,
    ) -> Result<Self::Outcome, Error> {
        Ok(self.send_event(notification, event, *lease).await)
    }

    fn finish(
        &self,
        delivery: &mut Delivery,
        (notification, ..): &Self::Request,
        outcome: &Self::Outcome,
        now: Timestamp,
    ) -> Option<Self::Request> {
        delivery.finish_attempt(notification, self.holder, outcome, now);
        None
    }
}
