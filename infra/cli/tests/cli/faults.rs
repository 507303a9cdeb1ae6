//! Real processes under real faults: SIGKILL, a full disk, unbounded requests and responses, and AWS errors.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::any;
use futures::future::join_all;
use futures::{FutureExt, StreamExt, stream};
use headsync_fakes::{Webhook, wait_until};
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use crate::harness::{Project, TIMEOUT, get_env_var, get_tool_path};
use crate::stack::{MACHINE_LOCK, lock_stack};

/// The receiver function's `Timeout` in the template.
const RECEIVER_TIMEOUT: Duration = Duration::from_secs(10);

async fn serve_router(router: axum::Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// Configures the site `all` on five repos, and rules that forward every `issues` event. Returns the repo ids.
fn configure_for_load(project: &Project) -> Vec<u64> {
    project.write_file("rules", &format!("X-GitHub-Event: issues\nPOST {}/open/", project.builder.url));
    let site =
        project.format_site("all", "acme/load-*", "").replace("kind = 'http',", "kind = 'http', timeout = '2s',");
    project.write_config(&format!("[router]\nrules = 'rules'\n{site}"));
    (0..5).map(|number| project.github.create_repo(&format!("acme/load-{number}"))).collect()
}

async fn wait_for_adoption(project: &Project, repo_count: usize) {
    let has_all_rows =
        async || (project.run_json("status all").await.as_array().unwrap().len() == repo_count).then_some(());
    wait_until("the repos to be adopted", TIMEOUT, has_all_rows).await.unwrap();
}

/// Asserts that each `acknowledged` webhook was forwarded and is deduplicated, and that each repo is live at its head.
async fn assert_nothing_is_lost(project: &Project, acknowledged: &[Webhook], repo_ids: &[u64]) {
    let routed: Vec<_> = acknowledged.iter().filter(|webhook| webhook.event == "issues").collect();
    let are_all_forwarded = async || {
        if project.builder.request_count() < routed.len() {
            return None;
        }
        let requests = project.builder.requests();
        let forwarded: BTreeSet<_> = requests.iter().map(|request| request.get_header("x-github-delivery")).collect();
        routed.iter().all(|webhook| forwarded.contains(webhook.guid.as_str())).then_some(())
    };
    wait_until("every event to be forwarded", 3 * TIMEOUT, are_all_forwarded).await.unwrap();
    for webhook in acknowledged {
        assert_eq!(project.github.deliver(webhook).await, 200);
    }
    for repo_id in repo_ids {
        let head = project.github.state().get_repo_mut(*repo_id).branches["main"].clone();
        project.wait_for_row("all", |row| row["repo_id"] == *repo_id && row["live"] == head).await;
    }
}

fn create_issue_webhook() -> Webhook {
    Webhook::new("issues", json!({ "action": "opened" }))
}

#[tokio::test]
#[ignore = "loads the machine"]
async fn acknowledged_webhooks_survive_200_sigkills_under_load() {
    // This load would starve the emulator of CPU time.
    let lock = MACHINE_LOCK.lock().await;
    let mut project = Project::new().await;
    let repo_ids = configure_for_load(&project);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut acknowledged = Vec::new();
    project.start_server().await;
    wait_for_adoption(&project, repo_ids.len()).await;
    for kill_count in 0..1000 {
        // A busy machine acknowledges fewer webhooks before each kill, and so needs more kills.
        if kill_count >= 200 && acknowledged.len() > 200 {
            break;
        }
        // A restarted server first resumes its backlog, which could take all of the time until the kill.
        assert_eq!(project.github.deliver(&create_issue_webhook()).await, 202);
        let push = project.github.push(repo_ids[rng.usize(..repo_ids.len())], "main", "Edit").unwrap();
        let first_webhooks = [push, create_issue_webhook(), create_issue_webhook(), create_issue_webhook()];
        let send_until_refused = async |mut webhook| {
            let mut stored = Vec::new();
            while project.github.deliver(&webhook).await == 202 {
                stored.push(std::mem::replace(&mut webhook, create_issue_webhook()));
            }
            stored
        };
        let kill = async {
            // The delay selects a random instant for the kill.
            sleep(Duration::from_micros(rng.u64(..40_000))).await;
            rustix::process::kill_process(project.server_pid(), Signal::KILL).unwrap();
        };
        acknowledged.extend(tokio::join!(join_all(first_webhooks.map(send_until_refused)), kill).0.concat());
        project.stop_server(Signal::KILL).await;
        project.start_server().await;
    }
    drop(lock);
    assert!(acknowledged.len() > 200, "only {} were acknowledged", acknowledged.len());
    assert_nothing_is_lost(&project, &acknowledged, &repo_ids).await;
}

#[tokio::test]
async fn full_disk_returns_503_and_server_recovers() {
    let mut project = Project::start_with_docs_site("").await;
    let set_file_size_limit =
        |pid: Pid, bytes| prlimit(Some(pid), Resource::Fsize, Rlimit { current: bytes, maximum: None });
    set_file_size_limit(project.server_pid(), Some(0)).unwrap();
    let push = project.github.push(1, "main", "Edit").unwrap();
    assert_eq!([project.github.deliver(&push).await, project.github.deliver(&push).await], [503, 503]);
    assert_eq!(project.run_json("status").await[0]["live"], project.github.first_commit);

    set_file_size_limit(project.server_pid(), None).unwrap();
    assert_eq!(project.github.deliver(&push).await, 202);
    project.wait_until_live("docs", push.sha()).await;
    assert!(project.stop_server(Signal::TERM).await.success());
}

#[tokio::test]
async fn slow_and_unbounded_requests_are_rejected_and_delay_no_webhook() {
    let project = Project::start_with_docs_site("").await;
    let address = project.url.trim_start_matches("http://");
    let baseline_megabytes = project.get_peak_megabytes();
    let get_response_status = async |head: &str, repeated_text: String, interval: Duration| {
        let (mut reader, mut writer) = TcpStream::connect(address).await.unwrap().into_split();
        writer.write_all(format!("POST /github HTTP/1.1\r\nHost: a\r\n{head}").as_bytes()).await.unwrap();
        tokio::spawn(async move {
            while writer.write_all(repeated_text.as_bytes()).await.is_ok() {
                sleep(interval).await;
            }
        });
        let mut status = [0; 12];
        reader.read_exact(&mut status).await.map(|_| String::from_utf8_lossy(&status[9..]).into_owned()).ok()
    };
    let chunk = format!("100000\r\n{}\r\n", " ".repeat(1 << 20));
    let slow =
        (0..200).map(|_| get_response_status("Content-Length: 9999\r\n\r\n", " ".into(), Duration::from_secs(1)));
    let unbounded =
        (0..16).map(|_| get_response_status("Transfer-Encoding: chunked\r\n\r\n", chunk.clone(), Duration::ZERO));
    let (slow, unbounded, header, ()) = tokio::join!(
        join_all(slow),
        join_all(unbounded),
        get_response_status("X: ", "x".repeat(4096), Duration::ZERO),
        async { project.wait_until_live("docs", &project.push_and_deliver(1).await).await }
    );
    for (statuses, expected) in [(slow, "408"), (unbounded, "413"), (vec![header], "431")] {
        assert!(statuses.iter().all(|status| status.as_deref() == Some(expected)), "expected {expected}: {statuses:?}");
    }
    assert!(project.get_peak_megabytes() - baseline_megabytes < 500.0, "{} MB", project.get_peak_megabytes());
}

#[tokio::test]
async fn slow_and_unbounded_responses_are_aborted() {
    let create_unbounded_route = |chunk_bytes: usize, interval| {
        let next_chunk =
            move |()| sleep(interval).map(move |()| Some((std::io::Result::Ok(vec![b' '; chunk_bytes]), ())));
        any(async move || Body::from_stream(stream::unfold((), next_chunk)))
    };
    let router = axum::Router::new()
        .route("/fast/{*rest}", create_unbounded_route(1 << 20, Duration::ZERO))
        .route("/slow/{*rest}", create_unbounded_route(1, Duration::from_secs(1)));
    let url = serve_router(router).await;
    let cases = [("fast", "over 4 MiB", "over 32 MiB"), ("slow", "timed out", "timed out")];
    let verify_case = async |(speed, probe_error, github_error): (&str, &str, &str)| {
        let mut project = Project::new().await;
        project.github.create_repo("acme/docs");
        let keys = format!("confirm = {{ by = 'probe', url = '{url}/{speed}/version' }}");
        project.write_config(&project.format_site("docs", "acme/docs", &keys));
        project.start_server().await;
        project
            .wait_for_row("docs", |row| row["detail"].as_str().is_some_and(|detail| detail.contains(probe_error)))
            .await;

        let redirected_config =
            project.read_file("headsync.toml").replace(&project.github.url, &format!("{url}/{speed}"));
        project.write_file("headsync.toml", &redirected_config);
        project.run_command("apply").await;
        project.assert_fails("sweep", github_error).await;
        assert!(project.get_peak_megabytes() < 400.0, "{} MB", project.get_peak_megabytes());
    };
    join_all(cases.map(verify_case)).await;
}

/// Sends the functions' DynamoDB and SQS requests to `url`, or directly to the emulator if `url` is empty.
async fn set_aws_endpoint(url: &str) {
    let mut python = tokio::process::Command::new(get_tool_path("emulator/bin/python"));
    assert!(python.args(["-c", include_str!("set_aws_endpoint.py"), url]).status().await.unwrap().success());
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_keeps_acknowledged_webhooks_while_dynamodb_and_sqs_fail() {
    let (_lock, project) = lock_stack(900).await;
    let repo_ids = configure_for_load(&project);
    project.run_command("apply").await;
    wait_for_adoption(&project, repo_ids.len()).await;

    // The failures come in bursts, because the SDK's retries would hide single failures.
    let request_count = Arc::new(AtomicUsize::new(0));
    let client = reqwest::Client::new();
    let counter = Arc::clone(&request_count);
    let proxy = async move |headers: HeaderMap, body: Bytes| {
        let create_failure = |kind| (StatusCode::BAD_REQUEST, Bytes::from(json!({ "__type": kind }).to_string()));
        let index = counter.fetch_add(1, Ordering::Relaxed) % 100;
        if (40..50).contains(&index) {
            return create_failure("ServiceUnavailable");
        }
        let response = client.post(get_env_var("AWS_ENDPOINT_URL")).headers(headers).body(body).send().await.unwrap();
        if index >= 95 {
            create_failure("InternalFailure")
        } else {
            (response.status(), response.bytes().await.unwrap())
        }
    };
    set_aws_endpoint(&serve_router(axum::Router::new().fallback(proxy)).await).await;
    let create_push = |number: usize| project.github.push(repo_ids[number % repo_ids.len()], "main", "Edit").unwrap();
    let webhooks: Vec<_> =
        (0..150).map(|number| if number % 2 == 0 { create_push(number) } else { create_issue_webhook() }).collect();
    let deliveries = stream::iter(webhooks).map(async |webhook| {
        let start = Instant::now();
        let status = project.github.deliver(&webhook).await;
        // On a busy machine the emulator ends a receiver at its timeout. Any earlier 502 is a crash.
        let is_timed_out = status == 502 && start.elapsed() >= RECEIVER_TIMEOUT;
        (if is_timed_out { 503 } else { status }, webhook)
    });
    let (acknowledged, refused): (Vec<_>, Vec<_>) =
        deliveries.buffer_unordered(20).collect::<Vec<_>>().await.into_iter().partition(|(status, _)| *status == 202);
    set_aws_endpoint("").await;

    assert!(acknowledged.len() > 50 && !refused.is_empty(), "{} of {request_count:?} requests", acknowledged.len());
    assert!(refused.iter().all(|(status, _)| *status == 503), "{refused:?}");
    assert_nothing_is_lost(&project, &Vec::from_iter(acknowledged.into_iter().map(|(_, webhook)| webhook)), &repo_ids)
        .await;
}
