//! The lease, the retries and the dead letter state of one outgoing request.

use std::time::Duration;

use headsync_config::RetryPolicy;
use headsync_model::{Failure, FailureKind, Key, KeyRange, truncate_text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::backoff::ExponentialBackoff;
use crate::lease::Lease;
use crate::record::Schedule;

const RETRY_MULTIPLIER: u32 = 6;

/// Work whose lease expires this many times in a row may be the cause of its worker's crashes.
const MAX_EXPIRED_LEASES: u32 = 8;
const INITIAL_CRASH_DELAY: Duration = Duration::from_secs(2);

/// Returns the delay before the next attempt, or `None` while `crash_count` is too low to suspect the work.
/// One crash stops all of a server's work, so this work may not be the cause, and the first delays are short.
pub fn get_crash_delay(crash_count: u32, max_delay: Duration) -> Option<Duration> {
    let backoff = ExponentialBackoff { initial_delay: INITIAL_CRASH_DELAY, multiplier: 2, max_delay };
    Some(backoff.get_delay(crash_count.checked_sub(MAX_EXPIRED_LEASES)?))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptPhase {
    /// The next attempt is due at this time.
    Waiting(Timestamp),
    Calling(Lease),
    /// The call was accepted. The attempt fails unless it is confirmed by this deadline.
    Confirming(Timestamp),
    Dead,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempts {
    pub phase: AttemptPhase,
    #[serde(rename = "failed")]
    pub failure_count: u32,
    #[serde(rename = "first_at")]
    pub first_attempt_at: Timestamp,
    #[serde(rename = "last_at")]
    pub last_attempt_at: Timestamp,
    #[serde(rename = "error")]
    pub last_error: Option<String>,
    /// When a dead letter that an outage caused is retried. It stays set during that attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovers_at: Option<Timestamp>,
    /// Leases that have expired since an attempt last ended or made progress.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub expired_lease_count: u32,
    /// The last failure was a deferral, so the next call continues the same attempt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_deferred: bool,
    /// The deferral is a wait for other work, and not a fault.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_queued: bool,
    /// When the first attempt failed, or a fault first deferred it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing_since: Option<Timestamp>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Attempts {
    pub fn new(now: Timestamp) -> Self {
        Self {
            phase: AttemptPhase::Waiting(now),
            failure_count: 0,
            first_attempt_at: now,
            last_attempt_at: now,
            last_error: None,
            recovers_at: None,
            expired_lease_count: 0,
            is_deferred: false,
            is_queued: false,
            failing_since: None,
        }
    }

    pub fn get_lease(&self) -> Option<Lease> {
        match self.phase {
            AttemptPhase::Calling(lease) => Some(lease),
            _ => None,
        }
    }

    pub fn is_held_by(&self, holder: u64) -> bool {
        self.get_lease().is_some_and(|lease| lease.holder == holder)
    }

    pub fn is_calling(&self) -> bool {
        self.get_lease().is_some()
    }

    /// Whether the target may be working on the request.
    pub fn is_in_flight(&self) -> bool {
        matches!(self.phase, AttemptPhase::Calling(_) | AttemptPhase::Confirming(_))
    }

    pub fn is_dead(&self) -> bool {
        self.phase == AttemptPhase::Dead
    }

    /// Whether the request is dead, or is being retried after an outage.
    pub fn is_dead_letter(&self) -> bool {
        self.is_dead() || self.recovers_at.is_some()
    }

    /// Whether an attempt is in flight, or another will follow.
    pub fn is_pending(&self) -> bool {
        !self.is_dead() || self.recovers_at.is_some()
    }

    /// Returns `None` while an attempt is in flight, or if none will follow.
    pub fn get_next_attempt_time(&self) -> Option<Timestamp> {
        match self.phase {
            AttemptPhase::Waiting(time) => Some(time),
            AttemptPhase::Dead => self.recovers_at,
            AttemptPhase::Calling(_) | AttemptPhase::Confirming(_) => None,
        }
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.get_next_attempt_time().is_some_and(|time| time <= now)
    }

    /// Acquires the lease if an attempt is due or the previous lease has expired.
    pub fn acquire_lease(
        &mut self,
        holder: u64,
        timeout: Duration,
        retry: &RetryPolicy,
        now: Timestamp,
    ) -> Option<Lease> {
        self.reclaim_expired_lease(retry, now);
        if self.is_due(now) {
            self.phase = AttemptPhase::Calling(Lease::new(holder, timeout, now));
            self.last_attempt_at = now;
        }
        self.get_lease().filter(|lease| lease.holder == holder)
    }

    /// For an attempt that makes several calls. Returns `None` if `holder` has lost the lease.
    pub fn renew_lease(&mut self, holder: u64, timeout: Duration, now: Timestamp) -> Option<Lease> {
        if !self.is_held_by(holder) {
            return None;
        }
        self.phase = AttemptPhase::Calling(Lease::new(holder, timeout, now));
        self.expired_lease_count = 0;
        self.get_lease()
    }

    /// Ends the lease at `now`. The caller must know that its holder has stopped.
    pub fn expire_lease(&mut self, now: Timestamp) {
        if let AttemptPhase::Calling(lease) = &mut self.phase {
            lease.expires_at = lease.expires_at.min(now);
        }
    }

    /// Releases an expired lease, and returns its expiry. This is not a failure of the target and
    /// uses no attempt, but `MAX_EXPIRED_LEASES` in a row make a dead letter.
    pub fn reclaim_expired_lease(&mut self, retry: &RetryPolicy, now: Timestamp) -> Option<Timestamp> {
        if retry.recovery_interval.is_none() {
            self.recovers_at = None;
        }
        let lease = self.get_lease().filter(|lease| lease.expires_at <= now)?;
        self.phase = AttemptPhase::Waiting(now);
        self.expired_lease_count += 1;
        if self.expired_lease_count >= MAX_EXPIRED_LEASES {
            self.phase = AttemptPhase::Dead;
            self.last_error = Some(format!("the worker stopped during each of {} attempts", self.expired_lease_count));
            let delay =
                retry.recovery_interval.and_then(|max_delay| get_crash_delay(self.expired_lease_count, max_delay));
            self.recovers_at = delay.map(|delay| now + delay);
        }
        Some(lease.expires_at)
    }

    /// Releases any lease and schedules the next call for `time`, without counting an attempt.
    pub fn reschedule(&mut self, time: Timestamp) {
        self.phase = AttemptPhase::Waiting(time);
    }

    /// Records that the call was accepted, and fails unless it is confirmed by `deadline`.
    pub fn await_confirmation(&mut self, deadline: Timestamp) {
        self.phase = AttemptPhase::Confirming(deadline);
        if self.is_deferred {
            self.last_error = None;
        }
        if self.failure_count == 0 {
            self.failing_since = None;
        }
        self.recovers_at = None;
        self.expired_lease_count = 0;
    }

    pub fn record_failure(&mut self, failure: &Failure, retry: &RetryPolicy, jitter_seed: u64, now: Timestamp) {
        self.last_error = Some(truncate_text(&failure.error));
        self.expired_lease_count = 0;
        self.is_deferred = failure.is_deferred();
        self.is_queued = matches!(failure.kind, FailureKind::Deferred { is_queued: true, .. });
        if !self.is_queued {
            self.failing_since.get_or_insert(now);
        }
        if let FailureKind::Deferred { until, .. } = failure.kind {
            self.reschedule(until);
            return;
        }

        self.failure_count += 1;
        self.recovers_at = None;
        let is_retryable = failure.kind != FailureKind::Permanent;
        let retry_after = failure.get_retry_after().unwrap_or_default();
        if is_retryable && self.failure_count < retry.attempts.get() {
            let backoff = ExponentialBackoff {
                initial_delay: retry.first_delay,
                multiplier: RETRY_MULTIPLIER,
                max_delay: retry.max_delay,
            };
            self.reschedule(now + backoff.get_jittered_delay(self.failure_count - 1, jitter_seed).max(retry_after));
            return;
        }
        self.phase = AttemptPhase::Dead;
        if is_retryable && failure.is_outage {
            self.recovers_at = retry.recovery_interval.map(|interval| now + interval.max(retry_after));
        }
    }

    /// The record's group key, if the request with `id` is a dead letter.
    pub fn get_dead_letter_key(&self, id: &str) -> Option<Key> {
        self.is_dead_letter().then(|| KeyRange::for_dead_letters().build_key(id))
    }

    pub fn get_schedule(&self) -> Schedule {
        match self.phase {
            AttemptPhase::Waiting(time) | AttemptPhase::Confirming(time) => Schedule::At(time),
            AttemptPhase::Calling(lease) => Schedule::LeaseExpiry(lease.expires_at),
            AttemptPhase::Dead => self.recovers_at.map_or(Schedule::Idle, Schedule::At),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const TIMEOUT: Duration = Duration::from_secs(10);

    fn fail_repeatedly(failure: &Failure, count: usize) -> Attempts {
        let mut attempts = Attempts::new(NOW);
        for _ in 0..count {
            attempts.record_failure(failure, &RetryPolicy::default(), 0, NOW);
        }
        attempts
    }

    #[test]
    fn lease_excludes_other_holders_until_it_expires() {
        let mut attempts = Attempts::new(NOW);
        let lease = attempts.acquire_lease(1, TIMEOUT, &RetryPolicy::default(), NOW).unwrap();
        assert_eq!(attempts.acquire_lease(2, TIMEOUT, &RetryPolicy::default(), NOW + TIMEOUT), None);
        assert!(attempts.acquire_lease(2, TIMEOUT, &RetryPolicy::default(), lease.expires_at).is_some());
        assert_eq!(attempts.failure_count, 0);
        assert_eq!(attempts.renew_lease(1, TIMEOUT, lease.expires_at), None);
    }

    #[test]
    fn only_an_outage_schedules_a_recovery_attempt() {
        assert!(!fail_repeatedly(&Failure::refused("400"), 4).is_dead());
        assert_eq!(fail_repeatedly(&Failure::refused("400"), 5).get_schedule(), Schedule::Idle);
        let recovery = Schedule::At(NOW + Duration::from_hours(1));
        assert_eq!(fail_repeatedly(&Failure::unavailable("503"), 5).get_schedule(), recovery);
    }

    #[test]
    fn deferral_uses_no_attempt() {
        let attempts = fail_repeatedly(&Failure::deferred("rate limit", NOW + TIMEOUT), 10);
        assert_eq!(attempts.failure_count, 0);
        assert_eq!(attempts.phase, AttemptPhase::Waiting(NOW + TIMEOUT));
    }

    #[test]
    fn consecutive_expired_leases_make_a_dead_letter() {
        let mut attempts = Attempts::new(NOW);
        let mut now = NOW;
        for holder in 0..MAX_EXPIRED_LEASES {
            now = attempts.acquire_lease(holder.into(), TIMEOUT, &RetryPolicy::default(), now).unwrap().expires_at;
        }
        assert_eq!(attempts.acquire_lease(99, TIMEOUT, &RetryPolicy::default(), now), None);
        assert_eq!(attempts.recovers_at, Some(now + INITIAL_CRASH_DELAY));
    }
}
