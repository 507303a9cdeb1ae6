//! Measures webhooks per second on one thread. `docs/performance.md` has the results.
#![allow(clippy::unwrap_used)]

use std::time::{Duration, Instant};

use headsync_rules::{EvaluationOptions, Rules, Webhook};
use serde_json::json;

fn main() {
    for (rule_count, kilobytes) in [(50, 7), (100, 7), (1000, 7), (50, 70)] {
        measure_throughput(rule_count, kilobytes);
    }
}

/// Parses a payload and evaluates `rule_count` rules on it, of which only the last matches.
fn measure_throughput(rule_count: usize, kilobytes: usize) {
    let build_rule = |index| {
        format!("X-GitHub-Event: push\n$repository.full_name: acme/site-{index}\n$ref: refs/heads/main\nDROP\n")
    };
    let rules = Rules::parse(&(1..=rule_count).map(build_rule).collect::<Vec<_>>().join("\n")).unwrap();
    let build_commit = |index| json!({ "id": format!("{index:040}"), "message": "Edit \"it\"\n", "author": { "id": index }, "added": ["a.md"] });
    let commits: Vec<_> = (0..kilobytes * 9).map(build_commit).collect();
    let repository = json!({ "full_name": format!("acme/site-{rule_count}") });
    let body = json!({ "ref": "refs/heads/main", "repository": repository, "commits": commits }).to_string();

    let start_time = Instant::now();
    let mut iteration_count = 0;
    while start_time.elapsed() < Duration::from_secs(2) {
        let webhook = Webhook::new([("X-GitHub-Event".into(), "push".into())], &body, None).unwrap();
        let options = EvaluationOptions {
            queue_name: "default",
            is_dry_run: false,
            is_trace_enabled: false,
            secrets: &[],
            get_variable: &|_| None,
            resolve_effect: &mut |_| None,
        };
        assert!(rules.evaluate(&webhook, options).is_consumed);
        iteration_count += 1;
    }
    println!("rules: {rule_count} rules, {} bytes: {} webhooks a second", body.len(), iteration_count / 2);
}
