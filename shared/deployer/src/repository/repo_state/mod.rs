//! The record of one repo: its identity, the sites that subscribe to it, and the heads of its branches.

mod events;
mod publication;

use std::collections::BTreeSet;
use std::time::Duration;

use headsync_config::{Config, Site};
use headsync_config_store::ActiveConfig;
use headsync_model::{DeployReason, InstallationId, Key, RepoId, Sha, SourceId, Stall, Task};
use headsync_source::Repo;
use headsync_storage::{Inbox, Record, Schedule, ScheduledRecord};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use vecmap::VecMap;

use super::access_error::AccessError;
use super::branch_state::BranchState;
use super::candidate_trackers::CandidateTrackers;
use super::event::{RepoEvent, RepoLocator, decode_events};
use super::head_update::Publishable;
use super::pending_actions::PendingActions;
use super::read_limiter::ReadLimiter;
use super::subscribers::{Subscribers, Subscription, SubscriptionPlan};
use crate::policy::CandidateList;

/// Sites with a pattern unsubscribe from a repo that has been inaccessible for this long.
const INACCESSIBLE_REPO_RETENTION: Duration = Duration::from_hours(7 * 24);

/// A webhook that arrives any later, such as a redelivery, counts as lost.
const MAX_WEBHOOK_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RepoState {
    /// `None` until the source has confirmed it.
    repo: Option<Repo>,
    installation: InstallationId,
    /// By branch name.
    branches: VecMap<String, BranchState>,
    #[serde(rename = "followers")]
    subscribers: Subscribers,
    /// Increases with every change that is published.
    observation: u64,
    /// The inbox generation that has been applied. A gap shows that a full inbox has dropped events.
    #[serde(rename = "notes_read")]
    applied_event_count: u64,
    /// The webhook of the last push, until that push is published.
    #[serde(rename = "delivery", skip_serializing_if = "Option::is_none")]
    delivery_guid: Option<String>,
    /// When the head of a branch last changed.
    #[serde(rename = "active_at", skip_serializing_if = "Option::is_none")]
    last_push_at: Option<Timestamp>,
    /// With the time since which the repo has been inaccessible.
    #[serde(rename = "problem", skip_serializing_if = "Option::is_none")]
    access_error: Option<(AccessError, Timestamp)>,
    #[serde(rename = "chores", skip_serializing_if = "PendingActions::is_empty")]
    pending: PendingActions,
    #[serde(skip_serializing_if = "CandidateTrackers::is_empty")]
    candidates: CandidateTrackers,
    #[serde(rename = "reads", skip_serializing_if = "ReadLimiter::is_unused")]
    pub(super) read_limiter: ReadLimiter,
}

/// Construction and queries.
impl RepoState {
    /// An unstored state for a repo that a sweep has discovered.
    pub(crate) fn from_discovered_repo(repo: Repo, installation: InstallationId) -> Self {
        Self { repo: Some(repo), installation, ..Self::default() }
    }

    /// Replaces a corrupt record. The first read identifies the repo by `name`, and subscribes the sites again.
    pub fn rebuild(name: Option<String>, aliases: BTreeSet<String>, now: Timestamp) -> Self {
        let locator = name.map(|name| RepoLocator { name, default_branch: None, installation: None }.into());
        Self {
            // Rollouts ignore an update unless its `observation` exceeds that of the lost record.
            observation: now.as_millisecond().cast_unsigned(),
            pending: PendingActions { verify_identity: true, locator, aliases, ..PendingActions::default() },
            ..Self::default()
        }
    }

    /// A sweep holds the state of every repo, and most have one branch and one subscriber.
    pub(crate) fn shrink_to_fit(&mut self) {
        self.branches.shrink_to_fit();
        self.subscribers.shrink_to_fit();
    }

    pub fn get_repo(&self) -> Option<&Repo> {
        self.repo.as_ref()
    }

    pub fn get_installation(&self) -> InstallationId {
        self.installation
    }

    pub fn get_last_push_time(&self) -> Option<Timestamp> {
        self.last_push_at
    }

    pub fn get_access_error(&self) -> Option<AccessError> {
        self.access_error.map(|(error, _)| error)
    }

    pub fn get_read_failure(&self) -> Option<&Stall> {
        self.pending.failure.as_deref()
    }

    /// Includes a site whose removal has not been published yet.
    pub fn has_subscriber(&self, site_name: &str) -> bool {
        self.subscribers.get(site_name).is_some()
    }

    pub(crate) fn get_branches(&self) -> &VecMap<String, BranchState> {
        &self.branches
    }

    pub(super) fn get_pending_actions(&self) -> &PendingActions {
        &self.pending
    }

    pub(crate) fn is_accessible(&self) -> bool {
        self.access_error.is_none()
    }

    /// Only an inventory detects when this changes, because a public repo is readable either way.
    pub(crate) fn is_not_installed(&self) -> bool {
        self.get_access_error() == Some(AccessError::NotInstalled)
    }

    /// The repo's name or, before its first read, the name in an event.
    pub fn find_name(&self, inbox: &Inbox) -> Option<String> {
        let known_name = self.repo.as_ref().map(|repo| &repo.name);
        let located_name = self.pending.locator.as_ref().map(|locator| &locator.name);
        let find_in_events = || decode_events(inbox).flatten().find_map(RepoEvent::into_repo_name);
        known_name.or(located_name).cloned().or_else(find_in_events)
    }

    /// Whether `event` is the webhook of a push that has just been read.
    pub(super) fn is_late_webhook(&self, event: &RepoEvent, now: Timestamp) -> bool {
        let RepoEvent::Push { branch, update, .. } = event else { return false };
        self.last_push_at.is_some_and(|read_at| now < read_at + MAX_WEBHOOK_DELAY)
            && self.branches.get(branch).is_some_and(|branch| branch.get_last_commit() == update.after.as_ref())
    }

    /// Whether no webhook reported the change that is still to be published.
    pub(super) fn was_found_by_sweep(&self) -> bool {
        self.subscribers.list_dirty().any(|(_, subscriber)| subscriber.reason == DeployReason::Reconciler)
    }
}

/// Subscriptions.
impl RepoState {
    pub fn has_subscribers(&self) -> bool {
        self.subscribers.list_active().next().is_some()
    }

    pub(crate) fn get_subscribers(&self) -> &Subscribers {
        &self.subscribers
    }

    pub fn list_sites<'a>(&self, config: &'a Config) -> impl Iterator<Item = &'a Site> {
        self.subscribers.list_sites(config)
    }

    /// Whether the repo is accessible, and still matches the site's pattern if it has one.
    pub(crate) fn is_deployable_to(&self, site_name: &str) -> bool {
        self.is_accessible()
            && self.subscribers.get(site_name).is_none_or(|subscriber| !subscriber.subscription.is_outside_pattern)
    }

    /// The sites that should subscribe: `bound_sites`, which name this repo, and the sites whose pattern selects it.
    pub(crate) fn plan_subscriptions<'a>(
        &self,
        config: &ActiveConfig,
        bound_sites: impl IntoIterator<Item = &'a Site>,
        now: Timestamp,
    ) -> SubscriptionPlan {
        let Some(repo) = &self.repo else { return SubscriptionPlan::new() };
        let build_entry = |site: &Site| (site.name.clone(), Subscription::new(config, site, repo));
        let mut plan = SubscriptionPlan::new();
        if self.access_error.is_none_or(|(_, since)| now < since + INACCESSIBLE_REPO_RETENTION) {
            let is_kept = |site: &&Site| site.repo.is_pattern() && !site.is_excluded(&repo.name);
            plan.extend(self.list_sites(config).filter(is_kept).map(build_entry));
        }
        if self.is_accessible() && !repo.archived {
            let sites = config.sites.find_by_repo(SourceId::from_scoped_id(repo.id), &repo.name);
            plan.extend(sites.filter(|site| site.repo.is_pattern()).map(build_entry));
        }
        plan.extend(bound_sites.into_iter().map(build_entry));
        plan
    }

    /// The plan if no binding has changed, which needs no read of the bindings.
    pub(crate) fn plan_with_current_bindings(&self, config: &ActiveConfig, now: Timestamp) -> SubscriptionPlan {
        self.plan_subscriptions(config, self.list_sites(config).filter(|site| !site.repo.is_pattern()), now)
    }

    /// Makes the subscribers and the branches match `plan`. With `patterns_adopt`, a new site that has a pattern
    /// and no `first_sight` setting adopts the repo.
    pub(super) fn update_subscribers(
        &mut self,
        config: &Config,
        plan: SubscriptionPlan,
        patterns_adopt: bool,
        now: Timestamp,
    ) {
        let in_pattern = plan.values().filter(|subscription| !subscription.is_outside_pattern);
        let branch_names: BTreeSet<_> = in_pattern.map(|subscription| &subscription.branch).collect();
        self.branches.retain(|name, _| branch_names.contains(name));
        for name in branch_names {
            self.branches.entry(name.clone()).or_default();
        }
        self.candidates.retain_sites(|site_name| {
            plan.contains_key(site_name) && config.sites.get(site_name).is_some_and(Site::has_candidates)
        });
        self.observation += self.subscribers.apply_plan(config, plan, patterns_adopt, now);
        self.pending.aliases.clear();
        self.pending.adopt = false;
    }

    /// Unless the site's revision is `revision`, makes the next observation publish to the site again.
    /// Returns whether the revision differed.
    pub(super) fn invalidate_other_revision(&mut self, site_name: &str, revision: Option<u32>) -> bool {
        self.subscribers.invalidate_other_revision(site_name, revision)
    }

    /// Has the current state published to every site.
    pub(super) fn mark_all_dirty(&mut self) {
        self.observation += self.subscribers.mark_dirty(|_, _| true);
    }
}

/// Candidates.
impl RepoState {
    pub(crate) fn get_candidates(&self) -> &CandidateTrackers {
        &self.candidates
    }

    pub(super) fn get_candidates_mut(&mut self) -> &mut CandidateTrackers {
        &mut self.candidates
    }

    /// The commit at the head of the branch that the site subscribes to.
    pub(crate) fn get_site_head(&self, site_name: &str) -> Option<Sha> {
        let branch = self.branches.get(&self.subscribers.get(site_name)?.subscription.branch)?;
        branch.get_head()?.as_sha().cloned()
    }

    /// `reason` applies if the site follows tags, and has a new highest tag.
    pub(super) fn accept_candidates(
        &mut self,
        site_name: &str,
        list: CandidateList,
        reason: DeployReason,
        now: Timestamp,
    ) {
        if self.candidates.get_list(site_name).is_some_and(|previous| previous.get_head() != list.get_head()) {
            self.subscribers
                .set_reason(reason, |name, subscriber| name == site_name && subscriber.subscription.tag.is_some());
        }
        if self.candidates.set_list(site_name, list, now) {
            self.mark_site_dirty(site_name);
        }
    }

    fn mark_site_dirty(&mut self, site_name: &str) {
        self.observation += self.subscribers.mark_dirty(|name, _| name == site_name);
    }
}

impl Record for RepoState {
    fn get_schedule(&self) -> Schedule {
        if self.has_unpublished_changes() {
            Schedule::InProgress
        } else if let Some(resume_at) = self.read_limiter.get_resume_time() {
            Schedule::At(resume_at)
        } else if let Some(retry_at) = self.pending.backoff.get_retry_time() {
            Schedule::At(retry_at)
        } else if self.is_accessible() {
            self.branches
                .values()
                .filter_map(BranchState::get_next_read_time)
                .chain(self.candidates.get_next_read_time())
                .min()
                .map_or(Schedule::Idle, Schedule::At)
        } else {
            Schedule::Idle
        }
    }

    fn get_group_key(&self) -> Option<Key> {
        let repo = self.repo.as_ref()?;
        self.has_subscribers().then(|| Key::for_sweep_shard_entry(self.installation, Some(repo.id)))
    }
}

impl ScheduledRecord for RepoState {
    type Id = RepoId;

    fn build_key(id: &RepoId) -> Key {
        Key::for_repo(*id)
    }

    fn build_task(id: &RepoId) -> Task {
        Task::PollRepo { repo: *id }
    }
}
