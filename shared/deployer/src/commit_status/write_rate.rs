//! Keeps an installation's writes within GitHub's limits: one second apart, and 500 an hour.
//! Statuses and comments use at most 400 of those, which leaves the rest for dispatches.

use std::time::Duration;

use headsync_storage::Record;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const MIN_INTERVAL: Duration = Duration::from_secs(1);
const SUSTAINED_INTERVAL: Duration = Duration::from_secs(10);
const BURST_SIZE: u32 = 39;

/// The generic cell rate algorithm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WriteRateLimiter {
    #[serde(rename = "last")]
    last_slot: Timestamp,
    /// When the next write would be allowed if every write had kept `SUSTAINED_INTERVAL`.
    #[serde(rename = "steady")]
    theoretical_arrival_time: Timestamp,
}

impl Record for WriteRateLimiter {}

impl WriteRateLimiter {
    /// Reserves the next write slot and returns its time, or `None` if the write may start now.
    pub(super) fn reserve_slot(&mut self, now: Timestamp) -> Option<Timestamp> {
        let burst_limit = self.theoretical_arrival_time - SUSTAINED_INTERVAL * BURST_SIZE;
        self.last_slot = now.max(self.last_slot + MIN_INTERVAL).max(burst_limit);
        self.theoretical_arrival_time = self.theoretical_arrival_time.max(self.last_slot) + SUSTAINED_INTERVAL;
        (now < self.last_slot).then_some(self.last_slot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_a_second_apart_and_at_most_400_an_hour() {
        let now = Timestamp::constant(1_000_000, 0);
        let mut limiter = WriteRateLimiter::default();
        let slots: Vec<_> = (0..401).map(|_| limiter.reserve_slot(now).unwrap_or(now)).collect();
        assert_eq!(slots[..2], [now, now + MIN_INTERVAL]);
        assert!(slots[398] < now + Duration::from_hours(1));
        assert!(slots[400] >= now + Duration::from_hours(1));
    }
}
