//! Handles the messages of repos and pull requests: observe the source, store the result, then publish it.
//!
//! The record is written before the rollouts. That write assigns the observation number, so only one of two
//! competing workers publishes, and an older read never overwrites a newer one.

use std::sync::Arc;

use futures::{StreamExt, stream};
use headsync_config_store::{ActiveConfig, ConfigStore};
use headsync_model::{Metrics, RepoId, boxed_future};
use headsync_source::ClientFactory;
use headsync_storage::{Error, Scheduled, Scheduler};
use jiff::Timestamp;

use super::head_update::Publishable;
use super::loss_listener::WebhookLossListener;
use super::observer::{MAX_PASSES, Observer, UpdateSubscriber};
use super::pull_observer::PullObserver;
use super::pull_state::PullId;
use super::read_limiter::ResumeTimeCache;
use super::repo_observer::RepoObserver;
use super::repo_state::RepoState;

const MAX_CONCURRENT_UPDATES: usize = 16;

pub struct RepositoryHandler {
    scheduler: Scheduler,
    config_store: Arc<ConfigStore>,
    factory: ClientFactory,
    metrics: Arc<dyn Metrics>,
    subscriber: Arc<dyn UpdateSubscriber>,
    loss_listener: Arc<dyn WebhookLossListener>,
    resume_times: ResumeTimeCache,
}

impl RepositoryHandler {
    pub fn new(
        scheduler: Scheduler,
        config_store: Arc<ConfigStore>,
        factory: ClientFactory,
        metrics: Arc<dyn Metrics>,
        subscriber: Arc<dyn UpdateSubscriber>,
        loss_listener: Arc<dyn WebhookLossListener>,
    ) -> Self {
        Self {
            scheduler,
            config_store,
            factory,
            metrics,
            subscriber,
            loss_listener,
            resume_times: ResumeTimeCache::new(),
        }
    }

    /// Handles `Task::PollRepo`.
    #[boxed_future]
    pub async fn poll_repo(&self, id: RepoId, timer: Option<Timestamp>) -> Result<(), Error> {
        let records = &self.scheduler.records;
        if timer.is_none() && self.resume_times.is_waiting(id, records.now()) {
            return Ok(());
        }
        let observer = RepoObserver {
            id,
            records,
            factory: &self.factory,
            metrics: &*self.metrics,
            loss_listener: &*self.loss_listener,
        };
        let mut stored = self.scheduler.load_for_message::<RepoState>(&id, timer).await?;
        for _ in 0..MAX_PASSES {
            // The writer that caused a conflict may have taken the last token.
            let must_wait = !stored.inbox.events.is_empty()
                && !stored.record.read_limiter.has_token(records.now())
                && !stored.record.has_unpublished_changes();
            if must_wait {
                // Only the first such message writes, and sets the timer.
                self.scheduler.update(&mut stored, |state, _| state.read_limiter.wait_for_token()).await?;
                self.resume_times.save_resume_time(id, &stored.record.read_limiter);
                return Ok(());
            }
            if self.try_observe_and_publish(&observer, &mut stored).await? {
                break;
            }
        }
        Ok(())
    }

    /// Handles `Task::PollPullRequest`.
    #[boxed_future]
    pub async fn poll_pull_request(&self, repo: RepoId, number: u64, timer: Option<Timestamp>) -> Result<(), Error> {
        let observer =
            PullObserver { id: PullId { repo, number }, records: &self.scheduler.records, factory: &self.factory };
        let mut stored = self.scheduler.load_for_message(&observer.id, timer).await?;
        for _ in 0..MAX_PASSES {
            if self.try_observe_and_publish(&observer, &mut stored).await? {
                break;
            }
        }
        Ok(())
    }

    /// Returns `false` after a conflict. Unprocessed events stay in the inbox, which keeps the record in the due index.
    async fn try_observe_and_publish<O: Observer>(
        &self,
        observer: &O,
        stored: &mut Scheduled<O::State>,
    ) -> Result<bool, Error> {
        let config = self.config_store.get_current().await?;
        let previous = (**stored).clone();
        let next_state = observer.compute_next_state(stored, &config).await?;
        if !self.scheduler.replace_if_unchanged(stored, &next_state).await? {
            return Ok(false);
        }
        observer.report_changes(&previous, &next_state, &config).await;
        self.publish_updates(observer, stored, &config).await.map(|()| true)
    }

    async fn publish_updates<O: Observer>(
        &self,
        observer: &O,
        stored: &mut Scheduled<O::State>,
        config: &ActiveConfig,
    ) -> Result<(), Error> {
        if !stored.record.has_unpublished_changes() {
            return Ok(());
        }
        let observation = stored.record.get_observation();
        // Every update is attempted before an error is returned, so that one failing rollout delays no other.
        let results: Vec<_> = stream::iter(stored.record.build_updates())
            .map(|(site_name, update)| {
                self.subscriber.apply_head_update(observer.build_rollout_id(site_name), update, config)
            })
            .buffer_unordered(MAX_CONCURRENT_UPDATES)
            .collect()
            .await;
        results.into_iter().collect::<Result<(), Error>>()?;
        self.scheduler.update(stored, |state, _| state.mark_published(observation)).await
    }
}
