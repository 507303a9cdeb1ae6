//! The reconciler's entry points: the schedule's tick, and the tasks of a sweep.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use headsync_config_store::{ActiveConfig, ConfigStore};
use headsync_model::{Counter, InstallationId, Key, KeyRange, Metrics, SourceId, SweepCycle, Task};
use headsync_model::{boxed_future, keys::SWEEP_SHARD_COUNT};
use headsync_notifier::limit_overdue_deliveries;
use headsync_source::{ClientFactory, Installation};
use headsync_storage::{Error, Inbox, Scheduler};
use jiff::Timestamp;

use super::app_sweep::sweep_app;
use super::bind::{RepoLookup, look_up_repo};
use super::context::{SweepContext, SweepResult};
use super::fast_poll::FastPoller;
use super::installation_index::InstallationIndex;
use super::outcome::SweepOutcome;
use super::ports::{MAX_CONCURRENT_OPERATIONS, SweepPorts};
use super::progress::Progress;
use super::report::SweepReport;
use super::shard_sweep::sweep_installations;
use super::status::SweepStatus;
use super::sweep_locks::SweepLocks;
use super::timing::{SweepTrigger, TICK};
use super::webhook_addresses::refresh_webhook_addresses;
use crate::deployment::DeploymentHandler;
use crate::repository::{RepoEvent, RepositoryStore};

/// A larger backlog is enqueued by the following ticks, oldest first.
const MAX_OVERDUE_TASKS: usize = 10_000;

pub struct Reconciler {
    pub fast_poller: Arc<FastPoller>,
    scheduler: Scheduler,
    ports: SweepPorts,
    metrics: Arc<dyn Metrics>,
    deployments: Arc<DeploymentHandler>,
    sweep_locks: SweepLocks,
}

impl Reconciler {
    pub fn new(
        scheduler: Scheduler,
        config_store: Arc<ConfigStore>,
        factory: ClientFactory,
        metrics: Arc<dyn Metrics>,
        deployments: Arc<DeploymentHandler>,
    ) -> Self {
        let repositories = RepositoryStore::new(scheduler.clone());
        let ports = SweepPorts { records: scheduler.records.clone(), repositories, config_store, factory };
        let fast_poller = Arc::new(FastPoller::new(scheduler.clone(), ports.clone()));
        Self { fast_poller, scheduler, ports, metrics, deployments, sweep_locks: SweepLocks::default() }
    }

    /// Recovers from a crash between a write and its message, from a crashed worker and from a lost timer.
    /// Returns the number of tasks that it enqueued.
    #[boxed_future]
    pub async fn enqueue_overdue_tasks(&self) -> Result<usize, Error> {
        // Imported records wait until a configuration is applied.
        if self.ports.config_store.get_current().await?.version == 0 {
            return Ok(0);
        }
        let records = &self.ports.records;
        let overdue = records.store.list_due(Timestamp::MIN..=records.now(), usize::MAX).await?;
        let tasks = limit_overdue_deliveries(overdue.iter().filter_map(|(_, key)| key.decode_task()));
        let tasks = tasks.take(MAX_OVERDUE_TASKS).collect();
        self.enqueue_tasks(tasks, Duration::ZERO).await
    }

    /// Has a worker start a cycle, so that a new configuration need not wait for the schedule.
    #[boxed_future]
    pub async fn request_cycle(&self) {
        self.scheduler.try_enqueue(Task::Reconcile.into(), Duration::ZERO).await;
    }

    /// Sweeps every source, or enqueues tasks that do. Returns `None` if no cycle is due.
    #[boxed_future]
    pub async fn start_cycle(&self, trigger: SweepTrigger) -> Result<Option<SweepReport>, Error> {
        let config = self.ports.config_store.get_current().await?;
        if config.sources.is_empty() && self.load_progress().await?.list_sources().is_empty() {
            return Ok(Some(SweepReport::default()));
        }
        let start_cycle = |progress: &mut Progress, now| {
            let cycle = progress.start_cycle(trigger, config.reconcile.interval, now)?;
            for source in config.sources.iter() {
                progress.add_source(source.id, now);
            }
            Some((cycle, progress.list_sources()))
        };
        let Some((cycle, sources)) = self.ports.records.load_and_update(Key::for_reconciler(), start_cycle).await?
        else {
            return Ok(None);
        };

        // The schedule waits for this cycle, so a source that hangs would delay the next sweep of the others.
        let must_enqueue = !cycle.is_requested && config.sources.iter().len() > 1;
        let sweeps: Vec<_> =
            sources.into_iter().map(|source| self.sweep_source(&config, source, cycle, must_enqueue)).collect();
        let mut report = SweepReport::default();
        for result in join_all(sweeps).await {
            report.add_report(result?);
        }
        Ok(Some(report))
    }

    /// Sweeps every shard of a source, which may have been removed, or enqueues tasks that do.
    async fn sweep_source(
        &self,
        config: &ActiveConfig,
        id: SourceId,
        cycle: SweepCycle,
        must_enqueue: bool,
    ) -> Result<SweepReport, Error> {
        let mut report = SweepReport::default();
        let mut task_count = 1;
        if let Some(source) = config.sources.get(id) {
            if source.is_app() {
                report = sweep_app(&self.ports, config, source, cycle).await?;
                task_count = self.load_progress().await?.count_sweep_tasks().clamp(1, SWEEP_SHARD_COUNT);
            }
            if config.inbound.only_github {
                report.errors.extend(refresh_webhook_addresses(&self.ports, source, cycle).await?);
            }
        }
        let shards = id.get_sweep_shards();
        if task_count > 1 || must_enqueue {
            report.queued = self.enqueue_shard_sweeps(shards, task_count, cycle, config.reconcile.interval).await?;
        } else {
            report.add_report(self.sweep_shards(shards, cycle).await?);
        }
        Ok(report)
    }

    /// Handles `Task::SweepShards`.
    #[boxed_future]
    pub async fn sweep_shards(&self, shards: Range<u64>, cycle: SweepCycle) -> Result<SweepReport, Error> {
        let _guard = self.sweep_locks.lock_if_large(&shards).await;
        let records = &self.ports.records;
        let started_at = records.now();
        let source = SourceId::from_scoped_id(shards.start);
        let root_installation = source.get_root_installation();
        let has_root_shard = shards.contains(&root_installation);
        let ranges = shards.clone().map(KeyRange::for_sweep_shard).collect();
        let mut index = InstallationIndex::load_ranges(records, ranges).await?;
        let repo_count = index.count_repos();
        self.sweep_locks.record_repo_count(&shards, repo_count);
        if shards == source.get_sweep_shards() {
            if repo_count == 0 {
                self.forget_if_removed(source).await?;
            }
            self.fast_poller.poll_without_webhooks(&index).await?;
        }
        if has_root_shard {
            index.get_or_insert(root_installation);
        }
        let SweepResult { report, failures } =
            sweep_installations(&self.ports, &self.deployments, index, shards.end - shards.start, cycle).await?;
        let record_sweep = |outcome: &mut SweepOutcome, now| {
            outcome.record_sweep(shards.clone(), &failures, started_at, now);
            outcome.repo_count = repo_count;
            outcome.checked_count = report.checked;
        };
        records.load_and_update(Key::for_sweep_outcome(&shards), record_sweep).await?;

        let has_no_error = report.errors.is_empty() && failures.causes.is_empty();
        let has_read_source = report.checked > 0 || report.requests > 0 && has_no_error;
        // Only one task of each source is counted, so that the rate does not depend on the number of tasks.
        if has_root_shard && has_read_source {
            self.metrics.increment_counter(Counter::Sweeps);
        }
        Ok(report)
    }

    /// Handles `Task::RefreshInstallation`. Whatever the webhook reported, the whole installation is read again.
    #[boxed_future]
    pub async fn refresh_installation(&self, id: InstallationId) -> Result<(), Error> {
        let mut installation = self.scheduler.load::<Installation>(&id).await?;
        let consume_events = |installation: &mut Installation, inbox: &mut Inbox, _| {
            let has_events = !inbox.events.is_empty();
            if has_events {
                inbox.events.clear();
                installation.invalidate_access(id);
            }
            has_events
        };
        if !self.scheduler.update_with_inbox(&mut installation, consume_events).await? {
            return Ok(());
        }
        let ranges = vec![KeyRange::for_installation_repos(id)];
        let mut index = InstallationIndex::load_ranges(&self.ports.records, ranges).await?;
        index.get_or_insert(id).installation = installation.into_stored();
        sweep_installations(&self.ports, &self.deployments, index, 1, SweepCycle::REQUESTED).await?;
        Ok(())
    }

    /// Handles `Task::BindSite`, so that a site that was added, replaced or removed need not wait for the next cycle.
    #[boxed_future]
    pub async fn bind_site(&self, site_name: &str) -> Result<(), Error> {
        let config = self.ports.config_store.get_current().await?;
        let binding = self.ports.repositories.load_binding(site_name).await?;
        if let Some(repo) = binding.repo {
            self.ports.repositories.append_repo_event(repo, &RepoEvent::for_refresh(), None).await?;
        }
        let Some(site) = config.sites.get(site_name) else { return Ok(()) };
        let Some(source) = config.sources.get(site.repo.get_source()) else { return Ok(()) };
        if site.repo.is_pattern() || binding.is_bound(site) {
            return Ok(());
        }
        let client = self.ports.factory.open_client(source, source.id.get_root_installation()).await?;
        let mut context = SweepContext::new(&self.ports, client, &config, SweepCycle::REQUESTED);
        let result = look_up_repo(&mut context, &RepoLookup::for_site(site)).await;
        context.record_step_result(result)
    }

    /// When the latest cycle started.
    #[boxed_future]
    pub async fn get_last_sweep_time(&self) -> Result<Option<Timestamp>, Error> {
        Ok(self.load_progress().await?.swept_at)
    }

    #[boxed_future]
    pub async fn get_sweep_status(&self, config: &ActiveConfig) -> Result<SweepStatus, Error> {
        if config.sources.is_empty() {
            return Ok(SweepStatus::default());
        }
        let progress = self.load_progress().await?;
        let stored_outcomes = self.ports.records.list::<SweepOutcome>(&KeyRange::for_sweep_outcomes()).await?;
        let outcomes: Vec<_> = stored_outcomes.into_iter().map(|stored| stored.record).collect();
        Ok(SweepStatus::new(config, &progress, &outcomes, self.ports.records.now()))
    }

    /// Ends the sweeps of `source`, which has no repos, unless it is configured.
    async fn forget_if_removed(&self, source: SourceId) -> Result<(), Error> {
        if self.ports.config_store.get_current().await?.sources.get(source).is_some() {
            return Ok(());
        }
        let remove_source = |progress: &mut Progress, _| progress.remove_source(source);
        self.ports.records.load_and_update(Key::for_reconciler(), remove_source).await
    }

    async fn load_progress(&self) -> Result<Progress, Error> {
        Ok(self.ports.records.load(Key::for_reconciler()).await?.record)
    }

    async fn enqueue_shard_sweeps(
        &self,
        shards: Range<u64>,
        task_count: u64,
        cycle: SweepCycle,
        interval: Duration,
    ) -> Result<usize, Error> {
        let get_first_shard = |task_index: u64| shards.start + task_index * (shards.end - shards.start) / task_count;
        let tasks = (0..task_count)
            .map(|index| Task::SweepShards { shards: get_first_shard(index)..get_first_shard(index + 1), cycle })
            .collect();
        // Staggered, so that the App's own requests do not all reach the source in the same second.
        let delay_step = if cycle.is_requested { Duration::ZERO } else { interval.min(TICK) / 2 / task_count as u32 };
        self.enqueue_tasks(tasks, delay_step).await
    }

    /// Delays each task by `delay_step` more than the one before. Returns the number of tasks.
    async fn enqueue_tasks(&self, tasks: Vec<Task>, delay_step: Duration) -> Result<usize, Error> {
        let task_count = tasks.len();
        stream::iter((0..).zip(tasks))
            .map(|(index, task)| self.scheduler.enqueue(task.into(), delay_step * index))
            .buffer_unordered(MAX_CONCURRENT_OPERATIONS)
            .try_collect::<()>()
            .await?;
        Ok(task_count)
    }
}
