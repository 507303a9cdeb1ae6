//! The delay after a failed read from the source.

use std::time::Duration;

use headsync_storage::ExponentialBackoff;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::call_error::ApiCallError;

const BACKOFF: ExponentialBackoff =
    ExponentialBackoff { initial_delay: Duration::from_secs(1), multiplier: 2, max_delay: Duration::from_mins(5) };

/// After this many consecutive failures, a caller may fall back to another kind of read.
const PERSISTENT_FAILURE_COUNT: u32 = 3;

/// Reads are retried without limit, and their failures use none of a site's attempts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReadBackoff {
    #[serde(rename = "failures")]
    failure_count: u32,
    #[serde(rename = "until")]
    retry_at: Option<Timestamp>,
}

impl ReadBackoff {
    /// Returns the time of the next read.
    pub fn record_failure(&mut self, error: &ApiCallError, now: Timestamp) -> Timestamp {
        let retry_at = match error {
            ApiCallError::RateLimited { until, .. } => *until,
            _ => now + BACKOFF.get_delay(self.failure_count),
        };
        self.failure_count = self.failure_count.saturating_add(1);
        self.retry_at = Some(retry_at);
        retry_at
    }

    /// Allows a read at once. The delay after another failure keeps growing.
    pub fn cancel_delay(&mut self) {
        self.retry_at = None;
    }

    pub fn get_retry_time(&self) -> Option<Timestamp> {
        self.retry_at
    }

    pub fn is_persistent(&self) -> bool {
        self.failure_count >= PERSISTENT_FAILURE_COUNT
    }

    pub fn is_active(&self, now: Timestamp) -> bool {
        self.retry_at.is_some_and(|retry_at| now < retry_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::response::SourceError;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    #[test]
    fn delay_doubles_up_to_five_minutes() {
        let error = ApiCallError::Source { error: SourceError::Unavailable("502".into()), label: "GitHub".into() };
        let mut backoff = ReadBackoff::default();
        let delays: Vec<_> = (0..40).map(|_| backoff.record_failure(&error, NOW).as_second()).collect();
        assert_eq!(delays[..10], [1, 2, 4, 8, 16, 32, 64, 128, 256, 300]);
        assert_eq!(delays[39], 300);
    }

    #[test]
    fn rate_limit_sets_the_retry_time() {
        let until = NOW + Duration::from_hours(1);
        let mut backoff = ReadBackoff::default();
        backoff.record_failure(&ApiCallError::RateLimited { until, label: "GitHub".into() }, NOW);
        assert!(backoff.is_active(until - Duration::from_secs(1)));
        assert!(!backoff.is_active(until));
    }
}
