//! The record of one pull request, and the sites that preview it.
//!
//! As for a branch, a webhook or a sweep only requests a read. Only a read opens or closes a preview.

use std::collections::BTreeMap;
use std::time::Duration;

use headsync_config::{Config, Site};
use headsync_model::{
    CLOSED_PREVIEW_RETENTION, DeployReason, Key, KeyRange, RepoId, Sha, Stall, Task, compute_stable_hash,
};
use headsync_source::{ApiCallError, Head, PullRequest, ReadBackoff};
use headsync_storage::{Record, Schedule, ScheduledRecord};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::branch_state::{BranchState, HeadConsistency};
use super::event::PullEvent;
use super::head_update::{HeadUpdate, PreviewOffer, Publishable};
use super::repo_state::RepoState;

const DEFAULT_REF_PREFIX: &str = "refs/pull";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PullId {
    pub repo: RepoId,
    pub number: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PullState {
    repo: RepoId,
    number: u64,
    repo_name: String,
    /// Where the source keeps the heads of pull requests. `None` is `DEFAULT_REF_PREFIX`.
    #[serde(skip_serializing_if = "Option::is_none")]
    ref_prefix: Option<String>,
    /// The last accepted read. It has `is_draft` only if [`Self::tracks_drafts`].
    request: Option<PullRequest>,
    merge_base: Option<Sha>,
    /// A closed pull request has the head `NoBranch`.
    branch: BranchState,
    /// When the pull request was last opened, closed, retargeted, or changed to or from a draft.
    #[serde(rename = "turned_at")]
    lifecycle_changed_at: Timestamp,
    reopened_at: Option<Timestamp>,
    /// When the pull request last stopped being a draft.
    #[serde(skip_serializing_if = "Option::is_none")]
    ready_at: Option<Timestamp>,
    /// By site name.
    previews: BTreeMap<String, PreviewSubscriber>,
    /// Increases with every change that is published.
    observation: u64,
    reason: DeployReason,
    /// The rollouts may lack the latest update.
    #[serde(rename = "is_untold")]
    is_dirty: bool,
    backoff: ReadBackoff,
    /// Why the reads that `backoff` delays have failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<Stall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct PreviewSubscriber {
    #[serde(rename = "spec")]
    repo_spec: String,
    adopt: bool,
    /// A closed preview is listed only until its closing is published.
    is_open: bool,
    /// The hash of the site's `skip_markers` at the last read. `None` if it had none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    markers_hash: Option<u64>,
    /// The one of those markers that the message of the head contains.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    skip_marker: Option<String>,
    /// The preview was closed because the pull request became a draft.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_draft: bool,
}

/// The result of reading a pull request.
pub(super) struct PullRead {
    pub request: PullRequest,
    pub repo_name: String,
    pub consistency: HeadConsistency,
    pub requested_at: Timestamp,
    /// Read only if a site has `skip_markers`.
    pub head_message: Option<String>,
}

fn hash_skip_markers(site: &Site) -> Option<u64> {
    (!site.skip_markers.is_empty()).then(|| compute_stable_hash(&site.skip_markers.join("\n")))
}

pub(super) fn get_pull_head(request: &PullRequest) -> Head {
    if request.is_open { Head::At(request.head.clone()) } else { Head::NoBranch }
}

impl PullState {
    /// Forgets a purged site, so that no later update recreates its rollout. Returns whether the site was subscribed.
    pub fn remove_site(&mut self, site_name: &str) -> bool {
        self.previews.remove(site_name).is_some()
    }

    /// Whether a site that previews pull requests against `base_branch` has `draft_previews = false`.
    /// Otherwise a change to or from a draft is ignored, and causes no write.
    pub(crate) fn tracks_drafts(repo_state: &RepoState, config: &Config, base_branch: &str) -> bool {
        repo_state.get_subscribers().list_preview_sites(config, base_branch).any(|(site, _)| !site.draft_previews)
    }

    pub fn get_read_failure(&self) -> Option<&Stall> {
        self.failure.as_ref()
    }

    pub(crate) fn get_number(&self) -> u64 {
        self.number
    }

    pub(crate) fn get_request(&self) -> Option<&PullRequest> {
        self.request.as_ref()
    }

    pub(super) fn get_branch(&self) -> &BranchState {
        &self.branch
    }

    pub(super) fn has_persistent_read_failure(&self) -> bool {
        self.backoff.is_persistent()
    }

    pub(super) fn needs_read(&self, now: Timestamp) -> bool {
        self.branch.get_next_read_time().is_some_and(|read_at| read_at <= now) && !self.backoff.is_active(now)
    }

    /// Whether `request` shows that the pull request was opened, closed, retargeted, or changed to or from a draft.
    pub(super) fn is_lifecycle_change(&self, request: &PullRequest) -> bool {
        self.request.as_ref().is_none_or(|old| {
            old.is_open != request.is_open || old.base_branch != request.base_branch || old.is_draft != request.is_draft
        })
    }

    /// Whether the previewing sites or their `skip_markers` differ from the configured ones, the sites have an
    /// outdated name for the repo, or they still wait for a recheck.
    pub(crate) fn is_outdated(&self, repo_state: &RepoState, config: &Config) -> bool {
        let planned = self.plan_previews(repo_state, config, None);
        let planned_sites = planned.iter().map(|(site_name, preview)| (site_name, preview.markers_hash));
        let open_previews = self.previews.iter().filter(|(_, preview)| preview.is_open);
        let open_sites = open_previews.map(|(site_name, preview)| (site_name, preview.markers_hash));
        let is_renamed = repo_state.get_repo().is_some_and(|repo| repo.name != self.repo_name);
        !planned_sites.eq(open_sites)
            || (is_renamed || self.branch.has_unscheduled_recheck()) && !self.previews.is_empty()
    }

    /// Also sets the `id`, which a record that has only received events lacks.
    pub(super) fn apply_events(&mut self, id: PullId, events: impl IntoIterator<Item = PullEvent>, now: Timestamp) {
        self.repo = id.repo;
        self.number = id.number;
        for event in events {
            self.backoff.cancel_delay();
            match event.update {
                Some(update) => self.branch.record_ref_update(update, now),
                None => self.branch.request_recheck(now),
            }
        }
    }

    pub(super) fn cancel_read(&mut self) {
        self.branch.cancel_read();
    }

    /// Schedules a read for `read_at`, unless one is scheduled.
    pub(super) fn ensure_read_scheduled(&mut self, read_at: Timestamp) {
        self.branch.schedule_read(self.branch.get_next_read_time().unwrap_or(read_at));
    }

    pub(super) fn retry_read(&mut self, now: Timestamp) {
        self.branch.retry_read(now);
    }

    /// If `read` may be lagging, schedules another read for after `lag_window` and returns true.
    pub(super) fn defer_if_lagging(&mut self, read: &PullRead, lag_window: Duration, now: Timestamp) -> bool {
        let consistent_at = self.lifecycle_changed_at + lag_window;
        if self.is_lifecycle_change(&read.request) && read.requested_at < consistent_at {
            self.branch.schedule_read(consistent_at);
            true
        } else if read.consistency == HeadConsistency::Suspect {
            self.branch.defer_suspect_read(now, lag_window);
            true
        } else {
            false
        }
    }

    pub(super) fn set_merge_base(&mut self, merge_base: Sha) {
        self.merge_base = Some(merge_base);
    }

    /// Makes `read` the state of the pull request, and opens and closes previews to match.
    pub(super) fn accept_read(&mut self, read: PullRead, repo_state: &RepoState, config: &Config, now: Timestamp) {
        let PullRead { request, repo_name, consistency, head_message, .. } = read;
        let previous_updates = self.build_updates();
        let is_lifecycle_change = self.is_lifecycle_change(&request);
        let has_new_head = self.request.as_ref().is_some_and(|old| old.head != request.head);

        let reason = self.branch.accept_head(&get_pull_head(&request), &consistency, now);
        if let Some(reason) = reason
            && (is_lifecycle_change || has_new_head)
        {
            self.reason = if reason == DeployReason::Webhook { reason } else { DeployReason::Reconciler };
        }
        if request.is_open && self.is_closed() {
            self.reopened_at = Some(now);
        }
        if !request.is_draft && self.request.as_ref().is_some_and(|old| old.is_draft) {
            self.ready_at = Some(now);
        }
        if is_lifecycle_change {
            self.lifecycle_changed_at = now;
        }
        let is_open_draft = request.is_open && request.is_draft;
        self.request = Some(request);
        self.repo_name = repo_name;
        if let Some(source) = config.sources.find_by_scoped_id(self.repo) {
            let prefix = source.get_capabilities().pull_ref_prefix;
            self.ref_prefix = (prefix != DEFAULT_REF_PREFIX).then(|| prefix.into());
        }

        let open_previews = self.plan_previews(repo_state, config, head_message.as_deref());
        for (site_name, preview) in &mut self.previews {
            preview.is_open = false;
            preview.is_draft = is_open_draft && config.sites.get(site_name).is_some_and(|site| !site.draft_previews);
        }
        self.previews.extend(open_previews);
        // A preview that was disabled has closed itself, and only an update reopens it.
        if self.build_updates() != previous_updates || reason.is_some() && !self.previews.is_empty() {
            self.mark_dirty(now);
        }
    }

    pub(super) fn record_read_failure(&mut self, error: &ApiCallError, started_at: Timestamp, now: Timestamp) {
        self.backoff.record_failure(error, now);
        self.failure = Some(Stall::from_source_error(error, self.failure.as_ref(), started_at));
    }

    pub(super) fn clear_read_failure(&mut self) {
        self.backoff = ReadBackoff::default();
        self.failure = None;
    }

    /// Has the current state published to every previewing site.
    pub(super) fn mark_dirty(&mut self, now: Timestamp) {
        // The clock is a lower bound, because a rollout can outlive this record and keep its `observation`.
        self.observation = (self.observation + 1).max(now.as_second().cast_unsigned());
        self.is_dirty = true;
    }

    fn is_closed(&self) -> bool {
        self.request.as_ref().is_some_and(|request| !request.is_open)
    }

    /// The previews that should be open, by site name.
    fn plan_previews(
        &self,
        repo_state: &RepoState,
        config: &Config,
        head_message: Option<&str>,
    ) -> BTreeMap<String, PreviewSubscriber> {
        let mut previews = BTreeMap::new();
        let Some(request) = self.request.as_ref().filter(|request| request.is_open) else { return previews };
        let opened_at = self.reopened_at.unwrap_or(request.created_at);
        for (site, adopted_at) in repo_state.get_subscribers().list_preview_sites(config, &request.base_branch) {
            let is_allowed = (site.fork_previews || !request.is_fork)
                && (site.draft_previews || !request.is_draft)
                && !site.is_excluded(&self.repo_name);
            if is_allowed && (repo_state.is_deployable_to(&site.name) || self.previews.contains_key(&site.name)) {
                let opened_at =
                    self.ready_at.filter(|_| !site.draft_previews).map_or(opened_at, |at| at.max(opened_at));
                let predates_site = adopted_at.is_some_and(|adopted_at| opened_at < adopted_at);
                let adopt = self.reason == DeployReason::Reconciler && predates_site;
                let preview = PreviewSubscriber {
                    repo_spec: site.repo.to_string(),
                    adopt,
                    is_open: true,
                    markers_hash: hash_skip_markers(site),
                    skip_marker: head_message.and_then(|message| site.find_skip_marker(message)).map(str::to_owned),
                    is_draft: false,
                };
                previews.insert(site.name.clone(), preview);
            }
        }
        previews
    }
}

impl Publishable for PullState {
    fn get_observation(&self) -> u64 {
        self.observation
    }

    fn has_unpublished_changes(&self) -> bool {
        self.is_dirty
    }

    fn build_updates(&self) -> Vec<(String, HeadUpdate)> {
        let (Some(request), Some(merge_base)) = (&self.request, &self.merge_base) else { return Vec::new() };
        let build_update = |preview: &PreviewSubscriber| HeadUpdate {
            observation: self.observation,
            repo_name: self.repo_name.clone(),
            repo_spec: preview.repo_spec.clone(),
            git_ref: format!("{}/{}/head", self.ref_prefix.as_deref().unwrap_or(DEFAULT_REF_PREFIX), self.number),
            sha: preview.is_open.then(|| request.head.clone()),
            reason: self.reason,
            adopt: preview.adopt,
            error: None,
            is_retired: false,
            delivery_guid: None,
            push: None,
            has_returned: false,
            candidates: None,
            preview: Some(PreviewOffer {
                branch: request.branch.clone(),
                base: merge_base.clone(),
                created_at: request.created_at,
                is_draft: preview.is_draft,
                skip_marker: preview.skip_marker.clone(),
            }),
        };
        self.previews.iter().map(|(site_name, preview)| (site_name.clone(), build_update(preview))).collect()
    }

    fn mark_published(&mut self, observation: u64) {
        if observation == self.observation {
            self.is_dirty = false;
            self.previews.retain(|_, preview| preview.is_open);
        }
    }
}

impl Record for PullState {
    fn get_schedule(&self) -> Schedule {
        if self.is_dirty {
            return Schedule::InProgress;
        }
        self.backoff.get_retry_time().or(self.branch.get_next_read_time()).map_or(Schedule::Idle, Schedule::At)
    }

    fn get_group_key(&self) -> Option<Key> {
        let is_open = self.request.as_ref().is_some_and(|request| request.is_open);
        is_open.then(|| KeyRange::for_open_pull_requests(self.repo).build_key(self.number.to_string()))
    }

    fn get_expiry(&self) -> Option<Timestamp> {
        let is_finished = self.is_closed() && self.get_schedule() == Schedule::Idle;
        is_finished.then(|| self.lifecycle_changed_at + CLOSED_PREVIEW_RETENTION)
    }
}

impl ScheduledRecord for PullState {
    type Id = PullId;

    fn build_key(id: &PullId) -> Key {
        Key::for_pull_request(id.repo, id.number)
    }

    fn build_task(id: &PullId) -> Task {
        Task::PollPullRequest { repo: id.repo, number: id.number }
    }
}
