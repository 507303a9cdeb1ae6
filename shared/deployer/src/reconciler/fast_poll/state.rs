//! When an installation's recent pushes are polled.

use std::time::Duration;

use headsync_model::{InstallationId, Key, Task, get_duration_between};
use headsync_storage::{Record, Schedule, ScheduledRecord};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const MIN_POLL_INTERVAL: Duration = Duration::from_secs(2);
pub(super) const MAX_POLL_INTERVAL: Duration = Duration::from_secs(20);
const MAX_POLL_INTERVAL_WITHOUT_WEBHOOKS: Duration = Duration::from_secs(10);

/// Polling stops when no webhook has been lost for this long.
const LOSS_WINDOW: Duration = Duration::from_mins(20);

/// The rate of losses is estimated from this many of the latest.
const LOSS_SAMPLE_SIZE: usize = 6;

/// One query lists the repos of this many owners.
const MAX_OWNER_COUNT: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct FastPollState {
    /// When each of the latest pushes without a webhook was found, oldest first.
    loss_times: Vec<Timestamp>,
    /// Polling needs this many losses within `LOSS_WINDOW`.
    min_loss_count: usize,
    /// The source has no webhook. Each sweep extends this time, so polling ends once a webhook is configured.
    no_webhook_until: Option<Timestamp>,
    /// The accounts whose repos are listed, most recently pushed first.
    owners: Vec<String>,
    /// `None` while polling is stopped.
    next_poll_at: Option<Timestamp>,
    last_poll_at: Option<Timestamp>,
}

impl FastPollState {
    pub fn get_owners(&self) -> &[String] {
        &self.owners
    }

    pub fn record_loss(&mut self, owner: &str, found_at: Timestamp, min_loss_count: usize, now: Timestamp) {
        self.loss_times.retain(|time| now < *time + LOSS_WINDOW);
        self.loss_times.push(found_at);
        self.loss_times.drain(..self.loss_times.len().saturating_sub(LOSS_SAMPLE_SIZE));
        self.min_loss_count = min_loss_count;
        self.owners.retain(|other| other != owner);
        self.owners.insert(0, owner.into());
        self.owners.truncate(MAX_OWNER_COUNT);
        self.schedule_poll(now);
    }

    /// The webhook was late, and not lost. Otherwise polls that overtake webhooks would keep the polling running.
    pub fn retract_loss(&mut self, found_at: Timestamp, now: Timestamp) {
        self.loss_times.retain(|time| *time != found_at);
        if self.compute_interval(now).is_none() {
            self.next_poll_at = None;
        }
    }

    /// `owners` is ordered by the latest push, and may have duplicates.
    pub fn extend_without_webhook(&mut self, owners: &[&str], until: Timestamp, now: Timestamp) {
        self.owners.clear();
        for owner in owners {
            if self.owners.len() < MAX_OWNER_COUNT && !self.owners.iter().any(|other| other == owner) {
                self.owners.push((*owner).into());
            }
        }
        self.no_webhook_until = Some(until);
        self.schedule_poll(now);
    }

    /// If a poll is due, schedules the next one and returns the time since the previous one.
    pub fn start_poll(&mut self, now: Timestamp) -> Option<Duration> {
        if self.next_poll_at.is_none_or(|poll_at| now < poll_at) {
            return None;
        }
        self.next_poll_at = self.compute_interval(now).map(|interval| now + interval);
        self.next_poll_at?;
        let elapsed = self.last_poll_at.replace(now).map(|polled_at| get_duration_between(polled_at, now));
        Some(elapsed.map_or(MAX_POLL_INTERVAL, |elapsed| elapsed.min(MAX_POLL_INTERVAL)))
    }

    pub fn stop_polling(&mut self) {
        *self = Self::default();
    }

    fn schedule_poll(&mut self, now: Timestamp) {
        let poll_at = self.compute_interval(now).map(|interval| now + interval);
        self.next_poll_at = self.next_poll_at.into_iter().chain(poll_at).min();
    }

    /// In seconds, the square root of the mean time between losses. For a given number of requests, an interval that
    /// is proportional to that root minimizes the total staleness. `None` if polling should stop.
    fn compute_interval(&self, now: Timestamp) -> Option<Duration> {
        let recent_losses: Vec<_> = self.loss_times.iter().filter(|time| now < **time + LOSS_WINDOW).collect();
        let max_interval = if self.no_webhook_until.is_some_and(|until| now < until) {
            MAX_POLL_INTERVAL_WITHOUT_WEBHOOKS
        } else if recent_losses.len() >= self.min_loss_count.max(1) {
            MAX_POLL_INTERVAL
        } else {
            return None;
        };
        let Some(oldest_loss) = recent_losses.first() else { return Some(max_interval) };
        let mean_gap = get_duration_between(**oldest_loss, now).as_secs_f64() / recent_losses.len() as f64;
        // SQS delays a message by whole seconds.
        Some(Duration::from_secs_f64(mean_gap.sqrt().ceil()).clamp(MIN_POLL_INTERVAL, max_interval))
    }
}

impl Record for FastPollState {
    const IS_DERIVED: bool = true;

    fn get_schedule(&self) -> Schedule {
        self.next_poll_at.map_or(Schedule::Idle, Schedule::At)
    }

    fn get_expiry(&self) -> Option<Timestamp> {
        let last_use = self.loss_times.last().copied().max(self.no_webhook_until).max(self.last_poll_at);
        Some(last_use.unwrap_or_default() + 2 * LOSS_WINDOW)
    }
}

impl ScheduledRecord for FastPollState {
    type Id = InstallationId;

    fn build_key(id: &InstallationId) -> Key {
        Key::for_fast_poll(*id)
    }

    fn build_task(id: &InstallationId) -> Task {
        Task::PollRecentPushes { installation: *id }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp::UNIX_EPOCH;

    fn create_state(loss_count: u32, gap: Duration, min_loss_count: usize) -> (FastPollState, Timestamp) {
        let mut state = FastPollState::default();
        for time in (0..loss_count).map(|index| START + gap * index) {
            state.record_loss("acme", time, min_loss_count, time);
        }
        (state, START + gap * loss_count)
    }

    #[test]
    fn interval_is_the_square_root_of_the_gap_between_losses() {
        for (gap_seconds, expected_seconds) in [(1, 2), (25, 5), (144, 12), (900, 20)] {
            let (state, now) = create_state(10, Duration::from_secs(gap_seconds), 1);
            assert_eq!(state.compute_interval(now), Some(Duration::from_secs(expected_seconds)));
        }
    }

    #[test]
    fn polling_stops_after_the_loss_window() {
        let (mut state, _) = create_state(1, Duration::ZERO, 1);
        assert!(state.start_poll(START + LOSS_WINDOW - MAX_POLL_INTERVAL).is_some());
        assert_eq!(state.start_poll(START + LOSS_WINDOW), None);
        assert_eq!(state.get_schedule(), Schedule::Idle);
    }

    #[test]
    fn repeated_message_starts_no_second_poll() {
        let (mut state, now) = create_state(1, Duration::from_secs(5), 1);
        assert!(state.start_poll(now).is_some());
        assert_eq!(state.start_poll(now), None);
    }

    #[test]
    fn polling_starts_at_the_minimum_loss_count() {
        assert_eq!(create_state(2, Duration::from_secs(5), 3).0.get_schedule(), Schedule::Idle);
        assert_ne!(create_state(3, Duration::from_secs(5), 3).0.get_schedule(), Schedule::Idle);
    }
}
