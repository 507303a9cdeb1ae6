//! Events in every queue, and debounce windows.

use headsync_fakes::{GitHub, Webhook, wait_until};
use serde_json::{Value, json};

use super::browser::{Browser, assert_contains};
use super::dead_letters::wait_for_letters;
use crate::harness::{ADMIN_TOKEN, Project, TIMEOUT};

/// `first` and `sibling` succeed, and `first` enqueues the event to `second`, which calls the builder.
const CHAINED_RULES: &str = "ENQUEUE first\nENQUEUE sibling\nDROP\n\nQUEUE sibling {\n  DROP\n}\n\n\
    QUEUE first {\n  ENQUEUE second\n  DROP\n}\n\nQUEUE second {\n  POST URL/open/second\n}";

async fn start_with_dead_event(payload: Value) -> (Project, Value) {
    let mut project = Project::new().await;
    project.write_file("webhooks.rules", &CHAINED_RULES.replace("URL", &project.builder.url));
    project.write_config("[router]\nrules = 'webhooks.rules'\nretry.attempts = 1");
    project.builder.set_response(400, &[]);
    project.start_server().await;
    assert_eq!(project.github.deliver(&Webhook::new("issues", payload)).await, 202);
    let letter = wait_for_letters(&project, 1).await.remove(0);
    (project, letter)
}

async fn get_newest_event(project: &Project, queue: &str) -> Value {
    project.run_json(&format!("event list --queue {queue}")).await[0].clone()
}

async fn wait_for_settled_state(project: &Project, queue: &str) -> Value {
    let get_state = async || Some(get_newest_event(project, queue).await["state"].clone());
    let get_settled_state = async || get_state().await.filter(|state| state.is_string() && state != "pending");
    wait_until("the event", TIMEOUT, get_settled_state).await.unwrap()
}

#[tokio::test]
async fn event_reads_dead_in_each_queue_that_led_to_its_dead_copy() {
    let (project, _) = start_with_dead_event(json!({})).await;
    for (queue, expected) in [("default", "dead"), ("sibling", "consumed"), ("second", "dead"), ("first", "dead")] {
        assert_eq!(wait_for_settled_state(&project, queue).await, expected, "{queue}");
    }
}

#[tokio::test]
async fn event_reads_dead_after_the_queue_of_its_dead_copy_is_removed() {
    let (project, _) = start_with_dead_event(json!({})).await;
    project.write_file("webhooks.rules", "DROP");
    project.run_command("apply").await;
    assert_eq!(wait_for_settled_state(&project, "default").await, "dead");
    let expected = json!([
        { "name": "default", "is_declared": true, "dead_count": 0 },
        { "name": "second", "is_declared": false, "dead_count": 1 },
    ]);
    assert_eq!(project.run_json("event queues").await, expected);
}

#[tokio::test]
async fn event_is_opened_with_masked_secrets_and_then_retried_and_replayed() {
    let sha = "a".repeat(40);
    let (project, letter) = start_with_dead_event(json!({
        "comment": format!("<b>{}</b>", GitHub::TOKEN),
        "repository": { "full_name": "acme/docs" },
        "pull_request": { "number": 7, "head": { "sha": sha } },
        "text": "x".repeat(600 << 10),
    }))
    .await;
    assert_eq!(json!([letter["repo"], letter["pull_request"], letter["sha"]]), json!(["acme/docs", 7, sha]));

    let browser = Browser::sign_in(&project, ADMIN_TOKEN).await;
    assert_contains(&browser.get_page("events?queue=first").await, &["second (1 dead)", "acme/docs", "#7"]);
    let id = get_newest_event(&project, "default").await["id"].as_str().unwrap().to_owned();
    let html = browser.get_page(&format!("event?id={id}")).await;
    assert_contains(&html, &["&lt;b&gt;***", "x-hub-signature-256: ***", "Only the start", "Retry in second"]);
    assert!(html.len() < 600 << 10 && !html.contains(GitHub::TOKEN) && !html.contains(r#">Retry<"#));
    assert_contains(&browser.execute_action("dry-run-event", &[("id", &id)]).await, &["would be consumed"]);

    project.builder.set_response(200, &[]);
    let html = browser.execute_action("retry", &[("id", letter["id"].as_str().unwrap())]).await;
    assert_contains(&html, &["the retry has started"]);
    assert_contains(&browser.execute_action("replay-event", &[("id", &id)]).await, &["stored again"]);
    let requests = project.wait_for_requests(3).await;
    assert!(requests.iter().all(|request| request.body == requests[0].body));
}

#[tokio::test]
async fn windows_of_one_host_are_distinguished_without_their_urls() {
    let mut project = Project::new().await;
    project.write_config("[outbound]\nallow = ['127.0.0.1']\n[call]\ntoken.env = 'WEBHOOK_SECRET'\nlast_body = true");
    project.start_server().await;
    for path in ["canary-first", "canary-second"] {
        let query =
            format!("token={}&debounce=300&webhook={}/open/{path}", GitHub::WEBHOOK_SECRET, project.builder.url);
        let request = reqwest::Client::new().post(project.get_inbound_url(&format!("/call?{query}")));
        assert_eq!(request.body(format!("entry {}", GitHub::TOKEN)).send().await.unwrap().status(), 200);
    }
    let windows = project.run_json("window list").await;
    let get_field = |index: usize, name: &str| windows[index][name].as_str().unwrap();
    assert_ne!(get_field(0, "description"), get_field(1, "description"));
    assert_contains(&project.run_command(&format!("window show {}", get_field(0, "id"))).await, &["entry ***"]);

    let browser = Browser::sign_in(&project, ADMIN_TOKEN).await;
    let html =
        browser.get_page("windows").await + &browser.get_page(&format!("window?id={}", get_field(0, "id"))).await;
    assert_contains(&html, &[get_field(0, "description"), get_field(1, "description"), "entry ***"]);
    assert!(!html.contains("canary"), "{html}");
    assert_contains(&browser.execute_action("cancel-window", &[("id", get_field(0, "id"))]).await, &["is cancelled"]);
    assert_contains(&browser.execute_action("flush-window", &[("id", get_field(1, "id"))]).await, &["is being sent"]);
    project.wait_for_requests(1).await;
    assert_eq!(browser.get_status(&format!("window?id={}", get_field(0, "id"))).await, 404);
}
