//! From a call that the target accepted to a site that is live: polls of runs and pages, and their timeout.

use headsync_config::{ConfirmationMethod, Site};
use headsync_model::{BuildConclusion, BuildResult, Failure, Run, RunStatus, Sha};
use headsync_targets::ProbePage;
use jiff::Timestamp;

use crate::commit_status::DeployState;
use crate::deployment::state::applied::Confirmation;
use crate::deployment::state::baseline::Baseline;
use crate::deployment::state::deploy::Deploy;
use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::poll::{PollRequest, PollResponse};
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::events::{record_deploy_event, report_deploy_status};
use crate::deployment::transitions::outcome::{
    apply_build_result, apply_early_result, apply_orphaned_run_status, complete_deploy, fail_attempt, orphan_build,
};
use crate::deployment::transitions::probe::{apply_rebuild_probe, await_page_change, begin_rebuild_poll};
use crate::deployment::transitions::redeploy::repair_late_overwrite;

const MISSING_RUN_ERROR: &str = "its run no longer exists";

/// The target accepted the call, and `run` is the run that it started, if any.
pub(super) fn await_confirmation(
    rollout: &mut Rollout,
    site: &Site,
    run: Option<&Run>,
    jitter_seed: u64,
    now: Timestamp,
) {
    let Some(deploy) = rollout.in_flight.get_deploy_mut() else { return };
    if site.get_confirmation().get_probe_url().is_some()
        && deploy.get_baseline().is_some_and(Baseline::is_indistinguishable)
    {
        // No probe for the commit could confirm this deploy.
        await_page_change(rollout, now);
        return;
    }
    let Some(timeout) = site.get_confirmation().get_timeout() else { return };
    deploy.await_confirmation(site, run, timeout, now);
    rollout.applied.set_triggered_commit(Some(deploy.get_payload().sha.clone()));
    record_deploy_event(rollout, HistoryEvent::Triggered, None, now);
    apply_early_result(rollout, Some(site), jitter_seed, now);
}

/// Returns the poll that is due, if any. The next poll is scheduled first, so this poll needs no lease.
pub(super) fn begin_due_poll(
    rollout: &mut Rollout,
    site: Option<&Site>,
    jitter_seed: u64,
    now: Timestamp,
) -> Option<PollRequest> {
    begin_orphaned_build_poll(rollout, site, now)
        .or_else(|| begin_rebuild_poll(rollout, site, now).map(PollRequest::Rebuild))
        .or_else(|| begin_deploy_poll(rollout, site, jitter_seed, now))
}

/// Also drops the orphaned builds that have settled or expired.
fn begin_orphaned_build_poll(rollout: &mut Rollout, site: Option<&Site>, now: Timestamp) -> Option<PollRequest> {
    let oldest_settled = rollout.orphaned_builds.remove_settled_calls(now);
    if oldest_settled.is_some_and(|deploy_sequence| deploy_sequence < rollout.get_sequence()) {
        repair_late_overwrite(rollout, now);
    }
    rollout.orphaned_builds.remove_expired(now);
    if !site.is_some_and(|site| site.target.has_runs()) {
        rollout.orphaned_builds.remove_all_runs();
    }
    rollout.orphaned_builds.begin_due_poll(now)
}

fn begin_deploy_poll(
    rollout: &mut Rollout,
    site: Option<&Site>,
    jitter_seed: u64,
    now: Timestamp,
) -> Option<PollRequest> {
    let poll_at = rollout.get_deploy()?.get_poll_time()?;
    let is_blocked = rollout.is_blocked();
    let is_superseded = !is_blocked && rollout.desired.get_due_time().is_some_and(|due_at| due_at <= now);
    let Some(site) = site.filter(|site| !(is_superseded && has_ended_before_probe(site))) else {
        rollout.in_flight.release_attempt(now);
        orphan_build(rollout, None, now);
        return None;
    };
    if now < poll_at {
        return None;
    }
    let Some(request) = rollout.in_flight.get_deploy_mut()?.begin_poll(site, is_superseded, now) else {
        // Nothing can be polled, so the builder's silence counts as an outage.
        fail_if_overdue(rollout, site, TimeoutCause::Outage, jitter_seed, now);
        return None;
    };
    if !is_superseded && !is_blocked {
        advance_poll_for_pending_deploy(rollout, Some(site));
    }
    Some(request)
}

/// If the pending deploy need not wait for the open build, that build is polled as soon as the window fires.
pub(super) fn advance_poll_for_pending_deploy(rollout: &mut Rollout, site: Option<&Site>) {
    let is_preemptible = site.is_some_and(|site| {
        has_ended_before_probe(site)
            || matches!(site.get_confirmation(), ConfirmationMethod::Run { cancel_superseded: true, .. })
    });
    if is_preemptible
        && let Some(due_at) = rollout.desired.get_due_time()
        && let Some(deploy) = rollout.in_flight.get_deploy_mut()
    {
        deploy.advance_poll(due_at);
    }
}

pub(super) fn apply_poll_response(
    rollout: &mut Rollout,
    site: &Site,
    request: &PollRequest,
    response: &Result<PollResponse, Failure>,
    jitter_seed: u64,
    now: Timestamp,
) {
    let (deploy_sequence, run_id) = match request {
        PollRequest::Run { deploy_sequence, query, .. } => (*deploy_sequence, Some(&query.id)),
        PollRequest::Probe(probe_request) => (probe_request.payload.sequence, None),
        PollRequest::Rebuild(probe_request) => {
            if let Ok(PollResponse::Page(page)) = response {
                apply_rebuild_probe(rollout, probe_request, page, now);
            }
            return;
        }
    };
    let Some(deploy) =
        rollout.in_flight.get_deploy_mut().filter(|deploy| deploy.is_awaiting_poll(deploy_sequence, run_id))
    else {
        if let Some(run_id) = run_id
            && let Ok(PollResponse::Run(status)) = response
        {
            apply_orphaned_run_status(rollout, deploy_sequence, run_id, status, now);
        }
        return;
    };
    deploy.set_poll_error(response.as_ref().err().map(|failure| failure.error.as_str()));
    match response {
        Ok(PollResponse::Run(status)) => apply_run_status(rollout, site, status, jitter_seed, now),
        Ok(PollResponse::Page(page)) => apply_probe_page(rollout, site, page, jitter_seed, now),
        // A throttled poll says nothing about the build, which may have succeeded.
        Err(failure) if failure.is_deferred() => {}
        Err(failure) if failure.is_outage => fail_if_overdue(rollout, site, TimeoutCause::Outage, jitter_seed, now),
        Ok(PollResponse::Empty) | Err(_) => fail_if_overdue(rollout, site, TimeoutCause::NoResult, jitter_seed, now),
    }
}

fn apply_run_status(rollout: &mut Rollout, site: &Site, status: &RunStatus, jitter_seed: u64, now: Timestamp) {
    let Some(deploy) = rollout.in_flight.get_deploy_mut() else { return };
    let deploy_sequence = deploy.get_payload().sequence;
    let result = match status {
        RunStatus::Finished(result) => Some(result.clone()),
        RunStatus::Running => {
            deploy.record_run_found();
            None
        }
        RunStatus::Unconfirmed => return complete_deploy(rollout, Confirmation::Unconfirmed, now),
        RunStatus::Missing => apply_missing_run(deploy, now),
    };
    match result {
        Some(result) => apply_build_result(rollout, Some(site), deploy_sequence, &result, jitter_seed, now),
        None => fail_if_overdue(rollout, site, TimeoutCause::NoResult, jitter_seed, now),
    }
}

/// Returns a failure once the run has been missing for too long.
fn apply_missing_run(deploy: &mut Deploy, now: Timestamp) -> Option<BuildResult> {
    if deploy.record_run_missing(now) {
        let message = Some(MISSING_RUN_ERROR.to_owned());
        return Some(BuildResult { conclusion: BuildConclusion::Failure, url: None, message, is_permanent: false });
    }
    deploy.set_poll_error(Some(MISSING_RUN_ERROR));
    None
}

fn apply_probe_page(rollout: &mut Rollout, site: &Site, page: &ProbePage, jitter_seed: u64, now: Timestamp) {
    let Some(deploy) = rollout.in_flight.get_deploy_mut() else { return };
    if let Some(commit) = deploy.find_confirmed_commit(page).cloned() {
        if commit != deploy.get_payload().sha {
            replace_deploy_commit(rollout, site, commit, now);
        }
        complete_deploy(rollout, Confirmation::Confirmed, now);
        return;
    }
    let is_stale = deploy.is_stale_page(page, now);
    if is_stale {
        deploy.set_poll_error(Some(&format!("a cache serves a copy of the page that is {}s old", page.age.as_secs())));
    }
    if !deploy.is_confirmation_overdue(now) {
        return;
    }
    let is_inconclusive = deploy.get_baseline().is_some_and(|baseline| baseline.is_inconclusive(page));
    let contains_commit = page.commits.contains(&deploy.get_payload().sha);
    // Another build would not make an inconclusive or stale page prove more.
    if is_inconclusive || is_stale && contains_commit {
        await_page_change(rollout, now);
    } else if is_stale {
        complete_deploy(rollout, Confirmation::Unconfirmed, now);
    } else {
        fail_if_overdue(rollout, site, TimeoutCause::NoResult, jitter_seed, now);
    }
}

/// A target that builds the branch has built `commit`, which is newer than the deploy's commit.
fn replace_deploy_commit(rollout: &mut Rollout, site: &Site, commit: Sha, now: Timestamp) {
    record_deploy_event(rollout, HistoryEvent::Superseded, None, now);
    report_deploy_status(rollout, DeployState::Superseded);
    if let Some(policy) = rollout.desired.get_policy_mut() {
        policy.set_attempted(Some(commit.clone().into()));
    }
    if rollout.applied.get_expected_commit().is_some() {
        rollout.applied.set_expected_commit(commit.clone());
        rollout.desired.flush_window_unless_expected(Some(&commit), now);
    }
    if let Some(deploy) = rollout.in_flight.get_deploy_mut() {
        deploy.replace_commit(site, commit);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum TimeoutCause {
    /// The builder or the site does not respond, so a dead letter is retried automatically.
    Outage,
    NoResult,
}

/// Fails the attempt if its confirmation deadline has passed.
fn fail_if_overdue(rollout: &mut Rollout, site: &Site, cause: TimeoutCause, jitter_seed: u64, now: Timestamp) {
    let Some(deploy) = rollout.get_deploy().filter(|deploy| deploy.is_confirmation_overdue(now)) else { return };
    let poll_error = deploy.get_poll_error().map(|error| format!(" ({error})")).unwrap_or_default();
    let failure = Failure {
        is_outage: cause == TimeoutCause::Outage,
        ..Failure::unknown(format!("timed out: nothing confirmed the build{poll_error}"))
    };
    fail_attempt(rollout, site, &failure, jitter_seed, now);
    orphan_build(rollout, Some(site), now);
}

/// A command has exited before its page is probed, so none of its work can take effect later.
fn has_ended_before_probe(site: &Site) -> bool {
    site.target.is_command() && site.get_confirmation().get_probe_url().is_some()
}
