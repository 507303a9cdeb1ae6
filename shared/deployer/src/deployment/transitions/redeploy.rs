//! Makes a deploy pending although the head is unchanged, and supersedes the previous deploy.

use jiff::Timestamp;

use crate::commit_status::DeployState;
use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::events::{record_deploy_event, report_deploy_status};
use crate::deployment::transitions::permit::release_permit;

/// Makes a deploy of everything due now.
pub(super) fn schedule_redeploy(rollout: &mut Rollout, now: Timestamp) {
    if rollout.content.get_backlog().is_none() {
        rollout.content.require_full_sync();
    }
    if let Some(policy) = rollout.desired.get_policy_mut() {
        policy.set_attempt_superseded(false);
    }
    rollout.desired.require_full_rebuild();
    rollout.applied.clear_expected_commit();
    rollout.desired.flush_window(now);
}

/// Makes a teardown due now, if the rollout is a closed preview.
pub(super) fn schedule_teardown(rollout: &mut Rollout, now: Timestamp) {
    if let Some(preview) = rollout.preview.as_mut().filter(|preview| !preview.is_open()) {
        preview.schedule_teardown();
        schedule_redeploy(rollout, now);
    }
}

/// An older deploy has succeeded late. It may have overwritten a newer deploy, or recreated a closed preview.
pub(super) fn repair_late_overwrite(rollout: &mut Rollout, now: Timestamp) {
    rollout.history.append(HistoryEvent::Overtaken, None, None, now);
    rollout.applied.clear_live_commit();
    schedule_redeploy(rollout, now);
    schedule_teardown(rollout, now);
}

/// Drops the deploy. What it left at the target is unknown, so even the last good commit needs a deploy.
pub(super) fn supersede_deploy(rollout: &mut Rollout, now: Timestamp) {
    let Some(deploy) = rollout.get_deploy() else { return };
    let is_dead_letter = deploy.get_attempts().is_dead_letter();
    match deploy.get_payload().changed_ids.clone() {
        Some(changed_ids) => rollout.desired.add_changed_ids(changed_ids),
        None => rollout.desired.require_full_rebuild(),
    }
    record_deploy_event(rollout, HistoryEvent::Superseded, None, now);
    if !is_dead_letter {
        report_deploy_status(rollout, DeployState::Superseded);
    }
    rollout.in_flight.drop_superseded_deploy();
    rollout.applied.clear_expected_commit();
    rollout.content.end_attempt();
    // A permit would let the new commit start while the old call may still take effect.
    if rollout.is_settling(now) {
        release_permit(rollout);
    }
}
