//! Confirmation, holds and reports, through the built command.

use headsync_fakes::{Builder, RecordedWrite, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Project, TIMEOUT};
use crate::stack::{EventQueue, apply_to_stack, lock_stack};

const CALLBACK_KEYS: &str = "confirm.by = 'callback'\nlimit.concurrency = 1\nreport.as = 'status'";

async fn post_callback(url: &str, body: Value) -> u16 {
    reqwest::Client::new().post(url).json(&body).send().await.unwrap().status().as_u16()
}

/// Waits until GitHub has accepted a write that satisfies `is_expected`, and returns the write's id and body.
async fn wait_for_write(project: &Project, is_expected: impl Fn(&RecordedWrite) -> bool) -> (usize, Value) {
    let find_write =
        async || project.github.state().writes.iter().cloned().enumerate().rfind(|(_, write)| is_expected(write));
    let (id, write) = wait_until("a write to GitHub", TIMEOUT, find_write).await.unwrap();
    (id, write.body)
}

async fn wait_for_callback_url(project: &Project, sha: &str, sequence: u64) -> String {
    let request =
        async || project.builder.requests().into_iter().find(|request| request.payload["sequence"] == sequence);
    let request = wait_until("the builder's request", TIMEOUT, request).await.unwrap();
    assert_eq!(request.sha(), sha);
    request.payload["callback_url"].as_str().unwrap().to_owned()
}

/// `site` must have [`CALLBACK_KEYS`]. Returns the callback URL of the first deploy.
async fn verify_callbacks_and_rollback(project: &Project, site: &str, repo_id: u64) -> String {
    let good_sha = &project.github.first_commit;
    let success_body = || json!({ "status": "success", "url": "https://docs.example/" });
    let url = wait_for_callback_url(project, good_sha, 1).await;
    assert_eq!(project.wait_for_state(site, "triggered").await["live"], Value::Null);
    assert_eq!(post_callback(&format!("{url}0"), success_body()).await, 401);
    assert_eq!(post_callback(&url.replace("-1-", "-2-"), success_body()).await, 401);
    assert_eq!(post_callback(&url, json!({ "status": "done" })).await, 400);
    assert_eq!([post_callback(&url, success_body()).await, post_callback(&url, success_body()).await], [200, 200]);
    project.wait_until_live(site, good_sha).await;
    let (_, status) = wait_for_write(project, |write| {
        write.path == format!("statuses/{good_sha}") && write.body["state"] == "success"
    })
    .await;
    assert_eq!([&status["context"], &status["target_url"]], [&format!("headsync/{site}"), "https://docs.example/"]);

    let bad_sha = project.push_and_deliver(repo_id).await;
    post_callback(&wait_for_callback_url(project, &bad_sha, 2).await, success_body()).await;
    project.run_command(&format!("pin {site} {} -m broken", &good_sha[..8])).await;
    post_callback(&wait_for_callback_url(project, good_sha, 3).await, success_body()).await;
    let fix_sha = project.push_and_deliver(repo_id).await;
    let row = project.wait_for_row(site, |row| row["head"] == fix_sha && row["live"] == *good_sha).await;
    assert_eq!([&row["state"], &row["hold"]["reason"]], ["pinned", "broken"]);
    url
}

#[tokio::test]
async fn server_confirms_by_callback_and_pin_survives_sigkill() {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    project.write_config(&project.format_site("docs", "acme/docs", CALLBACK_KEYS));
    project.start_server().await;
    let url = verify_callbacks_and_rollback(&project, "docs", 1).await;
    project.stop_server(Signal::KILL).await;
    let stored = ["log", "data/headsync.db", "data/headsync.db-wal"]
        .map(|name| std::fs::read(project.directory.path().join(name)).unwrap());
    assert!(
        !String::from_utf8_lossy(&stored.concat()).contains(url.rsplit('/').next().unwrap()),
        "the callback token is in the log or the database"
    );

    project.start_server().await;
    project.run_command("sweep").await;
    assert_eq!(project.run_json("pause docs").await[0]["state"], "pinned");
    project.assert_fails("pin docs 1234567", "has no commit").await;
    project.assert_fails("pause dosc", "no site is named").await;
    assert_eq!(project.builder.request_count(), 3);
    project.run_command("resume docs").await;
    project.run_command("pause docs").await;
    project.assert_fails("redeploy docs", "resume it first").await;
    project.run_command("resume docs").await;
    project.wait_for_state("docs", "triggered").await;
    let history = project.run_command("history docs").await;
    assert!(["pinned", "broken", "paused", "resumed"].iter().all(|text| history.contains(text)), "{history}");
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_confirms_by_callback_notifies_and_keeps_pin() {
    let (_lock, project) = lock_stack(500).await;
    let repo_id = project.github.create_repo("acme/confirmed");
    // Only AWS resolves the host name of the function's URL.
    let inbound = format!("[inbound]\nurl = '{}'\n", project.get_inbound_url(""));
    let site = project.format_site("confirmed", "acme/confirmed", CALLBACK_KEYS);
    let subscriber = Builder::start().await.unwrap();
    let event_queue = EventQueue::create("confirmations").await;
    project.write_file("subscriber", &format!("{}/canary-subscriber-path", subscriber.url));
    let notifications = [
        "name = 'chat'\nurl.file = 'subscriber'\nsecret.env = 'DEPLOY_SECRET'",
        "name = 'bus'\neventbridge.bus = 'confirmations'",
    ]
    .map(|keys| format!("[[notification]]\n{keys}\nevents = ['deploy.succeeded']\n"));
    project.write_config(&format!("{inbound}{site}{}", notifications.concat()));
    apply_to_stack(&project, "apply").await;
    verify_callbacks_and_rollback(&project, "confirmed", repo_id).await;

    // The receiver's role stores the events of a callback.
    let event = event_queue.wait_for_event("deploy.succeeded").await["detail"].take();
    assert_eq!(event["data"]["site"], "confirmed");
    let find_request = async || subscriber.requests().into_iter().find(|request| request.payload == event);
    let request = wait_until("the same event at the subscriber", TIMEOUT, find_request).await.unwrap();
    assert_eq!(request.status, 200, "the subscriber rejected the signature");
    assert_eq!(event["id"], request.get_header("idempotency-key"));

    project.run_command("notification test chat").await;
    assert!(subscriber.requests().iter().any(|request| request.payload["type"] == "notification.test"));
    project.run_command("notification test bus").await;
    event_queue.wait_for_event("notification.test").await;
    assert!(!project.export_store().await.contains("canary-subscriber-path"));
}

#[tokio::test]
async fn workflow_is_dispatched_polled_cancelled_and_reported_as_deployment() {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    let keys = "target = { kind = 'github-workflow', workflow = 'deploy.yml' }\n\
                confirm = { by = 'run', cancel_superseded = true }\n\
                report = { as = 'deployment', url = 'https://{{name}}.example' }";
    project.write_config(&project.format_site("docs", "acme/docs", keys));
    project.start_server().await;
    let (first_run_id, _) =
        wait_for_write(&project, |write| write.body["inputs"]["sha"] == project.github.first_commit).await;
    wait_for_write(&project, |write| write.body["state"] == "in_progress").await;

    project.github.state().rename_repo(1, "acme/manual");
    let head = project.push_and_deliver(1).await;
    let (second_run_id, dispatch) = wait_for_write(&project, |write| write.body["inputs"]["sha"] == head).await;
    assert_eq!(
        (project.github.state().writes[first_run_id].conclusion, &dispatch["ref"]),
        (Some("cancelled"), &json!("main"))
    );
    project.github.state().writes[second_run_id].conclusion = Some("success");
    project.wait_until_live("docs", &head).await;
    wait_for_write(&project, |write| write.body["state"] == "inactive").await;
    let (_, status) = wait_for_write(&project, |write| write.body["state"] == "success").await;
    assert_eq!(
        [&status["environment_url"], &status["log_url"]],
        ["https://manual.example/", &format!("https://github.example/runs/{second_run_id}")]
    );
}

#[tokio::test]
async fn repository_dispatch_is_confirmed_by_probe_and_missing_workflow_is_reported() {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    let probe = format!(
        "target = {{ kind = 'repository_dispatch' }}\nconfirm = {{ by = 'probe', url = '{}/version' }}",
        project.builder.url
    );
    let missing =
        project.format_site("missing", "acme/docs", "target = { kind = 'github-workflow', workflow = 'gone.yml' }");
    project.write_config(&format!("{}{missing}", project.format_site("docs", "acme/docs", &probe)));
    project.start_server().await;
    let (_, event) = wait_for_write(&project, |write| write.path == "dispatches").await;
    project.wait_for_state("docs", "triggered").await;
    project.builder.set_version_page(event["client_payload"]["sha"].as_str().unwrap());
    project.wait_until_live("docs", &project.github.first_commit).await;
    assert_eq!(project.wait_for_state("missing", "retrying").await["detail"], "GitHub refused: 404 Not Found");

    project.builder.set_version_page("something else");
    project.run_command("sweep").await;
    assert!(project.run_command("status docs").await.contains("drifted"));
}

#[tokio::test]
async fn site_command_on_pattern_runs_on_each_repo_and_reports_failures() {
    let mut project = Project::new().await;
    for number in 0..20 {
        project.github.create_repo(&format!("acme/r{number}"));
    }
    project.write_config(&project.format_site("all", "acme/*", ""));
    project.start_server().await;
    let are_all_adopted = async || project.run_json("status --state adopted").await.get(19).map(drop);
    wait_until("20 adopted repos", TIMEOUT, are_all_adopted).await.unwrap();
    project.run_command("pause all --repo acme/r0").await;
    project.assert_fails("redeploy all", "1 of 20 repos failed: `all --repo acme/r0` is paused").await;
    project.wait_for_requests(19).await;
}
