//! A call to the target: acquiring its lease, applying its response, and reclaiming an expired lease.

use headsync_config::{ConfirmationMethod, Site};
use headsync_config_store::ActiveConfig;
use headsync_model::{ChangedIds, Failure, FailureKind, Payload, PayloadKind, get_duration_between};
use headsync_storage::Lease;
use headsync_targets::DeployOutcome;
use jiff::Timestamp;

use crate::commit_status::DeployState;
use crate::deployment::state::applied::Confirmation;
use crate::deployment::state::config_state::ConfigState;
use crate::deployment::state::content::SyncedContent;
use crate::deployment::state::deploy::Deploy;
use crate::deployment::state::policy::Selection;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::confirmation::await_confirmation;
use crate::deployment::transitions::events::{record_attempt_start, report_deploy_status};
use crate::deployment::transitions::outcome::{complete_deploy, fail_attempt, orphan_build, record_dead_letter};
use crate::deployment::transitions::redeploy::repair_late_overwrite;

/// The inputs of one worker's step.
pub(crate) struct StepContext<'a> {
    pub config: &'a ActiveConfig,
    /// The rollout's state from before `config` was read.
    pub initial_config_state: ConfigState,
    /// A random number that identifies the worker's lease. It also seeds a new deploy's id, and the jitter.
    pub lease_holder: u64,
    /// The URL at which builders reach the receiver.
    pub callback_base: Option<&'a str>,
}

/// A request that is stored under a lease, and may be sent.
#[derive(Debug, PartialEq)]
pub(crate) struct TargetCall {
    pub payload: Payload,
    pub callback_base: Option<String>,
    pub lease: Lease,
}

/// Acquires the lease for the next attempt of the current deploy, or of a new deploy.
pub(super) fn begin_call(
    rollout: &mut Rollout,
    site: &Site,
    context: &StepContext,
    now: Timestamp,
) -> Option<TargetCall> {
    let is_next_slice = rollout.is_mid_sync();
    let is_new_deploy = !rollout.in_flight.has_deploy();
    let sequence_floor = context.config.get_sequence_floor();
    let needs_new_id = rollout.get_deploy().is_some_and(|deploy| is_id_unusable(deploy, sequence_floor));
    if is_new_deploy {
        begin_deploy(rollout, site, context, now);
    } else if needs_new_id {
        let sequence = rollout.in_flight.allocate_sequence(sequence_floor);
        let deploy_id = rollout.id.format_deploy_id(sequence, context.lease_holder);
        rollout.in_flight.get_deploy_mut()?.set_identity(deploy_id, sequence);
    }
    let deploy = rollout.in_flight.get_deploy_mut()?;
    let lease = deploy.begin_attempt(site, context.lease_holder, now)?;
    let callback_base = deploy.get_callback_base().map(str::to_owned);
    let call = TargetCall { payload: deploy.get_payload().clone(), callback_base, lease };

    let attempts = deploy.get_attempts();
    let continues_deferred_attempt = attempts.is_deferred && attempts.expired_lease_count == 0;
    if needs_new_id || !is_next_slice && !continues_deferred_attempt {
        let is_dead_letter = attempts.is_dead_letter();
        record_attempt_start(rollout, &call.payload, is_new_deploy, now);
        // The commit status of a dead letter stays failed during its automatic retries.
        if !is_dead_letter {
            report_deploy_status(rollout, DeployState::Pending);
        }
    }
    Some(call)
}

/// A builder that honours the idempotency key would only repeat a failed build. A teardown from before a restore may
/// belong to a removed site, for which no reconfiguration raises the sequence.
fn is_id_unusable(deploy: &Deploy, sequence_floor: u64) -> bool {
    deploy.has_failed_build() || deploy.is_teardown() && deploy.get_payload().sequence <= sequence_floor
}

fn begin_deploy(rollout: &mut Rollout, site: &Site, context: &StepContext, now: Timestamp) {
    let Some(commit) = rollout.get_desired_commit().cloned() else { return };
    let kind = select_payload_kind(rollout, site);
    rollout.in_flight.allocate_sequence(context.config.get_sequence_floor());
    rollout.desired.close_window();
    if !rollout.desired.is_pinned()
        && let Some(policy) = rollout.desired.get_policy_mut()
        && let Some(Selection::Admitted(release)) = policy.get_selection()
    {
        policy.set_attempted(Some(release.clone()));
    }
    rollout.applied.record_build_start(Some(commit.clone()), now);
    rollout.probe.end_rebuild_check();
    if kind != PayloadKind::Sync {
        rollout.content = SyncedContent::default();
    }
    if kind == PayloadKind::Teardown {
        rollout.applied.clear_expected_commit();
        rollout.applied.clear_live_commit();
    }
    let is_orphaned = rollout.get_current_site(context.config).is_none();
    if let Some(preview) = &mut rollout.preview {
        preview.record_deploy_start(is_orphaned);
    }

    let mut changed_ids = rollout.desired.take_changed_ids();
    let is_target_state_unknown = rollout.is_unverified() || rollout.get_last_good_commit().is_none();
    if changed_ids.is_some() && is_target_state_unknown {
        changed_ids = Some(ChangedIds::Everything);
    }
    let payload = Payload { kind, changed_ids, ..rollout.build_payload(&site.source, commit, context.lease_holder) };
    let baseline = rollout.probe.take_baseline();
    rollout.in_flight.begin_deploy(Deploy::new(site, payload, context.callback_base, baseline, now));
}

fn select_payload_kind(rollout: &Rollout, site: &Site) -> PayloadKind {
    if rollout.requires_teardown() {
        PayloadKind::Teardown
    } else if site.entities.is_empty() {
        PayloadKind::Deploy
    } else {
        PayloadKind::Sync
    }
}

pub(super) fn finish_call(
    rollout: &mut Rollout,
    site: &Site,
    call: &TargetCall,
    result: &Result<DeployOutcome, Failure>,
    now: Timestamp,
) {
    let lease_holder = call.lease.holder;
    if !rollout.in_flight.is_lease_held_by(lease_holder) {
        apply_late_response(rollout, call.payload.sequence, result, now);
        return;
    }
    let outcome = match result {
        Ok(outcome) => outcome,
        Err(failure) => {
            fail_attempt(rollout, site, failure, lease_holder, now);
            if !failure.is_deferred() {
                orphan_build(rollout, Some(site), now);
            }
            return;
        }
    };
    match get_immediate_confirmation(site, call.payload.kind, outcome) {
        Some(confirmation) => complete_deploy(rollout, confirmation, now),
        None => {
            let run = if let DeployOutcome::Started(run) = outcome { Some(run) } else { None };
            await_confirmation(rollout, site, run, lease_holder, now);
        }
    }
}

/// `None` if the deploy stays open until a run, a callback or a probe confirms it.
fn get_immediate_confirmation(site: &Site, kind: PayloadKind, outcome: &DeployOutcome) -> Option<Confirmation> {
    let has_run_to_poll =
        matches!((outcome, site.get_confirmation()), (DeployOutcome::Started(_), ConfirmationMethod::Run { .. }));
    if kind == PayloadKind::Teardown && !has_run_to_poll {
        return Some(Confirmation::Confirmed);
    }
    match (outcome, site.get_confirmation()) {
        (DeployOutcome::Live, ConfirmationMethod::Response {}) => Some(Confirmation::Confirmed),
        (_, ConfirmationMethod::Response {} | ConfirmationMethod::Nothing {}) => Some(Confirmation::Unconfirmed),
        // Older versions of GitHub Enterprise Server do not return the run that they started.
        (DeployOutcome::Triggered, ConfirmationMethod::Run { .. }) => Some(Confirmation::Unconfirmed),
        _ => None,
    }
}

/// Applies the response to a call whose lease has ended.
fn apply_late_response(
    rollout: &mut Rollout,
    deploy_sequence: u64,
    result: &Result<DeployOutcome, Failure>,
    now: Timestamp,
) {
    if result.as_ref().is_err_and(|failure| failure.kind == FailureKind::Unknown) {
        return;
    }
    let cancelled_call = rollout.orphaned_builds.take_cancelled_call(deploy_sequence);
    if let Some(cancelled_call) = cancelled_call
        && let Ok(DeployOutcome::Started(run)) = result
    {
        rollout.orphaned_builds.add_late_run(cancelled_call, run.id.clone(), now);
    } else if result.is_ok() && deploy_sequence < rollout.get_sequence() {
        repair_late_overwrite(rollout, now);
    }
}

/// Ends the attempt of a worker that did not finish within its lease. Its call may still take effect.
pub(super) fn reclaim_expired_lease(rollout: &mut Rollout, site: Option<&Site>, now: Timestamp) {
    let Some(attempts) = rollout.in_flight.get_attempts_mut() else { return };
    let retry = site.map(|site| site.retry.clone()).unwrap_or_default();
    let was_dead_letter = attempts.is_dead_letter();
    let Some(expired_at) = attempts.reclaim_expired_lease(&retry, now) else { return };
    let lease_duration = get_duration_between(attempts.last_attempt_at, expired_at);
    if attempts.is_dead() {
        record_dead_letter(rollout, was_dead_letter, now);
    }
    match site {
        Some(site) => rollout.in_flight.await_settling(site, expired_at),
        // Without a site the target's timeout is unknown, but the lease was at least as long.
        None => rollout.in_flight.set_settle_time(expired_at + lease_duration),
    }
    orphan_build(rollout, site, now);
}
