//! The record of the requests to redeliver one webhook.

use headsync_model::RECEIPT_RETENTION;
use headsync_storage::Record;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const MAX_ATTEMPTS: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Redelivery {
    #[serde(rename = "tries")]
    attempt_count: u32,
    /// The entries of the delivery log whose redelivery the source has accepted.
    #[serde(rename = "rows")]
    accepted_entry_ids: Vec<u64>,
    #[serde(rename = "at")]
    last_attempt_at: Timestamp,
}

impl Redelivery {
    /// Returns whether a redelivery of the log entry `entry_id` may be requested, and if so counts the attempt.
    pub(super) fn try_start_attempt(&mut self, entry_id: u64, now: Timestamp) -> bool {
        if self.attempt_count >= MAX_ATTEMPTS || self.accepted_entry_ids.contains(&entry_id) {
            return false;
        }
        self.attempt_count += 1;
        self.last_attempt_at = now;
        true
    }

    pub(super) fn record_acceptance(&mut self, entry_id: u64) {
        self.accepted_entry_ids.push(entry_id);
    }
}

impl Record for Redelivery {
    fn get_expiry(&self) -> Option<Timestamp> {
        Some(self.last_attempt_at + RECEIPT_RETENTION)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    #[test]
    fn webhook_is_redelivered_at_most_three_times() {
        let mut redelivery = Redelivery::default();
        assert_eq!([1, 1, 2, 3].map(|entry_id| redelivery.try_start_attempt(entry_id, NOW)), [true, true, true, false]);
    }

    #[test]
    fn accepted_entry_is_not_redelivered_again() {
        let mut redelivery = Redelivery::default();
        redelivery.record_acceptance(1);
        assert!(!redelivery.try_start_attempt(1, NOW));
        assert!(redelivery.try_start_attempt(2, NOW));
    }
}
