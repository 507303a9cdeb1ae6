//! Pins and pauses. A hold takes precedence over pushes, sweeps, retries and late callbacks.

use headsync_config::Site;
use headsync_config_store::ActiveConfig;
use headsync_model::{CommandOrigin, DeployReason, Hold, Sha};
use jiff::Timestamp;

use crate::deployment::state::deploy_annotation::{DeployCommand, DeployOrigin};
use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::confirmation::advance_poll_for_pending_deploy;
use crate::deployment::transitions::permit::release_permit;
use crate::deployment::transitions::promotion::record_pin;

/// A pin already blocks pushes, so a pause leaves it unchanged.
pub(super) fn pause_rollout(
    rollout: &mut Rollout,
    site: &Site,
    until: Option<Timestamp>,
    origin: &CommandOrigin,
    now: Timestamp,
) {
    let pause = Some(Hold::new(None, origin, now).with_expiry(until));
    if has_site_pause(rollout) {
        // The pause becomes the repo's own, and outlasts the site-wide pause.
        rollout.desired.set_hold(pause);
    } else if !rollout.desired.is_pinned() {
        change_hold(rollout, Some(site), pause, origin, now);
    }
}

pub(super) fn pin_commit(rollout: &mut Rollout, site: &Site, commit: Sha, origin: &CommandOrigin, now: Timestamp) {
    change_hold(rollout, Some(site), Some(Hold::new(Some(commit), origin, now)), origin, now);
}

/// Releases a pause that has expired. A site-wide pause that is still active replaces it.
pub(super) fn expire_pause(rollout: &mut Rollout, config: &ActiveConfig, now: Timestamp) {
    if rollout.get_hold().is_some_and(|hold| hold.is_expired(now)) {
        let site_pause = config.get_active_site_pause(&rollout.id.site, now).filter(|_| !rollout.is_preview());
        let origin = CommandOrigin::from_reason("the pause has expired");
        change_hold(rollout, rollout.get_current_site(config), site_pause.cloned(), &origin, now);
    }
}

/// Applies each site-wide pause once, so that a repo which is resumed stays resumed, and releases it when it ends.
pub(super) fn apply_site_pause(rollout: &mut Rollout, config: &ActiveConfig, now: Timestamp) {
    let paused_at = get_site_pause_time(rollout, config);
    if rollout.config.get_site_pause_time() == paused_at {
        return;
    }
    let had_site_pause = has_site_pause(rollout);
    rollout.config.set_site_pause_time(paused_at);
    let pause = config.get_active_site_pause(&rollout.id.site, now);
    if had_site_pause && pause.is_some() {
        rollout.desired.set_hold(pause.cloned());
    } else if had_site_pause || !rollout.desired.has_hold() {
        let origin = pause.map(Hold::get_origin).unwrap_or_default();
        change_hold(rollout, rollout.get_current_site(config), pause.cloned(), &origin, now);
    }
}

/// A site-wide pause does not apply to previews.
pub(super) fn get_site_pause_time(rollout: &Rollout, config: &ActiveConfig) -> Option<Timestamp> {
    if rollout.is_preview() {
        return None;
    }
    config.get_site_pause(&rollout.id.site).map(|pause| pause.since)
}

fn has_site_pause(rollout: &Rollout) -> bool {
    rollout.is_paused() && rollout.get_hold().map(|hold| hold.since) == rollout.config.get_site_pause_time()
}

/// Sets or releases the hold. Repeating the current hold changes nothing, unless there is a dead letter.
pub(super) fn change_hold(
    rollout: &mut Rollout,
    site: Option<&Site>,
    hold: Option<Hold>,
    origin: &CommandOrigin,
    now: Timestamp,
) {
    let is_repeat =
        rollout.get_hold().map(|hold| (&hold.pin, hold.until)) == hold.as_ref().map(|hold| (&hold.pin, hold.until));
    if is_repeat && (hold.is_none() || rollout.get_dead_letter().is_none()) {
        return;
    }
    let event = match &hold {
        None => HistoryEvent::Resumed,
        Some(Hold { pin: None, .. }) => HistoryEvent::Paused,
        Some(_) => HistoryEvent::Pinned,
    };
    let previous_commit = rollout.get_desired_commit().cloned();
    rollout.desired.set_hold(hold);
    rollout.history.append(event, rollout.desired.get_pin(), origin.describe().as_deref(), now);

    if event == HistoryEvent::Resumed {
        rollout.desired.reset_behind_since();
    }
    if let Some(pin) = rollout.get_pin().cloned() {
        record_pin(rollout, &pin);
        prepare_rollback(rollout);
    }
    if event == HistoryEvent::Pinned || rollout.get_desired_commit() != previous_commit.as_ref() {
        rollout.desired.set_reason(DeployReason::Manual);
        if rollout.requires_teardown() {
            rollout.desired.flush_window(now);
        } else {
            rollout.desired.flush_window_unless_expected(rollout.applied.get_expected_commit(), now);
        }
        advance_poll_for_pending_deploy(rollout, site);
    }
    if event == HistoryEvent::Resumed && rollout.desired.has_pending_trigger() {
        rollout.applied.clear_expected_commit();
        rollout.content.require_full_sync();
        rollout.desired.flush_window(now);
    }
    if event != HistoryEvent::Paused {
        let command = if event == HistoryEvent::Pinned { DeployCommand::Pin } else { DeployCommand::Resume };
        rollout.desired.set_origin(DeployOrigin::from_command(command, origin));
    }
}

/// A rollback relies neither on a deploy that has failed nor on a diff from the source, and waits for no delay.
fn prepare_rollback(rollout: &mut Rollout) {
    let is_expected = rollout.get_desired_commit() == rollout.applied.get_expected_commit();
    if !is_expected || rollout.in_flight.has_inactive_deploy() || rollout.is_unverified() {
        rollout.applied.clear_expected_commit();
    }
    rollout.in_flight.clear_delays();
    rollout.subscription.cancel_recheck();
    // The next step requests a new permit, with priority.
    if rollout.in_flight.get_unused_permit().is_some() {
        release_permit(rollout);
    }
}

/// A target that builds the branch would undo a pin, so the pin becomes a pause. A pin that stays needs no recheck.
pub(super) fn validate_pin(rollout: &mut Rollout, site: &Site, now: Timestamp) {
    if !rollout.desired.is_pinned() {
        return;
    }
    if site.target.builds_exact_commit() {
        rollout.subscription.cancel_recheck();
    } else {
        let origin = CommandOrigin::from_reason("the target no longer builds an exact commit");
        change_hold(rollout, Some(site), Some(Hold::new(None, &origin, now)), &origin, now);
    }
}
