//! The exclusive right to make one call.

use std::time::Duration;

use headsync_model::Failure;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A lease exceeds its call's timeout by this margin, which covers store writes and clock skew.
const LEASE_MARGIN: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    /// A random number that identifies the worker's attempt.
    pub holder: u64,
    #[serde(rename = "until")]
    pub expires_at: Timestamp,
}

impl Lease {
    pub fn new(holder: u64, timeout: Duration, now: Timestamp) -> Self {
        Self { holder, expires_at: now + timeout + LEASE_MARGIN }
    }

    /// Whether a call with `timeout` that starts at `now` ends before the lease expires.
    pub fn covers_call(&self, timeout: Duration, now: Timestamp) -> bool {
        now + timeout + LEASE_MARGIN / 2 <= self.expires_at
    }

    /// Returns a deferred failure if a call with `timeout` could end after the lease expires.
    pub fn check_call(&self, timeout: Duration, now: Timestamp) -> Result<(), Failure> {
        if self.covers_call(timeout, now) {
            Ok(())
        } else {
            Err(Failure::deferred("the worker's lease would expire before the call's timeout", now))
        }
    }
}
