//! Stores the progress of a sync, whose attempt consists of slices.

use headsync_config::Site;
use headsync_model::Failure;
use headsync_storage::Lease;
use jiff::Timestamp;

use crate::changeset::SyncProgress;
use crate::deployment::state::applied::Confirmation;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::outcome::{complete_deploy, fail_attempt};
use crate::deployment::transitions::redeploy::schedule_redeploy;

/// The state of a sync at the end of one slice.
pub(crate) struct SliceResult {
    pub progress: SyncProgress,
    /// Whether the attempt has steps left that are ready to be sent.
    pub has_ready_steps: bool,
    /// A request had an unknown outcome, and may still take effect.
    pub has_unknown_outcome: bool,
}

/// Returns the renewed lease, or `None` if the slice must start no further request.
pub(crate) fn save_sync_progress(
    rollout: &mut Rollout,
    site: &Site,
    lease_holder: u64,
    progress: &SyncProgress,
    now: Timestamp,
) -> Option<Lease> {
    let lease = rollout.in_flight.get_attempts_mut()?.renew_lease(lease_holder, site.target.get_timeout(), now)?;
    if !rollout.content.try_set_progress(progress) {
        return None;
    }
    let commit = &rollout.get_deploy()?.get_payload().sha;
    let should_continue = !rollout.is_blocked() && rollout.get_pin().is_none_or(|pin| pin == commit);
    should_continue.then_some(lease)
}

pub(super) fn finish_slice(rollout: &mut Rollout, site: &Site, lease_holder: u64, slice: &SliceResult, now: Timestamp) {
    save_sync_progress(rollout, site, lease_holder, &slice.progress, now);
    if rollout.in_flight.is_lease_held_by(lease_holder) {
        release_slice_lease(rollout, site, lease_holder, slice, now);
    }
    if slice.has_unknown_outcome {
        rollout.in_flight.await_settling(site, now);
    }
}

/// Continues the attempt in another slice, or ends it as a success or a failure.
fn release_slice_lease(rollout: &mut Rollout, site: &Site, jitter_seed: u64, slice: &SliceResult, now: Timestamp) {
    let Some(step_count) = rollout.content.get_backlog().map(|backlog| backlog.step_count) else { return };
    let progress = &slice.progress;
    let Some(attempt) = progress.attempt.as_ref().filter(|attempt| !slice.has_ready_steps || attempt.is_throttled())
    else {
        rollout.in_flight.release_attempt(now);
        return;
    };
    rollout.content.end_attempt();
    let Some(failure) = &attempt.failure else {
        let is_confirmed = !progress.is_unconfirmed && site.get_confirmation().is_by_response();
        complete_deploy(rollout, if is_confirmed { Confirmation::Confirmed } else { Confirmation::Unconfirmed }, now);
        return;
    };
    // Progress resets the retries, so a target that accepts only a few entities at a time receives them all.
    if attempt.has_progress
        && let Some(attempts) = rollout.in_flight.get_attempts_mut()
    {
        attempts.failure_count = 0;
        attempts.recovers_at = None;
    }
    let remaining_count = step_count - progress.completed.count();
    let error = format!("{remaining_count} of {step_count} entities are not synced; {}", failure.error);
    fail_attempt(rollout, site, &Failure { error, ..*failure }, jitter_seed, now);
}

/// The sync's plan has expired or is missing, so a full sync replaces it.
pub(super) fn replace_missing_plan(rollout: &mut Rollout, lease_holder: u64, now: Timestamp) {
    if rollout.in_flight.is_lease_held_by(lease_holder) {
        rollout.in_flight.release_attempt(now);
        rollout.content.require_full_sync();
        schedule_redeploy(rollout, now);
    }
}
