//! The statuses of one rollout that have not been published, and their transitions.

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::time::Duration;

use headsync_config::{ReportKind, RetryPolicy};
use headsync_model::{Failure, Key, RolloutId, Task};
use headsync_source::{StatusReport, StatusState};
use headsync_storage::{Attempts, Lease, Record, Schedule, ScheduledRecord};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::comment_state::PendingComment;
use super::update::StatusUpdate;

/// Covers one read and one write, each of which may first need a new access token.
const TIMEOUT: Duration = Duration::from_mins(1);

/// About one day in total, which outlasts an outage.
const RETRY: RetryPolicy = RetryPolicy {
    attempts: NonZeroU32::new(100).unwrap(),
    first_delay: Duration::from_secs(10),
    max_delay: Duration::from_mins(15),
    recovery_interval: None,
};

/// Shorter than the retention of a closed preview's rollout, whose history `last_history_index` refers to.
const RETENTION: Duration = Duration::from_hours(30 * 24);

/// Beyond this backlog, the oldest deploys with no attempted write are dropped.
const MAX_ENTRIES: usize = 20;

/// The latest status of one deploy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct StatusEntry {
    #[serde(rename = "news")]
    pub update: StatusUpdate,
    #[serde(rename = "told")]
    published_state: Option<StatusState>,
    /// A write has been started, so the source may show the deploy.
    #[serde(rename = "is_tried")]
    pub is_attempted: bool,
    #[serde(rename = "deployment")]
    pub deployment_id: Option<u64>,
}

impl StatusEntry {
    fn is_unpublished(&self) -> bool {
        self.published_state != Some(self.update.status.state)
    }

    fn is_active_preview_deployment(&self) -> bool {
        let StatusUpdate { destination, status, .. } = &self.update;
        destination.is_preview && destination.form == ReportKind::Deployment && status.state == StatusState::Success
    }
}

pub(super) struct StatusWrite {
    /// As it was before this attempt.
    pub entry: StatusEntry,
    pub lease: Lease,
}

pub(super) enum WriteOutcome {
    /// The rate limiter reserved a slot at this time.
    Delayed(Timestamp),
    DeploymentCreated(u64),
    StatusPublished,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PendingStatuses {
    #[serde(rename = "heard")]
    last_history_index: u64,
    #[serde(rename = "heard_at")]
    updated_at: Timestamp,
    /// Oldest first. An entry stays until its final state is published.
    #[serde(rename = "items")]
    entries: VecDeque<StatusEntry>,
    /// The attempts at the next write.
    attempts: Option<Attempts>,
    /// The rate limiter has reserved a slot for the next write.
    pub(super) has_slot: bool,
    /// Present for a preview whose site posts comments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) comment: Option<PendingComment>,
}

impl PendingStatuses {
    pub(super) fn add_update(&mut self, update: &StatusUpdate, now: Timestamp) {
        if update.history_index <= self.last_history_index {
            return;
        }
        if update.status.state == StatusState::Success {
            self.deactivate_deployments(update.history_index, now);
        }
        self.last_history_index = update.history_index;
        self.updated_at = now;
        let update = update.clone();
        match self.entries.iter_mut().find(|entry| entry.update.destination == update.destination) {
            Some(entry) => entry.update = update,
            None => self.entries.push_back(StatusEntry {
                update,
                published_state: None,
                is_attempted: false,
                deployment_id: None,
            }),
        }
        self.drop_unattempted_entries();
        self.schedule_next_write(now);
    }

    /// Ends a preview's Deployments that precede `before_index`. GitHub does not end transient ones itself.
    pub(super) fn deactivate_deployments(&mut self, before_index: u64, now: Timestamp) {
        for entry in &mut self.entries {
            if entry.is_active_preview_deployment() && entry.update.history_index < before_index {
                let description = "No longer deployed".into();
                entry.update.status =
                    StatusReport { state: StatusState::Superseded, description, build_url: None, site_url: None };
            }
        }
        self.schedule_next_write(now);
    }

    pub(super) fn set_comment(&mut self, version: u64, body: &str, now: Timestamp) {
        if self.comment.get_or_insert_default().try_set_body(version, body, now) {
            self.updated_at = now;
        }
    }

    pub(super) fn expire_lease(&mut self, now: Timestamp) {
        if let Some(comment) = &mut self.comment {
            comment.expire_lease(now);
        }
        if let Some(attempts) = &mut self.attempts {
            attempts.expire_lease(now);
        }
    }

    /// Acquires the lease for the next write, if one is due.
    pub(super) fn begin_write(&mut self, holder: u64, now: Timestamp) -> Option<StatusWrite> {
        let attempts = self.attempts.as_mut()?;
        // A status write does not crash workers, and no operator would retry its dead letter.
        attempts.expired_lease_count = 0;
        let lease = attempts.acquire_lease(holder, TIMEOUT, &RETRY, now)?;
        let Some(entry) = self.entries.iter_mut().find(|entry| entry.is_unpublished()) else {
            self.attempts = None;
            return None;
        };
        let write = StatusWrite { entry: entry.clone(), lease };
        entry.is_attempted = true;
        // The write may replace the published state, which then has to be written again if the deploy returns to it.
        entry.published_state = None;
        Some(write)
    }

    pub(super) fn finish_write(
        &mut self,
        write: &StatusWrite,
        outcome: &Result<WriteOutcome, Failure>,
        now: Timestamp,
    ) {
        let holder = write.lease.holder;
        let written = &write.entry.update;
        let Some(attempts) = self.attempts.as_mut().filter(|attempts| attempts.is_held_by(holder)) else { return };
        let Some(entry) = self.entries.iter_mut().find(|entry| entry.update.destination == written.destination) else {
            return;
        };
        self.has_slot = matches!(outcome, Ok(WriteOutcome::Delayed(_)));
        match outcome {
            Ok(WriteOutcome::Delayed(slot)) => {
                entry.is_attempted = write.entry.is_attempted;
                attempts.reschedule(*slot);
                return;
            }
            Ok(WriteOutcome::DeploymentCreated(id)) => entry.deployment_id = Some(*id),
            Ok(WriteOutcome::StatusPublished) => entry.published_state = Some(written.status.state),
            Err(failure) => {
                attempts.record_failure(failure, &RETRY, holder, now);
                if !attempts.is_dead() {
                    return;
                }
                // The write is abandoned, so that later statuses are not blocked.
                entry.published_state = Some(written.status.state);
            }
        }
        self.attempts = None;
        self.schedule_next_write(now);
    }

    /// Drops the entries that the source has never shown, if they are superseded or exceed `MAX_ENTRIES`.
    fn drop_unattempted_entries(&mut self) {
        let mut excess_count = self.entries.len().saturating_sub(MAX_ENTRIES);
        self.entries.retain(|entry| {
            if entry.is_attempted {
                return true;
            }
            if excess_count > 0 {
                excess_count -= 1;
                return false;
            }
            entry.update.status.state != StatusState::Superseded
        });
    }

    fn schedule_next_write(&mut self, now: Timestamp) {
        self.entries.retain(|entry| {
            entry.is_unpublished()
                || entry.is_active_preview_deployment()
                || entry.update.status.state == StatusState::Pending
        });
        if self.entries.iter().any(StatusEntry::is_unpublished) {
            self.attempts.get_or_insert_with(|| Attempts::new(now));
        }
    }
}

impl Record for PendingStatuses {
    fn get_schedule(&self) -> Schedule {
        let status_schedule = self.attempts.as_ref().map_or(Schedule::Idle, Attempts::get_schedule);
        let comment_schedule = self.comment.as_ref().map_or(Schedule::Idle, PendingComment::get_schedule);
        std::cmp::min_by_key(status_schedule, comment_schedule, |schedule| match schedule {
            Schedule::At(time) | Schedule::LeaseExpiry(time) => *time,
            Schedule::Idle | Schedule::InProgress => Timestamp::MAX,
        })
    }

    fn get_expiry(&self) -> Option<Timestamp> {
        (self.entries.is_empty() && self.get_schedule() == Schedule::Idle).then(|| self.updated_at + RETENTION)
    }
}

impl ScheduledRecord for PendingStatuses {
    type Id = RolloutId;

    fn build_key(id: &RolloutId) -> Key {
        Key::for_commit_status(id)
    }

    fn build_task(id: &RolloutId) -> Task {
        Task::PublishStatus(id.clone())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::commit_status::update::{DeployState, StatusDestination};

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn add_state(statuses: &mut PendingStatuses, history_index: u64, state: DeployState) {
        let fields = json!({ "form": ReportKind::Status, "name": "docs", "deploy": "1", "sha": "a".repeat(40), "is_preview": false });
        let destination: StatusDestination = serde_json::from_value(fields).unwrap();
        statuses.add_update(&destination.build_update(history_index, state, None), NOW);
    }

    fn publish_next(statuses: &mut PendingStatuses) -> Option<StatusState> {
        let write = statuses.begin_write(1, NOW)?;
        statuses.finish_write(&write, &Ok(WriteOutcome::StatusPublished), NOW);
        Some(write.entry.update.status.state)
    }

    #[test]
    fn repeated_older_update_does_not_replace_a_newer_one() {
        let mut statuses = PendingStatuses::default();
        add_state(&mut statuses, 2, DeployState::Live);
        add_state(&mut statuses, 1, DeployState::Pending);
        assert_eq!(publish_next(&mut statuses), Some(StatusState::Success));
        assert_eq!(publish_next(&mut statuses), None);
    }

    #[test]
    fn state_that_returns_during_a_write_is_published_again() {
        let mut statuses = PendingStatuses::default();
        add_state(&mut statuses, 1, DeployState::Live);
        let write = statuses.begin_write(1, NOW).unwrap();
        add_state(&mut statuses, 2, DeployState::Pending);
        statuses.finish_write(&write, &Ok(WriteOutcome::StatusPublished), NOW);

        let write = statuses.begin_write(1, NOW).unwrap();
        add_state(&mut statuses, 3, DeployState::Live);
        statuses.finish_write(&write, &Ok(WriteOutcome::StatusPublished), NOW);
        assert_eq!(publish_next(&mut statuses), Some(StatusState::Success));
    }

    #[test]
    fn superseded_deploy_is_published_only_if_its_pending_state_was() {
        for (is_pending_published, expected) in [(true, Some(StatusState::Superseded)), (false, None)] {
            let mut statuses = PendingStatuses::default();
            add_state(&mut statuses, 1, DeployState::Pending);
            if is_pending_published {
                publish_next(&mut statuses);
            }
            add_state(&mut statuses, 2, DeployState::Superseded);
            assert_eq!(publish_next(&mut statuses), expected);
        }
    }
}
