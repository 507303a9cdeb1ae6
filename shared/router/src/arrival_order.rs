//! The order of arrival, for rules that declare a named queue.
//!
//! If one webhook is acknowledged before another is sent, it runs first in every queue that both
//! enter. Two records ensure that, and the receiver writes both before it stores the event:
//!
//! - [`ArrivalClock`] gives the second event the later id, regardless of the receivers' own clocks.
//! - [`PendingArrival`] blocks later events while the first can still enter their queue.

use std::collections::BTreeSet;
use std::time::Duration;

use headsync_model::{EventId, Key, KeyRange};
use headsync_rules::DEFAULT_QUEUE;
use headsync_storage::{Error, Record, RecordStore};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::Event;

/// A clock that is further ahead than this was set by a machine with a wrong date, and is reset.
const MAX_CLOCK_LEAD: Duration = Duration::from_hours(1);

/// A pending arrival of this age whose event is not stored belongs to a receiver that failed.
const ABANDONMENT_TIMEOUT: Duration = Duration::from_hours(2);

const PAGE_SIZE: usize = 100;

/// A hybrid logical clock. No event's id is later than its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct ArrivalClock {
    /// Truncated to milliseconds.
    time: Timestamp,
    /// Orders the events of one millisecond.
    sequence: u16,
}

impl Record for ArrivalClock {
    const IS_DERIVED: bool = true;
}

impl ArrivalClock {
    fn advance(&mut self, now: Timestamp) {
        let now = Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now);
        *self = if self.time < now || self.time > now + MAX_CLOCK_LEAD {
            Self { time: now, sequence: 0 }
        } else if let Some(sequence) = self.sequence.checked_add(1) {
            Self { time: self.time, sequence }
        } else {
            Self { time: self.time + Duration::from_millis(1), sequence: 0 }
        };
    }
}

/// An event of the default queue that can still enter a named queue. It has the event's sort key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct PendingArrival {
    /// The queues that the event can still enter. `None`, until its first attempt ends, means all.
    queues: Option<BTreeSet<String>>,
    #[serde(rename = "expires")]
    expires_at: Timestamp,
}

impl Record for PendingArrival {
    fn get_expiry(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

fn build_pending_key(id: &EventId) -> Key {
    KeyRange::for_pending_arrivals().build_key(id.to_sort_key())
}

#[derive(Clone)]
pub(crate) struct ArrivalOrder {
    records: RecordStore,
}

impl ArrivalOrder {
    pub fn new(records: RecordStore) -> Self {
        Self { records }
    }

    /// Returns an id that is later than every id returned before this call began.
    pub async fn allocate_id(&self, queue: &str) -> Result<EventId, Error> {
        let mut stored = self.records.load::<ArrivalClock>(Key::for_arrival_clock()).await?;
        let initial = stored.record;
        // After a conflict the winner's value is also valid, because the two webhooks are concurrent.
        // A burst therefore costs each receiver at most one write.
        let advance_once = |clock: &mut ArrivalClock, now| {
            if *clock == initial {
                clock.advance(now);
            }
        };
        self.records.update(&mut stored, advance_once).await?;
        let ArrivalClock { time, sequence } = stored.record;
        Ok(EventId::new(queue, time, self.records.next_random()).with_sequence(sequence))
    }

    pub async fn add_pending_arrival(&self, id: &EventId, expires_at: Timestamp) -> Result<(), Error> {
        self.records.insert(build_pending_key(id), &PendingArrival { queues: None, expires_at }).await
    }

    /// For the receiver, whose role cannot delete.
    pub async fn expire_pending_arrival(&self, id: &EventId) -> Result<(), Error> {
        let expire_arrival = |pending: &mut PendingArrival, now| {
            *pending = PendingArrival { queues: Some(BTreeSet::new()), expires_at: now };
        };
        self.records.load_and_update(build_pending_key(id), expire_arrival).await
    }

    pub async fn delete_pending_arrival(&self, id: &EventId) -> Result<(), Error> {
        Ok(self.records.store.delete(&build_pending_key(id)).await?)
    }

    /// Makes the event block only `queues`.
    pub async fn restrict_pending_arrival(&self, id: &EventId, queues: BTreeSet<String>) -> Result<(), Error> {
        if queues.is_empty() {
            return self.delete_pending_arrival(id).await;
        }
        let restrict_queues = |pending: &mut PendingArrival, _| {
            let exists = *pending != PendingArrival::default();
            if exists {
                pending.queues = Some(queues.clone());
            }
        };
        self.records.load_and_update(build_pending_key(id), restrict_queues).await
    }

    /// Whether an event that arrived before `id` can still enter the queue of `id`.
    pub async fn has_pending_predecessor(&self, id: &EventId) -> Result<bool, Error> {
        let mut cursor = id.to_sort_key();
        loop {
            let older = KeyRange::for_pending_arrivals().with_start_after(&cursor).with_limit(PAGE_SIZE);
            let page = self.records.list::<PendingArrival>(&older).await?;
            for stored in &page {
                if stored.record.queues.as_ref().is_none_or(|queues| queues.contains(&id.queue))
                    && let Some(predecessor) = EventId::from_sort_key(DEFAULT_QUEUE, &stored.key.sort)
                    && self.is_event_pending(&predecessor).await?
                {
                    return Ok(true);
                }
            }
            match page.get(PAGE_SIZE - 1) {
                Some(last) => cursor.clone_from(&last.key.sort),
                None => return Ok(false),
            }
        }
    }

    /// Also deletes a pending arrival that remains after a crash.
    async fn is_event_pending(&self, id: &EventId) -> Result<bool, Error> {
        let stored = match self.records.load::<Event>(Key::for_event(id)).await {
            // No worker can process the event, so it would block the queue permanently.
            Err(error) if error.is_unreadable_record() => return Ok(false),
            loaded => loaded?,
        };
        // An event that is not stored has not been acknowledged, so no later event has to wait for it.
        let is_stored = stored.exists();
        let is_pending = !Event::from_stored(stored)?.is_settled();
        if !is_pending && (is_stored || id.get_arrival_time() + ABANDONMENT_TIMEOUT < self.records.now()) {
            self.delete_pending_arrival(id).await?;
        }
        Ok(is_pending)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clock_advances_despite_skew_and_resets_after_a_wrong_date() {
        let time = Timestamp::constant(10_000, 0);
        let mut clock = ArrivalClock { time, sequence: 0 };
        clock.advance(time - Duration::from_secs(5));
        assert_eq!(clock, ArrivalClock { time, sequence: 1 });

        let correct_time = time - 2 * MAX_CLOCK_LEAD;
        clock.advance(correct_time);
        assert_eq!(clock, ArrivalClock { time: correct_time, sequence: 0 });
    }
}
