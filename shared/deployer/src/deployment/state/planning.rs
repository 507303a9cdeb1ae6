//! The lease on the computation of a changeset, or the wait for the next attempt at it.

use std::time::Duration;

use headsync_storage::get_crash_delay;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A worker that has stored no result after this time is assumed to have crashed.
const PLANNING_TIMEOUT: Duration = Duration::from_secs(45);
const MAX_CRASH_DELAY: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Planning {
    #[serde(rename = "until")]
    retry_at: Timestamp,
    #[serde(rename = "trouble")]
    last_error: Option<String>,
    /// Consecutive attempts that began and stored no result.
    #[serde(default)]
    start_count: u32,
}

/// The result of [`Planning::try_begin`].
pub(super) enum PlanningAttempt {
    Started(Planning),
    Deferred(Planning),
}

impl Planning {
    /// The state after an attempt that could not finish.
    pub fn for_retry(retry_at: Timestamp, last_error: Option<String>) -> Self {
        Self { retry_at, last_error, start_count: 0 }
    }

    pub(super) fn try_begin(previous: Option<Self>, now: Timestamp) -> PlanningAttempt {
        let previous = previous.unwrap_or(Self::for_retry(now, None));
        if now < previous.retry_at {
            return PlanningAttempt::Deferred(previous);
        }
        let Self { mut last_error, start_count, .. } = previous;
        let mut retry_at = now + PLANNING_TIMEOUT;
        if let Some(delay) = get_crash_delay(start_count, MAX_CRASH_DELAY) {
            retry_at += delay;
            last_error =
                Some(format!("the worker stopped during each of {start_count} attempts to compute the changes"));
        }
        PlanningAttempt::Started(Self { retry_at, last_error, start_count: start_count + 1 })
    }

    pub fn get_retry_time(&self) -> Timestamp {
        self.retry_at
    }

    pub fn get_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    /// Ends the wait for a worker, but not a longer backoff.
    pub(super) fn expire_lease(&mut self, now: Timestamp) {
        if self.retry_at <= now + PLANNING_TIMEOUT {
            self.retry_at = self.retry_at.min(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delay_after_repeated_crashes_starts_short_and_is_bounded() {
        let mut planning = Planning::for_retry(Timestamp::UNIX_EPOCH, None);
        let mut delays = Vec::new();
        for _ in 0..30 {
            let now = planning.retry_at;
            let (PlanningAttempt::Started(next) | PlanningAttempt::Deferred(next)) =
                Planning::try_begin(Some(planning), now);
            planning = next;
            delays.push(planning.retry_at.duration_since(now).as_secs());
        }

        assert_eq!(delays[6..11], [45, 45, 47, 49, 53]);
        assert_eq!(delays[29], 3645);
        assert!(planning.get_error().is_some_and(|error| error.contains("the worker stopped")));
    }
}
