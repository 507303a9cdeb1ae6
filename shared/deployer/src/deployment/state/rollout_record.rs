//! A rollout as a stored record: its schedule, its indexes, its expiry and its flat form.

use headsync_model::{CLOSED_PREVIEW_RETENTION, Key, KeyRange, RolloutId, Task};
use headsync_storage::{Record, Schedule, ScheduledRecord};
use jiff::Timestamp;

use crate::deployment::state::applied::AppliedState;
use crate::deployment::state::config_state::ConfigState;
use crate::deployment::state::deploy::Deploy;
use crate::deployment::state::desired::DesiredState;
use crate::deployment::state::in_flight::InFlightState;
use crate::deployment::state::planning::Planning;
use crate::deployment::state::policy::PolicyState;
use crate::deployment::state::probe::ProbeState;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::state::stored::StoredRollout;
use crate::deployment::state::subscription::Subscription;
use crate::deployment::state::succession::Succession;
use crate::limiter::Permit;

impl Rollout {
    /// When the next step towards a call is due.
    fn get_next_start_time(&self) -> Option<Timestamp> {
        if self.in_flight.has_open_attempt() || self.is_blocked() {
            return None;
        }
        self.subscription
            .get_recheck_time()
            .or(self.in_flight.get_planning().map(Planning::get_retry_time))
            .or(self.in_flight.get_permit().map(Permit::get_poll_time))
            .or(self.get_next_attempt_time())
    }

    /// Whether the rollout will not converge without outside action. Every other rollout that is
    /// behind is dead or in the due index, so an ordinary deploy costs no write to the group index.
    fn needs_intervention(&self) -> bool {
        let has_blocking_condition = self.desired.has_hold()
            || self.get_source_error().is_some()
            || self.get_drifted_since().is_some()
            || self.get_block().is_some();
        has_blocking_condition && !self.subscription.is_retired() && !self.is_production_disabled()
    }
}

impl Record for Rollout {
    fn get_schedule(&self) -> Schedule {
        if !self.outbox.is_empty() {
            return Schedule::IMMEDIATELY;
        }
        if let Some(attempts) = self.get_attempts().filter(|attempts| attempts.is_calling()) {
            return attempts.get_schedule();
        }
        if self.config.is_reconfiguration_requested() {
            return Schedule::IMMEDIATELY;
        }
        let due_times = [
            self.get_next_start_time(),
            self.get_deploy().and_then(Deploy::get_poll_time),
            self.orphaned_builds.get_due_time(),
            self.probe.get_rebuild_poll_time(),
            self.succession.get_check_time(),
            self.get_hold().and_then(|hold| hold.until),
            self.desired.get_policy().filter(|_| !self.subscription.is_retired()).and_then(PolicyState::get_due_time),
        ];
        due_times.into_iter().flatten().min().map_or(Schedule::Idle, Schedule::At)
    }

    fn get_group_key(&self) -> Option<Key> {
        match self.get_dead_letter() {
            Some(deploy) => deploy.get_attempts().get_dead_letter_key(&deploy.get_payload().id),
            None => self.needs_intervention().then(|| KeyRange::for_blocked_rollouts().build_key(self.id.to_string())),
        }
    }

    fn get_expiry(&self) -> Option<Timestamp> {
        let is_finished =
            self.is_torn_down() && !self.in_flight.has_deploy() && !self.desired.has_hold() && self.outbox.is_empty();
        let last_active_at = self.get_last_event_time().unwrap_or_default().max(self.applied.get_build_time());
        is_finished.then(|| last_active_at + CLOSED_PREVIEW_RETENTION)
    }
}

impl ScheduledRecord for Rollout {
    type Id = RolloutId;

    fn build_key(id: &RolloutId) -> Key {
        Key::for_rollout(id)
    }

    fn build_task(id: &RolloutId) -> Task {
        Task::AdvanceRollout(id.clone())
    }
}

impl From<StoredRollout> for Rollout {
    fn from(mut stored: StoredRollout) -> Self {
        Self {
            subscription: Subscription::take_from(&mut stored),
            config: ConfigState::take_from(&mut stored),
            succession: Succession::take_from(&mut stored),
            desired: DesiredState::take_from(&mut stored),
            in_flight: InFlightState::take_from(&mut stored),
            applied: AppliedState::take_from(&mut stored),
            probe: ProbeState::take_from(&mut stored),
            id: stored.id,
            preview: stored.preview,
            orphaned_builds: stored.orphaned_builds,
            good_commits: stored.good_commits,
            confirmations: stored.confirmations,
            has_notified_failure: stored.has_notified_failure,
            content: stored.content,
            history: stored.history,
            outbox: stored.outbox,
        }
    }
}

impl From<Rollout> for StoredRollout {
    fn from(rollout: Rollout) -> Self {
        let mut stored = Self {
            id: rollout.id,
            preview: rollout.preview,
            orphaned_builds: rollout.orphaned_builds,
            good_commits: rollout.good_commits,
            confirmations: rollout.confirmations,
            has_notified_failure: rollout.has_notified_failure,
            content: rollout.content,
            history: rollout.history,
            outbox: rollout.outbox,
            ..Self::default()
        };
        rollout.subscription.write_to(&mut stored);
        rollout.config.write_to(&mut stored);
        rollout.succession.write_to(&mut stored);
        rollout.desired.write_to(&mut stored);
        rollout.in_flight.write_to(&mut stored);
        rollout.applied.write_to(&mut stored);
        rollout.probe.write_to(&mut stored);
        stored
    }
}
