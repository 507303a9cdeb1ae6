//! Chooses the next step of a rollout, and applies that step's result.

use headsync_config::Site;
use headsync_config_store::Fingerprint;
use headsync_model::{Failure, Release};
use headsync_targets::{DeployOutcome, ProbePage};
use jiff::Timestamp;

use crate::changeset::{ChangesetRequest, PlanOutcome};
use crate::deployment::state::policy::PolicyState;
use crate::deployment::state::poll::{PollRequest, PollResponse, ProbeRequest};
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::call::{StepContext, TargetCall, begin_call, finish_call, reclaim_expired_lease};
use crate::deployment::transitions::confirmation::{apply_poll_response, begin_due_poll};
use crate::deployment::transitions::hold::{expire_pause, validate_pin};
use crate::deployment::transitions::invariants::restore_invariants;
use crate::deployment::transitions::permit::{apply_permit_grant, has_usable_permit, request_permit};
use crate::deployment::transitions::planning::{apply_plan, defer_plan, get_plan_request};
use crate::deployment::transitions::policy::evaluate_policy;
use crate::deployment::transitions::probe::{apply_baseline_probe, get_baseline_request};
use crate::deployment::transitions::reconfigure::{apply_config, is_outdated};
use crate::deployment::transitions::reset::record_dry_run;
use crate::deployment::transitions::sync::{SliceResult, finish_slice, replace_missing_plan};
use crate::deployment::transitions::verification::{Verification, apply_verification, get_release_to_verify};
use crate::limiter::Permit;
use crate::policy::ConfirmedCommit;

/// The I/O that a rollout needs next, in the order of one deploy.
#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    CheckPredecessors,
    RecheckRepo,
    /// Reads the confirmations of the site in `require.site`, for the request with this number.
    ReadConfirmations(u32),
    Verify(Release),
    /// `fingerprint` is that of the configuration whose rules the plan uses.
    Plan {
        request: Box<ChangesetRequest>,
        fingerprint: Option<Fingerprint>,
    },
    ReadBaseline(ProbeRequest),
    RequestPermit(Permit),
    Call(Box<TargetCall>),
    Poll(PollRequest),
}

/// What a [`Step`] returned.
pub(crate) enum StepResult {
    Confirmations(Vec<ConfirmedCommit>),
    Verified(Verification),
    Planned(PlanOutcome),
    PlanDeferred { retry_at: Timestamp, last_error: Option<String> },
    Baseline(Result<ProbePage, Failure>),
    PermitGranted { start_deadline: Timestamp },
    Called(Result<DeployOutcome, Failure>),
    Synced(SliceResult),
    SyncPlanMissing,
    Polled(Result<PollResponse, Failure>),
}

/// Returns `None` if the rollout has to wait.
pub(crate) fn begin_next_step(rollout: &mut Rollout, context: &StepContext, now: Timestamp) -> Option<Step> {
    select_step(rollout, context, None, now)
}

/// `verified` is the release that the previous step of this worker has just verified.
fn select_step(
    rollout: &mut Rollout,
    context: &StepContext,
    verified: Option<&Release>,
    now: Timestamp,
) -> Option<Step> {
    let site = rollout.get_site(context.config);
    reclaim_expired_lease(rollout, site, now);
    reconfigure_if_needed(rollout, context, now);
    if rollout.config.is_reconfiguration_requested() {
        return None;
    }
    expire_pause(rollout, context.config, now);
    if let Some(site) = rollout.get_current_site(context.config) {
        if let Some(request) = rollout.desired.get_policy().and_then(PolicyState::get_confirmation_request) {
            return Some(Step::ReadConfirmations(request));
        }
        evaluate_policy(rollout, site, now);
    }
    if let Some(request) = begin_due_poll(rollout, site, context.lease_holder, now) {
        return Some(Step::Poll(request));
    }

    // A former definition of the site applies only to an open attempt, which may just have ended.
    let site = rollout.get_site(context.config);
    if rollout.get_current_site(context.config).is_none() {
        rollout.succession.end_check();
    }
    if let Some(check_at) = rollout.succession.get_check_time() {
        return (check_at <= now).then_some(Step::CheckPredecessors);
    }
    if let Some(site) = site {
        validate_pin(rollout, site, now);
        // An attempt that has just ended no longer keeps its commit selected.
        evaluate_policy(rollout, site, now);
    } else if rollout.is_preview() {
        // Without a current or former definition of its site, a preview cannot be torn down.
        rollout.subscription.retire();
    }
    restore_invariants(rollout, now);
    if rollout.is_blocked() || rollout.in_flight.has_open_attempt() {
        return None;
    }

    if let Some(site) = site
        && rollout.subscription.get_recheck_time().is_none()
    {
        return begin_deploy_step(rollout, site, context, verified, now);
    }
    // After a configuration change or a redeploy, the next head update decides what is deployed.
    rollout.subscription.try_begin_recheck(now).then_some(Step::RecheckRepo)
}

fn reconfigure_if_needed(rollout: &mut Rollout, context: &StepContext, now: Timestamp) {
    if !rollout.config.is_reconfiguration_requested() && !is_outdated(rollout, context.config) {
        return;
    }
    if rollout.config == context.initial_config_state {
        apply_config(rollout, context.config, now);
    } else {
        // Another worker may have applied a newer configuration than `context.config`.
        rollout.config.ensure_reconfiguration_requested();
    }
}

/// The first step that the next attempt still needs: plan, baseline, permit, verification, or call.
fn begin_deploy_step(
    rollout: &mut Rollout,
    site: &Site,
    context: &StepContext,
    verified: Option<&Release>,
    now: Timestamp,
) -> Option<Step> {
    // A rollout with a permit has already been due, and a further push does not cost it its queue position.
    let is_due = rollout.in_flight.get_permit().is_some()
        || rollout.get_next_attempt_time().is_some_and(|attempt_at| attempt_at <= now);
    if !is_due {
        return None;
    }
    let plan_request = get_plan_request(rollout, site);
    let baseline_request = get_baseline_request(rollout, site);
    // A plan and a dry run can each record the commit as live without a call.
    let may_apply_commit = plan_request.is_some()
        || context.config.shadow
        || baseline_request.is_none() && has_usable_permit(rollout, site, now);
    if may_apply_commit
        && let Some(release) = get_release_to_verify(rollout, site).filter(|release| Some(*release) != verified)
    {
        return Some(Step::Verify(release.clone()));
    }
    if let Some(request) = plan_request {
        let step = Step::Plan { request: Box::new(request), fingerprint: rollout.config.get_fingerprint() };
        return rollout.in_flight.try_begin_planning(now).then_some(step);
    }
    rollout.in_flight.end_planning();
    if context.config.shadow {
        record_dry_run(rollout, now);
        return None;
    }
    if let Some(request) = baseline_request {
        return Some(Step::ReadBaseline(request));
    }
    if let Some(permit) = request_permit(rollout, site, context.lease_holder, now) {
        return Some(Step::RequestPermit(permit));
    }
    begin_call(rollout, site, context, now).map(|call| Step::Call(Box::new(call)))
}

/// `site` is the definition that `step` was performed with. Returns a step that has to follow immediately.
pub(crate) fn finish_step(
    rollout: &mut Rollout,
    site: &Site,
    context: &StepContext,
    step: &Step,
    result: &StepResult,
    now: Timestamp,
) -> Option<Step> {
    let lease_holder = context.lease_holder;
    match (step, result) {
        (Step::ReadConfirmations(request), StepResult::Confirmations(confirmations)) => {
            if let Some(policy) = rollout.desired.get_policy_mut() {
                policy.set_confirmations(*request, confirmations);
            }
        }
        (Step::Verify(release), StepResult::Verified(verification)) => {
            if apply_verification(rollout, site, release, verification, now) {
                return continue_verified_deploy(rollout, context, release, now);
            }
        }
        // The site has been reconfigured, so the plan used outdated rules.
        (Step::Plan { fingerprint, .. }, _) if *fingerprint != rollout.config.get_fingerprint() => {}
        (Step::Plan { request, .. }, StepResult::Planned(outcome)) => apply_plan(rollout, site, request, outcome, now),
        (Step::Plan { request, .. }, StepResult::PlanDeferred { retry_at, last_error }) => {
            defer_plan(rollout, site, request, *retry_at, last_error.clone());
        }
        (Step::ReadBaseline(request), StepResult::Baseline(page)) => apply_baseline_probe(rollout, site, request, page),
        (Step::RequestPermit(permit), StepResult::PermitGranted { start_deadline }) => {
            apply_permit_grant(rollout, permit, *start_deadline);
            // One message requests at most one permit, which bounds its work.
            return begin_next_step(rollout, context, now).filter(|next| !matches!(next, Step::RequestPermit(_)));
        }
        (Step::Call(call), StepResult::Called(response)) => finish_call(rollout, site, call, response, now),
        (Step::Call(_), StepResult::Synced(slice)) => finish_slice(rollout, site, lease_holder, slice, now),
        (Step::Call(_), StepResult::SyncPlanMissing) => replace_missing_plan(rollout, lease_holder, now),
        (Step::Poll(request), StepResult::Polled(response)) => {
            apply_poll_response(rollout, site, request, response, lease_holder, now);
        }
        _ => debug_assert!(false, "{step:?} returned the result of another kind of step"),
    }
    evaluate_policy(rollout, site, now);
    None
}

/// The step that follows a verification has to start at once, or the commit is verified again.
fn continue_verified_deploy(
    rollout: &mut Rollout,
    context: &StepContext,
    release: &Release,
    now: Timestamp,
) -> Option<Step> {
    let step = select_step(rollout, context, Some(release), now)?;
    if !matches!(step, Step::RequestPermit(_)) {
        return Some(step);
    }
    // The permit expired during the verification. Another message requests it, which bounds the work of this one.
    rollout.in_flight.get_permit_mut()?.poll_now(now);
    None
}
