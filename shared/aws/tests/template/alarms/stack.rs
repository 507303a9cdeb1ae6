//! A simulated stack whose functions publish metrics as they do on AWS.
//!
//! The application's metrics pass through the real encoder at the end of each invocation. Those of `AWS/Lambda` are
//! modelled: an invocation adds one sample to `Errors`, which is 1 if it crashed, and a request that Lambda refuses adds
//! 1 to `Throttles` and is not invoked. An HTTP 5xx is not an error of the function.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::body::Body;
use axum::http::Request;
use headsync_aws::EmfMetrics;
use headsync_config::Secret;
use headsync_http::create_inbound_router;
use headsync_model::{Counter, Gauge, Metrics, ROOT_INSTALLATION, RepoId, SourceSample};
use headsync_secrets::{ReadError, SecretSource, Secrets};
use headsync_simulator::simulation::{Environment, LambdaFunction, Simulation, TOKEN_CONFIG, format_site};
use jiff::SignedDuration;
use tower::ServiceExt;

use super::metric_store::{Dimension, Metric, MetricStore};
use crate::resources::STACK_NAME;

/// The site whose target `Outage::TargetFailing` breaks.
const SITE: &str = "fleet";
const TRIGGER_TOKEN: &str = "trigger-token";

/// What happens to a request on its way to the receiver's code.
#[derive(Clone, Copy, Debug)]
pub enum Delivery {
    Delivered,
    Lost,
    Crashed,
    Throttled,
}

#[derive(Default)]
struct FunctionMetrics {
    environment: OnceLock<Environment>,
    /// Outside an invocation the key is `None`. That is the admin function, which publishes nothing to CloudWatch.
    encoders: Mutex<BTreeMap<Option<LambdaFunction>, Arc<EmfMetrics>>>,
    store: Mutex<MetricStore>,
}

impl FunctionMetrics {
    fn get_encoder(&self) -> Arc<EmfMetrics> {
        let function = self.environment.get().and_then(Environment::get_current_function);
        Arc::clone(self.encoders.lock().unwrap().entry(function).or_default())
    }

    fn finish_invocation(&self, function: LambdaFunction, has_crashed: bool) {
        let encoder = Arc::clone(self.encoders.lock().unwrap().entry(Some(function)).or_default());
        let line = encoder.take_log_line(&format!("headsync/{STACK_NAME}"), self.environment.get().unwrap().now());
        if let Some(line) = line.filter(|_| !has_crashed) {
            self.store.lock().unwrap().add_log_line(&line);
        }
        self.add_lambda_sample(function, "Errors", f64::from(has_crashed));
    }

    fn add_lambda_sample(&self, function: LambdaFunction, metric_name: &str, value: f64) {
        let dimensions = vec![Dimension { name: "FunctionName".into(), value: format!("{function:?}Function") }];
        let metric = Metric { namespace: "AWS/Lambda".into(), metric_name: metric_name.into(), dimensions };
        self.store.lock().unwrap().add_sample(metric, self.environment.get().unwrap().now(), value);
    }
}

impl Metrics for FunctionMetrics {
    fn increment_counter(&self, counter: Counter) {
        self.get_encoder().increment_counter(counter);
    }

    fn set_gauge(&self, gauge: Gauge, value: u64) {
        self.get_encoder().set_gauge(gauge, value);
    }

    fn record_deploy_latency(&self, latency: Duration) {
        self.get_encoder().record_deploy_latency(latency);
    }

    fn record_source_response(&self, sample: SourceSample<'_>) {
        self.get_encoder().record_source_response(sample);
    }
}

struct TriggerToken;

#[async_trait]
impl SecretSource for TriggerToken {
    async fn read_secret(&self, _: &Secret) -> Result<String, ReadError> {
        Ok(TRIGGER_TOKEN.into())
    }
}

pub struct MonitoredStack {
    pub sim: Simulation,
    repo: RepoId,
    inbound_router: Router,
    metrics: Arc<FunctionMetrics>,
}

impl MonitoredStack {
    pub async fn create() -> Self {
        let metrics = Arc::new(FunctionMetrics::default());
        let sim = Simulation::with_metrics(1, &[SignedDuration::ZERO], metrics.clone());
        metrics.environment.get_or_init(|| sim.environment.clone());
        let observer = Arc::clone(&metrics);
        sim.lock_state().invocation_observer =
            Some(Arc::new(move |function, has_crashed| observer.finish_invocation(function, has_crashed)));
        let repo = sim.lock_state().github.create_repo("acme/site", ROOT_INSTALLATION);
        let site = format_site(SITE, "acme/site", "trigger_token.env = 'UNUSED'");
        sim.apply_config(&format!("{TOKEN_CONFIG}{site}")).await;
        let inbound_router = create_inbound_router(Arc::clone(&sim.app().receiver), Secrets::new(TriggerToken));
        Self { sim, repo, inbound_router, metrics }
    }

    /// Pushes a commit. A delivered webhook is followed by a trigger, which passes through the receiver's HTTP layer.
    pub async fn push_commit(&self, delivery: Delivery) {
        let webhook = self.sim.push_commit(self.repo, "main");
        let environment = &self.sim.environment;
        match delivery {
            Delivery::Delivered => {
                self.sim.deliver_webhook(&webhook).await;
                let request = Request::post(format!("/sites/{SITE}/trigger"))
                    .header("authorization", format!("Bearer {TRIGGER_TOKEN}"))
                    .body(Body::empty());
                let response = self.inbound_router.clone().oneshot(request.unwrap());
                environment.invoke(LambdaFunction::Receiver, response).await;
            }
            Delivery::Lost => {}
            Delivery::Crashed => _ = environment.invoke(LambdaFunction::Receiver, environment.crash()).await,
            Delivery::Throttled => self.metrics.add_lambda_sample(LambdaFunction::Receiver, "Throttles", 1.0),
        }
    }

    pub fn take_metric_store(&self) -> MetricStore {
        std::mem::take(&mut self.metrics.store.lock().unwrap())
    }
}
