//! The console, access control and the platform API, behind the stack's admin URL.

use headsync_aws_api::{AwsClient, ParameterStore};
use headsync_fakes::{Builder, wait_until};
use headsync_secrets::ReadError;
use reqwest::header::{ETAG, IF_MATCH, IF_NONE_MATCH};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{apply_to_stack, lock_stack};
use crate::harness::{Project, TIMEOUT};
use crate::page::run_browser_script;

const SECRET_PARAMETER: &str = "/headsync/headsync/worker/env/BAKERY_SECRET";

fn build_request(project: &Project, method: Method, path: &str, token: &str) -> RequestBuilder {
    reqwest::Client::new()
        .request(method, format!("{}/api/{path}", project.url.trim_end_matches('/')))
        .bearer_auth(token)
}

async fn get_status_code(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

async fn list_items(project: &Project, path: &str, token: &str) -> Vec<Value> {
    let text = build_request(project, Method::GET, path, token).send().await.unwrap().text().await.unwrap();
    let page: Value = serde_json::from_str(&text).unwrap();
    page["items"].as_array().unwrap_or_else(|| panic!("{path}: {text}")).clone()
}

async fn list_site_names(project: &Project, path: &str, token: &str) -> Vec<Value> {
    list_items(project, path, token).await.iter().map(|row| row["site"].clone()).collect()
}

async fn is_secret_stored() -> bool {
    let result = ParameterStore::new(AwsClient::default()).read_parameter(SECRET_PARAMETER).await;
    result.inspect_err(|error| assert!(matches!(error, ReadError::Missing), "{error}")).is_ok()
}

/// Adds the site `bakery` with its own secret, and then replaces it conditionally.
async fn verify_conditional_updates(project: &Project) {
    let put_site = |metadata: &str| {
        let secret = json!({ "env": "BAKERY_SECRET" });
        let definition = json!({
            "repo": "acme/bakery",
            "debounce": "0s",
            "metadata": { "plan": metadata },
            "target": { "kind": "http", "url": format!("{}/bakery", project.builder.url), "secret": secret },
            "secrets": [{ "secret": secret, "value": Builder::SECRET }],
        });
        build_request(project, Method::PUT, "sites/bakery", &project.admin_token).body(definition.to_string())
    };
    let response = put_site("free").header(IF_NONE_MATCH, "*").send().await.unwrap();
    assert_eq!(response.status(), 200, "{:?}", response.text().await);
    let etag = &response.headers()[ETAG];
    assert!(is_secret_stored().await);
    assert_eq!(get_status_code(put_site("free").header(IF_NONE_MATCH, "*")).await, 412);
    assert_eq!(get_status_code(put_site("paid").header(IF_MATCH, etag)).await, 200);
    assert_eq!(get_status_code(put_site("free").header(IF_MATCH, etag)).await, 412);
    assert_eq!(project.run_json("site show bakery").await["definition"]["metadata"]["plan"], "paid");
}

async fn verify_deploy_list_and_search(project: &Project, repo_id: u64) {
    let sha = project.push_and_deliver(repo_id).await;
    project.wait_until_live("bakery", &sha).await;
    let deploy = list_items(project, "sites/bakery/deploys", &project.admin_token).await.remove(0);
    assert_eq!([&deploy["sha"], &deploy["message"], &deploy["outcome"]], [&sha, "Edit", "live"], "{deploy}");
    assert_eq!(project.run_json(&format!("deploys bakery {}", deploy["id"].as_str().unwrap())).await, deploy);
    assert_eq!(list_site_names(project, "status?search=ACME/BAK&limit=50", &project.admin_token).await, ["bakery"]);
}

/// `site` must be live, and must not be the only site.
async fn verify_scoped_token_and_audit_log(project: &Project, site: &str) {
    let created = project.run_json(&format!("token create on-call --role operator --site {site}")).await;
    let token = created["token"].as_str().unwrap();
    assert_eq!(list_site_names(project, "status", token).await, [site]);
    for (method, path, expected) in [
        (Method::POST, format!("sites/{site}/redeploy"), 200),
        (Method::POST, "sweep".into(), 403),
        (Method::GET, "audit".into(), 403),
    ] {
        assert_eq!(get_status_code(build_request(project, method, &path, token)).await, expected, "{path}");
    }

    project.run_command("token revoke on-call").await;
    let is_refused =
        async || (get_status_code(build_request(project, Method::GET, "status", token)).await == 401).then_some(());
    wait_until("the revoked token to be refused", TIMEOUT / 10, is_refused).await.unwrap();

    let entries = list_items(project, "audit", &project.admin_token).await;
    for (actor, operation, status) in [
        ("admin token", "create_token", 200),
        ("on-call", "execute_command", 200),
        ("on-call", "run_sweep", 403),
        ("admin token", "revoke_token", 200),
    ] {
        let is_expected =
            |entry: &Value| entry["actor"] == actor && entry["operation"] == operation && entry["status"] == status;
        assert!(entries.iter().any(is_expected), "no {operation} by {actor} in {entries:#?}");
    }
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_serves_platform_api_from_added_site_to_purge() {
    let (_lock, project) = lock_stack(270).await;
    let [repo_id, _] = ["acme/bakery", "acme/portal"].map(|name| project.github.create_repo(name));
    project.write_config(&project.format_site("portal", "acme/portal", ""));
    apply_to_stack(&project, "apply").await;
    verify_conditional_updates(&project).await;
    for site in ["portal", "bakery"] {
        project.wait_for_state(site, "live").await;
    }
    verify_deploy_list_and_search(&project, repo_id).await;
    verify_scoped_token_and_audit_log(&project, "portal").await;

    project.run_command("site remove bakery").await;
    project.run_command("site purge bakery").await;
    let export = project.export_store().await;
    let remaining_records: Vec<_> = export.lines().filter(|line| line.to_lowercase().contains("bakery")).collect();
    assert!(export.contains("portal") && remaining_records.is_empty(), "{remaining_records:#?}");
    assert!(!is_secret_stored().await);
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_console_works_in_chromium() {
    let (_lock, project) = lock_stack(280).await;
    project.github.create_repo("acme/console");
    project.write_config(&project.format_site("console", "acme/console", ""));
    project.run_command("apply").await;
    project.wait_for_state("console", "live").await;
    run_browser_script("portable", &project, json!({ "site": "console" })).await;
}
