//! What a process reports about itself. No metric has a per-site label, so its cost is constant.

use std::time::Duration;

/// The log target that traces each delivery. It is enabled by default on AWS, and at `debug` elsewhere.
pub const TRAIL_LOG_TARGET: &str = "headsync_trail";

/// Converts to the metric's released name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Counter {
    Pushes,
    PushesFound,
    Attempts,
    AttemptFailures,
    DeployFailures,
    Sweeps,
    ReceiverErrors,
    SignatureFailures,
}

/// Converts to the metric's released name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Gauge {
    DeadLetters,
    OldestStaleSeconds,
    StalledSites,
    UnreachableSites,
}

/// Converts to the value of the label `kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum SourceErrorKind {
    RateLimited,
    Unauthorized,
    Forbidden,
    Rejected,
    Unavailable,
}

/// One response from a source.
#[derive(Clone, Copy, Debug)]
pub struct SourceSample<'a> {
    /// From the configuration, which bounds the number of values.
    pub source_name: &'a str,
    pub error: Option<SourceErrorKind>,
    pub quota: Option<QuotaSample>,
}

/// The quota of the credential that sent a request.
#[derive(Clone, Copy, Debug)]
pub struct QuotaSample {
    pub api: &'static str,
    /// From 0 to 1.
    pub remaining_ratio: f64,
    pub resets_in: Duration,
}

pub trait Metrics: Send + Sync {
    fn increment_counter(&self, counter: Counter);

    fn set_gauge(&self, gauge: Gauge, value: u64);

    /// `latency` is the time from the detection of a push to the confirmation of its deploy.
    fn record_deploy_latency(&self, latency: Duration);

    fn record_source_response(&self, sample: SourceSample<'_>);
}

/// Discards every value, for a process that exports no metrics.
pub struct NoMetrics;

impl Metrics for NoMetrics {
    fn increment_counter(&self, _: Counter) {}

    fn set_gauge(&self, _: Gauge, _: u64) {}

    fn record_deploy_latency(&self, _: Duration) {}

    fn record_source_response(&self, _: SourceSample<'_>) {}
}
