//! Probes outside of a deploy: the baseline before it, the check after a rebuild, and a sweep's check for drift.

use std::time::Duration;

use headsync_config::{ConfirmationMethod, Site};
use headsync_model::{DeployReason, Failure, Sha};
use headsync_targets::ProbePage;
use jiff::Timestamp;

use crate::deployment::state::applied::Confirmation;
use crate::deployment::state::baseline::Baseline;
use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::poll::ProbeRequest;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::outcome::complete_deploy;
use crate::deployment::transitions::promotion::update_confirmations;
use crate::deployment::transitions::redeploy::schedule_redeploy;

/// The probe to make before the next deploy begins, if any.
pub(super) fn get_baseline_request(rollout: &Rollout, site: &Site) -> Option<ProbeRequest> {
    if site.get_confirmation().get_probe_url().is_none()
        || rollout.in_flight.has_deploy()
        || rollout.requires_teardown()
    {
        return None;
    }
    let commit = rollout.get_desired_commit()?;
    if rollout.probe.get_baseline().is_some_and(|baseline| baseline.is_for_commit(commit)) {
        return None;
    }
    let mut commits = vec![commit.clone()];
    for previous in [rollout.get_last_good_commit(), rollout.get_triggered_commit()].into_iter().flatten() {
        if !commits.contains(previous) {
            commits.push(previous.clone());
        }
    }
    Some(build_probe_request(rollout, &site.source, commit, commits))
}

pub(super) fn apply_baseline_probe(
    rollout: &mut Rollout,
    site: &Site,
    request: &ProbeRequest,
    result: &Result<ProbePage, Failure>,
) {
    if rollout.in_flight.has_deploy() || rollout.get_sequence() != request.payload.sequence {
        return;
    }
    let page = result.as_ref().ok().map(|page| ProbePage { age: Duration::ZERO, ..page.clone() });
    let is_rebuild = may_be_rebuild(rollout, site, &request.payload.sha, page.as_ref());
    rollout.probe.set_baseline(Baseline::new(request.commits.clone(), page, is_rebuild));
}

/// Whether a page that contains `commit` after the deploy could come from an earlier build.
fn may_be_rebuild(rollout: &Rollout, site: &Site, commit: &Sha, page: Option<&ProbePage>) -> bool {
    let Some(page) = page else {
        // A page that has been failing distinguishes the builds by responding again.
        return rollout.get_probe_error().is_none() && rollout.get_last_good_commit() == Some(commit);
    };
    let is_redeploy = match rollout.get_last_good_commit() {
        Some(last_good_commit) => last_good_commit == commit || rollout.desired.has_pending_trigger(),
        None => rollout.get_sequence() > 0,
    };
    // An earlier call may have built the commit. A page that also contains another commit does not prove that.
    let may_be_built = rollout.get_triggered_commit() == Some(commit) || !site.target.builds_exact_commit();
    is_redeploy || may_be_built && page.commits.len() > 1
}

/// Closes the deploy as `triggered`, until the page differs from the deploy's baseline.
pub(super) fn await_page_change(rollout: &mut Rollout, now: Timestamp) {
    let old_digest = rollout.get_deploy().and_then(|deploy| deploy.get_baseline()?.get_digest());
    complete_deploy(rollout, Confirmation::Unconfirmed, now);
    rollout.probe.begin_rebuild_check(old_digest, now);
}

/// The poll of a rebuilt site that is due, if any. Polling ends at the probe's timeout.
pub(super) fn begin_rebuild_poll(rollout: &mut Rollout, site: Option<&Site>, now: Timestamp) -> Option<ProbeRequest> {
    let timeout = site.and_then(|site| site.get_confirmation().get_timeout()).unwrap_or_default();
    let is_due = rollout.probe.try_begin_rebuild_poll(rollout.applied.get_build_time(), timeout, now);
    if is_due { get_idle_probe_request(rollout, &site?.source) } else { None }
}

pub(super) fn apply_rebuild_probe(rollout: &mut Rollout, request: &ProbeRequest, page: &ProbePage, now: Timestamp) {
    if !is_idle_probe_current(rollout, request) || page.commits.is_empty() || rollout.is_unverified() {
        return;
    }
    if rollout.probe.apply_rebuild_digest(page.digest) {
        mark_live(rollout, now);
    }
}

/// The probe for a site that no deploy is changing.
pub(crate) fn get_idle_probe_request(rollout: &Rollout, source_name: &str) -> Option<ProbeRequest> {
    let commit = rollout.get_last_good_commit()?;
    let is_stable = rollout.get_sequence() > 0
        && !rollout.in_flight.has_deploy()
        && rollout.applied.get_expected_commit().is_some()
        && !rollout.subscription.is_retired();
    is_stable.then(|| build_probe_request(rollout, source_name, commit, vec![commit.clone()]))
}

/// Applies a sweep's probe, which detects drift.
pub(crate) fn apply_idle_probe(
    rollout: &mut Rollout,
    site: &Site,
    request: &ProbeRequest,
    result: &Result<ProbePage, Failure>,
    now: Timestamp,
) {
    let ConfirmationMethod::Probe { repair, timeout, .. } = site.get_confirmation() else { return };
    if !is_idle_probe_current(rollout, request) {
        return;
    }
    let page = match result {
        Ok(page) => page,
        Err(failure) => {
            if rollout.probe.record_failure() {
                // A build does not end an outage of the site's host.
                let should_repair = *repair && !failure.is_outage;
                mark_drifted(rollout, Some(&failure.error), should_repair, now);
            }
            return;
        }
    };
    let is_live = rollout.get_live_commit().is_some();
    // A copy that was cached before the build ended says nothing about the build.
    if !is_live && !page.age.is_zero() && now - page.age < rollout.applied.get_build_time() + *timeout {
        return;
    }
    if page.commits.is_empty() {
        rollout.probe.record_mismatching_page();
        mark_drifted(rollout, None, *repair, now);
        return;
    }
    rollout.probe.record_matching_page(page.digest, now);
    // After a restore, the page may contain the commit as its previous version.
    if !is_live && !rollout.has_rebuild_check() && !rollout.is_unverified() {
        mark_live(rollout, now);
    }
}

fn build_probe_request(rollout: &Rollout, source_name: &str, commit: &Sha, commits: Vec<Sha>) -> ProbeRequest {
    ProbeRequest { payload: Box::new(rollout.build_payload(source_name, commit.clone(), 0)), commits }
}

fn is_idle_probe_current(rollout: &Rollout, request: &ProbeRequest) -> bool {
    get_idle_probe_request(rollout, &request.payload.source).is_some_and(|current| {
        current.payload.sequence == request.payload.sequence && current.commits == request.commits
    })
}

fn mark_live(rollout: &mut Rollout, now: Timestamp) {
    rollout.history.append(HistoryEvent::Live, rollout.applied.get_last_good_commit(), None, now);
    rollout.applied.confirm_expected_commit();
}

fn mark_drifted(rollout: &mut Rollout, error: Option<&str>, should_repair: bool, now: Timestamp) {
    let was_drifted = rollout.get_drifted_since().is_some();
    rollout.probe.record_drift(error, now);
    if !was_drifted {
        rollout.history.append(HistoryEvent::Drifted, rollout.applied.get_last_good_commit(), error, now);
        rollout.applied.clear_live_commit();
        if let Some(commit) = rollout.get_last_good_commit().cloned() {
            update_confirmations(rollout, |log| log.revoke_commit(&commit));
        }
    } else if should_repair && !rollout.is_blocked() {
        // Only the second observation repairs, because one stale cache entry is no reason to build.
        rollout.desired.set_reason(DeployReason::Reconciler);
        schedule_redeploy(rollout, now);
    }
}
