//! Why an outgoing request failed, and what that means for its retries.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The limit on a target's `Retry-After`.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(24);

/// The delay after headsync's own store or queue has failed during an attempt.
const INTERNAL_ERROR_DELAY: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// Shown to operators, so it contains no secret and no URL.
    pub error: String,
    pub kind: FailureKind,
    /// The target was unreachable or overloaded, so the same request may succeed later.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_outage: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The target did not perform the work.
    Refused { retry_after: Option<Duration> },
    /// The target may still be performing the work.
    Unknown,
    /// The request must not be retried.
    #[serde(rename = "final")]
    Permanent,
    /// The cause was not the target, so this does not count as an attempt.
    Deferred {
        until: Timestamp,
        /// The request waits for other work to finish, so the deferral is not a fault.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_queued: bool,
    },
}

impl FailureKind {
    /// The kind that represents both failures. Work is abandoned only if all of its failures are permanent.
    pub fn combine(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |kind| match kind {
            Self::Permanent | Self::Deferred { .. } => 0,
            Self::Refused { retry_after: None } => 1,
            Self::Unknown => 2,
            Self::Refused { retry_after: Some(_) } => 3,
        })
    }
}

impl Failure {
    pub fn refused(error: impl ToString) -> Self {
        Self { error: error.to_string(), kind: FailureKind::Refused { retry_after: None }, is_outage: false }
    }

    /// The request did not reach the target.
    pub fn unavailable(error: impl ToString) -> Self {
        Self { is_outage: true, ..Self::refused(error) }
    }

    pub fn deferred(error: impl ToString, until: Timestamp) -> Self {
        Self { kind: FailureKind::Deferred { until, is_queued: false }, ..Self::refused(error) }
    }

    /// A deferral behind other work, which is not reported as a stall.
    pub fn queued(cause: impl ToString, until: Timestamp) -> Self {
        Self { kind: FailureKind::Deferred { until, is_queued: true }, ..Self::refused(cause) }
    }

    /// A failure of headsync itself, which uses no attempt.
    pub fn internal(error: impl ToString, now: Timestamp) -> Self {
        Self::deferred(error, now + INTERNAL_ERROR_DELAY)
    }

    pub fn permanent(error: impl ToString) -> Self {
        Self { kind: FailureKind::Permanent, ..Self::refused(error) }
    }

    pub fn unknown(error: impl ToString) -> Self {
        Self { error: error.to_string(), kind: FailureKind::Unknown, is_outage: true }
    }

    pub fn is_deferred(&self) -> bool {
        matches!(self.kind, FailureKind::Deferred { .. })
    }

    /// The delay that the target requested, if any.
    pub fn get_retry_after(&self) -> Option<Duration> {
        let FailureKind::Refused { retry_after } = self.kind else { return None };
        retry_after.map(|delay| delay.min(MAX_RETRY_AFTER))
    }

    /// Keeps the error of `self`. One outage among the two is enough for a recovery attempt.
    pub fn combine(self, other: &Self) -> Self {
        Self { kind: self.kind.combine(other.kind), is_outage: self.is_outage || other.is_outage, ..self }
    }
}
