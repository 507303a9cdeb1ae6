//! Applies a site's policy to its rollout: which commit is desired, and why a newer one is blocked.

use headsync_config::Site;
use headsync_model::{Approval, Block, CommandOrigin, DeployReason, Release, Sha};
use jiff::Timestamp;

use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::outbox_entry::OutboxEntry;
use crate::deployment::state::policy::{PolicyState, Selection};
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::confirmation::advance_poll_for_pending_deploy;
use crate::deployment::transitions::redeploy::schedule_redeploy;
use crate::policy::{CandidateList, Decision, PolicyInputs, decide_release};

/// Adds, changes or removes the policy of a production rollout, to match `site`.
pub(super) fn configure_policy(rollout: &mut Rollout, site: &Site, now: Timestamp) {
    if !site.has_policy() {
        let previous_commit = rollout.get_desired_commit().cloned();
        if let Some(policy) = rollout.desired.take_policy() {
            rollout.desired.reset_behind_since();
            schedule_desired_commit(rollout, Some(site), previous_commit.as_ref(), policy.get_push_reason(), now);
        }
        return;
    }
    if rollout.desired.get_policy().is_none() {
        rollout.desired.set_policy(create_policy(rollout));
    }
    if let Some(policy) = rollout.desired.get_policy_mut() {
        policy.apply_site_policy(site);
    }
}

/// The policy starts from what the target has been sent. The head stays selected until the first evaluation.
fn create_policy(rollout: &Rollout) -> PolicyState {
    let mut policy = PolicyState::default();
    policy.set_current_commit(rollout.get_settled_commit().or(rollout.get_last_good_commit()).cloned());
    policy.set_attempted(rollout.get_deploy_commit().cloned().map(Release::from));
    policy.update_base(None);
    policy.set_selection(rollout.get_head().map(|head| Selection::Suspended(head.clone().into())));
    policy.set_push_reason(rollout.desired.get_reason());
    policy
}

pub(super) fn approve_commit(rollout: &mut Rollout, commit: &Sha, origin: &CommandOrigin, now: Timestamp) {
    let approval = Approval::new(commit.clone(), origin, now);
    if rollout.desired.get_policy_mut().is_some_and(|policy| policy.add_approval(approval)) {
        rollout.history.append(HistoryEvent::Approved, Some(commit), origin.describe().as_deref(), now);
    }
}

/// Every step evaluates the policy before it starts an attempt. Other transitions do so to keep the status current.
pub(super) fn evaluate_policy(rollout: &mut Rollout, site: &Site, now: Timestamp) {
    if !rollout.desired.get_policy().is_some_and(|policy| policy.has_policy_hash_of(site)) {
        return;
    }
    let previous_commit = rollout.get_desired_commit().cloned();
    let was_suspended = rollout.is_suspended_by_policy();
    let Some(mut policy) = rollout.desired.take_policy() else { return };
    update_sent_commits(rollout, &mut policy, site);
    let needs_list = site.has_candidates() && rollout.get_source_error().is_none();
    if policy.try_begin_base_report(needs_list, rollout.get_head(), now) {
        rollout.outbox.push(OutboxEntry::ReportBase(policy.get_base().cloned()));
    }

    // A target that builds the branch includes a skipped commit in any deploy.
    let will_deploy = rollout.has_pending_deploy() || rollout.in_flight.has_inactive_deploy();
    let ignores_skip_markers = will_deploy && !site.target.builds_exact_commit();
    let inputs = PolicyInputs { ignores_skip_markers, ..policy.build_inputs(site, rollout.get_head(), now) };
    let freeze_end = inputs.freeze_end;
    let mut decision = decide_release(inputs);
    let selection = match decision.admitted.take() {
        Some(release) => Some(Selection::Admitted(release)),
        None => select_fallback(rollout, &policy, site, freeze_end.is_some()),
    };
    if let (Some(Selection::Suspended(release)), Some(freeze_end)) = (&selection, freeze_end) {
        if !rollout.is_idle() {
            decision.block.get_or_insert_with(|| Block::for_freeze(release, freeze_end));
        }
        decision.evaluate_at = decision.evaluate_at.into_iter().chain([freeze_end]).min();
    }
    let has_failed_attempt = rollout.in_flight.has_inactive_deploy() || has_superseded_attempt(rollout, &policy);
    if matches!(selection, Some(Selection::Suspended(_))) && has_failed_attempt {
        // The failed attempt may have changed the target, and no retry will settle that.
        rollout.applied.clear_live_commit();
    }
    if let (Some(Selection::Admitted(admitted)), Some(attempted)) = (&selection, policy.get_attempted())
        && rollout.get_deploy_commit() == Some(&attempted.sha)
        && !rollout.desired.is_pinned()
    {
        if admitted.sha != attempted.sha {
            policy.set_attempt_superseded(true);
        } else if admitted.tag != attempted.tag && !rollout.is_attempt_in_progress() {
            // A retry repeats its payload, which would name a tag that is no longer the admitted one.
            schedule_redeploy(rollout, now);
        }
    }
    record_decision(rollout, &mut policy, site, decision, selection, now);

    let reason = policy.get_push_reason();
    rollout.desired.set_policy(policy);
    if was_suspended && !rollout.is_suspended_by_policy() {
        rollout.desired.reset_behind_since();
    }
    schedule_desired_commit(rollout, Some(site), previous_commit.as_ref(), reason, now);
}

/// Updates the current commit, the base and the attempted commit.
fn update_sent_commits(rollout: &Rollout, policy: &mut PolicyState, site: &Site) {
    if let Some(commit) = rollout.get_settled_commit() {
        policy.set_current_commit(Some(commit.clone()));
    }
    let head = rollout.get_head();
    let list_head = |policy: &mut PolicyState| {
        if !site.has_candidates() {
            policy.set_candidates(head.map(|head| CandidateList::from_head(site, policy.get_base().cloned(), head)));
        }
    };
    list_head(policy);
    policy.update_base(head);
    list_head(policy);

    // The branch or the tags have returned to the base.
    if policy.get_candidates(head).is_some_and(<[_]>::is_empty) && !rollout.is_attempt_in_progress() {
        policy.set_attempted(None);
    }
}

/// The selection while no candidate is eligible.
fn select_fallback(rollout: &Rollout, policy: &PolicyState, site: &Site, is_frozen: bool) -> Option<Selection> {
    if let Some(attempted) = policy.get_attempted()
        && rollout.get_deploy_commit() == Some(&attempted.sha)
    {
        if rollout.is_attempt_in_progress() {
            return Some(Selection::Retained(attempted.clone()));
        }
        // A trigger or a redeploy replaces the failed deploy with a rebuild of the base.
        if !rollout.has_pending_deploy() {
            return Some(Selection::Suspended(attempted.clone()));
        }
    }
    if has_superseded_attempt(rollout, policy) && !rollout.desired.has_pending_trigger() {
        return policy.get_attempted().cloned().map(Selection::Suspended);
    }
    let base = policy.get_base()?.clone();
    let is_rebuild = policy.get_current_commit().is_some();
    // A target that builds the branch could build a push whose webhook was lost.
    let is_held_by_freeze = is_frozen && !(is_rebuild && site.target.builds_exact_commit());
    // Other deploys of the base wait for the candidates, of which one may be eligible. So does a trigger after an
    // attempt of a newer commit, which the target may have built.
    let is_urgent = rollout.desired.has_pending_trigger() && policy.get_attempted().is_none()
        || rollout.desired.get_reason() == DeployReason::Rollback;
    let is_listed = policy.get_candidates(rollout.get_head()).is_some();
    let is_permitted = rollout.is_attempt_in_progress() || !is_held_by_freeze && (is_listed || is_rebuild && is_urgent);
    Some(if is_permitted { Selection::Retained(base) } else { Selection::Suspended(base) })
}

/// Whether a failed deploy was dropped for a newer commit, and nothing has been deployed since. The target may have
/// built the failed commit, so a rebuild of the base could move the site backwards.
fn has_superseded_attempt(rollout: &Rollout, policy: &PolicyState) -> bool {
    policy.is_attempt_superseded()
        && policy.get_attempted().is_some()
        && !rollout.in_flight.has_deploy()
        && rollout.applied.get_expected_commit().is_none()
}

/// Stores the result of an evaluation, and adds what has changed to the history.
fn record_decision(
    rollout: &mut Rollout,
    policy: &mut PolicyState,
    site: &Site,
    decision: Decision,
    selection: Option<Selection>,
    now: Timestamp,
) {
    // A gate that closes during an attempt does not stop it.
    let open_commit = rollout.get_deploy_commit().filter(|_| rollout.is_attempt_in_progress());
    let block = decision.block.filter(|block| open_commit != Some(&block.sha));
    let previous_block = policy.replace_block(block.clone());

    if let Some(Selection::Admitted(release)) = &selection
        && policy.get_selection() != selection.as_ref()
        && (previous_block.is_some() || site.get_tag_selector().is_some())
    {
        rollout.history.append(HistoryEvent::Admitted, Some(&release.sha), release.tag.as_deref(), now);
    }
    if let Some(block) = block
        && previous_block.is_none_or(|previous| previous.sha != block.sha || previous.gate != block.gate)
    {
        rollout.history.append(HistoryEvent::Blocked, Some(&block.sha), Some(&block.detail), now);
    }
    if let Some(Release { sha, tag }) = &decision.awaiting_approval
        && policy.try_request_approval(sha)
    {
        rollout.history.append(HistoryEvent::ApprovalRequested, Some(sha), tag.as_deref(), now);
    }
    policy.set_selection(selection);
    policy.schedule_evaluation(decision.evaluate_at);
}

/// Opens or closes the debounce window if the desired commit is no longer `previous_commit`.
pub(super) fn schedule_desired_commit(
    rollout: &mut Rollout,
    site: Option<&Site>,
    previous_commit: Option<&Sha>,
    reason: DeployReason,
    now: Timestamp,
) {
    if rollout.get_desired_commit() == previous_commit {
        return;
    }
    rollout.desired.set_reason(reason);
    if rollout.get_desired_commit() == rollout.applied.get_expected_commit() {
        rollout.desired.close_window();
    } else if let Some(site) = site {
        rollout.desired.extend_window(site, now);
    } else {
        rollout.desired.flush_window(now);
    }
    advance_poll_for_pending_deploy(rollout, site);
}
