//! The limiter's record, and its transitions.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use headsync_config::Limit;
use headsync_model::{Key, Task};
use headsync_storage::{Record, Schedule, ScheduledRecord};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// How long a slot is reserved for the rollout at the head of the queue.
const RESERVATION_TIMEOUT: Duration = Duration::from_secs(90);

/// A call has to start within this time after its slot is claimed.
pub(super) const START_TIMEOUT: Duration = Duration::from_secs(15);

/// With no concurrency limit, a slot is kept only until its rollout has stored the grant.
const RATE_ONLY_RETENTION: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LimiterState {
    /// The limit of the site that made the latest request.
    limit: Limit,
    /// By permit id.
    #[serde(rename = "holders")]
    slots: BTreeMap<u64, Slot>,
    /// The starts within the rate's period, oldest first.
    #[serde(rename = "starts")]
    start_times: VecDeque<Timestamp>,
    /// `None` while no permit is queued.
    #[serde(rename = "opens_at")]
    next_grant_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Slot {
    #[serde(rename = "until")]
    expires_at: Timestamp,
    /// `None` while the slot is only reserved.
    start_by: Option<Timestamp>,
}

impl Record for LimiterState {
    fn get_schedule(&self) -> Schedule {
        self.next_grant_at.map_or(Schedule::Idle, Schedule::At)
    }
}

impl ScheduledRecord for LimiterState {
    type Id = u64;

    fn build_key(id: &u64) -> Key {
        Key::for_limiter(*id)
    }

    fn build_task(id: &u64) -> Task {
        Task::GrantPermits { limiter: *id }
    }
}

impl LimiterState {
    /// Removes expired slots and starts, and returns how many more permits can be granted.
    pub(super) fn refresh_capacity(&mut self, now: Timestamp) -> usize {
        let period = self.limit.rate.map(|rate| rate.period).unwrap_or_default();
        self.slots.retain(|_, slot| now < slot.expires_at);
        self.start_times.retain(|start| now < *start + period);
        let reserved_count = self.slots.values().filter(|slot| slot.start_by.is_none()).count();
        let free_builds = self.limit.concurrency.map(|limit| limit.saturating_sub(self.slots.len()));
        let free_starts =
            self.limit.rate.map(|rate| rate.start_count.saturating_sub(self.start_times.len() + reserved_count));
        free_builds.into_iter().chain(free_starts).min().unwrap_or(1)
    }

    /// Returns the deadline for starting the call, or `None` if the permit has to queue. After the
    /// start, the slot is held for at most `max_duration`.
    pub(super) fn claim_slot(
        &mut self,
        permit_id: u64,
        limit: &Limit,
        max_duration: Duration,
        now: Timestamp,
    ) -> Option<Timestamp> {
        self.limit.clone_from(limit);
        let has_capacity = self.refresh_capacity(now) > 0 && !self.has_waiters();
        let start_by = match self.slots.get(&permit_id) {
            Some(Slot { start_by: Some(start_by), .. }) if now < *start_by => Some(*start_by),
            None if !has_capacity => None,
            _ => {
                let start_by = now + START_TIMEOUT;
                let expires_at =
                    if limit.concurrency.is_some() { start_by + max_duration } else { now + RATE_ONLY_RETENTION };
                self.start_times.push_back(now);
                self.slots.insert(permit_id, Slot { expires_at, start_by: Some(start_by) });
                Some(start_by)
            }
        };
        self.schedule_grant(self.has_waiters(), now);
        start_by
    }

    pub(super) fn add_waiter(&mut self, now: Timestamp) {
        self.schedule_grant(true, now);
    }

    /// Reserves slots for a prefix of the queue `permit_ids`, and returns the length of that prefix.
    pub(super) fn reserve_slots(&mut self, permit_ids: &[u64], now: Timestamp) -> usize {
        let mut reserved_count = 0;
        for permit_id in permit_ids {
            if self.refresh_capacity(now) > 0 {
                self.slots.entry(*permit_id).or_insert(Slot { expires_at: now + RESERVATION_TIMEOUT, start_by: None });
            }
            if !self.slots.contains_key(permit_id) {
                break;
            }
            reserved_count += 1;
        }
        self.schedule_grant(!permit_ids.is_empty(), now);
        reserved_count
    }

    /// For a stale ticket, whose rollout will not claim the slot.
    pub(super) fn cancel_reservation(&mut self, permit_id: u64, now: Timestamp) {
        self.slots.retain(|id, slot| *id != permit_id || slot.start_by.is_some());
        self.schedule_grant(self.has_waiters(), now);
    }

    pub(super) fn release_slot(&mut self, permit_id: u64, release_at: Timestamp, now: Timestamp) {
        if let Some(slot) = self.slots.get_mut(&permit_id) {
            slot.expires_at = slot.expires_at.min(release_at);
        }
        self.schedule_grant(self.has_waiters(), now);
    }

    fn has_waiters(&self) -> bool {
        self.next_grant_at.is_some()
    }

    fn schedule_grant(&mut self, has_waiters: bool, now: Timestamp) {
        let has_capacity = self.refresh_capacity(now) > 0;
        let rate_frees_at = self.start_times.front().zip(self.limit.rate).map(|(start, rate)| *start + rate.period);
        let capacity_frees_at = self.slots.values().map(|slot| slot.expires_at).chain(rate_frees_at).min();
        let grant_at = match capacity_frees_at {
            Some(time) if !has_capacity => time,
            _ => self.next_grant_at.map_or(now, |time| time.min(now)),
        };
        self.next_grant_at = has_waiters.then_some(grant_at);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const MAX_DURATION: Duration = Duration::from_secs(100);

    fn claim_single_slot(state: &mut LimiterState, permit_id: u64) -> bool {
        state.claim_slot(permit_id, &Limit { concurrency: Some(1), ..Limit::default() }, MAX_DURATION, NOW).is_some()
    }

    #[test]
    fn full_limiter_schedules_a_grant_for_the_earliest_expiry() {
        let mut state = LimiterState::default();
        assert!(claim_single_slot(&mut state, 1));
        assert!(!claim_single_slot(&mut state, 2));
        state.add_waiter(NOW);
        assert_eq!(state.get_schedule(), Schedule::At(NOW + START_TIMEOUT + MAX_DURATION));
    }

    #[test]
    fn released_slot_goes_to_the_queue_and_not_to_a_new_request() {
        let mut state = LimiterState::default();
        claim_single_slot(&mut state, 1);
        state.add_waiter(NOW);
        state.release_slot(1, NOW, NOW);
        assert!(!claim_single_slot(&mut state, 4));
        assert_eq!(state.reserve_slots(&[2, 3], NOW), 1);
        assert!(claim_single_slot(&mut state, 2));
    }
}
