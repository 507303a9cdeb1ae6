//! The records of a named queue, which processes one event at a time in order of arrival.

use std::time::Duration;

use headsync_model::{EventId, Key, Task};
use headsync_storage::{Record, Schedule, ScheduledRecord};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::Event;

/// A settled event notifies its queue. In case that is lost, a busy queue also polls at this interval.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_mins(1);

pub(crate) const MIN_PRUNE_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NamedQueue {
    /// The ticket of the event that is being processed.
    pub(crate) current: Option<EventTicket>,
    /// No event that arrived before this time has to wait for a predecessor.
    #[serde(rename = "clear_to")]
    pub(crate) watermark: Timestamp,
    pub(crate) pruned_at: Timestamp,
    /// How many events the last pruning read and kept.
    #[serde(rename = "kept")]
    pub(crate) retained_count: u32,
    #[serde(rename = "look_at")]
    pub(crate) poll_at: Option<Timestamp>,
}

impl NamedQueue {
    /// A longer history is read less often, so that pruning has a constant cost per unit of time.
    pub(crate) fn get_earliest_prune_time(&self) -> Timestamp {
        self.pruned_at + MIN_PRUNE_INTERVAL * (1 + self.retained_count / 100)
    }
}

impl Record for NamedQueue {
    fn get_schedule(&self) -> Schedule {
        self.poll_at.map_or(Schedule::Idle, Schedule::At)
    }
}

impl ScheduledRecord for NamedQueue {
    type Id = str;

    fn build_key(name: &str) -> Key {
        Key::for_named_queue(name)
    }

    fn build_task(name: &str) -> Task {
        Task::AdvanceQueue { queue: name.to_owned() }
    }
}

/// An event's position in the queue. A retried dead letter gets a new ticket, so a used ticket never
/// becomes valid again, and a delayed worker can safely delete it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EventTicket {
    pub(crate) id: EventId,
    #[serde(rename = "revivals")]
    pub(crate) dead_letter_retry_count: u32,
    /// A recovery attempt sorts after every other event, so that dead letters cannot starve the queue.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_recovery: bool,
}

impl Record for EventTicket {}

impl EventTicket {
    pub(crate) fn build_sort_key(&self) -> String {
        let Self { id, dead_letter_retry_count, is_recovery } = self;
        let priority = if *is_recovery { "recovery#" } else { "" };
        let millisecond = id.get_arrival_time().as_millisecond();
        let sequence = id.sequence.map(|sequence| format!("{sequence:05}#")).unwrap_or_default();
        format!("{priority}{millisecond:015}#{sequence}{}#{dead_letter_retry_count}", id.to_sort_key())
    }

    pub(crate) fn is_valid_for(&self, event: &Event) -> bool {
        event.dead_letter_retry_count == self.dead_letter_retry_count && !event.is_settled()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tickets_sort_by_arrival_with_recovery_attempts_last() {
        let build_sort_key = |second, sequence, is_recovery| {
            let id = EventId::new("slow", Timestamp::constant(second, 0), 0).with_sequence(sequence);
            EventTicket { id, dead_letter_retry_count: 0, is_recovery }.build_sort_key()
        };
        let keys = [
            build_sort_key(9, 2, false),
            build_sort_key(9, 10, false),
            build_sort_key(10, 0, false),
            build_sort_key(1, 0, true),
        ];
        assert!(keys.is_sorted(), "{keys:?}");
    }
}
