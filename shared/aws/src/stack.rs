//! Wires a Lambda function to the stack that `template.yaml` describes.

use std::sync::Arc;

use headsync_app::{App, Ports, claim_store, find_original_store};
use headsync_aws_api::{AwsClient, AwsSecrets};
use headsync_aws_targets::AwsTargets;
use headsync_config::{Audience, Secret};
use headsync_model::{Metrics, SystemClock, TRAIL_LOG_TARGET, ThreadRandom};
use headsync_secrets::{OwnKey, Secrets};
use headsync_source_adapters::create_source_registry;
use headsync_storage::{RecordStore, Scheduler};
use headsync_targets::TargetAdapter;
use jiff::Timestamp;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::dynamo::DynamoStore;
use crate::emf::EmfMetrics;
use crate::secrets::{GeneratedSecret, StackSecrets};
use crate::sqs::SqsQueue;

pub type StartError = Box<dyn std::error::Error + Send + Sync>;

pub struct Stack {
    pub scheduler: Scheduler,
    pub queue: Arc<SqsQueue>,
    pub metrics: Arc<EmfMetrics>,
    client: AwsClient,
    aws_secrets: AwsSecrets,
    secret_prefix: String,
    table_name: String,
}

impl Stack {
    /// Also starts logging.
    pub async fn from_env() -> Result<Self, StartError> {
        start_json_logging();
        let client = AwsClient::for_lambda().await;
        let table_name = read_variable("HEADSYNC_TABLE")?;
        let store = DynamoStore::new(client.clone(), table_name.clone());
        let queue = Arc::new(SqsQueue {
            client: client.clone(),
            observe_url: read_variable("HEADSYNC_OBSERVE_QUEUE")?,
            drive_url: read_variable("HEADSYNC_DRIVE_QUEUE")?,
            route_url: read_variable("HEADSYNC_ROUTE_QUEUE")?,
        });
        let key_source = GeneratedSecret { client: client.clone(), arn: read_variable("HEADSYNC_KEY_ARN")? };
        let keyring = Arc::new(OwnKey::new(key_source, Secret::Env("HEADSYNC_KEY_ARN".into())));
        let records = RecordStore::new(Arc::new(store), keyring, Arc::new(SystemClock), Arc::new(ThreadRandom));
        Ok(Self {
            scheduler: Scheduler::new(records, Arc::clone(&queue) as _),
            queue,
            metrics: Arc::default(),
            aws_secrets: AwsSecrets::new(client.clone()),
            client,
            secret_prefix: read_variable("HEADSYNC_SECRET_PREFIX")?,
            table_name,
        })
    }

    /// Takes the steps of a restore if the table is a restored one. Only the admin function's role can.
    pub async fn claim_table(&self, app: &App) -> Result<(), StartError> {
        Ok(claim_store(&app.scheduler.records, &app.config_store, &self.table_name).await?)
    }

    /// Fails while the table is a restored one that [`Self::claim_table`] has not prepared.
    pub async fn verify_table(&self, app: &App) -> Result<(), StartError> {
        match find_original_store(&app.scheduler.records, &self.table_name).await? {
            Some(original) => Err(format!("the table was restored from {original}: run `headsync status`").into()),
            None => Ok(()),
        }
    }

    /// Call this at the end of each invocation, because Lambda may never resume the process.
    pub fn emit_metrics(&self) {
        let namespace = self.secret_prefix.trim_start_matches('/');
        if let Some(line) = self.metrics.take_log_line(namespace, Timestamp::now()) {
            println!("{line}");
        }
    }

    pub fn get_secrets(&self, audience: Audience) -> StackSecrets {
        StackSecrets::new(self.aws_secrets.clone(), self.secret_prefix.clone(), audience)
    }

    pub fn get_admin_token(&self) -> Result<GeneratedSecret, StartError> {
        Ok(GeneratedSecret { client: self.client.clone(), arn: read_variable("HEADSYNC_ADMIN_TOKEN_ARN")? })
    }

    pub fn create_target_adapter(&self, secrets: Arc<Secrets>) -> Result<TargetAdapter, StartError> {
        Ok(TargetAdapter::new(secrets, Arc::new(AwsTargets::new(self.client.clone())), None)?)
    }

    /// The result reads the worker's secrets.
    pub fn create_app(&self, metrics: Arc<dyn Metrics>) -> Result<App, StartError> {
        let secrets = Secrets::new(self.get_secrets(Audience::Worker));
        Ok(App::new(Ports {
            scheduler: self.scheduler.clone(),
            metrics,
            sources: create_source_registry(&secrets)?,
            targets: Arc::new(self.create_target_adapter(secrets)?),
            public_url: read_variable("HEADSYNC_INBOUND_URL").ok(),
            archive_url: read_variable("HEADSYNC_ARCHIVE_URL").ok(),
        }))
    }
}

/// Writes one JSON object for each log line.
fn start_json_logging() {
    let level = std::env::var("HEADSYNC_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let filter = Targets::new()
        .with_default(Level::WARN)
        .with_target("headsync", level)
        .with_target(TRAIL_LOG_TARGET, Level::DEBUG);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().json().flatten_event(true))
        .with(filter)
        .init();
}

fn read_variable(name: &str) -> Result<String, StartError> {
    std::env::var(name).map_err(|_| format!("the environment variable {name} is not set").into())
}
