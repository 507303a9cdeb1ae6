//! The record of one event for one subscription. Nothing here performs I/O.

use std::time::Duration;

use headsync_config::Notification;
use headsync_model::{Failure, Key, NotificationId, Task};
use headsync_storage::{Attempts, Lease, Record, Schedule, ScheduledRecord};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::Event;

/// How long a finished delivery keeps a repeated outbox entry from sending its event again.
const FINISHED_RETENTION: Duration = Duration::from_hours(7 * 24);

/// Bounds the backlog of a subscriber that never recovers.
const DEAD_LETTER_RETENTION: Duration = Duration::from_hours(14 * 24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    #[default]
    Absent,
    Pending {
        subscription: String,
        event: Box<Event>,
        attempts: Attempts,
    },
    /// The subscriber accepted the event at this time, or the event was discarded.
    Finished(Timestamp),
}

impl Delivery {
    /// Does nothing if the delivery already exists.
    pub(crate) fn create(&mut self, subscription: &str, event: &Event, now: Timestamp) {
        if *self == Self::Absent {
            let event = Box::new(event.clone());
            *self = Self::Pending { subscription: subscription.into(), event, attempts: Attempts::new(now) };
        }
    }

    /// Returns the event to send, if an attempt is due. Without a `notification` to send it to, the event is discarded.
    pub(crate) fn begin_attempt(
        &mut self,
        notification: Option<&Notification>,
        holder: u64,
        now: Timestamp,
    ) -> Option<(Event, Lease)> {
        let Self::Pending { event, attempts, .. } = self else { return None };
        let Some(notification) = notification else {
            *self = Self::Finished(now);
            return None;
        };
        let lease = attempts.acquire_lease(holder, notification.get_timeout(), &notification.retry, now)?;
        Some((Event::clone(event), lease))
    }

    /// A success counts even if `holder` has lost its lease.
    pub(crate) fn finish_attempt(
        &mut self,
        notification: &Notification,
        holder: u64,
        outcome: &Result<(), Failure>,
        now: Timestamp,
    ) {
        let Self::Pending { attempts, .. } = self else { return };
        match outcome {
            Ok(()) => *self = Self::Finished(now),
            Err(failure) if attempts.is_held_by(holder) => {
                attempts.record_failure(failure, &notification.retry, holder, now);
            }
            Err(_) => {}
        }
    }

    pub(crate) fn expire_lease(&mut self, now: Timestamp) {
        if let Self::Pending { attempts, .. } = self {
            attempts.expire_lease(now);
        }
    }

    /// Returns whether the delivery was a dead letter.
    pub(crate) fn retry_dead_letter(&mut self, now: Timestamp) -> bool {
        match self {
            Self::Pending { attempts, .. } if attempts.is_dead_letter() => {
                *attempts = Attempts::new(now);
                true
            }
            _ => false,
        }
    }
}

impl Record for Delivery {
    fn get_schedule(&self) -> Schedule {
        match self {
            Self::Pending { attempts, .. } => attempts.get_schedule(),
            Self::Absent | Self::Finished(_) => Schedule::Idle,
        }
    }

    fn get_group_key(&self) -> Option<Key> {
        let Self::Pending { subscription, event, attempts } = self else { return None };
        let id = NotificationId { subscription: subscription.clone(), event: event.id.clone() };
        attempts.get_dead_letter_key(&id.to_string())
    }

    fn get_expiry(&self) -> Option<Timestamp> {
        match self {
            Self::Absent => None,
            Self::Pending { attempts, .. } => {
                attempts.is_dead_letter().then(|| attempts.first_attempt_at + DEAD_LETTER_RETENTION)
            }
            Self::Finished(time) => Some(*time + FINISHED_RETENTION),
        }
    }
}

impl ScheduledRecord for Delivery {
    type Id = NotificationId;

    fn build_key(id: &NotificationId) -> Key {
        Key::for_notification(id)
    }

    fn build_task(id: &NotificationId) -> Task {
        Task::SendNotification(id.clone())
    }
}
