//! The stored state of one diff, which the sites of a monorepo share.

use std::time::Duration;

use headsync_model::truncate_text;
use headsync_source::{ApiCallError, ReadBackoff};
use headsync_storage::{Blob, Lease, PollInterval, Record};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::error::PlanError;
use super::tree_walk::TreeWalk;

pub(super) const DIFF_RETENTION: Duration = Duration::from_hours(3);
const LEASE_TIMEOUT: Duration = Duration::from_secs(45);

/// For a worker that finds the lease held by another.
const POLL_INTERVAL: PollInterval =
    PollInterval { age_divisor: 4, min_delay: Duration::from_millis(50), max_delay: Duration::MAX };

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DiffState {
    pub(super) walk: Option<Blob<TreeWalk>>,
    is_done: bool,
    lease: Option<Lease>,
    #[serde(rename = "touched_at")]
    updated_at: Timestamp,
    backoff: ReadBackoff,
    #[serde(rename = "error")]
    last_error: Option<String>,
}

impl Record for DiffState {
    fn get_expiry(&self) -> Option<Timestamp> {
        Some(self.updated_at + DIFF_RETENTION)
    }
}

impl DiffState {
    /// Acquires the lease, which a finished walk does not need.
    pub(super) fn acquire_lease(&mut self, holder: u64, now: Timestamp) -> Result<(), PlanError> {
        if self.updated_at + DIFF_RETENTION <= now {
            *self = Self::default();
        }
        if self.is_done {
            return Ok(());
        }
        if self.lease.is_some_and(|lease| now < lease.expires_at && lease.holder != holder) {
            return Err(PlanError::Pending {
                retry_at: now + POLL_INTERVAL.get_delay(self.updated_at, now),
                last_error: None,
            });
        }
        if let Some(retry_at) = self.backoff.get_retry_time().filter(|retry_at| now < *retry_at) {
            return Err(PlanError::Pending { retry_at, last_error: self.last_error.clone() });
        }
        self.lease = Some(Lease::new(holder, LEASE_TIMEOUT, now));
        self.updated_at = now;
        Ok(())
    }

    /// Records the `walk` after a time slice, and releases the lease. `error` is what ended the slice early.
    pub(super) fn save_progress(
        &mut self,
        walk: &Blob<TreeWalk>,
        is_done: bool,
        error: Option<&ApiCallError>,
        now: Timestamp,
    ) -> Result<(), PlanError> {
        let mut backoff = ReadBackoff::default();
        let mut retry_at = now;
        if let Some(error) = error {
            backoff = self.backoff.clone();
            retry_at = backoff.record_failure(error, now);
        }
        let last_error = error.map(|error| truncate_text(&error.to_string()));
        if !self.is_done {
            *self = Self {
                walk: Some(walk.clone()),
                is_done,
                lease: None,
                updated_at: now,
                backoff,
                last_error: last_error.clone(),
            };
        }
        if is_done { Ok(()) } else { Err(PlanError::Pending { retry_at, last_error }) }
    }
}
