//! `/call` and a site's trigger.

use futures::{StreamExt, stream};
use headsync_fakes::GitHub;
use reqwest::{Client, Method};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::Project;
use crate::stack::{apply_to_stack, lock_stack};

const TOKEN: &str = GitHub::WEBHOOK_SECRET;

/// Writes a configuration that has no `[github]` table.
fn configure_debouncer(project: &Project, keys: &str) {
    project.write_file("pipeline", &format!("{}/open/named?key=canary-key", project.builder.url));
    let tables = "admin.token.env = 'HEADSYNC_ADMIN_TOKEN'\noutbound.allow = ['127.0.0.1']\n[call]\ntoken.env = 'WEBHOOK_SECRET'";
    project.write_file("headsync.toml", &format!("{tables}\ndestinations.docs.file = 'pipeline'\n{keys}"));
}

async fn send_call(project: &Project, client: &Client, method: Method, webhook: &str, query: &str) -> (u16, Value) {
    let webhook: String = form_urlencoded::byte_serialize(webhook.as_bytes()).collect();
    let request = client.request(method, project.get_inbound_url(&format!("/call?webhook={webhook}&{query}")));
    let response =
        request.header("x-private", "1").header("content-type", "text/plain").body("the entry").send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap_or_default())
}

async fn verify_debouncing(project: &Project, concurrency: usize) {
    let client = Client::new();
    let url = format!("{}/open/run?key=canary-key&b=%2F", project.builder.url);
    let token = format!("token={TOKEN}");
    for (webhook, query, status, cause) in [
        ("nonsense", "token=wrong&debounce=x".into(), 401, "missing or wrong"),
        ("ftp://ci.example", token.clone(), 400, "neither an http(s) URL"),
        ("http://127.0.0.2:9/", token.clone(), 400, "not a public address"),
        (&url, format!("{token}&debounce=-1"), 400, "`debounce` is a number of seconds"),
        (&url, format!("{token}&timeout=NaN"), 400, "`timeout` is a number of seconds"),
    ] {
        let (actual_status, body) = send_call(project, &client, Method::GET, webhook, &query).await;
        assert!(actual_status == status && body["error"].as_str().unwrap().contains(cause), "{actual_status} {body}");
    }
    assert_eq!(send_call(project, &client, Method::HEAD, &url, &token).await.0, 200);
    assert_eq!(project.run_json("window list").await, json!([]));

    let long_debounce_query = format!("{token}&debounce=300");
    let calls = stream::iter(0..500).map(|_| send_call(project, &client, Method::POST, &url, &long_debounce_query));
    let responses: Vec<_> = calls.buffer_unordered(concurrency).collect().await;
    let count_status =
        |status: u16| responses.iter().filter(|response| response.0 == 200 && response.1["status"] == status).count();
    assert_eq!(
        (count_status(250), count_status(251)),
        (1, 499),
        "{:?}",
        responses.iter().find(|response| response.0 != 200)
    );
    let status = project.run_command("status").await;
    let id = project.run_json("window list").await[0]["id"].as_str().unwrap().to_owned();
    assert!(status.contains(&id) && !status.contains("canary-key"));
    project.run_command(&format!("window flush {id}")).await;
    let request = project.wait_for_requests(1).await.remove(0);
    assert_eq!(
        (request.method, request.uri.query(), &request.body[..]),
        (Method::POST, Some("key=canary-key&b=%2F"), &b""[..])
    );
    assert!(!request.headers.contains_key("x-private") && request.headers.contains_key("idempotency-key"));

    send_call(project, &client, Method::GET, "docs", &format!("{token}&debounce=0.2&method=gEt")).await;
    let [_, named_request] = project.wait_for_requests(2).await.try_into().unwrap();
    assert_eq!((named_request.method, named_request.uri.path()), (Method::GET, "/open/named"));
}

async fn verify_trigger(project: &Project, site: &str) {
    project.wait_for_state(site, "live").await;
    let client = Client::new();
    let url = project.get_inbound_url(&format!("/sites/{site}/trigger"));
    let get_status = async |request: reqwest::RequestBuilder| request.send().await.unwrap().status().as_u16();
    assert_eq!(get_status(client.post(&url)).await, 401);
    assert_eq!(
        get_status(client.post(&url).bearer_auth(TOKEN).json(&json!({ "ids": ["a", 7], "model": "post" }))).await,
        202
    );
    assert_eq!(get_status(client.post(format!("{url}?token={TOKEN}&id=b&id=a&now=true")).body("anything")).await, 202);
    let payload = project.wait_for_requests(2).await.remove(1).payload;
    assert_eq!([&payload["reason"], &payload["changed_ids"]], [&json!("trigger"), &json!(["7", "a", "b"])]);
}

const TRIGGER_KEYS: &str = "trigger_token.env = 'WEBHOOK_SECRET'\ndebounce = '5s'";

#[tokio::test]
async fn server_debounces_concurrent_calls_and_encrypts_destination() {
    let mut project = Project::new().await;
    configure_debouncer(&project, "");
    project.start_server().await;
    verify_debouncing(&project, 500).await;
    project.stop_server(Signal::TERM).await;
    let database = std::fs::read(project.directory.path().join("data/headsync.db")).unwrap();
    assert!(!(project.read_file("log") + &String::from_utf8_lossy(&database)).contains("canary-key"));
}

#[tokio::test]
async fn open_window_survives_sigkill_and_sends_last_body_signed() {
    let mut project = Project::new().await;
    configure_debouncer(&project, "debounce = '2s'\nlast_body = true\nsecret.env = 'DEPLOY_SECRET'");
    project.start_server().await;
    send_call(&project, &Client::new(), Method::POST, &project.builder.url, &format!("token={TOKEN}")).await;
    project.stop_server(Signal::KILL).await;
    project.start_server().await;
    let request = project.wait_for_requests(1).await.remove(0);
    assert_eq!(
        (request.status, request.get_header("content-type"), &request.body[..]),
        (200, "text/plain", &b"the entry"[..])
    );
}

#[tokio::test]
async fn server_rebuilds_on_trigger() {
    verify_trigger(&Project::start_with_docs_site(TRIGGER_KEYS).await, "docs").await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_debounces_and_rebuilds_on_trigger() {
    let (lock, project) = lock_stack(700).await;
    configure_debouncer(&project, "");
    apply_to_stack(&project, "apply").await;
    // The emulator starts one process for each concurrent call.
    verify_debouncing(&project, 50).await;
    drop(lock);

    let (_lock, project) = lock_stack(710).await;
    project.github.create_repo("acme/triggered");
    project.write_config(&project.format_site("triggered", "acme/triggered", TRIGGER_KEYS));
    apply_to_stack(&project, "apply").await;
    verify_trigger(&project, "triggered").await;
}
