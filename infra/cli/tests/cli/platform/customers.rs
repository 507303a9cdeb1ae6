//! A customer's site, from its addition to its purge.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::requests::{ApiResponse, send_request};
use crate::harness::Project;

const TOKEN: &str = "canary-customer-token";

/// A site that sends the secret in `variable` as a header.
fn build_site(project: &Project, variable: &str, value: &str) -> Value {
    json!({
        "repo": "customer/shop",
        "debounce": "0s",
        "retry": { "attempts": 1 },
        "metadata": { "plan": "canary-plan" },
        "target": { "kind": "http", "url": format!("{}/open/tenant", project.builder.url), "headers": { "x-token": { "env": variable } } },
        "secrets": [{ "secret": { "env": variable }, "value": value }],
    })
}

async fn put_site(project: &Project, name: &str, headers: &[(&str, &str)], site: &Value) -> ApiResponse {
    send_request(project, &format!("PUT /api/sites/{name}"), headers, site).await
}

async fn assert_deploys_with_token(project: &Project, repo_id: u64, token: &str) -> String {
    let sha = project.push_and_deliver(repo_id).await;
    assert_eq!(project.wait_for_deploy(&sha).await.get_header("x-token"), token);
    project.wait_until_live("tenant", &sha).await;
    sha
}

async fn start_with_customer() -> Project {
    let project = Project::start_with_docs_site("").await;
    project.github.create_repo("customer/shop");
    put_site(&project, "tenant", &[], &build_site(&project, "TENANT_TOKEN", TOKEN)).await.get_etag();
    project.wait_for_state("tenant", "live").await;
    project
}

#[tokio::test]
async fn site_secret_is_encrypted_and_masked_and_survives_restart_backup_and_import() {
    let mut project = start_with_customer().await;
    project.run_command("backup copy --data data").await;
    let export = project.export_store().await;
    let shown = project.run_command("site show tenant").await;
    assert!(shown.contains("canary-plan") && !shown.contains(TOKEN) && !export.contains(TOKEN));
    project.write_file("moved.jsonl", &export);

    let directory = project.directory.path().to_owned();
    for step in ["restart", "restore", "import"] {
        project.stop_server(Signal::TERM).await;
        if step != "restart" {
            fs::remove_dir_all(directory.join("data")).unwrap();
        }
        match step {
            "restore" => fs::rename(directory.join("copy"), directory.join("data")).unwrap(),
            "import" => _ = project.run_command("import moved.jsonl --data data").await,
            _ => {}
        }
        project.start_server().await;
        assert_deploys_with_token(&project, 2, TOKEN).await;
    }

    project.builder.set_response(500, &[]);
    project.builder.set_response_body(&format!("wrong token {TOKEN}"));
    project.push_and_deliver(2).await;
    let row = project.wait_for_state("tenant", "dead").await.to_string();
    assert!(row.contains("wrong token ***") && !project.read_file("log").contains(TOKEN), "{row}");
}

#[tokio::test]
async fn only_its_own_site_changes_a_secret() {
    let project = start_with_customer().await;
    for variable in ["TENANT_TOKEN", "DEPLOY_SECRET", "PATH"] {
        let response = put_site(&project, "other", &[], &build_site(&project, variable, "other-value")).await;
        response.assert_error(400, "is in use with another value");
    }
    let text = project.read_file("headsync.toml").replace("DEPLOY_SECRET", "TENANT_TOKEN");
    let response = send_request(&project, "PUT /api/config", &[], json!({ "text": text })).await;
    response.assert_error(400, "the value that a site was added with");
    let rotated = build_site(&project, "TENANT_TOKEN", "rotated-token");
    put_site(&project, "tenant", &[("if-none-match", "*")], &rotated).await.assert_error(412, "If-None-Match");
    assert_deploys_with_token(&project, 2, TOKEN).await;

    put_site(&project, "tenant", &[], &rotated).await.get_etag();
    assert_deploys_with_token(&project, 2, "rotated-token").await;
    project.run_command("site remove tenant").await;
    let other = build_site(&project, "TENANT_TOKEN", "other-value");
    put_site(&project, "other", &[], &other).await.assert_error(400, "belongs to another site");
    project.run_command("site purge tenant").await;
    put_site(&project, "other", &[], &other).await.get_etag();
}

#[tokio::test]
async fn etags_guard_sites_and_the_file() {
    let project = start_with_customer().await;
    let config = send_request(&project, "GET /api/config", &[], "").await;
    let site = send_request(&project, "GET /api/sites/tenant", &[], "").await;
    let is_unchanged = [("if-match", site.get_etag())];
    let mut definition = site.body["definition"].clone();
    definition["metadata"]["plan"] = "team".into();
    let updated = put_site(&project, "tenant", &is_unchanged, &definition).await;
    assert_eq!(project.run_json("site show tenant").await["etag"], updated.get_etag());
    put_site(&project, "tenant", &is_unchanged, &definition).await.assert_error(412, "If-Match");
    send_request(&project, "DELETE /api/sites/tenant", &is_unchanged, "").await.assert_error(412, "If-Match");

    let text = format!("# Edited\n{}", config.body["text"].as_str().unwrap());
    let is_unchanged = [("if-match", config.get_etag())];
    send_request(&project, "PUT /api/config", &is_unchanged, json!({ "text": text })).await.get_etag();
    send_request(&project, "PUT /api/config", &is_unchanged, json!({ "text": "" })).await.assert_error(412, "If-Match");
    assert_eq!(project.run_command("config show").await, text);
    let list = project.run_command("site list").await;
    let words: Vec<_> = list.split_whitespace().skip(4).collect();
    assert_eq!(words, ["docs", "acme/docs", "http", "file", "tenant", "customer/shop", "http", "api"]);
}

#[tokio::test]
async fn export_holds_nothing_of_a_purged_customer() {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    project.github.create_repo("customer/shop");
    project.write_file("rules", "DROP\n");
    let command = "target = { kind = 'command', argv = ['echo', 'canary-output'] }";
    let tables = format!("[router]\nrules = 'rules'\n{}", project.format_site("docs", "acme/docs", ""));
    project.write_config(&(tables.clone() + &project.format_site("tenant-job", "customer/shop", command)));
    project.start_server().await;
    put_site(&project, "tenant", &[], &build_site(&project, "TENANT_TOKEN", TOKEN)).await.get_etag();
    project.wait_for_state("tenant", "live").await;
    let sha = assert_deploys_with_token(&project, 2, TOKEN).await;
    project.wait_until_live("tenant-job", &sha).await;
    project.run_command("pause tenant --message canary-reason").await;
    let log_directory = project.directory.path().join("data/logs");
    assert!(log_directory.read_dir().unwrap().count() > 0);
    assert_eq!(project.run_json("event list").await.as_array().unwrap().len(), 1);

    project.assert_fails("site purge tenant", "is still configured").await;
    project.write_config(&tables);
    for line in ["apply", "site remove tenant", "site purge tenant", "site purge tenant-job", "sweep"] {
        project.run_command(line).await;
    }
    // Compressed or encrypted data would be in a blob, an event or a secret's record.
    let encoded_records = ["blob#", "inline", "events#", "secret-values", "ciphertext"];
    let export = project.export_store().await.to_lowercase();
    for text in ["tenant", "customer", "shop", "canary", "watch#2", "#2#", "\"2#", &sha].iter().chain(&encoded_records)
    {
        assert!(!export.contains(text), "the export has {text:?}: {export}");
    }
    assert_eq!(log_directory.read_dir().unwrap().count(), 0);
    project.wait_until_live("docs", &project.push_and_deliver(1).await).await;
}
