//! Every acknowledged webhook is routed, each of its requests keeps one idempotency key, and a named queue runs
//! its events one at a time, in acknowledgement order.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::checker::violation::{Invariant, Violation};
use crate::simulation::{SentRequest, Simulation};

/// Sends two requests directly and two through queues. An event joins `gated` late if its first request fails.
pub const RULES: &str = "POST http://first.invalid/${n}
ENQUEUE gated

POST http://second.invalid/${n}

ENQUEUE later

QUEUE later RETENTION 3 {
  POST http://queued.invalid/${n}
}

QUEUE gated {
  POST http://gated.invalid/${n}
}";

const HOSTS: [&str; 4] = ["first", "second", "queued", "gated"];

/// `numbers` are the `n` of each acknowledged webhook, each sent after the one before was answered.
pub fn check_routing(sim: &Simulation, numbers: &[u32]) -> Option<Violation> {
    let sent = sim.lock_state().targets.requests.clone();
    check_delivery(&sent, numbers).or_else(|| check_order(&sent, numbers, &find_retried_numbers(sim)))
}

fn build_url(host: &str, number: u32) -> String {
    format!("http://{host}.invalid/{number}")
}

fn check_delivery(sent: &[SentRequest], numbers: &[u32]) -> Option<Violation> {
    let mut urls = numbers.iter().flat_map(|number| HOSTS.map(|host| build_url(host, *number)));
    urls.find_map(|url| {
        let attempts: Vec<_> = sent.iter().filter(|sent| sent.url == url).collect();
        if !attempts.iter().any(|sent| sent.is_accepted) {
            return Some(Violation::new(Invariant::Durable, format!("{url} accepted no request")));
        }
        let key_count = attempts.iter().map(|sent| &sent.request.idempotency_key).collect::<BTreeSet<_>>().len();
        if key_count == 1 {
            return None;
        }
        Some(Violation::new(Invariant::Recognisable, format!("{url} was sent {key_count} idempotency keys")))
    })
}

/// Every attempt of an event in `gated` finishes before the first attempt of the next event starts. An event
/// that was a dead letter has lost its position, and is excluded.
fn check_order(sent: &[SentRequest], numbers: &[u32], retried_numbers: &BTreeSet<u32>) -> Option<Violation> {
    let mut ordered: Vec<_> = numbers.iter().filter(|number| !retried_numbers.contains(number)).collect();
    ordered.dedup();
    ordered.windows(2).find_map(|pair| {
        let [earlier, later] = [pair[0], pair[1]].map(|number| build_url("gated", *number));
        let finished = sent.iter().rfind(|sent| sent.url == earlier)?.responded_at;
        let started_at = sent.iter().find(|sent| sent.url == later)?.started_at;
        if finished <= started_at {
            return None;
        }
        Some(Violation::new(
            Invariant::OneAtATime,
            format!("{later} started at {started_at}, before {earlier} ended at {finished}"),
        ))
    })
}

/// The webhooks whose dead letter was retried by an operator or by a recovery attempt.
fn find_retried_numbers(sim: &Simulation) -> BTreeSet<u32> {
    let get_retried_number = |body: String| {
        let event = &serde_json::from_str::<Value>(&body).ok()?["record"];
        if event["revivals"].as_u64()? == 0 {
            return None;
        }
        event["arrival"]["guid"].as_str()?.parse().ok()
    };
    sim.store.list_bodies("events#").into_iter().filter_map(get_retried_number).collect()
}
