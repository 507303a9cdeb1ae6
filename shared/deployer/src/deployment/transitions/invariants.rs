//! The consequences of any change to a rollout. They run after every transition, so that no transition has to.

use headsync_model::DeployReason;
use jiff::Timestamp;

use crate::commit_status::DeployState;
use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::events::{record_deploy_event, report_deploy_status};
use crate::deployment::transitions::permit::release_permit;
use crate::deployment::transitions::preview::discard_disabled_deploys;
use crate::deployment::transitions::preview_summary::update_preview_summary;
use crate::deployment::transitions::promotion::record_live_commit;
use crate::deployment::transitions::redeploy::supersede_deploy;

pub(crate) fn restore_invariants(rollout: &mut Rollout, now: Timestamp) {
    discard_disabled_deploys(rollout, now);
    // A pending deploy replaces a deploy that is in backoff or dead.
    if rollout.has_pending_deploy() && rollout.in_flight.has_inactive_deploy() && !must_finish_sync(rollout) {
        supersede_deploy(rollout, now);
    }
    if !rollout.has_pending_deploy() {
        rollout.probe.take_baseline();
    }
    // The next attempt may never start, so the commit status must not stay pending.
    if rollout.is_blocked() && rollout.in_flight.get_deploy_mut().is_some_and(|deploy| deploy.try_suspend()) {
        record_deploy_event(rollout, HistoryEvent::Shelved, None, now);
        report_deploy_status(rollout, DeployState::Stopped);
    }
    // A commit also becomes live without a deploy: by a later probe, or by changing none of the site's paths.
    if rollout.get_settled_commit().is_some() {
        record_live_commit(rollout, now);
    }
    rollout.desired.restore_invariants(rollout.in_flight.has_deploy(), now);
    if rollout.get_behind_since().is_none() {
        rollout.in_flight.clear_superseded_failures();
    }

    update_preview_summary(rollout, now);

    let has_next_attempt = rollout.get_next_attempt_time().is_some();
    if !has_next_attempt {
        rollout.in_flight.end_planning();
    }
    if let Some(permit) = rollout.in_flight.get_permit()
        && !rollout.get_attempts().is_some_and(|attempts| permit.is_needed_by(attempts))
        && (permit.is_used() || !has_next_attempt)
    {
        release_permit(rollout);
    }
}

/// A full sync that replaced the current sync would restart from the first entity, and under steady
/// triggers never reach the last. So a sync that makes progress continues, unless an operator intervenes.
fn must_finish_sync(rollout: &Rollout) -> bool {
    let would_restart = rollout.content.is_full_sync_required()
        && rollout.desired.get_reason() != DeployReason::Manual
        && !rollout.desired.is_full_rebuild();
    let is_advancing = rollout
        .get_attempts()
        .is_some_and(|attempts| !attempts.is_dead_letter() && (rollout.is_mid_sync() || attempts.failure_count <= 1));
    rollout.content.get_backlog().is_some() && would_restart && is_advancing
}
