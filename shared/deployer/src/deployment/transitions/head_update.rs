//! Applies what the repository has observed: a new head, an unreachable branch, or a closed pull request.

use headsync_config::Site;
use headsync_config_store::ActiveConfig;
use headsync_model::{DeployReason, RolloutId, Sha};
use jiff::Timestamp;

use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::outbox_entry::OutboxEntry;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::confirmation::advance_poll_for_pending_deploy;
use crate::deployment::transitions::hold::apply_site_pause;
use crate::deployment::transitions::policy::{configure_policy, evaluate_policy, schedule_desired_commit};
use crate::deployment::transitions::preview::{apply_pull_request, has_skipped_head};
use crate::deployment::transitions::promotion::configure_confirmations;
use crate::deployment::transitions::reconfigure::is_outdated;
use crate::deployment::transitions::redeploy::schedule_redeploy;
use crate::deployment::transitions::reset::{adopt_commit, reset_target_state};
use crate::repository::HeadUpdate;

/// The first update creates the rollout, whose sequence then starts at `initial_sequence`.
pub(crate) fn apply_head_update(
    rollout: &mut Rollout,
    id: &RolloutId,
    update: &HeadUpdate,
    config: &ActiveConfig,
    initial_sequence: u64,
    now: Timestamp,
) {
    let site = config.sites.get(&id.site).map(|site| site.for_pull_request(id.pull_request));
    let is_new = !rollout.subscription.has_received_update();
    if is_new {
        rollout.in_flight.raise_sequence(initial_sequence);
        rollout.config.set_fingerprint(site.map(|site| config.get_fingerprint(site)));
        if let Some(site) = site.filter(|_| id.pull_request.is_none()) {
            configure_confirmations(rollout, config.sites.get_longest_soak(&site.name));
            configure_policy(rollout, site, now);
        }
        if config.may_have_predecessor(id.pull_request.is_some(), now) {
            rollout.succession.begin_check(now);
        }
    }
    let is_stale = rollout.subscription.is_stale_update(update);
    if !is_stale {
        update_subscription(rollout, id, update, now);
        update_desired_commit(rollout, update, site, now);
    }
    if is_new {
        apply_site_pause(rollout, config, now);
        if id.pull_request.is_some() {
            rollout.outbox.push(OutboxEntry::ReportRevision);
        }
    }
    if is_outdated(rollout, config) || update.is_retired && !is_stale && rollout.config.may_have_previews() {
        rollout.config.request_reconfiguration();
    }
}

fn update_subscription(rollout: &mut Rollout, id: &RolloutId, update: &HeadUpdate, now: Timestamp) {
    let was_retired = rollout.subscription.is_retired();
    if let Some(error) = update.error.as_deref()
        && rollout.get_source_error() != Some(error)
    {
        rollout.history.append(HistoryEvent::Unreachable, None, Some(error), now);
    }
    if update.is_retired && !was_retired {
        rollout.history.append(HistoryEvent::Removed, None, None, now);
    }
    if was_retired && !update.is_retired && !rollout.is_preview() {
        // Anything may have happened to the target while the site did not follow the repo.
        rollout.desired.clear_head();
        if rollout.in_flight.is_calling() {
            schedule_redeploy(rollout, now);
        } else {
            reset_target_state(rollout, now);
        }
    }
    if rollout.get_source_error().is_some() && update.error.is_none() {
        rollout.desired.reset_behind_since();
    }
    rollout.id.clone_from(id);
    rollout.subscription.apply_update(update, rollout.desired.get_head());
}

fn update_desired_commit(rollout: &mut Rollout, update: &HeadUpdate, site: Option<&Site>, now: Timestamp) {
    if let Some(pull_request) = &update.preview {
        apply_pull_request(rollout, pull_request, update, now);
        advance_poll_for_pending_deploy(rollout, site);
        if has_skipped_head(rollout) {
            return;
        }
    }
    if let Some(head) = &update.sha
        && rollout.get_head() != Some(head)
    {
        move_head(rollout, head, update, site, now);
    } else if update.has_returned
        && rollout.get_sequence() > 0
        && site.is_some_and(|site| !site.target.builds_exact_commit())
    {
        // The target may have built the commit that was the head in between.
        rollout.desired.set_reason(DeployReason::Webhook);
        schedule_redeploy(rollout, now);
    }
    if let Some(policy) = rollout.desired.get_policy_mut() {
        policy.set_candidates(update.candidates.clone());
        // If this worker's configuration is outdated, the next step evaluates the policy.
        policy.request_evaluation(now);
    }
    if let Some(site) = site.filter(|_| !update.is_retired) {
        evaluate_policy(rollout, site, now);
    }
}

fn move_head(rollout: &mut Rollout, head: &Sha, update: &HeadUpdate, site: Option<&Site>, now: Timestamp) {
    let is_pinned = rollout.desired.is_pinned();
    let should_adopt =
        update.adopt && rollout.get_head().is_none() && !rollout.desired.has_pending_trigger() && !is_pinned;
    let event = if should_adopt {
        adopt_commit(rollout, head, site, now);
        HistoryEvent::Adopted
    } else {
        get_push_event(update.reason)
    };
    rollout.history.append(event, Some(head), update.delivery_guid.as_deref(), now);
    let previous_commit = rollout.get_desired_commit().cloned();
    rollout.desired.set_head(head.clone(), update.delivery_guid.clone(), update.push.clone());
    if let Some(policy) = rollout.desired.get_policy_mut() {
        policy.set_push_reason(update.reason);
    }
    if is_pinned {
        return;
    }
    // A probe could not distinguish a new build of the last good commit from the old page.
    if site.is_some_and(|site| !site.target.builds_exact_commit())
        && rollout.get_last_good_commit() != Some(head)
        && let Some(deploy) = rollout.in_flight.get_deploy_mut()
    {
        deploy.record_newer_commit(head.clone());
    }
    schedule_desired_commit(rollout, site, previous_commit.as_ref(), update.reason, now);
}

fn get_push_event(reason: DeployReason) -> HistoryEvent {
    match reason {
        DeployReason::Webhook => HistoryEvent::Pushed,
        DeployReason::Reconciler => HistoryEvent::Found,
        _ => HistoryEvent::Seen,
    }
}
