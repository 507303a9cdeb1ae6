//! The entry points of the inbound routes. The caller has already authenticated the request.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use headsync_config::Config;
use headsync_config_store::{ActiveConfig, ConfigStore};
use headsync_debouncer::{CallRequest, DebouncerStore};
use headsync_deployer::deployment::{RolloutSelector, RolloutStore};
use headsync_deployer::repository::{PullEvent, PullId, RepoEvent, RepositoryStore};
use headsync_model::{
    BuildResult, ChangedIds, Key, Metrics, SourceId, TRAIL_LOG_TARGET, WebhookEvent, boxed_future,
    compute_repo_path_id, compute_stable_hash,
};
use headsync_router::{Delivery, EventStore};
use headsync_source::Installation;
use headsync_storage::{AppendOutcome, Error, Item, RecordStore, Scheduler};

use super::address_cache::AddressCache;
use super::relevance::{find_reason_to_ignore, list_followed_paths};
use super::webhook::{DeliveryId, Receipt, ReceiveOutcome, WebhookContent, scope_event};

/// How long a receiver may keep using a configuration that has been replaced.
const CONFIG_MAX_AGE: Duration = Duration::from_secs(10);

/// How long one operation waits for a store that throttles it. GitHub waits ten seconds for the whole request.
const THROTTLING_TIMEOUT: Duration = Duration::from_secs(2);

const TRIGGER_LOCK_COUNT: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TriggerTiming {
    /// The deploy waits for the site's debounce window.
    Debounced,
    Immediate,
}

pub struct Receiver {
    scheduler: Scheduler,
    metrics: Arc<dyn Metrics>,
    config_store: Arc<ConfigStore>,
    repositories: RepositoryStore,
    rollouts: RolloutStore,
    debouncers: DebouncerStore,
    events: EventStore,
    github_addresses: AddressCache,
    /// Indexed by a hash of the site's name. They serialize one process's triggers, which avoids write conflicts.
    trigger_locks: [futures::lock::Mutex<()>; TRIGGER_LOCK_COUNT],
}

impl Receiver {
    pub fn new(mut scheduler: Scheduler, metrics: Arc<dyn Metrics>) -> Self {
        scheduler.records.enable_throttling_retries(THROTTLING_TIMEOUT);
        let config_store = Arc::new(ConfigStore::new(scheduler.clone()));
        Self::with_config_store(scheduler, metrics, config_store)
    }

    /// A receiver that shares `config_store` sees this process's changes of configuration immediately.
    pub(crate) fn with_config_store(
        scheduler: Scheduler,
        metrics: Arc<dyn Metrics>,
        config_store: Arc<ConfigStore>,
    ) -> Self {
        Self {
            repositories: RepositoryStore::new(scheduler.clone()),
            rollouts: RolloutStore::new(scheduler.clone(), Arc::clone(&config_store), Arc::clone(&metrics)),
            debouncers: DebouncerStore::new(scheduler.clone()),
            events: EventStore::new(scheduler.clone()),
            github_addresses: AddressCache::default(),
            trigger_locks: Default::default(),
            scheduler,
            metrics,
            config_store,
        }
    }

    pub fn metrics(&self) -> &dyn Metrics {
        &*self.metrics
    }

    pub fn records(&self) -> &RecordStore {
        &self.scheduler.records
    }

    #[boxed_future]
    pub async fn get_config(&self) -> Result<Arc<ActiveConfig>, Error> {
        self.config_store.get_cached(CONFIG_MAX_AGE).await
    }

    /// Returns `None` until a sweep has fetched GitHub's addresses for the first time.
    #[boxed_future]
    pub async fn is_github_address(&self, address: IpAddr) -> Result<Option<bool>, Error> {
        self.github_addresses.contains_address(self.records(), address).await
    }

    /// Stores a webhook of `source` for the deployer and, as `for_rules`, for the router. `id` is required only if
    /// there is something to store. The ids in `content` are native.
    #[boxed_future]
    pub async fn receive_webhook<'a>(
        &'a self,
        config: &Config,
        source: SourceId,
        id: Option<DeliveryId<'a>>,
        content: WebhookContent,
        for_rules: Option<&Delivery>,
    ) -> Result<ReceiveOutcome, Error> {
        let require_id = || {
            let header = if source.is_github() { "X-GitHub-Delivery" } else { "the delivery's id" };
            id.ok_or_else(|| Error::InvalidRequest(format!("{header} is missing, or is not a GUID")))
        };
        // The router's copy is stored first: a sweep finds a push that was not stored, but nothing recovers an event.
        let routed = match for_rules {
            Some(delivery) => Some(self.route_delivery(config, source, require_id()?, delivery).await?),
            None => None,
        };
        let received = match content {
            WebhookContent::Event(event) => self.receive_event(config, source, require_id()?, event).await?,
            WebhookContent::Ignored(reason) => ReceiveOutcome::Ignored(reason),
        };
        tracing::debug!(target: TRAIL_LOG_TARGET, delivery = id.map(|id| id.guid), ?received, ?routed, "received");
        Ok(received.merge(routed))
    }

    /// Appends `event` to the inbox of its repo, pull request or installation, and enqueues that record's task.
    #[boxed_future]
    pub async fn receive_event<'a>(
        &'a self,
        config: &Config,
        source: SourceId,
        id: DeliveryId<'a>,
        event: WebhookEvent,
    ) -> Result<ReceiveOutcome, Error> {
        let Some(event) = scope_event(source, event) else {
            return Ok(ReceiveOutcome::Ignored("the id of its repo or installation is out of range".into()));
        };
        if let Some(reason) = find_reason_to_ignore(&self.repositories, config, &event).await? {
            return Ok(ReceiveOutcome::Ignored(reason));
        }
        let receipt = Some(self.build_receipt(&id.build_event_receipt_key(source)));
        let outcome = match event {
            WebhookEvent::Push { repo, branch, update } => {
                let repo_id = repo.id;
                let event = RepoEvent::for_push(repo, branch, update, id.guid);
                self.repositories.append_repo_event(repo_id, &event, receipt).await?
            }
            WebhookEvent::PullRequest { repo, number, update } => {
                let pull_id = PullId { repo: repo.id, number };
                self.repositories.append_pull_event(pull_id, &PullEvent { update }, receipt).await?
            }
            WebhookEvent::Checks { repo, sha } => {
                self.repositories.append_repo_event(repo.id, &RepoEvent::ChecksChanged { sha }, receipt).await?
            }
            WebhookEvent::Tag(repo) => {
                self.repositories.append_repo_event(repo.id, &RepoEvent::TagsChanged, receipt).await?
            }
            WebhookEvent::Repo(repo) => {
                self.repositories.append_repo_event(repo.id, &RepoEvent::for_repo_change(repo), receipt).await?
            }
            WebhookEvent::Installation(installation) => {
                self.scheduler.append_event::<Installation>(&installation, &(), receipt).await?
            }
        };
        Ok(match outcome {
            AppendOutcome::Appended => ReceiveOutcome::Stored,
            AppendOutcome::Duplicate => ReceiveOutcome::Duplicate,
        })
    }

    /// Has the git remote `repo` of `source` read now, or all of its remotes if `repo` is `None`. A repeated request
    /// only repeats the read, so there is no receipt.
    #[boxed_future]
    pub async fn request_poll(
        &self,
        config: &Config,
        source: SourceId,
        repo: Option<&str>,
    ) -> Result<ReceiveOutcome, Error> {
        let Some(repo) = repo else {
            self.scheduler.append_event::<Installation>(&source.get_root_installation(), &(), None).await?;
            return Ok(ReceiveOutcome::Stored);
        };
        let mut outcome = ReceiveOutcome::Ignored(format!("no site follows {repo:?}"));
        for name in list_followed_paths(config, source, repo) {
            let Some(id) = source.scope_id(compute_repo_path_id(&name)) else { continue };
            self.repositories.append_repo_event(id, &RepoEvent::ChangeReported { name }, None).await?;
            outcome = ReceiveOutcome::Stored;
        }
        Ok(outcome)
    }

    /// Stores a whole webhook as an event for the rules.
    #[boxed_future]
    pub async fn route_delivery<'a>(
        &'a self,
        config: &Config,
        source: SourceId,
        id: DeliveryId<'a>,
        delivery: &Delivery,
    ) -> Result<ReceiveOutcome, Error> {
        let receipt = self.build_receipt(&id.build_router_receipt_key(source));
        Ok(match self.events.add_event(config, delivery, Some(receipt)).await? {
            Some(_) => ReceiveOutcome::Stored,
            None => ReceiveOutcome::Duplicate,
        })
    }

    /// Returns whether `call` opened a debounce window, rather than extending one.
    #[boxed_future]
    pub async fn receive_call(&self, config: &Config, call: CallRequest) -> Result<bool, Error> {
        self.debouncers.add_call(config, call).await
    }

    /// Requests a deploy for an edit that was made outside of git.
    #[boxed_future]
    pub async fn trigger_site(
        &self,
        config: &ActiveConfig,
        site_name: &str,
        selector: &RolloutSelector,
        ids: ChangedIds,
        timing: TriggerTiming,
    ) -> Result<(), Error> {
        let _guard = self.trigger_locks[compute_stable_hash(site_name) as usize % TRIGGER_LOCK_COUNT].lock().await;
        self.rollouts.trigger_site(config, site_name, selector, &ids, timing == TriggerTiming::Immediate).await
    }

    #[boxed_future]
    pub async fn verify_callback_token(&self, site_name: &str, deploy_id: &str, token: &str) -> Result<bool, Error> {
        self.rollouts.verify_callback_token(site_name, deploy_id, token).await
    }

    /// Returns whether `result` changed the rollout. A repeated callback does not.
    #[boxed_future]
    pub async fn receive_callback(
        &self,
        site_name: &str,
        deploy_id: &str,
        result: &BuildResult,
    ) -> Result<bool, Error> {
        self.rollouts.apply_callback(&self.config_store, site_name, deploy_id, result).await
    }

    fn build_receipt(&self, key: &Key) -> Item {
        self.records().build_item(key, &Receipt(self.records().now()))
    }
}
