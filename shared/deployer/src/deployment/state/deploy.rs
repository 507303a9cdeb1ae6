//! One deploy: its request, its attempts, and what is known about the current attempt's build.

use std::mem;
use std::time::Duration;

use headsync_config::{ConfirmationMethod, Site};
use headsync_model::{
    BuildConclusion, BuildResult, Payload, PayloadKind, Run, RunId, Sha, get_duration_between, truncate_text,
};
use headsync_storage::{AttemptPhase, Attempts, Lease};
use headsync_targets::{ProbePage, RunQuery};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::commit_status::StatusDestination;
use crate::deployment::state::baseline::Baseline;
use crate::deployment::state::orphaned_builds::OrphanedBuild;
use crate::deployment::state::poll::{MIN_POLL_DELAY, PollRequest, ProbeRequest, get_poll_delay};
use crate::link::sanitize_link;

/// A run may take a moment to appear, and a builder some minutes to restart.
const MISSING_RUN_TIMEOUT: Duration = Duration::from_mins(3);

const MAX_NEWER_COMMITS: usize = 16;

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deploy {
    payload: Payload,
    attempts: Attempts,
    /// Stored, so that a change of the receiver's URL does not change the body of a repeated request.
    callback_base: Option<String>,
    #[serde(rename = "report")]
    status_destination: Option<StatusDestination>,
    baseline: Option<Baseline>,
    #[serde(default, skip_serializing_if = "Build::is_unknown")]
    build: Build,
}

/// What is known about the current attempt's build.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Build {
    url: Option<String>,
    #[serde(rename = "run")]
    run_id: Option<RunId>,
    #[serde(rename = "look_at")]
    poll_at: Option<Timestamp>,
    /// Since when the builder has reported no run with `run_id`.
    missing_since: Option<Timestamp>,
    /// Why the last poll had no result.
    #[serde(rename = "trouble")]
    poll_error: Option<String>,
    /// A callback that arrived before the call's response.
    #[serde(rename = "early")]
    early_result: Option<BuildResult>,
    /// Commits that were pushed after the deploy began. A target that builds the branch may have built one.
    #[serde(rename = "overtakers", skip_serializing_if = "Vec::is_empty")]
    newer_commits: Vec<Sha>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_failed: bool,
    /// The commit status already says that the next attempt is blocked.
    #[serde(rename = "is_shelved", skip_serializing_if = "std::ops::Not::not")]
    is_suspended: bool,
}

impl Build {
    fn is_unknown(&self) -> bool {
        *self == Self::default()
    }
}

impl Deploy {
    /// `callback_base` is the receiver's URL, which is kept only if the deploy is confirmed by a callback.
    pub(crate) fn new(
        site: &Site,
        payload: Payload,
        callback_base: Option<&str>,
        baseline: Option<Baseline>,
        now: Timestamp,
    ) -> Self {
        let mut deploy = Self {
            payload,
            attempts: Attempts::new(now),
            callback_base: None,
            status_destination: None,
            baseline,
            build: Build::default(),
        };
        if !deploy.is_teardown() {
            deploy.update_status_destination(site);
            if site.get_confirmation().is_callback() {
                deploy.callback_base = callback_base.map(str::to_owned);
            }
        }
        deploy
    }

    pub fn get_payload(&self) -> &Payload {
        &self.payload
    }

    pub fn get_attempts(&self) -> &Attempts {
        &self.attempts
    }

    /// Why the last poll of the build had no result.
    pub fn get_poll_error(&self) -> Option<&str> {
        self.build.poll_error.as_deref()
    }

    pub(crate) fn get_attempts_mut(&mut self) -> &mut Attempts {
        &mut self.attempts
    }

    pub(crate) fn get_callback_base(&self) -> Option<&str> {
        self.callback_base.as_deref()
    }

    pub(crate) fn get_status_destination(&self) -> Option<&StatusDestination> {
        self.status_destination.as_ref()
    }

    pub(crate) fn get_baseline(&self) -> Option<&Baseline> {
        self.baseline.as_ref()
    }

    pub(crate) fn get_build_url(&self) -> Option<&str> {
        self.build.url.as_deref()
    }

    pub(crate) fn get_confirmation_deadline(&self) -> Option<Timestamp> {
        if let AttemptPhase::Confirming(deadline) = self.attempts.phase { Some(deadline) } else { None }
    }

    /// When a deploy that awaits confirmation is next polled, or else times out.
    pub(crate) fn get_poll_time(&self) -> Option<Timestamp> {
        self.get_confirmation_deadline().map(|deadline| self.build.poll_at.unwrap_or(deadline))
    }

    pub(crate) fn is_teardown(&self) -> bool {
        self.payload.kind == PayloadKind::Teardown
    }

    pub(crate) fn has_failed_build(&self) -> bool {
        self.build.has_failed
    }

    pub(crate) fn is_confirmation_overdue(&self, now: Timestamp) -> bool {
        self.get_confirmation_deadline().is_some_and(|deadline| deadline <= now)
    }

    /// Whether a poll of `deploy_sequence`, and of `run_id` if it had one, concerns the current attempt.
    pub(crate) fn is_awaiting_poll(&self, deploy_sequence: u64, run_id: Option<&RunId>) -> bool {
        self.get_confirmation_deadline().is_some()
            && self.payload.sequence == deploy_sequence
            && (run_id.is_none() || run_id == self.build.run_id.as_ref())
    }

    /// Whether `page` is a cached copy that is at least half as old as the attempt.
    pub(crate) fn is_stale_page(&self, page: &ProbePage, now: Timestamp) -> bool {
        !page.age.is_zero() && get_duration_between(self.attempts.last_attempt_at, now) / 2 <= page.age
    }

    /// The newest commit that `page` confirms: the deploy's commit, or one that was pushed since.
    pub(crate) fn find_confirmed_commit(&self, page: &ProbePage) -> Option<&Sha> {
        self.iter_candidate_commits().rfind(|commit| match &self.baseline {
            Some(baseline) => baseline.is_confirmed_by(page, commit),
            None => page.commits.contains(commit),
        })
    }

    pub(crate) fn set_identity(&mut self, deploy_id: String, sequence: u64) {
        self.payload.id = deploy_id;
        self.payload.sequence = sequence;
    }

    /// The target has built `commit` in place of the requested commit.
    pub(crate) fn replace_commit(&mut self, site: &Site, commit: Sha) {
        self.payload.sha = commit;
        self.update_status_destination(site);
    }

    /// Takes the lease, even if the backoff has not ended.
    pub(crate) fn begin_attempt(&mut self, site: &Site, lease_holder: u64, now: Timestamp) -> Option<Lease> {
        self.build = Build::default();
        self.attempts.reschedule(now);
        self.attempts.acquire_lease(lease_holder, site.target.get_timeout(), &site.retry, now)
    }

    /// The target accepted the call, and `run` is the run that it started, if any.
    pub(crate) fn await_confirmation(&mut self, site: &Site, run: Option<&Run>, timeout: Duration, now: Timestamp) {
        let responded_at = now.min(self.attempts.last_attempt_at + site.target.get_timeout());
        self.attempts.await_confirmation(responded_at + timeout);
        if let Some(run) = run {
            self.build.url = run.url.as_deref().and_then(sanitize_link);
            self.build.run_id = Some(run.id.clone());
        }
        self.build.poll_at = (!site.get_confirmation().is_callback()).then_some(now + MIN_POLL_DELAY.min(timeout));
    }

    /// Returns the poll that the site's `confirm` allows, if any, and schedules the next.
    pub(crate) fn begin_poll(&mut self, site: &Site, is_superseded: bool, now: Timestamp) -> Option<PollRequest> {
        let deadline = self.get_confirmation_deadline()?;
        self.build.poll_at = None;
        let payload = Box::new(self.payload.clone());
        let request = match (site.get_confirmation(), &self.build.run_id) {
            (ConfirmationMethod::Run { cancel_superseded, .. }, Some(run_id)) => PollRequest::Run {
                deploy_sequence: self.payload.sequence,
                query: RunQuery {
                    id: run_id.clone(),
                    payload: Some(payload),
                    started_at: self.attempts.last_attempt_at,
                },
                should_cancel: *cancel_superseded && is_superseded,
            },
            (ConfirmationMethod::Probe { .. }, _) => {
                let baseline_commits = self.baseline.iter().flat_map(Baseline::get_commits);
                let commits = baseline_commits.chain(self.iter_candidate_commits()).cloned().collect();
                PollRequest::Probe(ProbeRequest { payload, commits })
            }
            _ => return None,
        };
        let next_poll_at = now + get_poll_delay(self.attempts.last_attempt_at, now);
        self.build.poll_at = Some(if now < deadline { next_poll_at.min(deadline) } else { next_poll_at });
        Some(request)
    }

    /// Moves a scheduled poll forward, so that it is no later than `latest`.
    pub(crate) fn advance_poll(&mut self, latest: Timestamp) {
        self.build.poll_at = self.build.poll_at.map(|poll_at| poll_at.min(latest));
    }

    pub(crate) fn set_poll_error(&mut self, error: Option<&str>) {
        self.build.poll_error = error.map(truncate_text);
    }

    pub(crate) fn record_run_found(&mut self) {
        self.build.missing_since = None;
    }

    /// Returns whether the run has been missing for [`MISSING_RUN_TIMEOUT`].
    pub(crate) fn record_run_missing(&mut self, now: Timestamp) -> bool {
        *self.build.missing_since.get_or_insert(now) + MISSING_RUN_TIMEOUT <= now
    }

    pub(crate) fn record_newer_commit(&mut self, commit: Sha) {
        let commits = &mut self.build.newer_commits;
        commits.push(commit);
        commits.drain(..commits.len().saturating_sub(MAX_NEWER_COMMITS));
    }

    /// Keeps the first result that arrives during the call, until the call has ended.
    pub(crate) fn store_early_result(&mut self, result: &BuildResult) {
        self.build.early_result.get_or_insert_with(|| BuildResult {
            url: result.url.as_deref().and_then(sanitize_link),
            message: result.message.as_deref().map(truncate_text),
            ..*result
        });
    }

    pub(crate) fn take_early_result(&mut self) -> Option<BuildResult> {
        self.build.early_result.take()
    }

    pub(crate) fn record_build_result(&mut self, result: &BuildResult) {
        if let Some(url) = result.url.as_deref().and_then(sanitize_link) {
            self.build.url = Some(url);
        }
        self.build.has_failed = result.conclusion != BuildConclusion::Success;
    }

    pub(crate) fn clear_run_id(&mut self) {
        self.build.run_id = None;
    }

    /// Stops following the attempt's build. Returns it if a poll or a callback can still report its result.
    pub(crate) fn detach_build(&mut self, deploy_sequence: u64, now: Timestamp) -> Option<OrphanedBuild> {
        let run_id = self.build.run_id.take();
        let can_report = run_id.is_some() || self.callback_base.is_some();
        can_report.then_some(OrphanedBuild::new(deploy_sequence, self.attempts.last_attempt_at, run_id, now))
    }

    /// Marks a deploy that waits for its next attempt as suspended. Returns whether that is a change.
    pub(crate) fn try_suspend(&mut self) -> bool {
        matches!(self.attempts.phase, AttemptPhase::Waiting(_)) && !mem::replace(&mut self.build.is_suspended, true)
    }

    fn iter_candidate_commits(&self) -> impl DoubleEndedIterator<Item = &Sha> {
        std::iter::once(&self.payload.sha).chain(&self.build.newer_commits)
    }

    fn update_status_destination(&mut self, site: &Site) {
        self.status_destination = site.report.as_ref().map(|report| StatusDestination::new(report, &self.payload));
    }
}
