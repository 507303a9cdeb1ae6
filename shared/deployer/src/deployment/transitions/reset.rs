//! Replaces what a rollout knows about its target, without a deploy.

use headsync_config::Site;
use headsync_model::{DeployReason, Sha};
use jiff::Timestamp;

use crate::deployment::state::content::SyncedContent;
use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::outcome::orphan_build;
use crate::deployment::transitions::preview::complete_teardown;
use crate::deployment::transitions::promotion::update_confirmations;
use crate::deployment::transitions::redeploy::{schedule_redeploy, supersede_deploy};
use crate::policy::ConfirmationLog;

/// Treats `commit` as live without deploying it.
pub(super) fn adopt_commit(rollout: &mut Rollout, commit: &Sha, site: Option<&Site>, now: Timestamp) {
    rollout.applied.record_build_start(Some(commit.clone()), now);
    // An adopted preview only skips a build. Nothing shows that it exists at the target.
    if !rollout.is_preview() {
        rollout.applied.adopt_expected_commit();
        if let Some(policy) = rollout.desired.get_policy_mut() {
            policy.set_current_commit(Some(commit.clone()));
        }
        let has_entities = site.is_some_and(|site| !site.entities.is_empty());
        rollout.content = SyncedContent::from_base_commit(has_entities.then(|| commit.clone()));
    }
}

/// Shadow mode: treats the desired commit as live, because another system deploys the site.
pub(super) fn record_dry_run(rollout: &mut Rollout, now: Timestamp) {
    if rollout.in_flight.has_deploy() {
        schedule_redeploy(rollout, now);
        return;
    }
    let commit = rollout.get_desired_commit().cloned();
    rollout.history.append(HistoryEvent::Shadowed, commit.as_ref(), None, now);
    rollout.desired.close_window();
    rollout.desired.clear_changed_ids();
    rollout.applied.record_dry_run(commit.clone(), now);
    if let Some(policy) = rollout.desired.get_policy_mut() {
        policy.request_evaluation(now);
    }
    if rollout.requires_teardown() {
        complete_teardown(rollout, now);
    } else if !rollout.is_preview() {
        rollout.applied.adopt_expected_commit();
        rollout.content = SyncedContent::from_base_commit(commit);
    }
}

/// Drops a deploy that is not in a call. A late success of its build is still detected.
pub(super) fn abandon_deploy(rollout: &mut Rollout, now: Timestamp) {
    if rollout.in_flight.has_open_attempt() {
        orphan_build(rollout, None, now);
    }
    supersede_deploy(rollout, now);
}

/// Drops all knowledge of the target's state, and makes a first deploy due.
pub(super) fn reset_target_state(rollout: &mut Rollout, now: Timestamp) {
    abandon_deploy(rollout, now);
    let base = rollout.get_preview_base();
    rollout.content.reset_for_new_target(base.clone());
    rollout.applied.reset_for_new_target(base);
    update_confirmations(rollout, ConfirmationLog::clear_entries);
    if let Some(policy) = rollout.desired.get_policy_mut() {
        policy.set_current_commit(None);
        policy.set_attempt_superseded(false);
        policy.request_evaluation(now);
    }
    rollout.in_flight.clear_delays();
    rollout.in_flight.clear_superseded_failures();
    rollout.probe.reset();
    rollout.desired.require_full_rebuild();
    rollout.desired.set_reason(DeployReason::FirstSight);
    if rollout.get_desired_commit().is_some() {
        rollout.desired.flush_window(now);
    } else {
        rollout.desired.close_window();
    }
}
