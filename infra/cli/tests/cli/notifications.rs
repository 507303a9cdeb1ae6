//! Notifications through the real command, under `serve`.

use std::collections::BTreeMap;
use std::time::Duration;

use headsync_fakes::{Builder, Request, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Project, TIMEOUT, get_tool_path};

const SECRET_PATH: &str = "canary-subscriber-path";

/// Starts a server with the site `docs`, and the subscription `ops` with `keys`, whose URL is a secret.
async fn start_with_subscriber(subscriber: &Builder, keys: &str) -> Project {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    project.write_file("subscriber", &format!("{}/{SECRET_PATH}", subscriber.url));
    let subscription = "[[notification]]\nname = 'ops'\nurl.file = 'subscriber'\nsecret.env = 'DEPLOY_SECRET'";
    project.write_config(&format!("{}{subscription}\n{keys}", project.format_site("docs", "acme/docs", "")));
    project.start_server().await;
    project
}

async fn wait_for_notifications(subscriber: &Builder, count: usize) -> Vec<Request> {
    let get_requests = async || (subscriber.request_count() >= count).then(|| subscriber.requests());
    wait_until("the subscriber's requests", TIMEOUT, get_requests).await.unwrap()
}

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn standard_webhooks_library_verifies_notification() {
    let subscriber = Builder::start().await.unwrap();
    let _project = start_with_subscriber(&subscriber, "events = ['deploy.succeeded']").await;
    let request = wait_for_notifications(&subscriber, 1).await.remove(0);
    let script =
        "import json, sys, standardwebhooks as s; s.Webhook(sys.argv[1]).verify(sys.argv[2], json.loads(sys.argv[3]))";
    let names = ["webhook-id", "webhook-timestamp", "webhook-signature"];
    let headers = json!(BTreeMap::from(names.map(|name| (name, request.get_header(name)))));
    let arguments = ["-c", script, Builder::SECRET, str::from_utf8(&request.body).unwrap(), &headers.to_string()];
    assert!(std::process::Command::new(get_tool_path("sam/bin/python")).args(arguments).status().unwrap().success());
    assert_eq!(request.payload["id"], request.get_header("webhook-id"));
}

#[tokio::test]
async fn failed_notification_is_a_dead_letter_that_hides_its_url_and_is_retried_with_the_same_id() {
    let subscriber = Builder::start().await.unwrap();
    subscriber.set_response(404, &[]);
    subscriber.set_response_body(&format!("no route for {}/{SECRET_PATH}", subscriber.url));
    let keys = "events = ['deploy.succeeded']\nretry = { attempts = 2, first_delay = '50ms' }";
    let project = start_with_subscriber(&subscriber, keys).await;
    let get_letter = async || project.run_json("dead list").await.get(0).cloned();
    let letter = wait_until("the dead letter", TIMEOUT, get_letter).await.unwrap();
    assert!(letter["subject"] == "notification ops" && letter["error"].as_str().unwrap().contains("404"), "{letter}");

    let sample_output = project.run_unchecked("notification test ops").await;
    let sample_error = String::from_utf8(sample_output.stderr).unwrap();
    assert!(!sample_output.status.success() && sample_error.contains("404 Not Found"), "{sample_error}");
    project.assert_fails("notification test other", "no notification is named \"other\"").await;
    for text in [sample_error, letter.to_string(), project.export_store().await, project.read_file("log")] {
        assert!(!text.contains(SECRET_PATH), "{text}");
    }

    subscriber.set_response(200, &[]);
    project.run_command(&format!("dead retry {}", letter["id"].as_str().unwrap())).await;
    let [first, _, sample, retry] = wait_for_notifications(&subscriber, 4).await.try_into().unwrap();
    assert_eq!((retry.status, &retry.body), (200, &first.body));
    assert_eq!(retry.payload["id"], retry.get_header("idempotency-key"));
    assert_eq!(retry.payload["data"]["sha"], project.github.first_commit);
    assert_eq!(sample.payload["type"], "notification.test");
    assert_eq!(project.run_json("notification test ops").await["error"], Value::Null);
}

#[tokio::test]
async fn hanging_subscriber_delays_no_deploy_and_a_killed_server_repeats_its_notifications() {
    let subscriber = Builder::start().await.unwrap();
    subscriber.set_response_delay(Duration::from_hours(1));
    let mut project = start_with_subscriber(&subscriber, "events = ['deploy.started', 'deploy.succeeded']").await;
    let interrupted = wait_for_notifications(&subscriber, 2).await;
    project.wait_for_state("docs", "live").await;
    project.stop_server(Signal::KILL).await;

    subscriber.set_response_delay(Duration::ZERO);
    let interrupted_count = subscriber.request_count();
    project.start_server().await;
    let requests = wait_for_notifications(&subscriber, interrupted_count + 2).await;
    let is_repeated = |first: &Request| requests[interrupted_count..].iter().any(|repeat| repeat.body == first.body);
    assert!(interrupted.iter().all(is_repeated));
    assert_eq!(project.builder.request_count(), 1);
}

#[tokio::test]
async fn rate_limit_defers_a_chat_message_without_using_an_attempt() {
    let subscriber = Builder::start().await.unwrap();
    subscriber.set_response(429, &[("retry-after", "2")]);
    let keys = "format = 'discord'\nevents = ['deploy.succeeded']\nretry.attempts = 1";
    let _project = start_with_subscriber(&subscriber, keys).await;
    wait_for_notifications(&subscriber, 1).await;
    subscriber.set_response(204, &[]);
    let requests = wait_for_notifications(&subscriber, 2).await;
    assert!(requests[1].arrived_at - requests[0].arrived_at >= Duration::from_millis(1990));
    assert!(requests[1].payload["content"].as_str().unwrap().starts_with("**Deploy succeeded**\n```\nSite: docs\n"));
}
