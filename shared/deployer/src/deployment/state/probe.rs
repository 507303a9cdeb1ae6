//! What the probe has found outside of a deploy: the next deploy's baseline, drift, and a rebuild's effect.

use std::time::Duration;

use headsync_model::truncate_text;
use jiff::Timestamp;

use crate::deployment::state::baseline::{Baseline, RebuildCheck};
use crate::deployment::state::stored::StoredRollout;

/// A page that cannot be read in this many consecutive sweeps counts as drift.
const MAX_PROBE_FAILURES: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ProbeState {
    /// The page as it was read for the deploy that is about to begin.
    baseline: Option<Baseline>,
    /// Since when the page has not contained the deployed commit.
    drifted_since: Option<Timestamp>,
    /// Why the page cannot be read, if that is the cause of the drift.
    last_error: Option<String>,
    failure_count: u32,
    rebuild_check: Option<RebuildCheck>,
}

impl ProbeState {
    pub fn get_baseline(&self) -> Option<&Baseline> {
        self.baseline.as_ref()
    }

    pub fn get_drifted_since(&self) -> Option<Timestamp> {
        self.drifted_since
    }

    pub fn get_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    pub fn get_rebuild_poll_time(&self) -> Option<Timestamp> {
        self.rebuild_check.as_ref()?.get_poll_time()
    }

    pub fn has_rebuild_check(&self) -> bool {
        self.rebuild_check.is_some()
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }

    pub fn set_baseline(&mut self, baseline: Baseline) {
        self.baseline = Some(baseline);
    }

    pub fn take_baseline(&mut self) -> Option<Baseline> {
        self.baseline.take()
    }

    pub fn begin_rebuild_check(&mut self, old_digest: Option<u64>, now: Timestamp) {
        self.rebuild_check = Some(RebuildCheck::new(old_digest, now));
    }

    pub fn end_rebuild_check(&mut self) {
        self.rebuild_check = None;
    }

    pub fn try_begin_rebuild_poll(&mut self, built_at: Timestamp, timeout: Duration, now: Timestamp) -> bool {
        self.rebuild_check.as_mut().is_some_and(|check| check.try_begin_poll(built_at, timeout, now))
    }

    /// Returns whether `digest` confirms the rebuild, which ends the check.
    pub fn apply_rebuild_digest(&mut self, digest: u64) -> bool {
        let is_confirmed = self.rebuild_check.as_mut().is_some_and(|check| check.apply_polled_digest(digest));
        if is_confirmed {
            self.end_rebuild_check();
        }
        is_confirmed
    }

    /// A sweep read a page that contains the deployed commit.
    pub fn record_matching_page(&mut self, digest: u64, now: Timestamp) {
        self.failure_count = 0;
        self.drifted_since = None;
        self.last_error = None;
        if let Some(check) = &mut self.rebuild_check {
            check.apply_sweep_digest(digest, now);
        }
    }

    /// A sweep read a page that lacks the deployed commit.
    pub fn record_mismatching_page(&mut self) {
        self.failure_count = 0;
        self.end_rebuild_check();
    }

    /// A sweep could not read the page. Returns whether that now counts as drift.
    pub fn record_failure(&mut self) -> bool {
        self.failure_count = MAX_PROBE_FAILURES.min(self.failure_count + 1);
        self.failure_count == MAX_PROBE_FAILURES
    }

    pub fn record_drift(&mut self, error: Option<&str>, now: Timestamp) {
        self.last_error = error.map(truncate_text);
        self.drifted_since.get_or_insert(now);
    }

    pub(super) fn take_from(stored: &mut StoredRollout) -> Self {
        Self {
            baseline: stored.baseline.take(),
            drifted_since: stored.drifted_since,
            last_error: stored.probe_error.take(),
            failure_count: stored.probe_failure_count,
            rebuild_check: stored.rebuild_check.take(),
        }
    }

    pub(super) fn write_to(self, stored: &mut StoredRollout) {
        let Self { baseline, drifted_since, last_error, failure_count, rebuild_check } = self;
        stored.baseline = baseline;
        stored.drifted_since = drifted_since;
        stored.probe_error = last_error;
        stored.probe_failure_count = failure_count;
        stored.rebuild_check = rebuild_check;
    }
}
