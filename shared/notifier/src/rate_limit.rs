//! Defers the deliveries of a subscriber that has responded with status 429.
//!
//! Slack and Discord accept about one message a second, so a burst of events must not exhaust its attempts.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use headsync_model::{Failure, get_duration_between};
use jiff::Timestamp;

const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_JITTER: Duration = Duration::from_mins(10);

/// After this age of an event, a 429 counts as an attempt, so that a permanent limit causes a dead letter.
const MAX_DEFERRAL_AGE: Duration = Duration::from_hours(6);

/// By subscription: when its pause ends. It is local to a process, and each process learns from its own responses.
#[derive(Default)]
pub(crate) struct RateLimits(Mutex<HashMap<String, Timestamp>>);

impl RateLimits {
    /// Starts the pause that `failure`, a response with status 429, requests. Returns the end of the pause.
    pub fn start_pause(&self, subscription: &str, failure: &Failure, now: Timestamp) -> Timestamp {
        let end_time = now + failure.get_retry_after().unwrap_or_default().max(MIN_PAUSE);
        self.lock_pauses().insert(subscription.to_owned(), end_time);
        end_time
    }

    pub fn get_pause_end(&self, subscription: &str, now: Timestamp) -> Option<Timestamp> {
        self.lock_pauses().get(subscription).copied().filter(|end_time| now < *end_time)
    }

    fn lock_pauses(&self) -> MutexGuard<'_, HashMap<String, Timestamp>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns `None` if the event is too old to defer. The jitter grows with the event's age, which spreads a backlog.
pub(crate) fn compute_retry_time(
    event_time: Timestamp,
    pause_end: Timestamp,
    jitter_seed: u64,
    now: Timestamp,
) -> Option<Timestamp> {
    let age = get_duration_between(event_time, now);
    let jitter = Duration::from_secs(jitter_seed % (age.min(MAX_JITTER).as_secs() + 1));
    (age < MAX_DEFERRAL_AGE).then(|| pause_end + jitter)
}

#[cfg(test)]
mod tests {
    use headsync_model::FailureKind;

    use super::*;

    const START: Timestamp = Timestamp::UNIX_EPOCH;

    #[test]
    fn pause_lasts_for_retry_after_and_affects_one_subscription() {
        let limits = RateLimits::default();
        let kind = FailureKind::Refused { retry_after: Some(Duration::from_secs(30)) };
        let end_time = limits.start_pause("ops", &Failure { kind, ..Failure::refused("429") }, START);
        assert_eq!(limits.get_pause_end("ops", START), Some(START + Duration::from_secs(30)));
        assert_eq!(limits.get_pause_end("ops", end_time), None);
        assert_eq!(limits.get_pause_end("other", START), None);
    }

    #[test]
    fn jitter_is_bounded_by_age_and_deferrals_end() {
        let compute_jitter = |age: Duration| {
            let now = START + age;
            compute_retry_time(START, now, 60, now).map(|time| get_duration_between(now, time).as_secs())
        };
        let ages = [Duration::ZERO, Duration::from_mins(1), MAX_DEFERRAL_AGE];
        assert_eq!(ages.map(compute_jitter), [Some(0), Some(60), None]);
    }
}
