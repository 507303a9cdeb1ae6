//! Maintains the confirmations of a site that other sites require.

use std::time::Duration;

use headsync_model::Sha;
use jiff::Timestamp;

use crate::deployment::state::outbox_entry::OutboxEntry;
use crate::deployment::state::rollout::Rollout;
use crate::policy::ConfirmationLog;

/// `max_soak` is `None` if no site requires this one.
pub(super) fn configure_confirmations(rollout: &mut Rollout, max_soak: Option<Duration>) {
    let Some(max_soak) = max_soak.filter(|_| !rollout.is_preview()) else {
        rollout.confirmations = None;
        return;
    };
    let is_new_log = rollout.confirmations.is_none();
    rollout.confirmations.get_or_insert_default().set_max_soak(max_soak);
    // The first entry may come from a pin, even one that has ended, so the next commit may be an earlier one.
    if is_new_log && let Some(commit) = rollout.get_pin().or(rollout.get_last_good_commit()).cloned() {
        record_pin(rollout, &commit);
    }
}

/// Adds the live commit, unless it was only adopted or is being rolled back.
pub(super) fn record_live_commit(rollout: &mut Rollout, now: Timestamp) {
    if rollout.confirmations.is_some()
        && rollout.get_triggered_commit().is_some()
        && let Some(commit) = rollout.get_live_commit().cloned()
        && rollout.get_pin().is_none_or(|pin| *pin == commit)
    {
        update_confirmations(rollout, |log| log.record_live_commit(&commit, now));
        if rollout.get_head() == Some(&commit) {
            update_confirmations(rollout, |log| log.record_head(&commit));
        }
    }
}

/// A pin revokes the later commits at once, and not only when its deploy has succeeded.
pub(super) fn record_pin(rollout: &mut Rollout, pin: &Sha) {
    let is_undeployed_head = rollout.get_head() == Some(pin) && rollout.get_last_good_commit() != Some(pin);
    if !is_undeployed_head {
        update_confirmations(rollout, |log| log.roll_back_to(pin));
    }
}

pub(super) fn update_confirmations(rollout: &mut Rollout, change: impl FnOnce(&mut ConfirmationLog)) {
    let Some(log) = &mut rollout.confirmations else { return };
    let previous_version = log.get_version();
    change(log);
    if log.get_version() != previous_version {
        rollout.outbox.push(OutboxEntry::NotifyDependents(log.get_version()));
    }
}
