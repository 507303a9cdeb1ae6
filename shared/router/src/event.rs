//! The record of one webhook in one queue, and its transitions.

use std::time::Duration;

use headsync_config::RetryPolicy;
use headsync_model::{EventId, Failure, Key, Task};
use headsync_rules::DEFAULT_QUEUE;
use headsync_storage::{Attempts, Blob, Error, Lease, Record, Schedule, ScheduledRecord, Stored};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::delivery::Delivery;
use crate::event_subject::EventSubject;
use crate::executor::REQUEST_TIMEOUT;

/// The limit on any queue's retention.
pub(crate) const MAX_RETENTION: Duration = Duration::from_hours(366 * 24);

/// An unprocessed event is kept this much longer than a processed one.
const UNPROCESSED_GRACE_PERIOD: Duration = Duration::from_hours(30 * 24);

pub(crate) fn is_in_named_queue(id: &EventId) -> bool {
    id.queue != DEFAULT_QUEUE
}

/// Whether the event was stored with a pending arrival, which blocks later events in named queues.
pub(crate) fn has_pending_arrival(id: &EventId) -> bool {
    id.sequence.is_some() && !is_in_named_queue(id)
}

/// When an event that is never processed expires. Its body and its effect log are stored until then.
pub(crate) fn compute_latest_expiry(id: &EventId, retained_until: Option<Timestamp>) -> Timestamp {
    retained_until.unwrap_or(id.get_arrival_time() + MAX_RETENTION) + UNPROCESSED_GRACE_PERIOD
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EventOutcome {
    #[default]
    Pending,
    Consumed,
    /// No rule consumed the event, and no effect failed.
    Unhandled,
}

/// The immutable part of an event. The receiver appends it to the record's inbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub id: EventId,
    /// The source's event header, such as `X-GitHub-Event`.
    pub kind: String,
    /// The source's delivery header, such as `X-GitHub-Delivery`.
    pub guid: String,
    #[serde(default, skip_serializing_if = "EventSubject::is_empty")]
    pub subject: EventSubject,
    /// The named queue whose rules enqueued this copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) enqueued_by: Option<String>,
    pub(crate) delivery: Blob<Delivery>,
    /// The uncompressed size of the body.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) body_bytes: Option<usize>,
    /// `None` in a named queue, whose own retention applies.
    #[serde(rename = "kept_until")]
    pub(crate) retained_until: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    pub arrival: Option<Arrival>,
    #[serde(rename = "fate")]
    pub(crate) outcome: EventOutcome,
    /// `None` until a named queue releases the event, and after it has been processed.
    pub attempts: Option<Attempts>,
    /// Counts failed attempts, across retries of a dead letter. A failed effect runs again when this changes.
    #[serde(rename = "round")]
    pub(crate) attempt_index: u32,
    #[serde(rename = "revivals")]
    pub(crate) dead_letter_retry_count: u32,
    /// The dead letter was retried, and needs a new ticket in its named queue.
    #[serde(rename = "is_rejoining", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) needs_ticket: bool,
    /// The event is a dead letter whose recovery attempt waits in a named queue.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_recovery_queued: bool,
    /// The event has been processed, and its body and effect log still have the expiry of a dead letter.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) needs_cleanup: bool,
    /// What the last evaluation printed.
    pub(crate) output: String,
}

pub(crate) struct AttemptResult {
    pub outcome: Result<EventOutcome, Failure>,
    pub output: String,
}

impl From<Failure> for AttemptResult {
    fn from(failure: Failure) -> Self {
        Self { outcome: Err(failure), output: String::new() }
    }
}

impl Event {
    /// Includes an arrival that is still in the inbox.
    pub(crate) fn from_stored(stored: Stored<Self>) -> Result<Self, Error> {
        Ok(Self { arrival: stored.decode_events()?.pop().or(stored.record.arrival), ..stored.record })
    }

    pub(crate) fn is_processed(&self) -> bool {
        self.outcome != EventOutcome::Pending
    }

    /// Whether the event is processed, dead or absent, and so blocks no queue.
    pub(crate) fn is_settled(&self) -> bool {
        let is_dead = self.attempts.as_ref().is_some_and(Attempts::is_dead);
        self.arrival.is_none() || self.is_processed() || (is_dead && !self.is_recovery_queued)
    }

    /// The store can take days to delete an expired record. An event with attempts left never expires here.
    pub(crate) fn is_expired(&self, now: Timestamp) -> bool {
        let is_finished = self.is_processed() || self.attempts.as_ref().is_some_and(Attempts::is_dead_letter);
        is_finished && self.get_expiry().is_some_and(|expires_at| expires_at <= now)
    }

    /// Makes an attempt due: on arrival in the default queue, and at the head of a named queue.
    pub(crate) fn activate(&mut self, now: Timestamp) {
        if self.is_settled() || self.needs_ticket {
            return;
        }
        let attempts = self.attempts.get_or_insert_with(|| Attempts::new(now));
        if self.is_recovery_queued {
            self.is_recovery_queued = false;
            attempts.reschedule(now);
        }
    }

    /// Acquires the lease if an attempt is due. In a named queue, a recovery attempt needs a ticket first.
    pub(crate) fn begin_attempt(&mut self, holder: u64, retry: &RetryPolicy, now: Timestamp) -> Option<Lease> {
        if self.is_recovery_queued {
            return None;
        }
        let attempts = self.attempts.as_mut()?;
        attempts.reclaim_expired_lease(retry, now);
        if attempts.is_dead() && attempts.is_due(now) {
            self.dead_letter_retry_count += 1;
            if is_in_named_queue(&self.arrival.as_ref()?.id) {
                self.is_recovery_queued = true;
                self.needs_ticket = true;
                return None;
            }
        }
        attempts.acquire_lease(holder, REQUEST_TIMEOUT, retry, now)
    }

    /// Only progress resets the count of expired leases. Otherwise an event that is slow to evaluate
    /// could crash workers indefinitely.
    pub(crate) fn renew_lease(&mut self, holder: u64, has_progress: bool, now: Timestamp) -> Option<Lease> {
        let attempts = self.attempts.as_mut()?;
        let expired_lease_count = attempts.expired_lease_count;
        let lease = attempts.renew_lease(holder, REQUEST_TIMEOUT, now);
        if !has_progress {
            attempts.expired_lease_count = expired_lease_count;
        }
        lease
    }

    pub(crate) fn expire_lease(&mut self, now: Timestamp) {
        if let Some(attempts) = &mut self.attempts {
            attempts.expire_lease(now);
        }
    }

    pub(crate) fn finish_attempt(&mut self, holder: u64, result: &AttemptResult, retry: &RetryPolicy, now: Timestamp) {
        let Some(attempts) = self.attempts.as_mut().filter(|attempts| attempts.is_held_by(holder)) else { return };
        match &result.outcome {
            Ok(outcome) => {
                self.outcome = *outcome;
                self.attempts = None;
                self.needs_cleanup = true;
            }
            Err(failure) => {
                attempts.record_failure(failure, retry, holder, now);
                if !failure.is_deferred() {
                    self.attempt_index += 1;
                }
            }
        }
        self.output.clone_from(&result.output);
    }

    /// Returns whether the event was dead, or `None` if it does not exist.
    pub(crate) fn retry_dead_letter(&mut self, now: Timestamp) -> Option<bool> {
        let needs_ticket = is_in_named_queue(&self.arrival.as_ref()?.id);
        if self.is_expired(now) {
            return None;
        }
        if !self.attempts.as_ref().is_some_and(Attempts::is_dead) {
            return Some(false);
        }
        self.attempts = None;
        self.dead_letter_retry_count += 1;
        self.needs_ticket = needs_ticket;
        self.is_recovery_queued = false;
        self.activate(now);
        Some(true)
    }
}

impl Record for Event {
    fn get_schedule(&self) -> Schedule {
        if self.needs_cleanup {
            return Schedule::InProgress;
        }
        if self.needs_ticket {
            return Schedule::IMMEDIATELY;
        }
        match &self.attempts {
            Some(attempts) if !self.is_recovery_queued => attempts.get_schedule(),
            _ => Schedule::Idle,
        }
    }

    fn get_group_key(&self) -> Option<Key> {
        self.attempts.as_ref()?.get_dead_letter_key(&self.arrival.as_ref()?.id.to_string())
    }

    fn get_expiry(&self) -> Option<Timestamp> {
        let arrival = self.arrival.as_ref()?;
        match arrival.retained_until {
            Some(retained_until) if self.is_processed() && !self.needs_cleanup => Some(retained_until),
            // A named queue prunes its history earlier, together with the bodies.
            _ => Some(compute_latest_expiry(&arrival.id, arrival.retained_until)),
        }
    }
}

impl ScheduledRecord for Event {
    type Id = EventId;

    fn build_key(id: &EventId) -> Key {
        Key::for_event(id)
    }

    fn build_task(id: &EventId) -> Task {
        Task::RouteEvent(id.clone())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn build_failed_event(queue: &str, failure: Failure) -> Event {
        let arrival =
            json!({ "id": EventId::new(queue, NOW, 0), "kind": "push", "guid": "1", "delivery": { "inline": "" } });
        let mut event = Event { arrival: serde_json::from_value(arrival).unwrap(), ..Event::default() };
        event.activate(NOW);
        event.begin_attempt(1, &RetryPolicy::default(), NOW).unwrap();
        event.finish_attempt(1, &failure.into(), &RetryPolicy::default(), NOW);
        event
    }

    #[test]
    fn deferral_keeps_the_attempt_index_so_failed_effects_are_not_repeated() {
        assert_eq!(build_failed_event(DEFAULT_QUEUE, Failure::deferred("next slice", NOW)).attempt_index, 0);
        assert_eq!(build_failed_event(DEFAULT_QUEUE, Failure::refused("500")).attempt_index, 1);
    }

    #[test]
    fn retried_dead_letter_waits_for_a_ticket_only_in_a_named_queue() {
        for (queue, starts_immediately) in [(DEFAULT_QUEUE, true), ("slow", false)] {
            let mut event = build_failed_event(queue, Failure::permanent("410"));
            assert!(event.is_settled());
            assert_eq!(event.retry_dead_letter(NOW), Some(true));
            assert_eq!(event.begin_attempt(2, &RetryPolicy::default(), NOW).is_some(), starts_immediately, "{queue}");
        }
    }
}
