//! After a restore, targets may have received deploys that the store does not contain.

use headsync_model::keys::config_sort;
use headsync_model::{Key, KeyRange, get_duration_between};
use headsync_storage::Record;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// 2026-01-01. The floor counts tenths of a second from then, which is faster than any site deploys.
const SEQUENCE_EPOCH: Timestamp = Timestamp::constant(1_767_225_600, 0);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RestoreState {
    pub restored_at: Option<Timestamp>,
    /// Every new `sequence` is higher than this.
    pub sequence_floor: u64,
}

impl Record for RestoreState {}

impl RestoreState {
    pub fn build_key() -> Key {
        KeyRange::for_config().build_key(config_sort::RESTORE)
    }

    pub fn raise_sequence_floor(&mut self, now: Timestamp) {
        self.sequence_floor = self.sequence_floor.max(compute_sequence_floor(now));
    }

    pub fn record_restore(&mut self, now: Timestamp) {
        self.raise_sequence_floor(now);
        self.restored_at = self.restored_at.max(Some(now));
    }
}

/// A number that no `sequence` has reached by `now`.
pub fn compute_sequence_floor(now: Timestamp) -> u64 {
    u64::try_from(get_duration_between(SEQUENCE_EPOCH, now).as_millis() / 100).unwrap_or_default()
}
