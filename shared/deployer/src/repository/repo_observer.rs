//! Reads a repo from the source: first its identity, then its subscribers, then the heads of its
//! branches, and last the candidates of the sites that have a policy.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use headsync_config::{Site, SourceConfig};
use headsync_config_store::ActiveConfig;
use headsync_model::{Counter, InstallationId, Key, Metrics, RepoId, RolloutId, SourceId, TRAIL_LOG_TARGET};
use headsync_source::{Api, ApiCallError, ClientFactory, Installation, SourceError};
use headsync_storage::{Error, RecordStore, Stored};

use super::access_error::AccessError;
use super::binding::Binding;
use super::branch_state::HeadConsistency;
use super::candidate_observer::update_candidates;
use super::event::{RepoEvent, decode_events};
use super::head_consistency::check_head_consistency;
use super::health_samples::HealthSamples;
use super::identity::{Identity, IdentityResolver};
use super::loss_listener::WebhookLossListener;
use super::observer::{MAX_PASSES, Observer};
use super::repo_state::RepoState;

pub(super) struct RepoObserver<'a> {
    pub id: RepoId,
    pub records: &'a RecordStore,
    pub factory: &'a ClientFactory,
    pub metrics: &'a dyn Metrics,
    pub loss_listener: &'a dyn WebhookLossListener,
}

#[derive(PartialEq)]
enum ReadOutcome {
    Complete,
    /// The repo's subscribers and branches may have changed with its identity.
    IdentityChanged,
}

#[async_trait]
impl Observer for RepoObserver<'_> {
    type State = RepoState;

    fn build_rollout_id(&self, site_name: String) -> RolloutId {
        RolloutId { site: site_name, repo: self.id, pull_request: None }
    }

    async fn compute_next_state(&self, stored: &Stored<RepoState>, config: &ActiveConfig) -> Result<RepoState, Error> {
        let mut state = stored.record.clone();
        let started_at = self.records.now();
        if !stored.inbox.events.is_empty() || state.read_limiter.get_resume_time().is_some() {
            state.read_limiter.take_token(started_at);
        }
        let Some(source) = config.sources.find_by_scoped_id(self.id) else {
            self.update_subscribers(&mut state, None, config).await?;
            state.complete_pending_actions();
            return Ok(state);
        };

        let events: Vec<_> = decode_events(&stored.inbox).map(|event| event.unwrap_or(RepoEvent::Recheck)).collect();
        for event in &events {
            if let RepoEvent::Push { delivery_guid, .. } = event {
                tracing::debug!(target: TRAIL_LOG_TARGET, delivery = delivery_guid, repo = self.id, "observing");
            }
        }
        state.apply_events(events, stored.inbox.generation, source.is_app(), started_at);
        if state.get_pending_actions().backoff.is_active(started_at) {
            return Ok(state);
        }

        state.check_credential_kind(source.is_app());
        match self.read_repo(&mut state, config, source).await {
            Ok(()) => state.complete_pending_actions(),
            Err(ApiCallError::Internal(error)) => return Err(error),
            Err(error) => {
                tracing::warn!(repo = self.id, %error, "the repo could not be read; retrying after a backoff");
                state.record_read_failure(&error, started_at, self.records.now());
            }
        }
        Ok(state)
    }

    async fn report_changes(&self, previous: &Stored<RepoState>, current: &RepoState, config: &ActiveConfig) {
        if let Err(error) = self.report_push(previous, current, config).await {
            tracing::warn!(repo = self.id, %error, "the rate of lost webhooks was not updated");
        }
    }
}

impl RepoObserver<'_> {
    async fn report_push(
        &self,
        previous: &Stored<RepoState>,
        current: &RepoState,
        config: &ActiveConfig,
    ) -> Result<(), Error> {
        let now = self.records.now();
        if decode_events(&previous.inbox).flatten().any(|event| previous.record.is_late_webhook(&event, now)) {
            self.loss_listener.record_late_webhook(&previous.record).await?;
        }
        if current.get_last_push_time() == previous.record.get_last_push_time() {
            return Ok(());
        }
        self.metrics.increment_counter(Counter::Pushes);
        if current.was_found_by_sweep() {
            self.metrics.increment_counter(Counter::PushesFound);
            HealthSamples::new(self.records.clone()).record_found_push(self.id).await;
            self.loss_listener.record_lost_webhook(current, config).await?;
        }
        Ok(())
    }

    async fn read_repo(
        &self,
        state: &mut RepoState,
        config: &ActiveConfig,
        source: &Arc<SourceConfig>,
    ) -> Result<(), ApiCallError> {
        let stored_name = state.get_repo().map(|repo| repo.name.clone());
        if state.get_pending_actions().verify_identity {
            self.verify_identity(state, source).await?;
        }
        for _ in 0..MAX_PASSES {
            self.update_subscribers(state, stored_name.as_deref(), config).await?;
            if self.read_branches(state, source).await? == ReadOutcome::Complete {
                return self.read_candidates(state, config, source).await;
            }
        }
        let cause = format!("the identity of repo {} changed in {MAX_PASSES} consecutive reads", self.id);
        Err(ApiCallError::Source { error: SourceError::Unavailable(cause), label: source.get_label() })
    }

    async fn read_candidates(
        &self,
        state: &mut RepoState,
        config: &ActiveConfig,
        source: &Arc<SourceConfig>,
    ) -> Result<(), ApiCallError> {
        let repo_name = match state.get_repo() {
            Some(repo) if state.is_accessible() && !state.get_candidates().is_empty() => repo.name.clone(),
            _ => return Ok(()),
        };
        let mut client = self.factory.open_client(source, state.get_installation()).await?;
        update_candidates(&mut client, state, config, &repo_name).await
    }

    /// Returns `false` if the repo is accessible and has the identity that `state` had.
    async fn verify_identity(&self, state: &mut RepoState, source: &Arc<SourceConfig>) -> Result<bool, ApiCallError> {
        let resolver = IdentityResolver { factory: self.factory, source, repo_id: self.id };
        match resolver.resolve_identity(state).await? {
            Identity::Accessible { repo, installation } => {
                Ok(state.accept_identity(repo, installation, self.records.now()))
            }
            Identity::Inaccessible(error) => {
                state.reject_identity(error, source.is_app(), self.records.now());
                Ok(true)
            }
        }
    }

    async fn update_subscribers(
        &self,
        state: &mut RepoState,
        stored_name: Option<&str>,
        config: &ActiveConfig,
    ) -> Result<(), Error> {
        let Some(repo) = state.get_repo() else { return Ok(()) };
        let mut bound_sites = self.bind_sites(state, &repo.name, config).await?;
        if let Some(former_name) = stored_name.filter(|name| *name != repo.name) {
            self.add_bound_sites(&mut bound_sites, former_name, config).await?;
        }
        let plan = state.plan_subscriptions(config, bound_sites, self.records.now());
        // A site that is added again must look up its repo again, because `state` will no longer list the site.
        for site_name in state.get_subscribers().list_removed_sites(&plan) {
            let release_repo = |binding: &mut Binding, _| binding.release_repo(self.id);
            self.records.load_and_update(Key::for_binding(&site_name), release_repo).await?;
        }
        let mut patterns_adopt = state.get_pending_actions().adopt;
        if !patterns_adopt && state.get_subscribers().has_new_pattern_site(config, &plan) {
            // Until an inventory has completed for these patterns, any repo may be older than they are.
            patterns_adopt = !self.has_completed_inventory(state.get_installation(), config).await?;
        }
        state.update_subscribers(config, plan, patterns_adopt, self.records.now());
        Ok(())
    }

    /// Binds the unbound sites that name this repo. Returns all the sites that are bound to it.
    async fn bind_sites<'c>(
        &self,
        state: &'c RepoState,
        repo_name: &'c str,
        config: &'c ActiveConfig,
    ) -> Result<Vec<&'c Site>, Error> {
        let names_one_repo = |site: &&Site| !site.repo.is_pattern();
        let mut bound_sites: BTreeMap<_, _> =
            state.list_sites(config).filter(names_one_repo).map(|site| (&site.name, site)).collect();

        let source = SourceId::from_scoped_id(self.id);
        let mut matches = Vec::new();
        if state.is_accessible() {
            matches.extend(
                config.sites.find_by_repo(source, repo_name).filter(|site| !bound_sites.contains_key(&site.name)),
            );
        }
        for alias in &state.get_pending_actions().aliases {
            matches.extend(config.sites.find_by_repo(source, alias));
        }
        let candidates: BTreeMap<_, _> =
            matches.into_iter().filter(names_one_repo).map(|site| (&site.name, site)).collect();

        for (site_name, site) in candidates {
            let bind_repo = |binding: &mut Binding, _| binding.bind_repo(site, self.id);
            if self.records.load_and_update(Key::for_binding(site_name), bind_repo).await? {
                bound_sites.insert(site_name, site);
            } else {
                bound_sites.remove(site_name);
            }
        }
        Ok(bound_sites.into_values().collect())
    }

    /// An observation may have stored a site's binding and not the repo's state. After a rename, only `former_name`
    /// leads to that site. No unbound site is added, because another repo may have that name now.
    async fn add_bound_sites<'c>(
        &self,
        bound_sites: &mut Vec<&'c Site>,
        former_name: &'c str,
        config: &'c ActiveConfig,
    ) -> Result<(), Error> {
        let mut sites = Vec::from_iter(config.sites.find_by_repo(SourceId::from_scoped_id(self.id), former_name));
        sites.retain(|site| !site.repo.is_pattern() && bound_sites.iter().all(|bound| bound.name != site.name));
        for site in sites {
            let binding = self.records.load::<Binding>(Key::for_binding(&site.name)).await?.record;
            if binding.is_bound(site) && binding.repo == Some(self.id) {
                bound_sites.push(site);
            }
        }
        Ok(())
    }

    async fn has_completed_inventory(&self, id: InstallationId, config: &ActiveConfig) -> Result<bool, Error> {
        let installation = self.records.load::<Installation>(Key::for_installation(id)).await?.record;
        let scan_key = config.hash_patterns(SourceId::from_scoped_id(id), installation.account.as_deref());
        Ok(installation.inventory.has_completed_scan(scan_key))
    }

    async fn read_branches(
        &self,
        state: &mut RepoState,
        source: &Arc<SourceConfig>,
    ) -> Result<ReadOutcome, ApiCallError> {
        let repo_name = match state.get_repo() {
            Some(repo) if state.is_accessible() => repo.name.clone(),
            _ => return Ok(ReadOutcome::Complete),
        };
        // Opening a client reads the store, so it waits for the first branch that needs a request.
        let mut opened_client = None;
        for (branch_name, branch) in state.get_branches().clone() {
            let requested_at = self.records.now();
            if !branch.needs_read(requested_at) {
                continue;
            }
            if let Some(head) = branch.get_initial_polled_head() {
                state.accept_head(&branch_name, &head, &HeadConsistency::Consistent, requested_at);
                continue;
            }

            let client = match &mut opened_client {
                Some(client) => client,
                None => opened_client.insert(self.factory.open_client(source, state.get_installation()).await?),
            };
            let known_sha = branch.get_last_commit();
            let result =
                client.call(Api::Rest, |source, auth| source.get_head(auth, &repo_name, &branch_name, known_sha)).await;
            let head = match result {
                Err(error) if error.is_installation_disabled() => None,
                result => result?,
            };
            // The identity is verified after the read, because another repo may have taken the name just before it.
            let is_known_head = head.as_ref().is_some_and(|head| branch.is_known_head(head));
            if !is_known_head && self.verify_identity(state, source).await? {
                return Ok(ReadOutcome::IdentityChanged);
            }
            let Some(head) = head else {
                // The repo is visible but its commits are not: the token lacks the Contents permission.
                state.mark_inaccessible(AccessError::NotFound, self.records.now());
                return Ok(ReadOutcome::Complete);
            };

            match check_head_consistency(client, &repo_name, &branch, &head, requested_at).await? {
                HeadConsistency::Suspect => {
                    state.defer_suspect_read(&branch_name, self.records.now(), source.get_lag_window())
                }
                consistency => state.accept_head(&branch_name, &head, &consistency, self.records.now()),
            }
        }
        Ok(ReadOutcome::Complete)
    }
}
