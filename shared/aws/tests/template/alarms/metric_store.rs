//! The samples that CloudWatch would hold.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Dimension {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Metric {
    pub namespace: String,
    pub metric_name: String,
    #[serde(default)]
    pub dimensions: Vec<Dimension>,
}

#[derive(Default)]
pub struct MetricStore {
    samples: BTreeMap<Metric, Vec<(Timestamp, f64)>>,
}

impl MetricStore {
    pub fn add_sample(&mut self, metric: Metric, timestamp: Timestamp, value: f64) {
        self.samples.entry(metric).or_default().push((timestamp, value));
    }

    /// Extracts the samples of a log line in the embedded metric format.
    pub fn add_log_line(&mut self, line: &str) {
        let line: Value = line.parse().unwrap();
        let timestamp = Timestamp::from_millisecond(line["_aws"]["Timestamp"].as_i64().unwrap()).unwrap();
        let get_text = |value: &Value| value.as_str().unwrap().to_owned();
        for directive in list_items(&line["_aws"]["CloudWatchMetrics"]) {
            for dimension_names in list_items(&directive["Dimensions"]) {
                let to_dimension = |name: String| Dimension { value: get_text(&line[&name]), name };
                let dimensions: Vec<_> = list_items(dimension_names).iter().map(get_text).map(to_dimension).collect();
                for definition in list_items(&directive["Metrics"]) {
                    let metric = Metric {
                        namespace: get_text(&directive["Namespace"]),
                        metric_name: get_text(&definition["Name"]),
                        dimensions: dimensions.clone(),
                    };
                    for value in list_items(&line[&metric.metric_name]) {
                        self.add_sample(metric.clone(), timestamp, value.as_f64().unwrap());
                    }
                }
            }
        }
    }

    pub fn list_values(&self, metric: &Metric, period: &Range<Timestamp>) -> Vec<f64> {
        let samples = self.samples.get(metric).into_iter().flatten();
        samples.filter(|(timestamp, _)| period.contains(timestamp)).map(|(_, value)| *value).collect()
    }
}

/// A value that is not an array is one item.
fn list_items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
