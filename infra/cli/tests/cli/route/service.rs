//! Order, secrets and keys of routed events and calls, under `serve` and on the stack.

use headsync_fakes::{Builder, GitHub, Webhook, wait_until};
use serde_json::json;

use crate::harness::{Project, TIMEOUT};
use crate::stack::{apply_to_stack, lock_stack};

/// Replaces `URL` in `rules` with the builder's URL.
fn configure_rules(project: &Project, rules: &str) {
    project.write_file("webhooks.rules", &rules.replace("URL", &project.builder.url));
    project.write_config("[router]\nrules = 'webhooks.rules'\nsecret.env = 'DEPLOY_SECRET'");
}

async fn assert_queue_order(project: &Project, webhook_count: usize) {
    for index in 0..webhook_count {
        assert_eq!(project.github.deliver(&Webhook::new("issues", json!({ "n": index }))).await, 202);
    }
    let numbers: Vec<_> =
        project.wait_for_requests(webhook_count).await.iter().map(|request| request.payload["n"].as_u64()).collect();
    assert_eq!(numbers.windows(2).filter(|pair| pair[0] >= pair[1]).count(), 0, "inversions in {numbers:?}");
}

const QUEUE_RULES: &str = "ENQUEUE ordered\nDROP\n\nQUEUE ordered {\n  POST URL/ordered\n}";

#[tokio::test]
async fn server_keeps_the_order_of_acknowledged_webhooks() {
    let mut project = Project::new().await;
    configure_rules(&project, QUEUE_RULES);
    project.start_server().await;
    assert_queue_order(&project, 200).await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_keeps_the_order_of_acknowledged_webhooks() {
    let (_lock, project) = lock_stack(850).await;
    configure_rules(&project, QUEUE_RULES);
    apply_to_stack(&project, "apply").await;
    assert_queue_order(&project, 15).await;
}

#[tokio::test]
async fn configured_secrets_are_masked_in_the_output_of_an_event() {
    let mut project = Project::new().await;
    configure_rules(&project, "LOG ${comment}\nGET URL/version");
    project.builder.set_version_page(&format!("signed with {}", Builder::SECRET));
    project.start_server().await;
    let webhook = Webhook::new("issues", json!({ "comment": format!("token {}", GitHub::TOKEN) }));
    assert_eq!(project.github.deliver(&webhook).await, 202);
    let get_consumed_event =
        async || Some(project.run_json("event list").await[0].clone()).filter(|event| event["state"] == "consumed");
    let event = wait_until("the event", TIMEOUT, get_consumed_event).await.unwrap();
    assert_eq!(event["output"], "token ***\n[GET] signed with ***");

    let replayed = project.run_command(&format!("event replay {} --dry", event["id"].as_str().unwrap())).await;
    assert!(replayed.contains("token ***\n"), "{replayed}");
}

#[tokio::test]
async fn imported_call_keeps_its_idempotency_key() {
    let mut project = Project::new().await;
    let destination = format!("destinations.docs = '{}/open/docs'", project.builder.url);
    project.write_config(&format!("[call]\ntoken.env = 'WEBHOOK_SECRET'\nretry.attempts = 1\n{destination}"));
    project.builder.set_response(500, &[]);
    project.start_server().await;
    let call_url = project.get_inbound_url(&format!("/call?token={}&webhook=docs&debounce=0", GitHub::WEBHOOK_SECRET));
    assert_eq!(reqwest::get(call_url).await.unwrap().status(), 200);
    let get_dead_letter_id =
        async |project: &Project| Some(project.run_json("dead list").await[0]["id"].as_str()?.to_owned());
    wait_until("the dead letter", TIMEOUT, async || get_dead_letter_id(&project).await).await.unwrap();

    project.run_command("export all.jsonl").await;
    project.stop_server(rustix::process::Signal::TERM).await;
    std::fs::remove_dir_all(project.directory.path().join("data")).unwrap();
    project.run_command("import all.jsonl --data data").await;
    project.start_server().await;
    project.run_command(&format!("dead retry {}", get_dead_letter_id(&project).await.unwrap())).await;
    let [before, after] = project.wait_for_requests(2).await.try_into().unwrap();
    assert_ne!(before.get_header("idempotency-key"), "");
    assert_eq!(after.get_header("idempotency-key"), before.get_header("idempotency-key"));
}
