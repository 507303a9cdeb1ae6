//! Metrics in CloudWatch's embedded metric format. They have no dimension, so a fleet costs no more than one site.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use headsync_model::{Counter, Gauge, Metrics, SourceSample};
use jiff::Timestamp;
use serde_json::{Value, json};

/// The format's limit on the values of one metric in a log line. An invocation confirms fewer deploys.
const MAX_VALUES_PER_METRIC: usize = 100;

/// Only a quota below this ratio is published, because CloudWatch bills a metric for each hour in which it has data.
const LOW_QUOTA_RATIO: f64 = 0.2;

#[derive(Default)]
pub struct EmfMetrics {
    pending: Mutex<PendingValues>,
}

/// The values recorded since the last log line.
#[derive(Default)]
struct PendingValues {
    counters: BTreeMap<Counter, u64>,
    gauges: BTreeMap<Gauge, u64>,
    deploy_latency_seconds: Vec<f64>,
    source_error_count: u64,
    lowest_quota_ratio: Option<f64>,
}

impl PendingValues {
    fn into_named_values(self) -> Vec<(&'static str, Value)> {
        let counters = self.counters.into_iter().map(|(counter, value)| (counter.into(), json!(value)));
        let gauges = self.gauges.into_iter().map(|(gauge, value)| (gauge.into(), json!(value)));
        let mut values: Vec<_> = counters.chain(gauges).collect();
        if !self.deploy_latency_seconds.is_empty() {
            values.push(("deploy_latency_seconds", json!(self.deploy_latency_seconds)));
        }
        if self.source_error_count > 0 {
            values.push(("source_errors", json!(self.source_error_count)));
        }
        values.extend(self.lowest_quota_ratio.map(|ratio| ("source_quota_remaining_ratio", json!(ratio))));
        values
    }
}

impl EmfMetrics {
    /// Returns the values recorded since the previous call as one log line, or `None` if there are none.
    pub fn take_log_line(&self, namespace: &str, now: Timestamp) -> Option<String> {
        let values = std::mem::take(&mut *self.lock_pending()).into_named_values();
        if values.is_empty() {
            return None;
        }
        let definitions: Vec<_> = values.iter().map(|(name, _)| json!({ "Name": name })).collect();
        let mut line = Value::from_iter(values);
        line["_aws"] = json!({
            "Timestamp": now.as_millisecond(),
            "CloudWatchMetrics": [{ "Namespace": namespace, "Dimensions": [[]], "Metrics": definitions }],
        });
        Some(line.to_string())
    }

    fn lock_pending(&self) -> MutexGuard<'_, PendingValues> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Metrics for EmfMetrics {
    fn increment_counter(&self, counter: Counter) {
        *self.lock_pending().counters.entry(counter).or_default() += 1;
    }

    fn set_gauge(&self, gauge: Gauge, value: u64) {
        self.lock_pending().gauges.insert(gauge, value);
    }

    fn record_deploy_latency(&self, latency: Duration) {
        let latencies = &mut self.lock_pending().deploy_latency_seconds;
        if latencies.len() < MAX_VALUES_PER_METRIC {
            latencies.push(latency.as_secs_f64());
        }
    }

    fn record_source_response(&self, sample: SourceSample<'_>) {
        let mut pending = self.lock_pending();
        pending.source_error_count += u64::from(sample.error.is_some());
        if let Some(quota) = sample.quota
            && quota.remaining_ratio < pending.lowest_quota_ratio.unwrap_or(LOW_QUOTA_RATIO)
        {
            pending.lowest_quota_ratio = Some(quota.remaining_ratio);
        }
    }
}

#[cfg(test)]
mod tests {
    use headsync_model::{QuotaSample, SourceErrorKind};

    use super::*;

    #[test]
    fn log_line_has_each_recorded_value_once() {
        let metrics = EmfMetrics::default();
        let now = Timestamp::constant(7, 0);
        metrics.set_gauge(Gauge::DeadLetters, 5);
        metrics.set_gauge(Gauge::DeadLetters, 0);
        metrics.increment_counter(Counter::PushesFound);
        metrics.increment_counter(Counter::PushesFound);

        let line: Value = serde_json::from_str(&metrics.take_log_line("stack", now).unwrap()).unwrap();
        let definitions = json!([{ "Name": "pushes_found" }, { "Name": "dead_letters" }]);
        let directive = json!({ "Namespace": "stack", "Dimensions": [[]], "Metrics": definitions });
        let metadata = json!({ "Timestamp": 7000, "CloudWatchMetrics": [directive] });
        assert_eq!(line, json!({ "pushes_found": 2, "dead_letters": 0, "_aws": metadata }));
        assert_eq!(metrics.take_log_line("stack", now), None);
    }

    #[test]
    fn source_metrics_are_published_only_for_an_error_or_a_low_quota() {
        let metrics = EmfMetrics::default();
        let record_response = |error, remaining_ratio| {
            let quota = Some(QuotaSample { api: "rest", remaining_ratio, resets_in: Duration::ZERO });
            metrics.record_source_response(SourceSample { source_name: "github", error, quota });
        };
        record_response(None, LOW_QUOTA_RATIO);
        assert_eq!(metrics.take_log_line("stack", Timestamp::UNIX_EPOCH), None);

        record_response(Some(SourceErrorKind::Unavailable), 0.0625);
        record_response(None, 0.125);
        let line: Value = metrics.take_log_line("stack", Timestamp::UNIX_EPOCH).unwrap().parse().unwrap();
        assert_eq!([&line["source_errors"], &line["source_quota_remaining_ratio"]], [&json!(1), &json!(0.0625)]);
    }

    #[test]
    fn log_line_has_each_latency_up_to_the_limit_of_the_format() {
        let metrics = EmfMetrics::default();
        for _ in 0..=MAX_VALUES_PER_METRIC {
            metrics.record_deploy_latency(Duration::from_millis(1500));
        }
        let line: Value = metrics.take_log_line("stack", Timestamp::UNIX_EPOCH).unwrap().parse().unwrap();
        assert_eq!(line["deploy_latency_seconds"], json!(vec![1.5; MAX_VALUES_PER_METRIC]));
    }
}
