//! The metrics of one process, in Prometheus's text format.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use headsync_app::SiteState;
use headsync_model::{Counter, Gauge, Metrics, QuotaSample, SourceErrorKind, SourceSample};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::{counter, gauge};
use prometheus_client::registry::Registry;
use strum::VariantArray;

const LATENCY_BUCKET_SECONDS: [f64; 11] = [1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0];

type UnsignedGauge = gauge::Gauge<u64, AtomicU64>;

/// The label `source`, and one other label.
type SourceLabels = [(&'static str, String); 2];

pub struct PrometheusMetrics {
    registry: Registry,
    counters: BTreeMap<Counter, counter::Counter>,
    gauges: BTreeMap<Gauge, UnsignedGauge>,
    sites_by_state: Family<[(&'static str, &'static str); 1], UnsignedGauge>,
    deploy_latency: Histogram,
    source_errors: Family<SourceLabels, counter::Counter>,
    quota_ratios: Family<SourceLabels, gauge::Gauge<f64, AtomicU64>>,
    lowest_quotas: Mutex<BTreeMap<SourceLabels, LowestQuota>>,
}

/// Each installation of an App has its own quota. Only the lowest is exported, so that no label names an installation.
struct LowestQuota {
    sample: QuotaSample,
    observed_at: Instant,
}

impl LowestQuota {
    /// A quota is full again after its reset.
    fn get_remaining_ratio(&self) -> f64 {
        if self.observed_at.elapsed() < self.sample.resets_in { self.sample.remaining_ratio } else { 1.0 }
    }
}

/// The registry appends a full stop to each help text.
fn describe_counter(counter: Counter) -> &'static str {
    match counter {
        Counter::Pushes => "Changes of a followed branch's HEAD",
        Counter::PushesFound => "Changes of a followed branch's HEAD that only a sweep found",
        Counter::Attempts => "Deploy attempts",
        Counter::AttemptFailures => "Deploy attempts that failed, whether or not they are retried",
        Counter::DeployFailures => "Deploys that failed their last attempt and became dead letters",
        Counter::Sweeps => "Sweeps that read the source",
        Counter::ReceiverErrors => "Requests that could not be stored",
        Counter::SignatureFailures => "Webhooks with a missing or wrong signature",
    }
}

fn describe_gauge(gauge: Gauge) -> &'static str {
    match gauge {
        Gauge::DeadLetters => "Dead letters, including corrupt records",
        Gauge::OldestStaleSeconds => "The longest time for which a site has been behind or stalled",
        Gauge::StalledSites => "Sites that a fault prevents from converging",
        Gauge::UnreachableSites => "Sites whose repo or branch cannot be read",
    }
}

impl Default for PrometheusMetrics {
    fn default() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("headsync"),
            counters: Counter::VARIANTS.iter().map(|counter| (*counter, Default::default())).collect(),
            gauges: Gauge::VARIANTS.iter().map(|gauge| (*gauge, Default::default())).collect(),
            sites_by_state: Family::default(),
            deploy_latency: Histogram::new(LATENCY_BUCKET_SECONDS),
            source_errors: Family::default(),
            quota_ratios: Family::default(),
            lowest_quotas: Mutex::default(),
        };
        let registry = &mut metrics.registry;
        for (counter, value) in &metrics.counters {
            registry.register(<&str>::from(counter), describe_counter(*counter), value.clone());
        }
        for (gauge, value) in &metrics.gauges {
            registry.register(<&str>::from(gauge), describe_gauge(*gauge), value.clone());
        }
        registry.register("sites", "Status rows by state", metrics.sites_by_state.clone());
        registry.register(
            "deploy_latency_seconds",
            "The time from the detection of a push to the confirmation of its deploy",
            metrics.deploy_latency.clone(),
        );
        registry.register("source_errors", "Requests to a source that failed", metrics.source_errors.clone());
        registry.register(
            "source_quota_remaining_ratio",
            "The lowest unused fraction of a rate limit among the credentials of a source",
            metrics.quota_ratios.clone(),
        );
        metrics
    }
}

impl PrometheusMetrics {
    /// `site_counts` has the number of status rows in every state.
    pub(crate) fn encode_text(&self, site_counts: &BTreeMap<SiteState, u64>) -> String {
        for (state, count) in site_counts {
            self.sites_by_state.get_or_create(&[("state", state.into())]).set(*count);
        }
        for (labels, quota) in self.lock_lowest_quotas().iter() {
            self.quota_ratios.get_or_create(labels).set(quota.get_remaining_ratio());
        }
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry).expect("writing to a String cannot fail");
        text
    }

    fn lock_lowest_quotas(&self) -> MutexGuard<'_, BTreeMap<SourceLabels, LowestQuota>> {
        self.lowest_quotas.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Metrics for PrometheusMetrics {
    fn increment_counter(&self, counter: Counter) {
        self.counters[&counter].inc();
    }

    fn set_gauge(&self, gauge: Gauge, value: u64) {
        self.gauges[&gauge].set(value);
    }

    fn record_deploy_latency(&self, latency: Duration) {
        self.deploy_latency.observe(latency.as_secs_f64());
    }

    fn record_source_response(&self, SourceSample { source_name, error, quota }: SourceSample<'_>) {
        let build_labels = |name, value: &str| [("source", source_name.to_owned()), (name, value.to_owned())];
        // Every `kind` starts at 0, because PromQL's `increase` ignores the first value of a series.
        for kind in SourceErrorKind::VARIANTS {
            self.source_errors.get_or_create(&build_labels("kind", kind.into())).inc_by((error == Some(*kind)).into());
        }
        let Some(sample) = quota else { return };
        let labels = build_labels("api", sample.api);
        let mut lowest_quotas = self.lock_lowest_quotas();
        if lowest_quotas.get(&labels).is_none_or(|lowest| sample.remaining_ratio <= lowest.get_remaining_ratio()) {
            lowest_quotas.insert(labels, LowestQuota { sample, observed_at: Instant::now() });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exposition_has_the_released_names_types_and_buckets() {
        let metrics = PrometheusMetrics::default();
        metrics.increment_counter(Counter::Pushes);
        metrics.increment_counter(Counter::Pushes);
        metrics.set_gauge(Gauge::StalledSites, 3);
        for milliseconds in [2000, 2500, 4_000_000] {
            metrics.record_deploy_latency(Duration::from_millis(milliseconds));
        }
        insta::assert_snapshot!(metrics.encode_text(&[(SiteState::Live, 7)].into()));
    }

    #[test]
    fn quota_ratio_is_the_lowest_that_has_not_been_reset() {
        let metrics = PrometheusMetrics::default();
        let hour = Duration::from_hours(1);
        for (remaining_ratio, resets_in, expected) in
            [(0.5, hour, "0.5"), (0.75, hour, "0.5"), (0.25, Duration::ZERO, "1.0"), (0.75, hour, "0.75")]
        {
            let quota = Some(QuotaSample { api: "rest", remaining_ratio, resets_in });
            metrics.record_source_response(SourceSample { source_name: "github", error: None, quota });
            let text = metrics.encode_text(&BTreeMap::new());
            let (_, value) = text.trim_end().rsplit_once(r#"ratio{source="github",api="rest"} "#).unwrap();
            assert_eq!(value.parse::<f64>(), expected.parse());
        }
    }
}
