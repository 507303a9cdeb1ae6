//! Routes each queue message to the handler of its task.

use std::sync::Arc;
use std::time::Duration;

use headsync_config_store::ConfigStore;
use headsync_debouncer::CallHandler;
use headsync_deployer::commit_status::CommitStatusHandler;
use headsync_deployer::deployment::DeploymentHandler;
use headsync_deployer::limiter::Limiter;
use headsync_deployer::reconciler::{Reconciler, SweepTrigger};
use headsync_deployer::repository::RepositoryHandler;
use headsync_model::{QueueMessage, Task, boxed_future};
use headsync_notifier::DeliveryHandler;
use headsync_router::{EventHandler, QueueHandler};
use headsync_storage::{Error, QueueError, Scheduler};

use crate::batch::MessageHandler;
use crate::reconciliation::Reconciliation;

/// Every task reloads the configuration, so a cached one of this age is nearly always current.
const CONFIG_MAX_AGE: Duration = Duration::from_mins(1);

pub struct Dispatcher {
    pub(crate) scheduler: Scheduler,
    pub(crate) config_store: Arc<ConfigStore>,
    pub(crate) repositories: RepositoryHandler,
    pub(crate) deployments: Arc<DeploymentHandler>,
    pub(crate) limiter: Limiter,
    pub(crate) commit_statuses: CommitStatusHandler,
    pub(crate) calls: CallHandler,
    pub(crate) notifications: DeliveryHandler,
    pub(crate) events: EventHandler,
    pub(crate) named_queues: QueueHandler,
    pub(crate) reconciler: Arc<Reconciler>,
    pub(crate) reconciliation: Reconciliation,
}

impl Dispatcher {
    /// After an error the queue should deliver `message` again. If the queue drops `message`, a sweep
    /// finds the record in the due index.
    #[boxed_future]
    pub async fn handle_message(&self, message: &QueueMessage) -> Result<(), Error> {
        let timer = message.timer;
        match &message.task {
            Task::PollRepo { repo } => self.repositories.poll_repo(*repo, timer).await,
            Task::PollPullRequest { repo, number } => self.repositories.poll_pull_request(*repo, *number, timer).await,
            Task::AdvanceRollout(id) => self.deployments.handle_message(id, timer).await,
            Task::GrantPermits { limiter } => self.limiter.grant_permits(*limiter, timer, &*self.deployments).await,
            Task::PublishStatus(id) => self.commit_statuses.publish_status(id, timer).await,
            Task::SendCall { window } => self.calls.send_call(window, timer).await,
            Task::SendNotification(id) => self.notifications.send_notification(id, timer).await,
            Task::RouteEvent(id) => self.events.route_event(id, timer).await,
            Task::AdvanceQueue { queue } => self.named_queues.advance_queue(queue, timer).await,
            Task::BindSite { site } => self.reconciler.bind_site(site).await,
            Task::RefreshInstallation { installation } => self.reconciler.refresh_installation(*installation).await,
            Task::PollRecentPushes { installation } => {
                self.reconciler.fast_poller.handle_message(*installation, timer).await
            }
            Task::SweepShards { shards, cycle } => self.reconciler.sweep_shards(shards.clone(), *cycle).await.map(drop),
            Task::Reconcile => self.reconciliation.reconcile(SweepTrigger::Requested).await.map(drop),
        }
    }

    /// The number of requests that `task` may have in flight, if it advances a site that syncs entities.
    #[boxed_future]
    pub async fn get_sync_width(&self, task: &Task) -> Option<u32> {
        let Task::AdvanceRollout(id) = task else { return None };
        let config = self.config_store.get_cached(CONFIG_MAX_AGE).await.ok()?;
        let site = config.sites.get(&id.site).filter(|site| !site.entities.is_empty())?;
        u32::try_from(site.entity_concurrency).ok()
    }

    /// For a process that is stopping. Events and calls that are waiting for memory return without taking
    /// a lease, and stay in the due index.
    pub fn close_payload_budgets(&self) {
        self.events.close_payload_budget();
        self.calls.close_payload_budget();
    }
}

impl MessageHandler for Dispatcher {
    async fn handle_message(&self, message: &QueueMessage) -> Result<(), Error> {
        Self::handle_message(self, message).await
    }

    async fn get_sync_width(&self, task: &Task) -> Option<u32> {
        Self::get_sync_width(self, task).await
    }

    async fn requeue_message(&self, message: QueueMessage, delay: Duration) -> Result<(), QueueError> {
        self.scheduler.enqueue(message, delay).await
    }
}
