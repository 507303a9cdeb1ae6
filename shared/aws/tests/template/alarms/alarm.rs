//! How CloudWatch evaluates an alarm. A property or a value that is not modelled fails to deserialize.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::metric_math::evaluate_expression;
use super::metric_store::{Metric, MetricStore};
use crate::resources::list_resources;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Alarm {
    metrics: Vec<Query>,
    evaluation_periods: u32,
    comparison_operator: Comparison,
    threshold: f64,
    treat_missing_data: MissingData,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Query {
    id: String,
    expression: Option<String>,
    metric_stat: Option<MetricStat>,
    return_data: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct MetricStat {
    metric: Metric,
    period: u64,
    stat: Statistic,
}

#[derive(Deserialize)]
enum Statistic {
    Maximum,
    SampleCount,
    Sum,
}

#[derive(Deserialize)]
enum Comparison {
    GreaterThanThreshold,
    LessThanThreshold,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum MissingData {
    Breaching,
    NotBreaching,
}

/// Returns the template's alarms by logical id.
pub fn list_alarms() -> BTreeMap<String, Alarm> {
    let resources = list_resources("AWS::CloudWatch::Alarm").into_iter();
    resources.map(|(id, properties)| (id, parse_alarm(properties))).collect()
}

fn parse_alarm(properties: Value) -> Alarm {
    let mut properties: Map<_, _> = serde_json::from_value(properties).unwrap();
    for name in ["AlarmDescription", "AlarmActions", "OKActions"] {
        assert!(properties.remove(name).is_some(), "an alarm has no {name}: {properties:?}");
    }
    // An alarm on one metric is equivalent to an alarm with one query.
    if !properties.contains_key("Metrics") {
        let names = ["Namespace", "MetricName", "Dimensions"];
        let metric: Map<_, _> = names.into_iter().filter_map(|name| properties.remove_entry(name)).collect();
        let metric_stat =
            json!({ "Metric": metric, "Period": properties.remove("Period"), "Stat": properties.remove("Statistic") });
        properties.insert("Metrics".into(), json!([{ "Id": "metric", "MetricStat": metric_stat }]));
    }
    serde_json::from_value(properties.into()).unwrap()
}

impl Alarm {
    pub fn get_period(&self) -> Duration {
        Duration::from_secs(self.metrics.iter().find_map(|query| query.metric_stat.as_ref()).unwrap().period)
    }

    /// Uses a sliding window that ends at `now`. CloudWatch looks `extra_period_count` further back for data points,
    /// and applies `TreatMissingData` only if it still has too few.
    pub fn is_firing(&self, store: &MetricStore, now: Timestamp, extra_period_count: u32) -> bool {
        let result_query = self.metrics.iter().find(|query| query.return_data != Some(false)).unwrap();
        let get_data_point = |index: u32| {
            let end = now - self.get_period() * index;
            self.evaluate_query(&result_query.id, store, &(end - self.get_period()..end))
        };
        let required_count = self.evaluation_periods as usize;
        let evaluation_range = 0..self.evaluation_periods + extra_period_count;
        let data_points: Vec<_> = evaluation_range.filter_map(get_data_point).take(required_count).collect();
        let is_breaching = |value: &f64| match self.comparison_operator {
            Comparison::GreaterThanThreshold => *value > self.threshold,
            Comparison::LessThanThreshold => *value < self.threshold,
        };
        data_points.iter().all(is_breaching)
            && (data_points.len() == required_count || self.treat_missing_data == MissingData::Breaching)
    }

    fn evaluate_query(&self, id: &str, store: &MetricStore, period: &Range<Timestamp>) -> Option<f64> {
        let Some(query) = self.metrics.iter().find(|query| query.id == id) else {
            panic!("{id:?} is neither a query's id nor supported metric math")
        };
        if let Some(expression) = &query.expression {
            return evaluate_expression(expression, &|id| self.evaluate_query(id, store, period));
        }
        let MetricStat { metric, stat, .. } = query.metric_stat.as_ref().unwrap();
        let values = store.list_values(metric, period).into_iter();
        match stat {
            Statistic::Maximum => values.reduce(f64::max),
            Statistic::Sum => values.reduce(|sum, value| sum + value),
            Statistic::SampleCount => values.map(|_| 1.0).reduce(|count, one| count + one),
        }
    }
}
