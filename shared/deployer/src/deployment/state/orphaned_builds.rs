//! Attempts that ended without a result, and whose builds may still overwrite a newer deploy.

use std::time::Duration;

use headsync_model::RunId;
use headsync_targets::RunQuery;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::deployment::state::poll::PollRequest;

/// An orphaned run is cancelled and polled at `POLL_INTERVAL`, for at most `MAX_AGE`.
const POLL_INTERVAL: Duration = Duration::from_mins(1);
const MAX_AGE: Duration = Duration::from_hours(24);

const MAX_ORPHANED_BUILDS: usize = 16;

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OrphanedBuild {
    #[serde(rename = "sequence")]
    deploy_sequence: u64,
    #[serde(rename = "since")]
    orphaned_at: Timestamp,
    /// When the attempt started.
    started_at: Timestamp,
    #[serde(rename = "run")]
    run_id: Option<RunId>,
    #[serde(rename = "look_at")]
    poll_at: Option<Timestamp>,
    /// For a call that was cancelled before its response: the latest time at which it can take effect.
    settles_at: Option<Timestamp>,
}

impl OrphanedBuild {
    /// A build whose result can still arrive: by polling `run_id`, or else by a callback.
    pub fn new(deploy_sequence: u64, started_at: Timestamp, run_id: Option<RunId>, now: Timestamp) -> Self {
        let poll_at = run_id.is_some().then_some(now);
        Self { deploy_sequence, orphaned_at: now, started_at, run_id, poll_at, settles_at: None }
    }

    /// A deploy that begins before `settles_at` is repeated then, unless the call's response arrives first.
    pub fn for_cancelled_call(
        deploy_sequence: u64,
        started_at: Timestamp,
        settles_at: Timestamp,
        now: Timestamp,
    ) -> Self {
        Self { settles_at: Some(settles_at), ..Self::new(deploy_sequence, started_at, None, now) }
    }
}

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct OrphanedBuilds(Vec<OrphanedBuild>);

impl OrphanedBuilds {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get_due_time(&self) -> Option<Timestamp> {
        self.0.iter().filter_map(|build| build.poll_at.or(build.settles_at)).min()
    }

    pub fn add(&mut self, build: OrphanedBuild) {
        self.0.push(build);
        self.0.drain(..self.0.len().saturating_sub(MAX_ORPHANED_BUILDS));
    }

    /// Adds `cancelled_call` again, to poll the run that its late response named.
    pub fn add_late_run(&mut self, cancelled_call: OrphanedBuild, run_id: RunId, now: Timestamp) {
        self.add(OrphanedBuild { run_id: Some(run_id), poll_at: Some(now), settles_at: None, ..cancelled_call });
    }

    pub fn take_cancelled_call(&mut self, deploy_sequence: u64) -> Option<OrphanedBuild> {
        self.take_first(|build| build.deploy_sequence == deploy_sequence && build.settles_at.is_some())
    }

    /// Returns whether the deploy had an orphaned build.
    pub fn remove_oldest_of_deploy(&mut self, deploy_sequence: u64) -> bool {
        self.take_first(|build| build.deploy_sequence == deploy_sequence).is_some()
    }

    pub fn remove_newest_if_of_deploy(&mut self, deploy_sequence: u64) {
        self.0.pop_if(|build| build.deploy_sequence == deploy_sequence);
    }

    /// Returns whether the run was orphaned.
    pub fn remove_run(&mut self, run_id: &RunId) -> bool {
        self.0.extract_if(.., |build| build.run_id.as_ref() == Some(run_id)).count() > 0
    }

    pub fn remove_all_runs(&mut self) {
        self.0.retain(|build| build.run_id.is_none());
    }

    /// Removes the cancelled calls that have settled, and returns the lowest of their deploy sequences.
    pub fn remove_settled_calls(&mut self, now: Timestamp) -> Option<u64> {
        let has_settled = |build: &mut OrphanedBuild| build.settles_at.is_some_and(|settles_at| settles_at <= now);
        self.0.extract_if(.., has_settled).map(|build| build.deploy_sequence).min()
    }

    pub fn remove_expired(&mut self, now: Timestamp) {
        self.0.retain(|build| now < build.orphaned_at + MAX_AGE);
    }

    /// Returns the first poll that is due, and schedules its repetition.
    pub fn begin_due_poll(&mut self, now: Timestamp) -> Option<PollRequest> {
        let build = self.0.iter_mut().find(|build| build.poll_at.is_some_and(|poll_at| poll_at <= now))?;
        build.poll_at = Some(now + POLL_INTERVAL);
        let query = RunQuery { id: build.run_id.clone()?, payload: None, started_at: build.started_at };
        Some(PollRequest::Run { deploy_sequence: build.deploy_sequence, query, should_cancel: true })
    }

    fn take_first(&mut self, predicate: impl Fn(&OrphanedBuild) -> bool) -> Option<OrphanedBuild> {
        let index = self.0.iter().position(predicate)?;
        Some(self.0.remove(index))
    }
}
