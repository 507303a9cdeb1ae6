//! How an attempt ends: it succeeds, it fails, or its build is orphaned. A result may be early, late or repeated.

use headsync_config::Site;
use headsync_model::{BuildConclusion, BuildResult, Failure, FailureKind, RunId, RunStatus, truncate_text};
use headsync_storage::Attempts;
use jiff::Timestamp;

use crate::commit_status::DeployState;
use crate::deployment::state::applied::Confirmation;
use crate::deployment::state::deploy::Deploy;
use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::outbox_entry::OutboxEntry;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::events::{record_deploy_event, report_deploy_status};
use crate::deployment::transitions::preview::complete_teardown;
use crate::deployment::transitions::promotion::record_live_commit;
use crate::deployment::transitions::redeploy::repair_late_overwrite;
use crate::deployment::transitions::rollback::{can_roll_back_automatically, roll_back_automatically};

/// Closes the deploy as a success.
pub(super) fn complete_deploy(rollout: &mut Rollout, confirmation: Confirmation, now: Timestamp) {
    if rollout.get_deploy().is_some_and(Deploy::is_teardown) {
        record_deploy_event(rollout, HistoryEvent::TornDown, None, now);
        rollout.outbox.push(OutboxEntry::ReportTeardown(rollout.history.get_end_index()));
        rollout.in_flight.take_completed_deploy();
        complete_teardown(rollout, now);
        return;
    }
    if confirmation == Confirmation::Confirmed {
        record_deploy_event(rollout, HistoryEvent::Live, None, now);
        report_deploy_status(rollout, DeployState::Live);
    } else {
        record_deploy_event(rollout, HistoryEvent::Triggered, None, now);
        report_deploy_status(rollout, DeployState::Triggered);
    }
    let Some(deploy) = rollout.in_flight.take_completed_deploy() else { return };
    let build_url = deploy.get_build_url().map(str::to_owned);
    let commit = &deploy.get_payload().sha;
    if !rollout.is_preview() {
        rollout.good_commits.record_success(rollout.applied.get_last_good_commit(), commit);
    }
    rollout.applied.record_success(commit.clone(), confirmation, build_url);
    if let Some(policy) = rollout.desired.get_policy_mut() {
        policy.set_current_commit(Some(commit.clone()));
        policy.request_evaluation(now);
    }
    record_live_commit(rollout, now);
    rollout.probe.reset();
    rollout.content.clear_backlog();
    rollout.desired.record_deploy_success();
    if rollout.subscription.is_retired() {
        rollout.outbox.push(OutboxEntry::RedeploySuccessors);
    }
}

/// Like [`record_attempt_failure`], and applies `auto_rollback`.
pub(super) fn fail_attempt(rollout: &mut Rollout, site: &Site, failure: &Failure, jitter_seed: u64, now: Timestamp) {
    let can_roll_back = can_roll_back_automatically(rollout, site);
    // The site may be showing a broken build, so a failed confirmation is not retried.
    if can_roll_back && rollout.get_deploy().is_some_and(|deploy| deploy.get_confirmation_deadline().is_some()) {
        record_attempt_failure(rollout, site, &Failure::permanent(&failure.error), jitter_seed, now);
        if failure.kind == FailureKind::Unknown {
            rollout.in_flight.await_settling(site, now);
        }
        roll_back_automatically(rollout, now);
        return;
    }
    record_attempt_failure(rollout, site, failure, jitter_seed, now);
    if can_roll_back && !failure.is_outage && rollout.get_attempts().is_some_and(Attempts::is_dead) {
        roll_back_automatically(rollout, now);
    }
}

/// Schedules a retry, or makes the deploy a dead letter.
pub(super) fn record_attempt_failure(
    rollout: &mut Rollout,
    site: &Site,
    failure: &Failure,
    jitter_seed: u64,
    now: Timestamp,
) {
    let Some(attempts) = rollout.in_flight.get_attempts_mut() else { return };
    let was_dead_letter = attempts.is_dead_letter();
    let is_repeated_deferral = failure.is_deferred() && attempts.last_error.as_ref() == Some(&failure.error);
    attempts.record_failure(failure, &site.retry, jitter_seed, now);
    if attempts.is_dead() {
        record_dead_letter(rollout, was_dead_letter, now);
    } else if !is_repeated_deferral {
        record_deploy_event(rollout, HistoryEvent::Failed, Some(&failure.error), now);
    }
    if failure.kind == FailureKind::Unknown {
        rollout.in_flight.await_settling(site, now);
    }
    rollout.in_flight.apply_retry_after(failure, now);
}

/// The commit status reports the failure once, and not again after each automatic retry of the dead letter.
pub(super) fn record_dead_letter(rollout: &mut Rollout, was_dead_letter: bool, now: Timestamp) {
    let Some(attempts) = rollout.get_attempts() else { return };
    let error = attempts.last_error.clone();
    rollout.in_flight.record_dead_letter();
    record_deploy_event(rollout, HistoryEvent::Dead, error.as_deref(), now);
    if !was_dead_letter {
        report_deploy_status(rollout, DeployState::Failed);
    }
}

/// The attempt has ended without a result, although its build may continue.
pub(super) fn orphan_build(rollout: &mut Rollout, site: Option<&Site>, now: Timestamp) {
    let deploy_sequence = rollout.get_sequence();
    let Some(deploy) = rollout.in_flight.get_deploy_mut() else { return };
    if let Some(build) = deploy.detach_build(deploy_sequence, now) {
        rollout.orphaned_builds.add(build);
    }
    apply_early_result(rollout, site, 0, now);
}

/// Applies a callback that arrived while the call was open, if any.
pub(super) fn apply_early_result(rollout: &mut Rollout, site: Option<&Site>, jitter_seed: u64, now: Timestamp) {
    if let Some(result) = rollout.in_flight.get_deploy_mut().and_then(Deploy::take_early_result) {
        apply_build_result(rollout, site, rollout.get_sequence(), &result, jitter_seed, now);
    }
}

/// Applies the result of a callback or of a run, for the deploy with `deploy_sequence`.
pub(crate) fn apply_build_result(
    rollout: &mut Rollout,
    site: Option<&Site>,
    deploy_sequence: u64,
    result: &BuildResult,
    jitter_seed: u64,
    now: Timestamp,
) {
    let is_success = result.conclusion == BuildConclusion::Success;
    let is_current = |deploy: &Deploy| deploy.get_payload().sequence == deploy_sequence && !deploy.has_failed_build();
    let Some(deploy) = rollout.in_flight.get_deploy_mut().filter(|deploy| is_current(deploy)) else {
        let is_late_success = is_success && deploy_sequence < rollout.get_sequence();
        if is_late_success && rollout.orphaned_builds.remove_oldest_of_deploy(deploy_sequence) {
            repair_late_overwrite(rollout, now);
        }
        return;
    };
    if deploy.get_attempts().is_calling() {
        deploy.store_early_result(result);
        return;
    }
    deploy.record_build_result(result);
    let is_attempt_open = deploy.get_attempts().is_in_flight();
    if !is_attempt_open {
        // The result belongs to the attempt that was orphaned last.
        rollout.orphaned_builds.remove_newest_if_of_deploy(deploy_sequence);
    }
    if is_success {
        complete_deploy(rollout, Confirmation::Confirmed, now);
    } else if is_attempt_open && let Some(site) = site {
        fail_attempt(rollout, site, &create_build_failure(result), jitter_seed, now);
    }
}

pub(super) fn apply_orphaned_run_status(
    rollout: &mut Rollout,
    deploy_sequence: u64,
    run_id: &RunId,
    status: &RunStatus,
    now: Timestamp,
) {
    if *status == RunStatus::Running {
        return;
    }
    let was_orphaned = rollout.orphaned_builds.remove_run(run_id);
    let is_success = matches!(status, RunStatus::Finished(result) if result.conclusion == BuildConclusion::Success);
    if !was_orphaned || !is_success {
        return;
    }
    if deploy_sequence < rollout.get_sequence() {
        repair_late_overwrite(rollout, now);
    } else if rollout.in_flight.has_inactive_deploy() {
        complete_deploy(rollout, Confirmation::Confirmed, now);
    }
}

fn create_build_failure(result: &BuildResult) -> Failure {
    let error = match &result.message {
        Some(message) => format!("the build failed: {}", truncate_text(message)),
        None => "the build failed".to_owned(),
    };
    if result.is_permanent { Failure::permanent(error) } else { Failure::refused(error) }
}
