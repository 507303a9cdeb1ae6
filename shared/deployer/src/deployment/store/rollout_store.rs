//! The operations on rollouts that need only the store and the queue.

use std::sync::Arc;
use std::time::Duration;

use headsync_config::Site;
use headsync_config_store::{ActiveConfig, ConfigStore};
use headsync_model::{
    BuildResult, ChangedIds, Counter, DeployReason, KeyRange, Metrics, RepoId, RolloutId, StoreError, boxed_future,
    get_duration_between,
};
use headsync_storage::{Error, Scheduled, Scheduler};
use jiff::Timestamp;
use subtle::ConstantTimeEq;

use crate::deployment::state::history::{HistoryEntry, HistoryEvent};
use crate::deployment::state::rollout::Rollout;
use crate::deployment::store::history_pages::archive_history;
use crate::deployment::store::history_queries::HistoryQueries;
use crate::deployment::store::repo_names::RepoNameIndex;
use crate::deployment::store::selector::RolloutSelector;
use crate::deployment::transitions::command::try_retry_dead_letter;
use crate::deployment::transitions::invariants::restore_invariants;
use crate::deployment::transitions::notification::{NotificationBaseline, record_notifications};
use crate::deployment::transitions::outcome::apply_build_result;
use crate::deployment::transitions::trigger::apply_trigger;
use crate::repository::RepositoryStore;

/// After this many updates have failed from conflicts, a trigger is stored without its ids.
const MAX_TRIGGER_UPDATES: usize = 3;

/// Whatever causes an event has just loaded the configuration, so an update need not read it again.
const CONFIG_MAX_AGE: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub struct RolloutStore {
    scheduler: Scheduler,
    config_store: Arc<ConfigStore>,
    repositories: RepositoryStore,
    metrics: Arc<dyn Metrics>,
}

/// The result of [`RolloutStore::retry_dead_letter`].
pub struct DeadLetterRetry {
    pub rollout: Rollout,
    /// `false` if a newer deploy had already superseded the dead letter.
    pub is_retried: bool,
}

impl RolloutStore {
    pub fn new(scheduler: Scheduler, config_store: Arc<ConfigStore>, metrics: Arc<dyn Metrics>) -> Self {
        Self { repositories: RepositoryStore::new(scheduler.clone()), scheduler, config_store, metrics }
    }

    /// Finds a rollout without a scan, and without a request to the source. Returns it with the definition that it
    /// deploys with, which for a preview has the site's `preview` overrides.
    #[boxed_future]
    pub async fn find_rollout<'a>(
        &self,
        config: &'a ActiveConfig,
        site_name: &str,
        selector: &RolloutSelector,
    ) -> Result<(&'a Site, Scheduled<Rollout>), Error> {
        if let Some(site) = config.sites.get(site_name) {
            selector.check_site(site)?;
        }
        self.find_rollout_record(config, site_name, selector).await
    }

    /// Like [`Self::find_rollout`], but also finds the disabled production rollout of a previews-only site.
    #[boxed_future]
    pub async fn find_rollout_record<'a>(
        &self,
        config: &'a ActiveConfig,
        site_name: &str,
        selector: &RolloutSelector,
    ) -> Result<(&'a Site, Scheduled<Rollout>), Error> {
        let site =
            config.sites.get(site_name).ok_or_else(|| Error::NotFound(format!("no site is named {site_name:?}")))?;
        if let Some(repo) = self.find_repo_id(site, selector).await? {
            let id = RolloutId { site: site.name.clone(), repo, pull_request: selector.pr };
            let stored = self.scheduler.load::<Rollout>(&id).await?;
            let rollout = &stored.record;
            let has_name = |name: &str| {
                rollout.get_repo_name().eq_ignore_ascii_case(name) || rollout.get_repo_spec().eq_ignore_ascii_case(name)
            };
            if let Some(rollout_site) = rollout.get_site(config)
                && selector.get_repo_name().is_none_or(has_name)
            {
                return Ok((if selector.pr.is_some() { rollout_site } else { site }, stored));
            }
        }
        let repo = selector.repo.as_deref().unwrap_or(site.repo.as_str());
        Err(Error::NotFound(match selector.pr {
            Some(number) => format!("`{}` has no preview of #{number} in {repo:?}", site.name),
            None => format!("`{}` has not found the repo {repo:?}", site.name),
        }))
    }

    async fn find_repo_id(&self, site: &Site, selector: &RolloutSelector) -> Result<Option<RepoId>, Error> {
        let source = site.repo.get_source();
        if let Some(repo_id) = selector.get_repo_id(source) {
            return Ok(Some(repo_id));
        }
        if !site.repo.is_pattern() {
            return Ok(self.repositories.load_binding(&site.name).await?.repo);
        }
        let Some(key) = selector.get_repo_name().and_then(|name| RepoNameIndex::build_key(source, name)) else {
            let message = format!("`{}` follows {}: say which repo, as owner/name", site.name, site.repo);
            return Err(Error::InvalidRequest(message));
        };
        RepoNameIndex::load_repo_id(&self.scheduler.records, key).await
    }

    /// Corrupt records are reported and skipped.
    #[boxed_future]
    pub async fn list_readable_rollouts(&self, range: &KeyRange) -> Result<Vec<Scheduled<Rollout>>, Error> {
        let records = &self.scheduler.records;
        let mut rollouts = Vec::new();
        for item in records.store.list(range).await? {
            if let Some(stored) = records.decode_or_skip::<Rollout>(item).await? {
                let id = stored.record.get_id().clone();
                rollouts.push(Scheduled::new(stored, &id));
            }
        }
        Ok(rollouts)
    }

    /// The last `limit` entries, oldest first.
    #[boxed_future]
    pub async fn list_history(&self, rollout: &Rollout, limit: usize) -> Result<Vec<HistoryEntry>, Error> {
        let slice = HistoryQueries { records: &self.scheduler.records, rollout }.list_entries(None, limit).await?;
        Ok(slice.items.into_iter().rev().map(|(_, entry)| entry).collect())
    }

    /// Deploys a site again for a change that was made outside of git.
    #[boxed_future]
    pub async fn trigger_site(
        &self,
        config: &ActiveConfig,
        site_name: &str,
        selector: &RolloutSelector,
        changed_ids: &ChangedIds,
        is_urgent: bool,
    ) -> Result<(), Error> {
        let (site, mut stored) = self.find_rollout(config, site_name, selector).await?;
        for _ in 0..MAX_TRIGGER_UPDATES {
            let add_ids = |rollout: &mut Rollout, now| apply_trigger(rollout, site, changed_ids, is_urgent, now);
            let result = self.update_rollout(&mut stored, add_ids).await;
            if !result.as_ref().is_err_and(Error::is_conflict) {
                return result;
            }
        }
        // Once one of the contending triggers has stored this, the others need no write.
        let add_everything = |rollout: &mut Rollout, now| {
            if !rollout.desired.has_pending_trigger_for_everything() {
                apply_trigger(rollout, site, &ChangedIds::Everything, is_urgent, now);
            }
        };
        self.update_rollout(&mut stored, add_everything).await
    }

    pub async fn compute_callback_token(&self, site_name: &str, deploy_id: &str) -> Result<String, StoreError> {
        self.scheduler.records.keyring.compute_mac(&format!("callback {site_name} {deploy_id}")).await
    }

    #[boxed_future]
    pub async fn verify_callback_token(&self, site_name: &str, deploy_id: &str, token: &str) -> Result<bool, Error> {
        let expected_token = self.compute_callback_token(site_name, deploy_id).await?;
        Ok(expected_token.as_bytes().ct_eq(token.as_bytes()).into())
    }

    /// Returns whether `result` changed the rollout. A repeated callback does not.
    #[boxed_future]
    pub async fn apply_callback(
        &self,
        config_store: &ConfigStore,
        site_name: &str,
        deploy_id: &str,
        result: &BuildResult,
    ) -> Result<bool, Error> {
        let Some((id, deploy_sequence)) = RolloutId::parse_deploy_id(site_name, deploy_id) else { return Ok(false) };
        let mut stored = self.scheduler.load::<Rollout>(&id).await?;
        let config = config_store.get_current().await?;
        let jitter_seed = self.scheduler.records.next_random();
        let apply_result = |rollout: &mut Rollout, now| {
            let previous = rollout.clone();
            apply_build_result(rollout, rollout.get_site(&config), deploy_sequence, result, jitter_seed, now);
            *rollout != previous
        };
        self.update_rollout(&mut stored, apply_result).await
    }

    /// Deploys the currently desired commit with new attempts, and never the dead letter's own commit.
    /// Returns `None` if no rollout has had a dead letter with `deploy_id`.
    #[boxed_future]
    pub async fn retry_dead_letter(
        &self,
        deploy_id: &str,
        actor: Option<&str>,
    ) -> Result<Option<DeadLetterRetry>, Error> {
        let Some((RolloutId { repo, .. }, _)) = RolloutId::parse_deploy_id("", deploy_id) else { return Ok(None) };
        let mut rollouts = self.list_readable_rollouts(&KeyRange::for_repo_rollouts(repo)).await?.into_iter();
        let Some(mut stored) = rollouts.find(|stored| stored.record.get_last_dead_letter_id() == Some(deploy_id))
        else {
            return Ok(None);
        };
        let is_retried = self
            .update_rollout(&mut stored, |rollout, now| try_retry_dead_letter(rollout, deploy_id, actor, now))
            .await?;
        if !is_retried {
            self.repositories.request_repo_recheck(repo).await?;
        }
        Ok(Some(DeadLetterRetry { rollout: stored.into_stored().record, is_retried }))
    }

    /// Only for a caller that knows that no other worker exists. Returns whether the rollout changed.
    #[boxed_future]
    pub async fn expire_leases(&self, id: &RolloutId) -> Result<bool, Error> {
        let expire_leases = |rollout: &mut Rollout, now| {
            let previous = rollout.in_flight.clone();
            rollout.in_flight.expire_leases(now);
            rollout.in_flight != previous
        };
        self.scheduler.load_and_update(id, expire_leases).await
    }

    /// Stores the result of `transition`, with the rollout's invariants restored. It also archives a full
    /// history, adds notifications to the outbox, and records the metrics of the deploy that `transition` ends.
    pub(in crate::deployment) async fn update_rollout<R>(
        &self,
        stored: &mut Scheduled<Rollout>,
        mut transition: impl FnMut(&mut Rollout, Timestamp) -> R + Send,
    ) -> Result<R, Error> {
        let records = &self.scheduler.records;
        let config = self.config_store.get_cached(CONFIG_MAX_AGE).await?;
        let mut first_retained_index = 0;
        if stored.record.history.is_full() {
            // Archiving for a transition that changes nothing would turn a read into two writes.
            let mut trial = stored.record.clone();
            transition(&mut trial, records.now());
            if trial != stored.record {
                first_retained_index = archive_history(records, &stored.record).await?;
            }
        }
        let apply_transition = |rollout: &mut Rollout, now| {
            rollout.history.remove_entries_before(first_retained_index);
            let first_new_index = rollout.history.get_end_index();
            let push_age = get_push_age(rollout, now);
            let baseline = NotificationBaseline::capture(rollout, &config);
            let result = transition(rollout, now);
            restore_invariants(rollout, now);
            if let Some(baseline) = &baseline {
                record_notifications(rollout, baseline, &config, now);
            }
            let has_new_event = |event| rollout.history.contains_since(first_new_index, event);
            let deploy_latency = if has_new_event(HistoryEvent::Live) { push_age } else { None };
            (result, deploy_latency, has_new_event(HistoryEvent::Failed), has_new_event(HistoryEvent::Dead))
        };
        let (result, deploy_latency, will_retry, is_dead) = self.scheduler.update(stored, apply_transition).await?;
        if let Some(latency) = deploy_latency {
            self.metrics.record_deploy_latency(latency);
        }
        if will_retry || is_dead {
            self.metrics.increment_counter(Counter::AttemptFailures);
        }
        if is_dead {
            self.metrics.increment_counter(Counter::DeployFailures);
        }
        Ok(result)
    }
}

/// The time since the oldest push that the open deploy includes was observed.
fn get_push_age(rollout: &Rollout, now: Timestamp) -> Option<Duration> {
    let is_for_push =
        matches!(rollout.get_deploy()?.get_payload().reason, DeployReason::Webhook | DeployReason::Reconciler);
    is_for_push.then_some(get_duration_between(rollout.get_behind_since()?, now))
}
