//! The failed attempts of deploys that newer commits have replaced.
//!
//! Each deploy starts with no failure, so steady pushes would otherwise hide a target's outage.

use headsync_storage::Attempts;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SupersededFailures {
    /// The time of the first failure.
    pub since: Timestamp,
    pub failure_count: u32,
    pub last_error: String,
}

impl SupersededFailures {
    /// Adds the failures of `attempts` to `previous`. A dead letter ends the series, because it has its own alarm.
    pub(super) fn accumulate(previous: Option<Self>, attempts: &Attempts) -> Option<Self> {
        if attempts.is_dead_letter() {
            return None;
        }
        let (Some(since), Some(last_error), 1..) =
            (attempts.failing_since, &attempts.last_error, attempts.failure_count)
        else {
            return previous;
        };
        let (since, previous_count) = previous.map_or((since, 0), |previous| (previous.since, previous.failure_count));
        let failure_count = attempts.failure_count.saturating_add(previous_count);
        Some(Self { since, failure_count, last_error: last_error.clone() })
    }
}
