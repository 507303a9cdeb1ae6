//! The metrics of one simulated process.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use headsync_model::{Counter, Gauge, Metrics, SourceSample};

/// By the metric's released name. A metric that was not updated is absent.
pub type MetricValues = BTreeMap<&'static str, u64>;

#[derive(Default)]
pub struct RecordedMetrics {
    values: Mutex<MetricValues>,
}

impl RecordedMetrics {
    /// Returns what was recorded since the previous call, as a Lambda function reports it to CloudWatch.
    pub fn take_values(&self) -> MetricValues {
        std::mem::take(&mut self.lock_values())
    }

    fn lock_values(&self) -> MutexGuard<'_, MetricValues> {
        self.values.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Metrics for RecordedMetrics {
    fn increment_counter(&self, counter: Counter) {
        *self.lock_values().entry(counter.into()).or_default() += 1;
    }

    fn set_gauge(&self, gauge: Gauge, value: u64) {
        self.lock_values().insert(gauge.into(), value);
    }

    fn record_deploy_latency(&self, _: Duration) {}

    fn record_source_response(&self, _: SourceSample<'_>) {}
}
