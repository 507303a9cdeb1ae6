//! How an outage is reported under `serve`.

use headsync_fakes::{Fault, wait_until};
use reqwest::redirect::Policy;
use rustix::process::{Resource, Rlimit, prlimit};
use serde_json::json;

use crate::harness::{Project, TIMEOUT};

async fn get_metrics(project: &Project) -> String {
    let request = reqwest::Client::new().get(format!("{}/metrics", project.url)).bearer_auth(&project.admin_token);
    request.send().await.unwrap().text().await.unwrap()
}

async fn get_metric(project: &Project, name: &str) -> Option<f64> {
    let metrics = get_metrics(project).await;
    metrics.lines().find_map(|line| line.strip_prefix(&format!("headsync_{name} "))?.parse().ok())
}

async fn wait_for_metric(project: &Project, name: &str, expected: f64) {
    let has_value = async || (get_metric(project, name).await == Some(expected)).then_some(());
    wait_until(name, TIMEOUT, has_value).await.unwrap();
}

async fn get_status_page(project: &Project) -> String {
    let client = reqwest::Client::builder().redirect(Policy::none()).build().unwrap();
    let sign_in = client.post(format!("{}/sign-in", project.url)).body(format!("token={}", project.admin_token));
    let response = sign_in.send().await.unwrap();
    let cookie = response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    client.get(&project.url).header("cookie", cookie).send().await.unwrap().text().await.unwrap()
}

fn inject_github_faults(project: &Project, status: u16, message: &str) {
    let create_fault = || Fault { status, headers: Vec::new(), body: json!({ "message": message }) };
    project.github.state().faults.extend(std::iter::repeat_with(create_fault).take(10_000));
}

async fn wait_for_status_code(url: &str, expected: u16) {
    let has_status = async || (reqwest::get(url).await.unwrap().status() == expected).then_some(());
    wait_until(&format!("{expected} from {url}"), TIMEOUT / 5, has_status).await.unwrap();
}

#[tokio::test]
async fn expired_token_is_reported_in_every_view_until_replaced() {
    let project = Project::start_with_docs_site("[reconcile]\ninterval = '1s'").await;
    inject_github_faults(&project, 401, "Bad credentials");
    let sha = project.push_and_deliver(1).await;
    wait_for_metric(&project, "stalled_sites", 1.0).await;
    let sweep_count = get_metric(&project, "sweeps_total").await;
    for command in ["status --behind", "why docs"] {
        let output = project.run_command(command).await;
        assert!(output.contains("refused the credentials") && !output.contains("webhook"), "{output}");
    }
    let page = get_status_page(&project).await;
    assert!(page.contains("1 of 1 sites behind") && page.contains("1 stalled: GitHub refused the"), "{page}");
    project.assert_fails("sweep", "refused the credentials").await;
    assert_eq!(get_metric(&project, "sweeps_total").await, sweep_count);
    assert_eq!(get_metric(&project, "sites{state=\"unreachable\"}").await, Some(1.0));

    project.github.state().faults.clear();
    project.wait_until_live("docs", &sha).await;
    wait_for_metric(&project, "oldest_stale_seconds", 0.0).await;
    wait_for_metric(&project, "sites{state=\"live\"}", 1.0).await;
}

#[tokio::test]
async fn healthz_returns_503_while_disk_is_full() {
    let project = Project::start_with_docs_site("").await;
    let url = format!("{}/healthz", project.url);
    for (max_file_bytes, expected) in [(None, 200), (Some(0), 503), (None, 200)] {
        let limit = Rlimit { current: max_file_bytes, maximum: None };
        prlimit(Some(project.server_pid()), Resource::Fsize, limit).unwrap();
        wait_for_status_code(&url, expected).await;
    }
}

#[tokio::test]
async fn invalid_signatures_are_all_counted_and_logged_once() {
    let project = Project::start_with_docs_site("").await;
    for route in ["/github", "/github/"].repeat(10) {
        let request = reqwest::Client::new().post(project.get_inbound_url(route)).body("{}");
        let request = request.header("x-hub-signature-256", headsync_fakes::compute_signature("another secret", b"{}"));
        assert_eq!(request.send().await.unwrap().status(), 401);
    }
    assert_eq!(project.read_file("log").matches("the hook has another secret").count(), 1);
    assert_eq!(get_metric(&project, "signature_failures_total").await, Some(20.0));
}

#[tokio::test]
async fn confirmed_push_is_recorded_in_latency_histogram() {
    let project = Project::start_with_docs_site("debounce = '1100ms'").await;
    let count = get_metric(&project, "deploy_latency_seconds_count").await.unwrap();
    let fast_count = get_metric(&project, "deploy_latency_seconds_bucket{le=\"1\"}").await;
    project.push_and_deliver(1).await;
    wait_for_metric(&project, "deploy_latency_seconds_count", count + 1.0).await;
    assert_eq!(get_metric(&project, "deploy_latency_seconds_bucket{le=\"1\"}").await, fast_count);
}
