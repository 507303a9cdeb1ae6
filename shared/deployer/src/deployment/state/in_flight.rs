//! The deploy in progress, and what has to complete or elapse before the next call.

use headsync_config::Site;
use headsync_model::Failure;
use headsync_storage::Attempts;
use jiff::Timestamp;

use crate::deployment::state::deploy::Deploy;
use crate::deployment::state::planning::{Planning, PlanningAttempt};
use crate::deployment::state::stored::StoredRollout;
use crate::deployment::state::superseded_failures::SupersededFailures;
use crate::limiter::Permit;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct InFlightState {
    /// Stays until it succeeds or a newer deploy replaces it.
    deploy: Option<Deploy>,
    /// The sequence of the latest deploy. It never decreases.
    sequence: u64,
    planning: Option<Planning>,
    /// The rollout's permit, or request for one, under its builder's `limit`.
    permit: Option<Permit>,
    /// A call's outcome is unknown, so no other deploy starts before this time.
    settles_at: Option<Timestamp>,
    /// The end of the target's `Retry-After`, which outlasts the deploy that received it.
    throttled_until: Option<Timestamp>,
    /// The id of the latest dead letter, which can be retried even after it has been superseded.
    last_dead_letter_id: Option<String>,
    /// Kept until a deploy succeeds, or none is pending.
    superseded_failures: Option<Box<SupersededFailures>>,
}

impl InFlightState {
    pub fn get_deploy(&self) -> Option<&Deploy> {
        self.deploy.as_ref()
    }

    pub fn get_deploy_mut(&mut self) -> Option<&mut Deploy> {
        self.deploy.as_mut()
    }

    pub fn get_attempts(&self) -> Option<&Attempts> {
        self.deploy.as_ref().map(Deploy::get_attempts)
    }

    pub fn get_attempts_mut(&mut self) -> Option<&mut Attempts> {
        self.deploy.as_mut().map(Deploy::get_attempts_mut)
    }

    pub fn get_sequence(&self) -> u64 {
        self.sequence
    }

    pub fn get_planning(&self) -> Option<&Planning> {
        self.planning.as_ref()
    }

    pub fn get_permit(&self) -> Option<&Permit> {
        self.permit.as_ref()
    }

    /// The permit, unless a call has used it.
    pub fn get_unused_permit(&self) -> Option<&Permit> {
        self.permit.as_ref().filter(|permit| !permit.is_used())
    }

    pub fn get_settle_time(&self) -> Option<Timestamp> {
        self.settles_at
    }

    /// The time before which no new deploy starts, if any.
    pub fn get_earliest_start_time(&self) -> Option<Timestamp> {
        self.settles_at.max(self.throttled_until)
    }

    pub fn get_last_dead_letter_id(&self) -> Option<&str> {
        self.last_dead_letter_id.as_deref()
    }

    pub fn get_superseded_failures(&self) -> Option<&SupersededFailures> {
        self.superseded_failures.as_deref()
    }

    pub fn has_deploy(&self) -> bool {
        self.deploy.is_some()
    }

    pub fn is_calling(&self) -> bool {
        self.get_attempts().is_some_and(Attempts::is_calling)
    }

    /// Whether the target may be working on the deploy: it is being called, or awaits confirmation.
    pub fn has_open_attempt(&self) -> bool {
        self.get_attempts().is_some_and(Attempts::is_in_flight)
    }

    /// Whether the deploy is in backoff, between two slices, or dead.
    pub fn has_inactive_deploy(&self) -> bool {
        self.has_deploy() && !self.has_open_attempt()
    }

    pub fn is_lease_held_by(&self, lease_holder: u64) -> bool {
        self.get_attempts().is_some_and(|attempts| attempts.is_held_by(lease_holder))
    }

    pub fn is_throttled(&self, now: Timestamp) -> bool {
        self.throttled_until.is_some_and(|throttled_until| now < throttled_until)
    }

    pub fn is_settling(&self, now: Timestamp) -> bool {
        self.settles_at.is_some_and(|settles_at| now < settles_at)
    }

    pub fn raise_sequence(&mut self, sequence_floor: u64) {
        self.sequence = self.sequence.max(sequence_floor);
    }

    /// Returns a sequence above both the last one and `sequence_floor`.
    pub fn allocate_sequence(&mut self, sequence_floor: u64) -> u64 {
        self.sequence = self.sequence.max(sequence_floor) + 1;
        self.sequence
    }

    pub fn begin_deploy(&mut self, deploy: Deploy) {
        self.deploy = Some(deploy);
        self.settles_at = None;
        self.throttled_until = None;
    }

    pub fn take_completed_deploy(&mut self) -> Option<Deploy> {
        self.clear_superseded_failures();
        self.deploy.take()
    }

    pub fn drop_superseded_deploy(&mut self) {
        if let Some(deploy) = self.deploy.take() {
            let previous = self.superseded_failures.take().map(|failures| *failures);
            self.superseded_failures = SupersededFailures::accumulate(previous, deploy.get_attempts()).map(Box::new);
        }
    }

    pub fn clear_superseded_failures(&mut self) {
        self.superseded_failures = None;
    }

    /// Ends the open attempt without counting it, and makes the next attempt due.
    pub fn release_attempt(&mut self, now: Timestamp) {
        if let Some(attempts) = self.get_attempts_mut() {
            attempts.reschedule(now);
        }
    }

    pub fn record_dead_letter(&mut self) {
        if let Some(deploy) = &self.deploy {
            self.last_dead_letter_id = Some(deploy.get_payload().id.clone());
        }
    }

    pub fn apply_retry_after(&mut self, failure: &Failure, now: Timestamp) {
        self.throttled_until = failure.get_retry_after().map(|delay| now + delay);
    }

    /// A call that ended at `ended_at` has an unknown outcome, so no other deploy starts for one more
    /// timeout of the target. A command needs no such wait, because it never outlives its attempt.
    pub fn await_settling(&mut self, site: &Site, ended_at: Timestamp) {
        if !site.target.is_command() {
            self.settles_at = self.settles_at.max(Some(ended_at + site.target.get_timeout()));
        }
    }

    pub fn set_settle_time(&mut self, settles_at: Timestamp) {
        self.settles_at = Some(settles_at);
    }

    /// Ends the wait for an unknown outcome, and returns its end time if that was still ahead.
    pub fn cancel_settling(&mut self, now: Timestamp) -> Option<Timestamp> {
        self.settles_at.take().filter(|settles_at| now < *settles_at)
    }

    /// Ends the waits for a `Retry-After` and for the next attempt at planning.
    pub fn clear_delays(&mut self) {
        self.throttled_until = None;
        self.planning = None;
    }

    /// Returns whether the caller now holds the lease on planning.
    pub fn try_begin_planning(&mut self, now: Timestamp) -> bool {
        let attempt = Planning::try_begin(self.planning.take(), now);
        let is_started = matches!(attempt, PlanningAttempt::Started(_));
        let (PlanningAttempt::Started(planning) | PlanningAttempt::Deferred(planning)) = attempt;
        self.planning = Some(planning);
        is_started
    }

    pub fn defer_planning(&mut self, retry_at: Timestamp, error: Option<String>) {
        self.planning = Some(Planning::for_retry(retry_at, error));
    }

    pub fn end_planning(&mut self) {
        self.planning = None;
    }

    pub fn get_permit_mut(&mut self) -> Option<&mut Permit> {
        self.permit.as_mut()
    }

    pub fn get_or_insert_permit(&mut self, permit: Permit) -> &mut Permit {
        self.permit.get_or_insert(permit)
    }

    pub fn take_permit(&mut self) -> Option<Permit> {
        self.permit.take()
    }

    /// For a process that has no other worker: every lease's holder and every queued message is gone.
    pub fn expire_leases(&mut self, now: Timestamp) {
        if let Some(attempts) = self.get_attempts_mut() {
            attempts.expire_lease(now);
        }
        if let Some(planning) = &mut self.planning {
            planning.expire_lease(now);
        }
        if let Some(permit) = &mut self.permit {
            permit.poll_now(now);
        }
    }

    pub(super) fn take_from(stored: &mut StoredRollout) -> Self {
        Self {
            deploy: stored.deploy.take(),
            sequence: stored.sequence,
            planning: stored.planning.take(),
            permit: stored.permit.take(),
            settles_at: stored.settles_at,
            throttled_until: stored.throttled_until,
            last_dead_letter_id: stored.last_dead_letter_id.take(),
            superseded_failures: stored.superseded_failures.take(),
        }
    }

    pub(super) fn write_to(self, stored: &mut StoredRollout) {
        let Self {
            deploy,
            sequence,
            planning,
            permit,
            settles_at,
            throttled_until,
            last_dead_letter_id,
            superseded_failures,
        } = self;
        stored.deploy = deploy;
        stored.sequence = sequence;
        stored.planning = planning;
        stored.permit = permit;
        stored.settles_at = settles_at;
        stored.throttled_until = throttled_until;
        stored.last_dead_letter_id = last_dead_letter_id;
        stored.superseded_failures = superseded_failures;
    }
}
