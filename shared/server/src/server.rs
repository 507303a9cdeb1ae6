//! Starts and stops the server's tasks.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use headsync_app::{App, ApplyMode, ApplyRequest, Ports, SweepTrigger, TICK};
use headsync_command::CommandRuntime;
use headsync_config_store::{Precondition, SecretStore};
use headsync_http::{
    PrometheusMetrics, add_fallback, create_admin_router, create_archive_router, create_inbound_router,
};
use headsync_source_adapters::create_source_registry;
use headsync_sqlite::SqliteStore;
use jiff::Timestamp;
use rustix::process::{Resource, getrlimit};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::config_file::ConfigFile;
use crate::data_directory::{DataDirectory, RecoveryOptions};
use crate::host::ServerHost;
use crate::listener::{MAX_CONNECTIONS, serve_connections};
use crate::local_adapters::LocalAdapters;
use crate::permissions::restrict_data_files;
use crate::startup_config::StartupConfig;

/// The limits on connections assume this many file descriptors, and shrink in proportion below it.
const EXPECTED_FILE_LIMIT: u64 = 16_384;

const MAX_ARCHIVE_BYTES: usize = 64 << 20;

pub struct ServerOptions {
    pub config_path: PathBuf,
    pub data_directory: PathBuf,
    /// `HOST:PORT`. Port 0 selects a free port.
    pub listen_address: String,
    pub recovery: RecoveryOptions,
}

pub struct Server {
    pub address: SocketAddr,
    stop_workers: CancellationToken,
    workers: JoinSet<()>,
    stop_listener: CancellationToken,
    listener: JoinHandle<()>,
}

impl Server {
    /// The current executable supervises `command` targets, so it must implement
    /// [`headsync_command::SUPERVISOR_SUBCOMMAND`].
    pub async fn start(options: &ServerOptions) -> Result<Self> {
        let ServerOptions { config_path, data_directory, listen_address, recovery } = options;
        let file = ConfigFile::read(config_path)?;
        let commands = Arc::new(CommandRuntime::new(get_own_executable()?, data_directory)?);
        let adapters = LocalAdapters::with_command_runtime(&file.directory, Some(Arc::clone(&commands)))?;
        // An invalid configuration is rejected before the data directory is created or changed.
        let verification = adapters.verify_candidate(&(&file.config).into()).await;
        verification.map_err(|error| anyhow!("{}: {error}", config_path.display()))?;

        let data = DataDirectory::open(data_directory, *recovery).await?;
        data.prepare_for_serving().await?;
        let DataDirectory { scheduler, store, mut queue_worker, .. } = data;
        restrict_data_files(data_directory).context("cannot restrict access to the data directory")?;
        commands.start().await.context("cannot prepare the data directory for commands")?;
        let connection_scale = compute_connection_scale();
        queue_worker.scale_connection_limits(connection_scale);
        let listener =
            TcpListener::bind(listen_address).await.with_context(|| format!("cannot listen on {listen_address}"))?;
        let address = listener.local_addr()?;

        let secret_store = SecretStore::new(scheduler.records.clone());
        adapters.attach_secret_store(secret_store.clone());
        let metrics = Arc::new(PrometheusMetrics::default());
        let app = Arc::new(App::new(Ports {
            scheduler,
            metrics: metrics.clone(),
            sources: create_source_registry(&adapters.secrets)?,
            targets: adapters.targets.clone(),
            public_url: Some(format!("http://{address}")),
            archive_url: None,
        }));
        let host = ServerHost {
            config_store: Arc::clone(&app.config_store),
            secret_store,
            adapters,
            commands,
            startup_config: StartupConfig::new(Arc::clone(&store), config_path, &file),
            listen_address: address,
        };
        apply_startup_config(&app, &host, file).await?;
        queue_worker.schedule_timers(app.recovery.recover().await?);
        host.load_secrets().await?;

        let inbound_routes = create_inbound_router(Arc::clone(&app.receiver), Arc::clone(&host.adapters.secrets));
        let admin_routes = create_admin_router(Arc::clone(&app), Arc::new(host), metrics);
        let archive_routes = create_archive_router(Arc::clone(&app), MAX_ARCHIVE_BYTES);
        let routes = add_fallback(inbound_routes.merge(admin_routes).merge(archive_routes));
        let connection_limit = (MAX_CONNECTIONS as f64 * connection_scale).ceil() as usize;
        let stop_listener = CancellationToken::new();
        let listener = tokio::spawn(serve_connections(listener, routes, connection_limit, stop_listener.clone()));

        let stop_workers = CancellationToken::new();
        let mut workers = JoinSet::new();
        workers.spawn(queue_worker.run(Arc::clone(&app), stop_workers.clone()));
        let schedule = stop_workers.clone().run_until_cancelled_owned(run_schedule(app, store));
        workers.spawn(async { _ = schedule.await });
        Ok(Self { address, stop_workers, workers, stop_listener, listener })
    }

    /// Returns when a task ends before `stop` is called.
    pub(crate) async fn wait_for_failure(&mut self) -> anyhow::Error {
        tokio::select! {
            Some(result) = self.workers.join_next() => anyhow!("a worker of the server stopped: {result:?}"),
            result = &mut self.listener => anyhow!("the server's listener stopped: {result:?}"),
        }
    }

    /// Returns when the running deploys, and then the open requests, have finished. Requests are
    /// accepted and stored until the last deploy ends.
    pub async fn stop(self) {
        self.stop_workers.cancel();
        self.workers.join_all().await;
        self.stop_listener.cancel();
        _ = self.listener.await;
    }
}

async fn apply_startup_config(app: &App, host: &ServerHost, file: ConfigFile) -> Result<()> {
    let selected = host.startup_config.select_config(file, &app.config_store, &host.adapters).await?;
    let request = ApplyRequest {
        files: &selected.files,
        parsed: Some(&selected.config),
        secret_values: BTreeMap::new(),
        mode: ApplyMode::Startup,
        precondition: &Precondition::default(),
    };
    app.configuration.apply_config(host, request).await?;
    host.startup_config.record_startup_digest().await
}

fn get_own_executable() -> std::io::Result<PathBuf> {
    // This link still resolves to the running version after an upgrade has replaced the file.
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

fn compute_connection_scale() -> f64 {
    let Some(file_limit @ ..EXPECTED_FILE_LIMIT) = getrlimit(Resource::Nofile).current else { return 1.0 };
    tracing::warn!("the limit on open files is {file_limit}, below {EXPECTED_FILE_LIMIT}: fewer requests run at once");
    file_limit as f64 / EXPECTED_FILE_LIMIT as f64
}

/// Replaces the reconciler's schedule and the table's TTL of the AWS stack. The first sweep runs even if none is due.
async fn run_schedule(app: Arc<App>, store: Arc<SqliteStore>) {
    let mut trigger = SweepTrigger::Requested;
    // A requested cycle waits for the slowest source, whereas a scheduled one enqueues a task for each source.
    if let Ok(config) = app.config_store.get_current().await
        && config.sources.iter().len() > 1
    {
        trigger = SweepTrigger::Scheduled;
        if config.reconcile.interval > TICK {
            app.reconciliation.request_sweep().await;
        }
    }
    loop {
        let started_at = Instant::now();
        if let Err(error) = app.reconciliation.reconcile(trigger).await {
            tracing::error!(%error, "the sweep failed");
        }
        trigger = SweepTrigger::Scheduled;
        if let Err(error) = store.delete_expired_items(Timestamp::now()).await {
            tracing::error!(%error, "expired records could not be deleted");
        }
        let interval = app.config_store.get_current().await.map_or(TICK, |config| config.reconcile.interval.min(TICK));
        sleep_until(started_at + interval).await;
    }
}
