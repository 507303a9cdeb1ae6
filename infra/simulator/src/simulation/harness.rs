//! A deployed application, wired to the simulated services.

use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use headsync_app::{App, DeliveryId, Error, ReceiveOutcome, Receiver, SiteStatus, StatusFilter, TriggerTiming};
use headsync_config::{Config, SourceKind};
use headsync_config_store::ConfigFiles;
use headsync_debouncer::CallRequest;
use headsync_deployer::deployment::RolloutSelector;
use headsync_deployer::reconciler::{SweepTrigger, TICK};
use headsync_model::{BuildResult, ChangedIds, KeyRange, Metrics, NoMetrics, Payload, RepoId, SourceId, WebhookEvent};
use headsync_router::Delivery;
use headsync_source::SourceRegistry;
use headsync_storage::{Item, Queue, Store};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep;

use crate::simulation::config_text::format_source;
use crate::simulation::environment::{Environment, EnvironmentState};
use crate::simulation::faults::DisabledSafeguard;
use crate::simulation::host::api::SimulatedHost;
use crate::simulation::lambda::Function;
use crate::simulation::metrics::RecordedMetrics;
use crate::simulation::model::host::{HostModel, LoggedWebhook, Webhook};
use crate::simulation::parameter_store::read_secret;
use crate::simulation::process_factory::ProcessFactory;
use crate::simulation::queue::SimulatedQueue;
use crate::simulation::quotas::{Quotas, RateLimiter};
use crate::simulation::store::MemoryStore;
use crate::simulation::targets::api::SimulatedTargets;
use crate::simulation::usage::LambdaFunction;

/// Long enough for every in-flight call of the stopped processes to finish.
const RESTORE_DOWNTIME_SECONDS: u64 = 120;

/// Runs `simulation` on a clock that jumps to the next timer whenever every task is idle.
pub fn run_with_virtual_clock<T>(simulation: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("building a runtime without I/O cannot fail").block_on(simulation)
}

/// A deployed application, with methods that act as its users, git hosts and its operators do.
#[derive(Clone)]
pub struct Simulation {
    pub environment: Environment,
    pub store: Arc<MemoryStore>,
    pub github: Arc<SimulatedHost>,
    pub targets: Arc<SimulatedTargets>,
    /// The metrics of the process that [`Self::app`] returns.
    pub metrics: Arc<RecordedMetrics>,
    factory: ProcessFactory,
    /// Its shared processes each have their own clock and their own cache of the configuration.
    worker: Arc<Function<App>>,
    reconciler: Arc<Function<App>>,
    receiver: Arc<Function<Receiver>>,
}

impl Simulation {
    /// Starts one process for each entry of `clock_skews`.
    pub fn new(seed: u64, clock_skews: &[SignedDuration]) -> Self {
        Self::create(seed, clock_skews, None)
    }

    /// Like [`Self::new`], but every process records into `metrics`.
    pub fn with_metrics(seed: u64, clock_skews: &[SignedDuration], metrics: Arc<dyn Metrics>) -> Self {
        Self::create(seed, clock_skews, Some(metrics))
    }

    fn create(seed: u64, clock_skews: &[SignedDuration], shared_metrics: Option<Arc<dyn Metrics>>) -> Self {
        let environment = Environment::new(seed);
        let store = Arc::new(MemoryStore::new(environment.clone()));
        let (redeliveries, redelivery_receiver) = tokio::sync::mpsc::unbounded_channel();
        let create_adapter = |kind| {
            Arc::new(SimulatedHost { kind, environment: environment.clone(), redeliveries: redeliveries.clone() })
        };
        let github = create_adapter(SourceKind::GitHub);
        let mut sources = SourceRegistry::default().with_adapter(SourceKind::GitHub, github.clone());
        for kind in [SourceKind::Gitea, SourceKind::GitLab, SourceKind::Git] {
            sources = sources.with_adapter(kind, create_adapter(kind));
        }
        let (callbacks, callback_receiver) = tokio::sync::mpsc::unbounded_channel();
        let targets = Arc::new(SimulatedTargets { environment: environment.clone(), callbacks });
        let metrics = Arc::new(RecordedMetrics::default());

        let first_metrics = shared_metrics.clone().unwrap_or_else(|| metrics.clone());

        // The worker's processes send to the queue, which invokes the worker.
        let mut factory = None;
        let worker = Arc::new_cyclic(|worker| {
            let factory = factory.insert(ProcessFactory {
                environment: environment.clone(),
                clock_skew: clock_skews[0],
                store: store.clone(),
                queue: Arc::new(SimulatedQueue::new(&environment, worker)),
                metrics: shared_metrics.unwrap_or_else(|| Arc::new(NoMetrics)),
                sources,
                targets: targets.clone(),
                public_url: Some("https://headsync.invalid".into()),
            });
            let mut apps = vec![Arc::new(ProcessFactory { metrics: first_metrics, ..factory.clone() }.create_app())];
            for &clock_skew in &clock_skews[1..] {
                apps.push(Arc::new(ProcessFactory { clock_skew, ..factory.clone() }.create_app()));
            }
            factory.create_function(LambdaFunction::Worker, apps, ProcessFactory::create_app)
        });
        let factory = factory.expect("`new_cyclic` has called its closure");
        let apps = worker.get_shared_services().to_vec();
        let reconciler = factory.create_function(LambdaFunction::Reconciler, apps, ProcessFactory::create_app).into();
        let receivers = vec![Arc::new(factory.create_receiver())];
        let receiver =
            factory.create_function(LambdaFunction::Receiver, receivers, ProcessFactory::create_receiver).into();

        let sim = Self { environment, store, github, targets, metrics, factory, worker, reconciler, receiver };
        tokio::spawn(sim.clone().forward_redeliveries(redelivery_receiver));
        tokio::spawn(sim.clone().forward_callbacks(callback_receiver));
        sim
    }

    async fn forward_redeliveries(self, mut webhooks: UnboundedReceiver<Webhook>) {
        while let Some(webhook) = webhooks.recv().await {
            if self.lock_state().github.is_outage {
                self.drop_webhook(&webhook);
            } else {
                self.deliver_webhook(&webhook).await;
            }
        }
    }

    /// Retries each callback until the receiver acknowledges it.
    async fn forward_callbacks(self, mut callbacks: UnboundedReceiver<(Payload, BuildResult)>) {
        while let Some((payload, build_result)) = callbacks.recv().await {
            let sim = self.clone();
            tokio::spawn(async move { while sim.send_callback(&payload, &build_result).await.is_none() {} });
        }
    }

    pub fn lock_state(&self) -> MutexGuard<'_, EnvironmentState> {
        self.environment.lock_state()
    }

    /// From now on, messages arrive in batches, each process runs one invocation at a time after a cold start and
    /// reads its secrets, and the services throttle at `quotas`.
    pub fn enable_quotas(&self, quotas: Quotas) {
        let mut state = self.lock_state();
        // The cache of secrets draws its jitter from this thread's generator.
        fastrand::seed(state.rng.u64(..));
        state.limiter = Some(RateLimiter::new(quotas));
    }

    /// Runs `request` in the receiver function. `None` means an error or no response.
    async fn invoke_receiver<T, F>(&self, request: impl FnOnce(Arc<Receiver>) -> F) -> Option<T>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let authenticate_request = |receiver| async move {
            read_secret("receiver").await.ok()?;
            request(receiver).await.ok()
        };
        self.receiver.invoke(authenticate_request).await?
    }

    /// Adds a host without repos for the source that [`format_source`] configures.
    ///
    /// # Panics
    /// If `source` is not a valid name, or `kind` is GitHub.
    pub fn add_host(&self, source: &str, kind: SourceKind) {
        let config = Config::parse(&format_source(source, kind)).expect("the source's table is valid");
        let source_id = config.sources.find_by_name(source).expect("the table has this name").id;
        self.lock_state().other_hosts.push(HostModel::new(source, source_id, kind));
    }

    /// Returns whether the callback was new. `None` means a 5xx or no response.
    pub async fn send_callback(&self, payload: &Payload, build_result: &BuildResult) -> Option<bool> {
        let request = |receiver: Arc<Receiver>| async move {
            receiver.receive_callback(&payload.site, &payload.id, build_result).await
        };
        self.invoke_receiver(request).await
    }

    /// Returns whether `call` opened a debounce window. `None` means an error or no response.
    pub async fn send_debounced_call(&self, call: CallRequest) -> Option<bool> {
        self.invoke_receiver(
            |receiver| async move { receiver.receive_call(&*receiver.get_config().await?, call).await },
        )
        .await
    }

    /// Returns whether the trigger was stored.
    pub async fn send_trigger(&self, site: &str, id: &str, timing: TriggerTiming) -> bool {
        let selector = RolloutSelector::default();
        let ids = ChangedIds::Only([id.to_owned()].into());
        let request = |receiver: Arc<Receiver>| async move {
            receiver.trigger_site(&*receiver.get_config().await?, site, &selector, ids, timing).await
        };
        self.invoke_receiver(request).await.is_some()
    }

    /// The process that serves operators. No fault is injected into calls on it.
    pub fn app(&self) -> &App {
        &self.worker.get_shared_services()[0]
    }

    /// Creates an additional process that sends its messages to `queue`.
    pub fn create_app_with_queue(&self, queue: Arc<dyn Queue>) -> App {
        ProcessFactory { queue, public_url: None, ..self.factory.clone() }.create_app()
    }

    /// Creates an additional stand-alone receiver that uses `store`.
    pub fn create_receiver_with_store(&self, store: Arc<dyn Store>) -> Receiver {
        ProcessFactory { store, ..self.factory.clone() }.create_receiver()
    }

    /// # Panics
    /// If the configuration is invalid.
    pub async fn apply_config(&self, config: &str) {
        self.apply_config_with_rules(config, None).await;
    }

    /// # Panics
    /// If the configuration or the rules are invalid.
    pub async fn apply_config_with_rules(&self, config: &str, rules: Option<&str>) {
        let files = ConfigFiles { text: config.into(), rules: rules.map(String::from) };
        self.app().config_store.apply(&files).await.expect("the configuration is valid");
    }

    /// Delivers a webhook to the routing rules only. `None` means a 5xx or no response.
    pub async fn route_webhook(&self, guid: &str, body: &str) -> Option<ReceiveOutcome> {
        let delivery =
            Delivery { headers: vec![("x-github-delivery".into(), guid.into())], body: body.into(), is_form: false };
        // Consecutive webhooks reach different processes, whose clocks differ.
        let apps = self.worker.get_shared_services();
        let receiver = &apps[guid.bytes().map(usize::from).sum::<usize>() % apps.len()].receiver;
        let request = async {
            receiver
                .route_delivery(
                    &*receiver.get_config().await?,
                    SourceId::GITHUB,
                    DeliveryId { guid, hook: None },
                    &delivery,
                )
                .await
        };
        self.environment.invoke(LambdaFunction::Receiver, request).await?.ok()
    }

    /// Starts the reconciler's schedule. The first tick is immediate.
    pub fn start_schedule(&self) -> tokio::task::JoinHandle<()> {
        let sim = self.clone();
        tokio::spawn(async move {
            loop {
                let reconciler = sim.reconciler.clone();
                let reconcile =
                    |app: Arc<App>| async move { app.reconciliation.reconcile(SweepTrigger::Scheduled).await };
                tokio::spawn(async move { reconciler.invoke(reconcile).await });
                sleep(TICK).await;
            }
        })
    }

    pub fn now(&self) -> Timestamp {
        self.environment.now()
    }

    pub async fn advance_clock(&self, seconds: u64) {
        sleep(Duration::from_secs(seconds)).await;
    }

    /// Commits to `branch` on GitHub, and returns the webhook without [delivering](Self::deliver_webhook) it.
    pub fn push_commit(&self, repo: RepoId, branch: &str) -> Webhook {
        self.lock_state().github.push_commit(repo, branch, self.now())
    }

    /// `None` means a 5xx or no response.
    pub async fn deliver_webhook(&self, webhook: &Webhook) -> Option<ReceiveOutcome> {
        let (source_id, is_plain_git) = {
            let state = self.lock_state();
            let host = state.get_host(&webhook.source);
            (host.source_id, host.is_plain_git)
        };
        let request = |receiver: Arc<Receiver>| async move {
            let config = receiver.get_config().await?;
            if is_plain_git {
                let repo_name = match &webhook.event {
                    WebhookEvent::Push { repo, .. } | WebhookEvent::Tag(repo) => Some(repo.name.as_str()),
                    _ => None,
                };
                return receiver.request_poll(&config, source_id, repo_name).await;
            }
            let id = DeliveryId { guid: &webhook.guid, hook: Some(1) };
            receiver.receive_event(&config, source_id, id, webhook.event.clone()).await
        };
        let outcome = self.invoke_receiver(request).await;
        let status = match outcome {
            Some(ReceiveOutcome::Stored) => 202,
            Some(_) => 200,
            None => 503,
        };
        self.log_delivery(webhook, status);
        outcome
    }

    /// Logs a delivery that never reached the receiver.
    pub fn drop_webhook(&self, webhook: &Webhook) {
        self.log_delivery(webhook, 0);
    }

    fn log_delivery(&self, webhook: &Webhook, status: u16) {
        let entry = LoggedWebhook { webhook: webhook.clone(), at: self.now(), status };
        self.lock_state().get_host_mut(&webhook.source).delivery_log.push(entry);
    }

    /// # Panics
    /// If the store cannot be read.
    pub async fn list_statuses(&self) -> Vec<SiteStatus> {
        let mut rows = Vec::new();
        let mut cursor = None;
        loop {
            let page = self
                .app()
                .status
                .list_sites(&StatusFilter::default(), cursor.as_deref())
                .await
                .expect("faults are not injected into operator calls");
            rows.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                return rows;
            }
        }
    }

    /// Stops every process and restarts it on `backup`. The configuration is kept, because `serve` applies its own
    /// file.
    ///
    /// # Panics
    /// If the store cannot be written.
    pub async fn restore_backup(&self, backup: &[Item]) {
        self.lock_state().faults.workers_stopped = true;
        for _ in 0..RESTORE_DOWNTIME_SECONDS {
            self.lock_state().restart_count += 1;
            self.advance_clock(1).await;
        }
        if self.lock_state().disabled_safeguard != Some(DisabledSafeguard::Restore) {
            self.app().config_store.record_restore().await.expect("faults are not injected into operator calls");
        }
        self.store.load_snapshot(backup, |item| !KeyRange::for_config().has_same_partition(&item.key));
        let mut state = self.lock_state();
        state.faults.workers_stopped = false;
        state.restart_count += 1;
    }
}
