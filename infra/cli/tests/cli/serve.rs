//! `headsync serve`: deploys, restarts, configuration changes and the admin API.

mod isolation;
mod supervision;

use std::time::Duration;

use headsync_fakes::{Builder, Fault, GitHub};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{ADMIN_TOKEN, Project, TWO_QUICK_ATTEMPTS, get_tool_path};

#[tokio::test]
async fn server_completes_deploy_lifecycle_and_leaks_no_secret() {
    let mut project =
        Project::start_with_docs_site(&format!("{TWO_QUICK_ATTEMPTS}\n[reconcile]\ninterval = '2s'")).await;
    project.verify_deploy_lifecycle("docs", 1).await;

    let status = project.run_command("status").await;
    project.stop_server(Signal::TERM).await;
    let database = std::fs::read(project.directory.path().join("data/headsync.db")).unwrap();
    let all_output = format!("{status}{}{}", project.read_file("log"), String::from_utf8_lossy(&database));
    assert!(all_output.contains("rollouts#"));
    for secret in [ADMIN_TOKEN, GitHub::TOKEN, GitHub::WEBHOOK_SECRET, Builder::SECRET] {
        assert!(!all_output.contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn acknowledged_webhook_survives_sigkill() {
    let mut project = Project::start_with_docs_site("").await;
    project.github.state().faults.extend(vec![Fault { status: 502, ..Fault::default() }; 100]);
    let push = project.github.push(1, "main", "Edit").unwrap();
    assert_eq!(project.github.deliver(&push).await, 202);
    project.stop_server(Signal::KILL).await;

    project.github.state().faults.clear();
    project.start_server().await;
    assert_eq!(project.github.deliver(&push).await, 200, "the delivery receipt was not persisted");
    assert_eq!(project.wait_for_deploy(push.sha()).await.payload["reason"], "webhook");
}

#[tokio::test]
async fn deploy_interrupted_by_sigkill_is_repeated_with_same_body() {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    project.write_config(
        &project.format_site("docs", "acme/docs", "").replace("kind = 'http',", "kind = 'http', timeout = '3s',"),
    );
    project.builder.set_response_delay(Duration::from_secs(60));
    project.start_server().await;
    project.wait_for_deploy(&project.github.first_commit).await;
    project.stop_server(Signal::KILL).await;

    project.builder.set_response_delay(Duration::ZERO);
    project.start_server().await;
    project.wait_for_state("docs", "live").await;
    let [first, repeated] = project.builder.requests().try_into().unwrap();
    assert_eq!(first.body, repeated.body);
}

#[tokio::test]
async fn graceful_shutdown_finishes_running_deploy_and_restart_repeats_nothing() {
    let mut project = Project::start_with_docs_site("").await;
    project.builder.set_response_delay(Duration::from_secs(1));
    let head = project.push_and_deliver(1).await;
    project.wait_for_deploy(&head).await;
    assert!(project.stop_server(Signal::TERM).await.success());

    project.start_server().await;
    assert_eq!(project.run_json("status").await[0]["live"], head);
    project.assert_fails("serve --listen 127.0.0.1:0", "another headsync is using it").await;
    assert_eq!(project.builder.request_count(), 2);
}

#[tokio::test]
async fn command_gets_no_server_secrets_and_its_output_is_sanitized() {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    project.write_file("deploy.sh", "env > environment; printf '\\033[2Jgone wrong'; exit 1");
    project.write_config(&project.format_site(
        "docs",
        "acme/docs",
        "target = { kind = 'command', argv = ['sh', 'deploy.sh'] }",
    ));
    project.start_server().await;
    project.wait_for_state("docs", "retrying").await;

    let environment = project.read_file("environment");
    assert!(environment.contains(&format!("HEADSYNC_SHA={}", project.github.first_commit)));
    for secret in [ADMIN_TOKEN, GitHub::TOKEN, GitHub::WEBHOOK_SECRET, "AWS_SECRET_ACCESS_KEY"] {
        assert!(!environment.contains(secret), "{secret}");
    }
    let all_output = project.run_command("status").await + &project.read_file("log");
    assert!(all_output.contains("gone wrong") && !all_output.contains('\u{1b}'), "{all_output}");
}

#[tokio::test]
async fn config_changes_apply_without_restart() {
    let project = Project::start_with_docs_site("").await;
    project.github.create_repo("acme/shop");
    let site = project.format_site("shop", "acme/shop", "first_sight = 'Deploy'");
    project.write_file("shop.toml", site.trim_start_matches("[[site]]"));
    project.run_command("site add shop.toml").await;
    project.wait_for_state("shop", "live").await;

    project.write_config(&project.format_site("mirror", "acme/docs", ""));
    project.run_command("apply").await;
    project.wait_for_state("mirror", "live").await;
    assert_eq!(
        project.run_json("status").await.as_array().unwrap().iter().map(|row| &row["site"]).collect::<Vec<_>>(),
        ["mirror", "shop"]
    );
    project.run_command("site remove shop").await;
    project.assert_fails("site remove shop", "no site is named").await;
}

#[tokio::test]
async fn admin_api_requires_token_and_rejects_command_targets() {
    let project = Project::start_with_docs_site("").await;
    let client = reqwest::Client::new();
    let url = format!("{}/api/sites/shell", project.url);
    let command_site = json!({ "repo": "acme/docs", "target": { "kind": "command", "argv": ["touch", "pwned"] } });
    for (token, status) in [("", 401), ("wrong", 401), (ADMIN_TOKEN, 400)] {
        assert_eq!(client.put(&url).bearer_auth(token).json(&command_site).send().await.unwrap().status(), status);
    }
    assert_eq!(client.get(format!("{}/healthz", project.url)).send().await.unwrap().status(), 200);
    assert_eq!(project.run_json("status").await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn rejected_github_token_is_reported() {
    let mut project = Project::new().await;
    project.write_config(&format!(
        "token = {{ env = 'WEBHOOK_SECRET' }}\n{}",
        project.format_site("docs", "acme/docs", "")
    ));
    project.start_server().await;
    assert_eq!(
        project.wait_for_state("docs", "unreachable").await["detail"],
        "GitHub refused the credentials: 401 Bad credentials"
    );
    project.assert_fails("sweep", "Bad credentials").await;
}

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn standard_webhooks_library_verifies_signature() {
    let request = Project::start_with_docs_site("").await.builder.requests().remove(0);
    let script =
        "import json, sys, standardwebhooks as s; s.Webhook(sys.argv[1]).verify(sys.argv[2], json.loads(sys.argv[3]))";
    let headers = json!(std::collections::BTreeMap::from(
        ["webhook-id", "webhook-timestamp", "webhook-signature"].map(|name| (name, request.get_header(name)))
    ));
    let arguments = ["-c", script, Builder::SECRET, str::from_utf8(&request.body).unwrap(), &headers.to_string()];
    assert!(std::process::Command::new(get_tool_path("sam/bin/python")).args(arguments).status().unwrap().success());
}

#[tokio::test]
async fn batch_sweep_finds_pull_request_without_webhook() {
    let project = Project::start_with_docs_site("previews = true\n[reconcile]\nstrategy = 'batch'").await;
    let push = project.github.push(1, "topic", "Edit").unwrap();
    project.github.set_pull_request(1, 7, "topic", true);
    project.run_command("sweep").await;
    assert_eq!(project.wait_for_deploy(push.sha()).await.payload["pull_request"], 7);
}
