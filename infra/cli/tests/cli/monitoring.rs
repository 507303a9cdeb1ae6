//! The metrics of a running server, and the alert rules and the dashboard in `infra/monitoring`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use headsync_fakes::{Fault, wait_until};
use serde_json::{Value, json};
use tokio::process::Command;
use yaml_serde::Value as Yaml;

use crate::harness::{Project, TIMEOUT, TWO_QUICK_ATTEMPTS, get_tool_path};

fn get_monitoring_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../monitoring").join(name)
}

fn read_monitoring_file(name: &str) -> String {
    std::fs::read_to_string(get_monitoring_path(name)).unwrap()
}

fn list_alert_rules() -> Vec<Value> {
    let file: Value = yaml_serde::from_str(&read_monitoring_file("alerts.yml")).unwrap();
    file["groups"].as_array().unwrap().iter().flat_map(|group| group["rules"].as_array().unwrap().clone()).collect()
}

/// Returns each query of the dashboard's panels, with values in place of Grafana's variables.
fn list_dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read_monitoring_file("dashboard.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let expand_variables = |query: &str| query.replace("$instance", ".*").replace("$__rate_interval", "5m");
    targets.map(|target| expand_variables(target["expr"].as_str().unwrap())).collect()
}

/// Asserts that promtool succeeds. `line` is split at its spaces.
async fn run_promtool(directory: &Path, line: &str, input: impl Into<Stdio>) {
    let mut promtool = Command::new(get_tool_path("prometheus/usr/bin/promtool"));
    let output = promtool.args(line.split(' ')).current_dir(directory).stdin(input).output().await.unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "`promtool {line}`: {text}");
}

async fn scrape_metrics(project: &Project) -> String {
    let request = reqwest::Client::new().get(format!("{}/metrics", project.url)).bearer_auth(&project.admin_token);
    request.send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
}

/// Returns the value of each series, by its name and labels.
fn parse_samples(scrape: &str) -> BTreeMap<&str, f64> {
    let samples = scrape.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(series, value)| (series, value.parse().unwrap())).collect()
}

/// Returns a server that has had one confirmed push, one refused sweep and one deploy that failed both attempts.
async fn start_server_with_failures() -> Project {
    let project = Project::start_with_docs_site(TWO_QUICK_ATTEMPTS).await;
    project.wait_until_live("docs", &project.push_and_deliver(1).await).await;
    project.builder.set_response(500, &[]);
    project.push_and_deliver(1).await;
    project.wait_for_state("docs", "dead").await;

    let fault = Fault { status: 401, headers: Vec::new(), body: json!({ "message": "Bad credentials" }) };
    project.github.state().faults.extend(std::iter::repeat_n(fault, 100));
    project.assert_fails("sweep", "refused the credentials").await;
    project.github.state().faults.clear();
    project.run_command("sweep").await;
    // The counter is incremented after the write that makes the site `dead`.
    let is_counted =
        async || scrape_metrics(&project).await.contains("\nheadsync_deploy_failures_total 1\n").then_some(());
    wait_until("the failed deploy to be counted", TIMEOUT, is_counted).await.unwrap();
    project
}

#[tokio::test]
async fn scrape_reports_states_failures_latency_and_quota_without_naming_a_site() {
    let project = start_server_with_failures().await;
    let scrape = scrape_metrics(&project).await;
    let samples = parse_samples(&scrape);
    for (series, expected) in [
        (r#"headsync_sites{state="dead"}"#, 1.0),
        (r#"headsync_sites{state="live"}"#, 0.0),
        ("headsync_attempts_total", 4.0),
        ("headsync_attempt_failures_total", 2.0),
        ("headsync_deploy_failures_total", 1.0),
        ("headsync_deploy_latency_seconds_count", 1.0),
        (r#"headsync_source_errors_total{source="github",kind="unavailable"}"#, 0.0),
    ] {
        assert_eq!(samples.get(series), Some(&expected), "{series} in {scrape}");
    }
    assert!(samples[r#"headsync_source_errors_total{source="github",kind="unauthorized"}"#] >= 1.0, "{scrape}");
    let quota_ratio = samples[r#"headsync_source_quota_remaining_ratio{source="github",api="rest"}"#];
    assert!(0.9 < quota_ratio && quota_ratio < 1.0, "{scrape}");
    assert!(!scrape.contains("docs") && !scrape.contains("acme"), "{scrape}");

    let manual = read_monitoring_file("../../docs/monitoring.md");
    for line in scrape.lines().filter_map(|line| line.strip_prefix("# TYPE headsync_")) {
        let name = line.split_once(' ').unwrap().0.trim_end_matches("_total");
        assert!(manual.contains(&format!("\n| `{name}` |")), "docs/monitoring.md has no row for `{name}`");
    }
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_scrape_and_every_dashboard_query_returns_data() {
    let project = start_server_with_failures().await;
    let directory = project.directory.path();
    let scrape = scrape_metrics(&project).await;
    project.write_file("scrape", &scrape);
    run_promtool(directory, "check metrics", std::fs::File::open(directory.join("scrape")).unwrap()).await;

    let samples = parse_samples(&scrape);
    let names: BTreeSet<_> = samples.keys().map(|series| series.split('{').next().unwrap()).collect();
    for file in ["alerts.yml", "dashboard.json"] {
        let text = read_monitoring_file(file);
        let words = text.split(|character: char| !character.is_alphanumeric() && character != '_');
        for name in words.filter(|word| word.starts_with("headsync_")) {
            assert!(names.contains(name), "{file} uses {name}, which the server does not export");
        }
    }

    // Every scraped series increases, so a query is empty only if it selects a name or a label that does not exist.
    let input_series: Vec<_> =
        samples.iter().map(|(series, value)| json!({ "series": series, "values": format!("{value}+1x5") })).collect();
    let build_case = |query: &String| json!({ "expr": format!("count({query}) > bool 0"), "eval_time": "5m", "exp_samples": [{ "value": 1 }] });
    let cases: Vec<_> = list_dashboard_queries().iter().map(build_case).collect();
    assert!(!cases.is_empty());
    let test = json!({ "interval": "1m", "input_series": input_series, "promql_expr_test": cases });
    project.write_file("dashboard.test.yml", &json!({ "tests": [test] }).to_string());
    run_promtool(directory, "test rules dashboard.test.yml", Stdio::null()).await;
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn every_alert_fires_and_clears_under_promtool() {
    for line in ["check config --syntax-only prometheus.yml", "check rules alerts.yml", "test rules alerts.test.yml"] {
        run_promtool(&get_monitoring_path(""), line, Stdio::null()).await;
    }

    let file: Value = yaml_serde::from_str(&read_monitoring_file("alerts.test.yml")).unwrap();
    let mut cleared_alerts = Vec::new();
    for test in file["tests"].as_array().unwrap() {
        for [earlier, later] in test["alert_rule_test"].as_array().unwrap().array_windows() {
            if earlier["alertname"] == later["alertname"] && earlier["exp_alerts"][0].is_object() {
                cleared_alerts.extend((later["exp_alerts"] == json!([])).then_some(&later["alertname"]));
            }
        }
    }
    for rule in list_alert_rules() {
        assert!(cleared_alerts.contains(&&rule["alert"]), "no test shows that {} fires and clears", rule["alert"]);
    }
}

#[test]
fn every_stack_alarm_has_an_alert_rule_or_an_exemption() {
    let template: Yaml = yaml_serde::from_str(&read_monitoring_file("../../template.yaml")).unwrap();
    let resources = template["Resources"].as_mapping().unwrap().iter();
    let alarms: BTreeMap<_, _> = resources
        .filter(|(_, resource)| resource["Type"] == "AWS::CloudWatch::Alarm")
        .map(|(name, resource)| (name.as_str().unwrap(), &resource["Properties"]))
        .collect();

    let rules = list_alert_rules();
    let rules_text = read_monitoring_file("alerts.yml");
    let exemptions = rules_text.lines().filter_map(|line| line.strip_prefix("# Exempt: ")?.split_once(". "));
    let mut covered_alarms: BTreeSet<_> = exemptions.map(|(alarm_name, _reason)| alarm_name).collect();
    covered_alarms.extend(rules.iter().map(|rule| rule["annotations"]["stack_alarm"].as_str().unwrap()));
    assert_eq!(covered_alarms, alarms.keys().copied().collect());

    for rule in &rules {
        let alarm = alarms[rule["annotations"]["stack_alarm"].as_str().unwrap()];
        // An alarm on missing data corresponds to a failed scrape, and has no threshold in common with its rule.
        if alarm["TreatMissingData"] == "breaching" {
            continue;
        }
        let threshold = match &alarm["Threshold"] {
            Yaml::Tagged(reference) => &template["Parameters"][&reference.value]["Default"],
            number => number,
        };
        let expression = rule["expr"].as_str().unwrap();
        let actual_threshold = expression.split_once(" > ").unwrap().1.split(' ').next().unwrap();
        assert_eq!(actual_threshold.parse().ok(), threshold.as_f64(), "{expression}");
        if let Some(metric_name) = alarm["MetricName"].as_str() {
            assert!(expression.contains(&format!("headsync_{metric_name}")), "{expression} lacks {metric_name}");
        }
    }
}
