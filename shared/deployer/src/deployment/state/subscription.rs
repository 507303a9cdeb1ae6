//! What a rollout knows about the repo and ref that it subscribes to.

use std::mem;
use std::time::Duration;

use headsync_model::Sha;
use jiff::Timestamp;

use crate::deployment::state::stored::StoredRollout;
use crate::repository::HeadUpdate;

/// How long to wait for a head update before requesting another recheck.
const RECHECK_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Subscription {
    repo_name: String,
    /// The site's `repo` setting at the time of the last update.
    repo_spec: String,
    git_ref: String,
    /// The number of the last update. An update with a lower or equal number is stale.
    observation_number: u64,
    /// Why the branch is unreachable. Only a pinned commit is deployed while this is set.
    source_error: Option<String>,
    /// The site no longer follows this repo. The record stays, so that its sequence never decreases.
    is_retired: bool,
    /// When to request a recheck of the repo. While this is set, no deploy starts.
    recheck_at: Option<Timestamp>,
}

impl Subscription {
    /// A subscription that has not received an update.
    pub fn for_repo_spec(repo_spec: &str) -> Self {
        Self { repo_spec: repo_spec.to_owned(), ..Self::default() }
    }

    pub fn get_repo_name(&self) -> &str {
        &self.repo_name
    }

    pub fn get_repo_spec(&self) -> &str {
        &self.repo_spec
    }

    pub fn get_git_ref(&self) -> &str {
        &self.git_ref
    }

    pub fn get_source_error(&self) -> Option<&str> {
        self.source_error.as_deref()
    }

    pub fn get_recheck_time(&self) -> Option<Timestamp> {
        self.recheck_at
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired
    }

    pub fn has_received_update(&self) -> bool {
        !self.repo_name.is_empty()
    }

    pub fn is_stale_update(&self, update: &HeadUpdate) -> bool {
        update.observation <= self.observation_number
    }

    /// `git_ref` names the ref of `current_head`, so an update for a ref that is still unread leaves it unchanged.
    pub fn apply_update(&mut self, update: &HeadUpdate, current_head: Option<&Sha>) {
        self.observation_number = update.observation;
        self.repo_name.clone_from(&update.repo_name);
        self.repo_spec.clone_from(&update.repo_spec);
        self.source_error.clone_from(&update.error);
        self.is_retired = update.is_retired;
        if update.sha.is_some() || update.error.is_some() || current_head.is_none() {
            self.git_ref.clone_from(&update.git_ref);
        }
        if update.sha.is_some() {
            self.cancel_recheck();
        }
    }

    pub fn retire(&mut self) {
        self.is_retired = true;
    }

    /// Blocks deploys until an update reports the ref's current head.
    pub fn require_recheck(&mut self, now: Timestamp) {
        self.recheck_at = Some(now);
    }

    pub fn cancel_recheck(&mut self) {
        self.recheck_at = None;
    }

    /// Returns whether a recheck should be requested now, and if so schedules its repetition.
    pub fn try_begin_recheck(&mut self, now: Timestamp) -> bool {
        let is_due = self.recheck_at.is_none_or(|recheck_at| recheck_at <= now);
        if is_due {
            self.recheck_at = Some(now + RECHECK_INTERVAL);
        }
        is_due
    }

    pub(super) fn take_from(stored: &mut StoredRollout) -> Self {
        Self {
            repo_name: mem::take(&mut stored.repo_name),
            repo_spec: mem::take(&mut stored.repo_spec),
            git_ref: mem::take(&mut stored.git_ref),
            observation_number: stored.observation_number,
            source_error: stored.source_error.take(),
            is_retired: stored.is_retired,
            recheck_at: stored.recheck_at,
        }
    }

    pub(super) fn write_to(self, stored: &mut StoredRollout) {
        let Self { repo_name, repo_spec, git_ref, observation_number, source_error, is_retired, recheck_at } = self;
        stored.repo_name = repo_name;
        stored.repo_spec = repo_spec;
        stored.git_ref = git_ref;
        stored.observation_number = observation_number;
        stored.source_error = source_error;
        stored.is_retired = is_retired;
        stored.recheck_at = recheck_at;
    }
}
