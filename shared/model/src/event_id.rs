//! Identifies one webhook in one of the router's queues.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A millisecond in the year 2527, from which `inverted_time` counts down.
const MAX_MILLISECOND: u64 = (1 << 44) - 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EventId {
    pub queue: String,
    /// Sorts the newest event first, which is the order for listing and pruning.
    #[serde(rename = "place")]
    inverted_time: u64,
    /// Orders the events of one millisecond. Only rules with a named queue need it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u16>,
    #[serde(rename = "random")]
    pub(crate) nonce: u32,
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "event-{}-{}", self.to_sort_key(), self.queue)
    }
}

impl EventId {
    pub fn new(queue: &str, arrived_at: Timestamp, nonce: u64) -> Self {
        let inverted_time = MAX_MILLISECOND.saturating_sub(arrived_at.as_millisecond().cast_unsigned());
        Self { queue: queue.into(), inverted_time, sequence: None, nonce: nonce as u32 }
    }

    pub fn with_sequence(self, sequence: u16) -> Self {
        Self { sequence: Some(sequence), ..self }
    }

    /// The id of the same webhook's copy in `queue`.
    pub fn with_queue(&self, queue: &str) -> Self {
        Self { queue: queue.into(), ..self.clone() }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (sort_key, queue) = text.strip_prefix("event-")?.split_once('-')?;
        Self::from_sort_key(queue, sort_key)
    }

    /// A sort key has 11 hex digits of time, optionally 4 of sequence, and 8 of nonce.
    pub fn from_sort_key(queue: &str, sort_key: &str) -> Option<Self> {
        let (time, rest) = sort_key.split_at_checked(11)?;
        let (sequence, nonce) = rest.split_at_checked(if rest.len() > 8 { 4 } else { 0 })?;
        Some(Self {
            queue: queue.into(),
            inverted_time: u64::from_str_radix(time, 16).ok()?,
            sequence: if sequence.is_empty() { None } else { Some(u16::MAX - u16::from_str_radix(sequence, 16).ok()?) },
            nonce: u32::from_str_radix(nonce, 16).ok()?,
        })
    }

    pub fn to_sort_key(&self) -> String {
        let sequence = self.sequence.map(|sequence| format!("{:04x}", u16::MAX - sequence)).unwrap_or_default();
        format!("{:011x}{sequence}{:08x}", self.inverted_time, self.nonce)
    }

    pub fn get_arrival_time(&self) -> Timestamp {
        Timestamp::from_millisecond((MAX_MILLISECOND - self.inverted_time).cast_signed()).unwrap_or_default()
    }
}
