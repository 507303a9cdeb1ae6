//! Applies the events in a repo's inbox, and the results of reads.

use std::time::Duration;

use headsync_model::{DeployReason, InstallationId, SourceId, Stall, is_root_installation};
use headsync_source::{ApiCallError, Head, Repo};
use jiff::Timestamp;

use super::RepoState;
use crate::repository::access_error::AccessError;
use crate::repository::branch_state::HeadConsistency;
use crate::repository::event::{PollResult, RepoEvent, RepoLocator};
use crate::repository::pending_actions::PendingActions;
use crate::repository::subscribers::Subscriber;

impl RepoState {
    /// `events` are the inbox's events up to its `generation`. `is_app` is the kind of the configured credential.
    pub(in crate::repository) fn apply_events(
        &mut self,
        events: Vec<RepoEvent>,
        generation: u64,
        is_app: bool,
        now: Timestamp,
    ) {
        let has_dropped_events = self.applied_event_count + (events.len() as u64) < generation;
        if has_dropped_events {
            self.apply_event(RepoEvent::Recheck, is_app, now);
        }
        self.applied_event_count = generation;
        for event in events {
            self.apply_event(event, is_app, now);
        }
    }

    fn apply_event(&mut self, event: RepoEvent, is_app: bool, now: Timestamp) {
        self.pending.backoff.cancel_delay();
        match event {
            RepoEvent::Push { locator, branch, update, delivery_guid } => {
                self.delivery_guid = Some(delivery_guid);
                if !self.is_accessible() || !self.matches_locator(&locator, is_app) {
                    self.pending.request_identity_check(Some(locator));
                }
                self.branches.entry(branch).or_default().record_ref_update(update, now);
            }
            RepoEvent::ChangeReported { name } => {
                if self.repo.is_none() || !self.is_accessible() {
                    self.pending.request_identity_check(Some(RepoLocator {
                        name,
                        default_branch: None,
                        installation: None,
                    }));
                }
                self.candidates.request_tags(true);
                for branch in self.branches.values_mut() {
                    branch.record_reported_change(now);
                }
            }
            RepoEvent::ChecksChanged { sha } => self.candidates.request_checks(sha, true),
            RepoEvent::TagsChanged => self.candidates.request_tags(true),
            RepoEvent::BaseReported { site, base } => {
                self.mark_site_dirty(&site);
                self.candidates.set_base(site, base);
            }
            RepoEvent::VerifyIdentity { locator } => self.pending.request_identity_check(locator),
            RepoEvent::Polled(result) => self.apply_poll_result(result, now),
            RepoEvent::InstallationDisabled(reason) => {
                self.mark_inaccessible(AccessError::InstallationDisabled(reason), now);
            }
            RepoEvent::Recheck => {
                for branch in self.branches.values_mut() {
                    branch.request_recheck(now);
                }
                self.candidates.request_recheck();
                self.observation += self.subscribers.mark_dirty(|_, subscriber| subscriber.subscription.tag.is_some());
                self.pending.verify_identity |= !self.is_accessible();
            }
        }
    }

    fn matches_locator(&self, locator: &RepoLocator, is_app: bool) -> bool {
        let Some(repo) = &self.repo else { return false };
        repo.name == locator.name
            && locator.default_branch.as_ref().is_none_or(|branch| *branch == repo.default_branch)
            && (!is_app || locator.installation.is_none_or(|id| id == self.installation))
    }

    fn apply_poll_result(&mut self, result: PollResult, now: Timestamp) {
        let PollResult { installation, repo, heads, alias, adopt, is_reported, policy_changes } = result;
        for sha in policy_changes.commits {
            self.candidates.request_checks(sha, false);
        }
        if policy_changes.tags {
            self.candidates.request_tags(is_reported);
        }
        self.pending.aliases.extend(alias);
        self.pending.adopt |= adopt;
        let Some(repo) = repo else {
            for (name, _) in heads {
                self.branches.entry(name).or_default().schedule_read(now);
            }
            return;
        };
        let is_known = self.repo.as_ref() == Some(&repo) && self.installation == installation;
        match self.get_access_error() {
            None if self.repo.is_none() || is_known => {
                self.repo = Some(repo);
                self.installation = installation;
            }
            Some(AccessError::InstallationDisabled(_)) if is_known => self.set_access_error(None),
            // An event can be stale, so only a new read changes a known identity.
            _ => {
                let locator = RepoLocator { name: repo.name, default_branch: None, installation: Some(installation) };
                self.pending.request_identity_check(Some(locator));
            }
        }
        for (name, head) in heads {
            let branch = self.branches.entry(name).or_default();
            if !branch.is_at(&head) {
                branch.record_polled_head(head, now);
                if is_reported {
                    branch.record_reported_change(now);
                }
            }
        }
    }

    /// Requests an identity check if the credential has changed between a personal token and an App.
    pub(in crate::repository) fn check_credential_kind(&mut self, is_app: bool) {
        let uses_personal_token = is_root_installation(self.installation);
        if self.repo.is_some() && self.is_accessible() && is_app == uses_personal_token {
            self.pending.request_identity_check(None);
        }
    }

    /// Applies a successful identity check. Returns whether the identity or the accessibility changed.
    pub(in crate::repository) fn accept_identity(
        &mut self,
        repo: Repo,
        installation: InstallationId,
        now: Timestamp,
    ) -> bool {
        let has_changed =
            self.repo.as_ref() != Some(&repo) || self.installation != installation || !self.is_accessible();
        self.repo = Some(repo);
        self.installation = installation;
        self.pending.verify_identity = false;
        self.pending.locator = None;
        if has_changed {
            self.access_error = None;
            self.mark_all_dirty();
            for branch in self.branches.values_mut() {
                branch.schedule_read(now);
            }
        }
        has_changed
    }

    /// Applies an identity check that found the repo inaccessible.
    pub(in crate::repository) fn reject_identity(&mut self, error: AccessError, is_app: bool, now: Timestamp) {
        self.pending.verify_identity = false;
        if !is_app {
            self.installation = SourceId::from_scoped_id(self.installation).get_root_installation();
        }
        self.mark_inaccessible(error, now);
    }

    pub(in crate::repository) fn mark_inaccessible(&mut self, error: AccessError, now: Timestamp) {
        let since = self.access_error.map_or(now, |(_, since)| since);
        self.set_access_error(Some((error, since)));
    }

    fn set_access_error(&mut self, access_error: Option<(AccessError, Timestamp)>) {
        if self.access_error != access_error {
            self.access_error = access_error;
            self.mark_all_dirty();
        }
    }

    pub(in crate::repository) fn accept_head(
        &mut self,
        branch_name: &str,
        head: &Head,
        consistency: &HeadConsistency,
        now: Timestamp,
    ) {
        let Some(branch) = self.branches.get_mut(branch_name) else { return };
        let has_changed = !branch.is_at(head);
        let Some(reason) = branch.accept_head(head, consistency, now) else { return };
        let follows_branch = |_: &str, subscriber: &Subscriber| subscriber.subscription.follows_branch(branch_name);
        if has_changed && reason != DeployReason::FirstSight {
            if self.subscribers.list_dirty().any(|(site_name, subscriber)| follows_branch(site_name, subscriber)) {
                branch.record_unpublished_head();
            }
            self.last_push_at = Some(now);
            self.subscribers.set_reason(reason, follows_branch);
        }
        self.observation += self.subscribers.mark_dirty(follows_branch);
    }

    pub(in crate::repository) fn defer_suspect_read(
        &mut self,
        branch_name: &str,
        now: Timestamp,
        lag_window: Duration,
    ) {
        if let Some(branch) = self.branches.get_mut(branch_name) {
            branch.defer_suspect_read(now, lag_window);
        }
    }

    pub(in crate::repository) fn record_read_failure(
        &mut self,
        error: &ApiCallError,
        started_at: Timestamp,
        now: Timestamp,
    ) {
        self.pending.backoff.record_failure(error, now);
        self.pending.failure = Some(Stall::from_source_error(error, self.get_read_failure(), started_at).into());
    }

    /// Ends a successful observation. Of a repo that the source has not confirmed, only the counters are kept.
    pub(in crate::repository) fn complete_pending_actions(&mut self) {
        self.pending = PendingActions::default();
        if self.repo.is_none() {
            let Self { applied_event_count, observation, .. } = *self;
            *self = Self { applied_event_count, observation, ..Self::default() };
        }
    }
}
