//! A rollout's side of its builder's `limit`: one permit for one attempt.

use headsync_config::Site;
use headsync_model::DeployReason;
use jiff::Timestamp;

use crate::deployment::state::outbox_entry::OutboxEntry;
use crate::deployment::state::rollout::Rollout;
use crate::limiter::Permit;

/// Returns the permit to request from the limiter, or `None` if the call may start now.
pub(super) fn request_permit(rollout: &mut Rollout, site: &Site, lease_holder: u64, now: Timestamp) -> Option<Permit> {
    let limiter_id = Permit::get_limiter_id(site);
    let is_for_other_limiter =
        rollout.in_flight.get_permit().is_some_and(|permit| Some(permit.limiter_id) != limiter_id);
    if is_for_other_limiter && let Some(permit) = rollout.in_flight.take_permit() {
        rollout.outbox.push(OutboxEntry::ReleasePermit { permit, release_at: None });
    }
    let is_rollback = rollout.desired.is_pinned() || rollout.desired.get_reason() == DeployReason::Rollback;
    let new_permit = Permit::new(limiter_id?, site, lease_holder, is_rollback, now);
    let permit = rollout.in_flight.get_or_insert_permit(new_permit);
    if permit.try_use(now) { None } else { Some(permit.clone()) }
}

/// Whether [`request_permit`] would let the call start now.
pub(super) fn has_usable_permit(rollout: &Rollout, site: &Site, now: Timestamp) -> bool {
    let permit = rollout.in_flight.get_permit();
    Permit::get_limiter_id(site)
        .is_none_or(|limiter_id| permit.is_some_and(|permit| permit.limiter_id == limiter_id && permit.is_usable(now)))
}

/// The limiter has granted `permit`, which the rollout may have released in the meantime.
pub(super) fn apply_permit_grant(rollout: &mut Rollout, permit: &Permit, start_deadline: Timestamp) {
    match rollout.in_flight.get_permit_mut().filter(|current| current.is_same(permit)) {
        Some(current) => current.grant(start_deadline),
        None => enqueue_release(rollout, permit.clone()),
    }
}

/// Releases the rollout's permit, immediately or when an unknown outcome has settled.
pub(super) fn release_permit(rollout: &mut Rollout) {
    if let Some(permit) = rollout.in_flight.take_permit() {
        enqueue_release(rollout, permit);
    }
}

fn enqueue_release(rollout: &mut Rollout, permit: Permit) {
    rollout.outbox.push(OutboxEntry::ReleasePermit { permit, release_at: rollout.in_flight.get_settle_time() });
}
