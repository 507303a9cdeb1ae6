//! Decides whether a repo, a pull request or a rollout is stalled.

use std::time::Duration;

use headsync_deployer::deployment::Rollout;
use headsync_deployer::reconciler::{SweepStatus, TICK};
use headsync_deployer::repository::{PullState, RepoState};
use headsync_model::{RepoId, Stall, StallKind, format_relative_time};
use headsync_storage::{Attempts, Record, Schedule, Stored};
use jiff::Timestamp;

use crate::site_status::{SiteState, SiteStatus};

/// Why the head of a repo's branches, or of a pull request, may be out of date.
pub(super) struct RefStall {
    pub stall: Stall,
    /// An update is stored and unprocessed, so the sites are known to be behind.
    pub has_update: bool,
    /// The repo's name, for the row of a repo that has no rollout yet.
    pub repo_name: Option<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct StallDetector {
    pub now: Timestamp,
    /// How long work may be overdue, or a stall may last, before it counts. It is shorter than a tick,
    /// so that a stall which one tick records is counted by the next.
    grace_period: Duration,
}

impl StallDetector {
    pub(super) fn new(sweep_interval: Duration, now: Timestamp) -> Self {
        Self { now, grace_period: (sweep_interval.min(TICK) / 2).max(Duration::from_secs(1)) }
    }

    pub fn get_grace_period(&self) -> Duration {
        self.grace_period
    }

    pub fn is_past_grace_period(&self, since: Timestamp) -> bool {
        since + self.grace_period <= self.now
    }

    pub(super) fn detect_repo_stall(
        &self,
        source_label: &str,
        repo: RepoId,
        stored: &Stored<RepoState>,
        due_at: Option<Timestamp>,
        sweeps: &SweepStatus,
    ) -> Option<RefStall> {
        let state = &stored.record;
        let last_push_time = state.get_last_push_time();
        // Under constant pushes the inbox is never empty, so `due_at` alone would grow old.
        if let Some(stall) =
            self.detect_unread_update(source_label, stored, due_at.max(last_push_time), state.get_read_failure())
        {
            return Some(RefStall { stall, has_update: true, repo_name: state.find_name(&stored.inbox) });
        }
        let stall = sweeps.find_stall(state.get_installation(), repo, last_push_time)?.clone();
        Some(RefStall { stall, has_update: false, repo_name: None })
    }

    pub(super) fn detect_pull_stall(
        &self,
        source_label: &str,
        stored: &Stored<PullState>,
        due_at: Option<Timestamp>,
    ) -> Option<RefStall> {
        let stall = self.detect_unread_update(source_label, stored, due_at, stored.record.get_read_failure())?;
        Some(RefStall { stall, has_update: true, repo_name: None })
    }

    fn detect_unread_update<T: Record>(
        &self,
        source_label: &str,
        stored: &Stored<T>,
        due_at: Option<Timestamp>,
        read_failure: Option<&Stall>,
    ) -> Option<Stall> {
        let pending_since = match stored.record.get_schedule() {
            Schedule::At(time) if stored.inbox.events.is_empty() => Some(time),
            Schedule::Idle if stored.inbox.events.is_empty() => None,
            _ => due_at,
        };
        let overdue =
            pending_since.and_then(|since| self.detect_overdue_work(&format!("an update from {source_label}"), since));
        overdue.or(read_failure.cloned())
    }

    fn detect_overdue_work(&self, work: &str, due_at: Timestamp) -> Option<Stall> {
        if !self.is_past_grace_period(due_at) {
            return None;
        }
        let age = format_relative_time(due_at, self.now);
        let cause = format!("{work} was due {age}, and no worker has finished it: check the workers and the queue");
        Some(Stall::new(StallKind::Workers, due_at, cause))
    }

    /// `status` is the row of `rollout`, and `due_at` is its entry in the due index.
    pub(super) fn detect_rollout_stall(
        &self,
        rollout: &Rollout,
        status: &SiteStatus,
        due_at: Option<Timestamp>,
    ) -> Option<Stall> {
        let detect_overdue_step = |work| {
            let (Schedule::At(time) | Schedule::LeaseExpiry(time)) = rollout.get_schedule() else { return None };
            self.detect_overdue_work(work, Some(time).max(due_at).max(rollout.get_last_event_time())?)
        };
        match status.state {
            SiteState::Paused => {
                let has_expired = status.hold.as_ref().is_some_and(|hold| hold.is_expired(self.now));
                return if has_expired { detect_overdue_step("the end of the pause") } else { None };
            }
            SiteState::Unreachable | SiteState::Dead => return None,
            SiteState::Blocked if let Some(stall) = detect_overdue_step("the policy's next evaluation") => {
                return Some(stall);
            }
            _ => {}
        }
        let Some(behind_since) = status.behind_since else {
            let detail = status.detail.as_deref().unwrap_or_default();
            return status.drifted_since.map(|since| Stall::new(StallKind::Drift, since, detail));
        };
        if let Some(stall) = detect_overdue_step("the deploy's next step") {
            return Some(stall);
        }
        let since = status.hold.as_ref().map_or(behind_since, |hold| hold.since.max(behind_since));
        if let Some(error) = rollout.get_verification_error().or(rollout.get_planning_error()) {
            return Some(Stall::new(StallKind::Source, since, error));
        }
        if let Some((failing_since, cause)) = find_target_failure(rollout) {
            return Some(Stall::new(StallKind::Target, failing_since.max(since), cause));
        }
        if rollout.requires_teardown() {
            return None;
        }
        let cause = format!("the rollback to {} is not live yet", rollout.get_pin()?.as_short_str());
        Some(Stall::new(StallKind::Rollback, since, cause))
    }
}

/// Returns when the target first failed, also for an earlier commit, and the latest cause.
fn find_target_failure(rollout: &Rollout) -> Option<(Timestamp, String)> {
    let (attempts, superseded) = (rollout.get_attempts(), rollout.get_superseded_failures());
    if let Some(attempts) = attempts
        && let Some(cause) = describe_target_stall(rollout, attempts)
    {
        let since = superseded.map(|failures| failures.since).or(attempts.failing_since);
        return Some((since.unwrap_or(attempts.first_attempt_at), cause));
    }
    let current_count = attempts.map_or(0, |attempts| attempts.failure_count);
    let failures = superseded.filter(|failures| failures.failure_count.saturating_add(current_count) > 1)?;
    Some((failures.since, failures.last_error.clone()))
}

/// An attempt that is running or queued is a stall only after repeated failures.
fn describe_target_stall(rollout: &Rollout, attempts: &Attempts) -> Option<String> {
    let is_in_progress =
        attempts.is_in_flight() || attempts.is_queued || (rollout.is_mid_sync() && !attempts.is_deferred);
    if !is_in_progress {
        return attempts.last_error.clone();
    }
    if attempts.failure_count <= 1 {
        return None;
    }
    match &attempts.last_error {
        // A deferral overwrites `last_error` with its own reason.
        Some(error) if !attempts.is_deferred => Some(error.clone()),
        _ => Some(format!("{} attempts have failed", attempts.failure_count)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    #[test]
    fn grace_period_is_half_an_interval_between_one_and_thirty_seconds() {
        for (interval_ms, grace_ms) in [(200, 1000), (10_000, 5000), (600_000, 30_000)] {
            let detector = StallDetector::new(Duration::from_millis(interval_ms), NOW);
            let detect_after = |age_ms| detector.detect_overdue_work("work", NOW - Duration::from_millis(age_ms));
            assert_eq!(detect_after(grace_ms - 1), None);
            assert_eq!(detect_after(grace_ms).unwrap().kind, StallKind::Workers);
        }
    }

    #[test]
    fn queued_attempt_is_a_stall_only_after_two_failures() {
        let mut attempts = Attempts::new(NOW);
        attempts.failure_count = 1;
        attempts.last_error = Some("500".into());
        let describe = |attempts: &Attempts| describe_target_stall(&Rollout::default(), attempts);
        assert_eq!(describe(&attempts).as_deref(), Some("500"));
        attempts.is_queued = true;
        assert_eq!(describe(&attempts), None);
        attempts.failure_count = 2;
        assert_eq!(describe(&attempts).as_deref(), Some("500"));
        attempts.is_deferred = true;
        assert_eq!(describe(&attempts).as_deref(), Some("2 attempts have failed"));
    }
}
