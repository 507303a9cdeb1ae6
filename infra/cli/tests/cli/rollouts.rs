//! Configuration changes, holds, `cancel` and recovery, under `serve` and on the stack.

use headsync_fakes::wait_until;
use serde_json::{Value, json};

use crate::harness::{Project, TIMEOUT};
use crate::stack::lock_stack;

async fn apply_sites(project: &Project, sites: &str) -> String {
    project.write_config(sites);
    project.run_command("apply").await
}

async fn wait_for_payload(project: &Project, description: &str, is_expected: impl Fn(&Value) -> bool) -> Value {
    let find_payload =
        async || project.builder.requests().into_iter().map(|request| request.payload).find(&is_expected);
    wait_until(description, TIMEOUT, find_payload).await.unwrap()
}

/// Uses a sweep instead of a webhook, because the stack's receivers may still cache the previous configuration.
async fn push_and_sweep(project: &Project, repo_id: u64) -> String {
    let push = project.github.push(repo_id, "main", "Edit").unwrap();
    project.run_command("sweep").await;
    push.sha().to_owned()
}

async fn verify_configuration_changes(project: &Project) {
    let repo_id = project.github.create_repo("acme/changing");
    let format_site = |name: &str, path: &str| {
        let url = format!("{}/{path}", project.builder.url);
        let target = format!("target = {{ kind = 'http', url = '{url}', secret.env = 'DEPLOY_SECRET' }}");
        project.format_site(name, "acme/changing", &format!("previews = true\n{target}"))
    };
    apply_sites(project, &format_site("changing", "first")).await;
    project.wait_until_live("changing", &project.github.first_commit).await;

    let output = apply_sites(project, &format_site("changing", "second")).await;
    assert!(output.contains("That starts 1 build."), "{output}");
    assert_eq!(project.wait_for_requests(2).await[1].uri, "/second");

    project.github.move_branch(repo_id, "topic", Some(&project.github.first_commit));
    project.github.push(repo_id, "topic", "Draft").unwrap();
    project.github.set_pull_request(repo_id, 5, "topic", true);
    let bad_sha = push_and_sweep(project, repo_id).await;
    project.wait_until_live("changing", &bad_sha).await;
    project.wait_for_row("changing", |row| row["pull_request"] == 5 && row["state"] == "live").await;
    let rows = project.run_json(&format!("pin changing {} -m broken", project.github.first_commit)).await;
    assert_eq!([&rows[0]["hold"]["reason"], &rows[0]["hold"]["by"]], [&json!("broken"), &json!("admin token")]);
    assert!(project.run_command("status changing").await.contains("held by admin token: broken"));

    let output = apply_sites(project, &format_site("renamed", "second")).await;
    assert!(output.contains("It tears down 1 preview.\nHolds carried over: changing -> renamed\n"), "{output}");
    wait_for_payload(project, "the teardown", |payload| payload["type"] == "teardown").await;
    project.wait_for_row("renamed", |row| row["state"] == "pinned" && row["live"] == project.github.first_commit).await;
    assert!(project.get_site_requests("renamed").iter().all(|request| request.sha() != bad_sha));

    project.wait_for_row("renamed", |row| row["pull_request"] == 5 && row["state"] == "live").await;
    assert!(apply_sites(project, "").await.contains("Holds released: renamed\n"));
    wait_for_payload(project, "the teardown", |payload| payload["type"] == "teardown" && payload["site"] == "renamed")
        .await;
}

async fn verify_recovery_and_cancel(project: &Project) {
    let repo_id = project.github.create_repo("acme/recovering");
    let retry = "retry = { attempts = 1, recovery_interval = '2s' }";
    project.builder.set_response(503, &[]);
    apply_sites(project, &project.format_site("recovering", "acme/recovering", retry)).await;
    project.wait_for_state("recovering", "dead").await;
    project.builder.set_response(200, &[]);
    project.wait_until_live("recovering", &project.github.first_commit).await;

    apply_sites(project, &project.format_site("recovering", "acme/recovering", "confirm.by = 'callback'")).await;
    project.assert_fails("cancel recovering", "has no open deploy").await;
    push_and_sweep(project, repo_id).await;
    project.wait_for_state("recovering", "triggered").await;
    project.run_command(&format!("pin recovering {}", project.github.first_commit)).await;
    project.run_command("cancel recovering").await;
    let rollback = wait_for_payload(project, "the rollback", |payload| payload["reason"] == "manual").await;
    assert_eq!(rollback["sha"], project.github.first_commit);

    project.run_command("cancel recovering").await;
    project.run_command("resume recovering").await;
    project.wait_for_state("recovering", "triggered").await;
    project.run_command("cancel recovering").await;
    project.run_command("pause recovering").await;
    let dead_letters = project.run_json("dead list").await;
    let dead_letter =
        dead_letters.as_array().unwrap().iter().find(|dead_letter| dead_letter["site"] == "recovering").unwrap();
    let output = project.run_command(&format!("dead retry {}", dead_letter["id"].as_str().unwrap())).await;
    assert!(output.contains("waits for `headsync resume`"), "{output}");
}

async fn verify_pattern_pause(project: &Project) {
    project.github.create_repo("acme/held-first");
    apply_sites(project, &project.format_site("held", "acme/held-*", "")).await;
    project.wait_for_state("held", "adopted").await;
    project.run_command("pause held").await;
    let added_repo_id = project.github.create_repo("acme/held-second");
    project.run_command("sweep").await;
    project.wait_for_row("held", |row| row["repo_id"] == added_repo_id && row["state"] == "paused").await;
    assert!(project.get_site_requests("held").is_empty());
    project.run_command("resume held").await;
    project.wait_for_row("held", |row| row["repo_id"] == added_repo_id && row["state"] == "live").await;
}

async fn verify_dry_apply(project: &Project) {
    project.write_config(&project.format_site(
        "unset",
        "acme/unset",
        "target = { kind = 'hook', url.env = 'NEVER_SET' }",
    ));
    project.assert_fails("apply --dry", "NEVER_SET").await;
}

async fn start_empty_server() -> Project {
    let mut project = Project::new().await;
    project.write_config("");
    project.start_server().await;
    project
}

#[tokio::test]
async fn server_applies_config_changes() {
    verify_configuration_changes(&start_empty_server().await).await;
}

#[tokio::test]
async fn server_recovers_from_an_outage_and_cancels_a_deploy() {
    verify_recovery_and_cancel(&start_empty_server().await).await;
}

#[tokio::test]
async fn server_pauses_new_repos_of_paused_pattern() {
    verify_pattern_pause(&start_empty_server().await).await;
}

#[tokio::test]
async fn dry_apply_rejects_unset_secret() {
    verify_dry_apply(&start_empty_server().await).await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_applies_config_changes() {
    let (_lock, project) = lock_stack(8000).await;
    verify_dry_apply(&project).await;
    verify_configuration_changes(&project).await;
    verify_recovery_and_cancel(&project).await;
    verify_pattern_pause(&project).await;
}

#[tokio::test]
async fn trigger_without_valid_ids_marks_everything_changed() {
    let project = Project::start_with_docs_site("trigger_token.env = 'WEBHOOK_SECRET'\ndebounce = '1s'").await;
    let url = project.get_inbound_url(&format!("/sites/docs/trigger?token={}", headsync_fakes::GitHub::WEBHOOK_SECRET));
    let bodies = ["", r#"{"ids": {"entry": 7}}"#, r#"{"ids": "#];
    for (index, body) in bodies.into_iter().enumerate() {
        for body in [r#"{"ids": ["a"]}"#, body] {
            assert_eq!(reqwest::Client::new().post(&url).body(body).send().await.unwrap().status(), 202);
        }
        assert_eq!(project.wait_for_requests(index + 2).await[index + 1].payload["changed_ids"], "everything");
    }
}

#[tokio::test]
async fn probe_follows_a_redirect_within_its_origin_and_bypasses_a_cache() {
    use axum::extract::RawQuery;
    use axum::response::{IntoResponse, Redirect};
    use axum::routing::get;

    let mut project = Project::new().await;
    let repo_id = project.github.create_repo("acme/docs");
    let origin = format!("{}/version", project.builder.url);
    let get_page = async move |RawQuery(query)| match query {
        None => ([("age", "86400")], "an old copy").into_response(),
        Some(_) => reqwest::get(&origin).await.unwrap().text().await.unwrap().into_response(),
    };
    let routes = axum::Router::new().route("/", get(Redirect::permanent("/cached"))).route("/cached", get(get_page));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let confirm = format!("confirm = {{ by = 'probe', url = 'http://{}' }}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());

    project.write_config(&project.format_site("docs", "acme/docs", &confirm));
    project.start_server().await;
    project.wait_for_requests(1).await;
    project.builder.set_version_page(&project.github.first_commit);
    project.wait_until_live("docs", &project.github.first_commit).await;
    let head = project.push_and_deliver(repo_id).await;
    project.wait_for_state("docs", "triggered").await;
    project.builder.set_version_page(&head);
    project.wait_until_live("docs", &head).await;
}
