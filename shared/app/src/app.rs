//! The composition root: builds every service from the ports.

use std::sync::Arc;
use std::time::Duration;

use headsync_config_store::ConfigStore;
use headsync_debouncer::{CallHandler, DebouncerStore};
use headsync_deployer::changeset::ChangesetPlanner;
use headsync_deployer::commit_status::{CommitStatusHandler, CommitStatusStore};
use headsync_deployer::deployment::{DeploymentHandler, DeploymentPorts};
use headsync_deployer::limiter::Limiter;
use headsync_deployer::reconciler::Reconciler;
use headsync_deployer::repository::{HealthSamples, RepoClients, RepositoryHandler, RepositoryStore};
use headsync_model::Metrics;
use headsync_notifier::{DeliveryHandler, DeliveryStore, NotificationSender};
use headsync_router::{EventHandler, EventQueries, EventStore, QueueHandler};
use headsync_source::{ClientFactory, SourceRegistry};
use headsync_storage::Scheduler;
use headsync_targets::{EventPublisher, PageProbe, RequestSender, RuleSecrets, TargetFactory};

use crate::access::{AccessControl, Sessions, Tokens};
use crate::archives::Archives;
use crate::audit::AuditLog;
use crate::commands::{RevisionResolver, SiteCommands};
use crate::configuration::{ConfigQueries, Configuration};
use crate::dead_letters::{DeadLetters, RecordReset};
use crate::deploy_plan::DeployPlanner;
use crate::deploys::DeployQueries;
use crate::dispatcher::Dispatcher;
use crate::events::Events;
use crate::explanation::Explainer;
use crate::gauges::Gauges;
use crate::health::HealthReader;
use crate::installations::InstallationQueries;
use crate::notifications::{HealthMonitor, NotificationTester};
use crate::purge::Purger;
use crate::receiver::Receiver;
use crate::reconciliation::Reconciliation;
use crate::recovery::Recovery;
use crate::site_trigger::RolloutTrigger;
use crate::status::StatusQueries;
use crate::transfer::Transfer;
use crate::windows::DebounceWindows;

/// How long one operation waits for a store that throttles it. It is a third of the shortest function timeout.
const THROTTLING_TIMEOUT: Duration = Duration::from_mins(1);

/// Every outbound port except the sources. Each handler gets only the parts that it uses.
pub trait Targets: TargetFactory + PageProbe + RequestSender + EventPublisher + RuleSecrets {}

impl<T: TargetFactory + PageProbe + RequestSender + EventPublisher + RuleSecrets> Targets for T {}

/// Everything outside the application. The store, the queue and the clock are in `scheduler`.
pub struct Ports {
    pub scheduler: Scheduler,
    pub metrics: Arc<dyn Metrics>,
    pub sources: SourceRegistry,
    pub targets: Arc<dyn Targets>,
    /// The URL at which builders reach the receiver, unless `inbound.url` is configured.
    pub public_url: Option<String>,
    /// The URL at which builders fetch archives, if it is not the receiver's.
    pub archive_url: Option<String>,
}

/// The services of one process. They share one cache of the configuration.
pub struct App {
    pub config_store: Arc<ConfigStore>,
    pub scheduler: Scheduler,
    pub metrics: Arc<dyn Metrics>,

    pub receiver: Arc<Receiver>,
    pub dispatcher: Dispatcher,
    pub reconciliation: Reconciliation,
    pub recovery: Recovery,

    pub access: AccessControl,
    pub tokens: Tokens,
    pub sessions: Sessions,
    pub audit: AuditLog,

    pub configuration: Configuration,
    pub config_queries: ConfigQueries,
    pub purger: Purger,
    pub site_commands: SiteCommands,
    pub status: StatusQueries,
    pub deploys: DeployQueries,
    pub explainer: Explainer,
    pub planner: DeployPlanner,
    pub archives: Archives,
    pub installations: InstallationQueries,
    pub dead_letters: DeadLetters,
    pub events: Events,
    pub windows: DebounceWindows,
    pub notification_tester: NotificationTester,
    pub gauges: Gauges,
    pub transfer: Transfer,
}

impl App {
    pub fn new(Ports { mut scheduler, metrics, sources, targets, public_url, archive_url }: Ports) -> Self {
        scheduler.records.enable_throttling_retries(THROTTLING_TIMEOUT);
        let records = scheduler.records.clone();
        let config_store = Arc::new(ConfigStore::new(scheduler.clone()));
        let client_factory = ClientFactory::new(sources, records.clone(), metrics.clone());
        let clients = RepoClients::new(records.clone(), client_factory.clone());
        let changesets = ChangesetPlanner::new(records.clone(), clients.clone());
        let limiter = Limiter::new(scheduler.clone());
        let debouncers = DebouncerStore::new(scheduler.clone());
        let events = EventStore::new(scheduler.clone());
        let deliveries = DeliveryStore::new(scheduler.clone());
        let notification_sender = NotificationSender { requests: targets.clone(), events: targets.clone() };
        let deployments = Arc::new(DeploymentHandler::new(DeploymentPorts {
            scheduler: scheduler.clone(),
            metrics: metrics.clone(),
            config_store: config_store.clone(),
            targets: targets.clone(),
            page_probe: targets.clone(),
            repo_clients: clients.clone(),
            planner: changesets.clone(),
            limiter: limiter.clone(),
            default_callback_base: public_url,
            archive_base: archive_url,
        }));
        let rollouts = deployments.get_rollout_store().clone();
        let reconciler = Arc::new(Reconciler::new(
            scheduler.clone(),
            config_store.clone(),
            client_factory.clone(),
            metrics.clone(),
            deployments.clone(),
        ));

        let health = HealthReader {
            records: records.clone(),
            config_store: config_store.clone(),
            reconciler: reconciler.clone(),
        };
        let status = StatusQueries { health: health.clone(), rollouts: rollouts.clone() };
        let gauges = Gauges {
            health: health.clone(),
            samples: HealthSamples::new(records.clone()),
            metrics: metrics.clone(),
            monitor: HealthMonitor { records: records.clone(), deliveries: deliveries.clone() },
        };
        let record_reset = RecordReset {
            records: records.clone(),
            config_store: config_store.clone(),
            repositories: RepositoryStore::new(scheduler.clone()),
        };
        let reconciliation = Reconciliation {
            reconciler: reconciler.clone(),
            gauges: gauges.clone(),
            record_reset: record_reset.clone(),
        };

        Self {
            receiver: Arc::new(Receiver::with_config_store(scheduler.clone(), metrics.clone(), config_store.clone())),
            dispatcher: Dispatcher {
                scheduler: scheduler.clone(),
                config_store: config_store.clone(),
                repositories: RepositoryHandler::new(
                    scheduler.clone(),
                    config_store.clone(),
                    client_factory,
                    metrics.clone(),
                    deployments.clone(),
                    reconciler.fast_poller.clone(),
                ),
                deployments: deployments.clone(),
                limiter,
                commit_statuses: CommitStatusHandler::new(scheduler.clone(), config_store.clone(), clients.clone()),
                calls: CallHandler::new(scheduler.clone(), config_store.clone(), targets.clone()),
                notifications: DeliveryHandler::new(
                    scheduler.clone(),
                    config_store.clone(),
                    notification_sender.clone(),
                ),
                events: EventHandler::new(
                    events.clone(),
                    debouncers.clone(),
                    config_store.clone(),
                    targets.clone(),
                    targets.clone(),
                    Arc::new(RolloutTrigger { rollouts: rollouts.clone() }),
                ),
                named_queues: QueueHandler::new(events.clone(), config_store.clone()),
                reconciler: reconciler.clone(),
                reconciliation: reconciliation.clone(),
            },
            reconciliation,
            access: AccessControl {
                records: records.clone(),
                config_store: config_store.clone(),
                rollouts: rollouts.clone(),
            },
            tokens: Tokens::new(records.clone()),
            sessions: Sessions::new(records.clone()),
            audit: AuditLog::new(records.clone()),
            recovery: Recovery {
                records: records.clone(),
                rollouts: rollouts.clone(),
                commit_statuses: CommitStatusStore::new(scheduler.clone()),
                debouncers: debouncers.clone(),
                events: events.clone(),
                deliveries: deliveries.clone(),
            },
            configuration: Configuration {
                records: records.clone(),
                config_store: config_store.clone(),
                rollouts: rollouts.clone(),
                reconciler: reconciler.clone(),
            },
            config_queries: ConfigQueries { config_store: config_store.clone() },
            purger: Purger { scheduler: scheduler.clone(), config_store: config_store.clone() },
            site_commands: SiteCommands {
                records: records.clone(),
                config_store: config_store.clone(),
                deployments,
                reconciler,
                revisions: RevisionResolver { rollouts: rollouts.clone(), clients: clients.clone() },
            },
            deploys: DeployQueries {
                records: records.clone(),
                config_store: config_store.clone(),
                rollouts: rollouts.clone(),
            },
            explainer: Explainer {
                records: records.clone(),
                config_store: config_store.clone(),
                rollouts: rollouts.clone(),
                health,
                status: status.clone(),
            },
            status,
            archives: Archives {
                records: records.clone(),
                config_store: config_store.clone(),
                clients: clients.clone(),
            },
            planner: DeployPlanner {
                records: records.clone(),
                config_store: config_store.clone(),
                rollouts: rollouts.clone(),
                changesets,
                clients,
            },
            installations: InstallationQueries { records: records.clone(), config_store: config_store.clone() },
            notification_tester: NotificationTester {
                records: records.clone(),
                config_store: config_store.clone(),
                sender: notification_sender,
            },
            dead_letters: DeadLetters {
                records,
                config_store: config_store.clone(),
                rollouts,
                debouncers: debouncers.clone(),
                events: events.clone(),
                deliveries,
                record_reset,
            },
            events: Events {
                queries: EventQueries::new(events, config_store.clone(), targets.clone()),
                secrets: targets.clone(),
            },
            windows: DebounceWindows { debouncers, secrets: targets },
            gauges,
            transfer: Transfer::with_config_store(scheduler.clone(), config_store.clone()),
            config_store,
            scheduler,
            metrics,
        }
    }
}
