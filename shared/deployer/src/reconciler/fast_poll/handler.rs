//! Starts and stops the polling of an installation, and handles its task.

use std::cmp::Reverse;
use std::sync::Arc;

use async_trait::async_trait;
use headsync_config::{Config, SourceConfig};
use headsync_model::{InstallationId, Key, boxed_future};
use headsync_storage::{Error, Scheduler};
use jiff::Timestamp;

use super::poll::poll_recent_pushes;
use super::state::{FastPollState, MAX_POLL_INTERVAL};
use crate::reconciler::installation_index::InstallationIndex;
use crate::reconciler::ports::SweepPorts;
use crate::reconciler::progress::Progress;
use crate::reconciler::timing::TICK;
use crate::repository::{RepoState, WebhookLossListener};

/// Each poll is a billed invocation, and among thousands of installations one is always losing a single webhook.
const LARGE_APP_MIN_LOSS_COUNT: usize = 4;

/// A source that has no webhook and more installations than this is polled only after pushes.
const MAX_CONTINUOUS_INSTALLATIONS: usize = 10;

pub struct FastPoller {
    scheduler: Scheduler,
    ports: SweepPorts,
}

impl FastPoller {
    pub(in crate::reconciler) fn new(scheduler: Scheduler, ports: SweepPorts) -> Self {
        Self { scheduler, ports }
    }

    /// Handles `Task::PollRecentPushes`. The next poll is scheduled first, so a crash skips only this one.
    #[boxed_future]
    pub async fn handle_message(&self, id: InstallationId, timer: Option<Timestamp>) -> Result<(), Error> {
        let config = self.ports.config_store.get_current().await?;
        let mut state = self.scheduler.load_for_message::<FastPollState>(&id, timer).await?;
        let Some(source) = find_polled_source(&config, id) else {
            return self.scheduler.update(&mut state, |state, _| state.stop_polling()).await;
        };
        let Some(elapsed) = self.scheduler.update(&mut state, FastPollState::start_poll).await? else { return Ok(()) };
        let client = self.ports.factory.open_client(source, id).await?;
        poll_recent_pushes(&self.ports, &config, client, state.record.get_owners(), elapsed).await
    }

    /// Keeps the installations of a source that has no webhook polled until its next sweeps. `index` has all of them.
    pub(in crate::reconciler) async fn poll_without_webhooks(&self, index: &InstallationIndex) -> Result<(), Error> {
        let config = self.ports.config_store.get_current().await?;
        let entries: Vec<_> = index.iter_entries().filter(|entry| !entry.repos.is_empty()).collect();
        if entries.len() > MAX_CONTINUOUS_INSTALLATIONS {
            return Ok(());
        }
        for entry in entries {
            if !find_polled_source(&config, entry.id).is_some_and(|source| source.webhook_secrets.is_empty()) {
                continue;
            }
            let mut repos: Vec<_> = entry.repos.values().collect();
            repos.sort_by_key(|state| Reverse(state.get_last_push_time()));
            let owners: Vec<_> = repos.into_iter().filter_map(|state| get_owner(state)).collect();
            let extend_polling = |state: &mut FastPollState, now| {
                state.extend_without_webhook(&owners, now + 2 * config.reconcile.interval + TICK, now);
            };
            self.scheduler.load_and_update(&entry.id, extend_polling).await?;
        }
        Ok(())
    }

    async fn get_min_loss_count(&self, source: &SourceConfig) -> Result<usize, Error> {
        let load_progress = self.ports.records.load::<Progress>(Key::for_reconciler());
        let is_large_app = source.is_app() && load_progress.await?.record.accounts.get_page_count() > 1;
        Ok(if is_large_app { LARGE_APP_MIN_LOSS_COUNT } else { 1 })
    }
}

#[async_trait]
impl WebhookLossListener for FastPoller {
    async fn record_lost_webhook(&self, repo: &RepoState, config: &Config) -> Result<(), Error> {
        let id = repo.get_installation();
        let (Some(source), Some(owner), Some(found_at)) =
            (find_polled_source(config, id), get_owner(repo), repo.get_last_push_time())
        else {
            return Ok(());
        };
        let min_loss_count = self.get_min_loss_count(source).await?;
        let record_loss = |state: &mut FastPollState, now| state.record_loss(owner, found_at, min_loss_count, now);
        self.scheduler.load_and_update(&id, record_loss).await
    }

    async fn record_late_webhook(&self, repo: &RepoState) -> Result<(), Error> {
        let Some(found_at) = repo.get_last_push_time() else { return Ok(()) };
        let retract_loss = |state: &mut FastPollState, now| state.retract_loss(found_at, now);
        self.scheduler.load_and_update(&repo.get_installation(), retract_loss).await
    }
}

/// `None` if the installation's source has been removed, or is not polled.
fn find_polled_source(config: &Config, id: InstallationId) -> Option<&Arc<SourceConfig>> {
    let is_enabled = config.reconcile.fast_polling && config.reconcile.interval > MAX_POLL_INTERVAL;
    config.sources.find_by_scoped_id(id).filter(|source| is_enabled && source.get_capabilities().recent_pushes)
}

fn get_owner(state: &RepoState) -> Option<&str> {
    Some(state.get_repo()?.name.split_once('/')?.0)
}
